// The files of the local scheduler. Commands and the runner talk through these alone, so a command
// on another host works too.
//
//   runner/runner.json    names the runner that takes new steps, which touches it as a heartbeat
//   runner/cancel-*.json  holds cancel requests; the runner deletes it once it has acted on them
//   runner/start-TOKEN    asks the runner to start that job without its dependencies
//   runner/log            holds the runner's output, which is empty unless the runner crashed
//   steps/N/local.json    holds the step's arrays and their dependencies
//   steps/N/runner.json   names the step's runner; writing this file hands the step over
//   steps/N/started.tsv   lists token, element, and the pid and start time of each wrapper
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readIfThere, writeAtomically } from "../../system/files.js";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import { SharedFiles } from "../../system/shared-files.js";
import type { Graph, Submission } from "../scheduler.js";
import type { ExitLog } from "../shared/exit-log.js";
import { findLeader } from "./sessions.js";

export interface Capacity {
  cpus: number;
  memoryMb: number;
  /** Absent where nothing lists the GPUs, and requests for them are then ignored. */
  gpus?: number;
}

/**
 * A runner outlives the command that started it, and so may be of an earlier release. Raise this
 * when such a runner could no longer act on local.json, a request or a wrapper.
 */
export const RUNNER_VERSION = 1;

export interface RunnerId extends ProcessId {
  version: number;
}

/** The contents of local.json. */
export interface LocalPlan extends Pick<Graph, "submissions" | "gates" | "earlier"> {
  capacity: Capacity;
  /** The variables that a compute node would set. The wrapper adds the submitter's environment. */
  env: Environment;
}

/** Asks the runner to cancel these elements of an array, or the whole array. */
export interface CancelRequest {
  token: string;
  elements?: number[];
}

export interface StartedElement {
  token: string;
  element: number;
  /** This is undefined if the runner died while starting the element, and no wrapper is running. */
  wrapper: ProcessId | undefined;
}

export function runnerFolder(stateFolder: string): string {
  return join(stateFolder, "runner");
}

export function runnerFile(folder: string): string {
  return join(folder, "runner.json");
}

export function readRunner(folder: string): RunnerId | undefined {
  const text = readIfThere(runnerFile(folder));
  return text === undefined ? undefined : { version: 1, ...(JSON.parse(text) as ProcessId) };
}

export function writeRunner(folder: string, runner: RunnerId): void {
  writeAtomically(runnerFile(folder), `${JSON.stringify(runner)}\n`);
}

/** A runner runs tasks as the user who started it, and that user owns its files. */
export function isOwnFile(path: string): boolean {
  const owner = new SharedFiles().stat(path)?.uid;
  return owner === undefined || Number(owner) === process.getuid?.();
}

export function isSameProcess(one: ProcessId | undefined, other: ProcessId): boolean {
  return one?.host === other.host && one.pid === other.pid && one.started === other.started;
}

export function readLocalPlan(folder: string): LocalPlan {
  return JSON.parse(readFileSync(join(folder, "local.json"), "utf8")) as LocalPlan;
}

export function writeLocalPlan(folder: string, plan: LocalPlan): void {
  writeAtomically(join(folder, "local.json"), `${JSON.stringify(plan)}\n`);
}

export function bashArguments({ wrapper }: Pick<Submission, "wrapper">, element: number): string[] {
  return [...wrapper, String(element)];
}

/**
 * Adds an element's line to started.tsv. Half of the line is written before `start` is called, so
 * that the element can be found even if the runner is killed before it has written the pid.
 */
export function recordStart(
  folder: string,
  token: string,
  element: number,
  start: () => ProcessId | undefined,
): void {
  const path = join(folder, "started.tsv");
  appendFileSync(path, `${token}\t${element}\t`);
  let wrapper: ProcessId | undefined;
  try {
    wrapper = start();
  } finally {
    appendFileSync(path, `${wrapper?.pid ?? ""}\t${wrapper?.started ?? ""}\n`);
  }
}

/** Adds the line of an element that is about to be sent to a wrapper which is running already. */
export function recordReuse(folder: string, token: string, element: number, by: ProcessId): void {
  appendFileSync(join(folder, "started.tsv"), `${token}\t${element}\t${by.pid}\t${by.started}\n`);
}

/** Lists the elements of a step that the runner started, and that the exit log does not have. */
export function readUnfinished(
  folder: string,
  runner: ProcessId,
  exitLog: ExitLog,
): StartedElement[] {
  const unfinished: StartedElement[] = [];
  const lines = (readIfThere(join(folder, "started.tsv")) ?? "").split("\n");
  for (const [index, line] of lines.entries()) {
    const [token, number, pid, started] = line.split("\t");
    const element = Number(number);
    if (token === undefined || pid === undefined || exitLog.get(token)?.has(element)) continue;
    const recorded = started ? { host: runner.host, pid: Number(pid), started } : undefined;
    const isHalfWritten = index === lines.length - 1;
    const wrapper = isHalfWritten ? findWrapper(folder, token, element) : recorded;
    unfinished.push({ token, element, wrapper });
  }
  return unfinished;
}

function findWrapper(folder: string, token: string, element: number): ProcessId | undefined {
  const submission = readLocalPlan(folder).submissions.find(
    (candidate) => candidate.token === token,
  );
  const pid = submission && findLeader(["bash", ...bashArguments(submission, element)]);
  return pid === undefined ? undefined : identify(pid);
}
