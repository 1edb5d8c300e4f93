// Makes one job's tasks.

import { didYouMean } from "../pipeline/diagnostics.js";
import type { Job, Need, Offset, Pipeline, Resources } from "../pipeline/model.js";
import {
  fileNamesOf,
  namesInScripts,
  type VarReference,
  withoutAllPrefix,
} from "../pipeline/references.js";
import {
  dependenciesOf,
  matchRows,
  matchValues,
  type ResolvedNeed,
  serialChains,
} from "./dependencies.js";
import { filesOf, isMixed } from "./files.js";
import { applyRules, excludeEmptyCells, rulesOf } from "./filter.js";
import { fingerprint } from "./fingerprint.js";
import { looksLikePath, namedPathsOf } from "./named-paths.js";
import { requests } from "./requests.js";
import { Scope, type TaskRows, taskRows, usesRows } from "./scope.js";
import { MAX_TASKS } from "./table.js";
import type { JobTasks } from "./task-graph.js";
import { TaskIndex } from "./task-index.js";
import { folderOf, isHidden, type Variables } from "./variables.js";

/** The most paths that one path with `all_` gives, in all the tasks of a job. */
const MAX_PATHS = 10_000_000;

export type Report = (
  at: Offset,
  message: string,
  hint?: string,
  severity?: "error" | "warning",
) => void;

export interface ExpandContext {
  pipeline: Pipeline;
  variables: Variables;
  defaults: Resources;
  workdir: string;
  /** The jobs made so far. A parent is missing only if it had an error. */
  made: ReadonlyMap<string, JobTasks>;
  /** For the jobs whose tasks are not in the order of their rows. See TaskIndex. */
  places: ReadonlyMap<string, Int32Array>;
  report: Report;
  /** Reports an error, unless the pipeline and its values have been submitted already. */
  refuse: Report;
}

/**
 * A job's tasks, or undefined after an error. Every name in `uses` is a variable. `offset` counts the
 * tasks made so far, and changes once the jobs have their final order.
 */
