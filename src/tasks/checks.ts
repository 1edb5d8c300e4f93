// The mistakes in a job's scripts that show only once its tasks are known. Each check is sure: a
// script that it refuses would fail, or would quietly use the wrong value.

import { didYouMean, scriptOffset } from "../pipeline/diagnostics.js";
import type { Job, Offset } from "../pipeline/model.js";
import { fileNamesOf, isReference, withoutAllPrefix } from "../pipeline/references.js";
import {
  bashScriptsOf,
  type Command,
  type JobScript,
  type VariableUse,
  type Word,
} from "../pipeline/script.js";
import { isCertain, type NamedEntry } from "./files.js";
import { oneTaskOfEachBucket, partsOf } from "./gathers.js";
import type { ExpandContext } from "./job-tasks.js";
import type { Owner } from "./output-index.js";
import { fitsEnvironment, jointBucketing } from "./scope.js";
import type { SheetOrigin } from "./sheets/origin.js";
import type { JobTasks, TaskGraph } from "./task-graph.js";

/** These may set any variable. */
const SETS_VARIABLES = /^(eval|module|ml|conda|mamba|micromamba|spack|use)$/;

export function idOf({ job, task }: Pick<Owner, "job" | "task">): string {
  return job.taskIndex.id(task);
}

export function checkClashes({ outputIndex }: TaskGraph, { report }: ExpandContext): void {
  for (const [first, second] of outputIndex.clashes()) {
    report(
      second.job.job.outputs[0]!.at,
      `${idOf(first)} and ${idOf(second)} both have the output ${second.path}`,
      first.job === second.job ? `Put each variable of "each" in the path.` : undefined,
    );
  }
}

/** The places where a job's scripts read a variable that they do not set themselves. */
class ScriptUses {
  readonly scripts: JobScript[];
  readonly byName = new Map<string, VariableUse[]>();
  readonly #scriptOf = new Map<VariableUse, JobScript>();
  readonly #context: ExpandContext;

  constructor(job: Job, context: ExpandContext) {
    this.scripts = bashScriptsOf(job);
    this.#context = context;
    const isOwn = (name: string): boolean =>
      this.scripts.some(({ script }) => script.assigned.has(name)) ||
      job.env.some(([key]) => key === name);
    const isMentioned = (name: string): boolean =>
      this.scripts.some(({ script }) =>
        script.words.some(({ parts }) =>
          parts.some((part) => "text" in part && part.text.includes(name)),
        ),
      );
    for (const script of this.scripts) {
      // A `setup` that all jobs share may define functions that only some of them call.
      const unused = script.script.functions.filter(({ name }) => !isMentioned(name));
      for (const use of script.script.uses.filter(({ name }) => !isOwn(name))) {
        if (unused.some(({ at, end }) => at <= use.at && use.end <= end)) continue;
        if (!this.byName.has(use.name)) this.byName.set(use.name, []);
        this.byName.get(use.name)!.push(use);
        this.#scriptOf.set(use, script);
      }
    }
  }

  of(name: string): VariableUse[] {
    return this.byName.get(name) ?? [];
  }

  /** Where a name was last set before a use, which tells one loop's `i` from another's. */
  lastSetAt(name: string, use: VariableUse): number | undefined {
    const { assignments } = this.#scriptOf.get(use)!.script;
    return assignments.findLast((each) => each.name === name && each.at < use.at)?.at;
  }

  /** Whether the use is in `[ … ]` or `[[ … ]]`. */
  isTested(use: VariableUse): boolean {
    const { words } = this.#scriptOf.get(use)!.script;
    return words.some(({ role, at, end }) => role === "test" && at <= use.at && use.end <= end);
  }

