// Decides which follow-up jobs a step submits, and which tasks must wait for them.
//
// A follow-up job runs flow's planner again on a compute node, after the arrays that it monitors.
// Each job that an `after` variable names gets one. Jobs with `retry` share a few, by their depth,
// and so do the jobs whose end lets `temp` files be removed.
import type { Job, Site } from "../pipeline/model.js";
import { notifyOf } from "../status/health.js";
import { columnValue } from "../store/model.js";
import { addTo } from "../system/collections.js";
import { forEachTask, type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";
import type { DependencyBuilder } from "./dependencies.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  afterAny,
  isPlanned,
  type PlannedArray,
  type PlannedDependency,
  sizeOf,
  type WatchedElements,
} from "./planned-array.js";
import { retriesUsed } from "./resources.js";

/**
 * Retries get this many follow-up jobs, so that an early failure is retried before the very end.
 */
const DEPTH_BANDS = 4;

/** These jobs share one follow-up job. */
interface Band {
  submitOrder: number;
  /** The follow-up jobs, of this step or of earlier ones, that monitor the band's arrays. */
  followUps: ArrayRef[];
  /** The follow-up jobs only remove `temp` files, so no task waits for them. */
  onlyRemovesFiles?: boolean;
}

/** Whether a retry of this job may need a new allocation, which its wrapper cannot ask for. */
export function needsFollowUpForRetry({ retry, resources }: Job, site: Site): boolean {
  if (!retry || retry.times === 0) return false;
  const hasTimeLimit = resources.time !== undefined || site.resources.seconds !== undefined;
  const kills: typeof retry.for = ["memory", "timeout", "lost"];
  return hasTimeLimit || retry.for.some((reason) => kills.includes(reason));
}

/** The jobs that may be the last to need a `temp` file: all below its job, or else that job. */
function jobsThatFreeTempFiles({ tasks: { order, jobGraph } }: PlanInput): Set<string> {
  const first = order.flatMap(({ name, temp }) => {
    if (!temp?.length) return [];
    const children = jobGraph.children(name);
    return children.length > 0 ? children : [name];
  });
  return jobGraph.withDescendants(first);
}

/**
 * A task with `when: always` or `at-least` must not run while a failed parent may still be retried.
 * So it waits for the follow-up jobs above it, and they have to be submitted before it.
 */
export class FollowUpPlanner {
  /** By job. A job is submitted after the follow-up jobs of all bands with a lower number. */
  readonly #submitOrder = new Map<string, number>();
  readonly #bandOf = new Map<string, Band>();
  /** By job: the bands whose follow-up jobs may still change what the job's tasks wait for. */
  readonly #bandsAbove = new Map<string, ReadonlySet<Band>>();
  /** The arrays that no follow-up job monitors yet. */
  readonly #unmonitored = new Map<Band, ArrayRef[]>();

  /**
   * With `queueIsCapped`, retries share one follow-up job, since each takes a place of the queue.
   */
  constructor(input: PlanInput, queueIsCapped: boolean) {
    this.#findBands(input, queueIsCapped ? 1 : DEPTH_BANDS);
    const monitorOf = new Map<string, ArrayRef>();
    for (const followUp of input.pendingFollowUps) {
      for (const token of followUp.monitors ?? []) monitorOf.set(token, followUp);
    }
    for (const array of input.queuedArrays.filter(({ kind }) => kind === "tasks")) {
      const followUps = this.#bandOf.get(array.job)?.followUps;
      const monitor = monitorOf.get(array.token!);
      if (!monitor) this.monitor(array.job, array);
      else if (followUps && !followUps.includes(monitor)) followUps.push(monitor);
    }
  }

