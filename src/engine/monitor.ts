import type { Site } from "../pipeline/model.js";
import { loadSite, stockSite } from "../pipeline/site.js";
import type { Goal } from "../status/run-reasons.js";
import { Ledger } from "../store/history.js";
import { Records } from "../store/records.js";
import { InputError } from "../system/errors.js";
import { isHeld } from "../system/lock.js";
import { type Assessment, assess, type Scene } from "./analyze.js";
import { type Located, locate } from "./locate.js";
import { Observer } from "../status/queue.js";
import { neverSubmitted, Source } from "./source.js";
import type { Listener, Target } from "../types.js";

export interface View {
  scene: Scene;
  assessment: Assessment;
  /** Why the pipeline file could not be used, so that the frozen copy was. */
  broken: InputError | undefined;
}

export interface ViewOptions {
  /** Ask the scheduler again. Otherwise its last answer stands, and only the records are read anew. */
  query: boolean;
  /** Look at inputs and outputs too. */
  outdated: boolean;
  /** The caller holds the lock. */
  locked?: boolean;
}

/** Looks at a run, as often as is wanted, and writes nothing. */
export class Viewer {
  readonly located: Located;
  readonly #observer: Observer;
  #ledger: Ledger;
  #current: Source | undefined;
  #broken: InputError | undefined;
  #frozen: { step: number; source: Source } | undefined;
  #fresh = true;

  private constructor(located: Located, ledger: Ledger, site: Site, given: boolean, listener: Listener) {
    this.located = located;
    this.#ledger = ledger;
    // The jobs are where the submitter's site file put them, whatever the reader's own says.
    const jobsSite = (): Site => (given ? site : (this.#ledger.frozen()?.site ?? site));
    this.#observer = new Observer(located.layout, located.run?.id ?? "", jobsSite, listener);
  }

  /** `current` judges by the pipeline file as it is now, if it can; `frozen` by what was submitted. */
  static async open(target: Target, listener: Listener, by: "current" | "frozen"): Promise<Viewer> {
    const located = await locate(target, true);
    const { layout, loaded } = located;
    const ledger = new Ledger(layout);
    const ownSite = target.site !== undefined || !ledger.header;
    const site = ownSite ? await loadSite(target.site, layout.workdir, process.env) : stockSite();
    const viewer = new Viewer(located, ledger, site, ownSite, listener);
    if (by === "frozen" && !ledger.header) throw neverSubmitted(layout.name);
    if (by === "current" && (loaded.pipeline || !ledger.header))
      viewer.#current = Source.current(located, site, () => viewer.#ledger, false);
    else if (by === "current" && located.file !== undefined) viewer.#broken = new InputError(loaded.problems);
    return viewer;
  }

  async view({ query, outdated, locked }: ViewOptions): Promise<View> {
    const { layout, run } = this.located;
    const observer = this.#observer;
    const heldBefore = !locked && isHeld(layout.lock);
    if (!this.#fresh || locked) this.#ledger = this.#ledger.reread();
    this.#fresh = false;
    const ledger = this.#ledger;
    const records = new Records(layout);
    observer.busy = heldBefore || (!locked && isHeld(layout.lock));
    const looking = query ? observer.look(ledger, records) : undefined;
    const look = async (source: Source): Promise<View> => {
      const settings = { set: source.remembered(ledger), salt: run?.salt ?? "" };
      const scene = { source, settings, ledger, records, observer };
      const goalFor = outdated ? (): Goal => ({ mode: "status" }) : undefined;
      const [assessment] = await Promise.all([assess(scene, goalFor, looking), looking]);
      return { scene, assessment, broken: this.#broken };
    };
    try {
      if (this.#current) return await look(this.#current);
    } catch (error) {
      if (!(error instanceof InputError) || !ledger.header) throw error;
      this.#broken = error;
      this.#current = undefined;
    }
    const step = ledger.header?.frozen.step ?? 0;
    if (this.#frozen?.step !== step) this.#frozen = { step, source: Source.frozen(ledger, false) };
    return look(this.#frozen.source);
  }
}
