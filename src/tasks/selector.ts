// Finds the tasks that a command line means, by job, id, values or output.
import { resolve } from "node:path";
import { didYouMean } from "../pipeline/diagnostics.js";
import { InputError } from "../system/errors.js";
import type { Owner } from "./output-index.js";
import { forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";

export interface Selection {
  /** By task number. */
  tasks: Uint8Array;
  /** Selected jobs whose tasks are not known yet. */
  deferred: string[];
}

/**
 * Selectors are `align`, `align[S1,L1]`, `align:sample=S1,lane=L1` or the path of an output. One
 * that matches nothing is an error.
 */
export function select(tasks: TaskGraph, selectors: string[]): Selection {
  const selection: Selection = { tasks: new Uint8Array(tasks.size), deferred: [] };
  const ids = new Map<JobTasks, Map<string, number>>();
  for (const selector of selectors) {
    const name = jobNamedBy(selector);
    const job = tasks.byName.get(name);
    if (!tasks.jobGraph.has(name)) {
      const makers = makersOf(tasks, selector);
      if (makers.length === 0) throw noSuchSelector(tasks, selector);
      for (const maker of makers) selection.tasks[maker.job.offset + maker.task] = 1;
    } else if (!job) {
      selection.deferred.push(name);
    } else if (selector[name.length] === "[") {
      if (!ids.has(job)) ids.set(job, indexIds(job));
      const task = ids.get(job)!.get(selector);
      const [example] = ids.get(job)!.keys();
      if (task === undefined)
        throw new InputError(
          `no task ${selector}`,
          example && `The ids of this job look like ${example}.`,
        );
      selection.tasks[job.offset + task] = 1;
    } else {
      const tests = selector === name ? [] : parseTests(tasks, selector, name);
      let found = tests.length === 0;
      forEachTask(job, (task) => {
        if (!tests.every(([variable, value]) => job.scope.hasValue(task, variable, value))) return;
        selection.tasks[job.offset + task] = 1;
        found = true;
      });
      if (!found) throw new InputError(`no task matches ${selector}`);
    }
  }
  return selection;
}

export function jobNamedBy(selector: string): string {
  return /^[^[:]*/.exec(selector)![0];
}

/** The task with this id, if the pipeline has it. */
export function findTask(
  tasks: TaskGraph,
  id: string,
): { job: JobTasks; task: number } | undefined {
  const job = tasks.byName.get(jobNamedBy(id));
  for (let task = 0; job && task < job.taskIndex.size; task++) {
    if (job.taskIndex.has(task) && job.taskIndex.id(task) === id) return { job, task };
  }
  return undefined;
}

export function indexIds(job: JobTasks): Map<string, number> {
  const index = new Map<string, number>();
  forEachTask(job, (task) => index.set(job.taskIndex.id(task), task));
  return index;
}

/**
 * The task that makes a file, or the tasks that make what a folder holds. A path starts at the
 * current folder, or failing that at the work directory.
 */
function makersOf({ outputIndex }: TaskGraph, selector: string): Owner[] {
  // An empty word, as from a variable that is not set, must not stand for the whole folder.
  for (const path of selector === "" ? [] : [resolve(selector), selector]) {
    const owner = outputIndex.ownerOf(path);
    const makers = owner ? [owner] : outputIndex.ownersUnder(path);
    if (makers.length > 0) return makers;
  }
  return [];
}

/** The same selectors with task ids for paths, so that they mean the same from any folder. */
export function withoutPaths(tasks: TaskGraph, selectors: string[]): string[] {
  return selectors.flatMap((selector) => {
    const makers = tasks.jobGraph.has(jobNamedBy(selector)) ? [] : makersOf(tasks, selector);
    return makers.length === 0 ? selector : makers.map(({ job, task }) => job.taskIndex.id(task));
  });
}

function noSuchSelector({ order, deferred }: TaskGraph, selector: string): InputError {
  const name = jobNamedBy(selector);
  const guess = didYouMean(
    name,
    order.map((job) => job.name),
  );
  const isPath = name.includes("/") || (name.includes(".") && name === selector && !guess);
  if (!isPath) return new InputError(`no job named "${name}"${guess}`);
  const later = deferred.map((job) => job.name).join(", ");
  return new InputError(
    `no task has ${selector} among its outputs`,
    later ? `The outputs of these jobs are not known yet: ${later}` : undefined,
  );
}

function parseTests(tasks: TaskGraph, selector: string, name: string): [string, string][] {
  const variables = tasks.byName
    .get(name)!
    .taskIndex.axes.flatMap(({ table }) => [...table.columns.keys()]);
  return selector
    .slice(name.length + 1)
    .split(/,(?=[a-z][a-z0-9_]*=)/)
    .map((test) => {
      const [, variable, value] = /^([^=]*)=(.*)$/s.exec(test) ?? [];
      if (variable === undefined)
        throw new InputError(
          `cannot read the selector ${selector}`,
          `Write it like ${name}:${variables[0] ?? "sample"}=VALUE.`,
        );
      if (!variables.includes(variable))
        throw new InputError(
          `the tasks of "${name}" do not differ by "${variable}"${didYouMean(variable, variables)}`,
        );
      return [variable, value!];
    });
}
