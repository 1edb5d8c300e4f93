// `flow cancel`. The wrappers are told before the scheduler is, so that cancelling a parent cannot
// start its children.
import { cancelJobs } from "../engine/cleanup.js";
import { withLockUnlessDiskIsFull } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { isRunning, recordAll, recordRefusal, recordSome } from "../engine/record-cancellation.js";
import { type Cancellation, cancellationOfAll, cancellationOfSome } from "../plan/cancellation.js";
import { currentUser, OtherClusterError, type SchedulerProvider } from "../status/queue.js";
import { type CancelTarget, findAllJobs, findStaleJobs } from "../status/stale-jobs.js";
import type { Journal } from "../store/journal.js";
import { type Attempt, elementOf, type Step, taskIdOf } from "../store/model.js";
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

    const targets = findTargets();
    const own = targets.filter((each) => ownerOf(each) === currentUser());
    const ownRefusal = await refusalOf(snapshot, own);
    if (ownRefusal && journal) await recordRefusal(snapshot, journal, cancellation);
    const refusal = ownRefusal ?? [...refusals.values()][0];
    if (refusal) throw refusal;

    for (const attempt of leftRunning(snapshot, cancellation.tasks, targets)) {
      note(`${taskIdOf(attempt)} is left to end by itself, since the rest of its pack goes on`);
    }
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

/** The wrapper of format 1 cannot stop one task, so that goes on if its pack has other work. */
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
    if (array.pack === 1 || array.allocation) return false;
    if (queue.stateOf(attempt) !== "running") return false;
    const isStopped = stopped.has(array) && (stopped.get(array)?.has(elementOf(attempt)) ?? true);
    return !isStopped && isRunning(attempt, run);
  });
}
