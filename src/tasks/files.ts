// The files that each task lists: its inputs, with other jobs' outputs and `first` resolved, and its
// outputs.
import type {
  InputEntry,
  InputPath,
  Job,
  Offset,
  OutputReference,
  VarText,
} from "../pipeline/model.js";
import { hasWildcard, isReference } from "../pipeline/references.js";
import type { ResolvedNeed } from "./dependencies.js";
import { compilePattern, escapeFor } from "./patterns.js";
import {
  type Bucketing,
  jointBucketing,
  memoizeByBucket,
  type PerTask,
  type Scope,
} from "./scope.js";
import type { JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

export interface TaskFile {
  /** A path, or with `isPattern` a pattern as `compilePattern` gives it. */
  path: string;
  /** Where the pipeline lists the file. */
  at: Offset;
  isPattern?: boolean;
  /** A pattern as it is written, with its values. A file may have just this name. */
  literal?: string;
  /** Whether the file may be missing when the task starts, or the pattern match nothing. */
  optional?: boolean;
  /** For `${JOB.NAME}`, the task of that job that makes the file. */
  maker?: number;
  /** The task that makes the file, where the need has `when: always` or `at-least`. */
  onlyIfDone?: { job: JobTasks; task: number };
}

/** The files that one path of the pipeline gives. */
export interface FileList {
  written: InputPath;
  /** Tasks with the same long list get the same array, so callers must not change it. */
  files: PerTask<TaskFile[]>;
  /** Tasks of one bucket have the same files. */
  bucketing: Bucketing;
  /** Whether it can give several files to one task. */
  isArray: boolean;
  isPattern: boolean;
  /** Set if its files are `optional` only because an earlier choice of a `first` may be taken. */
  isRequiredIfChosen?: boolean;
  /** For `${JOB.NAME}`, that job's values. */
  makers?: Pick<Makers, "scope" | "taskIndex">;
}

/** One entry of `inputs` or `outputs`, or one of the choices of a `first`. */
export interface Choice {
  parts: FileList[];
  /** The files of all the parts. This copies them, so prefer `parts` where lists may be long. */
  files: PerTask<TaskFile[]>;
  bucketing: Bucketing;
}

/** A name in `inputs` or `outputs`. */
export interface NamedEntry {
  name: string;
  at: Offset;
  kind: "input" | "output";
  /** The same in all of a job's tasks. A name that is not an array has one file at most. */
  isArray: boolean;
  /** The name holds the first of these that gives any file. Only `first` makes several. */
  choices: Choice[];
}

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
  /**
   * The same inputs, unsorted, with one list for each path of the pipeline. A gather that many
   * tasks share is the same array in each, even beside a file of the task's own.
   */
  inputParts: PerTask<TaskFile[][]>;
  /** Where each of those lists comes from, in the same order. */
  inputSources: FileList[];
  /** The patterns among the inputs, sorted. */
  inputPatterns: PerTask<string[]>;
  outputs: PerTask<string[]>;
  keep: PerTask<string[]>;
  temp: PerTask<string[]>;
  namedFiles: NamedEntry[];
}

const NO_PATHS: string[] = [];
const NO_FILES: TaskFile[] = [];

