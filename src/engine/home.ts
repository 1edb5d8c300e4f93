// Brings a run's record of its own folder up to date, before a command changes anything else.
import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { runnerFolder } from "../schedulers/local/files.js";
import { RunHistory } from "../store/history.js";
import { currentHome, type Relocation } from "../store/home.js";
import { attemptsIn, type JobArray, wasCancelled } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { CLAIMED, ENDED, Records } from "../store/records.js";
import { newRunId, readRun, writeRun } from "../store/run-file.js";
import type { Listener } from "../types.js";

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
