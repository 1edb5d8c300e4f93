// Running programs, and telling which processes live and which signal ended one.
import { accessSync, constants, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { delimiter, join } from "node:path";
import { commandLine } from "./quote.js";

export type Environment = Record<string, string | undefined>;

export interface Output {
  argv: readonly string[];
  /**
   * Undefined when the program could not start, timed out or was killed; `stderr` then says which.
   */
  status: number | undefined;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  /** The whole environment, not an addition to flow's own. */
  env?: Environment;
  cwd?: string;
  input?: string;
  /** Default 60. */
  timeoutSeconds?: number;
}

/** A string cannot be much longer than this. */
const MAX_OUTPUT_BYTES = 500_000_000;

/** Runs a program to its end, with no shell. Never throws: the caller judges the output. */
export async function run(argv: readonly string[], options: RunOptions = {}): Promise<Output> {
  const { env = process.env, cwd, input = "", timeoutSeconds = 60 } = options;
  const { execa } = await import("execa");
  let timer: NodeJS.Timeout | undefined;
  let trouble: string | undefined;
  try {
    const child = execa(argv[0]!, argv.slice(1), {
      env,
      extendEnv: false,
      cwd,
      input,
      // Ctrl-C must not kill a call that changes the queue half way.
      detached: true,
      maxBuffer: MAX_OUTPUT_BYTES,
      reject: false,
    });
    // execa's own time-out would end a site's script, and leave the program that it started.
    timer = setTimeout(() => {
      trouble = `timed out after ${timeoutSeconds} s`;
      killGroup(child.pid);
      // A process that has left the group may still hold the pipes open.
      child.stdout.destroy();
      child.stderr.destroy();
    }, timeoutSeconds * 1000);
    const {
      exitCode,
      signal,
      isMaxBuffer,
      originalMessage,
      stdout = "",
      stderr = "",
    } = await child;
    if (isMaxBuffer) trouble ??= "printed more than can be read";
    if (signal) trouble ??= `was killed by ${signal}`;
    if (exitCode === undefined) trouble ??= `could not be started: ${originalMessage}`;
    if (!trouble) return { argv, status: exitCode, stdout, stderr };
    return { argv, status: undefined, stdout, stderr: `${stderr}\n${trouble}`.trim() };
  } catch (error) {
    const stderr = `could not be started: ${(error as Error).message}`;
    return { argv, status: undefined, stdout: "", stderr };
  } finally {
    clearTimeout(timer);
  }
}

/** Kills a detached child with all that it started, since a site's command may be a script. */
export function killGroup(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch {
    // The group has ended by itself.
  }
}

/** The command and what it said, for an error message. */
export function transcript({ argv, stdout, stderr }: Output): string {
  const command = commandLine(argv);
  const said = `${stderr}\n${stdout}`.split("\n").filter((line) => line.trim() !== "");
  const shown = command.length > 2000 ? `${command.slice(0, 2000)}…` : command;
  return [`$ ${shown}`, ...said.slice(0, 20)].map((line) => `  ${line}`).join("\n");
}

/** Where a program is on PATH. */
export function which(program: string, env: Environment = process.env): string | undefined {
  for (const folder of (env.PATH ?? "").split(delimiter).filter(Boolean)) {
    try {
      accessSync(join(folder, program), constants.X_OK);
      return join(folder, program);
    } catch {}
  }
  return undefined;
}

/** A process. Its start time tells it from a later one that was given the same pid. */
export interface ProcessId {
  host: string;
  pid: number;
  started: string;
}

/** The live process with this pid on this host. */
export function identify(pid: number): ProcessId | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? undefined : { host: hostname(), pid, started: fields[19]! };
  } catch {
    return undefined;
  }
}

/** Undefined when the process is on another host, where flow cannot look. */
export function isAlive(id: ProcessId): boolean | undefined {
  return id.host === hostname() ? identify(id.pid)?.started === id.started : undefined;
}

/** The environment less the variables whose names match. */
export function without(env: Environment, names: RegExp): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !names.test(name)));
}

export interface Signal {
  name: string;
  /** A sentence for the user. */
  usualCause?: string;
}

/** Linux numbers these signals the same way on x86, ARM and POWER, whatever machine flow is on. */
const SIGNALS: Record<number, Signal> = {
  1: { name: "SIGHUP" },
  2: { name: "SIGINT" },
  3: { name: "SIGQUIT" },
  4: { name: "SIGILL", usualCause: "A program may have been built for another CPU." },
  5: { name: "SIGTRAP" },
  6: { name: "SIGABRT", usualCause: "A program stopped itself, as after a failed assertion." },
  7: { name: "SIGBUS" },
  8: { name: "SIGFPE", usualCause: "A program made an arithmetic error." },
  9: { name: "SIGKILL", usualCause: "A program was killed, often for using too much memory." },
  10: { name: "SIGUSR1" },
  11: { name: "SIGSEGV", usualCause: "A program crashed with a segmentation fault." },
  12: { name: "SIGUSR2" },
  13: {
    name: "SIGPIPE",
    usualCause:
      "A program wrote to a pipe whose reader, such as head, had ended. Scripts run with " +
      'pipefail, so that fails the task. If it is meant, put "set +o pipefail" before that line.',
  },
  14: { name: "SIGALRM" },
  15: { name: "SIGTERM" },
  24: { name: "SIGXCPU", usualCause: "A program went over the limit on CPU time." },
  25: { name: "SIGXFSZ", usualCause: "A program went over the limit on file size." },
  31: { name: "SIGSYS" },
};

/**
 * Bash reports a signal as the exit code 128 plus its number. Signals that do not end a process,
 * such as SIGCHLD, are not named.
 */
export function signalOfExit(code: number): Signal | undefined {
  return SIGNALS[code - 128];
}
