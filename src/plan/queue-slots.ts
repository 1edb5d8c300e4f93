// Counts what a plan may still put in the queue. One limit may cover all of the user's jobs, and
// others only the jobs of one QOS or account.
import type { SchedulerName } from "../pipeline/model.js";
import type { SubmitLimits } from "./limits.js";
import type { SubmitSettings } from "./planned-array.js";

/** One limit on queued jobs, as it stood before the plan. */
export interface SlotLimit {
  usedSlots: number;
  freeSlots: number;
  /** Whether follow-up and relay jobs count against this limit. */
  coversHelpers: boolean;
}

export class QueueSlots {
  readonly #limits: SubmitLimits;
  readonly #scheduler: SchedulerName;
  readonly #overall: SlotLimit;
  readonly #byName = new Map<string, SlotLimit>();
  readonly #bySettings = new Map<SubmitSettings, SlotLimit[]>();
  readonly #ofHelpers: SlotLimit[];
  /** The slots that the plan has taken so far. */
  readonly #taken = new Map<SlotLimit, number>();

  constructor(limits: SubmitLimits, scheduler: SchedulerName, helperSettings: SubmitSettings) {
    this.#limits = limits;
    this.#scheduler = scheduler;
    const { usedSlots, freeSlots } = limits;
    this.#overall = { usedSlots, freeSlots, coversHelpers: true };
    this.#ofHelpers = this.#limitsOf(helperSettings);
    for (const limit of this.#ofHelpers) limit.coversHelpers = true;
  }

  /** The free slots for jobs with these settings, once `helpers` follow-up jobs have theirs. */
  free(settings: SubmitSettings, helpers: number): number {
    return this.#left(this.tightest(settings, helpers), helpers);
  }

  /** The same, as it was before the plan took any slot. */
  freeAtStart(settings: SubmitSettings, helpers: number): number {
    const left = ({ freeSlots, coversHelpers }: SlotLimit): number =>
      freeSlots - (coversHelpers ? helpers : 0);
    return Math.min(...this.#limitsOf(settings).map(left));
  }

  /** The limit that decides `free`. */
  tightest(settings: SubmitSettings, helpers: number): SlotLimit {
    // No task may be queued if the follow-up jobs that go with it do not fit under their own limit.
    const tooSmall = this.#ofHelpers.filter(
      (limit) => helpers > 0 && this.#left(limit, helpers) < 0,
    );
    return [...tooSmall, ...this.#limitsOf(settings)].reduce((a, b) =>
      this.#left(b, helpers) < this.#left(a, helpers) ? b : a,
    );
  }

  take(settings: SubmitSettings, slots: number): void {
    for (const limit of this.#limitsOf(settings)) {
      this.#taken.set(limit, (this.#taken.get(limit) ?? 0) + slots);
    }
  }

  /** A limit that was full before the plan, and that the plan would take a slot of all the same. */
  exceeded(): SlotLimit | undefined {
    return [...this.#taken.keys()].find(({ freeSlots }) => freeSlots < 1);
  }

  #left(limit: SlotLimit, helpers: number): number {
    return limit.freeSlots - (this.#taken.get(limit) ?? 0) - (limit.coversHelpers ? helpers : 0);
  }

  #limitsOf(settings: SubmitSettings): SlotLimit[] {
    let limits = this.#bySettings.get(settings);
    if (limits) return limits;
    const request = { resources: settings.resources, raw: settings.raw[this.#scheduler] ?? [] };
    limits = [this.#overall];
    for (const { name, max, used } of this.#limits.queueLimits(request)) {
      if (!this.#byName.has(name)) {
        this.#byName.set(name, { usedSlots: used, freeSlots: max - used, coversHelpers: false });
      }
      limits.push(this.#byName.get(name)!);
    }
    this.#bySettings.set(settings, limits);
    return limits;
  }
}
