// Finds jobs whose tasks fall into a few groups with different parents, such as 10,000 tests of
// 4 builds. Each group and its parents get arrays of their own, so that a group starts when its own
// parents end: not every scheduler can wait for one element of an array. These groups have nothing
// to do with the pipeline's `group` key.
import type { RunReasons } from "../status/request.js";
import type { Dependency, JobTasks, TaskGraph } from "../tasks/task-graph.js";

const MAX_GROUPS = 32;

/** Each task's group, from 1, by its position in its job. */
export type Groups = Uint8Array;

/** More scheduler calls are worth it only for groups of some size. */
function isWorthSplitting(groups: number, tasks: number): boolean {
  if (groups < 2) return false;
  return (groups <= 8 && tasks >= groups * 4) || (groups <= MAX_GROUPS && tasks >= groups * 100);
}

/** Has an entry only for the jobs that are split. */
export function groupByParent(tasks: TaskGraph, reasons: RunReasons): Map<JobTasks, Groups> {
  const groupsOf = new Map<JobTasks, Groups>();
  const hasSeveralToRun = (job: JobTasks): boolean => (reasons.countByJob.get(job) ?? 0) > 1;
  for (const job of tasks.jobs.toReversed()) {
    if (!hasSeveralToRun(job) || job.job.limit || !job.parents.some(hasSeveralToRun)) continue;
    const own = findGroups(job, job.parents.filter(hasSeveralToRun), reasons);
    const groups = groupsOf.get(job) ?? own?.groups;
    if (!groups) continue;
    groupsOf.set(job, groups);
    // The parent that tells the groups apart is split too, and so is a one-to-one chain above.
    for (const parent of job.parents) {
      if (groupsOf.has(parent) || parent.job.limit) continue;
      if (parent !== own?.parent && parent.count !== job.count) continue;
      const parentGroups = propagateToParent(job, groups, parent, reasons);
      if (parentGroups) groupsOf.set(parent, parentGroups);
    }
  }
  return groupsOf;
}

/** The groups that the first suitable parent gives. */
function findGroups(
  job: JobTasks,
  parents: JobTasks[],
  reasons: RunReasons,
): { groups: Groups; parent: JobTasks } | undefined {
  for (const parent of parents) {
    const groups = groupByDependency(job, parent, reasons);
    if (groups && propagateToParent(job, groups, parent, reasons)) return { groups, parent };
  }
  return undefined;
}

/** Puts together the tasks that wait for the same tasks of the parent. */
function groupByDependency(
  job: JobTasks,
  parent: JobTasks,
  reasons: RunReasons,
): Groups | undefined {
  const numbers = new Map<Dependency | undefined, number>();
  const groups = new Uint8Array(job.taskIndex.size);
  for (let task = 0; task < job.taskIndex.size; task++) {
    if (!reasons.of[job.offset + task]) continue;
    const dependency = job.dependencies(task).find((each) => each.job === parent);
    if (dependency && !dependency.shared) return undefined;
    if (!numbers.has(dependency)) numbers.set(dependency, numbers.size + 1);
    if (numbers.size > MAX_GROUPS) return undefined;
    groups[task] = numbers.get(dependency)!;
  }
  return isWorthSplitting(numbers.size, reasons.countByJob.get(job)!) ? groups : undefined;
}

/** Gives each parent task the group that waits for it. Undefined if two groups wait for one. */
function propagateToParent(
  job: JobTasks,
  groups: Groups,
  parent: JobTasks,
  reasons: RunReasons,
): Groups | undefined {
  const parentGroups = new Uint8Array(parent.taskIndex.size);
  const visited = new Map<Dependency, number>();
  for (let task = 0; task < job.taskIndex.size; task++) {
    if (!reasons.of[job.offset + task]) continue;
    const group = groups[task]!;
    for (const dependency of job.dependencies(task)) {
      if (dependency.job !== parent || visited.get(dependency) === group) continue;
      if (dependency.shared) visited.set(dependency, group);
      for (const parentTask of dependency.tasks) {
        if (parentGroups[parentTask] && parentGroups[parentTask] !== group) return undefined;
        parentGroups[parentTask] = group;
      }
    }
  }
  return parentGroups;
}
