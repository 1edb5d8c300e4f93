// `flow wait`: stays until the run is at rest, and does the work of any follow-up job that fails.
import { PollBackoff, RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { type Note, noteText } from "../engine/notes.js";
import { hasStaleResult } from "../rerun/analysis.js";
import { unneededTempFiles } from "../rerun/temp-files.js";
import {
  awaitsRecord,
  isRunning,
  type RunHealth,
  runHealth,
  unreportedStep,
} from "../status/health.js";
import type { SchedulerProvider } from "../status/queue.js";
import { lastNotification } from "../store/notifications.js";
import { FlowError, InputError, SchedulerError } from "../system/errors.js";
import type { Listener, Status, Target, WaitResult } from "../types.js";
import { StatusBuilder } from "./describe.js";
import { followUp } from "./follow-up.js";
import { hasSucceeded, notifyIfAtRest } from "./notify.js";
import { describeRun } from "./status.js";

/** A scheduler that has never answered is asked this many times. */
const FIRST_QUERIES = 2;

/**
 * `succeeded` says that all that was submitted is done, and that nothing which the last submit asked
 * for is outdated by now. `status` is what `flow status` gives.
 * The wait outlasts an outage of the scheduler, but throws if the scheduler has never answered.
 */
export async function wait(
  target: Target,
  listener: Listener = {},
  schedulers?: SchedulerProvider,
): Promise<WaitResult> {
  const monitor = await RunMonitor.open(target, { ...listener, pipeline: "frozen", schedulers });
  const isAllDone = await new Waiter(monitor, listener, schedulers).wait();
  const now = await RunMonitor.open(target, { ...listener, pipeline: "current", schedulers });
  const builder = await describeRun(now);
  return { succeeded: isAllDone && !hasStaleResult(builder.snapshot), status: builder.status() };
}

class Waiter {
  readonly #monitor: RunMonitor;
  readonly #listener: Listener;
  readonly #schedulers: SchedulerProvider | undefined;
  readonly #poll: PollBackoff;
  readonly #said = new Set<string>();
  #shownCounts = "";
  #hasAnswered = false;
  #failedQueries = 0;
  #notifiedStep = 0;
  /** `nextStep` when a reconcile last changed nothing. Another is tried only after a new query. */
  #lastNoOpStep = 0;
  /** When to stop waiting for a record that NFS has not shown. */
  #latencyDeadline: number | undefined;

  constructor(monitor: RunMonitor, listener: Listener, schedulers: SchedulerProvider | undefined) {
    this.#monitor = monitor;
    this.#listener = listener;
    this.#schedulers = schedulers;
    this.#poll = new PollBackoff(listener.signal);
  }

  /** True if every task that was submitted is done. */
  async wait(): Promise<boolean> {
    for (;;) {
      const { snapshot, queried } = await this.#poll.snapshot(this.#monitor, false);
      if (queried) this.#checkSchedulerAnswers(snapshot);
      const { history } = snapshot.run;
      const health = runHealth(snapshot);
      const builder = await StatusBuilder.of(snapshot, health);
      const status = builder.status();
      const changed = this.#showProgress(status);
      if (history.isStale()) continue;
      this.#showNotes(builder.notes, health);

      if (health.needsReconcile && (queried || this.#lastNoOpStep !== history.nextStep)) {
        const outcome = await this.#reconcile(snapshot, health);
        if (outcome === "new-step") continue;
        if (outcome === "give-up") {
          await this.#notify(snapshot);
          return false;
        }
        if (outcome === "try-later") {
          await this.#poll.pause(false);
          continue;
        }
      }
      if (health.atRest && !this.#waitsForRecord(snapshot)) {
        // The next snapshot has the script's result, and any tasks that the script has submitted.
        if (await this.#notify(snapshot)) continue;
        const notification = lastNotification(history.paths);
        if (history.isStale()) continue;
        if (!notification || !isRunning(notification, snapshot)) {
          await this.#removeTempFiles(snapshot);
          return hasSucceeded(status);
        }
      }
      await this.#poll.pause(changed);
    }
  }

  async #reconcile(
    { run }: RunSnapshot,
    health: RunHealth,
  ): Promise<"new-step" | "no-change" | "try-later" | "give-up"> {
    try {
      const { signal } = this.#listener;
      const result = await followUp(run.paths, undefined, { signal }, this.#schedulers);
      if (result?.submissions.length) {
        this.#sayOnce("flow wait has queued the next tasks, in place of a follow-up job");
      }
    } catch (error) {
      // A job that is expanded at run time may be invalid, while the rest of the run goes on.
      const isInvalid = error instanceof InputError;
      const mayPass = error instanceof SchedulerError && error.kind !== "refused";
      if (!isInvalid && !mayPass) throw error;
      this.#sayOnce(error.message);
      if (isInvalid && !health.anyInQueue) return "give-up";
      this.#lastNoOpStep = run.history.reload().nextStep;
      return "try-later";
    }
    if (run.history.isStale()) return "new-step";
    this.#lastNoOpStep = run.history.nextStep;
    return health.stalled && !health.anyInQueue ? "give-up" : "no-change";
  }

  /** The follow-up job that would do this may not have started yet. A reconcile has the lock. */
  async #removeTempFiles(snapshot: RunSnapshot): Promise<void> {
    if (unneededTempFiles(snapshot).length === 0) return;
    try {
      await followUp(snapshot.run.paths, undefined, this.#listener, this.#schedulers);
    } catch (error) {
      if (!(error instanceof FlowError)) throw error;
      this.#sayOnce(`temp files are left to the next submit: ${error.message}`);
    }
  }

  /** Runs the `notify` script if it is due, and is true if it was. Each step is tried once. */
  async #notify({ run }: RunSnapshot): Promise<boolean> {
    const step = unreportedStep(run.history);
    if (step === undefined || step === this.#notifiedStep) return false;
    this.#notifiedStep = step;
    try {
      await notifyIfAtRest(run.paths, undefined, this.#listener, this.#schedulers);
    } catch (error) {
      if (!(error instanceof SchedulerError)) throw error;
      this.#sayOnce(`notify is left to its follow-up job: ${error.message}`);
    }
    return true;
  }

  #checkSchedulerAnswers({ queue }: RunSnapshot): void {
    const [error] = queue.errors.values();
    if (!error) this.#hasAnswered = true;
    else if (!this.#hasAnswered && ++this.#failedQueries >= FIRST_QUERIES) throw error;
  }

  #waitsForRecord(snapshot: RunSnapshot): boolean {
    this.#latencyDeadline ??= Date.now() + snapshot.source.site.recordWaitSeconds * 1000;
    return Date.now() < this.#latencyDeadline && awaitsRecord(snapshot);
  }

  /** True if the counts have changed. */
  #showProgress({ counts }: Status): boolean {
    const text = JSON.stringify(counts);
    if (text === this.#shownCounts) return false;
    this.#shownCounts = text;
    this.#listener.onEvent?.({ type: "progress", counts });
    return true;
  }

  /** The final status has every note, and a stalled run is about to be dealt with here. */
  #showNotes(notes: Note[], { stalled, atRest, needsReconcile }: RunHealth): void {
    for (const note of notes) {
      const isDealtWith = note.kind === "follow-up-failed" && needsReconcile;
      const isNews = !stalled && !atRest && !isDealtWith && note.kind !== "queue-full";
      if (isNews || note.kind === "cannot-expand") this.#sayOnce(noteText(note));
    }
  }

  #sayOnce(message: string): void {
    if (!this.#said.has(message)) this.#listener.onEvent?.({ type: "note", message });
    this.#said.add(message);
  }
}
