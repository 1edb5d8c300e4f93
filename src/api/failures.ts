// Groups failed tasks by their cause, so that many of one kind cannot hide one of another, and
// reads the ends of their logs.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import type { Resources } from "../pipeline/model.js";
import { groupBy } from "../system/collections.js";
import { errorCode } from "../system/errors.js";
import { printableLines } from "../system/printable.js";
import type { FailureGroup, TaskStatus } from "../types.js";
import { spread } from "./progress.js";

/** Opening a file is slow on a cluster, so only this many logs are read for a job and exit code. */
const MAX_LOGS_READ = 1000;
/** More groups than this for one job and exit code mean that the messages hold each task's data. */
const MAX_GROUPS = 6;
const ERROR_WORDS =
  /error|exception|fatal|fail|abort|cannot|can't|could not|unable|invalid|no such|not found|denied/i;

export interface FailedTask extends TaskStatus {
  /** What its last attempt asked for. */
  asked: Resources;
  peakMemoryMb: number | undefined;
}

interface Described {
  task: FailedTask;
  message: string | null;
}

/**
 * Groups come in the order of the jobs, and the largest of a job and exit code first. `known` keeps
 * each log's message for the next call.
 */
export function groupFailures(
  tasks: FailedTask[],
  known: Map<string, string | null> = new Map(),
): FailureGroup[] {
  const kinds = groupBy(tasks, ({ job, reason, exitCode }) => `${job} ${reason} ${exitCode}`);
  return [...kinds.values()].flatMap((alike) => {
    const toRead = new Set(spread(alike, MAX_LOGS_READ));
    const described: Described[] = [];
    const unread: Described[] = [];
    for (const task of alike) {
      const { reason, log, detail } = task;
      if (reason !== "exit" || log === null) described.push({ task, message: detail });
      else if (!toRead.has(task)) unread.push({ task, message: null });
      else {
        if (!known.has(log)) known.set(log, failureMessage(task));
        described.push({ task, message: known.get(log)! });
      }
    }
    const groups = byMessage(described);
    const others = [...(groups.length > MAX_GROUPS ? groups.splice(MAX_GROUPS - 1) : []), unread];
    const mixed = others.flat();
    return [...groups.map(groupOf), ...(mixed.length > 0 ? [mixedGroupOf(mixed)] : [])];
  });
}

function groupOf(members: Described[]): FailureGroup {
  const { task, message } = members[0]!;
  const { job, reason, exitCode, attempt, log } = task;
  const most = (amountOf: (task: FailedTask) => number | undefined): number | null =>
    members.reduce((largest, { task }) => Math.max(largest, amountOf(task) ?? 0), 0) || null;
  return {
    job,
    reason: reason ?? "exit",
    exitCode,
    tasks: members.map(({ task }) => task.id),
    message,
    attempt,
    log,
    setAside: [],
    asked: {
      memoryMb: most(({ asked }) => asked.memoryMb),
      seconds: most(({ asked }) => asked.seconds),
    },
    peakMemoryMb: most(({ peakMemoryMb }) => peakMemoryMb),
  };
}

function mixedGroupOf(members: Described[]): FailureGroup {
  return { ...groupOf(members), mixed: true };
}

function byMessage(described: Described[]): Described[][] {
  const { reason } = described[0]!.task;
  // A scheduler has several ways to say that it killed a task, and they all mean the same.
  if (reason === "memory" || reason === "timeout") return [described];
  let groups = groupBy(described, masked);
  if (groups.size > MAX_GROUPS) groups = groupBy(described, (one) => withoutNames(masked(one)));
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

/** A message without what differs from task to task: the task's values, and any word with a digit. */
function masked({ task, message }: Described): string {
  let text = message ?? "";
  for (const value of Object.values(task.vars).filter(Boolean)) {
    const literal = value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    text = text.replace(new RegExp(`(?<![a-z\\d])${literal}(?![a-z\\d])`, "gi"), "0");
  }
  return text.replace(/[\w.,:+-]+/g, (word) => (/\d/.test(word) ? "0" : word)).replace(/ +/g, " ");
}

/** Masks paths, file names and quoted text. */
function withoutNames(text: string): string {
  return text.replace(/"[^"]*"|'[^']*'|\S+/g, (word) => (/^["']|[/.]\w/.test(word) ? "0" : word));
}

/**
 * What flow or the scheduler says of a failure. Or else the log's last line that speaks of an error,
 * and its last line of all: many programs end alike whatever went wrong, as R does.
 */
export function failureMessage({ log, detail }: TaskStatus): string | null {
  if (detail !== null || log === null) return detail;
  const lines = logTail(log).lines.filter((line) => line.trim() !== "");
  const error = lines.findLastIndex((line) => ERROR_WORDS.test(line));
  const goesOn = /:\s*$/.test(lines[error] ?? "");
  const wanted = new Set([error, goesOn ? error + 1 : error, lines.length - 1]);
  const shown = lines.filter((_line, nth) => wanted.has(nth));
  return shown.map((line) => line.trim()).join("\n") || null;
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
