import { accessSync, constants, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { delimiter, join } from "node:path";
import { commandLine } from "./quote.js";

export type Environment = Record<string, string | undefined>;

export interface Output {
  argv: readonly string[];
  /** Undefined when the program could not start, timed out or was killed; `stderr` then says which. */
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

/** Runs a program to its end, with no shell. Never throws: the caller judges the output. */
export async function run(argv: readonly string[], options: RunOptions = {}): Promise<Output> {
  const { execa } = await import("execa");
  const child = execa(argv[0]!, argv.slice(1), {
    env: options.env ?? process.env,
    extendEnv: false,
    cwd: options.cwd,
    ...(options.input === undefined ? { stdin: "ignore" } : { input: options.input }),
    maxBuffer: 500_000_000,
    // Ctrl-C must not kill a submit call half way: its job id would be lost.
    detached: true,
    reject: false,
  });
  const seconds = options.timeoutSeconds ?? 60;
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    killGroup(child.pid);
    // A process that has left the group may still hold the pipes open.
    child.stdout.destroy();
    child.stderr.destroy();
  }, seconds * 1000);
  const result = await child;
  clearTimeout(timer);
  const status = timedOut ? undefined : result.exitCode;
  const why = timedOut ? `timed out after ${seconds} s` : result.shortMessage;
  const stderr = [result.stderr, status === undefined ? why : ""].filter(Boolean).join("\n");
  return { argv, status, stdout: result.stdout ?? "", stderr };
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
