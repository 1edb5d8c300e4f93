import type { Resources, Site } from "../pipeline/model.js";
import type { Limits, Scheduler } from "../schedulers/scheduler.js";
import { minLimit } from "../schedulers/shared/client.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { SubmitLimits, SubmitSettings } from "./planned-array.js";

/** What a dry run assumes of a scheduler that it cannot ask. */
export const ASSUMED_LIMITS: Limits = {
  maxArray: 1000,
  maxDependencies: 5000,
  counts: "elements",
  ceiling: () => ({}),
};

/** The tightest of what the scheduler says, the site file says, and a refusal has taught. */
export function capacityOf(
  scheduler: Scheduler,
  limits: Limits,
  site: Site,
  used: number,
  cap: number | undefined,
): SubmitLimits {
  return {
    maxArray: minLimit(limits.maxArray, site.maxArray)!,
    maxDependencies: limits.maxDependencies,
    freeSlots: (minLimit(limits.maxQueued, site.maxQueued, cap) ?? Infinity) - used,
    counts: limits.counts,
    takesGraph: scheduler.takes === "graph",
    ceiling(resources: Resources) {
      const { memoryMb, seconds } = limits.ceiling(resources);
      return {
        memoryMb: minLimit(memoryMb, site.maxMemoryMb) ?? Infinity,
        seconds: minLimit(seconds, site.maxSeconds) ?? Infinity,
      };
    },
  };
}

/** For follow-ups and relays. What every job asks for, a site may insist on: an account, a queue, a raw argument. */
export function helperJobSettings({ jobs, size }: TaskGraph, site: Site): SubmitSettings {
  const requests = jobs
    .filter(({ count }) => count > 0)
    .map((job) => job.request(job.taskIndex.excluded?.indexOf(0) ?? 0));
  const [first] = requests;
  const queue = requests.every(
    ({ resources }) => resources.queue === first?.resources.queue && !resources.gpus,
  )
    ? first?.resources.queue
    : undefined;
  const resources: Resources = {
    cpus: 1,
    memoryMb: 512 * Math.ceil((size + 200_000) / 300_000),
    seconds: 600,
    queue: queue ?? site.resources.queue,
    account: requests.find((request) => request.resources.account)?.resources.account,
    ...site.followUp.resources,
  };
  const raw =
    first &&
    requests.length > 1 &&
    requests.every((request) => JSON.stringify(request.raw) === JSON.stringify(first.raw))
      ? first.raw
      : {};
  return { resources, raw, pack: 1, limit: undefined, pinned: false, set: undefined };
}
