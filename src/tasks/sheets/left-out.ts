// Warns of the rows and jobs that get no task because of an empty cell.
import type { Job } from "../../pipeline/model.js";
import type { ExpandContext } from "../job-tasks.js";
import type { ReadContext } from "../variables.js";

export function warnOfLeftOut(jobs: Job[], context: ExpandContext, _read: ReadContext): void {
  for (const job of jobs.filter(({ name }) => context.made.get(name)?.count === 0)) {
    const empty = job.each.find(
      ({ name }) => !context.variables.tables.get(name)!.column(name).some(Boolean),
    );
    if (!empty || context.variables.producedBy.has(empty.name)) continue;
    const message = `job "${job.name}" has no tasks, since ${empty.name} is empty in every row`;
    context.report(empty.at, message, undefined, "warning");
  }
}
