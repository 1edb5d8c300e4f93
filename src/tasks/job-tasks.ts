import { plainName, requestTemplates, type Use } from "../pipeline/references.js";
import type { At, Clause, Job, Need, Resources } from "../pipeline/model.js";
import { didYouMean } from "../pipeline/place.js";
import { applyRules, type Rule } from "./filter.js";
import { fingerprint } from "./fingerprint.js";
import { matchRows, matchValues } from "./matching.js";
import { forEachTask, type JobTasks } from "./task-graph.js";
import { requests } from "./resources.js";
import { Scope } from "./scope.js";
import { fill } from "./sources.js";
import { Space } from "./task-index.js";
import { MAX_TASKS } from "./table.js";
import type { Variables } from "./variables.js";
import { chain, type Link, waitsOf } from "./dependencies.js";

export interface Workbench {
  variables: Variables;
  defaults: Resources;
  /** The jobs made so far. A parent is missing only if it had an error. */
  made: ReadonlyMap<string, JobTasks>;
  report(at: At, message: string, hint?: string, severity?: "error" | "warning"): void;
}

/** A job's tasks, or undefined after an error. Every name in `uses` is a variable. */
export function makeJob(job: Job, uses: Use[], offset: number, bench: Workbench): JobTasks | undefined {
  const { tables } = bench.variables;
  const each = job.each.map(({ name }) => name);
  const space = new Space(job.name, each, tables);
  if (offset + space.size > MAX_TASKS) {
    const factors = space.axes.map(
      ({ table, groups }) =>
        `${groups.count.toLocaleString("en")} of ${each.filter((name) => table.columns.has(name)).join("+")}`,
    );
    const size = `${space.size.toLocaleString("en")} tasks${factors.length > 1 ? ` (${factors.join(" × ")})` : ""}`;
    bench.report(
      job.each[0]?.at ?? job.at,
      `job "${job.name}" would have ${size}; a pipeline's limit is ${MAX_TASKS.toLocaleString("en")}`,
    );
    return undefined;
  }
  const scope = new Scope(space, tables);
  const rules = rulesOf(job, bench);
  if (!rules) return undefined;
  space.leaveOutEmptyCells();
  if (rules.length > 0) applyRules(space, rules);
  const unset = checkUses(uses, space, scope, bench);
  if (!unset) return undefined;

  const got = uses.filter(({ kind, name }) => kind !== "rows" && kind !== "filter" && !unset.includes(name));
  const names = [...new Set([...each, ...got.map(({ name }) => name)])];
  const telling = got.filter(({ kind, name }) => kind !== "request" && kind !== "pick" && !each.includes(name));
  const links = job.needs.flatMap((need) => link(need, space, scope, bench) ?? []);
  const serial = job.serial && chain(space, job.serial.name);
  const inputs = scope.list(job.inputs);
  const complaints = new Set<At>();
  const tasks: JobTasks = {
    name: job.name,
    job,
    space,
    scope,
    offset,
    count: space.size - (space.leftOut?.reduce((sum, flag) => sum + flag, 0) ?? 0),
    parents: [...new Set(links.map(({ parent }) => parent))],
    exported: names.filter((name) => !name.startsWith("all_")),
    lists: names.filter((name) => name.startsWith("all_")),
    unset,
    waits: waitsOf(() => tasks, space, links, serial?.previous),
    twin:
      links.length === 1 && links[0]!.match.twin && !links[0]!.parent.space.leftOut && !serial
        ? links[0]!.parent
        : undefined,
    rank: serial?.rank,
    request: requests(job, scope, bench.defaults, (at, message, task) => {
      if (!complaints.has(at)) bench.report(at, each.length > 0 ? `${message} (for ${space.id(task)})` : message);
      complaints.add(at);
    }),
    inputs: (task) => inputs(task).sort(),
    outputs: scope.list(job.outputs),
    fingerprint: fingerprint(job, scope, [...new Set(telling.map(({ name }) => name))]),
  };
  if (requestTemplates(job).some(({ names }) => names.length > 0)) forEachTask(tasks, tasks.request);
  checkPaths(job, bench);
  checkCounts(tasks, bench);
  return tasks;
}

function checkPaths({ inputs, outputs, container }: Job, { report }: Workbench): void {
  for (const { at, literals } of [...inputs, ...outputs, ...(container ? [container] : [])]) {
    if (literals[0]!.startsWith("~/")) report(at, '"~" is not expanded here', "Write the full path.");
  }
}

