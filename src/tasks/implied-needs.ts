// Turns the edges between files into needs: a task waits for the task that makes a file which it
// lists or names.
import { JobGraph } from "../pipeline/job-graph.js";
import type { Need } from "../pipeline/model.js";
import { addTo, groupBy } from "../system/collections.js";
import { membersOf } from "./dependencies.js";
import type { Edge } from "./edges.js";
import type { ExpandContext } from "./job-tasks.js";
import { type Dependency, forEachTask, type JobTasks, jobToleratesFailure } from "./task-graph.js";

const MAX_STEPS_SHOWN = 6;

/** For each job in which a task reads an output of a later one, its tasks with parents first. */
export function sortWithinJobs(edges: Edge[], context: ExpandContext): Map<string, Int32Array> {
  const sure = edges.filter((edge) => edge.reader === edge.maker && edge.evidence !== "guessed");
  const orders = new Map<string, Int32Array>();
  for (const [name, own] of groupBy(sure, ({ reader }) => reader)) {
    const order = own.every(leadsBack)
      ? undefined
      : sortTasks(context.made.get(name)!, own, context);
    if (order) orders.set(name, order);
  }
  return orders;
}

function leadsBack({ tasks }: Edge): boolean {
  return tasks.every((found, task) => listOf(found).every((maker) => maker <= task));
}

/** A depth-first search, which keeps the order of rows where it can. Undefined for a cycle. */
function sortTasks(
  job: JobTasks,
  edges: Edge[],
  { refuse }: ExpandContext,
): Int32Array | undefined {
  const parentsOf = (task: number): number[] => [
    ...edges.flatMap(({ tasks }) => listOf(tasks[task])).filter((parent) => parent !== task),
    ...job.dependencies(task).flatMap((serial) => (serial.job === job ? serial.tasks : [])),
  ];
  const sorted = new Set<number>();
  const entered = new Set<number>();
  for (let start = 0; start < job.taskIndex.size; start++) {
    const stack = [{ task: -1, parents: [start] }];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const parent = top.parents.pop();
      if (parent === undefined) {
        if (top.task >= 0) sorted.add(top.task);
        stack.pop();
      } else if (!entered.has(parent)) {
        entered.add(parent);
        stack.push({ task: parent, parents: parentsOf(parent) });
      } else if (!sorted.has(parent)) {
        const cycle = stack.slice(stack.findIndex(({ task }) => task === parent));
        const ids = [...cycle, cycle[0]!].map(({ task }) => job.taskIndex.id(task));
        if (ids.length > MAX_STEPS_SHOWN)
          ids.splice(MAX_STEPS_SHOWN - 2, ids.length - MAX_STEPS_SHOWN + 1, "…");
        const hint =
          "Each waits for an output of the next. Write the outputs elsewhere, or ignore them.";
        refuse(edges[0]!.at, `a cycle of needs: ${ids.join(" -> ")}`, hint);
        return undefined;
      }
    }
  }
  return Int32Array.from(sorted);
}

/** Changes the jobs that have been made, and returns the graph of all jobs with their new needs. */
export function addImpliedNeeds(
  written: JobGraph,
  found: Edge[],
  context: ExpandContext,
): JobGraph {
  const { made } = context;
  if (found.length === 0) return written;

  const own = found.filter((edge) => edge.reader === edge.maker && leadsBack(edge));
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
 * `at-least` lies between. An implied need must not take that back, nor may one on a job that such a
 * failure blocks.
 */
function toleratedMakers(written: JobGraph, edges: Edge[]): (job: string) => Set<string> {
  if (!written.order.some(jobToleratesFailure)) return () => new Set();
  const graph = graphWith(written, edges);
  const tolerated = new Map<string, Set<string>>();
  for (const { name, needs } of graph.order) {
    const tolerant = needs.filter(({ always, atLeast }) => always || atLeast);
    const inherited = needs.map((need) => tolerated.get(need.job)!);
    const sets = [...new Set([graph.withAncestors(tolerant.map(({ job }) => job)), ...inherited])];
    const filled = sets.filter(({ size }) => size > 0);
    tolerated.set(
      name,
      filled.length === 1 ? filled[0]! : new Set(filled.flatMap((set) => [...set])),
    );
  }
  return (job) => {
    const tolerant = graph.job(job).needs.filter(({ always, atLeast }) => always || atLeast);
    if (tolerant.length === 0) return tolerated.get(job)!;
    const blocked = graph.withDescendants(tolerant.map((need) => need.job));
    return new Set([...tolerated.get(job)!, ...[...blocked].filter((name) => name !== job)]);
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
