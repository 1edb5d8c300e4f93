// `flow clean`: removes old attempts from a run's state, or the whole state. It moves an output, or
// deletes a file that was set aside, only if a flag asks for just that.
import { rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { analyze } from "../engine/analyze.js";
import { cancelJobs, removeState, sparedTest } from "../engine/cleanup.js";
import { compactedHistory } from "../engine/compaction.js";
import { locate, type ResolvedTarget } from "../engine/locate.js";
import { withLock, withLockUnlessDiskIsFull } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { forgetEnvironments } from "../engine/privacy.js";
import { currentSet } from "../engine/remembered.js";
import { neverSubmitted, PipelineSource } from "../engine/source.js";
import { outputHistory, removeTree, unlessInUse } from "../files/ownership.js";
import { deleteAllSetAside, forgetTasks, setAside, setAsideAmount } from "../files/set-aside.js";
import { leftoversToMove } from "../rerun/leftovers.js";
import { runHealth } from "../status/health.js";
import type { SchedulerProvider } from "../status/queue.js";
import { findAllJobs } from "../status/stale-jobs.js";
import { removeCompacted } from "../store/compacted-file.js";
import { addConfirmed } from "../store/confirmed.js";
import { frozenBaseOf } from "../store/frozen-file.js";
import { RunHistory } from "../store/history.js";
import type { Attempt, Step } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { Records } from "../store/records.js";
import { groupBy } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import { listDir } from "../system/files.js";
import type { CleanResult, Listener, SubmitOptions, Target } from "../types.js";

export interface CleanOptions extends Listener, Pick<SubmitOptions, "set" | "unset"> {
  /** Remove the whole state, so that every task is new. */
  all?: boolean;
  /** Set aside the outputs that no done task stands behind. `set` and `unset` are for this. */
  leftovers?: boolean;
  /** Delete all that is set aside. */
  setAside?: boolean;
}

/** With no flag, it keeps each task's latest attempt and the one that made its outputs. */
export async function clean(
  target: Target,
  options: CleanOptions = {},
  schedulers?: SchedulerProvider,
): Promise<CleanResult> {
  const resolved = await locate(target, true);
  const { paths, run } = resolved;
  const all = options.all ?? false;
  // Set-aside files outlast the state.
  if (!run && (!options.setAside || options.leftovers)) throw neverSubmitted(paths.name);
  const removesLogs = all || !(options.leftovers || options.setAside);
  const result: Omit<CleanResult, "setAside"> = {
    pipeline: paths.name,
    attempts: 0,
    all,
    leftovers: [],
    deleted: { files: 0, bytes: 0 },
  };

  async function lookAtRun(): Promise<RunSnapshot> {
    const monitor = await RunMonitor.open(target, { ...options, pipeline: "frozen", schedulers });
    const snapshot = await monitor.snapshot({ query: true, outdated: false, locked: true });
    const [error] = snapshot.queue.errors.values();
    if (error) throw error;
    if (removesLogs || options.setAside) refuseUnlessOver(snapshot);
    return snapshot;
  }

  async function cleanRun(mayRemoveSteps: boolean): Promise<void> {
    const snapshot = run && new RunHistory(paths).header && (await lookAtRun());
    if (options.setAside) {
      const { files, bytes } = setAsideAmount(paths);
      deleteAllSetAside(paths);
      result.deleted = { files: result.deleted.files + files, bytes: result.deleted.bytes + bytes };
    }
    if (snapshot && removesLogs) {
      if (mayRemoveSteps) addConfirmed(paths, snapshot.confirmed);
      await cancelJobs(paths, snapshot.client, findAllJobs(snapshot.run, snapshot.queue));
      forgetEnvironments(snapshot.run.history);
      result.attempts += all ? countAttempts(snapshot) : removeOldAttempts(snapshot);
      if (!all && mayRemoveSteps) {
        removeUnusedFiles(snapshot);
        if (snapshot.run.history.compactedUpTo > 0) await compactedHistory(paths, options);
      }
    }
    if (all) forgetTasks(paths);
    if (all && run) removeState(paths);
  }

  if (options.leftovers) {
    result.leftovers = await withLock(paths, options, async () =>
      setAsideLeftovers(resolved, await lookAtRun(), options),
    );
  }
  if (!run) {
    await cleanRun(false);
    unlessInUse(() => rmdirSync(dirname(paths.folder)));
  } else if (removesLogs || options.setAside) {
    const isFinished = await withLockUnlessDiskIsFull(paths, options, async (isLocked) => {
      await cleanRun(isLocked);
      return isLocked || all || !removesLogs;
    });
    // Only old logs were removed. That may have made room for the lock, and for another flow's
    // submit.
    if (!isFinished) await withLockUnlessDiskIsFull(paths, options, () => cleanRun(true));
  }
  return { ...result, setAside: setAsideAmount(paths) };
}

/** The pipeline is taken as it is now, since the submit that met the leftovers was refused. */
async function setAsideLeftovers(
  target: ResolvedTarget,
  { run, client, queue, source: frozen }: RunSnapshot,
  options: CleanOptions,
): Promise<CleanResult["leftovers"]> {
  const hasFile = target.loaded.pipeline !== undefined || target.file !== undefined;
  const source = hasFile ? PipelineSource.current(target, frozen.site, false) : frozen;
  source.useFilesOf(run.history);
  const params = { set: await currentSet(source, run.history, options), salt: target.run!.salt };
  const analysis = await analyze(run, { source, params, client, queue });
  await analysis.leftovers.load();
  return leftoversToMove(analysis, analysis.leftovers).flatMap((move) => setAside(run.paths, move));
}

function refuseUnlessOver(snapshot: RunSnapshot): void {
  const { atRest, stalled, anyInQueue } = runHealth(snapshot);
  if (atRest || (stalled && !anyInQueue)) return;
  throw new InputError(
    `"${snapshot.run.paths.name}" has tasks that are queued or running`,
    "Wait for them with flow wait, or stop them with flow cancel.",
  );
}

function latestAttempts({ latest, unmatched }: RunSnapshot): Attempt[] {
  return [...latest, ...unmatched];
}

function countAttempts(snapshot: RunSnapshot): number {
  let count = 0;
  for (const latest of latestAttempts(snapshot)) {
    for (let attempt: Attempt | undefined = latest; attempt; attempt = attempt.previous) {
      count += snapshot.run.records.keptExecutions(attempt);
    }
  }
  return count;
}

/** Gives the number of executions whose logs were removed. */
function removeOldAttempts(snapshot: RunSnapshot): number {
  const { records } = snapshot.run;
  let count = 0;
  for (const latest of latestAttempts(snapshot)) {
    for (const log of records.earlierLogs(latest)) {
      removeTree(log);
      count++;
    }
    const isSpared = sparedTest(latest, records);
    for (let attempt = latest.previous; attempt; attempt = attempt.previous) {
      const executions = isSpared(attempt) ? 0 : records.keptExecutions(attempt);
      if (executions > 0) records.deleteLogs(attempt);
      count += executions;
    }
  }
  return count;
}

function removeUnusedFiles(snapshot: RunSnapshot): void {
  const { history, paths } = snapshot.run;
  const current = history.header!;
  const attempts = latestAttempts(snapshot).flatMap((latest): Attempt[] => [
    latest,
    ...Object.values(outputHistory(latest, snapshot.run.records)),
  ]);
  const inUse = new Set(attempts.map(({ array }) => array.step));
  // The report reads the scripts that really ran from their steps' frozen pipelines.
  const frozenInUse = new Set([...inUse].map(({ header }) => header.frozen.step));
  frozenInUse.add(current.frozen.step);
  for (const step of [...frozenInUse]) frozenInUse.add(frozenBaseOf(paths, step) ?? step);
  // A folder of logs is named after its step, with a number added where the step has several.
  const logFolders = groupBy(listDir(paths.logs), (name) => Number.parseInt(name, 10));
  removeCompacted(paths);
  for (const step of history.steps) {
    if (!frozenInUse.has(step.number)) removeTree(paths.step(step.number, "pipeline.json"));
    removeTree(paths.step(step.number, "environment.sh"));
    if (inUse.has(step)) continue;
    emptyStep(paths, step);
    for (const name of logFolders.get(step.number) ?? []) removeTree(join(paths.logs, name));
  }
  new Records(paths).deleteUnusedStamps(() => history.arrays);
  // No follow-up job is queued, and the next submit that needs a copy of flow makes one.
  removeTree(paths.programs);
}

/** The journal stays, because it is small and may have entries about other steps. */
function emptyStep(paths: RunPaths, step: Step): void {
  // A wrapper without its plan would look like damage, so a kill must not leave that.
  removeTree(paths.step(step.number, "wrapper.sh"));
  removeTree(paths.step(step.number, "plan-lines"));
  removeTree(paths.step(step.number, "plan.jsonl"));
  const kept = ["journal.jsonl", "pipeline.json"];
  for (const name of listDir(paths.step(step.number))) {
    if (!kept.includes(name)) removeTree(join(paths.step(step.number), name));
  }
}
