import type { Layout } from "../store/paths.js";
import { Ledger } from "../store/history.js";
import { readRun } from "../store/run-file.js";
import { withLock } from "../engine/lock.js";
import { Source } from "../engine/source.js";
import { takeStep } from "../engine/reconcile.js";
import type { Listener, SubmitResult } from "../types.js";

/**
 * Takes the step from the frozen pipeline: retries, the next wave, jobs that can now be counted. `token` names the
 * follow-up job that calls this; `flow wait` has none. Undefined if that job has no say any more.
 */
export async function followUp(
  layout: Layout,
  token: string | undefined,
  listener: Listener & { patient?: boolean },
): Promise<SubmitResult | undefined> {
  if (!readRun(layout)) return undefined;
  return withLock(layout, listener, async (lock) => {
    const run = readRun(layout);
    const ledger = new Ledger(layout);
    const { header } = ledger;
    const self = token === undefined ? undefined : ledger.byToken.get(token);
    const superseded = !self || self.step.cancelled.has(self.first) || self.step.header.scheduler !== header?.scheduler;
    if (!run || !header || (token !== undefined && superseded)) return undefined;
    const source = Source.frozen(ledger, true);
    const settings = { set: header.set, salt: run.salt };
    const goal = () => ({ mode: "follow-up" }) as const;
    return takeStep(
      { ...listener, command: "follow-up", run, source, settings, scheduler: header.scheduler, goal, lock },
      ledger,
    );
  });
}
