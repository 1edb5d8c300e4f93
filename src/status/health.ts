// Whether a run is going on by itself, is over, or needs someone to reconcile it. That rests on the
// states of its follow-up jobs, and decides whether the `notify` script is due.

import type { Notify } from "../pipeline/model.js";
import { traitsOf } from "../schedulers/registry.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { Run, RunHistory } from "../store/history.js";
import { type FrozenPipeline, type JobArray, wasCancelled } from "../store/model.js";
import { lastNotifiedStep, type Notification } from "../store/notifications.js";
import { existsNow } from "../system/shared-files.js";
import { type AttemptState, attemptState } from "./attempt-state.js";
import type { QueueSnapshot } from "./queue.js";
import { findStaleJobs } from "./stale-jobs.js";
import { isInQueue, type TaskStates } from "./task-states.js";

export interface RunHealth {
  /** Some task is queued or running. */
  anyInQueue: boolean;
  /** Some task is queued or running, and no interrupted submit is holding it. */
  progressing: boolean;
  /** There are tasks or deferred jobs that only another reconcile can submit. */
  anyUnsubmitted: boolean;
  /** That reconcile is not going to happen by itself. */
  stalled: boolean;
  /** Nothing is in the queue, nothing is left to submit, and no other flow is at work. */
  atRest: boolean;
  /** A reconcile would do some good now. */
  needsReconcile: boolean;
  /** The user's own submit or resubmit ended before it had released its jobs. */
  submitWasInterrupted: boolean;
  /** The last follow-up job that ended without doing its work. */
  failedFollowUp: JobArray | undefined;
  /** A follow-up job is going to submit the tasks that the queue limit holds back. */
  nextWaveIsQueued: boolean;
}

export function runHealth(states: TaskStates): RunHealth {
  const { run, queue, anyInQueue } = states;
  const { lockedByOther } = queue;
  const followUps = followUpJobs(run, queue);
  const alive = followUps.filter(({ isAlive }) => isAlive);
  const failedFollowUp = followUps.findLast(({ array, state }) => {
    if (array.leftQueue || wasCancelled({ array, index: 0 })) return false;
    return state === "failed" || state === "left-unstarted" || state === "cancelled";
  })?.array;

  const anyDeferred = (run.history.header?.deferred.length ?? 0) > 0;
  const anyUnsubmitted = states.unsubmittedCount > 0 || anyDeferred;
  // The step of a flow that holds the lock looks interrupted, but is only unfinished.
  const interrupted = lockedByOther ? [] : run.history.interruptedSteps;
  const lacksFollowUp = anyUnsubmitted && alive.length === 0 && !lockedByOther;
  const stalled = interrupted.length > 0 || lacksFollowUp;
  const canReconcile = !lockedByOther && queue.errors.size === 0;
  // `flow wait` takes no slot of the queue, so it may fit a wave where a requeued job could not.
  const isOverdue = failedFollowUp !== undefined || alive.some(({ isRequeued }) => isRequeued);
  const lostFollowUp = anyUnsubmitted && isOverdue;
  return {
    anyInQueue,
    progressing: anyInQueue && interrupted.length === 0,
    anyUnsubmitted,
    stalled,
    atRest: !anyInQueue && !anyUnsubmitted && !lockedByOther,
    needsReconcile: canReconcile && (stalled || lostFollowUp || hasBlockingStaleJobs(states)),
    submitWasInterrupted: interrupted.some(({ header }) => header.command !== "follow-up"),
    failedFollowUp,
    nextWaveIsQueued: alive.some(({ array }) => array.submitsNextWave),
  };
}

/** A job that was made late stays held, and an element that cannot start holds up its children. */
function hasBlockingStaleJobs({ run, queue, anyInQueue }: TaskStates): boolean {
  return findStaleJobs(run, queue).some(({ array }) => {
    if (array.id === undefined) return true;
    const { entries } = queue.arrays.get(array.token!)!;
    return anyInQueue && entries.some((entry) => entry?.state === "error");
  });
}

