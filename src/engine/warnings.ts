// What a submit tells the user of its analysis, before it submits. None of this stops the submit.
import type { Analysis } from "../status/analysis.js";
import { missingInputs } from "../status/missing-inputs.js";
import type { Listener } from "../types.js";
import { cannotExpand } from "./analyze.js";

export function reportWarnings(analysis: Analysis, { onEvent }: Listener): void {
  if (!onEvent) return;
  const { tasks, run, reasons, unreadable } = analysis;
  const runs = (number: number): boolean => reasons.of[number] !== undefined;
  const problems = [...tasks.warnings, ...missingInputs(tasks, run.paths.workdir, runs)];
  for (const problem of problems) onEvent({ type: "warning", problem });
  for (const error of unreadable) onEvent({ type: "note", message: cannotExpand(error) });
}