/** `previous` has the task before each one in its `serial` chain, or -1. */
export function filesOf(
  job: Job,
  taskIndex: TaskIndex,
  scope: Scope,
  links: ResolvedNeed[],
  previous: Int32Array | undefined,
): JobFiles {
  const { size } = taskIndex;
  const makersOf = (name: string): Makers | undefined =>
    name === job.name && previous
      ? previousMakers({ job, scope, taskIndex }, previous)
      : neededMakers(name, taskIndex, links);
  const listOf = (path: InputPath): FileList =>
    isReference(path)
      ? referencedFiles(path, makersOf(path.job), scope, size)
      : ownFiles(path, hasWildcard(path), scope, size);
  const mayGiveNothing = (path: InputPath): boolean =>
    makesPattern(path) ||
    links.some(
      ({ need }) => isReference(path) && need.job === path.job && (need.always || need.atLeast),
    );
  const entries: InputEntry[] =
    job.inputEntries ??
    job.inputs.map((path) => ({ at: path.at, isList: false, choices: [[path]] }));

  const namedFiles: NamedEntry[] = [];
  const partsOfEntries = entries.map(({ at, name, choices: written, isList }) => {
    // In a `first`, a pattern need not match unless it comes last, and what follows it may not be read.
    const choices = written.map((paths, n) => {
      const mayBeUnread = written.slice(0, n).flat().some(mayGiveNothing);
      const parts = paths.map((path) => {
        const isOptional = mayBeUnread || (makesPattern(path) && n < written.length - 1);
        const list = listOf(isOptional ? { ...path, optional: true } : path);
        return { ...list, isRequiredIfChosen: mayBeUnread && !path.optional };
      });
      return joined(parts, size);
    });
    const isArray = isList || choices.some(({ parts }) => parts.some((part) => part.isArray));
    if (name !== undefined) namedFiles.push({ name, at, kind: "input", isArray, choices });
    return partsThatMayBeRead(choices, size);
  });
  for (const { name, at, paths, isList } of job.namedOutputs ?? []) {
    const parts = paths.map((path) => ownFiles(path, false, scope, size));
    const isArray = isList || parts.some((part) => part.isArray);
    namedFiles.push({ name, at, kind: "output", isArray, choices: [joined(parts, size)] });
  }

  const inputSources = partsOfEntries.flat();
  const sorted = (lists: FileList[], pathOf: (file: TaskFile) => string): PerTask<string[]> => {
    const { files, bucketing } = joined(lists, size);
    if (lists.length === 0) return () => NO_PATHS;
    return memoizeByBucket(bucketing, size, (task) => files(task).map(pathOf).sort());
  };
  const patterns = inputSources.filter(({ isPattern }) => isPattern);
  return {
    hasInputs: entries.length > 0,
    hasInputPatterns: patterns.length > 0,
    hasOutputs: job.outputs.length > 0,
    inputs: sorted(inputSources, (file) => file.literal ?? file.path),
    inputParts: (task) => inputSources.map(({ files }) => files(task)),
    inputSources,
    inputPatterns: sorted(patterns, (file) => file.path),
    outputs: scope.list(job.outputs),
    keep: scope.list(job.keep ?? []),
    temp: scope.list(job.temp ?? []),
    namedFiles,
  };
}

/** Whether a name has a list that tasks may share, such as a gather, beside other files. */
export function isMixed({ choices }: NamedEntry): boolean {
  const parts = choices.flatMap((choice) => choice.parts);
  return parts.length > 1 && parts.some((part) => part.isArray && (!part.isPattern || part.makers));
}

function joined(parts: FileList[], size: number): Choice {
  if (parts.length === 1) return { parts, files: parts[0]!.files, bucketing: parts[0]!.bucketing };
  const bucketing = jointBucketing(parts.map((part) => part.bucketing));
  const files = memoizeByBucket(bucketing, size, (task) =>
    parts.flatMap((part) => part.files(task)),
  );
  return { parts, files, bucketing };
}

/** A later choice of a `first` gives no files to a task in which an earlier one is sure to. */
function partsThatMayBeRead(choices: Choice[], size: number): FileList[] {
  return choices.flatMap(({ parts }, n) => {
    if (n === 0) return parts;
    const earlier = choices.slice(0, n).flatMap((choice) => choice.parts);
    const bucketing = jointBucketing(earlier.map((part) => part.bucketing));
    const isSettled = memoizeByBucket(bucketing, size, (task) =>
      earlier.some((part) => part.files(task).some(isCertain)),
    );
    return parts.map((part) => ({
      ...part,
      files: (task) => (isSettled(task) ? NO_FILES : part.files(task)),
      bucketing: jointBucketing([
        part.bucketing,
        { count: 2, bucketOf: (t) => Number(isSettled(t)) },
      ]),
    }));
  });
}

/** Whether the file is known at the submit. A pattern or a parent that may fail has a say later. */
export function isCertain(file: TaskFile): boolean {
  return !file.isPattern && !file.onlyIfDone;
}

function ownFiles(
  written: VarText & { optional?: true },
  isPattern: boolean,
  scope: Scope,
  size: number,
): FileList {
  const { at, optional } = written;
  const texts = scope.list([written]);
  const patterns = isPattern ? scope.list([written], escapeFor(written)) : undefined;
  const bucketing = scope.bucketing(written.names);
  const files = memoizeByBucket(bucketing, size, (task): TaskFile[] => {
    const literals = texts(task);
    if (!patterns) return literals.map((path) => ({ path, at, optional }));
    return patterns(task).map((pattern, n) => {
      return { path: compilePattern(pattern), at, optional, isPattern, literal: literals[n]! };
    });
  });
  return { written, files, bucketing, isPattern, isArray: isPattern || repeats(written) };
}

