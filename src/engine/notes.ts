// What commands tell the user about a run, beside the states of its tasks. Nothing here can change
// a result: what could is refused in output-checks.ts and plan/check.ts.

import { missingInputs } from "../files/missing-inputs.js";
import type { PlanInput } from "../plan/input.js";
import type { Analysis } from "../rerun/analysis.js";
import type { Hold } from "../schedulers/scheduler.js";
import { attemptState, describeFailure } from "../status/attempt-state.js";
import { followUpJobs, isRunning, type RunHealth, unreportedStep } from "../status/health.js";
import type { QueueSnapshot } from "../status/queue.js";
import { type Attempt, attemptsIn, type JobArray, taskIdOf } from "../store/model.js";
import { lastNotification } from "../store/notifications.js";
import { readIfThere } from "../system/files.js";
import type { Listener } from "../types.js";
import { refusalsOf } from "./analyze.js";
import { describeRelocation } from "./lock.js";
import type { RunSnapshot } from "./monitor.js";
import { named } from "./output-checks.js";
import type { OutputPlan } from "./outputs.js";

/** A task may have made such a change itself, and another shell may have another value. */
const MAY_BE_NOISE = / while the task ran|^inherited variable /;
const LOG_LINES_SHOWN = 6;

/** Code acts on a note's kind, so its words can change freely. */
export interface Note {
  kind:
    | "pipeline-unusable"
    | "cannot-expand"
    | "scheduler-silent"
    | "interrupted"
    | "follow-up-failed"
    | "queue-full"
    | "notify"
    | "held"
    | "relocated"
    | "orphans"
    | "never-starts"
    | "follow-up-never-starts";
  /** What is the matter. */
  text: string;
  /** What to do about it. It starts with the space or line break that joins it to the text. */
  advice?: string;
}

export function noteText({ text, advice = "" }: Note): string {
  return text + advice;
}

export function runNotes(snapshot: RunSnapshot, health: RunHealth): Note[] {
  const { loadError, queue, orphans, tasks } = snapshot;
  const notes: Note[] = [];
  const { relocation } = snapshot.run.history;
  if (relocation) {
    const advice = health.atRest ? undefined : ". Go on with: flow submit";
    notes.push({ kind: "relocated", text: describeRelocation(relocation), advice });
  }
  if (loadError) {
    const what = "the pipeline cannot be used as it is now, so this is the run as it was submitted";
    notes.push({ kind: "pipeline-unusable", text: `${what}: ${loadError.message.split("\n")[0]}` });
  }
  for (const text of refusalsOf(snapshot)) notes.push({ kind: "cannot-expand", text });
  for (const [name, { message }] of queue.errors) {
    const text = `could not ask ${name}, so this comes from the records alone: ${message}`;
    notes.push({ kind: "scheduler-silent", text });
  }
  const unsubmitted = unsubmittedNote(snapshot, health);
  if (unsubmitted) notes.push(unsubmitted);
  // While a job is deferred, its earlier tasks only seem to have left the pipeline.
  if (orphans.length > 0 && tasks.deferred.length === 0) {
    const what = `${orphans.length} more queued or running are no longer in the pipeline`;
    notes.push({ kind: "orphans", text: `${what}, such as ${taskIdOf(orphans[0]!)}` });
  }
  return [
    ...notes,
    ...holdNotes(snapshot),
    ...neverStartsNotes(snapshot),
    ...notifyNotes(snapshot, health),
  ];
}

/** Says why there is work that is not in the queue. */
function unsubmittedNote(snapshot: RunSnapshot, health: RunHealth): Note | undefined {
  const { failedFollowUp } = health;
  if (health.submitWasInterrupted) {
    const text = "a submit was interrupted, and what it queued is held";
    return { kind: "interrupted", text, advice: ". Go on with: flow submit" };
  }
  // A refusal has its own note, with the way out.
  if (!failedFollowUp && snapshot.run.history.header?.refusals) return undefined;
  if (health.stalled || (failedFollowUp && health.anyUnsubmitted)) {
    const text = failedFollowUp
      ? `a follow-up job ${describeFollowUpFailure(failedFollowUp, snapshot)}`
      : "no follow-up job is queued";
    const goOn = "Go on with: flow submit (or flow wait, which stays to the end)";
    return {
      kind: "follow-up-failed",
      text,
      advice: `\nWhat it was to queue is not lost. ${goOn}`,
    };
  }
  const count = snapshot.unsubmittedCount;
  if (!health.nextWaveIsQueued || count === 0) return undefined;
  const tasks = count === 1 ? "1 task is" : `${count} tasks are`;
  const text = `${tasks} held back by the queue limit; a follow-up job will submit them`;
  return { kind: "queue-full", text };
}

function describeFollowUpFailure(array: JobArray, { run, queue }: RunSnapshot): string {
  const attempt = { array, index: 0 };
  if (run.records.executions(attempt) === 0) return "left the queue without running";
  const state = attemptState(attempt, run.records, queue);
  const what = state.state === "failed" ? `failed (${describeFailure(state)})` : "was cancelled";
  const log = run.records.log(attempt, 0);
  const output = readIfThere(log)?.split("\n# ---\n")[1]?.trim().split("\n") ?? [];
  const lastLines = output.slice(-LOG_LINES_SHOWN).map((line) => `  ${line}`);
  return [`${what}; its log is ${log}`, ...lastLines].join("\n");
}

