// What a report says first, on the page and in the text form: the run's facts, and its failures.

import { type LogTail, logTail } from "../../api/failures.js";
import type { History, TaskHistory } from "../../api/history.js";
import { clockWithZone, showHours, showTime } from "../quantities.js";
import { activeCount, cause, explainFailure } from "../states.js";
import { groupBy, printableLines } from "../text.js";
import { hoursUsed } from "./usage.js";

const MAX_EXAMPLES = 3;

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
  const { coreHours, gpuHours } = hoursUsed(history, now);
  if (coreHours > 0) facts.push(["Used", showHours(coreHours, gpuHours)]);
  facts.push(["Report made", clockWithZone(now)]);
  return facts;
}

function lastActivity({ tasks }: History): number | null {
  let last: number | null = null;
  for (const { attempts } of tasks) {
    const time = attempts.at(-1)?.endedAt;
    if (time) last = Math.max(last ?? time, time);
  }
  return last;
}

/** Tasks of one job that failed in the same way, or were cancelled. */
export interface FailureCard {
  job: string;
  state: "failed" | "cancelled";
  cause: string;
  /** The first task's message, in printable lines. */
  message: string[];
  explanation: string | undefined;
  /** The tasks ran out of memory or time, so the job has a better request. */
  ranOut: boolean;
  count: number;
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
export function failureCards({ status, tasks, mask }: History): FailureCard[] {
  const stopped = tasks.filter(({ state }) => state === "failed" || state === "cancelled");
  const byId = new Map(stopped.map((task) => [task.id, task]));
  const failed = status.failures.map(
    (group): FailureCard => ({
      job: group.job,
      state: "failed",
      cause: cause(group),
      message: group.mixed ? ["various messages"] : printableLines(group.message ?? ""),
      explanation: explainFailure(group),
      ranOut: group.reason === "memory" || group.reason === "timeout",
      count: group.tasks.length,
      examples: group.tasks.slice(0, MAX_EXAMPLES).map((id) => exampleOf(byId.get(id)!, mask)),
    }),
  );
  const started = stopped.filter(({ state, log }) => state === "cancelled" && log !== null);
  const cancelled = [...groupBy(started, ({ job }) => job)].map(
    ([job, own]): FailureCard => ({
      job,
      state: "cancelled",
      cause: "cancelled",
      message: [],
      explanation: undefined,
      ranOut: false,
      count: own.length,
      examples: own.slice(0, MAX_EXAMPLES).map((task) => exampleOf(task, mask)),
    }),
  );
  return [...failed, ...cancelled];
}

function causeOf(task: TaskHistory): string {
  return task.state === "failed" ? cause(task) : task.state;
}

function exampleOf(task: TaskHistory, mask: History["mask"]): Example {
  const host = task.log === null ? null : task.attempts.at(-1)?.host;
  const where = [task.attempt > 1 && `attempt ${task.attempt}`, host && `on ${host}`];
  return {
    task,
    where: where.filter(Boolean).join(" "),
    detail: task.detail && task.detail !== causeOf(task) ? printableLines(task.detail) : [],
    log: mask(logTail(task.log)),
  };
}

/** The words for a log that has no lines to show, or more than are shown. */
export function logRemark({ task, log }: Example): string | undefined {
  if (task.log === null) return "It did not start, so it has no log.";
  if (log.isCut) return "Only the end of the log is shown.";
  return log.lines.length === 0 ? "It printed nothing." : undefined;
}
