// What each command asks for, and the reasons for which a task may have to run.

import type { TaskRef } from "../status/task-states.js";
import type { StepHeader } from "../store/model.js";
import { InputError } from "../system/errors.js";
import { type PartialRun, type Subgraph, subgraphOf } from "../tasks/partial-run.js";
import { withoutPaths } from "../tasks/selector.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import type { EarlyStopRow } from "../wrapper/early-stop.js";

export type Command = "submit" | "resubmit" | "follow-up" | "status";

/** All that differs between the commands in which tasks they run. */
export interface Policy {
  /** It queues tasks. Status asks only which done tasks a submit would run again. */
  submits: boolean;
  /** It runs tasks that no earlier command has asked for. */
  runsNew: boolean;
  /**
   * Which of the tasks that are done or in the queue it compares with the pipeline and their files.
   * `ancestors` are those on which the tasks that it runs build.
   */
  checksOutdated: "all" | "ancestors" | "none";
  /** Which failed, blocked and cancelled tasks it runs. A retry that is due runs in any case. */
  rerunsFailed: "all" | "selected" | "none";
  /** It remakes missing files for a retry or a later wave, whose submit has looked at them once. */
  rechecksFiles: boolean;
  /** A refusal ends it. Otherwise only the refused branch stops, and the others go on. */
  failsOnRefusal: boolean;
}

export const POLICIES: Record<Command, Policy> = {
  submit: {
    submits: true,
    runsNew: true,
    checksOutdated: "all",
    rerunsFailed: "all",
    rechecksFiles: true,
    failsOnRefusal: true,
  },
  resubmit: {
    submits: true,
    runsNew: false,
    checksOutdated: "ancestors",
    rerunsFailed: "selected",
    rechecksFiles: true,
    failsOnRefusal: true,
  },
  "follow-up": {
    submits: true,
    runsNew: false,
    checksOutdated: "none",
    rerunsFailed: "none",
    rechecksFiles: false,
    failsOnRefusal: false,
  },
  status: {
    submits: false,
    runsNew: true,
    checksOutdated: "all",
    rerunsFailed: "none",
    rechecksFiles: true,
    failsOnRefusal: false,
  },
};

/** The tasks that a command means. Its selectors have been looked up in the task graph. */
export interface TaskRequest {
  command: Command;
  /** Submit's `--until` and `--only`, and the tasks that they let run. */
  part?: PartialRun;
  subgraph?: Subgraph;
  skipFailed?: boolean;
  acceptExisting?: boolean;
  overwrite?: boolean;
  /** The arguments with which these commands mean the same run, for a refusal to show. */
  sameRun?: Record<"submit" | "clean", string[]>;
  /** By task number, 1 for the tasks of `--from`, of `--accept`, and of resubmit's selectors. */
  from?: Uint8Array;
  accept?: Uint8Array;
  selected?: Uint8Array;
  /** `accept` without the tasks that `--accept-existing` adds. */
  acceptNamed?: Uint8Array;
  /** The jobs that `--accept` names and that cannot be expanded yet. */
  acceptDeferred?: string[];
  /** Resubmit was given `--memory`, `--time` or `--set`. */
  hasOverrides?: boolean;
  /** It was given `--set`, so the tasks that it runs may differ from their last success. */
  setsValues?: boolean;
}

/** Code acts on a reason's kind, so its words can change freely. */
export type ReasonKind =
  // The task has no result.
  | "new"
  | "unsubmitted"
  | "retry"
  | "unsuccessful"
  // The user has named it with `--from`.
  | "from"
  // It no longer gives what the pipeline asks for. outdated.ts finds these.
  | "definition"
  | "input"
  | "missing-output"
  | "changed-output"
  | "overwritten"
  | "resources"
  // A task that it waits for is to run or has run since, or it now waits for other tasks.
  | "parent"
  | "dependencies";

export interface RunReason {
  kind: ReasonKind;
  /** The reason as the user reads it. */
  why: string;
  /** Reasons that differ only in a task's or a file's name share this, and are counted together. */
  countedAs: string;
  /**
   * - `user`: the user asked for the task, or for one that it waits for.
   * - `resubmit`: the task failed and resubmit selects it, so it gets `--memory` and `--time`.
   * - `unsubmitted`: an earlier command asked for the task. It keeps that command's settings.
   * - `retry`: the job's `retry` key asks for the task. It keeps its settings too, or gets more.
   */
  trigger: "user" | "resubmit" | "unsubmitted" | "retry";
}