  refuse(use: VariableUse, message: string, hint?: string): void {
    const at: Offset = scriptOffset(this.#context.pipeline, this.#scriptOf.get(use)!, use.at);
    this.#context.refuse(at, message, hint);
  }
}

export function checkScripts(job: JobTasks, context: ExpandContext): void {
  if (job.count === 0) return;
  const uses = new ScriptUses(job.job, context);
  checkSeveralValues(job, uses);
  checkFirstElements(job, uses);
  checkSkippedMakers(job, uses);
  checkIndexes(job, uses, context);
  checkLongValues(job, context);
  const [rows] = uses.of("FLOW_ROWS");
  if (rows && job.rows?.(job.taskIndex.tasksFrom(0, 1)[0]!) === "") {
    const hint = "Name a column of the table that you mean in the script, as in ${all_sample[@]}.";
    uses.refuse(rows, `$FLOW_ROWS would be empty, since "${job.name}" uses no table`, hint);
  }
}

/** The script's own shell can have a value of any length, but cannot hand it to a program. */
function checkLongValues(job: JobTasks, { refuse }: ExpandContext): void {
  const { each, env, run } = job.job;
  for (const name of job.exported.filter((one) => job.scope.hasLongValue(one))) {
    const value = job.scope.value(name);
    const tasks = job.taskIndex.tasksFrom(0, job.count);
    const task = tasks.find((one) => !fitsEnvironment(`${name}=${value(one)}`));
    const callsShell = job.namedPaths.shared.some(({ path }) => /\.\w*sh$/.test(path));
    const at =
      each.find((one) => one.name === name)?.at ??
      env.find(([, { names }]) => names.includes(name))?.[1].at ??
      (callsShell ? run.at : undefined);
    if (task === undefined || at === undefined) continue;
    const kilobytes = Math.round(Buffer.byteLength(value(task)) / 1000);
    const message = `a value of "${name}" has ${kilobytes} KB, and the environment takes 128 KB at most`;
    refuse(at, message, "Put the text in a file, and that file's path in the cell.");
  }
}

function checkSeveralValues(job: JobTasks, uses: ScriptUses): void {
  for (const name of job.unset) {
    const [use] = uses.of(name);
    if (!use) continue;
    const [message, hint] = job.scope.describeConflict(name)!;
    const ifEmpty = `\nIf it is meant to be empty here, start this job's "run" with: ${name}=`;
    uses.refuse(use, message, hint + (use.allowsEmpty ? ifEmpty : ""));
  }
}

/** In bash, `$name` is only the first element of an array, and the others are silently lost. */
function checkFirstElements(job: JobTasks, uses: ScriptUses): void {
  // `[ -n "$bams" ]` and `${bams:+--merge}` only ask whether there is any.
  const asText = (name: string): VariableUse | undefined =>
    uses
      .of(name)
      .find(
        ({ form, allowsEmpty, operator = "+" }) =>
          form === "value" && !(allowsEmpty && operator.endsWith("+")),
      );
  function refuse(use: VariableUse, has: string, task: number): void {
    const { name } = use;
    uses.refuse(
      use,
      `"${name}" ${has} in ${job.taskIndex.id(task)}, and $${name} is only the first`,
      `Write "\${${name}[@]}" for all of them, or "\${${name}[0]}" for the first.`,
    );
  }
  for (const name of job.lists) {
    const use = asText(name);
    if (!use) continue;
    const isSeveral = job.scope.all(name, (values) => values.length > 1);
    const task = oneTaskOfEachBucket(job, job.scope.bucketing([name])).find(isSeveral);
    if (task !== undefined) refuse(use, "has several values", task);
  }
  for (const entry of job.namedFiles) {
    const use = entry.isArray ? asText(entry.name) : undefined;
    if (!use) continue;
    const lengthsIn = (task: number): number[] =>
      entry.choices.map(({ parts }) =>
        parts.reduce((sum, part) => sum + part.files(task).length * (part.isPattern ? 2 : 1), 0),
      );
    const task = tasksToCheck(job, entry).find((each) => lengthsIn(each).some((n) => n > 1));
    const hasPattern = partsOf(entry).some(({ isPattern }) => isPattern);
    if (task !== undefined) refuse(use, `${hasPattern ? "may have" : "has"} several files`, task);
  }
}

function tasksToCheck(job: JobTasks, { choices }: NamedEntry): number[] {
  return oneTaskOfEachBucket(job, jointBucketing(choices.map(({ bucketing }) => bucketing)));
}

/** A name for the output of a skipped task is empty, and many programs then read no data at all. */
function checkSkippedMakers(job: JobTasks, uses: ScriptUses): void {
  // An empty array is the right value for a gather over a step that is switched off.
  for (const entry of job.namedFiles.filter(({ isArray }) => !isArray)) {
    const { name } = entry;
    const last = partsOf(entry).at(-1);
    const written = last?.written;
    const own = uses.of(name);
    if (!written || !isReference(written) || written.job === job.name || own.length === 0) continue;
    const isExpected = own.some((use) => use.allowsEmpty || uses.isTested(use));
    if (isExpected || (written.optional && !last.isRequiredIfChosen)) continue;
    const isEmpty = (task: number): boolean =>
      entry.choices.every(({ files }) => files(task).length === 0);
    const task = last.makers?.taskIndex.excluded && tasksToCheck(job, entry).find(isEmpty);
    if (task === undefined) continue;
    uses.refuse(
      own[0]!,
      `$${name} is empty in ${job.taskIndex.id(task)}, since "${written.job}" is skipped for it`,
      `Name a file to use instead: ${name}: { first: ["\${${written.job}.${written.output}}", OTHER] }\n` +
        `If it may be empty, write "\${${name}:-}".`,
    );
  }
}

/** `${all_sample[i]}` beside `${tables[i]}` gives a file another's name once one row is left out. */
function checkIndexes(job: JobTasks, uses: ScriptUses, { variables }: ExpandContext): void {
  function indexOf(use: VariableUse): string | undefined {
    const index = (use.index ?? "").replace(/[\s"${}]/g, "");
    if (use.form !== "element" || /^-?\d+$/.test(index)) return undefined;
    return `${index} ${uses.lastSetAt(index, use)}`;
  }
  const tableOf = (name: string): unknown => variables.tables.get(withoutAllPrefix(name));
  for (const [n, list] of job.lists.entries()) {
    const variable = withoutAllPrefix(list);
    const useBeside = (other: string): VariableUse | undefined => {
      const indexes = new Set(uses.of(other).flatMap((use) => indexOf(use) ?? []));
      return uses.of(list).find((use) => indexes.has(indexOf(use) ?? ""));
    };
    for (const entry of job.namedFiles.filter(({ isArray }) => isArray)) {
      const use = useBeside(entry.name);
      const task = use && firstMisfit(job, entry, list);
      if (!use || task === undefined) continue;
      uses.refuse(
        use,
        `"${list}" may not line up with "${entry.name}" in ${job.taskIndex.id(task)}`,
        `Write "\${${entry.name}_${variable}[${use.index}]}", which has each file's ${variable}.`,
      );
    }
    for (const other of job.lists.slice(n + 1).filter((one) => tableOf(one) === tableOf(list))) {
      const use = useBeside(other);
      const task = use && firstUnpaired(job, list, other);
      if (!use || task === undefined) continue;
      uses.refuse(
        use,
        `"${list}" and "${other}" do not line up in ${job.taskIndex.id(task)}`,
        "Each leaves out empty cells and repeats. Name the files in inputs, and write " +
          `"\${NAME_${variable}[${use.index}]}" beside them, or read $FLOW_ROWS.`,
      );
    }
  }
}

/** A task in which the nth file may belong to another row than the list's nth value. */
function firstMisfit(job: JobTasks, entry: NamedEntry, list: string): number | undefined {
  const values = job.scope.all(list, (all) => all);
  const parts = partsOf(entry);
  const bucketing = jointBucketing([job.scope.bucketing([list]), ...parts.map((p) => p.bucketing)]);
  return oneTaskOfEachBucket(job, bucketing).find((task) => {
    const chosen = entry.choices.find(({ files }) => files(task).length > 0);
    if (chosen && !chosen.files(task).every(isCertain)) return true;
    const labelsOf = (part: (typeof parts)[0]): (string | undefined)[] =>
      job.gathers!.labelsOf(part, withoutAllPrefix(list))(task);
    const labels = chosen?.parts.flatMap(labelsOf) ?? [];
    // Files that have no value of the variable are paired by hand, which their author can see.
    return labels.some((label, n) => label !== undefined && label !== values(task)[n]);
  });
}

/** A task in which two `all_` lists of one table are not its rows' pairs, index for index. */
function firstUnpaired(job: JobTasks, a: string, b: string): number | undefined {
  const { scope } = job;
  const pairs = scope.list([{ at: 0, literals: ["", "\0", ""], names: [a, b] }]);
  const [left, right] = [scope.all(a, (all) => all), scope.all(b, (all) => all)];
  return oneTaskOfEachBucket(job, scope.bucketing([a])).find((task) => {
    const [rows, values, others] = [pairs(task), left(task), right(task)];
    return rows.some((pair, n) => pair !== `${values[n]}\0${others[n]}`);
  });
}

/**
 * A name that nothing sets, and that is nearly one of the pipeline's, would stop the task only after
 * its wait in the queue. Any other unknown name may come from the node's environment.
 */
export function checkSpelling(job: Job, context: ExpandContext, sheets: SheetOrigin[]): void {
  const { variables } = context;
  const uses = new ScriptUses(job, context);
  const maySetAny = uses.scripts.some(
    ({ script }) => script.sourced.length > 0 || script.commands.some(maySetAnyVariable),
  );
  if (maySetAny) return;
  const files = fileNamesOf(job).map(({ name }) => name);
  const prefixes = ["", "all_", ...files.map((name) => `${name}_`)];
  const isKnown = (name: string): boolean =>
    files.includes(name) ||
    prefixes.some((start) => name.startsWith(start) && variables.knows(name.slice(start.length)));
  for (const [name, own] of uses.byName) {
    const use = own.find(({ form }) => form !== "arithmetic");
    const mayBeUnset = own.some(({ operator = "" }) => /^:?[-+=]$/.test(operator));
    if (!use || mayBeUnset || !/^[A-Za-z][a-z]/.test(name)) continue;
    if (isKnown(name) || process.env[name] !== undefined) continue;
    // A sheet's repeated column has a message of its own.
    if (sheets.some(({ repeated }) => repeated.has(withoutAllPrefix(name)))) continue;
    const start = prefixes.findLast((prefix) => name.startsWith(prefix))!;
    const names = [...variables.tables.keys(), ...variables.pending.keys()];
    const suggestion = didYouMean(name, [...files, ...names, ...names.map((one) => start + one)]);
    if (!suggestion || uses.scripts.some(({ text }) => hasBareName(text, name))) continue;
    const hint = `If it comes from the node's environment, write "\${${name}:-}".`;
    uses.refuse(use, `nothing sets $${name}${suggestion}`, hint);
  }
}

/** A name is computed in `declare "ref$i=x"`, `printf -v "$1"` and `export $(cat settings)`. */
function maySetAnyVariable({ name = "", words }: Command): boolean {
  const isComputed = ({ literal, parts: [first] }: Word): boolean =>
    literal === undefined && !(first?.kind === "text" && first.text.includes("="));
  if (name === "printf") return words[1]?.literal === "-v" && words.slice(2, 3).some(isComputed);
  if (/^(declare|export|local|readonly|typeset)$/.test(name)) return words.some(isComputed);
  return SETS_VARIABLES.test(name);
}

/**
 * Bash has many ways to set or test a variable, such as `[[ -v x ]]`, `env x=1` and a function that
 * takes its name. Each has the name with no dollar sign, and not as part of a path or an option.
 */
function hasBareName(text: string, name: string): boolean {
  return new RegExp(`(?<![\\w$/.{#!-])${name}(?![\\w/.:])`).test(text);
}
