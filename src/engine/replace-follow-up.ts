// Puts a follow-up job that cannot do its work yet back into the queue, to wait there without a
// core.
import { submissionOf } from "../schedulers/submission.js";
import { QueueClient, REAL_SCHEDULERS, type SchedulerProvider } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import { createStep } from "../store/journal.js";
import { wasCancelled } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { withLock } from "./lock.js";
import { upgradeState } from "./upgrade.js";

const REQUEUE_DELAY_SECONDS = 120;
/** A new job waits longer than a requeued one, because each adds a step to the state. */
const RESUBMIT_DELAY_SECONDS = 300;

/**
 * Called by the follow-up job with this token, which a requeue may end at once. False if the job
 * is no longer wanted, or its scheduler has no queue to wait in. Throws SchedulerError.
 */
export async function replaceFollowUp(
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
