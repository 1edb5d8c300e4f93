// Picks and sorts lists of one job's tasks.
import { groupBy } from "../system/collections.js";
import { forEachTask, type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";

/** `test` takes a task's number in the pipeline. */
export function tasksWhere(job: JobTasks, test: (number: number) => boolean): number[] {
  const tasks: number[] = [];
  forEachTask(job, (task) => {
    if (test(job.offset + task)) tasks.push(task);
  });
  return tasks;
}

/** A `serial` job needs an array for each position in its chains, in that order. */
export function bySerialPosition({ serialPosition }: JobTasks, tasks: number[]): number[][] {
  if (!serialPosition) return [tasks];
  const byPosition = [...groupBy(tasks, (task) => serialPosition[task]!)];
  return byPosition.sort(([a], [b]) => a - b).map(([, atPosition]) => atPosition);
}

/** A task whose parent is excluded waits for that parent's parents, perhaps with `when: always`. */
export function anyToleratesFailure(job: JobTasks, tasks: number[]): boolean {
  const hasExcludedParent = job.parents.some((parent) => parent.taskIndex.excluded);
  if (!jobToleratesFailure(job.job) && !hasExcludedParent) return false;
  return tasks.some((task) => job.dependencies(task).some((each) => each.toleratesFailure));
}
