import { renameSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Attempt, Ledger, type Step } from "../store/history.js";
import { InputError } from "../system/errors.js";
import { list } from "../system/files.js";
import { locate } from "../engine/locate.js";
import { withLock } from "../engine/lock.js";
import { neverSubmitted } from "../engine/source.js";
import { clearAway, deadWood } from "../engine/cleanup.js";
import type { CleanResult, Listener, Target } from "../types.js";
import { prospectOf } from "../engine/run-health.js";
import { type View, Viewer } from "../engine/monitor.js";

/** Removes every attempt but each task's latest, or with `all` the whole state. Never an output. */
export async function clean(target: Target, options: Listener & { all?: boolean } = {}): Promise<CleanResult> {
  const { layout, run } = await locate(target, true);
  if (!run) throw neverSubmitted(layout.name);
  const all = options.all ?? false;
  return withLock(layout, options, async () => {
    let attempts = 0;
    if (new Ledger(layout).header) {
      const view = await (await Viewer.open(target, options, "frozen")).view({
        query: true,
        outdated: false,
        locked: true,
      });
      const [failure] = view.scene.observer.failures.values();
      if (failure) throw failure;
      const { queued, owed, stalled } = prospectOf(view);
      if (queued || (owed && !stalled)) {
        throw new InputError(
          `"${layout.name}" has tasks on their way`,
          "Wait for them with flow wait, or stop them with flow cancel.",
        );
      }
      await clearAway(view.scene, deadWood(view.scene, true));
      attempts = all ? countAttempts(view) : removeOld(view);
    }
    if (all) removeState(layout.folder);
    return { pipeline: layout.name, attempts, all };
  });
}

function latestAttempts({ assessment }: View): Attempt[] {
  const { latest, others } = assessment.survey.evidence;
  return [...latest, ...others];
}

function countAttempts(view: View): number {
  let count = 0;
  for (const latest of latestAttempts(view)) {
    for (let attempt: Attempt | undefined = latest; attempt; attempt = attempt.previous)
      count += view.scene.records.kept(attempt);
  }
  return count;
}

function removeOld(view: View): number {
  const { ledger, records } = view.scene;
  const { layout, header } = ledger;
  const inUse = new Set<Step>();
  let count = 0;
  for (const latest of latestAttempts(view)) {
    inUse.add(latest.batch.step);
    for (const log of records.earlierLogs(latest)) {
      rmSync(log);
      count++;
    }
    for (let attempt = latest.previous; attempt; attempt = attempt.previous) {
      if (records.kept(attempt) === 0) continue;
      count += records.kept(attempt);
      records.discard(attempt);
    }
  }
  // Journals stay: they are small, and speak of other steps too.
  for (const step of ledger.steps) {
    const kept = [
      "journal.jsonl",
      step.number === header!.frozen.step && "pipeline.json",
      step.number === header!.environment && "environment.sh",
    ];
    const names = list(layout.step(step.number)).filter((name) => !kept.includes(name));
    const spent = inUse.has(step)
      ? names.filter((name) => name === "pipeline.json")
      : names.sort((a) => (a === "plan.jsonl" ? -1 : 1));
    const logs = inUse.has(step)
      ? []
      : step.batches.flatMap((batch) => (batch.logs ? [join(layout.folder, dirname(batch.logs))] : []));
    for (const path of [...spent.map((name) => join(layout.step(step.number), name)), ...new Set(logs)])
      rmSync(path, { recursive: true, force: true });
  }
  return count;
}

/** Renamed first, so that a kill half way leaves no half of a run. */
function removeState(folder: string): void {
  const doomed = join(dirname(folder), `.removed.${process.pid}`);
  renameSync(folder, doomed);
  rmSync(doomed, { recursive: true, force: true, maxRetries: 5 });
  if (list(dirname(folder)).length === 0) rmdirSync(dirname(folder));
}
