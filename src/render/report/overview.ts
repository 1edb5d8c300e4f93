// What a report says first, on the page and in the text form: the run's facts, and its failures.

import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import type { History, TaskHistory } from "../../api/history.js";
import { errorCode } from "../../system/errors.js";
import type { JobStatus } from "../../types.js";
import { clockWithZone, showTime } from "../quantities.js";
import { activeCount, cause, explainExit } from "../states.js";
import { groupBy, printableLines } from "../text.js";

/** What a report needs to know beside the run's history. */
export interface ReportContext {
  /** In seconds since the epoch. */
  now: number;
  /** The commands that `flow status` would suggest. */
  nextSteps: [purpose: string, command: string][];
  /** The folder in which those commands work. */
  folder: string;
}

/** The run's state in a word. The status of a stalled run is `new`, which would hide the stall. */
export function runState({ status, stalled }: History): string {
  return stalled && status.state === "new" ? "stalled" : status.state;
}

export function runFacts(history: History, now: number): [label: string, value: string][] {
  const { status, file, submittedAt } = history;
  const facts: [string, string][] = [];
  if (file !== null) facts.push(["Pipeline file", file]);
  facts.push(["Work directory", status.workdir]);
  if (submittedAt !== null) {
    facts.push(["Started", clockWithZone(submittedAt)]);
    const isActive = activeCount(status.counts) > 0;
    const end = isActive ? now : lastActivity(history);
    if (end !== null) {
      const length = showTime(Math.max(0, end - submittedAt));
      facts.push(["Length", isActive ? `${length} so far` : length]);
    }
  }
  facts.push(["Report made", clockWithZone(now)]);
  return facts;
}

function lastActivity({ tasks }: History): number | null {
  let last: number | null = null;
  for (const { attempts } of tasks) {
    const time = attempts.at(-1)?.endedAt ?? attempts.at(-1)?.startedAt;
    if (time) last = Math.max(last ?? time, time);
  }
  return last;
}

// Failures grouped by job and cause, so that many of one kind cannot hide one of another.

const MAX_EXAMPLES = 3;
/** Opening a file is slow on a cluster, so only this many of a group's logs are compared. */
const MAX_LOGS_READ = 250;

export interface FailureGroup {
  job: string;
  state: "failed" | "cancelled";
  cause: string;
  explanation: string | undefined;
  count: number;
  /** A few of the tasks. Those whose logs end differently come first. */
  examples: Example[];
}

export interface Example {
  task: TaskHistory;
  /** Such as `attempt 2 on node7`. */
  where: string;
  /** What is known beyond the cause, in printable lines. */
  detail: string[];
  log: LogTail;
}

/** Failed tasks in the order of the jobs, then the cancelled tasks that had started. */
export function failureGroups({ tasks }: History): FailureGroup[] {
  const stopped = [
    ...tasks.filter(({ state }) => state === "failed"),
    ...tasks.filter(({ state, log }) => state === "cancelled" && log !== null),
  ];
  const groups = groupBy(stopped, (task) => `${task.job} ${causeOf(task)}`);
  return [...groups.values()].map((group) => {
    const first = group[0]!;
    return {
      job: first.job,
      state: first.state === "failed" ? "failed" : "cancelled",
      cause: causeOf(first),
      explanation: explainExit(first),
      count: group.length,
      examples: examplesOf(group),
    };
  });
}

function causeOf(task: TaskHistory): string {
  return task.state === "failed" ? cause(task) : task.state;
}

function examplesOf(group: TaskHistory[]): Example[] {
  const examples = group.slice(0, MAX_LOGS_READ).map(exampleOf);
  // Two messages that differ only in their numbers are most likely the same error.
  const ending = ({ log }: Example): string => (log.lines.at(-1) ?? "").replace(/\d+/g, "0");
  const different = [...groupBy(examples, ending).values()].map((alike) => alike[0]!);
  return [...new Set([...different, ...examples])].slice(0, MAX_EXAMPLES);
}

