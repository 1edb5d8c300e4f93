import type { Site } from "../pipeline/model.js";
import { loadSite, stockSite } from "../pipeline/site.js";
import { QueueClient } from "../status/queue.js";
import type { Goal } from "../status/run-reasons.js";
import { RunHistory } from "../store/history.js";
import { Records } from "../store/records.js";
import { InputError } from "../system/errors.js";
import { isHeld } from "../system/lock.js";
import type { Listener, Target } from "../types.js";
import { type Analysis, analyze, type Scene } from "./analyze.js";
import { locate, type ResolvedTarget } from "./locate.js";
import { neverSubmitted, PipelineSource } from "./source.js";

export interface RunSnapshot {
  scene: Scene;
  analysis: Analysis;
  /** Why the pipeline file could not be used, so that the frozen copy was. */
  loadError: InputError | undefined;
}

export interface SnapshotOptions {
  /** Ask the scheduler again. Otherwise its last answer stands, and only the records are read anew. */
  query: boolean;
  /** Look at inputs and outputs too. */
  outdated: boolean;
  /** The caller holds the lock. */
  locked?: boolean;
}

/** Looks at a run, as often as is wanted, and writes nothing. */
export class RunMonitor {
  readonly located: ResolvedTarget;
  readonly #queue: QueueClient;
  #history: RunHistory;
  #current: PipelineSource | undefined;
  #loadError: InputError | undefined;
  #frozen: { step: number; source: PipelineSource } | undefined;
  #fresh = true;

  private constructor(
    located: ResolvedTarget,
    history: RunHistory,
    site: Site,
    given: boolean,
    listener: Listener,
  ) {
    this.located = located;
    this.#history = history;
    // The jobs are where the submitter's site file put them, whatever the reader's own says.
    const jobsSite = (): Site => (given ? site : (this.#history.frozen()?.site ?? site));
    this.#queue = new QueueClient(located.paths, located.run?.id ?? "", jobsSite, listener);
  }

  /** `current` judges by the pipeline file as it is now, if it can; `frozen` by what was submitted. */
  static async open(
    target: Target,
    listener: Listener,
    by: "current" | "frozen",
  ): Promise<RunMonitor> {
    const located = await locate(target, true);
    const { paths, loaded } = located;
    const history = new RunHistory(paths);
    const ownSite = target.site !== undefined || !history.header;
    const site = ownSite ? await loadSite(target.site, paths.workdir, process.env) : stockSite();
    const monitor = new RunMonitor(located, history, site, ownSite, listener);
    if (by === "frozen" && !history.header) throw neverSubmitted(paths.name);
    if (by === "current" && (loaded.pipeline || !history.header))
      monitor.#current = PipelineSource.current(located, site, () => monitor.#history, false);
    else if (by === "current" && located.file !== undefined)
      monitor.#loadError = new InputError(loaded.problems);
    return monitor;
  }

  async snapshot({ query, outdated, locked }: SnapshotOptions): Promise<RunSnapshot> {
    const { paths, run } = this.located;
    const queue = this.#queue;
    const heldBefore = !locked && isHeld(paths.lock);
    if (!this.#fresh || locked) this.#history = this.#history.reload();
    this.#fresh = false;
    const history = this.#history;
    const records = new Records(paths);
    queue.lockedByOther = heldBefore || (!locked && isHeld(paths.lock));
    const looking = query ? queue.look(history, records) : undefined;
    const look = async (source: PipelineSource): Promise<RunSnapshot> => {
      const settings = { set: source.savedParams(history), salt: run?.salt ?? "" };
      const scene = { source, settings, history, records, queue };
      const goalFor = outdated ? (): Goal => ({ mode: "status" }) : undefined;
      const [analysis] = await Promise.all([analyze(scene, goalFor, looking), looking]);
      return { scene, analysis, loadError: this.#loadError };
    };
    try {
      if (this.#current) return await look(this.#current);
    } catch (error) {
      if (!(error instanceof InputError) || !history.header) throw error;
      this.#loadError = error;
      this.#current = undefined;
    }
    const step = history.header?.frozen.step ?? 0;
    if (this.#frozen?.step !== step)
      this.#frozen = { step, source: PipelineSource.frozen(history, false) };
    return look(this.#frozen.source);
  }
}
