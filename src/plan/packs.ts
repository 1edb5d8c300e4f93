// How many tasks share an allocation, what that allocation asks for, and whether it can ever start.

import { formatDuration, formatMemory } from "../pipeline/amounts.js";
import type { Resources } from "../pipeline/model.js";
import { ENTRIES, traitsOf } from "../schedulers/registry.js";
import type { Ceiling, JobRequest } from "../schedulers/scheduler.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import type { PlannedPack, SubmitSettings } from "./planned-array.js";

/** The time that a pack is given for the wrapper's own work between two tasks. */
const SECONDS_BETWEEN_TASKS = 1;

/** What parallel tasks each need their own share of. */
const SHARED_OUT = ["cpus", "memoryMb", "gpus"] as const;
type Amounts = Record<(typeof SHARED_OUT)[number], number>;

export type Packing = Pick<SubmitSettings, "pack" | "parallel">;

/** The longest that a task can keep its place in a pack. Undefined if it has no time limit. */
export function secondsInPack({ job }: JobTasks, { seconds }: Resources): number | undefined {
  return seconds && seconds + (job.graceSeconds ?? 0) + SECONDS_BETWEEN_TASKS;
}

/**
 * Packs a task, or a unit of a group, that takes `secondsEach`. `isRaised` says that its resources
 * are those of a retry or of `resubmit`, for which the pipeline's `pack` was not written.
 */
export function packingOf(
  input: PlanInput,
  request: ResourceRequest,
  secondsEach: number | undefined,
  isRaised: boolean,
): Packing {
  const { resources, limit = Infinity } = request;
  const { onThisMachine } = traitsOf(input.settings.scheduler);
  const wholeNode = onThisMachine ? undefined : input.site.wholeNode;
  if (request.pack === undefined && (!wholeNode || hasRawSize(input, request))) {
    return { pack: 1, parallel: 1 };
  }

  const most = input.limits.maxResources(jobRequest(input, request));
  if (request.pack === undefined) {
    // The site file does not say how many GPUs a node has, so the scheduler must.
    const filling = copiesIn(
      { ...wholeNode, gpus: most.gpus === Infinity ? 0 : most.gpus },
      resources,
    );
    const parallel = Math.min(filling, copiesIn(most, resources), limit);
    return { pack: parallel, parallel };
  }
  const room = isRaised || onThisMachine ? copiesIn(most, resources) : Infinity;
  const parallel = Math.min(request.parallel ?? 1, room, limit);
  if (!isRaised || !secondsEach) return { pack: request.pack, parallel };
  const rounds = Math.max(1, Math.floor(most.seconds / secondsEach));
  return { pack: Math.min(request.pack, rounds * parallel), parallel };
}

/**
 * Whether a raw argument sets the task's size. flow then cannot tell how many such tasks fit in a
 * node, and the argument would size the whole pack.
 */
function hasRawSize(input: PlanInput, request: ResourceRequest): boolean {
  const { sizeArgument } = ENTRIES[input.settings.scheduler];
  return jobRequest(input, request).raw.some((word) => sizeArgument?.test(word));
}

export function jobRequest(
  { settings }: PlanInput,
  { resources, raw }: Pick<ResourceRequest, "resources" | "raw">,
): JobRequest {
  return { resources, raw: raw[settings.scheduler] ?? [] };
}

function amountsOf({ cpus = 1, memoryMb = 0, gpus }: Resources): Amounts {
  return { cpus, memoryMb, gpus: gpus?.count ?? 0 };
}

/** How many tasks fit side by side, but at least 1. An MPI task needs its allocation to itself. */
function copiesIn(node: Ceiling, resources: Resources): number {
  if (resources.nodes ?? resources.ranks) return 1;
  const each = amountsOf(resources);
  const fits = SHARED_OUT.map((key) =>
    each[key] ? (node[key] ?? Infinity) / each[key] : Infinity,
  );
  return Math.max(1, Math.floor(Math.min(...fits)));
}

/** What an allocation asks for, to have room for `parallel` tasks that each ask for `each`. */
export function packResources(
  each: Resources,
  parallel: number,
  seconds: number | undefined,
): Resources {
  if (parallel === 1) return { ...each, seconds };
  const { cpus = 1, memoryMb, gpus } = each;
  return {
    ...each,
    cpus: cpus * parallel,
    memoryMb: memoryMb && memoryMb * parallel,
    gpus: gpus && { ...gpus, count: gpus.count * parallel },
    seconds,
  };
}

/** Why no node could ever run the pack, and what to change. Undefined if one could. */
export function whyPackCannotFit(
  input: PlanInput,
  { allocation, settings, group }: PlannedPack,
): { problem: string; advice: string } | undefined {
  const { resources, parallel } = allocation;
  const node = input.limits.largestNode(jobRequest(input, settings));
  const [asked, each] = [amountsOf(resources), amountsOf(settings.resources)];
  const words = {
    cpus: (count: number): string => `${count} cpus`,
    memoryMb: (megabytes: number): string => `${formatMemory(megabytes)} of memory`,
    gpus: (count: number): string => `${count} GPUs`,
  };
  for (const key of parallel > 1 ? SHARED_OUT : []) {
    const most = node[key];
    if (most === undefined || asked[key] <= most) continue;
    const tooMuch = `${words[key](asked[key])} for ${parallel} tasks at once`;
    return {
      problem: `${tooMuch}, and the largest node has ${words[key](most)}`,
      advice:
        each[key] > most
          ? "even one task is too large: ask for less, or name another queue"
          : `set "parallel" to ${copiesIn(node, settings.resources)} or less`,
    };
  }
  // A pack that runs its tasks in turn is left to the scheduler, as raw arguments may set a time.
  if (parallel === 1 && !group) return undefined;
  if (!resources.seconds || resources.seconds <= (node.seconds ?? Infinity)) return undefined;
  return {
    problem:
      `${formatDuration(resources.seconds)}, ` +
      `and its queue allows ${formatDuration(node.seconds!)}`,
    advice: `lower "time", or put fewer ${group ? "tasks or jobs" : "tasks"} in one allocation`,
  };
}
