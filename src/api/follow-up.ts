import { withLock } from "../engine/lock.js";
import { reconcile } from "../engine/reconcile.js";
import { PipelineSource } from "../engine/source.js";
import { RunHistory } from "../store/history.js";
import type { RunPaths } from "../store/paths.js";
import { readRun } from "../store/run-file.js";
import type { Listener, SubmitResult } from "../types.js";

/**
 * Takes the step from the frozen pipeline: retries, the next wave, jobs that can now be counted. `token` names the
 * follow-up job that calls this; `flow wait` has none. Undefined if that job has no say any more.
 */
export async function followUp(
  paths: RunPaths,
  token: string | undefined,
  listener: Listener & { waitForAccounting?: boolean },
): Promise<SubmitResult | undefined> {
  if (!readRun(paths)) return undefined;
  return withLock(paths, listener, async (lock) => {
    const run = readRun(paths);
    const history = new RunHistory(paths);
    const { header } = history;
    const self = token === undefined ? undefined : history.byToken.get(token);
    const superseded =
      !self ||
      self.step.cancelled.has(self.first) ||
      self.step.header.scheduler !== header?.scheduler;
    if (!run || !header || (token !== undefined && superseded)) return undefined;
    const source = PipelineSource.frozen(history, true);
    const settings = { set: header.set, salt: run.salt };
    const goal = () => ({ mode: "follow-up" }) as const;
    return reconcile(
      {
        ...listener,
        command: "follow-up",
        run,
        source,
        settings,
        scheduler: header.scheduler,
        goal,
        lock,
      },
      history,
    );
  });
}
