// Lets one flow at a time change a run.
import { rmSync } from "node:fs";
import type { RunPaths } from "../store/paths.js";
import { acquire, type Lock } from "../system/lock.js";
import type { ProcessId } from "../system/process.js";
import type { Listener } from "../types.js";
import { InterruptedError } from "./errors.js";

/** Waits for the run's lock, and holds it while `work` runs. */
export async function withLock<T>(
  paths: RunPaths,
  { signal, onEvent }: Listener,
  work: (lock: Lock) => Promise<T>,
): Promise<T> {
  function onWait(holder: ProcessId | undefined): void {
    const who = holder ? ` (process ${holder.pid} on ${holder.host})` : "";
    const message = `waiting for another flow${who} to finish with "${paths.name}"`;
    onEvent?.({ type: "note", message });
  }

  const lock = await acquire(paths.lock, { signal, onWait }).catch((error: unknown) => {
    throw signal?.aborted ? new InterruptedError("nothing was changed") : error;
  });
  try {
    // A flow that was killed while it replaced attempts has left wrappers waiting for its decision.
    rmSync(paths.replacing, { force: true });
    return await work(lock);
  } finally {
    lock.release();
  }
}
