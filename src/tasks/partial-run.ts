// The part of a pipeline that `--until` and `--only` let a submit run.
import { InputError } from "../system/errors.js";
import { selectRows } from "./row-selection.js";
import { jobNamedBy, select } from "./selector.js";
import { memoizeShared, type TaskGraph } from "./task-graph.js";

/** The options as the user gave them. They are stored for the jobs that a follow-up job expands. */
export interface PartialRun {
  until?: string[];
  only?: string[];
}

/** Some tasks, with all that they need. */
export interface Subgraph {
  /** By task number. */
  tasks: Uint8Array;
  /** The jobs that cannot be expanded yet, and that are wanted once they can. */
  deferred: Set<string>;
  /** By task number: the tasks that `--until` names. Their outputs count as final. */
  goals?: Uint8Array;
}

/** Undefined if neither option is given. Throws InputError for a name that matches nothing. */
export function subgraphOf(tasks: TaskGraph, { until, only }: PartialRun): Subgraph | undefined {
  const untilPart = until?.length ? subgraphUntil(tasks, until) : undefined;
  const onlyPart = only?.length ? subgraphOfRows(tasks, only) : undefined;
  if (!untilPart || !onlyPart) return untilPart ?? onlyPart;
  return {
    tasks: untilPart.tasks.map((flag, number) => flag & onlyPart.tasks[number]!),
    deferred: new Set([...untilPart.deferred].filter((name) => onlyPart.deferred.has(name))),
    goals: untilPart.goals,
  };
}

function subgraphUntil(tasks: TaskGraph, selectors: string[]): Subgraph {
  const selection = select(tasks, selectors);
  // A whole job takes the whole of the jobs above it, and so does a job whose tasks are not known.
  const wholeJobs = selectors.filter((selector) => selector === jobNamedBy(selector));
  const jobs = tasks.jobGraph.withAncestors([...wholeJobs, ...selection.deferred]);
  const wanted = selection.tasks.slice();
  for (const job of tasks.jobs.filter(({ name }) => jobs.has(name))) {
    wanted.fill(1, job.offset, job.offset + job.taskIndex.size);
  }
  addAncestors(tasks, wanted);
  return { tasks: wanted, deferred: deferredAmong(tasks, jobs), goals: selection.tasks };
}

function subgraphOfRows(tasks: TaskGraph, only: string[]): Subgraph {
  const rows = selectRows(tasks, only);
  const wanted = rows.tasks;
  const above = tasks.jobGraph.withAncestors(rows.deferred);
  // A deferred job also needs those of its ancestors that have no tasks by row, such as an index.
  for (const job of tasks.jobs.filter(({ name }) => above.has(name))) {
    if (!rows.jobsByRow.has(job.name)) wanted.fill(1, job.offset, job.offset + job.taskIndex.size);
  }
  if (!wanted.includes(1) && rows.deferred.length === 0) {
    throw new InputError(
      `--only ${only.join(" --only ")}: every task of these rows also needs other rows`,
      "Submit without --only, or name the tasks with --until.",
    );
  }
  addAncestors(tasks, wanted);
  return { tasks: wanted, deferred: deferredAmong(tasks, above) };
}

function deferredAmong({ deferred }: TaskGraph, jobs: Set<string>): Set<string> {
  return new Set(deferred.map(({ name }) => name).filter((name) => jobs.has(name)));
}

/** Goes from children to parents, and backwards within a job for the sake of `serial`. */
function addAncestors(tasks: TaskGraph, wanted: Uint8Array): void {
  const addParents = memoizeShared(({ job, tasks: parents }) => {
    for (const task of parents) wanted[job.offset + task] = 1;
  });
  for (const job of tasks.jobs.toReversed()) {
    for (let task = job.taskIndex.size - 1; task >= 0; task--) {
      if (wanted[job.offset + task] && job.taskIndex.has(task)) {
        job.dependencies(task).forEach(addParents);
      }
    }
  }
}
