import { cannotCount } from "../engine/analyze.js";
import { RunMonitor } from "../engine/monitor.js";
import { PollBackoff } from "../engine/poll.js";
import { awaitsRecord, runHealth } from "../engine/run-health.js";
import { InputError, SchedulerError } from "../system/errors.js";
import type { Listener, Target, WaitResult } from "../types.js";
import { StatusBuilder } from "./describe.js";
import { followUp } from "./follow-up.js";

/**
 * Returns once nothing is on its way, judging by the pipeline as it was submitted. Where a follow-up job could not take
 * its step, this takes it. It outlasts an outage, but throws if the scheduler has never answered.
 */
export async function wait(target: Target, listener: Listener = {}): Promise<WaitResult> {
  const monitor = await RunMonitor.open(target, listener, "frozen");
  const poll = new PollBackoff(listener.signal);
  const said = new Set<string>();
  const say = (message: string): void => {
    if (!said.has(message)) listener.onEvent?.({ type: "note", message });
    said.add(message);
  };
  let shown = "";
  let failedQueries = 0;
  /** The number of the step that was tried and changed nothing. */
  let lastNoOpStep = 0;
  let latencyDeadline: number | undefined;
  for (;;) {
    const { snapshot, asked } = await poll.snapshot(monitor, false);
    const { history, queue } = snapshot.scene;
    const health = runHealth(snapshot);
    const status = (await StatusBuilder.of(snapshot, health)).status();
    const [failure] = queue.failures.values();
    if (asked) failedQueries = failure ? failedQueries + 1 : Number.NEGATIVE_INFINITY;
    if (failure && failedQueries >= 2) throw failure;
    const changed = JSON.stringify(status.counts) !== shown;
    shown = JSON.stringify(status.counts);
    if (changed) listener.onEvent?.({ type: "progress", counts: status.counts });
    if (history.isStale()) continue;
    for (const error of snapshot.analysis.unreadable) say(cannotCount(error));
    if (health.needsReconcile && (asked || lastNoOpStep !== history.next)) {
      try {
        const result = await followUp(history.paths, undefined, {
          ...listener,
          onEvent: undefined,
        });
        if (result?.submissions.length)
          say("no follow-up job could queue the rest, so flow wait does");
      } catch (error) {
        // Jobs counted at run time ask for what they cannot have. That is the run's failure, and the rest of it may still be going.
        const invalid = error instanceof InputError;
        if (!invalid && (!(error instanceof SchedulerError) || error.kind === "refused"))
          throw error;
        say(error.message);
        if (invalid && !health.queued) return { succeeded: false, status };
        lastNoOpStep = history.reload().next;
        await poll.pause(false);
        continue;
      }
      if (history.isStale()) continue;
      lastNoOpStep = history.next;
      if (!health.queued && health.stalled) return { succeeded: false, status };
    }
    if (!health.queued && !health.owed && !queue.lockedByOther) {
      const succeeded = status.jobs.every(({ state }) => state === "done" || state === "new");
      latencyDeadline ??= Date.now() + snapshot.scene.source.site.recordWaitSeconds * 1000;
      if (Date.now() >= latencyDeadline || !awaitsRecord(snapshot)) return { succeeded, status };
    }
    for (const note of health.stalled
      ? []
      : health.notes.filter((text) => !text.includes("for room")))
      say(note);
    await poll.pause(changed);
  }
}
