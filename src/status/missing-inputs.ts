import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { problemAt } from "../pipeline/place.js";
import type { Problem } from "../system/errors.js";
import type { TaskGraph } from "../tasks/task-graph.js";

/** Enough to catch a wrong folder, without a million calls to a shared file system. */
const MAX_CHECKED = 2_000;

/** Warns of inputs that do not exist, in jobs that need nothing that could make them. `runs` takes a task's number. */
export function missingInputs(
  tasks: TaskGraph,
  workdir: string,
  runs: (number: number) => boolean,
): Problem[] {
  return tasks.jobs.flatMap((job) => {
    if (job.job.needs.length > 0 || job.serialPosition || job.job.inputs.length === 0) return [];
    for (let task = 0, checked = 0; task < job.taskIndex.size && checked < MAX_CHECKED; task++) {
      if (!job.taskIndex.has(task) || !runs(job.offset + task)) continue;
      const inputs = job.inputs(task).filter((path) => !/^[a-z][a-z0-9+.-]*:\/\//.test(path));
      const missing = inputs
        .slice(0, MAX_CHECKED)
        .find((path) => !existsSync(resolve(workdir, path)));
      checked += inputs.length || 1;
      if (missing === undefined) continue;
      const message = `the input ${missing} of ${job.taskIndex.id(task)} does not exist`;
      return [problemAt(tasks.pipeline, job.job.inputs[0]!.at, message, undefined, "warning")];
    }
    return [];
  });
}
