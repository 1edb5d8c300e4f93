// Tells a task whose file is whose: the arrays such as `tables_sample` that stand beside an array
// `tables`, and the `vars` of each file in `$FLOW_VALUES`.
import { createHash } from "node:crypto";
import { isReference, namesInScripts, withoutAllPrefix } from "../pipeline/references.js";
import { bashScriptsOf } from "../pipeline/script.js";
import { type FileList, isMixed, type NamedEntry, type TaskFile } from "./files.js";
import { languageOfProgram, SCRIPT_ENDING } from "./imports.js";
import type { ExpandContext } from "./job-tasks.js";
import type { OutputIndex, Owner } from "./output-index.js";
import {
  type Bucketing,
  jointBucketing,
  memoizeByBucket,
  type PerTask,
  type Scope,
} from "./scope.js";
import { forEachTask, type JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

/** An array that has one variable's value for each file of a named array. */
export interface LabelArray {
  name: string;
  entry: NamedEntry;
  variable: string;
}

/** The task that makes a file. */
export interface Maker {
  job: { scope: Scope; taskIndex: TaskIndex };
  task: number;
}

type Labels = (string | undefined)[];

export class Gathers {
  /** Those that the job's scripts name. */
  readonly arrays: LabelArray[] = [];
  readonly #job: JobTasks;
  readonly #index: OutputIndex;
  readonly #labels = new Map<FileList, Map<string, PerTask<Labels>>>();
  readonly #values = new Map<Scope, Map<string, PerTask<string> | undefined>>();

  constructor(job: JobTasks, index: OutputIndex) {
    this.#job = job;
    this.#index = index;
  }

  /** Undefined for raw data, and for a pattern, whose matches may each have a maker of their own. */
  makerOf({ makers }: FileList, file: TaskFile): Maker | undefined {
    if (makers) return { job: makers, task: file.maker! };
    return file.isPattern ? undefined : this.#index.ownerOf(file.path);
  }

  /** The outputs that a pattern may match, of the jobs that this one waits for. */
  outputsMatching({ path }: TaskFile): Owner[] {
    const { sure, possible } = this.#index.reachOf(path);
    const { parents } = this.#job;
    return [...sure, ...possible].filter(({ job }) => job === this.#job || parents.includes(job));
  }

  /** Undefined unless each task of the maker's job has one value of the variable. */
  valueIn({ job: { scope }, task }: Maker, variable: string): string | undefined {
    const values = this.#values.get(scope) ?? new Map<string, PerTask<string> | undefined>();
    if (!values.has(variable)) {
      values.set(variable, scope.hasOneValue(variable) ? scope.value(variable) : undefined);
      this.#values.set(scope, values);
    }
    return values.get(variable)?.(task);
  }

  /** A variable's value for each file of a list: that of the row that gave it, or of its maker. */
  labelsOf(part: FileList, variable: string): PerTask<Labels> {
    const known = this.#labels.get(part) ?? new Map<string, PerTask<Labels>>();
    this.#labels.set(part, known);
    if (known.has(variable)) return known.get(variable)!;
    const { scope, taskIndex } = this.#job;
    const { written, files, bucketing } = part;
    const ofRows = isReference(written) ? undefined : scope.labels(written, variable);
    const labels = memoizeByBucket(bucketing, taskIndex.size, (task) => {
      const fromRows = ofRows?.(task);
      return files(task).map((file, n) => {
        const maker = this.makerOf(part, file);
        return fromRows?.[n] ?? (maker && this.valueIn(maker, variable));
      });
    });
    known.set(variable, labels);
    return labels;
  }
}

/** Sets a job's `gathers` and `getsValuesFile`, and adds what they give to its fingerprint. */
export function addGathers(job: JobTasks, index: OutputIndex, context: ExpandContext): void {
  job.getsValuesFile = mayReadValuesFile(job);
  if (job.namedFiles.length === 0) return;
  const gathers = new Gathers(job, index);
  job.gathers = gathers;
  for (const array of labelArraysOf(job, context)) {
    if (!hasEveryLabel(job, gathers, array, context)) continue;
    gathers.arrays.push(array);
    addDigest(job, array.name, partsOf(array.entry), (part, task) => {
      const labels = gathers.labelsOf(part, array.variable)(task);
      const owners = part.isPattern
        ? part.files(task).flatMap((f) => gathers.outputsMatching(f))
        : [];
      const matched = owners.map(
        (owner) => `${owner.path}=${gathers.valueIn(owner, array.variable)}`,
      );
      return [...labels, ...matched.sort()];
    });
  }
  const used = namesInScripts(job.job);
  const pathsOf = (part: FileList, task: number): string[] =>
    part.files(task).map(({ path }) => path);
  for (const entry of job.namedFiles.filter((one) => used.has(one.name) && isMixed(one))) {
    addDigest(job, entry.name, partsOf(entry), pathsOf);
  }
  // A program that the script calls can read a name that the script itself does not use.
  const others = job.namedFiles.filter(({ name }) => !used.has(name));
  if (!job.getsValuesFile || others.length === 0) return;
  const nameOf = new Map(others.flatMap((entry) => partsOf(entry).map((p) => [p, entry.name])));
  addDigest(job, "FLOW_VALUES", others.flatMap(partsOf), (part, task) => [
    nameOf.get(part),
    ...pathsOf(part, task),
  ]);
}

export function partsOf({ choices }: NamedEntry): FileList[] {
  return choices.flatMap(({ parts }) => parts);
}

/** Every task could get the file, but one that runs only installed programs is spared its cost. */
function mayReadValuesFile({ job: { run, setup }, namedPaths }: JobTasks): boolean {
  if (run.interpreter || /\bFLOW_VALUES\b/.test(`${setup?.text} ${run.text}`)) return true;
  if (
    namedPaths.shared.some(
      ({ option, command = "python" }) =>
        option === "-m" && languageOfProgram(command) === "python",
    )
  )
    return true;
  return namedPaths.shared.some(({ path, command }) => command === "" || SCRIPT_ENDING.test(path));
}

function labelArraysOf(job: JobTasks, { variables }: ExpandContext): LabelArray[] {
  const entries = job.namedFiles.filter(({ isArray }) => isArray);
  if (entries.length === 0) return [];
  const scripts = bashScriptsOf(job.job).map(({ script }) => script);
  const isTaken = (name: string): boolean =>
    variables.knows(withoutAllPrefix(name)) ||
    job.namedFiles.some((entry) => entry.name === name) ||
    job.job.env.some(([key]) => key === name) ||
    scripts.some(({ assigned }) => assigned.has(name));
  const names = new Set(scripts.flatMap(({ uses }) => uses.map(({ name }) => name)));
  return [...names].flatMap((name) => {
    const variableOf = (entry: NamedEntry): string => name.slice(entry.name.length + 1);
    const entry = entries.find(
      (each) => name.startsWith(`${each.name}_`) && variables.tables.has(variableOf(each)),
    );
    return entry && !isTaken(name) ? [{ name, entry, variable: variableOf(entry) }] : [];
  });
}

function hasEveryLabel(
  job: JobTasks,
  gathers: Gathers,
  { name, entry, variable }: LabelArray,
  { refuse }: ExpandContext,
): boolean {
  const isLabelledLater = (file: TaskFile): boolean => {
    const owners = file.isPattern ? gathers.outputsMatching(file) : [];
    return owners.some((owner) => gathers.valueIn(owner, variable) !== undefined);
  };
  for (const part of partsOf(entry)) {
    const labels = gathers.labelsOf(part, variable);
    for (const task of oneTaskOfEachBucket(job, part.bucketing)) {
      const own = labels(task);
      const file = part
        .files(task)
        .find((each, n) => own[n] === undefined && !isLabelledLater(each));
      if (!file) continue;
      const message = `"${name}" has no value for ${file.literal ?? file.path}`;
      const hint = `Each file of "${entry.name}" must come from a task or a row that has one ${variable}.`;
      refuse(file.at, message, hint);
      return false;
    }
  }
  return true;
}

/** Checks that hold for a whole bucket look at each long list only once. */
export function oneTaskOfEachBucket(job: JobTasks, { count, bucketOf }: Bucketing): number[] {
  if (count >= job.taskIndex.size) return job.taskIndex.tasksFrom(0, job.count);
  const firsts = new Map<number | string, number>();
  forEachTask(job, (task) => {
    if (!firsts.has(bucketOf(task))) firsts.set(bucketOf(task), task);
  });
  return [...firsts.values()];
}

/** Each list is digested by itself, so that one which many tasks share is digested once. */
function addDigest(
  { fingerprint, taskIndex }: JobTasks,
  name: string,
  parts: FileList[],
  textsOf: (part: FileList, task: number) => Labels,
): void {
  const digest = (texts: Labels): string =>
    createHash("sha256").update(texts.join("\0")).digest("base64url").slice(0, 16);
  const digests = parts.map((part) =>
    memoizeByBucket(part.bucketing, taskIndex.size, (task) => {
      const texts = textsOf(part, task);
      return texts.length > 2 ? [digest(texts)] : texts;
    }),
  );
  const own: PerTask<string> = (task) => digest(digests.flatMap((each) => [...each(task), ""]));
  const { recipe, values } = fingerprint;
  if (jointBucketing(parts.map(({ bucketing }) => bucketing)).count === 1) {
    recipe.constants[name] = own(0);
    return;
  }
  fingerprint.values = recipe.names.length === 0 ? own : (task) => `${values(task)}\0${own(task)}`;
  recipe.names.push(name);
}
