// The limits that a plan must keep to: the scheduler's, the site's and a job's own.
import type { SchedulerName, Site } from "../pipeline/model.js";
import type {
  ArrayScheduler,
  Ceiling,
  JobRequest,
  Limits,
  QueueLimit,
  Scheduler,
} from "../schedulers/scheduler.js";
import { helperRequest } from "../schedulers/shared/raw-arguments.js";
import type { SubmitSettings } from "./planned-array.js";

export interface SubmitLimits {
  maxArray(job: JobRequest): number;
  maxDependencies: number;
  /** How much the user has in the queue, and how much more may be added. Infinity for no limit. */
  usedPlaces: number;
  freePlaces: number;
  /** The further limits that hold where a job would go, such as that of its QOS. */
  queueLimits(job: JobRequest): QueueLimit[];
  /** Whether each element of an array takes a place of the queue, or the whole array takes one. */
  counts: "elements" | "submissions";
  /** The scheduler orders single elements itself, so no array has to be split or chained for it. */
  takesGraph: boolean;
  /** Whether element i can wait for element i of another array, and for other arrays besides. */
  pairs: NonNullable<ArrayScheduler["pairs"]>;
  /**
   * How a task is spared the wait for its parents' whole arrays: their wrappers lift its
   * dependency, or the arrays are split into lanes. Undefined if it is not, or need not be.
   */
  earlyStart: "lift" | "split" | undefined;
  /** A wrapper can make a follow-up job start before its dependencies have ended. */
  canStartNow: boolean;
  /** The most that a retry may ask for. */
  maxResources(job: JobRequest): Required<Ceiling>;
  /** What no allocation can have more of, as far as is known. */
  largestNode(job: JobRequest): Ceiling;
  /** The queue, account and raw arguments that follow-up and relay jobs take from these jobs. */
  helperRequest(jobs: JobRequest[]): JobRequest;
}

/**
 * A wave needs this many places: one for the follow-up job that plans it, one for a task, one for
 * that task's retries, and one for the next wave. So a lower limit is never just guessed.
 */
export const PLACES_FOR_A_WAVE = 4;

/** What a dry run assumes of a scheduler that does not answer. */
export const ASSUMED_LIMITS: Limits = {
  maxArray: 1000,
  maxDependencies: 5000,
  counts: "elements",
  ceiling: () => ({}),
};

/**
 * The tightest of what the scheduler reports, what the site file says, and what a refusal showed.
 */
export function submitLimits(
  reported: Limits,
  site: Site,
  scheduler: Scheduler,
  queue: { used: number; learntMaxQueued: number | undefined },
): SubmitLimits {
  return {
    maxArray: (job) => lowest(reported.maxArray, reported.maxArrayOf?.(job), site.maxArray),
    maxDependencies: reported.maxDependencies,
    usedPlaces: queue.used,
    freePlaces: lowest(reported.maxQueued, site.maxQueued, queue.learntMaxQueued) - queue.used,
    // Which QOS or account a job ends up with is partly a guess, so `max-queued` replaces these.
    queueLimits: (job) => (site.maxQueued === undefined && reported.queueLimits?.(job)) || [],
    counts: reported.counts,
    takesGraph: scheduler.takes === "graph",
    pairs: (scheduler.takes === "submissions" && scheduler.pairs) || "alone",
    earlyStart: earlyStartOf(scheduler, site),
    canStartNow: scheduler.startNowCommand !== undefined,
    maxResources({ resources, raw }: JobRequest): Required<Ceiling> {
      const { cpus, gpus, memoryMb, seconds } = reported.ceiling(resources, raw);
      return {
        cpus: lowest(cpus),
        gpus: lowest(gpus),
        memoryMb: lowest(memoryMb, site.maxMemoryMb),
        seconds: lowest(seconds, site.maxSeconds),
      };
    },
    largestNode({ resources, raw }: JobRequest): Ceiling {
      const { cpus, gpus, memoryMb, seconds } = reported.ceiling(resources, raw);
      // A cluster that adds nodes on demand may have larger ones than it lists.
      return {
        cpus: highest(cpus, site.wholeNode?.cpus),
        gpus,
        memoryMb: highest(memoryMb, site.wholeNode?.memoryMb, site.maxMemoryMb),
        seconds,
      };
    },
    helperRequest: (jobs) =>
      (scheduler.takes === "submissions" && scheduler.helperRequest?.(jobs)) ||
      helperRequest(jobs, site, { classify: () => [], queueFor: ({ queue }) => queue }),
  };
}

