import { didYouMean } from "../pipeline/place.js";
import { InputError } from "../system/errors.js";
import { forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";

export interface Selection {
  /** By task number. */
  tasks: Uint8Array;
  /** Selected jobs whose tasks are not known yet. */
  deferred: string[];
}

/**
 * Selectors are `align`, `align[S1,L1]` or `align:sample=S1,lane=L1`. One that matches nothing is
 * an error.
 */
export function select(tasks: TaskGraph, selectors: string[]): Selection {
  const selection: Selection = { tasks: new Uint8Array(tasks.size), deferred: [] };
  const ids = new Map<JobTasks, Map<string, number>>();
  for (const selector of selectors) {
    const name = jobNamedBy(selector);
    const job = tasks.byName.get(requireJob(tasks, name));
    if (!job) {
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

export function indexIds(job: JobTasks): Map<string, number> {
  const index = new Map<string, number>();
  forEachTask(job, (task) => index.set(job.taskIndex.id(task), task));
  return index;
}

function requireJob({ jobGraph, order }: TaskGraph, name: string): string {
  if (jobGraph.has(name)) return name;
  throw new InputError(
    `no job named "${name}"${didYouMean(
      name,
      order.map((job) => job.name),
    )}`,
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
