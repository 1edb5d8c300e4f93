// The state of every task: its latest attempt's state, read together with its dependencies' states.
import { dependencyDigester } from "../store/digest.js";
import type { Run } from "../store/history.js";
import { type Attempt, columnValue, type JobArray } from "../store/model.js";
import { BLOCKED } from "../store/records.js";
import {
  type Dependency,
  type JobTasks,
  memoizeShared,
  type TaskGraph,
} from "../tasks/task-graph.js";
import {
  type AttemptState,
  attemptState,
  EARLY_STOP,
  earlyStopOf,
  stateOfUnstarted,
} from "./attempt-state.js";
import type { MatchedAttempts } from "./latest-attempts.js";
import type { QueueSnapshot } from "./queue.js";
import { isRetried, retriesUsedBy } from "./retry.js";

/**
 * Two states are of tasks that were asked for and are not in the queue. A follow-up job or the next
 * submit queues them.
 * - `retry-due`: the task failed, and its job's `retry` gives it another try.
 * - `unsubmitted`: it has not run. The queue limit held it back, its submit was interrupted, or it
 *   left the queue because a parent is due a retry.
 */
export type TaskState =
  | "new"
  | "unsubmitted"
  | "retry-due"
  | "queued"
  | "running"
  | "unknown"
  | "done"
  | "failed"
  | "blocked"
  | "cancelled";

/** A task counts as in the queue until the scheduler has said that it is not. */
export function isInQueue(state: TaskState | AttemptState["state"]): boolean {
  return state === "queued" || state === "running" || state === "unknown";
}

export function isUnsubmitted(state: TaskState): state is "unsubmitted" | "retry-due" {
  return state === "unsubmitted" || state === "retry-due";
}

export interface TaskRef {
  job: JobTasks;
  task: number;
}

/** A summary of the tasks that one task waits for. */
export interface Upstream {
  /** Too few of them can still succeed, as in Slurm's DependencyNeverSatisfied. */
  neverSatisfied: boolean;
  /** One of them that did not succeed, if the dependency is never satisfied. */
  failedDependency: TaskRef | undefined;
  anyUnsubmitted: boolean;
}

export interface StateInput extends MatchedAttempts {
  run: Run;
  queue: QueueSnapshot;
  tasks: TaskGraph;
}

export interface TaskStates extends StateInput {
  /** By task number. */
  states: TaskState[];
  /** By task number: the attempts that failed or were cancelled, those due a retry included. */
  failures: Map<number, AttemptState>;
  /**
   * By task number: 1 if the latest attempt waited for other attempts than the task now would.
   * src/rerun/results.ts clears it where those parents came out the same.
   */
  dependenciesChanged: Uint8Array;
  /** Attempts in the queue whose tasks the pipeline no longer has, or has not expanded yet. */
  orphans: Attempt[];
  unsubmittedCount: number;
  /** Whether any task or orphan is queued or running. */
  anyInQueue: boolean;
  /** Attempts whose state may change once the scheduler's accounting has been fetched. */
  needExitCause: Attempt[];
  upstream(job: JobTasks, task: number): Upstream;
}

export function computeTaskStates(input: StateInput): TaskStates {
  const { run, queue, tasks, unmatched } = input;
  const states = new Array<TaskState>(tasks.size).fill("new");
  const orphans = unmatched.filter((attempt) =>
    isInQueue(attemptState(attempt, run.records, queue).state),
  );
  const result: TaskStates = {
    ...input,
    states,
    failures: new Map(),
    dependenciesChanged: findChangedDependencies(input),
    orphans,
    unsubmittedCount: 0,
    anyInQueue: orphans.length > 0,
    needExitCause: [],
    upstream: upstreamSummarizer(states),
  };
  const finished = new Map<JobArray, boolean>();
  function isFinished(array: JobArray): boolean {
    if (array.count === 1) return run.records.areAllDone(array);
    if (!finished.has(array)) finished.set(array, run.records.areAllDone(array));
    return finished.get(array)!;
  }
  const deferred = new Set(run.history.header?.deferred);
  const deferredCancelled = new Set(run.history.header?.deferredCancelled);
  // Jobs come parents first, so a task's dependencies have their states before the task is reached.
  for (const job of tasks.jobs) {
    let withoutAttempt: TaskState = "new";
    if (deferred.has(job.name)) withoutAttempt = "unsubmitted";
    else if (deferredCancelled.has(job.name)) withoutAttempt = "cancelled";
    computeJob(result, job, isFinished, withoutAttempt);
  }
  return result;
}

