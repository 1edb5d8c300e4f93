// Parses a claim file, in which a wrapper notes each run of an attempt's script.

/** The whole text of a claim that flow made, so that no wrapper can start the attempt. */
export const REVOKED = "withdrawn\n";

/** One run of the script. A retry within the same allocation adds another to the same claim. */
export interface Execution {
  host: string;
  startedAt: number;
  endedAt?: number;
  /** `done`, a reason for failing, or `signal`. */
  outcome?: string;
  exitCode?: number;
  detail?: string;
  cpuSeconds?: number;
  /** The lines about the task's files, which `parseStamps` reads. */
  stampLines: string[];
  /** The wrapper has written all the lines that come before the script's start. */
  hasStartStamps: boolean;
}

export interface Claim {
  revoked: boolean;
  executions: Execution[];
}

export function parseClaim(text: string): Claim {
  const executions: Execution[] = [];
  let cpuTimes: number[] = [];
  for (const line of text.split("\n").slice(0, -1)) {
    const [word, first = "", second = "", ...rest] = line.split(" ");
    const current = executions.at(-1);
    if (word === "start") {
      const startedAt = Number(first);
      executions.push({ startedAt, host: second, stampLines: [], hasStartStamps: false });
      cpuTimes = [];
    } else if (word === "end" && current) {
      const [exitCode, ...detail] = rest;
      current.endedAt = Number(first);
      current.outcome = second;
      current.detail = detail.join(" ") || undefined;
      if (exitCode !== "-") current.exitCode = Number(exitCode);
      // Bash's `times` prints a line for the shell and one for its children. It runs twice.
      if (cpuTimes.length === 4) current.cpuSeconds = cpuTimes[3]! - cpuTimes[1]!;
    } else if (/^\d+m/.test(line)) {
      cpuTimes.push(secondsIn(line));
      if (current) current.hasStartStamps = true;
    } else {
      current?.stampLines.push(line);
    }
  }
  return { revoked: text === REVOKED, executions };
}

/** Adds up the user and system time in a line such as `0m1.250s 0m0.030s`. */
function secondsIn(line: string): number {
  let total = 0;
  for (const [, minutes, seconds] of line.matchAll(/(\d+)m([\d.]+)s/g)) {
    total += Number(minutes) * 60 + Number(seconds);
  }
  return total;
}
