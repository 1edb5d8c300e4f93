// The key `group`. A group's jobs are submitted together, so in the graph of jobs they count as
// one.
import { JobGraph } from "./job-graph.js";
import type { Job, Offset } from "./model.js";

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
