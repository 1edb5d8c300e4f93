// What a submit tells the user of its analysis, before it submits. None of this stops the submit.
import type { PlanInput } from "../plan/input.js";
import type { Analysis } from "../rerun/analysis.js";
import { missingInputs } from "../status/missing-inputs.js";
import { taskIdOf } from "../store/model.js";
import type { Listener } from "../types.js";
import { named } from "./output-checks.js";
import type { OutputPlan } from "./outputs.js";

export function reportWarnings(
  analysis: Analysis & PlanInput & { outputs: OutputPlan },
  { onEvent }: Listener,
): void {
  if (!onEvent) return;
  const { tasks, run, reasons, leftOut } = analysis;
  const runs = (number: number): boolean => reasons.of[number] !== undefined;
  const problems = [...tasks.warnings, ...missingInputs(tasks, run.paths.workdir, runs)];
  for (const problem of problems) onEvent({ type: "warning", problem });
  for (const message of analysis.outputs.notes) onEvent({ type: "note", message });
  if (leftOut.toWithdraw.length > 0) {
    const what = `this takes ${named(leftOut.toWithdraw.map(taskIdOf))} out of the queue`;
    const message = `${what}, since it replaces a task that they need or writes their output`;
    onEvent({ type: "note", message });
  }
}
