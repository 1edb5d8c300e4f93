// Failures grouped by job and cause, so that many of one kind cannot hide one of another.
import type { History, TaskHistory } from "../../api/history-types.js";
import type { JobStatus } from "../../types.js";
import { cause, explainExit } from "../states.js";
import { groupBy, printableLines } from "../text.js";
import { type LogTail, logTail } from "./log-tail.js";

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
