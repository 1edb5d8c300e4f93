// Where a job's tasks fall into a few groups with different parents (10,000 runs of 4 builds), each group and its parents
// get submissions of their own, so that it starts when its own parents end. Not every scheduler can wait for one element.
import type { JobTasks, Tasks, Wait } from "../tasks/task-graph.js";
import type { Wishes } from "../status/run-reasons.js";

/** More submissions are worth it only for groups of some size. */
function isFew(groups: number, tasks: number): boolean {
  return groups > 1 && ((groups <= 8 && tasks >= groups * 4) || (groups <= 32 && tasks >= groups * 100));
}

/** For the jobs that are split, each task's strand, from 1. */
export function findStrands(tasks: Tasks, wishes: Wishes): Map<JobTasks, Uint8Array> {
  const strands = new Map<JobTasks, Uint8Array>();
  for (const job of tasks.jobs.toReversed()) {
    const count = wishes.counts.get(job) ?? 0;
    if (count < 2 || job.job.limit || !job.parents.some((parent) => (wishes.counts.get(parent) ?? 0) > 1)) continue;
    const own = byParents(job, count, wishes);
    const labels = strands.get(job) ?? own?.labels;
    if (!labels) continue;
    strands.set(job, labels);
    // The parents that tell the groups apart are split too, and so is a one-to-one chain above them.
    for (const parent of job.parents) {
      if (strands.has(parent) || parent.job.limit || (parent !== own?.parent && parent.count !== job.count)) continue;
      const above = passUp(job, labels, parent, wishes);
      if (above) strands.set(parent, above);
    }
  }
  return strands;
}

function byParents(job: JobTasks, count: number, wishes: Wishes): { labels: Uint8Array; parent: JobTasks } | undefined {
  for (const parent of job.parents) {
    if ((wishes.counts.get(parent) ?? 0) < 2) continue;
    const groups = new Map<Wait | undefined, number>();
    const labels = new Uint8Array(job.space.size);
    let task = 0;
    for (; task < job.space.size && groups.size <= 32; task++) {
      if (!wishes.of[job.offset + task]) continue;
      const wait = job.waits(task).find((candidate) => candidate.job === parent);
      if (wait && !wait.shared) break;
      if (!groups.has(wait)) groups.set(wait, groups.size + 1);
      labels[task] = groups.get(wait)!;
    }
    if (task === job.space.size && isFew(groups.size, count) && passUp(job, labels, parent, wishes))
      return { labels, parent };
  }
  return undefined;
}

/** Each of the parent's tasks takes the strand of the tasks that wait for it, unless two strands do. */
function passUp(job: JobTasks, labels: Uint8Array, parent: JobTasks, wishes: Wishes): Uint8Array | undefined {
  const above = new Uint8Array(parent.space.size);
  const seen = new Map<Wait, number>();
  for (let task = 0; task < job.space.size; task++) {
    if (!wishes.of[job.offset + task]) continue;
    for (const wait of job.waits(task)) {
      if (wait.job !== parent || seen.get(wait) === labels[task]) continue;
      if (wait.shared) seen.set(wait, labels[task]!);
      for (const member of wait.tasks) {
        if (above[member] && above[member] !== labels[task]) return undefined;
        above[member] = labels[task]!;
      }
    }
  }
  return above;
}
