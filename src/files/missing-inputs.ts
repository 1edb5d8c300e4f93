// Warns of inputs that do not exist, in jobs that need no job that could make them.
import { resolve } from "node:path";
import { problemAt } from "../pipeline/diagnostics.js";
import type { Problem } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";
import type { TaskFile } from "../tasks/files.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import { mayBeMissing } from "./watched.js";

/** This many files catch a wrong folder, without a million calls to a shared file system. */
const MAX_CHECKED = 2_000;

/** Gives at most one warning for each job. `runs` takes a task's number. */
export function missingInputs(
  tasks: TaskGraph,
  workdir: string,
  runs: (number: number) => boolean,
): Problem[] {
  return tasks.jobs.flatMap((job) => {
    if (!job.hasInputs || job.parents.length > 0 || job.serialPosition) return [];
    const missing = firstMissing(job, workdir, runs);
    if (!missing) return [];
    const { file, task } = missing;
    const message = `the input ${file.path} of ${job.taskIndex.id(task)} does not exist`;
    const hint =
      "The task fails unless it exists by then. To allow that, write { optional: PATH }.";
    return [problemAt(tasks.pipeline, file.at, message, hint, "warning")];
  });
}

function firstMissing(
  job: JobTasks,
  workdir: string,
  runs: (number: number) => boolean,
): { task: number; file: TaskFile } | undefined {
  const disk = new SharedFiles();
  let checked = 0;
  for (let task = 0; task < job.taskIndex.size; task++) {
    if (!job.taskIndex.has(task) || !runs(job.offset + task)) continue;
    for (const file of job.inputParts(task).flat()) {
      if (++checked > MAX_CHECKED) return undefined;
      if (file.isPattern || mayBeMissing(file)) continue;
      if (!disk.exists(resolve(workdir, file.path))) return { task, file };
    }
  }
  return undefined;
}