function computeJob(
  result: TaskStates,
  job: JobTasks,
  isFinishedArray: (array: JobArray) => boolean,
  withoutAttempt: TaskState,
): void {
  let lastArray: JobArray | undefined;
  let isFinished = false;
  for (let task = 0; task < job.taskIndex.size; task++) {
    const number = job.offset + task;
    const array = result.latest.arrayOf(number);
    if (array !== lastArray) isFinished = array !== undefined && isFinishedArray(array);
    lastArray = array;
    // Most tasks of a large run are in arrays that are wholly done, and need no closer look.
    if (isFinished) {
      result.states[number] = "done";
      continue;
    }
    if (!job.taskIndex.has(task)) continue;
    const slot = (array?.firstSlot ?? 0) + result.latest.indexOf(number);
    const hasAttempt = array !== undefined && !array.step.withdrawn.has(slot);
    let state = hasAttempt ? stateOfTask(result, job, task) : withoutAttempt;
    if (!hasAttempt && state === "unsubmitted" && result.upstream(job, task).neverSatisfied) {
      state = "blocked";
    }
    if (array && state === "new" && waitedForFailure(result, job, task, array)) state = "blocked";
    result.states[number] = state;
    if (isUnsubmitted(state)) result.unsubmittedCount++;
    if (isInQueue(state)) result.anyInQueue = true;
  }
}

/** Whether an attempt that was withdrawn from `array` had waited for one that has failed. */
function waitedForFailure(
  result: TaskStates,
  job: JobTasks,
  task: number,
  array: JobArray,
): boolean {
  const failed = result.upstream(job, task).failedDependency;
  const theirs = failed && result.latest.arrayOf(failed.job.offset + failed.task);
  return theirs !== undefined && theirs.step.number <= array.step.number;
}

/** Whether these tasks may have been held back for a refusal, and not for the queue limit. */
export function wasRefused(array: JobArray | undefined): boolean {
  return array?.kind === "held-back" && array.step.header.refusals !== undefined;
}

/** Why a task whose parents have not failed is `unsubmitted`, where that is out of the ordinary. */
export function whyUnsubmitted(
  { latest, queue, run, upstream }: TaskStates,
  { job, task }: TaskRef,
): string | undefined {
  const attempt = latest.of(job.offset + task);
  if (wasRefused(attempt?.array)) return "a follow-up job could not submit it";
  if (attempt?.array.kind !== "tasks" || upstream(job, task).anyUnsubmitted) return undefined;
  if (queue.exitCause(attempt)?.dependencyFailed) {
    return "the scheduler cancelled it, since a parent's job ended badly after its task was done";
  }
  const wasPutOff =
    earlyStopOf(attempt) === EARLY_STOP.spareOrPutOff && run.records.flags(attempt) & BLOCKED;
  return wasPutOff ? "it has to run after all, and needs a deleted file" : undefined;
}

/** The state of a task that has an attempt. */
function stateOfTask(result: TaskStates, job: JobTasks, task: number): TaskState {
  const number = job.offset + task;
  const attempt = result.latest.of(number)!;
  const own = attemptState(attempt, result.run.records, result.queue);
  if (own.state === "done" || own.state === "running") return own.state;
  const { neverSatisfied } = result.upstream(job, task);
  switch (own.state) {
    case "unsubmitted":
      return neverSatisfied ? "blocked" : "unsubmitted";
    case "queued":
    case "unknown":
      // If the dependencies changed, the attempt waits for other attempts than those that failed.
      return neverSatisfied && !result.dependenciesChanged[number] ? "blocked" : own.state;
    case "blocked":
    case "left-unstarted":
      return stateOfUnstartedTask(result, job, task, own.state);
    case "failed":
    case "cancelled":
      return stateAfterFailure(result, job, task, own);
  }
}

