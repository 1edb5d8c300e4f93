// Whether a run is going on by itself, is over, or needs someone to reconcile it.
import { traitsOf } from "../schedulers/registry.js";
import { type JobArray, wasCancelled } from "../store/model.js";
import { followUpJobs } from "./follow-up-jobs.js";
import { findStaleJobs } from "./stale-jobs.js";
import type { TaskStates } from "./task-states.js";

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
