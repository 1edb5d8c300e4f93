// Finds the final tasks: those that no other task waits for, like the goals of a Makefile.
import { forEachTask, type JobTasks, memoizeShared, type TaskGraph } from "../tasks/task-graph.js";

/** Most jobs can be judged as a whole, so the tasks' dependencies are walked only on demand. */
export function finalTaskTest(tasks: TaskGraph): (job: JobTasks, task: number) => boolean {
  const partlyNeeded = new Set<string>();
  const whollyNeeded = new Set<string>();
  for (const job of tasks.order) {
    const taskIndex = tasks.byName.get(job.name)?.taskIndex;
    const hasAllRows = taskIndex && !taskIndex.excluded && taskIndex.filteredRows.size === 0;
    for (const need of job.needs) {
      partlyNeeded.add(need.job);
      // A child with all its rows needs each of the parent's tasks. A deferred child may need any.
      if (!taskIndex || (hasAllRows && !need.only)) whollyNeeded.add(need.job);
    }
  }
  let needed: Uint8Array | undefined;
  return (job, task) => {
    if (whollyNeeded.has(job.name)) return false;
    if (!partlyNeeded.has(job.name) && !job.serialPosition) return true;
    needed ??= markNeeded(tasks);
    return !needed[job.offset + task];
  };
}

function markNeeded(tasks: TaskGraph): Uint8Array {
  const needed = new Uint8Array(tasks.size);
  const mark = memoizeShared((dependency) => {
    for (const task of dependency.tasks) needed[dependency.job.offset + task] = 1;
  });
  for (const job of tasks.jobs) forEachTask(job, (task) => job.dependencies(task).forEach(mark));
  return needed;
}