/** The state of a task whose attempt ended without running its script. */
function stateOfUnstartedTask(
  result: TaskStates,
  job: JobTasks,
  task: number,
  ownState: "blocked" | "left-unstarted",
): TaskState {
  const number = job.offset + task;
  const attempt = result.latest.of(number)!;
  const upstream = result.upstream(job, task);
  if (upstream.neverSatisfied) return "blocked";
  // A parent that is due a retry takes this task with it.
  if (upstream.anyUnsubmitted) return "unsubmitted";
  if (ownState === "blocked") {
    const wasPutOff = earlyStopOf(attempt) === EARLY_STOP.spareOrPutOff;
    return wasPutOff || followUpDidNotRun(result, attempt) ? "unsubmitted" : "blocked";
  }
  if (result.dependenciesChanged[number]) return "blocked";
  // A parent's job may end badly after its task is done, as when it survives a kill for memory.
  if (result.queue.exitCause(attempt)?.dependencyFailed) return "unsubmitted";

  const failure = stateOfUnstarted(attempt, result.run.records, result.queue);
  // The task is submitted again with the task that was killed, and uses no retry of its own.
  if (failure.packKilled && isRetried(job.job.retry, { reason: failure.packKilled }, 0)) {
    if (failure.needsExitCause) result.needExitCause.push(attempt);
    return "unsubmitted";
  }
  return stateAfterFailure(result, job, task, failure);
}

function stateAfterFailure(
  result: TaskStates,
  job: JobTasks,
  task: number,
  failure: AttemptState,
): TaskState {
  const number = job.offset + task;
  const attempt = result.latest.of(number)!;
  result.failures.set(number, failure);
  if (failure.needsExitCause) result.needExitCause.push(attempt);
  if (failure.state === "cancelled") return "cancelled";
  const used = retriesUsedBy(attempt, result.run.records.executions(attempt));
  if (!isRetried(job.job.retry, failure, used)) return "failed";
  return result.upstream(job, task).neverSatisfied ? "failed" : "retry-due";
}

/**
 * True if the attempt was blocked because a follow-up job that it waits for did not finish. That
 * job might have retried a failed parent, so the task must be submitted again.
 */
function followUpDidNotRun({ run, queue }: StateInput, attempt: Attempt): boolean {
  return (attempt.array.waitsForFollowUps ?? []).some((token) => {
    const array = run.history.arrayOf(token);
    return array && attemptState({ array, index: 0 }, run.records, queue).state !== "done";
  });
}

function findChangedDependencies({ tasks, latest }: StateInput): Uint8Array {
  const changed = new Uint8Array(tasks.size);
  const digestNow = dependencyDigester((number) => latest.attemptKeyOf(number));
  for (const job of tasks.jobs) {
    for (let task = 0; task < job.taskIndex.size; task++) {
      const number = job.offset + task;
      const digests = latest.arrayOf(number)?.dependencyDigests;
      if (digests === undefined) continue;
      if (columnValue(digests, latest.indexOf(number)) !== digestNow(job, task))
        changed[number] = 1;
    }
  }
  return changed;
}

function upstreamSummarizer(states: TaskState[]): TaskStates["upstream"] {
  const summarize = memoizeShared((dependency) => summarizeDependency(dependency, states));
  return (job, task) => {
    const all: Upstream = {
      neverSatisfied: false,
      failedDependency: undefined,
      anyUnsubmitted: false,
    };
    for (const dependency of job.dependencies(task)) {
      const one = summarize(dependency);
      all.neverSatisfied ||= one.neverSatisfied;
      all.failedDependency ??= one.failedDependency;
      all.anyUnsubmitted ||= one.anyUnsubmitted;
    }
    return all;
  };
}

function summarizeDependency({ job, tasks, minDone }: Dependency, states: TaskState[]): Upstream {
  let maySucceed = tasks.length;
  let failed: TaskRef | undefined;
  let anyUnsubmitted = false;
  for (const task of tasks) {
    const state = states[job.offset + task]!;
    if (isUnsubmitted(state)) anyUnsubmitted = true;
    if (state === "failed" || state === "blocked" || state === "cancelled") {
      maySucceed--;
      failed ??= { job, task };
    }
  }
  const neverSatisfied = maySucceed < minDone;
  return { neverSatisfied, failedDependency: neverSatisfied ? failed : undefined, anyUnsubmitted };
}
