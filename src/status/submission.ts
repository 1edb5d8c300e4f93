// What a scheduler is told about a stored batch.
import { basename, dirname } from "node:path";
import type { Resources } from "../pipeline/model.js";
import { SECONDS_BETWEEN_TASKS } from "../plan/planned-array.js";
import type { Submission } from "../schedulers/scheduler.js";
import type { StoredArray } from "../store/format.js";
import { elementsIn } from "../store/history.js";
import type { RunPaths } from "../store/paths.js";

export function submissionOf(
  paths: RunPaths,
  step: number,
  array: StoredArray,
  raw: string[],
  limit: number | undefined,
): Submission {
  const size = elementsIn(array);
  return {
    token: array.token!,
    name: `${fileName(array.job).replace(/^(?=[^A-Za-z])/, "j")}.${array.token}`,
    job: array.job,
    size,
    limit,
    resources: elementResources(array),
    raw,
    wrapper: [
      paths.step(step, "wrapper.sh"),
      String(array.first),
      String(array.count),
      String(array.pack ?? 1),
    ],
    output: outputOf(paths, array),
  };
}

/** A job's name, or one of flow's own without its brackets, short enough for any file system and scheduler. */
export function fileName(job: string): string {
  return job.replace(/[()]/g, "").slice(0, 60);
}

export function elementResources({ resources, pack = 1, count }: StoredArray): Resources {
  const tasks = Math.min(pack, count);
  if (tasks === 1 || resources.seconds === undefined) return resources;
  return { ...resources, seconds: (resources.seconds + SECONDS_BETWEEN_TASKS) * tasks };
}

/** The task's own log, so that what the scheduler says of a kill is there. A pack has a file apart. */
export function outputOf(paths: RunPaths, { logs, pack = 1 }: StoredArray): Submission["output"] {
  const folder = `${paths.folder}/${dirname(logs!)}`;
  return pack > 1
    ? { folder, prefix: `${basename(logs!)}pack`, suffix: ".out" }
    : { folder, prefix: basename(logs!), suffix: ".log" };
}
