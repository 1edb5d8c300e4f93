// Looks at the earlier attempts of the tasks that are to run, since no task may run twice at once.
import { type Attempt, wasCancelled } from "../store/model.js";
import { CLAIMED, ENDED } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { RunReasons } from "./request.js";
import type { TaskStates } from "./task-states.js";

export interface EarlierAttempts {
  /** Attempts that have not started. They must be revoked before their successors are submitted. */
  toRevoke: Attempt[];
  /** By task number: attempts that are running. The new attempt must wait for them to end. */
  running: Map<number, Attempt[]>;
  /** By task number: how often the latest attempt's script was started. */
  executions: Uint16Array;
}

export function findEarlierAttempts(
  states: TaskStates,
  reasons: RunReasons,
  accept: Uint8Array | undefined,
): EarlierAttempts {
  const { tasks, latest, run } = states;
  const found: EarlierAttempts = {
    toRevoke: [],
    running: new Map(),
    executions: new Uint16Array(tasks.size),
  };
  for (const job of accept ? tasks.jobs : reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (!reasons.of[number] && !accept?.[number]) return;
      const last = latest.of(number);
      if (last) found.executions[number] = run.records.executions(last);
      for (let attempt = last; attempt; attempt = attempt.previous) {
        const isExplained = attempt !== last || states.states[number] === "blocked";
        const progress = progressOf(attempt, states, isExplained);
        if (progress === "may-start") found.toRevoke.push(attempt);
        if (progress === "running") addTo(found.running, number, attempt);
      }
    });
  }
  for (const { job, task } of reasons.blockedAtExpansion) {
    const last = latest.of(job.offset + task);
    if (last) found.executions[job.offset + task] = run.records.executions(last);
  }
  return found;
}

/** `isExplained` says that flow knows why the attempt would have left the queue with no record. */
export function progressOf(
  attempt: Attempt,
  { run, queue }: TaskStates,
  isExplained: boolean,
): "may-start" | "running" | "over" {
  const { array } = attempt;
  if (!array.submitAttempted || array.leftQueue) return "over";
  const flags = run.records.flags(attempt);
  if (flags & ENDED) return "over";
  if (flags & CLAIMED) {
    const isRunning = queue.isPendingOrRunning(attempt) && !run.records.claim(attempt).revoked;
    return isRunning ? "running" : "over";
  }
  // An attempt that left the queue for no known reason may have run, with records that NFS does not
  // show yet. Creating its claim is the one sure way to find out.
  const hasLeft = queue.stateOf(attempt) === "left";
  return hasLeft && (isExplained || wasCancelled(attempt)) ? "over" : "may-start";
}