function checkCounts(tasks: JobTasks, { report }: Workbench): void {
  const counted = tasks.job.needs.filter(({ atLeast }) => atLeast && "count" in atLeast);
  for (let task = 0; counted.length > 0 && task < tasks.space.size; task++) {
    const short = tasks.space.has(task) && tasks.waits(task).find((wait) => wait.least > wait.tasks.length);
    if (!short) continue;
    const wants = `it wants ${short.least} tasks of "${short.job.name}" done, and waits for ${short.tasks.length}`;
    const { at } = counted.find(({ job }) => job === short.job.name) ?? counted[0]!;
    report(at, `${tasks.space.id(task)} can never run: ${wants}`, undefined, "warning");
    return;
  }
}

function rulesOf(job: Job, { variables, report }: Workbench): Rule[] | undefined {
  let sound = true;
  const rule = (clause: Clause, keep: boolean): Rule => ({
    keep,
    tests: clause.map(({ name, values: templates }) => {
      const table = variables.tables.get(name)!;
      const values = templates.map((template) => {
        const value = fill(template, (used) => {
          const source = variables.tables.get(used);
          if (source?.scalar) return source.column(used)[0]!;
          report(template.at, `"only" and "except" take variables with one value, and "${used}" is a list`);
          sound = false;
          return "";
        });
        const fixed = sound && !table.scalar && template.names.length === 0 && !variables.madeBy.has(name);
        if (fixed && !table.column(name).includes(value)) {
          report(
            template.at,
            `no row has ${name} "${value}"${didYouMean(value, table.column(name).slice(0, 1000))}`,
            undefined,
            "warning",
          );
        }
        return value;
      });
      return { table, name, values: new Set(values) };
    }),
  });
  const rules = [...job.only.map((clause) => rule(clause, true)), ...job.except.map((clause) => rule(clause, false))];
  return sound ? rules.filter(({ tests }) => tests.length > 0) : undefined;
}

/** The variables that a script names but cannot get, or undefined after an error. */
function checkUses(uses: Use[], space: Space, scope: Scope, { report }: Workbench): string[] | undefined {
  const unset = new Set<string>();
  const conflicts = new Map<string, ReturnType<Scope["conflict"]>>();
  let sound = true;
  for (const { name, at, kind } of uses) {
    if (kind === "rows" || kind === "filter") continue;
    if (name.startsWith("all_")) {
      if (kind !== "text" && kind !== "request") continue;
      report(at, `\${${name}} is a list, which only scripts, "inputs" and "outputs" can take`);
      sound = false;
      continue;
    }
    if (!conflicts.has(name)) conflicts.set(name, scope.conflict(name));
    const conflict = conflicts.get(name);
    if (!conflict || (kind === "script" && unset.has(name))) continue;
    const message = `"${name}" has several values in ${space.id(conflict.task)}${kind === "script" ? ", so it is left unset" : ""}`;
    const hint = `Two of its rows:\n${conflict.rows.map((row) => `  ${row}`).join("\n")}\nAdd ${name} to "each", or use all_${name}.`;
    report(at, message, hint, kind === "script" ? "warning" : "error");
    unset.add(name);
    sound &&= kind === "script";
  }
  return sound ? [...unset] : undefined;
}

function link(need: Need, space: Space, scope: Scope, { made, variables, report }: Workbench): Link | undefined {
  const parent = made.get(need.job);
  if (!parent) return undefined;
  if (!need.only?.length) return { need, parent, match: matchRows(space, parent.space, need.all) };
  const tests = need.only.map(({ name, at, values }) => {
    const table = variables.tables.get(plainName(name))!;
    const wanted = scope.list(values);
    if (!parent.space.axisOf(table)) report(at, `the tasks of "${parent.name}" do not differ by "${name}"`);
    else if (!variables.madeBy.has(name)) {
      const known = new Set(table.column(name));
      for (let task = 0; task < space.size; task++) {
        const stray = space.has(task) ? wanted(task).find((value) => !known.has(value)) : undefined;
        if (stray === undefined) continue;
        report(
          at,
          `${space.id(task)} needs "${parent.name}" for ${name} "${stray}", which no row has${didYouMean(stray, known)}`,
        );
        break;
      }
    }
    return { name, wanted };
  });
  return { need, parent, match: matchValues(parent.space, parent.scope, tests) };
}
