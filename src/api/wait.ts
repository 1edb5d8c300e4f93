import { InputError, SchedulerError } from "../system/errors.js";
import { followUp } from "./follow-up.js";
import { cannotCount } from "../engine/analyze.js";
import type { Listener, Target, WaitResult } from "../types.js";
import { Description } from "./describe.js";
import { Pace } from "../engine/poll.js";
import { awaitsRecord, prospectOf } from "../engine/run-health.js";
import { Viewer } from "../engine/monitor.js";

/**
 * Returns once nothing is on its way, judging by the pipeline as it was submitted. Where a follow-up job could not take
 * its step, this takes it. It outlasts an outage, but throws if the scheduler has never answered.
 */
export async function wait(target: Target, listener: Listener = {}): Promise<WaitResult> {
  const viewer = await Viewer.open(target, listener, "frozen");
  const pace = new Pace(listener.signal);
  const said = new Set<string>();
  const say = (message: string): void => {
    if (!said.has(message)) listener.onEvent?.({ type: "note", message });
    said.add(message);
  };
  let shown = "";
  let silences = 0;
  /** The number of the step that was tried and changed nothing. */
  let fruitless = 0;
  let patientUntil: number | undefined;
  for (;;) {
    const { view, asked } = await pace.view(viewer, false);
    const { ledger, observer } = view.scene;
    const prospect = prospectOf(view);
    const status = (await Description.of(view, prospect)).status();
    const [failure] = observer.failures.values();
    if (asked) silences = failure ? silences + 1 : Number.NEGATIVE_INFINITY;
    if (failure && silences >= 2) throw failure;
    const changed = JSON.stringify(status.counts) !== shown;
    shown = JSON.stringify(status.counts);
    if (changed) listener.onEvent?.({ type: "progress", counts: status.counts });
    if (ledger.isBehind()) continue;
    for (const error of view.assessment.unreadable) say(cannotCount(error));
    if (prospect.wantsStep && (asked || fruitless !== ledger.next)) {
      try {
        const result = await followUp(ledger.layout, undefined, { ...listener, onEvent: undefined });
        if (result?.submissions.length) say("no follow-up job could queue the rest, so flow wait does");
      } catch (error) {
        // Jobs counted at run time ask for what they cannot have. That is the run's failure, and the rest of it may still be going.
        const invalid = error instanceof InputError;
        if (!invalid && (!(error instanceof SchedulerError) || error.kind === "refused")) throw error;
        say(error.message);
        if (invalid && !prospect.queued) return { succeeded: false, status };
        fruitless = ledger.reread().next;
        await pace.pause(false);
        continue;
      }
      if (ledger.isBehind()) continue;
      fruitless = ledger.next;
      if (!prospect.queued && prospect.stalled) return { succeeded: false, status };
    }
    if (!prospect.queued && !prospect.owed && !observer.busy) {
      const succeeded = status.jobs.every(({ state }) => state === "done" || state === "new");
      patientUntil ??= Date.now() + view.scene.source.site.recordWaitSeconds * 1000;
      if (Date.now() >= patientUntil || !awaitsRecord(view)) return { succeeded, status };
    }
    for (const note of prospect.stalled ? [] : prospect.notes.filter((text) => !text.includes("for room"))) say(note);
    await pace.pause(changed);
  }
}
