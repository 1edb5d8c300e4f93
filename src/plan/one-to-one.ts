// Splits a job's tasks like its parent's arrays, so that element i can wait for element i alone.

import { groupBy } from "../system/collections.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { type PlannedArray, type PlannedArrays, submittedAs } from "./planned-array.js";

/** A parent with this many more arrays than its size calls for is not worth copying. */
const MAX_EXTRA_PARTS = 32;

/** Undefined unless the tasks pair off with all the tasks of some of this step's arrays. */
export function splitLikeParents(
  job: JobTasks,
  tasks: number[],
  arrays: PlannedArrays,
  maxArray: number,
): number[][] | undefined {
  if (tasks.length < 2) return undefined;
  const parts = new Map<PlannedArray, number[]>();
  let parentTasks = 0;
  for (const task of tasks) {
    const parent = oneToOneParent(job, task, arrays);
    if (parent === undefined) return undefined;
    const parentArray = arrays.arrayOf[parent]!;
    let part = parts.get(parentArray);
    if (!part) {
      parentTasks += parentArray.tasks.length;
      if (parentTasks > tasks.length) return undefined;
      part = new Array<number>(parentArray.tasks.length).fill(-1);
      parts.set(parentArray, part);
    }
    const index = arrays.indexOf[parent]!;
    if (part[index] !== -1) return undefined;
    part[index] = task;
  }
  if (parts.size > MAX_EXTRA_PARTS + tasks.length / maxArray) return undefined;
  const bySubmission = groupBy(parts, ([array]) => submittedAs(array));
  return [...bySubmission.values()].map((own) => own.flatMap(([, part]) => part));
}

/** The number of a task that only this task waits for. Of several, the one submitted last. */
function oneToOneParent(job: JobTasks, task: number, arrays: PlannedArrays): number | undefined {
  let parent: number | undefined;
  let lastArray = 0;
  for (const dependency of job.dependencies(task)) {
    if (dependency.tasks.length !== 1 || dependency.shared) continue;
    const number = dependency.job.offset + dependency.tasks[0]!;
    const array = arrays.arrayOf[number];
    if (array?.kind !== "tasks" || array.number < lastArray) continue;
    parent = number;
    lastArray = array.number;
  }
  return parent;
}
