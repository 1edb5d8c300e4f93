// Lets one flow at a time change a run.
import { rmSync } from "node:fs";
import type { RunPaths } from "../store/paths.js";
import { isDiskFull } from "../system/errors.js";
import { acquire, type Holder, type Lock, STALE_MS } from "../system/lock.js";
import type { Listener } from "../types.js";
import { InterruptedError } from "./errors.js";
import { recordHome } from "./home.js";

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
