// Finds where one task lists or names a file that another task makes.
import type { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Offset, VarText } from "../pipeline/model.js";
import { hasWildcard, isReference } from "../pipeline/references.js";
import { readsOfCode } from "./code-reads.js";
import { familyOf, MANY_TASKS, mayBothMatch } from "./families.js";
import type { SourceReader } from "./file-cache.js";
import type { FileList } from "./files.js";
import type { ExpandContext } from "./job-tasks.js";
import { globsAmong } from "./mentions.js";
import { endingOf, type OutputIndex, type Owner } from "./output-index.js";
import {
  alternativesOfCompiled,
  compilePattern,
  escapeValue,
  matcher,
  type Part,
  partsOf,
} from "./patterns.js";
import { type Bucketing, jointBucketing, type PerTask } from "./scope.js";
import { fill } from "./sources.js";
import type { JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

/**
 * How sure it is that a task reads a file. Where the needs would form a cycle:
 *
 * - `listed` is an error.
 * - `named` gives way to the written and listed needs, since a script may only mention what a later
 *   job will make. A cycle that is left is an error.
 * - `guessed` gives way to all others. It is a script's glob, a bare word such as `index`, or a
 *   path in the code that the script calls.
 */
type Evidence = "listed" | "named" | "guessed";

interface Mention {
  path: string;
  isPattern?: boolean;
}

/** One path of `inputs`, one value, or one word of a script. */
interface MentionList {
  at: Offset;
  isListed: boolean;
  isPattern: boolean;
  mentions: PerTask<Mention[]>;
  bucketing: Bucketing;
  /** What gives the mentions, if one VarText does. */
  varText?: VarText;
}

/** One list of a job reaches the outputs of another, or of itself. */
export interface Edge {
  reader: string;
  maker: string;
  evidence: Evidence;
  at: Offset;
  /** The first case, for messages. */
  example?: { task: number; owner: Owner };
  /** By the reader's task: the maker's tasks. Empty if either job is deferred. */
  tasks: (number | number[] | undefined)[];
  /** Whether many of the reader's tasks hold the same array. */
  isShared: boolean;
}

export function findEdges(
  written: JobGraph,
  index: OutputIndex,
  deferred: ReadonlySet<string>,
  context: ExpandContext & { reader: SourceReader },
): Edge[] {
  if (written.order.every(({ outputs }) => outputs.length === 0)) return [];
  const later = written.order.filter(({ name }) => deferred.has(name));
  const inCode = readsOfCode(written.order.length > 1 ? written.order : [], context);
  const ofMade = [...context.made.values()].flatMap((job) => {
    const edges = edgesOf(job, mentionListsOf(job), index);
    const paths = inCode.get(job.name);
    return paths?.length ? [...edges, ...edgesOfCode(job, paths, edges, written, index)] : edges;
  });
  return [...ofMade, ...edgesOfDeferred(later, index, context)];
}

/**
 * Code may pick its task's own files from all that it spells out. So it orders only jobs that
 * nothing else orders. This sets the job's `readInCode`.
 */
function edgesOfCode(
  job: JobTasks,
  paths: string[],
  others: Edge[],
  written: JobGraph,
  index: OutputIndex,
): Edge[] {
  let ordered: Set<string> | undefined;
  function isUnordered(maker: string): boolean {
    ordered ??= new Set([
      ...written.withAncestors([job.name, ...others.map((edge) => edge.maker)]),
      ...written.withDescendants([job.name]),
    ]);
    return !ordered.has(maker);
  }
  job.readInCode = paths.flatMap((path) => {
    const [glob] = globsAmong([path]);
    const owners = glob
      ? Object.values(index.reachOf(glob)).flat()
      : [index.ownerOf(path) ?? []].flat();
    const isNew = owners.some((owner) => isUnordered(owner.job.name));
    return isNew ? { path: glob ?? path, isPattern: glob !== undefined } : [];
  });
  const lists = job.readInCode.map(({ path, isPattern }) => {
    const [at, bucketing] = [job.job.run.at, jointBucketing([])];
    return { at, isListed: false, isPattern, mentions: () => [{ path }], bucketing };
  });
  return edgesOf(job, lists, index)
    .filter(({ maker }) => isUnordered(maker))
    .map((edge) => ({ ...edge, evidence: "guessed" }));
}

function mentionListsOf(job: JobTasks): MentionList[] {
  // A plain `${JOB.NAME}` has brought its need already.
  const isPlainReference = ({ written }: FileList): boolean =>
    isReference(written) &&
    [written.before, written.after].every(({ literals }) => literals.join("$") === "");
  const listed = job.inputSources.filter((list) => !isPlainReference(list));
  return [
    ...listed.map(({ written, isPattern, files, bucketing }) => {
      const varText = isReference(written) || isPattern ? undefined : written;
      return { at: written.at, isListed: true, isPattern, mentions: files, bucketing, varText };
    }),
    ...[job.namedPaths, job.scriptGlobs].flatMap((paths) =>
      paths.lists.map(({ paths: mentions, ...list }) => {
        return { ...list, isListed: false, isPattern: paths === job.scriptGlobs, mentions };
      }),
    ),
  ];
}

/** Whether the VarText alone shows that the list has no output but those the task has or needs. */
function addsNoNeed(job: JobTasks, { varText }: MentionList, index: OutputIndex): boolean {
  const family = varText && job.count >= MANY_TASKS && familyOf(varText, job.scope, index);
  if (!family) return false;
  const maker = index.jobWith(family);
  if (maker && (maker === job || maker === job.oneToOneParent)) return true;
  return !index.mayOwn(family, job.count);
}

/**
 * The job whose task with the same number makes each task's path, if the VarText alone shows one.
 * The paths of neither job then have to be made.
 */
function oneToOneMaker(job: JobTasks, list: MentionList, index: OutputIndex): JobTasks | undefined {
  const { taskIndex, scope } = job;
  const { varText, isListed, mentions } = list;
  if (!varText || job.count < MANY_TASKS || job.job.ignore) return undefined;
  // Otherwise the evidence may differ from task to task.
  if (!isListed && evidenceOfWord(varText.literals.join("")) !== "named") return undefined;
  const followsId = (name: string): boolean =>
    taskIndex.each.includes(name) || (!name.startsWith("all_") && scope.isConstant(name));
  const family = varText.names.every(followsId) && familyOf(varText, scope, index);
  const maker = family && index.jobWith(family);
  if (!maker || maker.taskIndex.each.join() !== taskIndex.each.join()) return undefined;
  const hasAllRows = ({ isInRowOrder, excluded, filteredRows }: TaskIndex): boolean =>
    isInRowOrder && !excluded && filteredRows.size === 0;
  const isAlike = hasAllRows(taskIndex) && hasAllRows(maker.taskIndex);
  return isAlike && mentions(0).length === 1 ? maker : undefined;
}

function edgesOf(job: JobTasks, all: MentionList[], index: OutputIndex): Edge[] {
  if (job.count === 0) return [];
  const isIgnored = ignoreTest(job, index);
  const lists = all.filter((list) => !addsNoNeed(job, list, index));
  return lists.flatMap((list) => {
    const { at, bucketing } = list;
    const edges: Edge[] = [];
    const isShared = bucketing.count * 4 <= job.taskIndex.size;
    const remembers = bucketing.count * 2 <= job.taskIndex.size;
    const firstOfBucket = new Map<number | string, number>();
    let task = 0;
    function found(owner: Owner, path: string, evidence: Evidence): void {
      if (!isIgnored(task, path)) add(owner, evidence);
      else if (evidence === "listed") add(owner, "guessed");
    }
    function add(owner: Owner, given: Evidence): void {
      if (owner.job === job && owner.task === task && !remembers) return;
      // With `fresh: false`, a later job may change in place what an earlier one has read.
      const evidence = given === "listed" && owner.job.job.fresh === false ? "named" : given;
      const maker = owner.job.name;
      let edge = edges.find((each) => each.maker === maker && each.evidence === evidence);
      if (!edge) {
        const example = { task, owner };
        const tasks = new Array<number | undefined>(job.taskIndex.size);
        edge = { reader: job.name, maker, evidence, at, example, tasks, isShared };
        edges.push(edge);
      }
      const before = edge.tasks[task];
      if (before === undefined) edge.tasks[task] = owner.task;
      else if (typeof before === "number") edge.tasks[task] = [before, owner.task];
      else before.push(owner.task);
    }

    const sureMaker = oneToOneMaker(job, list, index);
    if (sureMaker) {
      const path = index.canonical(list.mentions(0)[0]!.path);
      add({ job: sureMaker, task, path }, list.isListed ? "listed" : "named");
      for (const edge of edges) edge.tasks = Array.from(edge.tasks.keys());
      return edges;
    }
    for (; task < job.taskIndex.size; task++) {
      if (!job.taskIndex.has(task)) continue;
      const first = remembers ? firstOfBucket.get(bucketing.bucketOf(task)) : undefined;
      if (first !== undefined) {
        for (const edge of edges) edge.tasks[task] = edge.tasks[first];
        continue;
      }
      if (remembers) firstOfBucket.set(bucketing.bucketOf(task), task);
      for (const { path } of list.mentions(task)) {
        if (list.isPattern) {
          const { sure, possible } = index.reachOf(path);
          for (const owner of sure) found(owner, owner.path, list.isListed ? "listed" : "guessed");
          for (const owner of possible) found(owner, owner.path, "guessed");
          continue;
        }
        const owner = index.ownerOf(path);
        if (owner) found(owner, path, list.isListed ? "listed" : evidenceOfWord(path));
      }
    }
    return edges;
  });
}

function evidenceOfWord(path: string): Evidence {
  return /[./]/.test(path) ? "named" : "guessed";
}

function ignoreTest(
  { job, scope }: JobTasks,
  index: OutputIndex,
): (task: number, path: string) => boolean {
  if (!job.ignore) return () => false;
  const lists = job.ignore.map((varText) => {
    const isPattern = hasWildcard(varText);
    const texts = scope.list([varText], isPattern ? escapeValue : undefined);
    const known = new Map<number | string, ((path: string) => boolean)[]>();
    const { bucketOf } = scope.bucketing(varText.names);
    const testOf = (text: string): ((path: string) => boolean) =>
      matcher(compilePattern(isPattern ? text : escapeValue(index.canonical(text))), {
        inside: true,
      });
    return (task: number): ((path: string) => boolean)[] => {
      if (!known.has(bucketOf(task))) known.set(bucketOf(task), texts(task).map(testOf));
      return known.get(bucketOf(task))!;
    };
  });
  return (task, path) =>
    lists.some((tests) => tests(task).some((test) => test(index.canonical(path)) || test(path)));
}

/**
 * A deferred job has no paths yet, so its variables count as wildcards. A job that may read its
 * outputs is deferred with it, and gets the exact needs once both are expanded.
 */
function edgesOfDeferred(later: Job[], index: OutputIndex, context: ExpandContext): Edge[] {
  const edges: Edge[] = [];
  function add(reader: string, maker: string, at: Offset): void {
    if (reader === maker) return;
    edges.push({ reader, maker, evidence: "guessed", at, tasks: [], isShared: false });
  }
  const inputsOf = (job: Job): [Offset, string][] =>
    job.inputs.flatMap((path) =>
      asPattern(path, true, context).map((p) => [path.at, p] as [Offset, string]),
    );
  for (const job of later) {
    for (const [at, pattern] of inputsOf(job)) {
      const makers = index.reachOf(pattern).sure.map((owner) => owner.job.name);
      for (const maker of new Set(makers)) add(job.name, maker, at);
    }
    const mayRead = outputTest(job, context);
    if (!mayRead) continue;
    for (const reader of later) {
      const [at] = inputsOf(reader).find(([, pattern]) => mayRead(pattern)) ?? [];
      if (at !== undefined) add(reader.name, job.name, at);
    }
    for (const reader of context.made.values()) {
      const list = mentionListsOf(reader).find((each) => mayReadAny(reader, each, mayRead, index));
      if (list) add(reader.name, job.name, list.at);
    }
  }
  return edges;
}

function mayReadAny(
  { taskIndex }: JobTasks,
  { mentions, bucketing, isPattern, isListed }: MentionList,
  mayRead: (pattern: string) => boolean,
  index: OutputIndex,
): boolean {
  const seen = new Set<number | string>();
  for (let task = 0; task < taskIndex.size && seen.size < bucketing.count; task++) {
    if (!taskIndex.has(task) || seen.has(bucketing.bucketOf(task))) continue;
    seen.add(bucketing.bucketOf(task));
    for (const { path } of mentions(task)) {
      if (
        isPattern ? mayRead(path) : isUnmade(path) && mayRead(escapeValue(index.canonical(path)))
      ) {
        return true;
      }
    }
  }
  return false;

  function isUnmade(path: string): boolean {
    return (isListed || evidenceOfWord(path) === "named") && !index.ownerOf(path);
  }
}

/** The path with a `*` for each variable that differs by task. Empty if it is nothing else. */
function asPattern(path: VarText, isInput: boolean, context: ExpandContext): string[] {
  const { pipeline, variables } = context;
  function patternFor(name: string): string {
    const table = variables.tables.get(name);
    if (table?.scalar) return escapeValue(table.column(name)[0]!);
    const source = pipeline.sources.find((each) => each.name === name);
    const depth = source?.kind === "glob" ? source.pattern.literals.join("").split("/").length : 1;
    return `${"*/".repeat(depth - 1)}*`;
  }
  const literals = isInput ? path.literals : path.literals.map(escapeValue);
  const text = fill({ ...path, literals }, patternFor).replace(/\*+/g, (stars) =>
    path.literals.some((literal) => literal.includes("**")) ? stars : "*",
  );
  return /[^*/]/.test(text) ? [compilePattern(text)] : [];
}

/** Tests whether a compiled pattern may match one of a deferred job's outputs, or lie inside one. */
function outputTest(job: Job, context: ExpandContext): ((pattern: string) => boolean) | undefined {
  const named = (text: string): Part[] =>
    partsOf(text).filter(({ literal }, n) => literal !== "." && (literal !== "" || n === 0));
  const outputs = job.outputs.flatMap((path) =>
    asPattern(path, false, context).map((text) => ({
      parts: named(text),
      isFile: !!endingOf(path),
    })),
  );
  if (outputs.length === 0) return undefined;
  function overlaps(read: Part[], made: Part[], isFile: boolean): boolean {
    const [[a, ...readRest], [b, ...madeRest]] = [read, made];
    if (!b) return !a || !isFile;
    if (!a) return false;
    if (a.isAnyDepth) return overlaps(readRest, made, isFile) || overlaps(read, madeRest, isFile);
    return mayBothMatch(a, b) && overlaps(readRest, madeRest, isFile);
  }
  // Most paths are plain, and lack a piece of text that every output has.
  const pieces = outputs.map(({ parts }) =>
    parts.flatMap(({ tokens }) => tokens.flatMap((token) => ("text" in token ? token.text : []))),
  );
  const isUnlike = (path: string): boolean =>
    !/[*?[\\]/.test(path) && pieces.every((texts) => texts.some((text) => !path.includes(text)));
  return (pattern) =>
    !isUnlike(pattern) &&
    alternativesOfCompiled(pattern)
      .map(named)
      .some((read) => outputs.some(({ parts, isFile }) => overlaps(read, parts, isFile)));
}
