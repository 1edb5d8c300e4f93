// Reads from the runner's files which elements are queued or running. Nothing here writes.
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { SchedulerError } from "../../system/errors.js";
import type { ProcessId } from "../../system/process.js";
import type { QueueEntry, SubmissionRef } from "../scheduler.js";
import { byStep, liveEntries, readExitLog } from "../shared/exit-log.js";
import {
  isSameProcess,
  readRunner,
  readUnfinished,
  runnerFile,
  runnerFolder,
  type StartedElement,
} from "./files.js";
import { isRunning } from "./sessions.js";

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
export function liveRunner(stateFolder: string): ProcessId | undefined {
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
