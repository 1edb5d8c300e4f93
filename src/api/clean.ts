import { renameSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { cancelJobs, findStaleJobs } from "../engine/cleanup.js";
import { locate } from "../engine/locate.js";
import { withLock } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { runHealth } from "../engine/run-health.js";
import { neverSubmitted } from "../engine/source.js";
import { type Attempt, RunHistory, type Step } from "../store/history.js";
import { InputError } from "../system/errors.js";
import { listDir } from "../system/files.js";
import type { CleanResult, Listener, Target } from "../types.js";

/** Removes every attempt but each task's latest, or with `all` the whole state. Never an output. */
export async function clean(
  target: Target,
  options: Listener & { all?: boolean } = {},
): Promise<CleanResult> {
  const { paths, run } = await locate(target, true);
  if (!run) throw neverSubmitted(paths.name);
  const all = options.all ?? false;
  return withLock(paths, options, async () => {
    let attempts = 0;
    if (new RunHistory(paths).header) {
      const snapshot = await (await RunMonitor.open(target, options, "frozen")).snapshot({
        query: true,
        outdated: false,
        locked: true,
      });
      const [failure] = snapshot.scene.queue.failures.values();
      if (failure) throw failure;
      const { queued, owed, stalled } = runHealth(snapshot);
      if (queued || (owed && !stalled)) {
        throw new InputError(
          `"${paths.name}" has tasks on their way`,
          "Wait for them with flow wait, or stop them with flow cancel.",
        );
      }
      await cancelJobs(snapshot.scene, findStaleJobs(snapshot.scene, true));
      attempts = all ? countAttempts(snapshot) : removeOld(snapshot);
    }
    if (all) removeState(paths.folder);
    return { pipeline: paths.name, attempts, all };
  });
}

function latestAttempts({ analysis }: RunSnapshot): Attempt[] {
  const { latest, unmatched } = analysis.taskStates.evidence;
  return [...latest, ...unmatched];
}

function countAttempts(snapshot: RunSnapshot): number {
  let count = 0;
  for (const latest of latestAttempts(snapshot)) {
    for (let attempt: Attempt | undefined = latest; attempt; attempt = attempt.previous)
      count += snapshot.scene.records.kept(attempt);
  }
  return count;
}

function removeOld(snapshot: RunSnapshot): number {
  const { history, records } = snapshot.scene;
  const { paths, header } = history;
  const inUse = new Set<Step>();
  let count = 0;
  for (const latest of latestAttempts(snapshot)) {
    inUse.add(latest.array.step);
    for (const log of records.earlierLogs(latest)) {
      rmSync(log);
      count++;
    }
    for (let attempt = latest.previous; attempt; attempt = attempt.previous) {
      if (records.kept(attempt) === 0) continue;
      count += records.kept(attempt);
      records.deleteLogs(attempt);
    }
  }
  // Journals stay: they are small, and speak of other steps too.
  for (const step of history.steps) {
    const kept = [
      "journal.jsonl",
      step.number === header!.frozen.step && "pipeline.json",
      step.number === header!.environment && "environment.sh",
    ];
    const names = listDir(paths.step(step.number)).filter((name) => !kept.includes(name));
    const spent = inUse.has(step)
      ? names.filter((name) => name === "pipeline.json")
      : names.sort((a) => (a === "plan.jsonl" ? -1 : 1));
    const logs = inUse.has(step)
      ? []
      : step.arrays.flatMap((array) =>
          array.logs ? [join(paths.folder, dirname(array.logs))] : [],
        );
    for (const path of [
      ...spent.map((name) => join(paths.step(step.number), name)),
      ...new Set(logs),
    ])
      rmSync(path, { recursive: true, force: true });
  }
  return count;
}

/** Renamed first, so that a kill half way leaves no half of a run. */
function removeState(folder: string): void {
  const doomed = join(dirname(folder), `.removed.${process.pid}`);
  renameSync(folder, doomed);
  rmSync(doomed, { recursive: true, force: true, maxRetries: 5 });
  if (listDir(dirname(folder)).length === 0) rmdirSync(dirname(folder));
}
