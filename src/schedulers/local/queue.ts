// The local scheduler's queue, as a command sees it: which elements are queued or running, and how
// they are cancelled. A live runner is asked to cancel, and what a dead one left is stopped directly.
import { randomUUID } from "node:crypto";
import { rmSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDiskFull, SchedulerError } from "../../system/errors.js";
import { unlessDiskIsFull, writeAtomically } from "../../system/files.js";
import type { ProcessId } from "../../system/process.js";
import { existsNow } from "../../system/shared-files.js";
import type { QueueEntry, SubmissionRef } from "../scheduler.js";
import { appendExitLog, byStep, liveEntries, readExitLog, stepFolder } from "../shared/exit-log.js";
import {
  type CancelRequest,
  isOwnFile,
  isSameProcess,
  type RunnerId,
  readRunner,
  readUnfinished,
  runnerFile,
  runnerFolder,
  type StartedElement,
} from "./files.js";
import { GRACE_MS, isRunning, readSessions, signalSession } from "./sessions.js";

/**
 * A runner on another host counts as alive for this long after its last heartbeat. The margin is
 * wide because the hosts' clocks may differ.
 */
const STALE_MS = 300_000;

export interface LocalQueue {
  entries: QueueEntry[];
  /** These elements are still running on this host, although their runner is dead. */
  orphans: (StartedElement & { wrapper: ProcessId })[];
}

/** Returns the runner that takes new steps, if it is alive. */
export function liveRunner(stateFolder: string): RunnerId | undefined {
  const runner = readRunner(runnerFolder(stateFolder));
  if (!runner) return undefined;
  if (runner.host === hostname()) return isRunning(runner) ? runner : undefined;
  const lastHeartbeat =
    statSync(runnerFile(runnerFolder(stateFolder)), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - lastHeartbeat < STALE_MS ? runner : undefined;
}

/** Throws SchedulerError if unfinished elements belong to a host that has no live runner. */
export function readQueue(stateFolder: string, open: SubmissionRef[]): LocalQueue {
  const queue: LocalQueue = { entries: [], orphans: [] };
  for (const [folder, submissions] of byStep(stateFolder, open)) {
    const owner = readRunner(folder);
    if (!owner) continue;
    const isOnThisHost = owner.host === hostname();
    // The runner is checked before its exit log is read. If it is dead, the log is then complete.
    const current = isOnThisHost ? undefined : liveRunner(stateFolder);
    const isAlive = isOnThisHost ? isRunning(owner) : isSameProcess(current, owner);
    const exitLog = readExitLog(folder);
    let running = readUnfinished(folder, owner, exitLog);
    if (isOnThisHost && !isAlive) {
      const orphans = running.flatMap(({ wrapper, ...started }) =>
        wrapper && isRunning(wrapper) ? [{ ...started, wrapper }] : [],
      );
      queue.orphans.push(...orphans);
      running = orphans;
    }
    // A runner on another host is known to be dead only once a later runner has replaced it.
    const mayBeAlive =
      !isOnThisHost && !isAlive && isSameProcess(readRunner(runnerFolder(stateFolder)), owner);
    const isHostUnreachable = !isOnThisHost && current?.host !== owner.host;
    for (const submission of submissions) {
      const started = new Set(
        running.filter(({ token }) => token === submission.token).map(({ element }) => element),
      );
      const entries = liveEntries({ ...submission, id: String(owner.pid) }, exitLog, (element) => {
        if (started.has(element)) return "running";
        return isAlive || mayBeAlive ? "pending" : undefined;
      });
      if (isHostUnreachable && entries.length > 0) throw unreachableError(owner);
      queue.entries.push(...entries);
    }
  }
  return queue;
}

function unreachableError({ host, pid }: ProcessId): SchedulerError {
  const advice = `run flow on ${host}, or abandon its tasks with "flow cancel --forget"`;
  return new SchedulerError(
    "unreachable",
    `the local runner (process ${pid} on ${host}) has gone silent; ${advice}`,
  );
}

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
