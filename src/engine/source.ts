import type { Pipeline, Site } from "../pipeline/model.js";
import type { Frozen } from "../store/format.js";
import type { Ledger } from "../store/history.js";
import { InputError, type Problem } from "../system/errors.js";
import { expand } from "../tasks/expand.js";
import type { Tasks } from "../tasks/task-graph.js";
import { applySet } from "../tasks/overrides.js";
import { type Ending, Reader } from "../tasks/file-cache.js";
import type { Located } from "./locate.js";

export interface Settings {
  set: Record<string, string>;
  salt: string;
}

/** Where a command's tasks come from: the pipeline file as it is now, or the copy that the last submit froze. */
export class Source {
  readonly pipeline: Pipeline;
  readonly site: Site;
  readonly #reader: Reader;
  readonly #earlier: { problems: Problem[]; unsound: boolean } | undefined;
  readonly #checkOutputsIn: string | undefined;
  readonly #expansions = new Map<string, Tasks>();

  private constructor(
    pipeline: Pipeline,
    site: Site,
    reader: Reader,
    earlier?: Located["loaded"],
    checkOutputsIn?: string,
  ) {
    this.pipeline = pipeline;
    this.site = site;
    this.#reader = reader;
    this.#earlier = earlier;
    this.#checkOutputsIn = checkOutputsIn;
  }

  /** `thorough` adds the checks that only matter before submitting. */
  static current({ layout, loaded }: Located, site: Site, ledger: () => Ledger | undefined, thorough: boolean): Source {
    if (!loaded.pipeline) throw new InputError(loaded.problems);
    const reader = new Reader(layout.workdir, () => ledger()?.frozen()?.readings ?? {}, false);
    return new Source(loaded.pipeline, site, reader, loaded, thorough ? layout.workdir : undefined);
  }

  static frozen(ledger: Ledger, thorough: boolean): Source {
    const frozen = ledger.frozen();
    if (!frozen) throw neverSubmitted(ledger.layout.name);
    const { workdir } = ledger.layout;
    const reader = new Reader(workdir, () => frozen.readings, true);
    return new Source(
      frozen.pipeline,
      frozen.site,
      reader,
      undefined,
      thorough && ledger.header!.later.length > 0 ? workdir : undefined,
    );
  }

  /** Throws InputError. */
  async tasks({ set, salt }: Settings, ended: ReadonlyMap<string, Ending> = new Map()): Promise<Tasks> {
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
      tasks = await this.#reader.forgetOnError(async () => expand(await applySet(this.pipeline, set), options));
      this.#expansions.set(key, tasks);
    }
    return tasks;
  }

  /** The `--set` values of earlier submits, less those of variables that the pipeline no longer has. */
  remembered(ledger: Ledger | undefined): Record<string, string> {
    const names = new Set(this.pipeline.sources.map(({ name }) => name));
    return Object.fromEntries(Object.entries(ledger?.header?.set ?? {}).filter(([name]) => names.has(name)));
  }

  freeze(): Frozen {
    return { pipeline: this.pipeline, site: this.site, readings: this.#reader.used };
  }
}

export function neverSubmitted(name: string): InputError {
  return new InputError(`"${name}" has not been submitted`, "Start it with: flow submit");
}
