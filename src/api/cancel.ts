// `flow cancel`. The wrappers are told before the scheduler is, so that cancelling a parent cannot
// start its children.
import { cancelJobs } from "../engine/cleanup.js";
import { withLock } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import {
  type Cancellation,
  cancelEntries,
  cancellationOfAll,
  cancellationOfSome,
} from "../plan/cancellation.js";
import type { SchedulerProvider } from "../status/queue.js";
import {
  type CancelTarget,
  findAllJobs,
  findStaleJobs,
  journalUpdates,
} from "../status/stale-jobs.js";
import { createStep, stopWrappers } from "../store/journal.js";
import { type Attempt, elementOf, type JournalEntry, taskIdOf } from "../store/model.js";
import { CLAIMED, ENDED } from "../store/records.js";
import type { Run } from "../store/run.js";
import { SchedulerError } from "../system/errors.js";
import type { CancelOptions, CancelResult, Target } from "../types.js";

/** Stops everything, or the selected tasks and what can then never run. */
export async function cancel(
  target: Target,
  options: CancelOptions = {},
  schedulers?: SchedulerProvider,
): Promise<CancelResult> {
  const monitor = await RunMonitor.open(target, { ...options, pipeline: "frozen", schedulers });
  const { paths } = monitor.target;
  return withLock(paths, options, async () => {
    const snapshot = await monitor.snapshot({ query: true, outdated: false, locked: true });
    const [error] = snapshot.queue.errors.values();
    if (error && !options.forget) {
      const hint = "Nothing was cancelled. If that cluster is gone for good: flow cancel --forget";
      throw new SchedulerError("unreachable", `${error.message}\n${hint}`);
    }
    const { selectors = [] } = options;
    const { attempts, targets } =
      selectors.length > 0 ? cancelSome(snapshot, selectors) : cancelAll(snapshot);
    await cancelJobs(paths, snapshot.client, targets);
    for (const attempt of leftRunning(snapshot, attempts, targets)) {
      const what = `${taskIdOf(attempt)} is left to end by itself`;
      options.onEvent?.({ type: "note", message: `${what}, since the rest of its pack goes on` });
    }
    const tasks = attempts.map((attempt) => ({ id: taskIdOf(attempt), job: attempt.array.job }));
    return { pipeline: paths.name, tasks };
  });
}

interface Cancelled {
  attempts: Attempt[];
  /** What the scheduler is to be told. */
  targets: CancelTarget[];
}

function cancelAll(snapshot: RunSnapshot): Cancelled {
  const { run, queue } = snapshot;
  const cancellation = cancellationOfAll(snapshot);
  const open = [...run.history.byToken.values()].filter((array) => !array.leftQueue);
  const entries = run.history.interruptedSteps.map(
    ({ number }): JournalEntry => ({ type: "released", step: number }),
  );
  // Only `--forget` gets here with a scheduler that does not answer.
  const forgotten = open.filter((array) => queue.errors.has(array.step.header.scheduler));
  if (forgotten.length > 0) {
    entries.push({ type: "left-queue", tokens: forgotten.map(({ token }) => token!) });
  }
  if (writeCancellation(snapshot, cancellation, entries)) {
    const steps = new Set(open.map((array) => array.step.number));
    for (const step of steps) stopWrappers(run.paths, step);
  }
  return { attempts: cancellation.tasks, targets: findAllJobs(run, queue) };
}

function cancelSome(snapshot: RunSnapshot, selectors: string[]): Cancelled {
  const { run, queue } = snapshot;
  const cancellation = cancellationOfSome(snapshot, selectors);
  writeCancellation(snapshot, cancellation, []);
  for (const attempt of cancellation.tasks) {
    if (!attempt.array.submitAttempted) continue;
    if (!(run.records.flags(attempt) & (CLAIMED | ENDED))) run.records.revoke(attempt);
  }
  return { attempts: cancellation.tasks, targets: findStaleJobs(run, queue) };
}

/** Writes a step, unless it would say nothing. True if it did. */
function writeCancellation(
  { run, queue }: RunSnapshot,
  { tasks, others, deferred }: Cancellation,
  otherEntries: JournalEntry[],
): boolean {
  const updates = journalUpdates(run, queue);
  const entries = [...cancelEntries([...tasks, ...others]), ...otherEntries];
  const hasNews = updates.some(({ type }) => type !== "left-queue");
  if (entries.length === 0 && deferred.length === 0 && !hasNews) return false;
  const before = run.history.header!;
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
  return true;
}

/** A scheduler can end only a whole pack, so a cancelled task goes on if its pack has other work. */
function leftRunning(
  { run, queue }: RunSnapshot,
  cancelled: Attempt[],
  targets: CancelTarget[],
): Attempt[] {
  const stopped = new Map(
    targets.map(({ array, elements }) => [array, elements && new Set(elements)]),
  );
  return cancelled.filter((attempt) => {
    const { array } = attempt;
    if (array.pack === 1 || queue.stateOf(attempt) !== "running") return false;
    const isStopped = stopped.has(array) && (stopped.get(array)?.has(elementOf(attempt)) ?? true);
    return !isStopped && isRunning(attempt, run);
  });
}

function isRunning(attempt: Attempt, { records }: Run): boolean {
  return !(records.flags(attempt) & ENDED) && records.executions(attempt) > 0;
}