/** `${JOB.NAME}`: that output of its makers. */
function referencedFiles(
  written: OutputReference & { optional?: true },
  makers: Makers | undefined,
  scope: Scope,
  size: number,
): FileList {
  const { at, before, after, optional } = written;
  const isPattern = makesPattern(written);
  const output = makers?.job.namedOutputs?.find(({ name }) => name === written.output);
  // The job or its output is missing only after an error, which has been reported.
  if (!makers || !output) {
    return { written, files: () => [], bucketing: jointBucketing([]), isPattern, isArray: true };
  }

  const outputs = makers.scope.list(output.paths);
  const [prefix, suffix] = [scope.text(before), scope.text(after)];
  const escaped = escapeFor({ ...before, literals: [...before.literals, ...after.literals] });
  const [head, tail] = [scope.text(before, escaped), scope.text(after, escaped)];
  const bucketing = jointBucketing([
    scope.bucketing([...before.names, ...after.names]),
    ...makers.bucketings,
  ]);
  const files = memoizeByBucket(bucketing, size, (task) => {
    const list: TaskFile[] = [];
    for (const { task: maker, onlyIfDone } of makers.of(task)) {
      for (const made of outputs(maker)) {
        const literal = prefix(task) + made + suffix(task);
        const file: TaskFile = { path: literal, at, optional, maker, onlyIfDone };
        if (isPattern) {
          const path = compilePattern(head(task) + escaped(made) + tail(task));
          list.push({ ...file, path, isPattern, literal });
        } else list.push(file);
      }
    }
    return list;
  });
  const isArray = !makers.isOneTask || isPattern || output.isList || output.paths.some(repeats);
  return { written, files, bucketing, isPattern, isArray, makers };
}

function makesPattern(path: InputPath): boolean {
  return isReference(path)
    ? hasWildcard(path.before) || hasWildcard(path.after)
    : hasWildcard(path);
}

function repeats({ names }: VarText): boolean {
  return names.some((name) => name.startsWith("all_"));
}

/** The tasks whose output a `${JOB.NAME}` in `inputs` gives. */
interface Makers {
  job: Job;
  scope: Scope;
  taskIndex: TaskIndex;
  /** For one task of the reading job, in order. */
  of: PerTask<{ task: number; onlyIfDone?: { job: JobTasks; task: number } }[]>;
  /** Tasks that are together in all of these have the same makers. */
  bucketings: Bucketing[];
  /** This follows from the pipeline's text, so that a name keeps its type whatever the sheet. */
  isOneTask: boolean;
}

/** The tasks that the needs of a job pick. That job is missing only after an error. */
function neededMakers(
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
    taskIndex: parent.taskIndex,
    of: (reader) =>
      neededTasks(links, reader)
        .filter(([task]) => parent.taskIndex.has(task))
        .map(([task, mayFail]) =>
          mayFail ? { task, onlyIfDone: { job: parent, task } } : { task },
        ),
    bucketings: links.map(({ match }) => ({ count: match.count, bucketOf: match.setOf })),
    isOneTask:
      parent.taskIndex.each.length === 0 ||
      (links.length === 1 &&
        !need.all &&
        !need.only &&
        parent.taskIndex.each.every((variable) => taskIndex.each.includes(variable))),
  };
}

/** The task before each one in its `serial` chain. */
function previousMakers(
  own: Pick<Makers, "job" | "scope" | "taskIndex">,
  previous: Int32Array,
): Makers {
  return {
    ...own,
    of: (reader) => (previous[reader]! < 0 ? [] : [{ task: previous[reader]! }]),
    bucketings: [{ count: previous.length, bucketOf: (reader) => reader }],
    isOneTask: true,
  };
}

/** The tasks that some needs of one job pick, in order, each with whether it may fail. */
function neededTasks(links: ResolvedNeed[], task: number): [task: number, mayFail: boolean][] {
  const mayFailIn = ({ need }: ResolvedNeed): boolean => need.always || need.atLeast !== undefined;
  const membersIn = ({ match }: ResolvedNeed): number[] => match.members(match.setOf(task));
  if (links.length === 1) return membersIn(links[0]!).map((one) => [one, mayFailIn(links[0]!)]);
  const found = new Map<number, boolean>();
  for (const link of links) {
    for (const member of membersIn(link)) {
      found.set(member, mayFailIn(link) && found.get(member) !== false);
    }
  }
  const { taskIndex } = links[0]!.parent;
  return [...found].sort(([a], [b]) => taskIndex.placeOf(a) - taskIndex.placeOf(b));
}