/** Whether a task left the queue with no record and no known cause. NFS may yet show a record. */
export function awaitsRecord({ run, queue, failures, latest }: TaskStates): boolean {
  return [...failures.keys()].some((number) => {
    const attempt = latest.of(number)!;
    const { leftQueue, step } = attempt.array;
    if (leftQueue || wasCancelled(attempt)) return false;
    if (traitsOf(step.header.scheduler).onThisMachine) return false;
    return run.records.flags(attempt) === 0 && !queue.exitCause(attempt)?.cause;
  });
}

export interface FollowUpJob {
  array: JobArray;
  state: AttemptState["state"];
  /** The job is queued or running, and the scheduler has not said that it can never start. */
  isAlive: boolean;
  /** The job has started before, and is back in the queue. */
  isRequeued: boolean;
}

/** Oldest first. Of compacted steps, only the last ones are known. */
export function followUpJobs({ history, records }: Run, queue: QueueSnapshot): FollowUpJob[] {
  const arrays = history.currentArrays.filter(({ kind }) => kind === "follow-up");
  return arrays.map((array) => {
    const attempt = { array, index: 0 };
    const recorded = attemptState(attempt, records, queue).state;
    // A follow-up job that was requeued still has the claim of its earlier start. One that has
    // started since the query has a newer claim.
    const isRequeued =
      recorded === "running" &&
      queue.entryOf(attempt)?.state === "pending" &&
      (records.claim(attempt).executions[0]?.startedAt ?? Infinity) < queue.queriedAt - 1;
    const state = isRequeued ? "queued" : recorded;
    return { array, state, isAlive: isInQueue(state) && !queue.pendingReason(attempt), isRequeued };
  });
}

/** The script is stopped after this long, which is half of a follow-up job's default time. */
export const NOTIFY_SECONDS = 300;
/** This allows for clocks that differ between hosts. */
const MARGIN_SECONDS = 30;

/** The pipeline's wins over the site's. */
export function notifyOf(frozen: Omit<FrozenPipeline, "files"> | undefined): Notify | undefined {
  return frozen?.pipeline.notify ?? frozen?.site.notify;
}

/** The last step that submitted a task, if the script has yet to report how the run then ended. */
export function unreportedStep(history: RunHistory): number | undefined {
  const { currentArrays: arrays, paths } = history;
  const step = arrays.findLast(({ kind }) => kind === "tasks")?.step;
  if (!step || !notifyOf(history.frozen())) return undefined;
  if (step.number <= lastNotifiedStep(paths)) return undefined;

  // A user who has cancelled the whole run knows that it is over.
  const followUp = arrays.findLast(({ kind }) => kind === "follow-up");
  const lastCancel = history.steps.findLast(({ header }) => header.command === "cancel");
  const isCancelled = followUp !== undefined && wasCancelled({ array: followUp, index: 0 });
  if (isCancelled && (lastCancel?.number ?? 0) > step.number) return undefined;

  // A `notify` that was added once the run was over has nothing to report.
  const frozenStep = step.header.frozen.step;
  const wasSetInTime =
    frozenStep === history.header!.frozen.step ||
    arrays.some((array) => array.notifies && array.step.number >= step.number) ||
    // `flow clean` of earlier releases removed the frozen pipelines of all steps but the last.
    (existsNow(paths.step(frozenStep, "pipeline.json")) &&
      notifyOf(readFrozenPipeline(paths, frozenStep)) !== undefined);
  return wasSetInTime ? step.number : undefined;
}

/** True also if work is left that no follow-up job is going to submit. */
export function hasComeToRest({ run, queue }: TaskStates, health: RunHealth): boolean {
  if (health.anyInQueue || queue.lockedByOther) return false;
  if (!health.anyUnsubmitted) return true;
  return !followUpJobs(run, queue).some(({ state, isAlive }) => isAlive && state === "queued");
}

/** Whether the script of a record may still be running. */
export function isRunning(notification: Notification, { run, queue }: TaskStates): boolean {
  if (notification.result !== undefined) return false;
  if (Date.now() / 1000 > notification.at + NOTIFY_SECONDS + MARGIN_SECONDS) return false;
  const job = followUpJobs(run, queue).find(({ array }) => array.token === notification.token);
  return job === undefined || job.isAlive || job.state === "unknown";
}
