// Where a command's tasks come from: the pipeline file as it is now, or the last submit's copy.
import type { Pipeline, Site } from "../pipeline/model.js";
import { frozenToStored } from "../store/format.js";
import type { RunHistory } from "../store/history.js";
import type { FrozenPipeline } from "../store/model.js";
import { InputError } from "../system/errors.js";
import { type ExpandOptions, expand } from "../tasks/expand.js";
import { type FileCache, type ProducerResult, SourceReader } from "../tasks/file-cache.js";
import { applySet } from "../tasks/sources.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { ResolvedTarget } from "./locate.js";

/** What a run adds to its pipeline: the `--set` values, and the salt of its random numbers. */
export interface Params {
  set: Record<string, string>;
  salt: string;
}

type Checks = Pick<ExpandOptions, "earlier" | "checkOutputsIn" | "isOfEarlierRelease">;

export class PipelineSource {
  readonly pipeline: Pipeline;
  readonly site: Site;
  readonly #reader: SourceReader;
  readonly #checks: Checks;
  readonly #expansions = new Map<string, TaskGraph>();
  /** One of the matches that globs have left out. */
  #leftover: string | undefined;
  /** The sheets and globs that the last submit read. `useFilesOf` sets this. */
  #storedFiles: () => FileCache = () => ({});

  private constructor(
    { pipeline, site }: { pipeline: Pipeline; site: Site },
    workdir: string,
    isFrozen: boolean,
    checks: Checks,
  ) {
    this.pipeline = pipeline;
    this.site = site;
    this.#checks = checks;
    this.#reader = new SourceReader(workdir, () => this.#storedFiles(), isFrozen);
  }

  /** `checkOutputs` adds the checks of the tasks' files, which matter only before a submit. */
  static current(target: ResolvedTarget, site: Site, checkOutputs: boolean): PipelineSource {
    const { loaded, paths } = target;
    if (!loaded.pipeline) throw new InputError(loaded.problems);
    const checks = { earlier: loaded, checkOutputsIn: checkOutputs ? paths.workdir : undefined };
    return new PipelineSource({ pipeline: loaded.pipeline, site }, paths.workdir, false, checks);
  }

  static frozen(history: RunHistory, checkOutputs: boolean): PipelineSource {
    const frozen = history.frozen();
    if (!frozen) throw neverSubmitted(history.paths.name);
    const { workdir } = history.paths;
    const { isOfEarlierRelease, site } = frozen;
    // The submit has checked every job but the deferred ones.
    const isUnchecked = history.header!.deferred.length > 0;
    const checkOutputsIn = checkOutputs && isUnchecked ? workdir : undefined;
    // An earlier release moved no outputs unasked, so it let a job's output be its input too.
    const jobs = frozen.pipeline.jobs.map((job) =>
      isOfEarlierRelease && checkOutputs ? { ...job, fresh: job.fresh ?? false } : job,
    );
    const pipeline = { ...frozen.pipeline, jobs };
    const checks = { checkOutputsIn, isOfEarlierRelease };
    const source = new PipelineSource({ pipeline, site }, workdir, true, checks);
    source.useFilesOf(history);
    return source;
  }

  /** The pipeline that some earlier step submitted. */
  static of(frozen: FrozenPipeline, workdir: string): PipelineSource {
    const source = new PipelineSource(frozen, workdir, true, {
      isOfEarlierRelease: frozen.isOfEarlierRelease,
    });
    source.#storedFiles = () => frozen.files;
    return source;
  }

  /** A file that was read `after` a job is taken from the history until that job runs again. */
  useFilesOf(history: RunHistory): void {
    this.#storedFiles = () => history.frozen()?.files ?? {};
  }

  /** Expands the jobs into tasks, as far as the ended `producers` allow. Throws InputError. */
  async tasks(
    { set, salt }: Params,
    producers: ReadonlyMap<string, ProducerResult> = new Map(),
    leaveOut?: ExpandOptions["leaveOut"],
  ): Promise<TaskGraph> {
    const key = JSON.stringify([set, salt, [...producers]]);
    let tasks = this.#expansions.get(key);
    tasks ??= await this.#reader
      .forgetOnError(async () =>
        expand(await applySet(this.pipeline, set), {
          reader: this.#reader,
          salt,
          ended: producers,
          leaveOut,
          defaults: this.site.resources,
          ...this.#checks,
        }),
      )
      .catch((error: unknown) => {
        throw this.#leftover ? withLeftoverHint(error, this.#leftover) : error;
      });
    this.#expansions.set(key, tasks);
    return tasks;
  }

  /** Takes leftovers out of the globs that have been read. If there were any, expand again. */
  dropLeftovers(isLeftover: (path: string) => boolean): boolean {
    const test = (path: string): boolean => {
      if (!isLeftover(path)) return false;
      this.#leftover = path;
      return true;
    };
    const globs = this.pipeline.sources.filter(({ kind }) => kind === "glob");
    const dropped = globs.filter(({ name }) => this.#reader.dropMatches(name, test));
    if (dropped.length > 0) this.#expansions.clear();
    return dropped.length > 0;
  }

  /** The jobs that a variable's `after` names. */
  producerNames(): Set<string> {
    const { sources } = this.pipeline;
    return new Set(sources.flatMap((source) => ("after" in source && source.after) || []));
  }

  /** The `--set` values of earlier submits, for the variables that the pipeline still has. */
  savedSet(history: RunHistory | undefined): Record<string, string> {
    const names = new Set(this.pipeline.sources.map(({ name }) => name));
    const saved = Object.entries(history?.header?.set ?? {});
    return Object.fromEntries(saved.filter(([name]) => names.has(name)));
  }

  /** The sheets and files of lines whose contents are frozen with the pipeline. */
  sheetsRead(): string[] {
    return [...this.#reader.paths];
  }

  /** The text of `pipeline.json`: the pipeline, the site, and every file that has been read. */
  frozenText(): string {
    const { pipeline, site } = this;
    const { isOfEarlierRelease } = this.#checks;
    const files = this.#reader.used;
    return JSON.stringify(frozenToStored({ pipeline, site, files, isOfEarlierRelease }));
  }
}

/** A glob that finds nothing would be a riddle to a user who can see the files. */
function withLeftoverHint(error: unknown, path: string): unknown {
  if (!(error instanceof InputError)) return error;
  const hint =
    `Globs leave out ${path}, since no task makes it any more. ` +
    "To use such files as data, move them to another folder.";
  return new InputError(error.problems.map((p) => (p.severity === "error" ? { ...p, hint } : p)));
}

export function neverSubmitted(name: string): InputError {
  return new InputError(`"${name}" has not been submitted`, "Start it with: flow submit");
}
