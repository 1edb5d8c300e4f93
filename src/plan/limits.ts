// The limits that a plan must keep to.
import type { Site } from "../pipeline/model.js";
import type {
  Ceiling,
  JobRequest,
  Limits,
  QueueLimit,
  Scheduler,
} from "../schedulers/scheduler.js";
import { helperRequest } from "../schedulers/shared/raw-arguments.js";

export interface SubmitLimits {
  maxArray: number;
  maxDependencies: number;
  /** How much the user has in the queue, and how much more may be added. Infinity for no limit. */
  usedSlots: number;
  freeSlots: number;
  /** The further limits that hold where a job would go, such as that of its QOS. */
  queueLimits(job: JobRequest): QueueLimit[];
  /** Whether each element of an array takes a slot of the queue, or the whole array takes one. */
  counts: "elements" | "submissions";
  /** The scheduler orders single elements itself, so no array has to be split or chained for it. */
  takesGraph: boolean;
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
 * A wave needs this many slots: one for the follow-up job that plans it, one for a task, one for
 * that task's retries, and one for the next wave. So a lower limit is never just guessed.
 */
export const SLOTS_FOR_A_WAVE = 4;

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
    maxArray: lowest(reported.maxArray, site.maxArray),
    maxDependencies: reported.maxDependencies,
    usedSlots: queue.used,
    freeSlots: lowest(reported.maxQueued, site.maxQueued, queue.learntMaxQueued) - queue.used,
    // Which QOS or account a job ends up with is partly a guess, so `max-queued` replaces these.
    queueLimits: (job) => (site.maxQueued === undefined && reported.queueLimits?.(job)) || [],
    counts: reported.counts,
    takesGraph: scheduler.takes === "graph",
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

function highest(...sizes: (number | undefined)[]): number | undefined {
  return Math.max(...sizes.map((size) => size ?? 0)) || undefined;
}

function lowest(...limits: (number | undefined)[]): number {
  return Math.min(...limits.map((limit) => limit ?? Infinity));
}
