// What a submit tells the user of its analysis, before it submits. None of this stops the submit.
import type { PlanInput } from "../plan/input.js";
import type { Analysis } from "../status/analysis.js";
import { missingInputs } from "../status/missing-inputs.js";
import { taskIdOf } from "../store/model.js";
import type { Problem } from "../system/errors.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";
import { cannotExpand } from "./analyze.js";

const MAX_NAMED = 5;

export function reportWarnings(analysis: Analysis & PlanInput, { onEvent }: Listener): void {
  if (!onEvent) return;
  const { tasks, run, reasons, unreadable, leftOut } = analysis;
  const runs = (number: number): boolean => reasons.of[number] !== undefined;
  const problems = [
    ...tasks.warnings,
    ...missingInputs(tasks, run.paths.workdir, runs),
    ...acceptedWithoutOutputs(analysis),
  ];
  for (const problem of problems) onEvent({ type: "warning", problem });
  for (const error of unreadable) onEvent({ type: "note", message: cannotExpand(error) });
  if (leftOut.toWithdraw.length > 0) {
    const what = `this takes ${named(leftOut.toWithdraw.map(taskIdOf))} out of the queue`;
    const message = `${what}, since it replaces a task that they need or writes their output`;
    onEvent({ type: "note", message });
  }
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

function named(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}
