// Finds the `temp` files that no task needs any more.
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { OutdatedCheck } from "./outdated.js";
import { ReadOutputs } from "./read-outputs.js";

export interface TempFile {
  path: string;
  /** The task's `keep` paths, which may lie inside it. */
  keep: string[];
}

/** The files that still exist. A file stays while any task that may read it is not done. */
export function unneededTempFiles(analysis: Analysis): TempFile[] {
  const { tasks, files, orphans, latest } = analysis;
  // Nothing is known of what a task that has left the pipeline reads.
  if (orphans.length > 0 || !tasks.jobs.some(({ job }) => job.temp?.length)) return [];
  const { neededTasks, neededJobs } = findNeeded(analysis);
  const outdated = new OutdatedCheck(analysis);
  const found: TempFile[] = [];
  for (const job of tasks.jobs) {
    if (!job.job.temp?.length || neededJobs.has(job.name)) continue;
    forEachTask(job, (task) => {
      if (neededTasks[job.offset + task] || !isFinished(analysis, job.offset + task)) return;
      // After an edit, the paths may be those of files that the done attempt never wrote.
      if (outdated.changedDefinition(job, task, latest.of(job.offset + task)!)) return;
      for (const path of job.temp(task)) {
        if (files.exists(path)) found.push({ path, keep: job.keep(task) });
      }
    });
  }
  return found;
}

function isFinished({ states, reasons, dependenciesChanged }: Analysis, number: number): boolean {
  return states[number] === "done" && !reasons.of[number] && !dependenciesChanged[number];
}

/** The tasks whose outputs an unfinished task may read, and the jobs where that cannot be told. */
function findNeeded(analysis: Analysis): { neededTasks: Uint8Array; neededJobs: Set<string> } {
  const { tasks } = analysis;
  const neededTasks = new Uint8Array(tasks.size);
  const markDependency = memoizeShared(({ job, tasks: parents }) => {
    for (const task of parents) neededTasks[job.offset + task] = 1;
  });
  const reads = new ReadOutputs(analysis);
  const markedLists = new WeakSet<object>();
  const withUnknownInputs = new Set(tasks.deferred.map(({ name }) => name));

  function markReadBy(job: JobTasks, task: number): void {
    job.dependencies(task).forEach(markDependency);
    if (job.hasInputPatterns) withUnknownInputs.add(job.name);
    for (const owners of reads.listedBy(job, task)) {
      if (markedLists.has(owners)) continue;
      markedLists.add(owners);
      for (const number of owners.keys()) neededTasks[number] = 1;
    }
  }

  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      if (!isFinished(analysis, job.offset + task)) markReadBy(job, task);
    });
  }
  const theirParents = [...withUnknownInputs].flatMap((name) => tasks.jobGraph.parents(name));
  return { neededTasks, neededJobs: tasks.jobGraph.withAncestors(theirParents) };
}
