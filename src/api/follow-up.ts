// A follow-up job. Its work is retries, the next wave, jobs that can now be expanded, and `notify`.
// If it cannot do that, it tries again, goes back into the queue, or fails.
import { setTimeout as sleep } from "node:timers/promises";
import { compactedHistory } from "../engine/compaction.js";
import { AccountingPendingError } from "../engine/errors.js";
import { withLock } from "../engine/lock.js";
import { reconcile } from "../engine/reconcile.js";
import { PipelineSource } from "../engine/source.js";
import { submissionOf } from "../schedulers/submission.js";
import { notifyOf } from "../status/health.js";
import { QueueClient, REAL_SCHEDULERS, type SchedulerProvider } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import { createStep } from "../store/journal.js";
import { wasCancelled } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { readRun, upgradeState } from "../store/run-file.js";
import { FlowError, SchedulerError } from "../system/errors.js";
import { existsNow } from "../system/shared-files.js";
import type { Listener, SubmitResult } from "../types.js";
import { TRY_AGAIN_CODE } from "../wrapper/script.js";
import { notifyIfAtRest } from "./notify.js";

/** The seconds between tries. The last is repeated until the job's time limit. */
const PAUSES = [3, 7, 15, 30];
/** Grid Engine takes some 15 s to account for a job. */
const PAUSES_FOR_ACCOUNTING = 3;
/** A queue is often full only until another of flow's own jobs has left it. */
const PAUSES_BEFORE_REPLACING = 2;
/** A job that has no queue to go back to may have no time limit either. */
const PAUSES_WITHOUT_QUEUE = 8;
/** In this time the failed task's job leaves the queue, and others that fail with it do too. */
const GATHER_SECONDS = 5;
/** Grid Engine may never start a requeued job again if it exits before it has been stopped. */
const SECONDS_TO_BE_STOPPED = 60;
const REQUEUE_DELAY_SECONDS = 120;
/** A new job waits longer than a requeued one, because each adds a step to the state. */
const RESUBMIT_DELAY_SECONDS = 300;

export interface FollowUpJobOptions {
  log(line: string): void;
  schedulers?: SchedulerProvider;
  pause?(seconds: number): Promise<void>;
}

/** Gives the job's exit status. */
export async function runFollowUpJob(
  paths: RunPaths,
  token: string,
  { log, schedulers, pause = (seconds) => sleep(seconds * 1000) }: FollowUpJobOptions,
): Promise<number> {
  const onEvent: Listener["onEvent"] = (event) => event.type === "note" && log(event.message);
  const logError = (error: unknown): void => log(describeError(error));
  if (wasStartedByWrapper(paths, token)) await pause(GATHER_SECONDS);
  for (let pauses = 0; ; pauses++) {
    try {
      const options = { waitForAccounting: pauses < PAUSES_FOR_ACCOUNTING, onEvent };
      for (const line of summary(await followUp(paths, token, options, schedulers))) log(line);
      return 0;
    } catch (error) {
      if (!(error instanceof AccountingPendingError)) {
        logError(error);
        let mayPass = error instanceof SchedulerError && error.kind !== "refused";
        if (mayPass && pauses >= PAUSES_BEFORE_REPLACING) {
          log("going back into the queue, to try again in a few minutes");
          const replaced = await replaceFollowUp(paths, token, schedulers).catch(logError);
          if (replaced === "requeued") await pause(SECONDS_TO_BE_STOPPED);
          if (replaced) return TRY_AGAIN_CODE;
          mayPass = replaced !== false || pauses < PAUSES_WITHOUT_QUEUE;
        }
        if (!mayPass) {
          // The run may stop here for good, and that is what the user wants to be told.
          await notifyIfAtRest(paths, token, {}, schedulers).catch(logError);
          return 1;
        }
      }
      await pause(PAUSES[pauses] ?? PAUSES.at(-1)!);
    }
  }
}

