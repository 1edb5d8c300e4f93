// Reads the history for a command that is to change the run, and compacts it if that is due.
import { setImmediate as letTimersRun } from "node:timers/promises";
import { COMPACTION, compact, isCompactionDue } from "../store/compact.js";
import { RunHistory } from "../store/history.js";
import type { RunPaths } from "../store/paths.js";
import { upgradeState } from "../store/run-file.js";
import { errorCode } from "../system/errors.js";
import type { Listener } from "../types.js";
import { InterruptedError } from "./errors.js";

/** Only the holder of the run's lock may call this. */
export async function compactedHistory(
  paths: RunPaths,
  { onEvent, signal }: Listener,
): Promise<RunHistory> {
  for (;;) {
    const history = new RunHistory(paths, { atMost: COMPACTION.part });
    if (history.isWhole && !isCompactionDue(history)) return history;
    // The lock's heartbeat is a timer, and a long history takes several turns.
    await letTimersRun();
    if (signal?.aborted) throw new InterruptedError("nothing was changed");
    try {
      // An older `flow clean` would remove steps' files, and leave the compacted file as it is.
      upgradeState(paths);
      compact(history);
    } catch (error) {
      if (errorCode(error) === undefined) throw error;
      const message = `could not compact the run's history: ${(error as Error).message}`;
      onEvent?.({ type: "note", message });
      return new RunHistory(paths);
    }
    if (history.isWhole) return new RunHistory(paths);
  }
}
