// Whether the `notify` script is due, is running, or did not work.

import type { Notify } from "../pipeline/model.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { RunHistory } from "../store/history.js";
import { type FrozenPipeline, wasCancelled } from "../store/model.js";
import { lastNotifiedStep, type Notification } from "../store/notifications.js";
import { existsNow } from "../system/shared-files.js";
import { followUpJobs } from "./follow-up-jobs.js";
import type { RunHealth } from "./run-health.js";
import type { TaskStates } from "./task-states.js";

/** The script is stopped after this long, which is half of a follow-up job's default time. */
export const NOTIFY_SECONDS = 300;
/** This allows for clocks that differ between hosts. */
const MARGIN_SECONDS = 30;

/** The pipeline's wins over the site's. */
export function notifyOf(frozen: Omit<FrozenPipeline, "files"> | undefined): Notify | undefined {
  return frozen?.pipeline.notify ?? frozen?.site.notify;
}

/** The last step that submitted a task, if the script has yet to report how the run then ended. */
export function unreportedStep(history: RunHistory): number | undefined {
  const { currentArrays: arrays, paths } = history;
  const step = arrays.findLast(({ kind }) => kind === "tasks")?.step;
  if (!step || !notifyOf(history.frozen())) return undefined;
  if (step.number <= lastNotifiedStep(paths)) return undefined;

  // A user who has cancelled the whole run knows that it is over.
  const followUp = arrays.findLast(({ kind }) => kind === "follow-up");
  const lastCancel = history.steps.findLast(({ header }) => header.command === "cancel");
  const isCancelled = followUp !== undefined && wasCancelled({ array: followUp, index: 0 });
  if (isCancelled && (lastCancel?.number ?? 0) > step.number) return undefined;

  // A `notify` that was added once the run was over has nothing to report.
  const frozenStep = step.header.frozen.step;
  const wasSetInTime =
    frozenStep === history.header!.frozen.step ||
    arrays.some((array) => array.notifies && array.step.number >= step.number) ||
    // `flow clean` of earlier releases removed the frozen pipelines of all steps but the last.
    (existsNow(paths.step(frozenStep, "pipeline.json")) &&
      notifyOf(readFrozenPipeline(paths, frozenStep)) !== undefined);
  return wasSetInTime ? step.number : undefined;
}

/** True also if work is left that no follow-up job is going to submit. */
export function hasComeToRest({ run, queue }: TaskStates, health: RunHealth): boolean {
  if (health.anyInQueue || queue.lockedByOther) return false;
  if (!health.anyUnsubmitted) return true;
  return !followUpJobs(run, queue).some(({ state, isAlive }) => isAlive && state === "queued");
}

/** Whether the script of a record may still be running. */
export function isRunning(notification: Notification, { run, queue }: TaskStates): boolean {
  if (notification.result !== undefined) return false;
  if (Date.now() / 1000 > notification.at + NOTIFY_SECONDS + MARGIN_SECONDS) return false;
  const job = followUpJobs(run, queue).find(({ array }) => array.token === notification.token);
  return job === undefined || job.isAlive || job.state === "unknown";
}