function exampleOf(task: TaskHistory): Example {
  const host = task.log === null ? null : task.attempts.at(-1)?.host;
  const where = [task.attempt > 1 && `attempt ${task.attempt}`, host && `on ${host}`];
  return {
    task,
    where: where.filter(Boolean).join(" "),
    detail: task.detail && task.detail !== causeOf(task) ? printableLines(task.detail) : [],
    log: logTail(task.log),
  };
}

/** The words for a log that has no lines to show, or more than are shown. */
export function logRemark({ task, log }: Example): string | undefined {
  if (task.log === null) return "It did not start, so it has no log.";
  if (log.isCut) return "Only the end of the log is shown.";
  return log.lines.length === 0 ? "It printed nothing." : undefined;
}

/** For each job with failed or cancelled tasks, the jobs after it that have blocked tasks. */
export function blockedJobs(jobs: JobStatus[]): Map<string, string[]> {
  const blockedAfter = new Map<string, string[]>();
  // Jobs are listed parents first, so a parent's causes are known before its children ask.
  const causesOf = new Map<string, Set<string>>();
  for (const { job, needs, state, counts } of jobs) {
    const isBlocked = state === "blocked" || counts.blocked;
    const causes = new Set(
      isBlocked ? needs.flatMap((need) => [...(causesOf.get(need) ?? [])]) : [],
    );
    for (const failed of causes) blockedAfter.get(failed)!.push(job);
    if (counts.failed || counts.cancelled) {
      blockedAfter.set(job, []);
      causes.add(job);
    }
    causesOf.set(job, causes);
  }
  return blockedAfter;
}

const BYTES = 8192;
const LINES = 20;
const HEADER_END = "\n# ---\n";
/** A carriage return, or the code that moves the cursor to the first column. */
const LINE_RESTART = /\r|\x1b\[[01]?G/;

export interface LogTail {
  /** Printable. A log that cannot be read gives one line that says so. */
  lines: string[];
  /** The task printed more than these lines. */
  isCut: boolean;
}

/** The last lines that a task printed, as a terminal would have shown them. */
export function logTail(path: string | null): LogTail {
  if (path === null) return { lines: [], isCut: false };
  try {
    const { output, isCut } = readOutput(path);
    const lines = printableLines(output.split("\n").map(lastRedraw).join("\n"));
    if (lines.join("") === "") return { lines: [], isCut };
    return { lines: lines.slice(-LINES), isCut: isCut || lines.length > LINES };
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    return { lines: [`(the log could not be read: ${errorCode(error)})`], isCut: false };
  }
}

/** A progress bar draws its line many times, and only the last drawing is wanted. */
function lastRedraw(line: string): string {
  const last = line.split(LINE_RESTART).findLast((part) => printableLines(part)[0] !== "") ?? "";
  if (!last.includes("\b")) return last;
  const kept: string[] = [];
  for (const character of last) {
    if (character === "\b") kept.pop();
    else kept.push(character);
  }
  return kept.join("");
}

/** The end of a log, without the header that the wrapper wrote. */
function readOutput(path: string): { output: string; isCut: boolean } {
  const { text, isWhole } = readEnd(path);
  const header = text.indexOf(HEADER_END);
  // In part of a log, the marker closes the header only if nothing but header comes before it.
  if (header >= 0 && (isWhole || !/\n(?!#)/.test(text.slice(0, header))))
    return { output: text.slice(header + HEADER_END.length), isCut: false };
  if (isWhole) return { output: text, isCut: false };
  return { output: text.replace(/^[^\n]*\n(?=.)/s, ""), isCut: true };
}

function readEnd(path: string): { text: string; isWhole: boolean } {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(BYTES);
    const position = Math.max(0, fstatSync(file).size - BYTES);
    return {
      text: buffer.toString("utf8", 0, readSync(file, buffer, { position })),
      isWhole: position === 0,
    };
  } finally {
    closeSync(file);
  }
}
