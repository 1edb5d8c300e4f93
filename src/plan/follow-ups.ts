// Decides which follow-up jobs a step submits, and which tasks must wait for them.
//
// A follow-up job runs flow's planner again on a compute node, after the arrays that it monitors.
// Each job that an `after` variable names gets one. Jobs with `retry` share a few, by their depth,
// and so do the jobs whose end lets `temp` files be removed.
import type { Job, Site } from "../pipeline/model.js";
import { notifyOf } from "../status/notification.js";
import { addTo } from "../system/collections.js";
import { jobToleratesFailure } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import { type ArrayRef, type PlannedArray, sizeOf } from "./planned-array.js";

/**
 * Retries get this many follow-up jobs, so that an early failure is retried before the very end.
 */
const DEPTH_BANDS = 4;

/** These jobs share one follow-up job. This has nothing to do with the pipeline's `group` key. */
interface Group {
  submitOrder: number;
  /** The follow-up jobs, of this step or of earlier ones, that monitor the group's arrays. */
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
  /** By job. A job is submitted after the follow-up jobs of all groups with a lower number. */
  readonly #submitOrder = new Map<string, number>();
  readonly #groupOf = new Map<string, Group>();
  /** By job: the groups whose follow-up jobs may still change what the job's tasks wait for. */
  readonly #groupsAbove = new Map<string, ReadonlySet<Group>>();
  /** The arrays that no follow-up job monitors yet. */
  readonly #unmonitored = new Map<Group, ArrayRef[]>();

  /**
   * With `queueIsCapped`, retries share one follow-up job, since each takes a slot of the queue.
   */
  constructor(input: PlanInput, queueIsCapped: boolean) {
    this.#groupJobs(input, queueIsCapped ? 1 : DEPTH_BANDS);
    const monitorOf = new Map<string, ArrayRef>();
    for (const followUp of input.pendingFollowUps) {
      for (const token of followUp.monitors ?? []) monitorOf.set(token, followUp);
    }
    for (const array of input.queuedArrays.filter(({ kind }) => kind === "tasks")) {
      const followUps = this.#groupOf.get(array.job)?.followUps;
      const monitor = monitorOf.get(array.token!);
      if (!monitor) this.monitor(array.job, array);
      else if (followUps && !followUps.includes(monitor)) followUps.push(monitor);
    }
  }

  #groupJobs(input: PlanInput, bands: number): void {
    const { order, jobGraph } = input.tasks;
    const producers = new Set(input.deferred.flatMap(({ after }) => after));
    const levels = 1 + order.reduce((most, { name }) => Math.max(most, jobGraph.depth(name)), 0);
    const retryGroups = new Map<string, Group>();
    const tempGroups = new Map<number, Group>();
    const freeTempFiles = jobsThatFreeTempFiles(input);
    for (const job of order) {
      const above = this.#findGroupsAbove(job, input);
      let submitOrder = 0;
      for (const need of job.needs) submitOrder = Math.max(submitOrder, this.submitOrder(need.job));
      if (jobToleratesFailure(job) && above.size > 0) submitOrder++;
      this.#submitOrder.set(job.name, submitOrder);
      this.#groupsAbove.set(job.name, above);

      const depthBand = Math.floor((jobGraph.depth(job.name) * bands) / levels);
      if (producers.has(job.name)) {
        this.#groupOf.set(job.name, { submitOrder, followUps: [] });
      } else if (needsFollowUpForRetry(job, input.site)) {
        const key = `${submitOrder} ${depthBand}`;
        if (!retryGroups.has(key)) retryGroups.set(key, { submitOrder, followUps: [] });
        this.#groupOf.set(job.name, retryGroups.get(key)!);
      } else if (freeTempFiles.has(job.name)) {
        const last = { submitOrder: order.length, followUps: [], onlyRemovesFiles: true };
        if (!tempGroups.has(depthBand)) tempGroups.set(depthBand, last);
        this.#groupOf.set(job.name, tempGroups.get(depthBand)!);
      }
    }
  }

  #findGroupsAbove(job: Job, { tasks }: PlanInput): ReadonlySet<Group> {
    let above: ReadonlySet<Group> | undefined;
    for (const need of job.needs) {
      const group = this.#groupOf.get(need.job);
      let inherited = this.#groupsAbove.get(need.job)!;
      // The parent's follow-up job runs after the parent's ancestors too, and retries them as well.
      // A parent with excluded tasks is no such barrier: its children wait for its own parents.
      const isBarrier = !tasks.byName.get(need.job)?.taskIndex.excluded;
      if (group && !group.onlyRemovesFiles) {
        inherited = new Set(isBarrier ? [group] : [...inherited, group]);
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
    const groups = new Set(jobs.flatMap((job) => this.#groupOf.get(job) ?? []));
    return this.#unmonitored.size + [...groups].filter((one) => !this.#unmonitored.has(one)).length;
  }

  /** Notes that an array of this job needs a follow-up job, if the job is one that does. */
  monitor(job: string, array: ArrayRef): void {
    const group = this.#groupOf.get(job);
    if (group) addTo(this.#unmonitored, group, array);
  }

  /** Calls `addFollowUp` for each group that must have its follow-up job before `submitOrder`. */
  planBefore(submitOrder: number, addFollowUp: (monitors: ArrayRef[]) => PlannedArray): void {
    for (const [group, arrays] of this.#unmonitored) {
      if (group.submitOrder >= submitOrder) continue;
      this.#unmonitored.delete(group);
      group.followUps.push(addFollowUp(arrays));
    }
  }

  /** The follow-up jobs that a task of this job waits for, if it tolerates a parent's failure. */
  followUpsAbove(job: string): ArrayRef[] {
    const groups = [...(this.#groupsAbove.get(job) ?? [])];
    return [...new Set(groups.flatMap((group) => group.followUps))];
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
