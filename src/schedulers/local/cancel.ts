// Cancels elements on this machine. A live runner is asked to do it. Elements that a dead runner
// left running are stopped directly.
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDiskFull, SchedulerError } from "../../system/errors.js";
import { unlessDiskIsFull, writeAtomically } from "../../system/files.js";
import { existsNow } from "../../system/shared-files.js";
import type { SubmissionRef } from "../scheduler.js";
import { appendExitLog, stepFolder } from "../shared/exit-log.js";
import { type CancelRequest, isOwnFile, runnerFile, runnerFolder } from "./files.js";
import { type LocalQueue, liveRunner, readQueue } from "./queue.js";
import { GRACE_MS, readSessions, signalSession } from "./sessions.js";

/** NFS may take a minute to show a request to another host, and another to show the answer. */
const TIMEOUT_MS = 130_000;

/** Returns once the targets have ended. Throws SchedulerError if the runner is too slow. */
export async function cancel(
  stateFolder: string,
  targets: (SubmissionRef & CancelRequest)[],
): Promise<void> {
  const isTarget = targetMatcher(targets);
  const holdsTargets = ({ entries }: LocalQueue): boolean =>
    entries.some(({ token, elements }) => elements.some(([from, to]) => isTarget(token, from, to)));
  const requestFile = join(runnerFolder(stateFolder), `cancel-${randomUUID()}.json`);
  if (!holdsTargets(readQueue(stateFolder, targets))) return;
  if (liveRunner(stateFolder)) askRunner(stateFolder, requestFile, targets);
  const began = Date.now();
  while (true) {
    const runner = liveRunner(stateFolder);
    if (!runner || !existsNow(requestFile)) {
      const { orphans } = readQueue(stateFolder, targets);
      const orphanedTargets = orphans.filter(({ token, element }) =>
        isTarget(token, element, element),
      );
      await stopOrphans(stateFolder, orphanedTargets);
      if (!holdsTargets(readQueue(stateFolder, targets)))
        return rmSync(requestFile, { force: true });
    }
    if (runner && Date.now() - began > TIMEOUT_MS) {
      const who = `the local runner (process ${runner.pid} on ${runner.host})`;
      throw new SchedulerError(
        "unreachable",
        `${who} was asked to cancel, and has not done so yet`,
      );
    }
    await sleep(Math.min(30 + (Date.now() - began) / 10, 1000));
  }
}

/** On a full disk the runner can be told nothing, and could record nothing, so it is killed. */
function askRunner(stateFolder: string, requestFile: string, targets: CancelRequest[]): void {
  if (process.getuid?.() !== 0 && !isOwnFile(runnerFile(runnerFolder(stateFolder)))) {
    throw new SchedulerError("refused", "the local runner is another user's");
  }
  const requests = targets.map(({ token, elements }) => ({ token, elements }));
  try {
    writeAtomically(requestFile, `${JSON.stringify(requests)}\n`);
  } catch (error) {
    const runner = liveRunner(stateFolder);
    if (!isDiskFull(error) || runner?.host !== hostname()) throw error;
    process.kill(runner.pid, "SIGKILL");
  }
}

/** Returns a function that tells whether any element in a range is among the targets. */
function targetMatcher(
  targets: CancelRequest[],
): (token: string, from: number, to: number) => boolean {
  const wholeArrays = new Set(
    targets.filter(({ elements }) => !elements).map(({ token }) => token),
  );
  const singleElements = new Set(
    targets.flatMap(({ token, elements = [] }) => elements.map((element) => `${token} ${element}`)),
  );
  return (token, from, to) => {
    for (let element = from; element <= to; element++) {
      if (wholeArrays.has(token) || singleElements.has(`${token} ${element}`)) return true;
    }
    return false;
  };
}

/** Sends SIGTERM, then SIGKILL after the grace period, and records the elements as cancelled. */
async function stopOrphans(stateFolder: string, orphans: LocalQueue["orphans"]): Promise<void> {
  const began = Date.now();
  let remaining = orphans.map(({ wrapper }) => wrapper.pid);
  for (let round = 0; remaining.length > 0 && Date.now() - began < 2 * GRACE_MS; round++) {
    const sessions = readSessions();
    remaining = remaining.filter((leader) => sessions.has(leader));
    if (round === 0 || Date.now() - began > GRACE_MS) {
      for (const leader of remaining)
        signalSession(leader, sessions.get(leader)!, round === 0 ? "SIGTERM" : "SIGKILL");
    }
    await sleep(50);
  }
  for (const { token, element } of orphans) {
    const folder = stepFolder(stateFolder, token);
    unlessDiskIsFull(() => appendExitLog(folder, [{ token, element, cause: "cancelled" }]));
  }
}
