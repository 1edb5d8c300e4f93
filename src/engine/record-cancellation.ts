// Writes what `flow cancel` has decided: a step for later commands, and files for the wrappers.
import type { Cancellation } from "../plan/cancellation.js";
import { journalUpdates } from "../status/stale-jobs.js";
import { createStep, entriesAbout, type Journal, stopWrappers } from "../store/journal.js";
import type { Attempt, JournalEntry, Step } from "../store/model.js";
import { CLAIMED, ENDED } from "../store/records.js";
import type { Run } from "../store/run.js";
import type { RunSnapshot } from "./monitor.js";
import { upgradeState } from "./upgrade.js";

export function recordAll(
  snapshot: RunSnapshot,
  cancellation: Cancellation,
  isAllowed: (step: Step) => boolean,
): Journal | undefined {
  const { run, queue } = snapshot;
  const open = [...run.history.byToken.values()].filter(
    ({ leftQueue, step }) => !leftQueue && isAllowed(step),
  );
  const entries = run.history.interruptedSteps
    .filter(isAllowed)
    .map(({ number }): JournalEntry => ({ type: "released", step: number }));
  // Only `--forget` gets here with a scheduler that does not answer.
  const forgotten = open.filter((array) => queue.errors.has(array.step.header.scheduler));
  if (forgotten.length > 0) {
    entries.push({ type: "left-queue", tokens: forgotten.map(({ token }) => token!) });
  }
  const journal = writeCancellation(snapshot, cancellation, entries);
  const steps = new Set(journal ? open.map((array) => array.step.number) : []);
  for (const step of steps) stopWrappers(run.paths, step);
  return journal;
}

export function recordSome(snapshot: RunSnapshot, cancellation: Cancellation): Journal | undefined {
  const { records } = snapshot.run;
  const journal = writeCancellation(snapshot, cancellation, []);
  const started = [...cancellation.others];
  for (const attempt of cancellation.tasks) {
    if (!attempt.array.submitAttempted || records.flags(attempt) & ENDED) continue;
    if (records.flags(attempt) & CLAIMED || !records.revoke(attempt)) started.push(attempt);
  }
  for (const attempt of started) if (attempt.array.allocation) records.markCancelled(attempt);
  return journal;
}

/** Attempts that had not started can no longer do so, and stay cancelled. The others go on. */
export async function recordRefusal(
  { run, client }: RunSnapshot,
  journal: Journal,
  { tasks, others }: Cancellation,
): Promise<void> {
  const queue = await client.query(run);
  const goingOn = [...tasks, ...others].filter(
    (attempt) => queue.stateOf(attempt) !== "left" && isRunning(attempt, run),
  );
  for (const entry of entriesAbout("cancel-refused", goingOn)) journal.add(entry);
}

/** Writes a step, unless it would say nothing. */
function writeCancellation(
  { run, queue }: RunSnapshot,
  { tasks, others, deferred }: Cancellation,
  otherEntries: JournalEntry[],
): Journal | undefined {
  const updates = journalUpdates(run, queue);
  const entries = [...entriesAbout("cancelled", [...tasks, ...others]), ...otherEntries];
  const hasNews = updates.some(({ type }) => type !== "left-queue");
  if (entries.length === 0 && deferred.length === 0 && !hasNews) return undefined;
  const before = run.history.header!;
  upgradeState(run.paths);
  const journal = createStep(run.history, {
    header: {
      ...before,
      command: "cancel",
      startedAt: Math.floor(Date.now() / 1000),
      deferred: before.deferred.filter((job) => !deferred.includes(job)),
      deferredCancelled: [...before.deferredCancelled, ...deferred],
    },
  });
  for (const entry of [...updates, ...entries]) journal.add(entry);
  return journal;
}

export function isRunning(attempt: Attempt, { records }: Run): boolean {
  return !(records.flags(attempt) & ENDED) && records.executions(attempt) > 0;
}
