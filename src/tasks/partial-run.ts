// The part of a pipeline that `--until` and `--only` let a submit run.

import { didYouMean } from "../pipeline/diagnostics.js";
import { addTo } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import { jobNamedBy, select } from "./selector.js";
import {
  type Dependency,
  forEachTask,
  type JobTasks,
  memoizeShared,
  type TaskGraph,
} from "./task-graph.js";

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

// `--only NAME=VALUE`: the tasks of some rows, without any task that gathers over other rows.

/** The rows in which a variable has one of some values. */
interface RowFilter {
  name: string;
  values: Set<string>;
  /** The variables of the same table. A job that repeats over one of them has tasks by row. */
  columns: Set<string>;
}

export interface RowSelection {
  /** By task number. */
  tasks: Uint8Array;
  /** The jobs that cannot be expanded yet, and that will have tasks of these rows. */
  deferred: string[];
  /** The jobs that repeat over these rows. */
  jobsByRow: Set<string>;
}

/** Values of one variable are alternatives, and different variables must all hold. */
export function selectRows(tasks: TaskGraph, given: string[]): RowSelection {
  const filters = parseFilters(tasks, given);
  const isOfRows = new Uint8Array(tasks.size);
  const isOfOtherRows = new Uint8Array(tasks.size);
  const gathers = new Uint8Array(tasks.size);
  for (const filter of filters) markRows(tasks, filter, { isOfRows, isOfOtherRows, gathers });
  const selected = isOfRows.map((flag, number) =>
    flag && !isOfOtherRows[number] && !gathers[number] ? 1 : 0,
  );
  return { tasks: selected, ...jobsOfRows(tasks, filters) };
}

/** By task number. `gathers` also has every task that waits for a gather over other rows. */
type Marks = Record<"isOfRows" | "isOfOtherRows" | "gathers", Uint8Array>;

function markRows(tasks: TaskGraph, { name, values }: RowFilter, marks: Marks): void {
  /** The task has other rows, or waits for one that does. */
  const usesOtherRows = new Uint8Array(tasks.size);
  const anyIn = (flags: Uint8Array): ((dependency: Dependency) => boolean) =>
    memoizeShared(({ job, tasks: parents }) => parents.some((task) => flags[job.offset + task]));
  const [needsOtherRows, needsGather] = [anyIn(usesOtherRows), anyIn(marks.gathers)];
  for (const job of tasks.jobs) {
    const shareOf = repeatsOver(job, name)
      ? job.scope.all(name, (own) => share(own, values))
      : undefined;
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const own = shareOf?.(task);
      const dependencies = job.dependencies(task);
      const waitsForOthers = dependencies.some(needsOtherRows);
      if (own === "all") marks.isOfRows[number] = 1;
      else if (own) marks.isOfOtherRows[number] = 1;
      if (waitsForOthers || (own && own !== "all")) usesOtherRows[number] = 1;
      // A task of one row may need a task of another, as a tumour needs its normal sample.
      const spansRows = own === undefined || own === "some";
      if ((spansRows && waitsForOthers) || dependencies.some(needsGather))
        marks.gathers[number] = 1;
    });
  }
}

/** How many of a task's values are wanted. */
function share(own: string[], wanted: Set<string>): "all" | "some" | "none" {
  const count = own.filter((value) => wanted.has(value)).length;
  if (count === 0) return "none";
  return count === own.length ? "all" : "some";
}

/** A deferred job has no tasks to look at, so its `each` and its ancestors' decide. */
function jobsOfRows(
  { order, deferred, jobGraph }: TaskGraph,
  filters: RowFilter[],
): Omit<RowSelection, "tasks"> {
  const byRow = new Set<string>();
  const gathers = new Set<string>();
  for (const { columns } of filters) {
    const own = order.filter((job) => job.each.some(({ name }) => columns.has(name)));
    const names = new Set(own.map(({ name }) => name));
    for (const name of jobGraph.withDescendants([...names])) {
      (names.has(name) ? byRow : gathers).add(name);
    }
  }
  const belowGather = jobGraph.withDescendants([...gathers]);
  const wanted = deferred.filter(({ name }) => byRow.has(name) && !belowGather.has(name));
  return { deferred: wanted.map(({ name }) => name), jobsByRow: byRow };
}

function repeatsOver(job: JobTasks, name: string): boolean {
  return job.taskIndex.axes.some(({ table }) => table.columns.has(name));
}

function parseFilters(tasks: TaskGraph, given: string[]): RowFilter[] {
  const byName = new Map<string, string[]>();
  for (const text of given) {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
    if (name === undefined) throw new InputError(`--only ${text}: write it as NAME=VALUE`);
    addTo(byName, name, value!);
  }
  return [...byName].map(([name, values]) => parseFilter(tasks, name, values));
}

function parseFilter(tasks: TaskGraph, name: string, given: string[]): RowFilter {
  const tables = tasks.jobs.flatMap((job) => job.taskIndex.axes.map(({ table }) => table));
  const table = tables.find(({ columns }) => columns.has(name));
  if (!table) {
    const ofDeferred = tasks.deferred.flatMap(({ job }) => job.each.map((each) => each.name));
    if (ofDeferred.includes(name)) {
      const values = new Set(given.flatMap((value) => [value, ...value.split(",")]));
      return { name, values, columns: new Set([name]) };
    }
    const known = [...tables.flatMap(({ columns }) => [...columns.keys()]), ...ofDeferred];
    throw new InputError(`--only: no job's tasks differ by "${name}"${didYouMean(name, known)}`);
  }
  const cells = new Set(table.column(name));
  // A comma separates values, as it does for --set, unless a row has the whole text.
  const values = given.flatMap((value) => (cells.has(value) ? [value] : value.split(",")));
  const unknown = values.find((value) => !cells.has(value));
  if (unknown !== undefined) {
    const hint = didYouMean(unknown, [...cells].slice(0, 1000));
    throw new InputError(`--only: no row has ${name} "${unknown}"${hint}`);
  }
  return { name, values: new Set(values), columns: new Set(table.columns.keys()) };
}
