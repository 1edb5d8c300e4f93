// What a command asks for, and the reasons for which a task may have to run.
import type { PartialRun, Subgraph } from "../tasks/partial-run.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { TaskRef } from "./task-states.js";

/** The tasks that a command means. Its selectors have been looked up in the task graph. */
export interface TaskRequest {
  /** `status` asks only which done tasks are outdated. */
  command: "submit" | "resubmit" | "follow-up" | "status";
  /** Submit's `--until` and `--only`, and the tasks that they let run. */
  part?: PartialRun;
  subgraph?: Subgraph;
  skipFailed?: boolean;
  acceptExisting?: boolean;
  /** By task number, 1 for the tasks of `--from`, of `--accept`, and of resubmit's selectors. */
  from?: Uint8Array;
  accept?: Uint8Array;
  selected?: Uint8Array;
  /** The jobs that `--accept` names and that cannot be expanded yet. */
  acceptDeferred?: string[];
  /** Resubmit was given `--memory`, `--time` or `--set`. */
  hasOverrides?: boolean;
}

export interface RunReason {
  /** The reason as the user reads it. */
  why: string;
  /**
   * Reasons that differ only in a task's or a file's name share a key, and are counted together.
   */
  groupKey: string;
  /**
   * - `user`: the user asked for the task, or for one that it waits for.
   * - `resubmit`: the task failed and resubmit selects it, so it gets `--memory` and `--time`.
   * - `unsubmitted`: an earlier command asked for the task. It keeps that command's settings.
   * - `retry`: the job's `retry` key asks for the task. It keeps its settings too, or gets more.
   */
  trigger: "user" | "resubmit" | "unsubmitted" | "retry";
  isMissingOutput?: boolean;
}

/** The tasks that must run. */
export interface RunReasons {
  /** By task number. */
  of: (RunReason | undefined)[];
  /** Only jobs with a task to run are in this map. */
  countByJob: Map<JobTasks, number>;
  /**
   * Tasks of a job that was just expanded, which cannot run because a dependency has failed. They
   * are stored as held back, so that resubmit finds them.
   */
  blockedAtExpansion: TaskRef[];
}

export function userReason(why: string, groupKey: string = why): RunReason {
  return { why, groupKey, trigger: "user" };
}

/** Whether flow runs the task of its own accord, to finish what an earlier command began. */
export function isAutomatic(reason: RunReason | undefined): boolean {
  return reason?.trigger === "unsubmitted" || reason?.trigger === "retry";
}

export function noReasons(): RunReasons {
  return { of: [], countByJob: new Map(), blockedAtExpansion: [] };
}