export function makeJob(
  job: Job,
  uses: VarReference[],
  offset: number,
  context: ExpandContext,
): JobTasks | undefined {
  const { tables } = context.variables;
  const each = job.each.map(({ name }) => name);
  const taskIndex = new TaskIndex(job.name, each, tables, context.places.get(job.name));
  if (offset + taskIndex.size > MAX_TASKS) {
    context.report(job.each[0]?.at ?? job.at, tooManyTasks(taskIndex));
    return undefined;
  }
  const scope = new Scope(taskIndex, tables);
  const rules = rulesOf(job, context);
  if (!rules) return undefined;
  if (rules.length > 0) applyRules(taskIndex, rules);
  excludeEmptyCells(job, taskIndex, context);
  const unset = checkUses(uses, scope, context);
  if (!unset || !checkFileNames(job, context)) return undefined;

  const received = uses.filter(
    ({ kind, name }) =>
      kind !== "rows" &&
      kind !== "filter" &&
      kind !== "removal" &&
      !unset.includes(name) &&
      !isHidden(name),
  );
  const names = [...new Set([...each, ...received.map(({ name }) => name)])];
  const fingerprinted = received.filter(
    ({ kind, name }) => kind !== "request" && kind !== "needsFilter" && !each.includes(name),
  );
  const links = job.needs.flatMap((need) => link(need, taskIndex, scope, context) ?? []);
  const serial = job.serial && serialChains(taskIndex, job.serial.name);
  const parents = [...new Set(links.map(({ parent }) => parent))];
  const expandedAfter = new Set([
    ...uses.flatMap(({ name }) => context.variables.producersOf(withoutAllPrefix(name))),
    ...parents.flatMap((parent) => [...parent.expandedAfter]),
  ]);
  const rows = usesRows(job)
    ? taskRows(taskIndex, uses, parents, expandedAfter, context.variables)
    : undefined;
  if (rows && !checkRows(job, rows, context)) return undefined;
  if (!checkListSizes(job, scope, context)) return undefined;
  const files = filesOf(job, taskIndex, scope, links, serial?.previous);
  const used = namesInScripts(job);
  // `addGathers` digests a mixed array list by list, so that a gather is not copied for each task.
  const named = files.namedFiles
    .filter(({ name }) => used.has(name))
    .map((entry) => ({ ...entry, isArray: entry.isArray && !isMixed(entry) }));
  const exported = names.filter((name) => !name.startsWith("all_"));
  const lists = names.filter((name) => name.startsWith("all_"));
  const folder = folderOf(context.pipeline, job.run.at);
  const { size } = taskIndex;
  const pathColumns = (rows?.columns ?? []).filter(
    (name) => !names.includes(name) && tables.get(name)!.column(name).some(looksLikePath),
  );
  const reported = new Set<Offset>();
  const tasks: JobTasks = {
    name: job.name,
    job,
    taskIndex,
    scope,
    offset,
    count: taskIndex.size - (taskIndex.excluded?.reduce((sum, flag) => sum + flag, 0) ?? 0),
    parents,
    exported,
    lists,
    globVariables: context.pipeline.sources
      .filter(({ kind, name }) => kind === "glob" && names.includes(name))
      .map(({ name }) => name),
    unset,
    dependencies: dependenciesOf(() => tasks, taskIndex, links, serial?.previous),
    oneToOneParent:
      links.length === 1 &&
      links[0]!.match.oneToOneParent &&
      !links[0]!.parent.taskIndex.excluded &&
      !serial
        ? links[0]!.parent
        : undefined,
    serialPosition: serial?.serialPosition,
    request: requests({
      ...context,
      job,
      scope,
      taskIndex,
      report: (at, message, task) => {
        if (!reported.has(at))
          context.report(at, each.length > 0 ? `${message} (for ${taskIndex.id(task)})` : message);
        reported.add(at);
      },
    }),
    ...files,
    rows: rows?.text,
    ...namedPathsOf({
      job,
      scope,
      size,
      exported,
      lists,
      pathColumns,
      namedFiles: files.namedFiles,
      folder,
    }),
    folder,
    expandedAfter,
    fingerprint: fingerprint(job, scope, taskIndex.size, {
      names: [...new Set(fingerprinted.map(({ name }) => name))],
      files: named,
      rows,
    }),
  };
  checkPaths(job, context);
  checkCounts(tasks, context);
  return tasks;
}

function tooManyTasks({ name, each, axes, size }: TaskIndex): string {
  const format = (count: number): string => count.toLocaleString("en");
  const factors = axes.map(({ table, buckets }) => {
    const names = each.filter((variable) => table.columns.has(variable));
    return `${format(buckets.count)} of ${names.join("+")}`;
  });
  const tasks = `${format(size)} tasks${factors.length > 1 ? ` (${factors.join(" × ")})` : ""}`;
  return `job "${name}" would have ${tasks}; a pipeline's limit is ${format(MAX_TASKS)}`;
}

function checkFileNames(job: Job, { variables, report }: ExpandContext): boolean {
  const clashes = fileNamesOf(job).filter(({ name }) => variables.knows(name));
  for (const { at, name } of clashes) {
    report(at, `"${name}" is already a variable of the pipeline`, "Give the file another name.");
  }
  return clashes.length === 0;
}

function checkRows(job: Job, { maxRows }: TaskRows, { report }: ExpandContext): boolean {
  if (maxRows <= MAX_TASKS) return true;
  const [rows, limit] = [maxRows, MAX_TASKS].map((count) => count.toLocaleString("en"));
  report(job.run.at, `$FLOW_ROWS would have ${rows} rows; the limit is ${limit}`);
  return false;
}

