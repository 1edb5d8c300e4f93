// The life of a follow-up job: it does its work, tries again, goes back into the queue, or fails.
import { setTimeout as sleep } from "node:timers/promises";
import { AccountingPendingError } from "../engine/errors.js";
import { replaceFollowUp } from "../engine/replace-follow-up.js";
import type { SchedulerProvider } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import type { RunPaths } from "../store/paths.js";
import { FlowError, SchedulerError } from "../system/errors.js";
import { existsNow } from "../system/shared-files.js";
import type { Listener, SubmitResult } from "../types.js";
import { followUp } from "./follow-up.js";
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
/** This is EX_TEMPFAIL. The wrapper writes no result for it, so the job can start again. */
const REPLACED = 75;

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
          if (replaced) return REPLACED;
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
