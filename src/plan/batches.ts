// Tasks that ask for the same and can share a submission, and the arrays that some of them make.
import { chunk, groupBy } from "../system/collections.js";
import { forEachTask, type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";
import { packResources, secondsInPack } from "./packs.js";
import type { ArrayContents, PlannedPack, SubmitSettings } from "./planned-array.js";

/** An array's logs are in one folder, and no folder should hold more files than this. */
export const MAX_TASKS_IN_ARRAY = 10_000;

/** A list of one job's tasks or of a group's units. The queue's limits decide where it is cut. */
export interface Batch {
  jobs: JobTasks[];
  length: number;
  /** What one task, or one unit, asks for. */
  settings: SubmitSettings;
  /** What one submission of these items holds. */
  slice(from: number, to: number): SubmissionContents;
}

export interface SubmissionContents {
  arrays: ArrayContents[];
  /** Undefined if each task has an allocation to itself. */
  pack?: Omit<PlannedPack, "arrays">;
}

export function batchOfTasks(job: JobTasks, tasks: number[], settings: SubmitSettings): Batch {
  return {
    jobs: [job],
    length: tasks.length,
    settings,
    slice: (from, to) => contentsOf(job, tasks.slice(from, to), settings),
  };
}

function contentsOf(job: JobTasks, tasks: number[], settings: SubmitSettings): SubmissionContents {
  const inFullest = Math.min(settings.pack, tasks.length);
  if (inFullest === 1) {
    return { arrays: [{ job, tasks, settings: { ...settings, pack: 1, parallel: 1 } }] };
  }
  const parallel = Math.min(settings.parallel, inFullest);
  const secondsEach = secondsInPack(job, settings.resources);
  const seconds = secondsEach && secondsEach * Math.ceil(inFullest / parallel);
  const allocation = {
    size: Math.ceil(tasks.length / settings.pack),
    parallel,
    resources: packResources(settings.resources, parallel, seconds),
  };
  const whole: ArrayContents = { job, tasks, settings };
  if (tasks.length > MAX_TASKS_IN_ARRAY) {
    whole.elements = tasks.map((_, index) => Math.floor(index / settings.pack) + 1);
  }
  return { arrays: cutForLogs(whole), pack: { allocation, settings } };
}

/** The parts stay in one submission, so an array that must be cut has to have `elements`. */
export function cutForLogs(whole: ArrayContents): ArrayContents[] {
  const elements = whole.elements && chunk(whole.elements, MAX_TASKS_IN_ARRAY);
  return chunk(whole.tasks, MAX_TASKS_IN_ARRAY).map((tasks, nth) => ({
    ...whole,
    tasks,
    elements: elements?.[nth],
  }));
}

// Picks and sorts lists of one job's tasks.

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
