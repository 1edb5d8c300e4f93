// The last part of reconciling stores a plan as a step, and submits it.
// flow may be killed between any two lines here. The next command then goes on from the journal.
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { forgetCheckpoint, putBack, type SetAsideFile, setAside } from "../files/set-aside.js";
import { PLACES_FOR_A_WAVE, type SubmitLimits } from "../plan/limits.js";
import type { Plan } from "../plan/plan.js";
import { type PlannedArray, sizeOf } from "../plan/planned-array.js";
import type { QueueSnapshot } from "../status/queue.js";
import { findStaleJobs } from "../status/stale-jobs.js";
import type { Run } from "../store/history.js";
import { type Journal, stopWrappers } from "../store/journal.js";
import type { Step } from "../store/model.js";
import { writeFormerOutputs } from "../store/outputs-file.js";
import { Records } from "../store/records.js";
import { SchedulerError } from "../system/errors.js";
import { cancelJobs, deleteOldLogs } from "./cleanup.js";
import { InterruptedError, QueueLimitError } from "./errors.js";
import { announceEarlyFollowUp } from "./follow-up.js";
import { finishTransactions, type OutputPlan, removeTempFiles } from "./outputs.js";
import { protectState, tidyEnvironments } from "./privacy.js";
import type { QueueReport } from "./query.js";
import type { ReconcileRequest } from "./request.js";
import {
  arrangeEarlyStarts,
  type JobIds,
  SubmitRejectedError,
  submitAll,
} from "./submit-arrays.js";
import type { Supersession } from "./supersede.js";
import { isUnchanged, type StepPlan, writeStep } from "./write-step.js";

/** A step that has been written, and is being submitted. */
interface OpenStep {
  run: Run;
  queue: QueueReport;
  plan: Plan;
  journal: Journal;
  jobIds: JobIds;
  /** What it has set aside. */
  moved: SetAsideFile[][];
}

export async function applyPlan(
  run: Run,
  request: ReconcileRequest,
  queue: QueueReport,
  plan: Omit<StepPlan, "outputs">,
  supersession: Supersession,
  outputs: OutputPlan,
): Promise<JobIds> {
  const jobIds: JobIds = new Map();
  function beforeCall(): void {
    request.lock!.check();
    if (request.signal?.aborted) throw new InterruptedError("nothing was changed");
    supersession.renew();
  }

  beforeCall();
  finishTransactions(run.paths, outputs, request);
  protectState(run, request, plan, request.source.sheetsRead());
  const interrupted = run.history.interruptedSteps;
  const frozenText = request.source.frozenText();
  const hasNews = queue.journalUpdates.some(({ type }) => type !== "left-queue");
  if (!hasNews && interrupted.length === 0 && isUnchanged(run.history, plan, frozenText)) {
    supersession.makeFinal(plan);
    await cancelStaleJobs(run, request, queue, queue.snapshot);
    removeTempFiles(run.paths, plan.unneededTempFiles, request);
    return jobIds;
  }

  supersession.revokeOldAttempts(plan, run.records, queue.snapshot);
  if (outputs.former) writeFormerOutputs(run.paths, outputs.former);
  const { site } = request.source;
  const { journal, header } = writeStep(run.history, { ...plan, outputs }, site, frozenText);
  const step: OpenStep = { run, queue, plan, journal, jobIds, moved: [] };
  try {
    for (const entry of [...queue.journalUpdates, ...plan.journalEntries]) journal.add(entry);
    tidyEnvironments(run, queue.snapshot, plan, header);
    for (const move of outputs.later) step.moved.push(setAside(run.paths, move));
    for (const taskId of outputs.restarted) forgetCheckpoint(run.paths, taskId);
    const { onEvent, source } = request;
    const context = { paths: run.paths, header, journal, jobIds, beforeCall, onEvent };
    await submitAll(queue.scheduler, plan, { ...context, maxCalls: source.site.maxCalls });
  } catch (error) {
    throw await afterFailure(step, supersession, error);
  }
  supersession.makeFinal(plan);

  const snapshot = await queryAgainForLateJobs(step);
  await cancelStaleJobs(run, request, queue, snapshot);
  const startReadyTasks = arrangeEarlyStarts(run.paths, queue.scheduler, plan, jobIds);
  await releaseHeldJobs(step, interrupted, snapshot);
  await startReadyTasks();
  await announceEarlyFollowUp(run.paths, queue.scheduler, plan, jobIds);
  const records = new Records(run.paths);
  for (const attempt of plan.superseded()) deleteOldLogs(attempt, records);
  removeTempFiles(run.paths, plan.unneededTempFiles, request);
  return jobIds;
}

/** Undoes the step, or leaves it for the next submit to finish. Gives the error to throw. */
async function afterFailure(
  step: OpenStep,
  supersession: Supersession,
  error: unknown,
): Promise<unknown> {
  const isUnreachable = error instanceof SchedulerError && error.kind === "unreachable";
  const isInterrupt = error instanceof InterruptedError;
  // A graph is not held, so after a launch without an answer its tasks may be running.
  const mayHaveStarted = isUnreachable && step.queue.scheduler.takes === "graph";
  // What is queued so far is worth keeping, unless it would leave earlier attempts revoked.
  const isWorthKeeping = (isUnreachable || isInterrupt) && !supersession.hasChanges;
  if (mayHaveStarted || isWorthKeeping) {
    supersession.makeFinal(step.plan);
    return isUnreachable ? withProgress(error, step) : new InterruptedError(progress(step));
  }

  if (!(await rollBack(step, error))) {
    supersession.makeFinal(step.plan);
    return error;
  }
  if (isInterrupt) return new InterruptedError("nothing new was queued, and earlier tasks go on");
  if (!(error instanceof SubmitRejectedError)) return error;
  const message = `${error.message}\nNothing was queued.`;
  const maxQueued = error.kind === "full" && guessQueueLimit(step, error.array);
  return maxQueued
    ? new QueueLimitError(message, maxQueued)
    : new SchedulerError(error.kind, message);
}

