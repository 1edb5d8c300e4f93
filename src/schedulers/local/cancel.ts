import { randomUUID } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SchedulerError } from "../../system/errors.js";
import { writeAtomically } from "../../system/files.js";
import type { SubmissionRef } from "../scheduler.js";
import { appendExitLog, stepFolder } from "../shared/exit-log.js";
import { type CancelRequest, runnerFolder } from "./files.js";
import { type LocalQueue, liveRunner, readQueue } from "./queue.js";
import { GRACE_MS, readSessions, signalSession } from "./sessions.js";

/** Long enough for NFS to show the request to a runner on another host, and its answer to this one. */
const PATIENCE_MS = 130_000;

/** Returns once the targets have ended. A live runner is asked to do it; what a dead one left is stopped from here. */
export async function cancel(
  stateFolder: string,
  targets: (SubmissionRef & CancelRequest)[],
): Promise<void> {
  const isChosen = chooser(targets);
  const isLive = ({ entries }: LocalQueue): boolean =>
    entries.some(({ token, elements }) => elements.some(([from, to]) => isChosen(token, from, to)));
  const request = join(runnerFolder(stateFolder), `cancel-${randomUUID()}.json`);
  if (!isLive(readQueue(stateFolder, targets))) return;
  if (liveRunner(stateFolder)) {
    writeAtomically(
      request,
      `${JSON.stringify(targets.map(({ token, elements }) => ({ token, elements })))}\n`,
    );
  }
  for (const began = Date.now(); ; await sleep(Math.min(30 + (Date.now() - began) / 10, 1000))) {
    const runner = liveRunner(stateFolder);
    if (!runner || !existsSync(request)) {
      const { orphans } = readQueue(stateFolder, targets);
      const chosen = orphans.filter(({ token, element }) => isChosen(token, element, element));
      await stopOrphans(stateFolder, chosen);
      if (!isLive(readQueue(stateFolder, targets))) return rmSync(request, { force: true });
    }
    if (runner && Date.now() - began > PATIENCE_MS) {
      const who = `the local runner (process ${runner.pid} on ${runner.host})`;
      throw new SchedulerError(
        "unreachable",
        `${who} was asked to cancel, and has not done so yet`,
      );
    }
  }
}

/** Whether any of a range of elements is among the targets. */
function chooser(targets: CancelRequest[]): (token: string, from: number, to: number) => boolean {
  const whole = new Set(targets.filter(({ elements }) => !elements).map(({ token }) => token));
  const named = new Set(
    targets.flatMap(({ token, elements = [] }) => elements.map((one) => `${token} ${one}`)),
  );
  return (token, from, to) => {
    for (let element = from; element <= to; element++) {
      if (whole.has(token) || named.has(`${token} ${element}`)) return true;
    }
    return false;
  };
}

async function stopOrphans(stateFolder: string, orphans: LocalQueue["orphans"]): Promise<void> {
  const began = Date.now();
  let left = orphans.map(({ wrapper }) => wrapper.pid);
  for (let round = 0; left.length > 0 && Date.now() - began < 2 * GRACE_MS; round++) {
    const sessions = readSessions();
    left = left.filter((leader) => sessions.has(leader));
    if (round === 0 || Date.now() - began > GRACE_MS) {
      for (const leader of left)
        signalSession(leader, sessions.get(leader)!, round === 0 ? "SIGTERM" : "SIGKILL");
    }
    await sleep(50);
  }
  for (const { token, element } of orphans) {
    appendExitLog(stepFolder(stateFolder, token), [{ token, element, cause: "cancelled" }]);
  }
}
