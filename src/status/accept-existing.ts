// `flow submit --accept-existing`: finds the new tasks whose results are there already.
import { forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { InputContext } from "./changed-inputs.js";
import type { TaskRequest } from "./request.js";
import { findTasksToRun } from "./run-reasons.js";
import type { TaskStates } from "./task-states.js";

/** By task number: the tasks that `--accept` names, and those whose outputs all exist. */
export function withExistingAccepted(
  context: TaskStates & InputContext,
  { accept, from, subgraph }: TaskRequest,
): Uint8Array {
  const { tasks, states, files } = context;
  const accepted = accept?.slice() ?? new Uint8Array(tasks.size);
  const outdated = findTasksToRun(context, { command: "status", from, accept }, new Map()).of;

  /** A result that is about to change cannot vouch for its children's. */
  function staysDone(number: number): boolean {
    const reason = outdated[number];
    return states[number] === "done" && (!reason || reason.isMissingOutput === true);
  }

  const isMet = memoizeShared(({ job, tasks: parents }) =>
    parents.every((task) => accepted[job.offset + task] || staysDone(job.offset + task)),
  );
  for (const job of tasks.jobs.filter(({ hasOutputs }) => hasOutputs)) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (states[number] !== "new" || from?.[number]) return;
      if (subgraph && !subgraph.tasks[number]) return;
      const outputs = job.outputs(task);
      if (outputs.length === 0 || files.missing(outputs) !== undefined) return;
      if (job.dependencies(task).every(isMet)) accepted[number] = 1;
    });
  }
  return accepted;
}
