// The files of each task: its inputs, with other jobs' outputs and `first` resolved, and its
// outputs.
import type { InputEntry, Job, OutputReference, Template } from "../pipeline/model.js";
import { isReference, namesInScripts } from "../pipeline/references.js";
import { hasWildcard } from "../pipeline/template.js";
import type { ResolvedNeed } from "./dependencies.js";
import { type Grouping, jointGrouping, memoizeByGroup, type PerTask, type Scope } from "./scope.js";
import type { JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

export interface TaskFile {
  /** A path, or with `isPattern` a bash glob in which the values of variables are escaped. */
  path: string;
  isPattern?: boolean;
  /** A pattern with nothing escaped. A file may have just this name. */
  literal?: string;
  /** The task that makes the file, where the need has `when: always` or `at-least`. */
  onlyIfDone?: { job: JobTasks; task: number };
}

export interface NamedFiles {
  name: string;
  /** The same in all of a job's tasks. A name that is not an array has one file at most. */
  isArray: boolean;
  kind: "input" | "output";
  /** The name holds the first of these that gives any file. Only `first` makes several. */
  choices: TaskFile[][];
}

/** Tasks with the same long list get the same array, so callers must not change what they get. */
export interface JobFiles {
  /** Whether the job has any entry in `inputs`. Some of its tasks may still have no input. */
  hasInputs: boolean;
  hasInputPatterns: boolean;
  hasOutputs: boolean;
  /**
   * Sorted, so that the order of a sheet's rows does not matter. A pattern is here too, as plain
   * text, because earlier releases took it for a file's name and recorded it so. Of a `first`, it
   * has every choice up to the first that is sure to give a file.
   */
  inputs: PerTask<string[]>;
  /** The same inputs, unsorted, with one list for each entry. */
  inputLists: PerTask<TaskFile[][]>;
  /** The bash globs among the inputs, sorted. */
  inputPatterns: PerTask<string[]>;
  outputs: PerTask<string[]>;
  keep: PerTask<string[]>;
  temp: PerTask<string[]>;
  /** The named inputs and outputs that the job's scripts use. */
  namedFiles: PerTask<NamedFiles[]>;
}

/** The files that a part of an entry gives. */
interface FileList {
  files: PerTask<TaskFile[]>;
  /** Tasks of one group have the same files. */
  grouping: Grouping;
  /** Whether it can give several files to one task. */
  isArray: boolean;
}

/** A name in `inputs` or `outputs`, as the fingerprint needs it. */
export interface NamedEntry extends Omit<NamedFiles, "choices"> {
  choices: FileList[];
}

const NO_PATHS: string[] = [];
const NO_FILES: TaskFile[] = [];

export function filesOf(
  job: Job,
  taskIndex: TaskIndex,
  scope: Scope,
  links: ResolvedNeed[],
  previous: Int32Array | undefined,
): { files: JobFiles; named: NamedEntry[] } {
  const { size } = taskIndex;
  const joined = (lists: FileList[], isList: boolean): FileList => {
    const isArray = isList || lists.some((list) => list.isArray);
    if (lists.length === 1) return { ...lists[0]!, isArray };
    const grouping = jointGrouping(lists.map((list) => list.grouping));
    const files = memoizeByGroup(grouping, size, (task) => lists.flatMap((l) => l.files(task)));
    return { files, grouping, isArray };
  };
  const makersOf = (name: string): Makers | undefined =>
    name === job.name && previous
      ? previousMakers(job, scope, previous)
      : neededMakers(name, taskIndex, links);
  const entries: InputEntry[] =
    job.inputEntries ??
    job.inputs.map((path) => ({ at: path.at, isList: false, choices: [[path]] }));
  const choicesOfEntries = entries.map(({ choices, isList }) =>
    choices.map((paths) => {
      const lists = paths.map((path) =>
        isReference(path)
          ? referencedFiles(path, makersOf(path.job), scope, size)
          : ownFiles(path, hasWildcard(path), scope, size),
      );
      return joined(lists, isList);
    }),
  );

  const used = job.inputEntries || job.namedOutputs ? namesInScripts(job) : new Set<string>();
  const named: NamedEntry[] = [];
  for (const [index, { name }] of entries.entries()) {
    if (name === undefined || !used.has(name)) continue;
    const choices = choicesOfEntries[index]!;
    named.push({ name, kind: "input", isArray: choices.some(({ isArray }) => isArray), choices });
  }
  for (const { name, paths, isList } of job.namedOutputs ?? []) {
    if (!used.has(name)) continue;
    const lists = paths.map((path) => ownFiles(path, false, scope, size));
    const list = joined(lists, isList);
    named.push({ name, kind: "output", isArray: list.isArray, choices: [list] });
  }

  const chosen = choicesOfEntries.map((choices) => firstOf(choices, size));
  const inputLists: PerTask<TaskFile[][]> = (task) => chosen.map(({ files }) => files(task));
  const grouping = jointGrouping(chosen.map((list) => list.grouping));
  const paths: PerTask<string[]> = job.inputEntries
    ? (task) => inputLists(task).flatMap((list) => list.map((file) => file.literal ?? file.path))
    : scope.list(job.inputs);
  const hasPatterns = entries.some(({ choices }) =>
    choices.flat().some((path) => (isReference(path) ? isPattern(path) : hasWildcard(path))),
  );
  const patterns: PerTask<string[]> = (task) =>
    inputLists(task).flatMap((list) => list.flatMap((file) => (file.isPattern ? file.path : [])));
  const files: JobFiles = {
    hasInputs: entries.length > 0,
    hasInputPatterns: hasPatterns,
    hasOutputs: job.outputs.length > 0,
    inputs: memoizeByGroup(grouping, size, (task) => paths(task).sort()),
    inputLists,
    inputPatterns: hasPatterns
      ? memoizeByGroup(grouping, size, (task) => patterns(task).sort())
      : () => NO_PATHS,
    outputs: scope.list(job.outputs),
    keep: scope.list(job.keep ?? []),
    temp: scope.list(job.temp ?? []),
    namedFiles: (task) =>
      named.map((entry) => ({ ...entry, choices: entry.choices.map(({ files }) => files(task)) })),
  };
  return { files, named };
}

/** The files that a task may read, of the choices of a `first`. */
function firstOf(choices: FileList[], size: number): FileList {
  if (choices.length === 1) return choices[0]!;
  const grouping = jointGrouping(choices.map((choice) => choice.grouping));
  const files = memoizeByGroup(grouping, size, (task) => {
    let found = NO_FILES;
    for (const choice of choices) {
      const list = choice.files(task);
      if (list.length > 0) found = found.length === 0 ? list : [...found, ...list];
      if (list.some((file) => !file.isPattern && !file.onlyIfDone)) break;
    }
    return found;
  });
  return { files, grouping, isArray: choices.some(({ isArray }) => isArray) };
}

function ownFiles(path: Template, asPattern: boolean, scope: Scope, size: number): FileList {
  const texts = scope.list([path]);
  const globs = asPattern ? scope.list([escapeLiterals(path)], escapeValue) : undefined;
  const grouping = scope.grouping(path.names);
  const files = memoizeByGroup(grouping, size, (task): TaskFile[] => {
    const literals = texts(task);
    if (!globs) return literals.map((literal) => ({ path: literal }));
    return globs(task).map((glob, n) => ({ path: glob, isPattern: true, literal: literals[n]! }));
  });
  return { files, grouping, isArray: asPattern || repeats(path) };
}

/** `${JOB.NAME}`: that output of its makers. */
function referencedFiles(
  reference: OutputReference,
  makers: Makers | undefined,
  scope: Scope,
  size: number,
): FileList {
  const output = makers?.job.namedOutputs?.find(({ name }) => name === reference.output);
  // The job or its output is missing only after an error, which has been reported.
  if (!makers || !output) return { files: () => [], grouping: jointGrouping([]), isArray: true };

  const { before, after } = reference;
  const outputs = makers.scope.list(output.paths);
  const [prefix, suffix] = [scope.text(before), scope.text(after)];
  const [globPrefix, globSuffix] = [before, after].map((part) =>
    scope.text(escapeLiterals(part), escapeValue),
  );
  const asPattern = isPattern(reference);
  const grouping = jointGrouping([
    scope.grouping([...before.names, ...after.names]),
    ...makers.groupings,
  ]);
  const files = memoizeByGroup(grouping, size, (task) => {
    const list: TaskFile[] = [];
    for (const { task: maker, onlyIfDone } of makers.of(task)) {
      for (const path of outputs(maker)) {
        const literal = prefix(task) + path + suffix(task);
        const glob = asPattern && globPrefix!(task) + escapeValue(path) + globSuffix!(task);
        const file: TaskFile = glob ? { path: glob, isPattern: true, literal } : { path: literal };
        if (onlyIfDone) file.onlyIfDone = onlyIfDone;
        list.push(file);
      }
    }
    return list;
  });
  const isArray = !makers.isOneTask || asPattern || output.isList || output.paths.some(repeats);
  return { files, grouping, isArray };
}

function repeats({ names }: Template): boolean {
  return names.some((name) => name.startsWith("all_"));
}

function isPattern({ before, after }: OutputReference): boolean {
  return hasWildcard(before) || hasWildcard(after);
}

/** Escapes all that is special to bash or to a glob library, so that both read a pattern alike. */
function escapeValue(value: string): string {
  return value.replace(/[\\*?[\](){}!+@|]/g, "\\$&");
}

/** Leaves only `*`, `?` and `[…]` special in the pipeline's own text. */
function escapeLiterals(path: Template): Template {
  return { ...path, literals: path.literals.map((text) => text.replace(/[\\(){}+@|]/g, "\\$&")) };
}

export interface Makers {
  job: Job;
  scope: Scope;
  /** For one task of the reading job, in order. */
  of: PerTask<{ task: number; onlyIfDone?: { job: JobTasks; task: number } }[]>;
  /** Tasks that are together in all of these have the same makers. */
  groupings: Grouping[];
  /** This follows from the pipeline's text, so that a name keeps its type whatever the sheet. */
  isOneTask: boolean;
}

/** The tasks that the needs of a job pick. That job is missing only after an error. */
export function neededMakers(
  name: string,
  taskIndex: TaskIndex,
  allLinks: ResolvedNeed[],
): Makers | undefined {
  const links = allLinks.filter(({ parent }) => parent.name === name);
  if (links.length === 0) return undefined;
  const { need, parent } = links[0]!;
  return {
    job: parent.job,
    scope: parent.scope,
    of: (reader) =>
      neededTasks(links, reader)
        .filter(([task]) => parent.taskIndex.has(task))
        .map(([task, mayFail]) =>
          mayFail ? { task, onlyIfDone: { job: parent, task } } : { task },
        ),
    groupings: links.map(({ match }) => ({ count: match.count, groupOf: match.setOf })),
    isOneTask:
      parent.taskIndex.each.length === 0 ||
      (links.length === 1 &&
        !need.all &&
        !need.only &&
        parent.taskIndex.each.every((variable) => taskIndex.each.includes(variable))),
  };
}

/** The task before each one in its `serial` chain. */
export function previousMakers(job: Job, scope: Scope, previous: Int32Array): Makers {
  return {
    job,
    scope,
    of: (reader) => (previous[reader]! < 0 ? [] : [{ task: previous[reader]! }]),
    groupings: [{ count: previous.length, groupOf: (reader) => reader }],
    isOneTask: true,
  };
}

/** The tasks that some needs of one job pick, in order, each with whether it may fail. */
function neededTasks(links: ResolvedNeed[], task: number): [task: number, mayFail: boolean][] {
  const found = new Map<number, boolean>();
  for (const { need, match } of links) {
    const mayFail = need.always || need.atLeast !== undefined;
    for (const member of match.members(match.setOf(task))) {
      found.set(member, mayFail && found.get(member) !== false);
    }
  }
  return links.length === 1 ? [...found] : [...found].sort(([a], [b]) => a - b);
}
