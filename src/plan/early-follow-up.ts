// Plans the follow-up job that retries a task while the task's siblings are still running.
//
// The other follow-up jobs wait for whole arrays. This one starts at the first failure, deals with
// all failures so far, and queues its successor. No task waits for it, so a plan can do without it.
// A wrapper starts it with the command that engine/early-follow-up.ts writes.
import { columnValue } from "../store/model.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { DependencyBuilder } from "./dependencies.js";
import { needsFollowUpForRetry } from "./follow-ups.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  afterAny,
  isPlanned,
  type PlannedDependency,
  type WatchedElements,
} from "./planned-array.js";
import { retriesUsed } from "./resources.js";

/** After this many early follow-up jobs in a minute, the next one is delayed. */
const MOST_IN_A_MINUTE = 2;
const DELAY_SECONDS = 30;

export interface EarlyFollowUp {
  watches: WatchedElements[];
  /** Without a failure the job starts after these, so that it never stays in the queue. */
  after: PlannedDependency[];
  delaySeconds: number | undefined;
}

/**
 * Call it once all task arrays are planned. Undefined if no such job is needed, or one is queued.
 */
export function planEarlyFollowUp(
  input: PlanInput,
  dependencies: DependencyBuilder,
): EarlyFollowUp | undefined {
  const { canStartNow, maxDependencies, takesGraph } = input.limits;
  if (!canStartNow) return undefined;
  const watches = elementsToWatch(input, dependencies);
  // The usual follow-up job is just as quick where only one element can fail.
  if (watches.reduce((sum, { elements }) => sum + elements.length, 0) < 2) return undefined;
  const watched = new Set(input.pendingFollowUps.flatMap((job) => job.startsOnFailureOf ?? []));
  if (watches.every(({ target }) => !isPlanned(target) && watched.has(target.token!))) {
    return undefined;
  }
  const after = watches.slice(-maxDependencies).map(({ target }) => afterAny(target));
  // The delay spares a cluster's controller, and the local runner has none.
  const isFrequent = input.recentEarlyFollowUps >= MOST_IN_A_MINUTE && !takesGraph;
  return { watches, after, delaySeconds: isFrequent ? DELAY_SECONDS : undefined };
}

/** The elements, queued or planned, that hold a task with a retry left. */
function elementsToWatch(input: PlanInput, dependencies: DependencyBuilder): WatchedElements[] {
  const byArray = new Map<ArrayRef, Set<number>>();
  for (const job of input.tasks.jobs.filter((each) => gainsFromEarlyRetry(each, input))) {
    const tasks = tasksWithRetriesLeft(job, input);
    for (const { target, elements } of dependencies.elementsOf(job, tasks)) {
      // The jobs of a group share their elements.
      byArray.set(target, new Set([...(byArray.get(target) ?? []), ...elements]));
    }
  }
  return [...byArray].map(([target, elements]) => ({ target, elements: [...elements] }));
}

/** Where a `limit` chains a job's arrays, a retry would wait for its siblings in any case. */
function gainsFromEarlyRetry({ job }: JobTasks, { site, limits }: PlanInput): boolean {
  return needsFollowUpForRetry(job, site) && (job.limit === undefined || limits.takesGraph);
}

function tasksWithRetriesLeft(job: JobTasks, input: PlanInput): number[] {
  const tasks: number[] = [];
  forEachTask(job, (task) => {
    const number = job.offset + task;
    if (retriesUsedAfterStep(input, number) < job.job.retry!.times) tasks.push(task);
  });
  return tasks;
}

function retriesUsedAfterStep(input: PlanInput, number: number): number {
  if (input.reasons.of[number]) return retriesUsed(input, number);
  const array = input.latest.arrayOf(number);
  return array ? columnValue(array.retriesUsed, input.latest.indexOf(number)) : 0;
}