/** `all_` lists of several tables multiply, and so do those beside a value of the task's own. */
function checkListSizes(job: Job, scope: Scope, { report }: ExpandContext): boolean {
  const { inputs, outputs, keep = [], temp = [], ignore = [] } = job;
  const paths = [...inputs, ...outputs, ...keep, ...temp, ...ignore];
  const tooLong = paths.find((path) => scope.countOf(path, MAX_PATHS) > MAX_PATHS);
  if (!tooLong) return true;
  const limit = MAX_PATHS.toLocaleString("en");
  const hint = "Name the folder that holds the files, or a pattern.";
  report(tooLong.at, `this would give more than the limit of ${limit} paths`, hint);
  return false;
}

function checkPaths(job: Job, { report }: ExpandContext): void {
  const { inputs, outputs, keep = [], container } = job;
  for (const { at, literals } of [
    ...inputs,
    ...outputs,
    ...keep,
    ...(container ? [container] : []),
  ]) {
    if (literals[0]!.startsWith("~/"))
      report(at, '"~" is not expanded here', "Write the full path.");
  }
}

function checkCounts(tasks: JobTasks, { report }: ExpandContext): void {
  const counted = tasks.job.needs.filter(({ atLeast }) => atLeast && "count" in atLeast);
  for (let task = 0; counted.length > 0 && task < tasks.taskIndex.size; task++) {
    const short =
      tasks.taskIndex.has(task) &&
      tasks.dependencies(task).find((dependency) => dependency.minDone > dependency.tasks.length);
    if (!short) continue;
    const wants =
      `it wants ${short.minDone} tasks of "${short.job.name}" done, ` +
      `and waits for ${short.tasks.length}`;
    const { at } = counted.find(({ job }) => job === short.job.name) ?? counted[0]!;
    report(at, `${tasks.taskIndex.id(task)} can never run: ${wants}`, undefined, "warning");
    return;
  }
}

/** The variables that a script names but cannot get, or undefined after an error. */
function checkUses(
  uses: VarReference[],
  scope: Scope,
  { report }: ExpandContext,
): string[] | undefined {
  const unset = new Set<string>();
  const conflicts = new Map<string, [message: string, hint: string] | undefined>();
  let valid = true;
  for (const { name, at, kind } of uses) {
    if (kind === "rows" || kind === "filter") continue;
    if (name.startsWith("all_")) {
      if (kind !== "text" && kind !== "request") continue;
      report(at, `\${${name}} is a list, which only scripts, "inputs" and "outputs" can take`);
      valid = false;
      continue;
    }
    if (!conflicts.has(name)) conflicts.set(name, scope.describeConflict(name));
    const conflict = conflicts.get(name);
    if (!conflict) continue;
    unset.add(name);
    // A script may set the name itself. `checkScripts` refuses one that does not.
    if (kind === "script") continue;
    report(at, ...conflict);
    valid = false;
  }
  return valid ? [...unset] : undefined;
}

function link(
  need: Need,
  taskIndex: TaskIndex,
  scope: Scope,
  { made, variables, report }: ExpandContext,
): ResolvedNeed | undefined {
  const parent = made.get(need.job);
  if (!parent) return undefined;
  if (!need.only?.length)
    return { need, parent, match: matchRows(taskIndex, parent.taskIndex, need.all) };
  const tests = need.only.map(({ name, at, values }) => {
    const table = variables.tables.get(withoutAllPrefix(name))!;
    const wanted = scope.list(values);
    if (!parent.taskIndex.axisOf(table))
      report(at, `the tasks of "${parent.name}" do not differ by "${name}"`);
    else if (!variables.producedBy.has(name)) {
      const known = new Set(table.column(name));
      for (let task = 0; task < taskIndex.size; task++) {
        const stray = taskIndex.has(task)
          ? wanted(task).find((value) => !known.has(value))
          : undefined;
        if (stray === undefined) continue;
        report(
          at,
          `${taskIndex.id(task)} needs "${parent.name}" for ${name} "${stray}", ` +
            `which no row has${didYouMean(stray, known)}`,
        );
        break;
      }
    }
    return { name, wanted };
  });
  const used = need.only.flatMap(({ values }) => values.flatMap(({ names }) => names));
  const { count } = scope.bucketing(used);
  return { need, parent, match: matchValues(parent.taskIndex, parent.scope, tests, count) };
}
