// Removes what is no longer wanted: stale jobs from the queue, old attempts' logs, a run's state.
import { renameSync, rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { outputHistory, removeTree, unlessInUse } from "../files/ownership.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { submissionRef } from "../schedulers/submission.js";
import type { QueueClient } from "../status/queue.js";
import type { CancelTarget } from "../status/stale-jobs.js";
import { stopWrappers } from "../store/journal.js";
import { type Attempt, attemptNumberOf, slotOf } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import type { Records } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { listDir, unlessDiskIsFull } from "../system/files.js";

const ATTEMPTS_KEPT = 5;

/** Cancels in the order given, with one call to each scheduler. */
export async function cancelJobs(
  paths: RunPaths,
  client: QueueClient,
  targets: CancelTarget[],
): Promise<void> {
  // Cancelling a parent can start its children, and those of a rolled-back step must run nothing.
  for (const step of new Set(targets.map(({ array }) => array.step))) {
    if (step.rolledBack) unlessDiskIsFull(() => stopWrappers(paths, step.number));
  }
  const byScheduler = new Map<Scheduler, Parameters<Scheduler["cancel"]>[0]>();
  for (const { array, id, elements } of targets) {
    addTo(byScheduler, await client.schedulerOf(array), { ...submissionRef(array, id), elements });
  }
  for (const [scheduler, own] of byScheduler) await scheduler.cancel(own);
}

/** `superseded` has just been given a successor, so its task may have too many attempts' logs. */
export function deleteOldLogs(superseded: Attempt, records: Records): void {
  const oldestKept = records.nextAttemptNumber(superseded) - ATTEMPTS_KEPT + 1;
  if (oldestKept <= 1) return;
  const isSpared = sparedTest(superseded, records);
  for (let attempt: Attempt | undefined = superseded; attempt; attempt = attempt.previous) {
    const executions = records.keptExecutions(attempt);
    if (
      executions > 0 &&
      attemptNumberOf(attempt) + executions <= oldestKept &&
      !isSpared(attempt)
    ) {
      records.deleteLogs(attempt);
    }
  }
}

/** The claims that say whose the files at a task's outputs are must stay, however old they are. */
export function sparedTest(latest: Attempt, records: Records): (attempt: Attempt) => boolean {
  const spared = Object.values(outputHistory(latest, records)) as Attempt[];
  return (attempt) =>
    spared.some(
      (each) => each.array.step === attempt.array.step && slotOf(each) === slotOf(attempt),
    );
}

/** The folder is renamed first, so that a kill cannot leave half of a run under its name. */
export function removeState({ folder }: RunPaths): void {
  const top = dirname(folder);
  renameSync(folder, join(top, `.removed.${process.pid}.${Date.now()}`));
  // An earlier removal may have been killed, or have met a file that NFS kept open.
  for (const name of listDir(top).filter((each) => each.startsWith(".removed."))) {
    removeTree(join(top, name, "run.json"));
    removeTree(join(top, name));
  }
  unlessInUse(() => rmdirSync(top));
}
