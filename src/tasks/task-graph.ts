import type { Job, Pipeline, Resources, SchedulerName } from "../pipeline/model.js";
import type { Problem } from "../system/errors.js";
import type { Fingerprint } from "./fingerprint.js";
import type { PerTask, Scope } from "./scope.js";
import type { Space } from "./task-index.js";

/** Some of one job's tasks, which another task waits for. */
export interface Wait {
  job: JobTasks;
  tasks: number[];
  /** How many of them must be done. */
  least: number;
  /** `when: always` or `at-least`: what counts is how they end, with no retry left. */
  lenient: boolean;
  /** Many tasks hold this same object, so what is worked out from it should be remembered. */
  shared: boolean;
}

/** What a task asks of the scheduler. Tasks that ask the same hold the same object. */
export interface Request {
  resources: Resources;
  raw: Partial<Record<SchedulerName, string[]>>;
  pack: number;
  limit: number | undefined;
}

/** A job with its tasks, which are numbered from 0 to `space.size`. */
export interface JobTasks {
  name: string;
  job: Job;
  space: Space;
  scope: Scope;
  /** Task t is number `offset + t` of the pipeline. */
  offset: number;
  /** Tasks that are not left out. */
  count: number;
  parents: JobTasks[];
  /** The variables that each task gets, and the `all_` lists. */
  exported: string[];
  lists: string[];
  /** Named in a script, but with several values. */
  unset: string[];
  /** No task appears in two of them, unless it is counted for two `at-least`. */
  waits: PerTask<Wait[]>;
  /** The job whose task with the same number is all that each task waits for, if there is one. */
  twin: JobTasks | undefined;
  /** A task's place in its `serial` chain. */
  rank: Int32Array | undefined;
  request: PerTask<Request>;
  /** Sorted, so that the order of a sheet's rows does not matter. */
  inputs: PerTask<string[]>;
  outputs: PerTask<string[]>;
  fingerprint: Fingerprint;
}

/** A job whose tasks are known only once the `after` jobs have ended. */
export interface UncountedJob {
  name: string;
  job: Job;
  after: string[];
}

export interface Tasks {
  pipeline: Pipeline;
  /** Every job, parents first, with the needs that run-time sources imply. */
  order: Job[];
  jobs: JobTasks[];
  byName: Map<string, JobTasks>;
  uncounted: UncountedJob[];
  /** One more than the highest task number. */
  size: number;
  warnings: Problem[];
}

/** Remembers `work` for shared waits, which keeps 3,000 tasks that wait for 3,000 others linear. */
export function perWait<T>(work: (wait: Wait) => T): (wait: Wait) => T {
  const known = new Map<Wait, T>();
  return (wait) => {
    if (!wait.shared) return work(wait);
    if (!known.has(wait)) known.set(wait, work(wait));
    return known.get(wait)!;
  };
}

export function forEachTask(job: JobTasks, visit: (task: number) => void): void {
  const { size, leftOut } = job.space;
  for (let task = 0; task < size; task++) if (!leftOut?.[task]) visit(task);
}

export function isLenient(job: Job): boolean {
  return job.needs.some((need) => need.always || need.atLeast !== undefined);
}
