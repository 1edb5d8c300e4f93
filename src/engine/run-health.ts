// Whether a run is going anywhere by itself, and what the reader should be told about that.
import { attemptState, describeFailure } from "../status/attempt-state.js";
import { isInQueue } from "../status/task-states.js";
import { attemptsIn, elementOf, type JobArray, slotOf, taskIdOf } from "../store/history.js";
import { readIfThere } from "../system/files.js";
import { cannotCount } from "./analyze.js";
import { findStaleJobs, followUps, interruptedSteps } from "./cleanup.js";
import type { RunSnapshot } from "./monitor.js";

export interface RunHealth {
  /** Some task is in the queue. */
  queued: boolean;
  /** The same, and not held by a submit that was cut short. */
  progressing: boolean;
  /** There is work that only a step can queue, and whether nothing is going to take one. */
  owed: boolean;
  stalled: boolean;
  /** A step would do some good now. */
  needsReconcile: boolean;
  notes: string[];
}

export function runHealth({ scene, analysis, loadError }: RunSnapshot): RunHealth {
  const { history, queue, records } = scene;
  const { taskStates, unreadable } = analysis;
  const notes: string[] = [];
  if (loadError)
    notes.push(
      `the pipeline cannot be used as it is now, so this is the run as it was submitted: ${loadError.message.split("\n")[0]}`,
    );
  notes.push(...unreadable.map(cannotCount));
  for (const [name, error] of queue.failures)
    notes.push(`could not ask ${name}, so this comes from the records alone: ${error.message}`);

  const all = followUps(scene);
  const alive = all.filter(
    ({ array, verdict }) => isInQueue(verdict.phase) && !queue.pendingReason(array, 1),
  );
  const dead = all.filter(
    ({ array, verdict }) =>
      !array.closed &&
      ["failed", "vanished", "cancelled"].includes(verdict.phase) &&
      !array.step.cancelled.has(array.first),
  );
  const owedTasks = taskStates.owed;
  const owed = owedTasks > 0 || (history.header?.later.length ?? 0) > 0;
  const interrupted = queue.lockedByOther ? [] : interruptedSteps(history);
  const stalled = interrupted.length > 0 || (owed && alive.length === 0 && !queue.lockedByOther);
  const last = dead.at(-1);
  if (interrupted.some((step) => step.header.command !== "follow-up")) {
    notes.push("a submit was cut short, and what it queued is held. Go on with: flow submit");
  } else if (stalled || (last && owed)) {
    const what = last ? `a follow-up job ${fate(last.array, scene)}` : "no follow-up job is queued";
    notes.push(
      `${what}\nWhat it was to queue is not lost. Go on with: flow submit (or flow wait, which stays to the end)`,
    );
  } else if (alive.some(({ array }) => array.wave) && owedTasks > 0) {
    notes.push(
      `${owedTasks} ${owedTasks === 1 ? "task waits" : "tasks wait"} for room in the queue; a follow-up job will send them`,
    );
  }
  if (taskStates.orphans.length > 0 && taskStates.evidence.tasks.deferred.length === 0) {
    const example = taskIdOf(taskStates.orphans[0]!);
    notes.push(
      `${taskStates.orphans.length} more on their way are no longer in the pipeline, such as ${example}`,
    );
  }
  notes.push(...troubles(scene));
  const queued = taskStates.anyInQueue;
  // An element that cannot start holds up whatever waits for its end, and a job made late would stay held.
  const hasStaleJobs = findStaleJobs({ history, queue, records }).some(
    ({ array }) =>
      !array.id ||
      (queued &&
        queue.queuedArrays.get(array.token!)?.entries.some((entry) => entry?.state === "error")),
  );
  const needsReconcile =
    !queue.lockedByOther &&
    queue.failures.size === 0 &&
    (stalled || hasStaleJobs || (owed && dead.length > 0));
  return {
    queued,
    progressing: queued && interrupted.length === 0,
    owed,
    stalled,
    needsReconcile,
    notes,
  };
}

/** Whether a task left a cluster's queue with no record and no known cause. A shared file system may yet show one. */
export function awaitsRecord({
  scene: { records, queue },
  analysis: { taskStates },
}: RunSnapshot): boolean {
  return [...taskStates.verdicts.keys()].some((number) => {
    const attempt = taskStates.evidence.latest.of(number)!;
    const { array } = attempt;
    const settled =
      array.closed ||
      array.step.header.scheduler === "local" ||
      array.step.cancelled.has(slotOf(attempt));
    return (
      !settled && records.flagsOf(attempt) === 0 && !queue.cause(array, elementOf(attempt))?.cause
    );
  });
}

function fate(array: JobArray, { records, queue }: RunSnapshot["scene"]): string {
  const attempt = attemptsIn(array)[0]!;
  const verdict = attemptState(attempt, records, queue);
  if (records.executions(attempt) === 0) return "left the queue without running";
  const log = records.log(attempt, 0);
  const said = readIfThere(log)?.split("\n# ---\n")[1]?.trim().split("\n").slice(-6) ?? [];
  return [
    verdict.phase === "failed"
      ? `failed (${describeFailure(verdict)}); its log is ${log}`
      : `was cancelled; its log is ${log}`,
    ...said.map((line) => `  ${line}`),
  ].join("\n");
}

function troubles({ history, queue, records }: RunSnapshot["scene"]): string[] {
  const notes = new Set<string>();
  for (const [token, { entries }] of queue.queuedArrays) {
    const array = history.byToken.get(token)!;
    if (!entries.some((entry) => entry?.pendingReason && entry.state !== "error")) continue;
    const stuck = attemptsIn(array).find(
      (attempt) =>
        queue.pendingReason(array, elementOf(attempt)) &&
        attemptState(attempt, records, queue).phase === "queued",
    );
    const remedy =
      array.kind === "tasks"
        ? "Change its resources and run: flow submit"
        : 'Set "follow-up" in the site file, or go on with: flow wait';
    if (stuck)
      notes.add(
        `${array.job} can never start: ${queue.pendingReason(array, elementOf(stuck))}. ${remedy}`,
      );
  }
  return [...notes];
}
