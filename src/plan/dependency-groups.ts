// Where a job's tasks fall into a few groups with different parents (10,000 runs of 4 builds), each group and its parents
// get submissions of their own, so that it starts when its own parents end. Not every scheduler can wait for one element.

import type { RunReasons } from "../status/run-reasons.js";
import type { Dependency, JobTasks, TaskGraph } from "../tasks/task-graph.js";

/** More submissions are worth it only for groups of some size. */
function isFew(groups: number, tasks: number): boolean {
  return (
    groups > 1 && ((groups <= 8 && tasks >= groups * 4) || (groups <= 32 && tasks >= groups * 100))
  );
}

/** For the jobs that are split, each task's strand, from 1. */
export function groupByParent(tasks: TaskGraph, reasons: RunReasons): Map<JobTasks, Uint8Array> {
  const dependencyGroups = new Map<JobTasks, Uint8Array>();
  for (const job of tasks.jobs.toReversed()) {
    const count = reasons.counts.get(job) ?? 0;
    if (
      count < 2 ||
      job.job.limit ||
      !job.parents.some((parent) => (reasons.counts.get(parent) ?? 0) > 1)
    )
      continue;
    const own = byParents(job, count, reasons);
    const labels = dependencyGroups.get(job) ?? own?.labels;
    if (!labels) continue;
    dependencyGroups.set(job, labels);
    // The parents that tell the groups apart are split too, and so is a one-to-one chain above them.
    for (const parent of job.parents) {
      if (
        dependencyGroups.has(parent) ||
        parent.job.limit ||
        (parent !== own?.parent && parent.count !== job.count)
      )
        continue;
      const above = propagateToParent(job, labels, parent, reasons);
      if (above) dependencyGroups.set(parent, above);
    }
  }
  return dependencyGroups;
}

function byParents(
  job: JobTasks,
  count: number,
  reasons: RunReasons,
): { labels: Uint8Array; parent: JobTasks } | undefined {
  for (const parent of job.parents) {
    if ((reasons.counts.get(parent) ?? 0) < 2) continue;
    const groups = new Map<Dependency | undefined, number>();
    const labels = new Uint8Array(job.taskIndex.size);
    let task = 0;
    for (; task < job.taskIndex.size && groups.size <= 32; task++) {
      if (!reasons.of[job.offset + task]) continue;
      const dependency = job.dependencies(task).find((candidate) => candidate.job === parent);
      if (dependency && !dependency.shared) break;
      if (!groups.has(dependency)) groups.set(dependency, groups.size + 1);
      labels[task] = groups.get(dependency)!;
    }
    if (
      task === job.taskIndex.size &&
      isFew(groups.size, count) &&
      propagateToParent(job, labels, parent, reasons)
    )
      return { labels, parent };
  }
  return undefined;
}

/** Each of the parent's tasks takes the strand of the tasks that wait for it, unless two strands do. */
function propagateToParent(
  job: JobTasks,
  labels: Uint8Array,
  parent: JobTasks,
  reasons: RunReasons,
): Uint8Array | undefined {
  const above = new Uint8Array(parent.taskIndex.size);
  const seen = new Map<Dependency, number>();
  for (let task = 0; task < job.taskIndex.size; task++) {
    if (!reasons.of[job.offset + task]) continue;
    for (const dependency of job.dependencies(task)) {
      if (dependency.job !== parent || seen.get(dependency) === labels[task]) continue;
      if (dependency.shared) seen.set(dependency, labels[task]!);
      for (const member of dependency.tasks) {
        if (above[member] && above[member] !== labels[task]) return undefined;
        above[member] = labels[task]!;
      }
    }
  }
  return above;
}
