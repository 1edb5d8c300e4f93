// Lets one flow at a time change a run. That flow first notes whether the folder was moved or copied.
import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { runnerFolder } from "../schedulers/local/files.js";
import { RunHistory } from "../store/history.js";
import { attemptsIn, type JobArray, wasCancelled } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { CLAIMED, ENDED, Records } from "../store/records.js";
import { currentHome, newRunId, type Relocation, readRun, writeRun } from "../store/run-file.js";
import { isDiskFull } from "../system/errors.js";
import { acquire, type Holder, type Lock, STALE_MS } from "../system/lock.js";
import type { Listener } from "../types.js";
import { InterruptedError } from "./errors.js";

/** Waits for the run's lock, and holds it while `work` runs. */
export async function withLock<T>(
  paths: RunPaths,
  { signal, onEvent }: Listener,
  work: (lock: Lock) => Promise<T>,
): Promise<T> {
  function onWait(holder: Holder): void {
    onEvent?.({ type: "note", message: whyWaiting(holder, paths.name) });
  }

  const lock = await acquire(paths.lock, { signal, onWait }).catch((error: unknown) => {
    throw signal?.aborted ? new InterruptedError("nothing was changed") : error;
  });
  try {
    // A flow that was killed while it replaced attempts has left wrappers waiting for its decision.
    rmSync(paths.replacing, { force: true });
    recordHome(paths, { onEvent });
    return await work(lock);
  } finally {
    lock.release();
  }
}

function whyWaiting({ state, file, process }: Holder, name: string): string {
  if (state === "damaged") {
    const wait = `waiting ${STALE_MS / 1000} s in case another flow holds it`;
    return `the lock ${file} is damaged; ${wait}. If none does, delete that file to go on at once`;
  }
  const who = process ? ` (process ${process.pid} on ${process.host})` : "";
  return `waiting for another flow${who} to finish with "${name}"`;
}

/**
 * For the commands that a user needs most when the disk is full, and the lock cannot be written.
 */
export async function withLockUnlessDiskIsFull<T>(
  paths: RunPaths,
  listener: Listener,
  work: (isLocked: boolean) => Promise<T>,
): Promise<T> {
  let hasBegun = false;
  try {
    return await withLock(paths, listener, () => {
      hasBegun = true;
      return work(true);
    });
  } catch (error) {
    if (hasBegun || !isDiskFull(error)) throw error;
    // The lock was free, and for now no other flow can take it either.
    return work(false);
  }
}

/** Only the holder of the run's lock may call this. */
export function recordHome(paths: RunPaths, { onEvent }: Listener): void {
  const run = readRun(paths);
  if (!run) return;
  const { home, relocation } = run;
  if (!relocation && home?.inode === currentHome(paths).inode) return;
  // The local runner that these files name works for the old folder.
  if (relocation) rmSync(runnerFolder(paths.folder), { recursive: true, force: true });
  if (relocation?.kind === "moved") revokeUnstarted(paths);
  // State that never recorded its folder may be a copy. A new id is safe once no job uses the old.
  const id = home || mayHaveJobs(paths) ? run.id : newRunId();
  writeRun(paths, { ...run, id });
  if (relocation) onEvent?.({ type: "note", message: describeRelocation(relocation) });
}

export function describeRelocation({ kind, from }: Relocation): string {
  const workdir = dirname(dirname(from));
  return kind === "moved"
    ? `this folder was moved from ${workdir}, so jobs that were queued there cannot start`
    : `this folder was copied from ${workdir}, ` +
        `and is a run of its own with none of the original's jobs`;
}

/** These attempts' jobs would look for the wrapper at the old path. Revoked, they are due again. */
function revokeUnstarted(paths: RunPaths): void {
  const records = new Records(paths);
  for (const attempt of openArrays(paths).flatMap(attemptsIn)) {
    if (wasCancelled(attempt) || records.flags(attempt) & (CLAIMED | ENDED)) continue;
    records.revoke(attempt);
  }
}

function mayHaveJobs(paths: RunPaths): boolean {
  const records = new Records(paths);
  return openArrays(paths).some((array) => !records.allHave(array, ENDED));
}

function openArrays(paths: RunPaths): JobArray[] {
  const arrays = [...new RunHistory(paths).byToken.values()];
  return arrays.filter(({ submitAttempted, leftQueue }) => submitAttempted && !leftQueue);
}
