// Tells the wrappers how to start the early follow-up job. Their side is in
// wrapper/early-follow-up.sh.
//
// A wrapper first leaves a mark, the file `retry-due`, and then looks for the command in the file
// `early-follow-up`. flow first writes the command, and then looks for the mark. So at least one of
// the two runs the command, whichever comes first.
import { rmSync } from "node:fs";
import type { Plan } from "../plan/plan.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import type { RunPaths } from "../store/paths.js";
import { writeAtomically } from "../system/files.js";
import { run } from "../system/process.js";
import { commandLine } from "../system/quote.js";
import { existsNow } from "../system/shared-files.js";
import type { JobIds } from "./submit-arrays.js";

/** Call it before the queue is read: the failures that left this mark are about to be seen. */
export function clearRetryMark(paths: RunPaths): void {
  if (existsNow(paths.retryMark)) rmSync(paths.retryMark, { force: true });
}

/** If the command fails, the retries are left to the follow-up jobs that wait for whole arrays. */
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
