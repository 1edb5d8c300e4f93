// Warns of inputs that do not exist, in jobs that need no job that could make them.
import { resolve } from "node:path";
import { problemAt } from "../pipeline/place.js";
import { inputPathAt } from "../pipeline/references.js";
import type { Problem } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";

/** This many files catch a wrong folder, without a million calls to a shared file system. */
const MAX_CHECKED = 2_000;
const URL_START = /^[a-z][a-z0-9+.-]*:\/\//;

/** Gives at most one warning for each job. `runs` takes a task's number. */
export function missingInputs(
  tasks: TaskGraph,
  workdir: string,
  runs: (number: number) => boolean,
): Problem[] {
  return tasks.jobs.flatMap((job) => {
    if (!job.hasInputs || job.job.needs.length > 0 || job.serialPosition) return [];
    const missing = firstMissing(job, workdir, runs);
    if (!missing) return [];
    const message = `the input ${missing.path} of ${job.taskIndex.id(missing.task)} does not exist`;
    const at = inputPathAt(job.job, missing.entry);
    return [problemAt(tasks.pipeline, at, message, undefined, "warning")];
  });
}

function firstMissing(
  job: JobTasks,
  workdir: string,
  runs: (number: number) => boolean,
): { task: number; entry: number; path: string } | undefined {
  const disk = new SharedFiles();
  let checked = 0;
  for (let task = 0; task < job.taskIndex.size; task++) {
    if (!job.taskIndex.has(task) || !runs(job.offset + task)) continue;
    for (const [entry, files] of job.inputLists(task).entries()) {
      for (const { path, isPattern } of files) {
        if (++checked > MAX_CHECKED) return undefined;
        if (isPattern || URL_START.test(path)) continue;
        if (!disk.exists(resolve(workdir, path))) return { task, entry, path };
      }
    }
  }
  return undefined;
}
