import { statSync } from "node:fs";
import { hostname } from "node:os";
import { SchedulerError } from "../../system/errors.js";
import type { ProcessId } from "../../system/process.js";
import type { QueueEntry, SubmissionRef } from "../scheduler.js";
import { byStep, liveEntries, readExitLog } from "../shared/exit-log.js";
import {
  isSame,
  readRunner,
  readUnended,
  runnerFile,
  runnerFolder,
  type Started,
} from "./files.js";
import { lives } from "./sessions.js";

// What is on its way, read from the runner's files. Nothing here writes.

/** A runner on another host counts as alive this long after its last heartbeat. Hosts disagree about the time. */
const SILENCE_MS = 300_000;

export interface LocalQueue {
  entries: QueueEntry[];
  /** The elements of the steps asked about that are still running on this host, though their runner is dead. */
  orphans: (Started & { wrapper: ProcessId })[];
}

/** The runner that takes new steps, if it is alive. */
export function liveRunner(stateFolder: string): ProcessId | undefined {
  const runner = readRunner(runnerFolder(stateFolder));
  if (!runner) return undefined;
  if (runner.host === hostname()) return lives(runner) ? runner : undefined;
  const beat =
    statSync(runnerFile(runnerFolder(stateFolder)), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - beat < SILENCE_MS ? runner : undefined;
}

export function readQueue(stateFolder: string, open: SubmissionRef[]): LocalQueue {
  const queue: LocalQueue = { entries: [], orphans: [] };
  for (const [folder, submissions] of byStep(stateFolder, open)) {
    const owner = readRunner(folder);
    if (!owner) continue;
    const here = owner.host === hostname();
    // Asked before the endings are read: a runner that is seen dead has written all that it ever will.
    const current = here ? undefined : liveRunner(stateFolder);
    const alive = here ? lives(owner) : isSame(current, owner);
    const endings = readExitLog(folder);
    let running = readUnended(folder, owner, endings);
    if (here && !alive) {
      const orphans = running.flatMap(({ wrapper, ...one }) =>
        wrapper && lives(wrapper) ? [{ ...one, wrapper }] : [],
      );
      queue.orphans.push(...orphans);
      running = orphans;
    }
    // From another host, a silent runner is known to be dead only if a later one has taken its place.
    const silent = !here && !alive && isSame(readRunner(runnerFolder(stateFolder)), owner);
    const unwatched = !here && current?.host !== owner.host;
    for (const sent of submissions) {
      const started = new Set(
        running.filter(({ token }) => token === sent.token).map(({ element }) => element),
      );
      const entries = liveEntries({ ...sent, id: String(owner.pid) }, endings, (element) => {
        if (started.has(element)) return "running";
        return alive || silent ? "pending" : undefined;
      });
      if (unwatched && entries.length > 0) throw unreachable(owner);
      queue.entries.push(...entries);
    }
  }
  return queue;
}

function unreachable({ host, pid }: ProcessId): SchedulerError {
  const advice = `run flow on ${host}, or abandon its tasks with "flow cancel --forget"`;
  return new SchedulerError(
    "unreachable",
    `the local runner (process ${pid} on ${host}) has gone silent; ${advice}`,
  );
}
