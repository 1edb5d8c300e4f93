// Checks of the tasks' files that look at every task, and so are made only before a submit.
import type { Report } from "./job-tasks.js";
import type { Owner } from "./output-index.js";
import type { TaskGraph } from "./task-graph.js";

export function checkFiles(tasks: TaskGraph, report: Report): void {
  for (const [first, second] of tasks.outputIndex.clashes()) {
    report(
      second.job.job.outputs[0]!.at,
      `${idOf(first)} and ${idOf(second)} both have the output ${second.path}`,
      first.job === second.job ? `Put each variable of "each" in the path.` : undefined,
    );
  }
}

export function idOf({ job, task }: Pick<Owner, "job" | "task">): string {
  return job.taskIndex.id(task);
}
