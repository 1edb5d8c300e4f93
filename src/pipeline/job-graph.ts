import { Graph } from "@dagrejs/graphlib";
import type { Job, Pipeline } from "./model.js";

/** Nodes are jobs, named by their place in the list, and an edge leads from a job to one that needs it. */
function jobGraph(jobs: readonly Job[]): Graph {
  const graph = new Graph();
  const nodes = new Map(jobs.map(({ name }, index) => [name, String(index)]));
  for (const job of jobs) {
    const node = nodes.get(job.name)!;
    graph.setNode(node);
    for (const need of job.needs) graph.setEdge(nodes.get(need.job)!, node);
  }
  return graph;
}

/** Parents first, and otherwise in the file's order: a job moves only to come before one that needs it. */
export function sortJobs(pipeline: Pick<Pipeline, "jobs">): Job[] {
  return walk(pipeline.jobs);
}

/**
 * The jobs, parents first. `onCycle` is given each job that needs one of its own descendants, with that need's job;
 * `path()` lists the jobs from the needed one round to the one that needs it.
 * graphlib's own algorithms recurse, and overflow the stack on a long chain.
 */
export function walk(
  jobs: readonly Job[],
  onCycle?: (job: Job, needed: Job, path: () => Job[]) => void,
): Job[] {
  if (inOrder(jobs)) return [...jobs];
  const graph = jobGraph(jobs);
  const [UNSEEN, SORTED] = [-1, -2];
  const depths = new Int32Array(jobs.length).fill(UNSEEN);
  const sorted: Job[] = [];
  const stack: { index: number; parents: number[] }[] = [];
  const enter = (index: number): void => {
    depths[index] = stack.length;
    const parents = (graph.predecessors(String(index)) ?? []).map(Number).sort((a, b) => b - a);
    stack.push({ index, parents });
  };
  for (let start = 0; start < jobs.length; start++) {
    if (depths[start] === UNSEEN) enter(start);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const parent = top.parents.pop();
      if (parent === undefined) {
        depths[top.index] = SORTED;
        sorted.push(jobs[top.index]!);
        stack.pop();
      } else if (depths[parent] === UNSEEN) enter(parent);
      else if (depths[parent] !== SORTED) {
        onCycle?.(jobs[top.index]!, jobs[parent]!, () =>
          stack.slice(depths[parent]).map(({ index }) => jobs[index]!),
        );
      }
    }
  }
  return sorted;
}

/** Most files list parents first, and then there is no graph to build. */
function inOrder(jobs: readonly Job[]): boolean {
  const seen = new Set<string>();
  return jobs.every(({ name, needs }) => needs.every(({ job }) => seen.has(job)) && seen.add(name));
}
