// `flow submit --accept-existing`: finds the new tasks whose results are there already.
import type { FileContext } from "../files/manifest.js";
import { isPlaceholder } from "../files/ownership.js";
import type { TaskStates } from "../status/task-states.js";
import { forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { TaskRequest } from "./policy.js";
import { findTasksToRun } from "./reasons.js";

/** By task number: the tasks that `--accept` names, and those whose outputs all exist. */
export function withExistingAccepted(
  context: TaskStates & FileContext,
  { accept, from, subgraph }: TaskRequest,
): Uint8Array {
  const { tasks, states, files } = context;
  const accepted = accept?.slice() ?? new Uint8Array(tasks.size);
  const outdated = findTasksToRun(context, { command: "status", from, accept }, new Map()).of;

  /** A result that is about to change cannot vouch for its children's. */
  function staysDone(number: number): boolean {
    const reason = outdated[number];
    return states[number] === "done" && (!reason || reason.kind === "missing-output");
  }

  function isEmptyFolder(path: string): boolean {
    return files.stat(path)!.isFolder && files.outputsBelow([path]).every(isPlaceholder);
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
      if (outputs.every(isEmptyFolder)) return;
      if (job.dependencies(task).every(isMet)) accepted[number] = 1;
    });
  }
  return accepted;
}
