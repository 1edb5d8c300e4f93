// Finds, measures and signals an element's processes. Each element runs in a session of its own,
// whose id is the wrapper's pid. The wrapper and its task make several process groups inside that
// session, and only /proc lists a session's members.
import { readFileSync } from "node:fs";
import { addTo } from "../../system/collections.js";
import { errorCode } from "../../system/errors.js";
import { listDir } from "../../system/files.js";
import { type Environment, isAlive, type ProcessId } from "../../system/process.js";

/** SIGKILL follows SIGTERM after this long. The wrapper gives its task 5 s of that. */
export const GRACE_MS: number = 7_000;

/** Lists the pids in each session of this machine. Zombies are left out. */
export function readSessions(): Map<number, number[]> {
  const sessions = new Map<number, number[]>();
  for (const pid of listDir("/proc").map(Number).filter(Number.isInteger)) {
    const session = sessionOf(pid);
    if (session !== undefined) addTo(sessions, session, pid);
  }
  return sessions;
}

/** Undefined for a process that has ended. */
function sessionOf(pid: number): number | undefined {
  const stat = readProc(pid, "stat");
  const [state, , , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 4);
  return session === undefined || state === "Z" ? undefined : Number(session);
}

/** The environment that a process was started with. */
export function environmentOf(pid: number): Environment {
  const entries = readProc(pid, "environ").split("\0");
  return Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2)));
}

/** Tells whether a process of this host is running, even if /proc hides other users' processes. */
export function isRunning(id: ProcessId): boolean {
  if (isAlive(id)) return true;
  try {
    process.kill(id.pid, 0);
    return false;
  } catch (error) {
    return errorCode(error) === "EPERM" && readProc(id.pid, "stat") === "";
  }
}

/**
 * Signals a session's leader, which is the wrapper, and then the other members. A wrapper that saw
 * its task die before its own signal came would record a failure.
 */
export function signalSession(
  leader: number,
  members: number[],
  signal: NodeJS.Signals,
  signalForOthers = signal,
): void {
  if (members.includes(leader)) send(leader, signal);
  for (const pid of members) if (pid !== leader) send(pid, signalForOthers);
}

/** Returns the processes' total resident memory now, and the highest peak of any one of them. */
export function residentMb(members: number[]): { now: number; peak: number } {
  const statuses = members.map((pid) => readProc(pid, "status"));
  return {
    now: statuses.reduce((sum, status) => sum + megabytes(status, "VmRSS"), 0),
    peak: statuses.reduce((peak, status) => Math.max(peak, megabytes(status, "VmHWM")), 0),
  };
}

/**
 * Returns the processes' resident memory, with shared pages counted once and mapped files left
 * out. The kernel takes long to work this out for a large process.
 */
export function proportionalMb(members: number[]): number {
  return members.reduce((sum, pid) => {
    const rollup = readProc(pid, "smaps_rollup");
    return (
      sum +
      (rollup ? megabytes(rollup, "Pss") - megabytes(rollup, "Pss_File") : residentMb([pid]).now)
    );
  }, 0);
}

/** Finds the leader of the session that was started with exactly this command. */
export function findLeader(argv: string[]): number | undefined {
  const wanted = `${argv.join("\0")}\0`;
  return [...readSessions().keys()].find((leader) => readProc(leader, "cmdline") === wanted);
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has ended since /proc was read, or it is a setuid program.
  }
}

function megabytes(text: string, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(text)?.[1] ?? 0) / 1024;
}

/** Reads a file of /proc/PID. The text is empty if the process has ended or is hidden. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}