/** One note for each job that waits for a person to release it. */
function holdNotes({ run, queue }: RunSnapshot): Note[] {
  const notes: Note[] = [];
  for (const [token, { entries }] of queue.arrays) {
    const array = run.history.arrayOf(token)!;
    const hold = entries.find((entry) => entry?.hold)?.hold;
    if (!hold || mayBeOwnHold(hold, array, queue)) continue;
    const isHeld = (attempt: Attempt): boolean =>
      queue.entryOf(attempt)?.hold !== undefined &&
      attemptState(attempt, run.records, queue).state === "queued";
    if (!attemptsIn(array).some(isHeld)) continue;
    const holder = hold.by === "user" ? "its owner" : "an administrator";
    const how = hold.by === "user" ? "Release it with" : "Ask them to run";
    const text = `${array.group ?? array.job} is held by ${holder}`;
    notes.push({ kind: "held", text, advice: `. ${how}: ${hold.releaseCommand}` });
  }
  return notes;
}

/**
 * A submit holds its own first jobs. An answer from that time may still be in use, or the scheduler
 * may not have carried out the release yet.
 */
function mayBeOwnHold(hold: Hold, array: JobArray, queue: QueueSnapshot): boolean {
  if (hold.by !== "user" || !array.submittedHeld) return false;
  if (!queue.releasedBeforeQuery.has(array.step.number)) return true;
  if (hold.releaseSeconds === undefined) return false;
  return queue.queriedAt < array.step.header.startedAt + hold.releaseSeconds;
}

/** One note for each job and reason, where the scheduler says that a job can never start. */
function neverStartsNotes({ run, queue }: RunSnapshot): Note[] {
  const notes = new Map<string, Note>();
  for (const [token, { entries }] of queue.arrays) {
    if (!entries.some((entry) => entry?.pendingReason && entry.state !== "error")) continue;
    const array = run.history.arrayOf(token)!;
    const stuck = attemptsIn(array).find(
      (attempt) =>
        queue.pendingReason(attempt) &&
        attemptState(attempt, run.records, queue).state === "queued",
    );
    if (!stuck) continue;
    const text = `${array.group ?? array.job} can never start: ${queue.pendingReason(stuck)}`;
    if (array.kind === "tasks") {
      const advice = ". Change its resources and run: flow submit";
      notes.set(text, { kind: "never-starts", text, advice });
    } else {
      const advice = '. Set "follow-up" in the site file, or go on with: flow wait';
      notes.set(text, { kind: "follow-up-never-starts", text, advice });
    }
  }
  return [...notes.values()];
}

/** Says if the `notify` script for the run's last tasks failed, or has not been run. */
function notifyNotes(snapshot: RunSnapshot, { atRest }: RunHealth): Note[] {
  const { run, queue, anyInQueue } = snapshot;
  const followUps = followUpJobs(run, queue);
  if (anyInQueue || followUps.length === 0) return [];
  if (unreportedStep(run.history) !== undefined) {
    const { array, state } = followUps.at(-1)!;
    const hasFailed = state === "failed" || state === "left-unstarted" || state === "cancelled";
    if (!atRest || !hasFailed || followUps.some(({ isAlive }) => isAlive)) return [];
    const failure = describeFollowUpFailure(array, snapshot);
    const text = `notify has not run: its follow-up job ${failure}`;
    return [{ kind: "notify", text, advice: "\nRun it here with: flow wait" }];
  }
  const last = lastNotification(run.paths);
  if (!last || last.result === "done" || last.result === "unwanted") return [];
  const lastTasks = run.history.currentArrays.findLast(({ kind }) => kind === "tasks");
  if (last.step !== lastTasks?.step.number || isRunning(last, snapshot)) return [];
  const what = last.result === undefined ? "did not finish" : `failed (${last.result})`;
  const log = run.paths.notification(last.step, "log");
  const output = (readIfThere(log) ?? "").split("\n").filter(Boolean).slice(-LOG_LINES_SHOWN);
  const lines = [`the notify script ${what}; its log is ${log}`, ...output.map((l) => `  ${l}`)];
  return [{ kind: "notify", text: lines.join("\n") }];
}

/** What a submit says before it submits. */
export function reportWarnings(
  analysis: Analysis & PlanInput & { outputs: OutputPlan },
  { onEvent }: Listener,
): void {
  if (!onEvent) return;
  const { tasks, run, reasons, leftOut } = analysis;
  const runs = (number: number): boolean => reasons.of[number] !== undefined;
  const problems = [...tasks.warnings, ...missingInputs(tasks, run.paths.workdir, runs)];
  for (const problem of problems) onEvent({ type: "warning", problem });
  for (const message of analysis.outputs.notes) onEvent({ type: "note", message });
  const unwanted = reasons.of.find((each) => each?.kind === "input" && MAY_BE_NOISE.test(each.why));
  if (unwanted) {
    const advice = 'If that cannot change the result, add it to the job\'s "ignore".';
    onEvent({ type: "note", message: `${unwanted.why}. ${advice}` });
  }
  if (leftOut.toWithdraw.length > 0) {
    const what = `this takes ${named(leftOut.toWithdraw.map(taskIdOf))} out of the queue`;
    const message = `${what}, since it replaces a task that they need or writes their output`;
    onEvent({ type: "note", message });
  }
}
