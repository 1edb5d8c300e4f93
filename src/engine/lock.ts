import type { RunPaths } from "../store/paths.js";
import { FlowError } from "../system/errors.js";
import { acquire, type Lock } from "../system/lock.js";
import type { Listener } from "../types.js";

/** Runs `work` as the only flow that may change this run. */
export async function withLock<T>(
  paths: RunPaths,
  { signal, onEvent }: Listener,
  work: (lock: Lock) => Promise<T>,
): Promise<T> {
  const lock = await acquire(paths.lock, {
    signal,
    onWait(holder) {
      const who = holder ? ` (process ${holder.pid} on ${holder.host})` : "";
      onEvent?.({
        type: "note",
        message: `waiting for another flow${who} to finish with "${paths.name}"`,
      });
    },
  }).catch((error: unknown) => {
    throw signal?.aborted ? new FlowError("interrupted: nothing was changed", 130) : error;
  });
  try {
    return await work(lock);
  } finally {
    lock.release();
  }
}
