// The needs that files imply: a task waits for the task that makes a file which it lists or names.
import { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Need, Offset, Template } from "../pipeline/model.js";
import { isReference } from "../pipeline/references.js";
import { hasWildcard } from "../pipeline/template.js";
import { addTo, groupBy } from "../system/collections.js";
import { membersOf } from "./dependencies.js";
import type { FileList } from "./files.js";
import type { ExpandContext } from "./job-tasks.js";
import { endingOf, type OutputIndex, type Owner } from "./output-index.js";
import {
  alternativesOfCompiled,
  compilePattern,
  escapeValue,
  matcher,
  type Part,
  partsOf,
} from "./patterns.js";
import type { Grouping, PerTask } from "./scope.js";
import { fill } from "./sources.js";
import { type Dependency, forEachTask, type JobTasks, jobToleratesFailure } from "./task-graph.js";

/**
 * How sure it is that a task reads a file. Where the needs would form a cycle:
 *
 * - `listed` is an error.
 * - `named` gives way to the written and listed needs, since a script may only mention what a later
 *   job will make. A cycle that is left is an error.
 * - `guessed` gives way to all others. It is a script's glob, or a bare word such as `index`.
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
  grouping: Grouping;
}

/** One list of a job reaches the outputs of another, or of itself. */
interface Edge {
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

const MAX_STEPS_SHOWN = 6;

/** Changes the jobs that have been made, and returns the graph of all jobs with their new needs. */
export function addImpliedNeeds(
  written: JobGraph,
  index: OutputIndex,
  deferred: ReadonlySet<string>,
  context: ExpandContext,
): JobGraph {
  const { made } = context;
  if (written.order.every(({ outputs }) => outputs.length === 0)) return written;
  const later = written.order.filter(({ name }) => deferred.has(name));
  const found = [
    ...[...made.values()].flatMap((job) => edgesOf(job, index)),
    ...edgesOfDeferred(later, index, context),
  ];
  if (found.length === 0) return written;

  const own = found.filter((edge) => edge.reader === edge.maker && leadsBack(edge, context));
  const others = found.filter((edge) => edge.reader !== edge.maker);
  const kept = withoutCycles(written, others, context);
  const mayFail = toleratedMakers(written, kept);
  const byReader = groupBy([...kept, ...own], ({ reader }) => reader);
  const jobs = written.order.map((job) => {
    const all = byReader.get(job.name);
    if (!all) return job;
    const tasks = made.get(job.name);
    const tolerated = mayFail(job.name);
    const added = tasks ? addDependencies(tasks, all, tolerated, made) : new Set<string>();
    const needs = new Map<string, Need>();
    for (const { maker, at } of all) {
      const isUnknown = (!tasks || !made.has(maker)) && job.needs.every((n) => n.job !== maker);
      if (maker === job.name || needs.has(maker) || !(added.has(maker) || isUnknown)) continue;
      needs.set(maker, { at, job: maker, always: tolerated.has(maker), all: false, implied: true });
    }
    const withNeeds = { ...job, needs: [...job.needs, ...needs.values()] };
    if (tasks) tasks.job = withNeeds;
    return withNeeds;
  });
  return new JobGraph(jobs);
}

function mentionListsOf(job: JobTasks): MentionList[] {
  // A plain `${JOB.NAME}` has brought its need already.
  const isPlainReference = ({ written }: FileList): boolean =>
    isReference(written) &&
    [written.before, written.after].every(({ literals }) => literals.join("$") === "");
  const listed = job.inputSources.filter((list) => !isPlainReference(list));
  return [
    ...listed.map(({ written: { at }, isPattern, files, grouping }) => {
      return { at, isListed: true, isPattern, mentions: files, grouping };
    }),
    ...[job.namedPaths, job.scriptGlobs].flatMap((paths) =>
      paths.lists.map(({ at, paths: mentions, grouping }) => {
        return { at, isListed: false, isPattern: paths === job.scriptGlobs, mentions, grouping };
      }),
    ),
  ];
}

function edgesOf(job: JobTasks, index: OutputIndex): Edge[] {
  if (job.count === 0) return [];
  const isIgnored = ignoreTest(job, index);
  return mentionListsOf(job).flatMap((list) => {
    const { at, grouping } = list;
    const edges: Edge[] = [];
    const isShared = grouping.count * 4 <= job.taskIndex.size;
    const remembers = grouping.count * 2 <= job.taskIndex.size;
    const firstOfGroup = new Map<number | string, number>();
    let task = 0;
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

    for (; task < job.taskIndex.size; task++) {
      if (!job.taskIndex.has(task)) continue;
      const first = remembers ? firstOfGroup.get(grouping.groupOf(task)) : undefined;
      if (first !== undefined) {
        for (const edge of edges) edge.tasks[task] = edge.tasks[first];
        continue;
      }
      if (remembers) firstOfGroup.set(grouping.groupOf(task), task);
      for (const { path } of list.mentions(task)) {
        const reach = list.isPattern ? index.reachOf(path) : undefined;
        const owner = reach ? undefined : index.ownerOf(path);
        const isGuess = list.isPattern || !/[./]/.test(path);
        const evidence = list.isListed ? "listed" : isGuess ? "guessed" : "named";
        for (const each of reach?.sure ?? (owner ? [owner] : [])) {
          if (!isIgnored(task, reach ? each.path : path)) add(each, evidence);
          else if (list.isListed) add(each, "guessed");
        }
        for (const each of reach?.possible ?? []) {
          if (!isIgnored(task, each.path)) add(each, "guessed");
        }
      }
    }
    return edges;
  });
}

function ignoreTest(
  { job, scope }: JobTasks,
  index: OutputIndex,
): (task: number, path: string) => boolean {
  if (!job.ignore) return () => false;
  const lists = job.ignore.map((template) => {
    const isPattern = hasWildcard(template);
    const texts = scope.list([template], isPattern ? escapeValue : undefined);
    const known = new Map<number | string, ((path: string) => boolean)[]>();
    const { groupOf } = scope.grouping(template.names);
    const testOf = (text: string): ((path: string) => boolean) =>
      matcher(compilePattern(isPattern ? text : escapeValue(index.canonical(text))), {
        inside: true,
      });
    return (task: number): ((path: string) => boolean)[] => {
      if (!known.has(groupOf(task))) known.set(groupOf(task), texts(task).map(testOf));
      return known.get(groupOf(task))!;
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
  { mentions, grouping, isPattern, isListed }: MentionList,
  mayRead: (pattern: string) => boolean,
  index: OutputIndex,
): boolean {
  const seen = new Set<number | string>();
  for (let task = 0; task < taskIndex.size && seen.size < grouping.count; task++) {
    if (!taskIndex.has(task) || seen.has(grouping.groupOf(task))) continue;
    seen.add(grouping.groupOf(task));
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
    return (isListed || /[./]/.test(path)) && !index.ownerOf(path);
  }
}

/** The path with a `*` for each variable that differs by task. Empty if it is nothing else. */
function asPattern(path: Template, isInput: boolean, context: ExpandContext): string[] {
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
  return (pattern) =>
    alternativesOfCompiled(pattern)
      .map(named)
      .some((read) => outputs.some(({ parts, isFile }) => overlaps(read, parts, isFile)));
}

/** Of two parts with wildcards, only the text at their ends is compared. */
function mayBothMatch(a: Part, b: Part): boolean {
  if (!a.hasWildcard) return b.matches(a.literal);
  if (!b.hasWildcard) return a.matches(b.literal);
  const textsAt = (index: number): string[] =>
    [a, b]
      .map(({ tokens }) => tokens.at(index)!)
      .map((end) => (end.kind === "text" ? end.text : ""));
  const [[start, otherStart], [end, otherEnd]] = [textsAt(0), textsAt(-1)] as [string[], string[]];
  return (
    (start!.startsWith(otherStart!) || otherStart!.startsWith(start!)) &&
    (end!.endsWith(otherEnd!) || otherEnd!.endsWith(end!))
  );
}

/** Within one job, a task can wait only for those of earlier rows. */
function leadsBack(edge: Edge, { made, refuse }: ExpandContext): boolean {
  const job = made.get(edge.reader)!;
  for (const [task, found] of edge.tasks.entries()) {
    const later = listOf(found).find((maker) => maker > task);
    if (later === undefined) continue;
    if (edge.evidence === "guessed") return false;
    const [reader, maker] = [task, later].map((each) => job.taskIndex.id(each));
    if (listOf(edge.tasks[later]).includes(task)) {
      const message = `a cycle of files: ${reader} and ${maker} each read an output of the other`;
      refuse(edge.at, message, "Write the outputs elsewhere, or list them under ignore.");
    } else {
      const hint = `Put the row of ${maker} before that of ${reader}, or make them two jobs.`;
      refuse(edge.at, `${reader} reads an output of ${maker}, which is a later row`, hint);
    }
    return false;
  }
  return true;
}

function listOf(found: number | number[] | undefined): number[] {
  return typeof found === "number" ? [found] : (found ?? []);
}

function graphWith(written: JobGraph, edges: Edge[]): JobGraph {
  const needs = new Map<string, Need[]>();
  for (const { reader, maker, at } of edges) {
    addTo(needs, reader, { at, job: maker, always: false, all: false });
  }
  return new JobGraph(
    written.order.map((job) => ({ ...job, needs: [...job.needs, ...(needs.get(job.name) ?? [])] })),
  );
}

/** The edges that can be kept. See `Evidence` for what becomes of the others. */
function withoutCycles(written: JobGraph, edges: Edge[], context: ExpandContext): Edge[] {
  let hasCycle = false;
  graphWith(written, edges).forEachCycle(() => {
    hasCycle = true;
  });
  if (!hasCycle) return edges;

  const kept: Edge[] = [];
  const graph = graphWith(written, []);
  const closesCycle = ({ reader, maker }: Edge): boolean =>
    graph.withAncestors([maker]).has(reader);
  for (const evidence of ["listed", "named", "guessed"]) {
    const alike = edges.filter((edge) => edge.evidence === evidence);
    for (const edge of evidence === "named" ? alike.filter((one) => !closesCycle(one)) : alike) {
      if (closesCycle(edge)) {
        if (evidence !== "guessed") refuseCycle(edge, graph, kept, context);
        continue;
      }
      kept.push(edge);
      const need = { at: edge.at, job: edge.maker, always: false, all: false };
      graph.addNeed(graph.job(edge.reader), need);
    }
  }
  return kept;
}

function refuseCycle(edge: Edge, graph: JobGraph, kept: Edge[], context: ExpandContext): void {
  const describe = ({ reader, example }: Edge): string => {
    const { task, owner } = example!;
    const id = context.made.get(reader)!.taskIndex.id(task);
    return `${id} reads ${owner.path}, an output of ${owner.job.taskIndex.id(owner.task)}`;
  };
  const below = graph.withDescendants([edge.reader]);
  const steps = [describe(edge)];
  const names = [edge.reader, edge.maker];
  for (let name = edge.maker; name !== edge.reader; name = names.at(-1)!) {
    const parents = graph.parents(name).filter((parent) => below.has(parent));
    const parent = parents.includes(edge.reader) ? edge.reader : parents[0]!;
    const cause = kept.find(({ reader, maker }) => reader === name && maker === parent);
    steps.push(cause ? describe(cause) : `${name} needs ${parent}`);
    names.push(parent);
  }
  const path = edge.example!.owner.path;
  const advice = `If "${edge.reader}" is not to wait for that file, give it: ignore: [${JSON.stringify(path)}]`;
  const hint = [...steps.slice(0, MAX_STEPS_SHOWN).map((step) => `  ${step}`), advice].join("\n");
  context.refuse(edge.at, `a cycle of needs: ${names.join(" -> ")}`, hint);
}

/**
 * For a job, those above it that may fail without stopping it, since a need with `when: always` or
 * `at-least` lies between. An implied need must not take that back.
 */
function toleratedMakers(written: JobGraph, edges: Edge[]): (job: string) => Set<string> {
  if (!written.order.some(jobToleratesFailure)) return () => new Set();
  const graph = graphWith(written, edges);
  return (job) => {
    const needs = [...graph.withAncestors([job])].flatMap((name) => written.job(name).needs);
    const tolerant = needs.filter(({ always, atLeast }) => always || atLeast);
    return graph.withAncestors(tolerant.map((need) => need.job));
  };
}

/** Gives a job's tasks their implied dependencies. Returns the makers that it had not waited for. */
function addDependencies(
  job: JobTasks,
  edges: Edge[],
  tolerated: ReadonlySet<string>,
  made: ReadonlyMap<string, JobTasks>,
): Set<string> {
  const writtenOf = job.dependencies;
  const added = new Set<string>();
  const finders: ((task: number, into: Dependency[]) => void)[] = [];
  for (const [name, own] of groupBy(edges, ({ maker }) => maker)) {
    const maker = made.get(name);
    const waits = maker && new ImpliedWaits(job, maker, own, tolerated.has(name));
    if (!waits?.isAny) continue;
    added.add(name);
    finders.push((task, into) => waits.addTo(into, task));
    if (maker !== job && !job.parents.includes(maker!)) job.parents.push(maker!);
  }
  if (added.size === 0) return added;
  job.oneToOneParent = undefined;
  job.dependencies = (task) => {
    const dependencies = [...writtenOf(task)];
    for (const find of finders) find(task, dependencies);
    return dependencies;
  };
  if (added.has(job.name)) job.serialPosition = positionsInJob(job);
  return added;
}

/** What the tasks of one job wait for in another, beyond their written needs. */
class ImpliedWaits {
  isAny = false;
  readonly #maker: JobTasks;
  readonly #toleratesFailure: boolean;
  /** By task. A single task is kept as a number, since that is by far the commonest case. */
  readonly #own: (number | number[] | undefined)[];
  readonly #shared: (Dependency | undefined)[] = [];

  constructor(job: JobTasks, maker: JobTasks, edges: Edge[], toleratesFailure: boolean) {
    this.#maker = maker;
    this.#toleratesFailure = toleratesFailure;
    this.#own = new Array(job.taskIndex.size);
    const sharedEdges = edges.filter(({ isShared }) => isShared && maker !== job);
    const ownEdges = edges.filter((edge) => !sharedEdges.includes(edge));
    const ids = new Map<unknown, number>();
    const idOf = (list: unknown): number => ids.get(list) ?? ids.set(list, ids.size).size - 1;
    const known = new Map<string, Dependency | undefined>();
    forEachTask(job, (task) => {
      const written = job.dependencies(task).filter((dependency) => dependency.job === maker);
      if (sharedEdges.length > 0) {
        const lists = sharedEdges.map(({ tasks }) => tasks[task]);
        const covering = written.filter(({ shared }) => shared);
        const key = [...lists, ...covering].map(idOf).join();
        if (!known.has(key)) {
          const tasks = without(lists.flatMap(listOf), covering);
          known.set(key, tasks.length > 0 ? this.#dependency(tasks, true) : undefined);
        }
        const shared = known.get(key);
        // To take a task's own needs out of a long list would cost each task a copy of it.
        const isShort = shared && written.some(({ tasks }) => tasks.length >= shared.tasks.length);
        if (shared && !(isShort && without(shared.tasks, written).length === 0)) {
          this.#shared[task] = shared;
          this.isAny = true;
          written.push(shared);
        }
      }
      const only = ownEdges.length === 1 ? ownEdges[0]!.tasks[task] : undefined;
      const found =
        only === undefined ? ownEdges.flatMap(({ tasks }) => listOf(tasks[task])) : listOf(only);
      const own = without(maker === job ? found.filter((other) => other !== task) : found, written);
      if (own.length === 0) return;
      this.#own[task] = own.length === 1 ? own[0] : own;
      this.isAny = true;
    });
  }

  addTo(dependencies: Dependency[], task: number): void {
    const [shared, own] = [this.#shared[task], this.#own[task]];
    if (shared) dependencies.push(shared);
    if (own !== undefined) dependencies.push(this.#dependency(listOf(own), false));
  }

  #dependency(tasks: number[], shared: boolean): Dependency {
    const toleratesFailure = this.#toleratesFailure;
    const minDone = toleratesFailure ? 0 : tasks.length;
    return { job: this.#maker, tasks, minDone, toleratesFailure, shared, implied: true };
  }
}

/** The tasks that none of the dependencies has, each once and in order. */
function without(tasks: number[], dependencies: Dependency[]): number[] {
  const has = (dependency: Dependency, task: number): boolean =>
    dependency.tasks.length === 1 ? dependency.tasks[0] === task : membersOf(dependency).has(task);
  const left =
    dependencies.length === 0
      ? tasks
      : tasks.filter((task) => !dependencies.some((dependency) => has(dependency, task)));
  return left.length < 2 ? left : [...new Set(left)].sort((a, b) => a - b);
}

/** For each task, the length of the longest chain above it within its own job. */
function positionsInJob(job: JobTasks): Int32Array {
  const positions = new Int32Array(job.taskIndex.size);
  forEachTask(job, (task) => {
    for (const { tasks } of job.dependencies(task).filter((each) => each.job === job)) {
      for (const other of tasks)
        positions[task] = Math.max(positions[task]!, positions[other]! + 1);
    }
  });
  return positions;
}
