// What the schedulers said about a run's jobs at one moment. Reading it asks nothing.
import type { SchedulerName } from "../pipeline/model.js";
import type { Accounting, QueueEntry } from "../schedulers/scheduler.js";
import { type Attempt, elementOf, type JobArray } from "../store/model.js";
import type { FlowError } from "../system/errors.js";

/** An element in the state `error` is in the queue, but will not start. */
export type QueueState = "never-submitted" | "pending" | "running" | "error" | "left" | "unknown";

/** One array in its scheduler's answer. */
export interface QueuedArray {
  id: string;
  /** By element. */
  entries: (QueueEntry | undefined)[];
  /** Jobs with the same token and another id. One call can make several if the scheduler stalls. */
  duplicates: QueueEntry[];
}

/** The result of one squeue, qstat or bjobs call to each scheduler that the run has jobs on. */
export class QueueSnapshot {
  /** By token. */
  readonly arrays = new Map<string, QueuedArray>();
  /** The schedulers that did not answer. */
  readonly errors = new Map<SchedulerName, FlowError>();
  /** The tokens that the answer covers: an array with one of these has left if it is not listed. */
  readonly queried = new Set<string>();
  /** The steps that had told the scheduler to release their held jobs. */
  readonly releasedBeforeQuery = new Set<number>();
  /** Epoch seconds. */
  readonly queriedAt = Date.now() / 1000;
  /** By `elementKey`: why elements ended, as far as `QueueClient.fetchExitCauses` was asked. */
  readonly exitCauses = new Map<string, Accounting>();
  /** All of the user's queued and running work, on the scheduler that is to be submitted to. */
  used = 0;
  /** Another flow holds the lock, so the arrays that it has not submitted yet count as pending. */
  lockedByOther = false;

  stateOf(attempt: Attempt): QueueState {
    const { array } = attempt;
    const token = array.token!;
    const wasSubmitted = array.id !== undefined || this.arrays.has(token);
    if (array.leftQueue) return wasSubmitted ? "left" : "never-submitted";
    const listed = this.entryOf(attempt)?.state;
    if (listed) return listed === "held" ? "pending" : listed;
    if (!array.submitAttempted) {
      return this.lockedByOther && !array.step.released ? "pending" : "never-submitted";
    }
    if (this.errors.has(array.step.header.scheduler)) return "unknown";
    // The array was submitted after the query, so the answer says nothing of it.
    if (!this.queried.has(token)) return "pending";
    return wasSubmitted ? "left" : "never-submitted";
  }

  isPendingOrRunning(attempt: Attempt): boolean {
    const state = this.stateOf(attempt);
    return state === "pending" || state === "running";
  }

  /** Whether the queue still holds any element of the array. */
  holds(array: JobArray): boolean {
    return !array.leftQueue && (this.arrays.get(array.token!)?.entries.length ?? 0) > 0;
  }

  entryOf(attempt: Attempt): QueueEntry | undefined {
    return this.arrays.get(attempt.array.token!)?.entries[elementOf(attempt)];
  }

  /** Why an attempt in the queue can never start. Undefined if nothing prevents it. */
  pendingReason(attempt: Attempt): string | undefined {
    return this.entryOf(attempt)?.pendingReason;
  }

  /** Why the attempt's element ended, from sacct, qacct or bhist. Undefined until it is fetched. */
  exitCause(attempt: Attempt): Accounting | undefined {
    return this.exitCauses.get(elementKey(attempt));
  }
}

export function elementKey(attempt: Attempt): string {
  return `${attempt.array.token} ${elementOf(attempt)}`;
}
