// The tasks of a pipeline, as every later stage sees them.
import type { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Offset, Pipeline, Resources, SchedulerName } from "../pipeline/model.js";
import type { Problem } from "../system/errors.js";
import type { CondaFile } from "./conda.js";
import type { JobFiles } from "./files.js";
import type { Fingerprint } from "./fingerprint.js";
import type { Gathers } from "./gathers.js";
import type { NamedPathsOfJob } from "./named-paths.js";
import type { OutputIndex } from "./output-index.js";
import type { PerTask, Scope } from "./scope.js";
import type { TaskIndex } from "./task-index.js";

/** Some of one job's tasks, which another task waits for. */
export interface Dependency {
  job: JobTasks;
  tasks: number[];
  /** How many of them must be done. */
  minDone: number;
  /**
   * Set for `when: always` and `at-least`, which wait until the tasks have ended with no retry
   * left.
   */
  toleratesFailure: boolean;
  /**
   * Set if many tasks hold this same object, so that what is worked out from it should be
   * remembered.
   */
  shared: boolean;
  /**
   * Set if only a file implies the need. It holds no task that a written need gives, unless it is
   * `shared` and the written one is not.
   */
  implied?: true;
}

/** What a task asks of the scheduler. Tasks that ask the same hold the same object. */
export interface ResourceRequest {
  resources: Resources;
  raw: Partial<Record<SchedulerName, string[]>>;
  /** Undefined if the pipeline does not say. */
  pack: number | undefined;
  parallel: number | undefined;
  limit: number | undefined;
  /** Why the task cannot be submitted: a resource of its could not be worked out. */
  problem?: { at: Offset; message: string };
}

/** A job with its tasks, which are numbered from 0 to `taskIndex.size`. */
export interface JobTasks extends JobFiles, NamedPathsOfJob {
  name: string;
  job: Job;
  taskIndex: TaskIndex;
  scope: Scope;
  /** Task t is number `offset + t` of the pipeline. */
  offset: number;
  /** The number of tasks that are not excluded. */
  count: number;
  parents: JobTasks[];
  /** The variables that each task gets, and the `all_` lists. */
  exported: string[];
  lists: string[];
  /** Those of `exported` that come from a glob, and so are paths. */
  globVariables: string[];
  /** The variables that a script names but does not get, because they have several values. */
  unset: string[];
  /** No task is in two of a task's dependencies, unless it is counted for two `at-least`. */
  dependencies: PerTask<Dependency[]>;
  /** The job whose task with the same number is all that each task waits for, if there is one. */
  oneToOneParent: JobTasks | undefined;
  /** How many tasks of its own job a task waits for, one after another, as in a `serial` chain. */
  serialPosition: Int32Array | undefined;
  request: PerTask<ResourceRequest>;
  /** The text of `$FLOW_ROWS`, if a script names it. Tasks with the same rows share one string. */
  rows?: PerTask<string>;
  /** Set if the job has named files. */
  gathers?: Gathers;
  /** Whether its tasks get `$FLOW_VALUES`. */
  getsValuesFile?: boolean;
  /** `$FLOW_PIPELINE_DIR`, which is absolute or starts at the work directory. */
  folder: string;
  /** The `after` jobs whose files were read before this job's tasks could be made. */
  expandedAfter: ReadonlySet<string>;
  /** The paths in the job's code that have given it a need. */
  readInCode?: { path: string; isPattern: boolean }[];
  fingerprint: Fingerprint;
  conda?: CondaFile;
}

/** A job whose tasks are known only once the `after` jobs have ended. */
export interface DeferredJob {
  name: string;
  job: Job;
  after: string[];
}

/** What a glob with `after` matched. */
export interface RunTimeGlob {
  /** The variable, and where it is written. */
  name: string;
  at: Offset;
  /** The `after` job. */
  job: string;
  matches: string[];
}

export interface TaskGraph {
  pipeline: Pipeline;
  /** Every job, deferred ones too, with the needs that run-time sources imply. */
  jobGraph: JobGraph;
  /** The same jobs, parents first. */
  order: Job[];
  jobs: JobTasks[];
  byName: Map<string, JobTasks>;
  deferred: DeferredJob[];
  /** One more than the highest task number. */
  size: number;
  /** The value of a variable that is one value rather than a list or a column. */
  singleValue(name: string): string | undefined;
  outputIndex: OutputIndex;
  /** The globs with `after` that have been read. */
  runTimeGlobs: RunTimeGlob[];
  /** What the other globs matched. */
  globMatches: string[];
  /** By job, for deferred jobs too. */
  conda: Map<string, CondaFile>;
  warnings: Problem[];
}

/**
 * Remembers `work` for shared dependencies, which keeps 3,000 tasks that wait for 3,000 others
 * linear.
 */
export function memoizeShared<T>(
  work: (dependency: Dependency) => T,
): (dependency: Dependency) => T {
  const known = new Map<Dependency, T>();
  return (dependency) => {
    if (!dependency.shared) return work(dependency);
    if (!known.has(dependency)) known.set(dependency, work(dependency));
    return known.get(dependency)!;
  };
}

export function forEachTask(job: JobTasks, visit: (task: number) => void): void {
  const { size, excluded } = job.taskIndex;
  for (let task = 0; task < size; task++) if (!excluded?.[task]) visit(task);
}

export function jobToleratesFailure(job: Job): boolean {
  return job.needs.some((need) => need.always || need.atLeast !== undefined);
}
