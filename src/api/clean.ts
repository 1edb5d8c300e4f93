// `flow clean`: removes old attempts from a run's state, or the whole state. Never an output.
import { renameSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { cancelJobs } from "../engine/cleanup.js";
import { compactedHistory } from "../engine/compaction.js";
import { locate } from "../engine/locate.js";
import { withLockUnlessDiskIsFull } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { forgetEnvironments } from "../engine/privacy.js";
import { neverSubmitted } from "../engine/source.js";
import type { SchedulerProvider } from "../status/queue.js";
import { runHealth } from "../status/run-health.js";
import { findAllJobs } from "../status/stale-jobs.js";
import { removeCompacted } from "../store/compacted-file.js";
import { frozenBaseOf } from "../store/frozen-file.js";
import { RunHistory } from "../store/history.js";
import type { Attempt, Step } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { groupBy } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import { listDir } from "../system/files.js";
import type { CleanResult, Listener, Target } from "../types.js";

/** Keeps each task's latest attempt, unless `all` is set. */
export async function clean(
  target: Target,
  options: Listener & { all?: boolean } = {},
  schedulers?: SchedulerProvider,
): Promise<CleanResult> {
  const { paths, run } = await locate(target, true);
  if (!run) throw neverSubmitted(paths.name);
  const all = options.all ?? false;
  let attempts = 0;

  async function cleanRun(mayRemoveSteps: boolean): Promise<void> {
    if (new RunHistory(paths).header) {
      const monitor = await RunMonitor.open(target, { ...options, pipeline: "frozen", schedulers });
      const snapshot = await monitor.snapshot({ query: true, outdated: false, locked: true });
      refuseUnlessOver(snapshot);
      await cancelJobs(paths, snapshot.client, findAllJobs(snapshot.run, snapshot.queue));
      forgetEnvironments(snapshot.run.history);
      attempts += all ? countAttempts(snapshot) : removeOldAttempts(snapshot);
      if (!all && mayRemoveSteps) {
        removeUnusedFiles(snapshot);
        if (snapshot.run.history.compactedUpTo > 0) await compactedHistory(paths, options);
      }
    }
    if (all) removeState(paths.folder);
  }

  const isFinished = await withLockUnlessDiskIsFull(paths, options, async (isLocked) => {
    await cleanRun(isLocked);
    return isLocked || all;
  });
  // Only old logs were removed. That may have made room for the lock, and for another flow's
  // submit.
  if (!isFinished) await withLockUnlessDiskIsFull(paths, options, () => cleanRun(true));
  return { pipeline: paths.name, attempts, all };
}

function refuseUnlessOver(snapshot: RunSnapshot): void {
  const [error] = snapshot.queue.errors.values();
  if (error) throw error;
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
      rmSync(log);
      count++;
    }
    for (let attempt = latest.previous; attempt; attempt = attempt.previous) {
      const executions = records.keptExecutions(attempt);
      if (executions > 0) records.deleteLogs(attempt);
      count += executions;
    }
  }
  return count;
}

function removeUnusedFiles(snapshot: RunSnapshot): void {
  const { history, paths } = snapshot.run;
  const current = history.header!;
  const inUse = new Set(latestAttempts(snapshot).map(({ array }) => array.step));
  // The report reads the scripts that really ran from their steps' frozen pipelines.
  const frozenInUse = new Set([...inUse].map(({ header }) => header.frozen.step));
  frozenInUse.add(current.frozen.step);
  for (const step of [...frozenInUse]) frozenInUse.add(frozenBaseOf(paths, step) ?? step);
  // A folder of logs is named after its step, with a number added where the step has several.
  const logFolders = groupBy(listDir(paths.logs), (name) => Number.parseInt(name, 10));
  removeCompacted(paths);
  for (const step of history.steps) {
    if (!frozenInUse.has(step.number)) remove(paths.step(step.number, "pipeline.json"));
    remove(paths.step(step.number, "environment.sh"));
    if (inUse.has(step)) continue;
    emptyStep(paths, step);
    for (const name of logFolders.get(step.number) ?? []) remove(join(paths.logs, name));
  }
  // No follow-up job is queued, and the next submit that needs a copy of flow makes one.
  remove(paths.programs);
}

/** The journal stays, because it is small and may have entries about other steps. */
function emptyStep(paths: RunPaths, step: Step): void {
  // A wrapper without its plan would look like damage, so a kill must not leave that.
  remove(paths.step(step.number, "wrapper.sh"));
  remove(paths.step(step.number, "plan-lines"));
  remove(paths.step(step.number, "plan.jsonl"));
  const kept = ["journal.jsonl", "pipeline.json"];
  for (const name of listDir(paths.step(step.number))) {
    if (!kept.includes(name)) remove(join(paths.step(step.number), name));
  }
}

function remove(path: string): void {
  rmSync(path, { recursive: true, force: true });
}

/** The folder is renamed first, so that a kill cannot leave half of a run under its name. */
function removeState(folder: string): void {
  const renamed = join(dirname(folder), `.removed.${process.pid}`);
  renameSync(folder, renamed);
  rmSync(renamed, { recursive: true, force: true, maxRetries: 5 });
  if (listDir(dirname(folder)).length === 0) rmdirSync(dirname(folder));
}
