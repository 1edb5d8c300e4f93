// The graph of a pipeline's jobs, in which a group's jobs count as one. graphlib holds it, but its
// algorithms recurse and overflow the stack on a chain of a few thousand jobs, so the walks here
// are loops.
import { Graph } from "@dagrejs/graphlib";
import type { Job, Need, Offset } from "./model.js";

/** A need that closes a cycle. */
export interface Cycle {
  job: Job;
  needed: Job;
  /** Lists the jobs from `needed` round to `job`. It is valid only while the cycle is reported. */
  path(): Job[];
}

const UNSEEN = -1;
const SORTED = -2;

/** Every need of the given jobs must name one of them. So must every name given to a method. */
export class JobGraph {
  readonly #jobs: readonly Job[];
  readonly #positions: Map<string, number>;
  #graph: Graph | undefined;
  #order: Job[] | undefined;
  #depths: Map<string, number> | undefined;

  constructor(jobs: readonly Job[]) {
    this.#jobs = jobs;
    this.#positions = new Map(jobs.map(({ name }, position) => [name, position]));
  }

  /** Parents first. Otherwise the jobs keep the order of the file. */
  get order(): Job[] {
    this.#order ??= this.#sort();
    return this.#order;
  }

  has(name: string): boolean {
    return this.#positions.has(name);
  }

  job(name: string): Job {
    return this.#jobs[this.#positions.get(name)!]!;
  }

  /** The jobs that this one needs, each once. */
  parents(name: string): string[] {
    return this.#names(this.#edges().predecessors(this.#node(name)) ?? []);
  }

  /** The jobs that need this one, each once. */
  children(name: string): string[] {
    return this.#names(this.#edges().successors(this.#node(name)) ?? []);
  }

  /** The named jobs and all that they need, directly or through others. */
  withAncestors(names: Iterable<string>): Set<string> {
    return reachable(names, (name) => this.parents(name));
  }

  /** The named jobs and all that need them, directly or through others. */
  withDescendants(names: Iterable<string>): Set<string> {
    return reachable(names, (name) => this.children(name));
  }

  /** The length of the longest chain of needs above a job: 0 for one that needs nothing. */
  depth(name: string): number {
    if (!this.#depths) {
      const depths = new Map<string, number>();
      for (const job of this.order) {
        let depth = 0;
        for (const need of job.needs) depth = Math.max(depth, (depths.get(need.job) ?? 0) + 1);
        depths.set(job.name, depth);
      }
      this.#depths = depths;
    }
    return this.#depths.get(name)!;
  }

  /** Reports needs whose removal leaves no cycle. */
  forEachCycle(report: (cycle: Cycle) => void): void {
    this.#sort(report);
  }

  /** Adds a need to the job itself and to the graph. */
  addNeed(job: Job, need: Need): void {
    job.needs.push(need);
    this.#graph?.setEdge(this.#node(need.job), this.#node(job.name));
    this.#order = undefined;
    this.#depths = undefined;
  }

  /** A node is a job's position, since graphlib mishandles names such as `__proto__`. */
  #node(name: string): string {
    return String(this.#positions.get(name));
  }

  #names(nodes: string[]): string[] {
    return nodes.map((node) => this.#jobs[Number(node)]!.name);
  }

