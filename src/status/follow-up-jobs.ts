// The states of a run's follow-up jobs.
import type { JobArray } from "../store/model.js";
import type { Run } from "../store/run.js";
import { type AttemptState, attemptState } from "./attempt-state.js";
import type { QueueSnapshot } from "./queue-snapshot.js";
import { isInQueue } from "./task-states.js";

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
    // A follow-up job that was requeued still has the claim of its earlier start.
    const isRequeued = recorded === "running" && queue.entryOf(attempt)?.state === "pending";
    const state = isRequeued ? "queued" : recorded;
    return { array, state, isAlive: isInQueue(state) && !queue.pendingReason(attempt), isRequeued };
  });
}
