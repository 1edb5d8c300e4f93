// Notes the done tasks that ran with other values than the pipeline's.
import type { Analysis } from "../rerun/analysis.js";
import { forEachTask } from "../tasks/task-graph.js";

/** At most one note for each job. */
export function findDoubts({ tasks, states, reasons, latest }: Analysis): string[] {
  return tasks.jobs.flatMap((job) => {
    const found: number[] = [];
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const array = latest.arrayOf(number);
      if (array?.kind !== "tasks" || states[number] !== "done" || reasons.of[number]) return;
      if (array.varOverrides) found.push(task);
    });
    if (found.length === 0) return [];
    const set = Object.entries(latest.arrayOf(job.offset + found[0]!)!.varOverrides!);
    const values = set.map(([name, value]) => `${name}=${value}`).join(" --set ");
    const others = found.length > 1 ? ` (and ${found.length - 1} more)` : "";
    const ids = job.taskIndex.id(found[0]!) + others;
    return `${ids} ran with resubmit --set ${values}, and not with the pipeline's values`;
  });
}