  /** An edge leads from a job to one that needs it. Many commands never ask for the edges. */
  #edges(): Graph {
    if (this.#graph) return this.#graph;
    const graph = new Graph();
    for (const job of this.#jobs) {
      const node = this.#node(job.name);
      graph.setNode(node);
      for (const need of job.needs) graph.setEdge(this.#node(need.job), node);
    }
    this.#graph = graph;
    return graph;
  }

  /** A depth-first search through each job's parents. */
  #sort(report?: (cycle: Cycle) => void): Job[] {
    const jobs = this.#jobs;
    const isSorted = jobs.every(({ needs }, position) =>
      needs.every(({ job }) => this.#positions.get(job)! < position),
    );
    if (isSorted) return [...jobs];

    const sorted: Job[] = [];
    const stack: { position: number; parents: number[] }[] = [];
    const placeInStack = new Int32Array(jobs.length).fill(UNSEEN);
    const enter = (position: number): void => {
      placeInStack[position] = stack.length;
      const parents = (this.#edges().predecessors(String(position)) ?? []).map(Number);
      stack.push({ position, parents: parents.sort((a, b) => b - a) });
    };
    for (let start = 0; start < jobs.length; start++) {
      if (placeInStack[start] === UNSEEN) enter(start);
      for (let top = stack.at(-1); top; top = stack.at(-1)) {
        const parent = top.parents.pop();
        if (parent === undefined) {
          placeInStack[top.position] = SORTED;
          sorted.push(jobs[top.position]!);
          stack.pop();
        } else if (placeInStack[parent] === UNSEEN) {
          enter(parent);
        } else if (placeInStack[parent] !== SORTED) {
          report?.({
            job: jobs[top.position]!,
            needed: jobs[parent]!,
            path: () => stack.slice(placeInStack[parent]).map(({ position }) => jobs[position]!),
          });
        }
      }
    }
    return sorted;
  }
}

function reachable(from: Iterable<string>, next: (name: string) => string[]): Set<string> {
  // A loop over a set also visits what is added during the loop.
  const found = new Set(from);
  for (const name of found) for (const other of next(name)) found.add(other);
  return found;
}

type Report = (at: Offset, message: string, hint: string, severity?: "warning") => void;

/** `jobs` come parents first, and so does the result, in which each group's jobs are adjacent. */
export function withGroupsTogether(jobs: Job[]): Job[] {
  if (!jobs.some(({ group }) => group)) return jobs;
  const { graph, members } = mergeGroups(jobs);
  return graph.order.flatMap(({ name }) => members.get(name)!);
}

/** `jobs` come parents first. */
export function checkGroups(jobs: Job[], hasDefaultTime: boolean, report: Report): void {
  if (!jobs.some(({ group }) => group)) return;
  const { graph, members, nodeOf } = mergeGroups(jobs);
  graph.forEachCycle(({ path }) => {
    // Each node of a cycle needs the next, and the last needs the first.
    const cycle = path();
    const position = cycle.findIndex(({ group }) => group);
    if (position < 0) return;
    const outside = cycle[(position + 1) % cycle.length]!.name;
    for (const job of members.get(cycle[position]!.name)!) {
      const need = job.needs.find((each) => nodeOf.get(each.job) === outside);
      if (!need) continue;
      const { at, name } = job.group!;
      const message = `"${need.job}" would have to run in the middle of the group "${name}"`;
      const why = `"${job.name}" needs "${need.job}", which has to wait for the group`;
      report(at, message, `${why}; add "${need.job}" to the group, or take "${job.name}" out`);
      return;
    }
  });
  if (!hasDefaultTime) for (const own of members.values()) checkTimes(own, report);
}

function checkTimes(members: Job[], report: Report): void {
  const untimed = members.find(({ resources }) => !resources.time);
  if (!untimed?.group || !members.some(({ resources }) => resources.time)) return;
  const { at, name } = untimed.group;
  const message = `"${untimed.name}" has no time, so the group "${name}" asks the scheduler for none`;
  report(at, message, 'give each job of the group "resources: { time: ... }"', "warning");
}

interface MergedGraph {
  /** Has one node for each group, and one for each job that is in none. */
  graph: JobGraph;
  /** By node. */
  members: Map<string, Job[]>;
  /** By job. */
  nodeOf: Map<string, string>;
}

function mergeGroups(jobs: Job[]): MergedGraph {
  const members = new Map<string, Job[]>();
  const nodeOf = new Map<string, string>();
  for (const job of jobs) {
    // No job's name has a space in it.
    const node = job.group ? `group ${job.group.name}` : job.name;
    nodeOf.set(job.name, node);
    if (!members.get(node)?.push(job)) members.set(node, [job]);
  }
  const nodes = [...members].map(([name, own]): Job => {
    const needs = own
      .flatMap((job) => job.needs.map((need) => ({ ...need, job: nodeOf.get(need.job)! })))
      .filter((need) => need.job !== name);
    return { ...own[0]!, name, needs };
  });
  return { graph: new JobGraph(nodes), members, nodeOf };
}
