// `flow cancel`. It writes a step for later commands, and files for the wrappers, before it tells
// the scheduler, so that cancelling a parent cannot start its children.
import { cancelJobs } from "../engine/cleanup.js";
import { withLockUnlessDiskIsFull } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { forgetEnvironments } from "../engine/privacy.js";
import { type Cancellation, cancellationOfAll, cancellationOfSome } from "../plan/cancellation.js";
import { currentUser, OtherClusterError, type SchedulerProvider } from "../status/queue.js";
import {
  type CancelTarget,
  findAllJobs,
  findStaleJobs,
  journalUpdates,
} from "../status/stale-jobs.js";
import type { Run } from "../store/history.js";
import { createStep, entriesAbout, type Journal, stopWrappers } from "../store/journal.js";
import { type Attempt, type JournalEntry, type Step, taskIdOf } from "../store/model.js";
import { CLAIMED, ENDED } from "../store/records.js";
import { upgradeState } from "../store/run-file.js";
import { groupBy } from "../system/collections.js";
import { type FlowError, SchedulerError } from "../system/errors.js";
import { unlessDiskIsFull } from "../system/files.js";
import type { CancelOptions, CancelResult, Target } from "../types.js";

const NOT_RECORDED =
  "the disk is full, so only the scheduler is told. " +
  "Run the same command again when there is room, " +
  "or flow wait and follow-up jobs may submit these tasks again";

/** Stops everything, or the selected tasks and what can then never run. */
export async function cancel(
  target: Target,
  options: CancelOptions = {},
  schedulers?: SchedulerProvider,
): Promise<CancelResult> {
  const monitor = await RunMonitor.open(target, { ...options, pipeline: "frozen", schedulers });
  const { paths } = monitor.target;
  const note = (message: string): void => options.onEvent?.({ type: "note", message });
  return withLockUnlessDiskIsFull(paths, options, async (isLocked) => {
    const snapshot = await monitor.snapshot({ query: true, outdated: false, locked: true });
    const [error] = snapshot.queue.errors.values();
    if (error && !options.forget) throw nothingCancelled(error);
    const { selectors = [] } = options;
    const isWhole = selectors.length === 0;
    const wanted = isWhole ? cancellationOfAll(snapshot) : cancellationOfSome(snapshot, selectors);
    const findTargets = (): CancelTarget[] =>
      (isWhole ? findAllJobs : findStaleJobs)(snapshot.run, snapshot.queue);

    const refusals = await cancelJobsOfOthers(snapshot, findTargets());
    const isAllowed = (step: Step): boolean => !refusals.has(step.header.user);
    const cancellation = refusals.size === 0 ? wanted : limitedTo(wanted, isAllowed);
    let journal: Journal | undefined;
    const isRecorded =
      isLocked &&
      unlessDiskIsFull(() => {
        journal = isWhole
          ? recordAll(snapshot, cancellation, isAllowed)
          : recordSome(snapshot, cancellation);
      });
    if (!isRecorded) note(NOT_RECORDED);

    const own = findTargets().filter((each) => ownerOf(each) === currentUser());
    const ownRefusal = await refusalOf(snapshot, own);
    if (ownRefusal && journal) await recordRefusal(snapshot, journal, cancellation);
    const refusal = ownRefusal ?? [...refusals.values()][0];
    if (refusal) throw refusal;
    if (isWhole) forgetEnvironments(snapshot.run.history);

    const tasks = cancellation.tasks.map((each) => ({ id: taskIdOf(each), job: each.array.job }));
    return { pipeline: paths.name, tasks };
  });
}

function nothingCancelled(error: FlowError): FlowError {
  if (error instanceof OtherClusterError) return error;
  const hint = "Nothing was cancelled. If that cluster is gone for good: flow cancel --forget";
  return new SchedulerError("unreachable", `${error.message}\n${hint}`);
}

function ownerOf({ array }: CancelTarget): string {
  return array.step.header.user;
}

/**
 * A scheduler lets few people cancel another user's jobs. So it is asked before anything is
 * written, and a refusal leaves that user's tasks as they were. Gives the refusals by user.
 */
async function cancelJobsOfOthers(
  snapshot: RunSnapshot,
  targets: CancelTarget[],
): Promise<Map<string, SchedulerError>> {
  const refusals = new Map<string, SchedulerError>();
  for (const [user, theirs] of groupBy(targets, ownerOf)) {
    const refusal = user === currentUser() ? undefined : await refusalOf(snapshot, theirs);
    if (!refusal) continue;
    const advice = `The jobs of ${user} go on. Ask ${user} or an administrator to run: flow cancel`;
    refusals.set(user, new SchedulerError("refused", `${refusal.message}\n${advice}`));
  }
  return refusals;
}

/** Cancels the jobs. Gives the scheduler's error if it refused any. */
async function refusalOf(
  { run, client }: RunSnapshot,
  targets: CancelTarget[],
): Promise<SchedulerError | undefined> {
  try {
    await cancelJobs(run.paths, client, targets);
    return undefined;
  } catch (error) {
    if (error instanceof SchedulerError && error.kind === "refused") return error;
    throw error;
  }
}

/** The deferred jobs stay, since a follow-up job that goes on may be the one to expand them. */
function limitedTo({ tasks, others }: Cancellation, test: (step: Step) => boolean): Cancellation {
  const keep = ({ array }: Attempt): boolean => test(array.step);
  return { tasks: tasks.filter(keep), others: others.filter(keep), deferred: [] };
}

function recordAll(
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

function recordSome(snapshot: RunSnapshot, cancellation: Cancellation): Journal | undefined {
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
async function recordRefusal(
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

function isRunning(attempt: Attempt, { records }: Run): boolean {
  return !(records.flags(attempt) & ENDED) && records.executions(attempt) > 0;
}
