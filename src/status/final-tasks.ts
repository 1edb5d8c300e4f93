import { forEachTask, type JobTasks, memoizeShared, type TaskGraph } from "../tasks/task-graph.js";

/** Tells whether no task waits for a task. Only then is its missing output a reason to run it. */
export function unneededTasks(tasks: TaskGraph): (job: JobTasks, task: number) => boolean {
  const named = new Set<string>();
  const whollyNeeded = new Set<string>();
  for (const job of tasks.order) {
    const taskIndex = tasks.byName.get(job.name)?.taskIndex;
    for (const need of job.needs) {
      named.add(need.job);
      // Every task shares a row with some task of a child that has all its rows. An uncounted child may need any.
      if (!taskIndex || (!taskIndex.excluded && taskIndex.filteredRows.size === 0 && !need.only))
        whollyNeeded.add(need.job);
    }
  }
  let needed: Uint8Array | undefined;
  return (job, task) => {
    if (whollyNeeded.has(job.name)) return false;
    if (!named.has(job.name) && !job.serialPosition) return true;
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
