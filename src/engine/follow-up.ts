// What a follow-up job needs besides a reconcile: a copy of flow to run, and a way to be started
// early. api/follow-up.ts is the job's own program.
import { createHash } from "node:crypto";
import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { distFolder } from "../home.js";
import type { Site } from "../pipeline/model.js";
import type { Plan } from "../plan/plan.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import type { RunPaths } from "../store/paths.js";
import { makeFolders, writeAtomically } from "../system/files.js";
import { run } from "../system/process.js";
import { commandLine } from "../system/quote.js";
import { existsNow } from "../system/shared-files.js";
import type { JobIds } from "./submit-arrays.js";

/**
 * Copies flow into the run's state, where the compute nodes can see it and no upgrade changes it.
 * Gives the script of a follow-up job, to which the job's token must be added.
 */
export function installFollowUp(paths: RunPaths, site: Site): string {
  const node = site.followUp.node ?? process.execPath;
  return `exec ${commandLine([node, installProgram(paths), paths.workdir, paths.name])}`;
}

/** Gives the path of follow-up.js in the copy. */
export function installProgram(paths: RunPaths): string {
  const files = readdirSync(distFolder).filter((name) => name.endsWith(".js"));
  // The bundle's chunks are named after their contents, so names and entry points stand for it all.
  const version = createHash("sha256").update(files.sort().join());
  for (const entry of ["follow-up.js", "runner.js"]) {
    version.update(readFileSync(join(distFolder, entry)));
  }
  const copy = join(paths.programs, version.digest("hex").slice(0, 12));
  if (!existsNow(copy)) {
    const draft = `${copy}.draft`;
    // A killed flow may have left a draft, whose files only their maker could write over.
    rmSync(draft, { recursive: true, force: true });
    makeFolders(join(draft, "dist"));
    for (const name of files) copyFileSync(join(distFolder, name), join(draft, "dist", name));
    writeFileSync(join(draft, "package.json"), '{ "type": "module" }\n');
    renameSync(draft, copy);
  }
  return join(copy, "dist", "follow-up.js");
}

/** Call it before the queue is read: the failures that left this mark are about to be seen. */
export function clearRetryMark(paths: RunPaths): void {
  if (existsNow(paths.retryMark)) rmSync(paths.retryMark, { force: true });
}

/**
 * Tells the wrappers how to start the early follow-up job. A wrapper first leaves a mark, the file
 * `retry-due`, and then looks for the command (wrapper/retry.sh). flow first writes the command,
 * and then looks for the mark. So at least one of the two runs it, whichever comes first. If the
 * command fails, the retries are left to the follow-up jobs that wait for whole arrays.
 */
export async function announceEarlyFollowUp(
  paths: RunPaths,
  scheduler: Scheduler,
  plan: Plan,
  jobIds: JobIds,
): Promise<void> {
  const early = plan.submissions.find(({ array }) => array.startsOnFailureOf);
  if (!early) return;
  const { token, size } = early.submission;
  const command = scheduler.startNowCommand!({ token, size, id: jobIds.get(early.array)! });
  writeAtomically(paths.earlyFollowUp, `${commandLine(command)}\n`);
  if (existsNow(paths.retryMark)) await run(command);
}