  #findBands(input: PlanInput, bands: number): void {
    const { order, jobGraph } = input.tasks;
    const producers = new Set(input.deferred.flatMap(({ after }) => after));
    const levels = 1 + order.reduce((most, { name }) => Math.max(most, jobGraph.depth(name)), 0);
    const retryBands = new Map<string, Band>();
    const tempBands = new Map<number, Band>();
    const freeTempFiles = jobsThatFreeTempFiles(input);
    for (const job of order) {
      const above = this.#findBandsAbove(job, input);
      let submitOrder = 0;
      for (const need of job.needs) submitOrder = Math.max(submitOrder, this.submitOrder(need.job));
      if (jobToleratesFailure(job) && above.size > 0) submitOrder++;
      this.#submitOrder.set(job.name, submitOrder);
      this.#bandsAbove.set(job.name, above);

      const depthBand = Math.floor((jobGraph.depth(job.name) * bands) / levels);
      if (producers.has(job.name)) {
        this.#bandOf.set(job.name, { submitOrder, followUps: [] });
      } else if (
        needsFollowUpForRetry(job, input.site) ||
        input.reasons.mayBePutOff.has(job.name)
      ) {
        const key = `${submitOrder} ${depthBand}`;
        if (!retryBands.has(key)) retryBands.set(key, { submitOrder, followUps: [] });
        this.#bandOf.set(job.name, retryBands.get(key)!);
      } else if (freeTempFiles.has(job.name)) {
        const last = { submitOrder: order.length, followUps: [], onlyRemovesFiles: true };
        if (!tempBands.has(depthBand)) tempBands.set(depthBand, last);
        this.#bandOf.set(job.name, tempBands.get(depthBand)!);
      }
    }
  }

  #findBandsAbove(job: Job, { tasks }: PlanInput): ReadonlySet<Band> {
    let above: ReadonlySet<Band> | undefined;
    for (const need of job.needs) {
      const band = this.#bandOf.get(need.job);
      let inherited = this.#bandsAbove.get(need.job)!;
      // The parent's follow-up job runs after the parent's ancestors too, and retries them as well.
      // A parent with excluded tasks is no such barrier: its children wait for its own parents.
      const isBarrier = !tasks.byName.get(need.job)?.taskIndex.excluded;
      if (band && !band.onlyRemovesFiles) {
        inherited = new Set(isBarrier ? [band] : [...inherited, band]);
      }
      // A long chain shares one set, so that memory does not grow with the square of its length.
      above = above ? new Set([...above, ...inherited]) : inherited;
    }
    return above ?? new Set();
  }

  submitOrder(job: string): number {
    return this.#submitOrder.get(job) ?? 0;
  }

  /** How many follow-up jobs remain to be submitted, if these jobs get another array. */
  pendingCount(...jobs: string[]): number {
    const bands = new Set(jobs.flatMap((job) => this.#bandOf.get(job) ?? []));
    return this.#unmonitored.size + [...bands].filter((one) => !this.#unmonitored.has(one)).length;
  }

  /** Notes that an array of this job needs a follow-up job, if the job is one that does. */
  monitor(job: string, array: ArrayRef): void {
    const band = this.#bandOf.get(job);
    if (band) addTo(this.#unmonitored, band, array);
  }

  /** Calls `addFollowUp` for each band that must have its follow-up job before `submitOrder`. */
  planBefore(submitOrder: number, addFollowUp: (monitors: ArrayRef[]) => PlannedArray): void {
    for (const [band, arrays] of this.#unmonitored) {
      if (band.submitOrder >= submitOrder) continue;
      this.#unmonitored.delete(band);
      band.followUps.push(addFollowUp(arrays));
    }
  }

  /** The follow-up jobs that a task of this job waits for, if it tolerates a parent's failure. */
  followUpsAbove(job: string): ArrayRef[] {
    const bands = [...(this.#bandsAbove.get(job) ?? [])];
    return [...new Set(bands.flatMap((band) => band.followUps))];
  }
}

/** The next wave waits for the older half of the queue, while the rest keeps the cluster busy. */
export function olderHalf(queued: ArrayRef[]): ArrayRef[] {
  const half = queued.reduce((sum, array) => sum + sizeOf(array), 0) / 2;
  const older: ArrayRef[] = [];
  let elements = 0;
  for (const array of queued) {
    if (older.length > 0 && elements + 1 > half) break;
    older.push(array);
    elements += sizeOf(array);
  }
  return older;
}

/**
 * `notify` needs a follow-up job that starts once all else has ended. One is enough: if it finds
 * that more has been queued meanwhile, it submits the next.
 */
export function needsNotifier({ tasks, site, pendingFollowUps }: PlanInput): boolean {
  const notify = notifyOf({ pipeline: tasks.pipeline, site });
  return notify !== undefined && !pendingFollowUps.some((job) => job.notifies);
}

// Plans the follow-up job that retries a task while the task's siblings are still running.
//
// The other follow-up jobs wait for whole arrays. This one starts at the first failure, deals with
// all failures so far, and queues its successor. No task waits for it, so a plan can do without it.
// A wrapper starts it with the command that engine/follow-up.ts writes.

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
