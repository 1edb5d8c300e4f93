// What a submit tells the user of its analysis, before it submits. None of this stops the submit.
import { problemAt } from "../pipeline/place.js";
import type { PlanInput } from "../plan/input.js";
import type { Analysis } from "../status/analysis.js";
import { isWithin } from "../status/changed-inputs.js";
import { missingInputs } from "../status/missing-inputs.js";
import { findTasksToRun } from "../status/run-reasons.js";
import type { TaskRef } from "../status/task-states.js";
import { taskIdOf } from "../store/model.js";
import type { Problem } from "../system/errors.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";
import { cannotExpand } from "./analyze.js";

/** A job's first tasks show whether it has old outputs, without a look at a million files. */
const MAX_TASKS_CHECKED = 2_000;
const MAX_NAMED = 5;

export function reportWarnings(analysis: Analysis & PlanInput, { onEvent }: Listener): void {
  if (!onEvent) return;
  const { tasks, run, reasons, unreadable, leftOut } = analysis;
  const runs = (number: number): boolean => reasons.of[number] !== undefined;
  const problems = [
    ...tasks.warnings,
    ...missingInputs(tasks, run.paths.workdir, runs),
    ...[...reasons.countByJob.keys()].flatMap((job) => oldOutputs(analysis, job)),
    ...acceptedWithoutOutputs(analysis),
    ...outdatedParents(analysis),
  ];
  for (const problem of problems) onEvent({ type: "warning", problem });
  for (const error of unreadable) onEvent({ type: "note", message: cannotExpand(error) });
  if (leftOut.toWithdraw.length > 0) {
    const what = `this takes ${named(leftOut.toWithdraw.map(taskIdOf))} out of the queue`;
    const message = `${what}, since it replaces a task that they need or writes their output`;
    onEvent({ type: "note", message });
  }
}

/** A rerun over old outputs, in a job that does not say whether they are to stay. */
function oldOutputs({ tasks, reasons, latest, files }: Analysis, job: JobTasks): Problem[] {
  if (!job.hasOutputs || job.job.fresh !== undefined) return [];
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  let checked = 0;
  for (let task = 0; task < job.taskIndex.size && checked < MAX_TASKS_CHECKED; task++) {
    const number = job.offset + task;
    if (!reasons.of[number] || !latest.arrayOf(number)) continue;
    checked++;
    const kept = job.keep(task).map(canonical);
    const isKept = (path: string): boolean => kept.some((each) => isWithin(canonical(path), each));
    const old = job.outputs(task).find((path) => !isKept(path) && files.exists(path));
    if (old === undefined) continue;
    const message = `${job.taskIndex.id(task)} runs again over its old output ${old}`;
    const hint =
      'Set "fresh: true" to remove old outputs first, or "fresh: false" if they are meant to stay.';
    return [problemAt(tasks.pipeline, job.job.outputs[0]!.at, message, hint, "warning")];
  }
  return [];
}

function acceptedWithoutOutputs({ tasks, accepted, files }: Analysis & PlanInput): Problem[] {
  const lacking: string[] = [];
  for (const job of accepted.size > 0 ? tasks.jobs : []) {
    forEachTask(job, (task) => {
      if (accepted.get(job.offset + task)?.hasOutputs !== false) return;
      lacking.push(`${job.taskIndex.id(task)} (no ${files.missing(job.outputs(task))})`);
    });
  }
  if (lacking.length === 0) return [];
  const message = `--accept counts as done tasks that lack an output: ${named(lacking)}`;
  const hint = "Run them with --from. --accept-existing takes only tasks whose outputs exist.";
  return [{ severity: "warning", message, hint }];
}

/** Resubmit runs only what failed, even if the done tasks that it builds on are outdated. */
function outdatedParents(analysis: Analysis): Problem[] {
  const { request, reasons } = analysis;
  if (request.command !== "resubmit" || reasons.countByJob.size === 0) return [];
  const outdated = findTasksToRun(analysis, { command: "status" }, new Map()).of;
  const outdatedIn = memoizeShared(({ job, tasks }): TaskRef | undefined => {
    const task = tasks.find(
      (each) => outdated[job.offset + each] && !reasons.of[job.offset + each],
    );
    return task === undefined ? undefined : { job, task };
  });
  return [...reasons.countByJob.keys()].flatMap((job): Problem[] => {
    for (let task = 0; task < job.taskIndex.size; task++) {
      if (!reasons.of[job.offset + task]) continue;
      const parent = job.dependencies(task).map(outdatedIn).find(Boolean);
      if (!parent) continue;
      const { why } = outdated[parent.job.offset + parent.task]!;
      const what = `${job.taskIndex.id(task)} builds on ${parent.job.taskIndex.id(parent.task)}`;
      const hint = "resubmit runs only what failed. To bring everything up to date: flow submit";
      return [{ severity: "warning", message: `${what}, which is outdated: ${why}`, hint }];
    }
    return [];
  });
}

function named(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}
