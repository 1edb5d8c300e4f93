// Times and traces commands, and formats the figures.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

export interface Timing {
  seconds: number;
  peakMb: number;
  /** The command was stopped at its time limit, so `seconds` is a lower bound. */
  stopped: boolean;
  stderr: string;
}

export interface TimeOptions {
  cwd: string;
  env?: Record<string, string>;
  /** The command must exit with this status, which is 0 by default. */
  status?: number;
  stopAfterSeconds?: number;
}

/** One line of the table. */
export interface TableRow {
  work: string;
  flow: string;
  beside: string;
}

/** Times one run of a command. Its output goes to the files `stdout` and `stderr` in its folder. */
export async function time(
  argv: string[],
  { cwd, env, status = 0, stopAfterSeconds }: TimeOptions,
): Promise<Timing> {
  const limit = stopAfterSeconds ? ["timeout", "--signal=KILL", String(stopAfterSeconds)] : [];
  const script = 'TIMEFORMAT=%3R; time /usr/bin/time -f %M -o peak "$@" >stdout 2>stderr';
  const result = await execa("bash", ["-c", script, "-", ...limit, ...argv], {
    cwd,
    env,
    stdin: "ignore",
    reject: false,
  });
  const seconds = Number(result.stderr.split("\n").at(-1)!.replace(",", "."));
  const stopped = stopAfterSeconds !== undefined && seconds >= stopAfterSeconds;
  const stderr = readFileSync(join(cwd, "stderr"), "utf8").slice(-2000);
  if (result.exitCode !== status && !stopped) {
    throw new Error(
      `${argv.join(" ").slice(0, 300)} exited ${result.exitCode}, not ${status}:\n${stderr}`,
    );
  }
  const peakMb = Number(readFileSync(join(cwd, "peak"), "utf8").trim().split("\n").at(-1)) / 1024;
  return { seconds, peakMb, stopped, stderr };
}

/** Returns each command's median run. They take turns, so that other load affects all equally. */
export async function medianRuns<T extends { seconds: number }[]>(
  rounds: number,
  ...commands: { [K in keyof T]: () => Promise<T[K]> }
): Promise<T> {
  // Files that the set-up has made would otherwise be written to the disk during the first rounds.
  await execa("sync");
  const runs = commands.map((): T[number][] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, command] of commands.entries()) runs[index]!.push(await command());
  }
  return runs.map(
    (timings) => timings.sort((a, b) => a.seconds - b.seconds)[(rounds - 1) >> 1]!,
  ) as T;
}

/** Counts the state files that a command and its children open, and lists the programs they run. */
export async function trace(
  argv: string[],
  folder: string,
): Promise<{ opened: number; programs: string[] }> {
  await time(
    ["strace", "-f", "-z", "-qq", "-e", "trace=open,openat,execve", "-o", "trace", ...argv],
    { cwd: folder },
  );
  const lines = readFileSync(join(folder, "trace"), "utf8").split("\n");
  return {
    opened: lines.filter(
      (line) => /open/.test(line) && line.includes(".flow") && !line.includes("O_DIRECTORY"),
    ).length,
    programs: lines.flatMap((line) => /execve\("[^"]*\/([^"/]+)"/.exec(line)?.[1] ?? []),
  };
}

/** Counts the files under a folder, and the entries in the fullest folder. */
export function countFiles(folder: string): { files: number; maxEntries: number } {
  const entries = readdirSync(folder, { withFileTypes: true });
  const below = entries
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => countFiles(join(folder, name)));
  return {
    files: below.reduce((sum, { files }) => sum + files, entries.length - below.length),
    maxEntries: below.reduce((max, { maxEntries }) => Math.max(max, maxEntries), entries.length),
  };
}

/** Throws unless the two values are equal. A figure means nothing unless the work was done. */
export function expectEqual(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (got !== wanted) throw new Error(`${what}: ${got}, where ${wanted} was expected`);
}

export const show = {
  count: (count: number, noun = ""): string =>
    `${count.toLocaleString("en")}${noun && ` ${noun}${count === 1 ? "" : "s"}`}`,
  time: ({ seconds, stopped }: { seconds: number; stopped?: boolean }): string => {
    if (stopped) return `over ${Math.floor(seconds)} s`;
    return seconds < 1
      ? `${Number((seconds * 1000).toPrecision(3))} ms`
      : `${Number(seconds.toPrecision(3))} s`;
  },
  memory: ({ peakMb }: Timing): string => `${show.count(Math.round(peakMb))} MB`,
  times: (ratio: number): string =>
    `${ratio >= 100 ? Math.round(ratio) : Number(ratio.toPrecision(ratio < 10 ? 2 : 3))}×`,
};
