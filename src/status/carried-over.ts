// What a task's new attempt must know of the files that its earlier attempts left.
import type { Attempt } from "../store/model.js";
import { DONE } from "../store/records.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { CLOCK_SLACK_SECONDS, ownFilesToInherit } from "./attempt-files.js";
import { OutdatedCheck } from "./outdated.js";

export interface CarriedOver {
  /** By task number: the files in its input folders that the task has written itself. */
  ownFiles: Map<number, string[]>;
  /** The numbers of the tasks that fail if they write none of their outputs. */
  mustRewrite: Set<number>;
}

export function findCarriedOver(analysis: Analysis): CarriedOver {
  const { run, reasons, latest, states } = analysis;
  const outdated = new OutdatedCheck(analysis);
  const found: CarriedOver = { ownFiles: new Map(), mustRewrite: new Set() };
  for (const job of reasons.countByJob.keys()) {
    const mayKeepOldOutputs =
      job.hasOutputs && job.job.fresh === undefined && !job.job.keep?.length;
    if (!job.hasInputs && !mayKeepOldOutputs) continue;
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const attempt = reasons.of[number] && latest.of(number);
      if (!attempt) return;
      const last = { job, task, attempt, succeeded: states[number] === "done" };
      const own = job.hasInputs ? ownFilesToInherit(analysis, run.records, last) : [];
      if (own.length > 0) found.ownFiles.set(number, own);
      if (mayKeepOldOutputs && hasOutputOfOtherFailedScript(analysis, outdated, job, task)) {
        found.mustRewrite.add(number);
      }
    });
  }
  return found;
}

/**
 * A script may skip work whose output exists, so an untouched output is usually only a warning.
 * But an output cannot be this script's result if a different script wrote it and then failed.
 */
function hasOutputOfOtherFailedScript(
  { run, latest, files }: Analysis,
  outdated: OutdatedCheck,
  job: JobTasks,
  task: number,
): boolean {
  const isDone = (attempt: Attempt): boolean =>
    attempt.array.kind === "accepted" ||
    (attempt.array.kind === "tasks" && (run.records.flags(attempt) & DONE) !== 0);
  let attempt = latest.of(job.offset + task);
  for (; attempt && !isDone(attempt); attempt = attempt.previous) {
    if (run.records.keptExecutions(attempt) === 0) continue;
    if (!outdated.changedDefinition(job, task, attempt)) continue;
    const startedAt = Math.floor(run.records.claim(attempt).executions[0]!.startedAt);
    const isNewer = (path: string): boolean =>
      (files.stat(path)?.seconds ?? 0) >= startedAt - CLOCK_SLACK_SECONDS;
    if (job.outputs(task).some(isNewer)) return true;
  }
  return false;
}