function progress({ plan, jobIds }: OpenStep): string {
  const count = `${jobIds.size} of ${plan.submissions.length} submissions`;
  const queued = `${count} ${jobIds.size === 1 ? "was" : "were"} queued, and none will start yet`;
  return `${queued}. Run flow submit again to go on, or flow cancel to give up.`;
}

function withProgress(error: SchedulerError, step: OpenStep): SchedulerError {
  return new SchedulerError("unreachable", `${error.message}\n${progress(step)}`);
}

/**
 * The step's roots are held, so none of its tasks has started. False if the journal is unusable.
 */
async function rollBack(step: OpenStep, cause: unknown): Promise<boolean> {
  const { run, queue, plan, journal, jobIds } = step;
  try {
    journal.add({ type: "rolled-back", step: plan.step, why: (cause as Error).message });
  } catch {
    return false;
  }
  stopWrappers(run.paths, plan.step);
  putBack(run.paths, step.moved.flat());
  const queued = plan.submissions
    .filter(({ array }) => jobIds.has(array))
    .map(({ array, submission: { token, size } }) => ({ token, size, id: jobIds.get(array)! }));
  try {
    if (queued.length > 0) await queue.scheduler.cancel(queued.reverse());
  } catch (error) {
    // The held jobs can do no harm, and the next command that reaches the scheduler cancels them.
    if (error instanceof SchedulerError) return true;
    throw error;
  }
  const parts = plan.submissions.flatMap((planned) => planned.parts);
  const logFolders = new Set(parts.map(({ outline }) => dirname(outline.logPrefix!)));
  for (const folder of logFolders) {
    rmSync(join(run.paths.folder, folder), { recursive: true, force: true });
  }
  return true;
}

/** The limit lies between what was taken and that plus what was refused. Undefined if it is 0. */
function guessQueueLimit({ plan, jobIds }: OpenStep, refused: PlannedArray): number | undefined {
  const { limits } = plan;
  const taken = placesOf([...jobIds.keys()], limits);
  const wanted = placesOf([refused], limits);
  const guess = taken >= wanted ? taken : taken + Math.floor(wanted / 2);
  const mostPossible = Math.min(taken + wanted, limits.freePlaces) - 1;
  const freePlaces = Math.min(Math.max(guess, PLACES_FOR_A_WAVE), mostPossible);
  return freePlaces < 1 ? undefined : limits.usedPlaces + freePlaces;
}

function placesOf(arrays: PlannedArray[], { counts }: SubmitLimits): number {
  if (counts === "submissions") return arrays.length;
  return arrays.reduce((sum, array) => sum + sizeOf(array), 0);
}

/** A call that an earlier command gave up on may have made its job since the queue was read. */
async function queryAgainForLateJobs({ run, queue }: OpenStep): Promise<QueueSnapshot> {
  const arrays = [...run.history.byToken.values()];
  const anyLost = arrays.some(
    ({ submitAttempted, id, leftQueue }) => submitAttempted && !id && !leftQueue,
  );
  if (!anyLost) return queue.snapshot;
  const again = await queue.client.query(run);
  return again.errors.size > 0 ? queue.snapshot : again;
}

/** The stale jobs can run no task whether or not this works, so a failure is only noted. */
async function cancelStaleJobs(
  run: Run,
  { onEvent }: ReconcileRequest,
  { client }: QueueReport,
  snapshot: QueueSnapshot,
): Promise<void> {
  const withRevocations = { ...run, records: new Records(run.paths) };
  try {
    await cancelJobs(run.paths, client, findStaleJobs(withRevocations, snapshot));
  } catch (error) {
    if (!(error instanceof SchedulerError)) throw error;
    const message = `could not remove replaced jobs from the queue: ${error.message}`;
    onEvent?.({ type: "note", message });
  }
}

/** Releases this step's roots, and those that interrupted steps left held. */
async function releaseHeldJobs(
  step: OpenStep,
  interrupted: Step[],
  snapshot: QueueSnapshot,
): Promise<void> {
  const { plan, jobIds, journal, queue } = step;
  const leftHeld = interrupted
    .flatMap(({ arrays }) => arrays)
    .filter((array) => array.submittedHeld && snapshot.arrays.has(array.token!))
    .flatMap((array) => array.id ?? []);
  const own = plan.submissions.filter(({ outline }) => outline.submittedHeld);
  const ids = [...leftHeld, ...own.map(({ array }) => jobIds.get(array)!)];
  if (queue.scheduler.takes === "submissions" && ids.length > 0) {
    await queue.scheduler.release(ids).catch((error: unknown) => {
      throw error instanceof SchedulerError ? withProgress(error, step) : error;
    });
  }
  for (const { number } of interrupted) journal.add({ type: "released", step: number });
  journal.add({ type: "released", step: plan.step });
}