function earlyStartOf(scheduler: Scheduler, site: Site): SubmitLimits["earlyStart"] {
  if (scheduler.takes === "graph" || site.earlyStart === false) return undefined;
  return scheduler.startEarly ? "lift" : "split";
}

function highest(...sizes: (number | undefined)[]): number | undefined {
  return Math.max(...sizes.map((size) => size ?? 0)) || undefined;
}

function lowest(...limits: (number | undefined)[]): number {
  return Math.min(...limits.map((limit) => limit ?? Infinity));
}

// Counts what a plan may still put in the queue. One limit may cover all of the user's jobs, and
// others only the jobs of one QOS or account.

/** One limit on queued jobs, as it stood before the plan. */
export interface PlaceLimit {
  usedPlaces: number;
  freePlaces: number;
  /** Whether follow-up and relay jobs count against this limit. */
  coversHelpers: boolean;
}

export class QueuePlaces {
  readonly #limits: SubmitLimits;
  readonly #scheduler: SchedulerName;
  readonly #overall: PlaceLimit;
  readonly #byName = new Map<string, PlaceLimit>();
  readonly #bySettings = new Map<SubmitSettings, PlaceLimit[]>();
  readonly #ofHelpers: PlaceLimit[];
  /** The places that the plan has taken so far. */
  readonly #taken = new Map<PlaceLimit, number>();

  constructor(limits: SubmitLimits, scheduler: SchedulerName, helperSettings: SubmitSettings) {
    this.#limits = limits;
    this.#scheduler = scheduler;
    const { usedPlaces, freePlaces } = limits;
    this.#overall = { usedPlaces, freePlaces, coversHelpers: true };
    this.#ofHelpers = this.#limitsOf(helperSettings);
    for (const limit of this.#ofHelpers) limit.coversHelpers = true;
  }

  /** The free places for jobs with these settings, once `helpers` follow-up jobs have theirs. */
  free(settings: SubmitSettings, helpers: number): number {
    return this.#left(this.tightest(settings, helpers), helpers);
  }

  /** The same, as it was before the plan took any place. */
  freeAtStart(settings: SubmitSettings, helpers: number): number {
    const left = ({ freePlaces, coversHelpers }: PlaceLimit): number =>
      freePlaces - (coversHelpers ? helpers : 0);
    return Math.min(...this.#limitsOf(settings).map(left));
  }

  /** The limit that decides `free`. */
  tightest(settings: SubmitSettings, helpers: number): PlaceLimit {
    // No task may be queued if the follow-up jobs that go with it do not fit under their own limit.
    const tooSmall = this.#ofHelpers.filter(
      (limit) => helpers > 0 && this.#left(limit, helpers) < 0,
    );
    return [...tooSmall, ...this.#limitsOf(settings)].reduce((a, b) =>
      this.#left(b, helpers) < this.#left(a, helpers) ? b : a,
    );
  }

  take(settings: SubmitSettings, places: number): void {
    for (const limit of this.#limitsOf(settings)) {
      this.#taken.set(limit, (this.#taken.get(limit) ?? 0) + places);
    }
  }

  /** A limit that was full before the plan, and that the plan would take a place of all the same. */
  exceeded(): PlaceLimit | undefined {
    return [...this.#taken.keys()].find(({ freePlaces }) => freePlaces < 1);
  }

  #left(limit: PlaceLimit, helpers: number): number {
    return limit.freePlaces - (this.#taken.get(limit) ?? 0) - (limit.coversHelpers ? helpers : 0);
  }

  #limitsOf(settings: SubmitSettings): PlaceLimit[] {
    let limits = this.#bySettings.get(settings);
    if (limits) return limits;
    const request = { resources: settings.resources, raw: settings.raw[this.#scheduler] ?? [] };
    limits = [this.#overall];
    for (const { name, max, used } of this.#limits.queueLimits(request)) {
      if (!this.#byName.has(name)) {
        this.#byName.set(name, { usedPlaces: used, freePlaces: max - used, coversHelpers: false });
      }
      limits.push(this.#byName.get(name)!);
    }
    this.#bySettings.set(settings, limits);
    return limits;
  }
}