/** How a task's new attempt may stop a rerun early. `mode` is one of `EARLY_STOP`. */
export interface EarlyStop extends EarlyStopRow {
  mode: number;
}

/** The tasks that must run. */
export interface RunReasons {
  /** By task number. */
  of: (RunReason | undefined)[];
  /** Only jobs with a task to run are in this map. */
  countByJob: Map<JobTasks, number>;
  /**
   * Tasks of a job that was just expanded, which cannot run because a dependency has failed or they
   * were refused. They are stored as held back, so that later commands find them.
   */
  blockedAtExpansion: TaskRef[];
  /** By task number: those that may be spared, or may spare their children. */
  earlyStops: Map<number, EarlyStop>;
  /** The jobs with a task that its wrapper may put off, which a follow-up job must then submit. */
  mayBePutOff: Set<string>;
  /** The accepted tasks whose output was edited. To their children, each is a new result. */
  acceptedAnew: Set<number>;
}

export function reason(kind: ReasonKind, why: string, countedAs: string = why): RunReason {
  return { kind, why, countedAs, trigger: "user" };
}

/** Whether flow runs the task of its own accord, to finish what an earlier command began. */
export function isAutomatic(given: RunReason | undefined): boolean {
  return given?.trigger === "unsubmitted" || given?.trigger === "retry";
}

export function noReasons(): RunReasons {
  return {
    of: [],
    countByJob: new Map(),
    blockedAtExpansion: [],
    earlyStops: new Map(),
    mayBePutOff: new Set(),
    acceptedAnew: new Set(),
  };
}

type Part = Pick<TaskRequest, "part" | "subgraph">;

/** For the submit that was given the options. */
export function partOfSubmit(tasks: TaskGraph, given: PartialRun): Part {
  const part = { ...given, until: given.until && withoutPaths(tasks, given.until) };
  const subgraph = subgraphOf(tasks, part);
  return subgraph ? { part, subgraph } : {};
}

/** The tasks that the last submit asked for. Undefined for all, or if its options no longer fit. */
export function lastAskedFor(
  tasks: TaskGraph,
  header: StepHeader | undefined,
): Subgraph | undefined {
  const subgraph = header?.part && subgraphIfAny(tasks, header.part);
  // Only that submit had to make its goals' missing files again.
  return subgraph && { ...subgraph, goals: undefined };
}

/** Whether the last submit asked for a task, by its number. */
export function askedForTest(
  tasks: TaskGraph,
  header: StepHeader | undefined,
): (number: number) => boolean {
  const subgraph = lastAskedFor(tasks, header);
  return (number) => !subgraph || subgraph.tasks[number] === 1;
}

/** For a later command that expands the deferred jobs: all tasks, but for those jobs' own. */
export function partOfDeferred(tasks: TaskGraph, header: StepHeader | undefined): Part {
  const limited = Object.entries(header?.deferredParts ?? {});
  if (limited.length === 0) return {};
  const allowed = new Uint8Array(tasks.size).fill(1);
  const known = new Map<string, Subgraph | undefined>();
  for (const [name, parts] of limited) {
    const job = tasks.byName.get(name);
    if (!job) continue;
    const subgraphs = parts.map((part) => {
      const key = JSON.stringify(part);
      if (!known.has(key)) known.set(key, subgraphIfAny(tasks, part));
      return known.get(key);
    });
    for (let number = job.offset; number < job.offset + job.taskIndex.size; number++) {
      allowed[number] = subgraphs.some((subgraph) => subgraph?.tasks[number]) ? 1 : 0;
    }
  }
  return {
    subgraph: { tasks: allowed, deferred: new Set(tasks.deferred.map(({ name }) => name)) },
  };
}

/** A selector of run-time tasks may turn out to match none, and that must not stop the retries. */
function subgraphIfAny(tasks: TaskGraph, part: PartialRun): Subgraph | undefined {
  try {
    return subgraphOf(tasks, part);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
