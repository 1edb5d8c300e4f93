// The limits that a plan must keep to.
import type { Resources, Site } from "../pipeline/model.js";
import type { Limits } from "../schedulers/scheduler.js";

export interface SubmitLimits {
  maxArray: number;
  maxDependencies: number;
  /** How much the user has in the queue, and how much more may be added. Infinity for no limit. */
  usedSlots: number;
  freeSlots: number;
  /** Whether each element of an array takes a slot of the queue, or the whole array takes one. */
  counts: "elements" | "submissions";
  /** The scheduler orders single elements itself, so no array has to be split or chained for it. */
  takesGraph: boolean;
  /** The most that a retry may ask for. */
  maxResources(resources: Resources): { memoryMb: number; seconds: number };
}

/** What a dry run assumes of a scheduler that does not answer. */
export const ASSUMED_LIMITS: Limits = {
  maxArray: 1000,
  maxDependencies: 5000,
  counts: "elements",
  ceiling: () => ({}),
};

/** The tightest of what the scheduler reports, what the site file says, and what a refusal showed. */
export function submitLimits(
  reported: Limits,
  site: Site,
  queue: { takesGraph: boolean; used: number; learntMaxQueued: number | undefined },
): SubmitLimits {
  return {
    maxArray: lowest(reported.maxArray, site.maxArray),
    maxDependencies: reported.maxDependencies,
    usedSlots: queue.used,
    freeSlots: lowest(reported.maxQueued, site.maxQueued, queue.learntMaxQueued) - queue.used,
    counts: reported.counts,
    takesGraph: queue.takesGraph,
    maxResources(resources: Resources): { memoryMb: number; seconds: number } {
      const { memoryMb, seconds } = reported.ceiling(resources);
      return {
        memoryMb: lowest(memoryMb, site.maxMemoryMb),
        seconds: lowest(seconds, site.maxSeconds),
      };
    },
  };
}

function lowest(...limits: (number | undefined)[]): number {
  return Math.min(...limits.map((limit) => limit ?? Infinity));
}
