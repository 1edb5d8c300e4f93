import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readIfThere, writeAtomically } from "../../system/files.js";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import type { Graph, Submission } from "../scheduler.js";
import type { ExitLog } from "../shared/exit-log.js";
import { findLeader } from "./sessions.js";

// Commands and the runner talk through files alone, so that it all works from another host too.
//
//   runner/runner.json      the runner that takes new steps; it touches the file while it lives
//   runner/cancel-*.json    requests, which the runner deletes once it has acted on them
//   runner/log              whatever the runner printed, which is nothing unless it crashed
//   steps/N/local.json      the step's work
//   steps/N/runner.json     the runner that it was given to; writing this hands it over
//   steps/N/started.tsv     token, element, and the pid and start time of its wrapper

export interface Capacity {
  cpus: number;
  memoryMb: number;
}

export interface LocalPlan extends Pick<Graph, "submissions" | "gates" | "earlier"> {
  capacity: Capacity;
  /** What a node would set. The wrapper adds the submitter's environment. */
  env: Environment;
}

export interface CancelRequest {
  token: string;
  elements?: number[];
}

export interface Started {
  token: string;
  element: number;
  /** Undefined if the runner died while starting it, and it is not running. */
  wrapper: ProcessId | undefined;
}

export function runnerFolder(stateFolder: string): string {
  return join(stateFolder, "runner");
}

export function runnerFile(folder: string): string {
  return join(folder, "runner.json");
}

export function readRunner(folder: string): ProcessId | undefined {
  const text = readIfThere(runnerFile(folder));
  return text === undefined ? undefined : (JSON.parse(text) as ProcessId);
}

export function writeRunner(folder: string, runner: ProcessId): void {
  writeAtomically(runnerFile(folder), `${JSON.stringify(runner)}\n`);
}

export function isSame(one: ProcessId | undefined, other: ProcessId): boolean {
  return one?.host === other.host && one.pid === other.pid && one.started === other.started;
}

export function readLocalPlan(folder: string): LocalPlan {
  return JSON.parse(readFileSync(join(folder, "local.json"), "utf8")) as LocalPlan;
}

export function writeLocalPlan(folder: string, work: LocalPlan): void {
  writeAtomically(join(folder, "local.json"), `${JSON.stringify(work)}\n`);
}

export function bashArguments({ wrapper }: Pick<Submission, "wrapper">, element: number): string[] {
  return [...wrapper, String(element)];
}

/** Half of the line is written before `start` is called, so that a runner killed in between leaves a trace. */
export function recordStart(
  folder: string,
  token: string,
  element: number,
  start: () => number | undefined,
): void {
  const path = join(folder, "started.tsv");
  appendFileSync(path, `${token}\t${element}\t`);
  let pid: number | undefined;
  try {
    pid = start();
  } finally {
    appendFileSync(path, `${pid ?? ""}\t${(pid && identify(pid)?.started) ?? ""}\n`);
  }
}

/** The elements of a step that `runner` started, and whose end is not among `endings`. */
export function readUnended(folder: string, runner: ProcessId, endings: ExitLog): Started[] {
  const unended: Started[] = [];
  const lines = (readIfThere(join(folder, "started.tsv")) ?? "").split("\n");
  for (const [index, line] of lines.entries()) {
    const [token, number, pid, started] = line.split("\t");
    const element = Number(number);
    if (token === undefined || pid === undefined || endings.get(token)?.has(element)) continue;
    const recorded = started ? { host: runner.host, pid: Number(pid), started } : undefined;
    unended.push({
      token,
      element,
      wrapper: index === lines.length - 1 ? findWrapper(folder, token, element) : recorded,
    });
  }
  return unended;
}

function findWrapper(folder: string, token: string, element: number): ProcessId | undefined {
  const submission = readLocalPlan(folder).submissions.find((one) => one.token === token);
  const pid = submission && findLeader(["bash", ...bashArguments(submission, element)]);
  return pid === undefined ? undefined : identify(pid);
}
