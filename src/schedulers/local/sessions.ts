import { readFileSync } from "node:fs";
import { errorCode } from "../../system/errors.js";
import { listDir } from "../../system/files.js";
import { isAlive, type ProcessId } from "../../system/process.js";

// Each element is a session, named by its wrapper's pid. The wrapper and its task make process groups of their own
// inside it, and only /proc says who belongs to a session.

/** From TERM to KILL. The wrapper gives its task five seconds, and then needs a moment itself. */
export const GRACE_MS: number = 7_000;

/** The pids in every session of this machine. Zombies are left out. */
export function readSessions(): Map<number, number[]> {
  const sessions = new Map<number, number[]>();
  for (const pid of listDir("/proc").map(Number).filter(Number.isInteger)) {
    const stat = readProc(pid, "stat");
    const [state, , , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 4);
    if (session === undefined || state === "Z") continue;
    if (!sessions.get(Number(session))?.push(pid)) sessions.set(Number(session), [pid]);
  }
  return sessions;
}

/** Whether a process of this host lives. One that /proc hides from a colleague does. */
export function lives(id: ProcessId): boolean {
  if (isAlive(id)) return true;
  try {
    process.kill(id.pid, 0);
    return false;
  } catch (error) {
    return errorCode(error) === "EPERM" && readProc(id.pid, "stat") === "";
  }
}

/** The leader goes first: a wrapper that saw its task die before its own signal came would record a failure. */
export function signalSession(
  leader: number,
  members: number[],
  signal: NodeJS.Signals,
  forOthers = signal,
): void {
  if (members.includes(leader)) send(leader, signal);
  for (const pid of members) if (pid !== leader) send(pid, forOthers);
}

/** Resident megabytes now, and the most that any one of the processes has ever had. */
export function residentMb(members: number[]): { now: number; highest: number } {
  const statuses = members.map((pid) => readProc(pid, "status"));
  return {
    now: statuses.reduce((sum, status) => sum + megabytes(status, "VmRSS"), 0),
    highest: statuses.reduce((most, status) => Math.max(most, megabytes(status, "VmHWM")), 0),
  };
}

/** Resident megabytes with shared pages counted once and mapped files left out. Slow for a large process. */
export function ownMb(members: number[]): number {
  return members.reduce((sum, pid) => {
    const rollup = readProc(pid, "smaps_rollup");
    return (
      sum +
      (rollup ? megabytes(rollup, "Pss") - megabytes(rollup, "Pss_File") : residentMb([pid]).now)
    );
  }, 0);
}

/** The leader of the session that was started with exactly this command. */
export function findLeader(argv: string[]): number | undefined {
  const wanted = `${argv.join("\0")}\0`;
  return [...readSessions().keys()].find((leader) => readProc(leader, "cmdline") === wanted);
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended since /proc was read, or it is a setuid program.
  }
}

function megabytes(text: string, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(text)?.[1] ?? 0) / 1024;
}

/** Empty for a process that has gone or is hidden. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}
