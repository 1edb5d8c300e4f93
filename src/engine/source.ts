import type { Pipeline, Site } from "../pipeline/model.js";
import type { FrozenPipeline } from "../store/format.js";
import type { RunHistory } from "../store/history.js";
import { InputError, type Problem } from "../system/errors.js";
import { expand } from "../tasks/expand.js";
import { type ProducerResult, SourceReader } from "../tasks/file-cache.js";
import { applySet } from "../tasks/overrides.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { ResolvedTarget } from "./locate.js";

export interface Params {
  set: Record<string, string>;
  salt: string;
}

/** Where a command's tasks come from: the pipeline file as it is now, or the copy that the last submit froze. */
export class PipelineSource {
  readonly pipeline: Pipeline;
  readonly site: Site;
  readonly #reader: SourceReader;
  readonly #earlier: { problems: Problem[]; hasErrors: boolean } | undefined;
  readonly #checkOutputsIn: string | undefined;
  readonly #expansions = new Map<string, TaskGraph>();

  private constructor(
    pipeline: Pipeline,
    site: Site,
    reader: SourceReader,
    earlier?: ResolvedTarget["loaded"],
    checkOutputsIn?: string,
  ) {
    this.pipeline = pipeline;
    this.site = site;
    this.#reader = reader;
    this.#earlier = earlier;
    this.#checkOutputsIn = checkOutputsIn;
  }

  /** `thorough` adds the checks that only matter before submitting. */
  static current(
    { paths, loaded }: ResolvedTarget,
    site: Site,
    history: () => RunHistory | undefined,
    checkOutputs: boolean,
  ): PipelineSource {
    if (!loaded.pipeline) throw new InputError(loaded.problems);
    const reader = new SourceReader(
      paths.workdir,
      () => history()?.frozen()?.readings ?? {},
      false,
    );
    return new PipelineSource(
      loaded.pipeline,
      site,
      reader,
      loaded,
      checkOutputs ? paths.workdir : undefined,
    );
  }

  static frozen(history: RunHistory, checkOutputs: boolean): PipelineSource {
    const frozen = history.frozen();
    if (!frozen) throw neverSubmitted(history.paths.name);
    const { workdir } = history.paths;
    const reader = new SourceReader(workdir, () => frozen.readings, true);
    return new PipelineSource(
      frozen.pipeline,
      frozen.site,
      reader,
      undefined,
      checkOutputs && history.header!.later.length > 0 ? workdir : undefined,
    );
  }

  /** Throws InputError. */
  async tasks(
    { set, salt }: Params,
    ended: ReadonlyMap<string, ProducerResult> = new Map(),
  ): Promise<TaskGraph> {
    const key = JSON.stringify([set, salt, [...ended]]);
    let tasks = this.#expansions.get(key);
    if (!tasks) {
      const defaults = this.site.resources;
      const options = {
        reader: this.#reader,
        salt,
        ended,
        defaults,
        earlier: this.#earlier,
        checkOutputsIn: this.#checkOutputsIn,
      };
      tasks = await this.#reader.forgetOnError(async () =>
        expand(await applySet(this.pipeline, set), options),
      );
      this.#expansions.set(key, tasks);
    }
    return tasks;
  }

  /** The `--set` values of earlier submits, less those of variables that the pipeline no longer has. */
  savedParams(history: RunHistory | undefined): Record<string, string> {
    const names = new Set(this.pipeline.sources.map(({ name }) => name));
    return Object.fromEntries(
      Object.entries(history?.header?.set ?? {}).filter(([name]) => names.has(name)),
    );
  }

  freeze(): FrozenPipeline {
    return { pipeline: this.pipeline, site: this.site, readings: this.#reader.used };
  }
}

export function neverSubmitted(name: string): InputError {
  return new InputError(`"${name}" has not been submitted`, "Start it with: flow submit");
}
