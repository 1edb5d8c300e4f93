// All that the planner knows. It is plain data, so planning reads no file and asks no scheduler.
import type { Resources, Site } from "../pipeline/model.js";
import type { EarlierAttempts, LeftOutAttempts } from "../rerun/displaced.js";
import type { RunReasons } from "../rerun/policy.js";
import type { TempFile } from "../rerun/temp-files.js";
import type { AttemptState } from "../status/attempt-state.js";
import type { LatestAttempts } from "../status/latest-attempts.js";
import type { TaskState } from "../status/task-states.js";
import type { JobArray, StepSettings } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import type { DeferredJob, JobTasks, TaskGraph } from "../tasks/task-graph.js";
import type { SubmitLimits } from "./limits.js";

export interface PlanInput {
  paths: RunPaths;
  runId: string;
  /** The number of the step that is planned, and the settings that it leaves. */
  step: number;
  settings: StepSettings;
  site: Site;
  limits: SubmitLimits;

  tasks: TaskGraph;
  /** These four are by task number. */
  latest: LatestAttempts;
  states: TaskState[];
  failures: Map<number, AttemptState>;
  accepted: Map<number, AcceptedTask>;
  reasons: RunReasons;
  earlier: EarlierAttempts;
  leftOut: LeftOutAttempts;
  unneededTempFiles: TempFile[];
  /** The jobs that a follow-up job is to expand. */
  deferred: DeferredJob[];
  /** How many tasks those jobs had when they were last expanded. */
  formerDeferredTasks: number;

  /** The arrays of earlier steps that are still in the queue, oldest first. */
  queuedArrays: JobArray[];
  /** Those of them that are follow-up jobs which have not started, and can. */
  pendingFollowUps: JobArray[];
  /** How many early follow-up jobs were submitted in the last minute. */
  recentEarlyFollowUps: number;

  overrides: Overrides;
  /** Finds a job's tasks as they are under the values of `resubmit --set`. */
  withValues(values: Record<string, string> | undefined, job: JobTasks): OverriddenJob;
}

/** The files of a task that is accepted as done, as they were at that moment. */
export interface AcceptedTask {
  stampLines: string[];
  hasOutputs: boolean;
}

/** `resubmit --memory`, `--time` and `--set`. */
export interface Overrides {
  resources?: Resources;
  set?: Record<string, string>;
}

export interface OverriddenJob {
  job: JobTasks;
  /** Gives the position in `job` of the task that has this position in the pipeline's own job. */
  task(task: number): number;
}
