// Raises the format of a run's state. Each format so far only adds to the one before, so no file
// is rewritten. The higher number keeps an older flow from acting on what it does not understand.
import { join, relative } from "node:path";
import { FORMAT } from "../store/format.js";
import type { RunPaths } from "../store/paths.js";
import { readRun, writeRun } from "../store/run-file.js";
import { listDir, writeAtomically } from "../system/files.js";
import { installProgram } from "./follow-up-program.js";

/** Call this with the lock held, before a step is written. If flow is killed, it is done again. */
export function upgradeState(paths: RunPaths): void {
  const run = readRun(paths)!;
  if (run.format === FORMAT) return;
  forwardOldFollowUps(paths);
  writeRun(paths, { ...run, format: FORMAT });
}

/** A queued follow-up job runs the copy of flow that submitted it, which refuses the new format. */
function forwardOldFollowUps(paths: RunPaths): void {
  const copies = listDir(paths.programs).filter((name) => !name.endsWith(".draft"));
  if (copies.length === 0) return;
  const current = installProgram(paths);
  for (const copy of copies) {
    const folder = join(paths.programs, copy, "dist");
    const program = join(folder, "follow-up.js");
    if (program !== current) writeAtomically(program, `import "${relative(folder, current)}";\n`);
  }
}