function wasStartedByWrapper(paths: RunPaths, token: string): boolean {
  if (!existsNow(paths.retryMark)) return false;
  return new RunHistory(paths).byToken.get(token)?.startsOnFailureOf !== undefined;
}

function summary(result: SubmitResult | undefined): string[] {
  if (!result?.jobs.length) return ["nothing to do"];
  const lines = result.jobs.flatMap(({ job, reasons }) =>
    reasons.map(({ count, why }) => `${job}: ${count} × ${why}`),
  );
  if (result.waiting) lines.push(`${result.waiting} of them are held back by the queue limit`);
  return lines;
}

function describeError(error: unknown): string {
  if (error instanceof FlowError) return error.message;
  return error instanceof Error ? (error.stack ?? error.message) : String(error);
}

/**
 * Reconciles the run with its frozen pipeline. `token` names the follow-up job that calls this, and
 * `flow wait` has none. Gives undefined if the run is gone, or no longer wants that job.
 */
export async function followUp(
  paths: RunPaths,
  token: string | undefined,
  options: Listener & { waitForAccounting?: boolean },
  schedulers: SchedulerProvider = REAL_SCHEDULERS,
): Promise<SubmitResult | undefined> {
  if (!readRun(paths)) return undefined;
  let hasNotify = false;
  const result = await withLock(paths, options, async (lock) => {
    const run = readRun(paths);
    const history = await compactedHistory(paths, options);
    const { header } = history;
    if (!run || !header) return undefined;
    if (token !== undefined && !isStillWanted(history, token)) return undefined;
    hasNotify = notifyOf(history.frozen()) !== undefined;
    return reconcile(
      {
        ...options,
        command: "follow-up",
        runId: run.id,
        source: PipelineSource.frozen(history, true),
        params: { set: header.set, salt: run.salt },
        scheduler: header.scheduler,
        schedulers,
        lock,
      },
      history,
    );
  });
  if (hasNotify && token !== undefined) await notifyIfAtRest(paths, token, options, schedulers);
  return result;
}

function isStillWanted(history: RunHistory, token: string): boolean {
  const array = history.byToken.get(token);
  if (!array || wasCancelled({ array, index: 0 })) return false;
  return array.step.header.scheduler === history.header?.scheduler;
}

/**
 * Puts a job that cannot do its work yet back into the queue, to wait there without a core. It is
 * called by the follow-up job with this token, which a requeue may end at once. False if the job is
 * no longer wanted, or its scheduler has no queue to wait in. Throws SchedulerError.
 */
async function replaceFollowUp(
  paths: RunPaths,
  token: string,
  schedulers: SchedulerProvider = REAL_SCHEDULERS,
): Promise<"requeued" | "resubmitted" | false> {
  const history = new RunHistory(paths);
  const array = history.byToken.get(token);
  if (!array?.id || wasCancelled({ array, index: 0 })) return false;
  const { site } = history.frozen()!;
  const client = new QueueClient({ paths, runId: history.runId, site: () => site, schedulers });
  const scheduler = await client.schedulerOf(array);
  if (scheduler.takes !== "submissions") return false;

  // A requeued job keeps its slot in the queue, so this works however full the queue is.
  if (scheduler.requeue) {
    await scheduler.requeue(array.id, REQUEUE_DELAY_SECONDS);
    return "requeued";
  }
  await scheduler.limits();
  const submission = submissionOf(paths, array.step.number, array, { raw: array.raw ?? [] });
  await withLock(paths, {}, async () => {
    const conditions = { hold: false, after: [], delaySeconds: RESUBMIT_DELAY_SECONDS };
    const id = await scheduler.submit(submission, conditions);
    const current = history.reload();
    const startedAt = Math.floor(Date.now() / 1000);
    const header = { ...current.header!, command: "follow-up" as const, startedAt };
    upgradeState(current.paths);
    createStep(current, { header }).add({ type: "submitted", tokens: [token], id });
  });
  return "resubmitted";
}
