// The work of a follow-up job: retries, the next wave, jobs that can now be expanded, and `notify`.
import { compactedHistory } from "../engine/compaction.js";
import { withLock } from "../engine/lock.js";
import { reconcile } from "../engine/reconcile.js";
import { PipelineSource } from "../engine/source.js";
import { notifyOf } from "../status/notification.js";
import { REAL_SCHEDULERS, type SchedulerProvider } from "../status/queue.js";
import type { RunHistory } from "../store/history.js";
import { wasCancelled } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { readRun } from "../store/run-file.js";
import type { Listener, SubmitResult } from "../types.js";
import { notifyIfAtRest } from "./notify.js";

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
