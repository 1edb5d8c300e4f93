// What a scheduler is told about a stored batch.
import { basename, dirname } from "node:path";
import type { Resources } from "../pipeline/model.js";
import { SECONDS_BETWEEN_TASKS } from "../plan/planned-array.js";
import type { Submission } from "../schedulers/scheduler.js";
import type { StoredBatch } from "../store/format.js";
import type { Layout } from "../store/paths.js";
import { elementsIn } from "../store/history.js";

export function submissionOf(
  layout: Layout,
  step: number,
  batch: StoredBatch,
  raw: string[],
  limit: number | undefined,
): Submission {
  const size = elementsIn(batch);
  return {
    token: batch.token!,
    name: `${fileName(batch.job).replace(/^(?=[^A-Za-z])/, "j")}.${batch.token}`,
    job: batch.job,
    size,
    limit,
    resources: elementResources(batch),
    raw,
    wrapper: [layout.step(step, "wrapper.sh"), String(batch.first), String(batch.count), String(batch.pack ?? 1)],
    output: outputOf(layout, batch),
  };
}

/** A job's name, or one of flow's own without its brackets, short enough for any file system and scheduler. */
export function fileName(job: string): string {
  return job.replace(/[()]/g, "").slice(0, 60);
}

export function elementResources({ resources, pack = 1, count }: StoredBatch): Resources {
  const tasks = Math.min(pack, count);
  if (tasks === 1 || resources.seconds === undefined) return resources;
  return { ...resources, seconds: (resources.seconds + SECONDS_BETWEEN_TASKS) * tasks };
}

/** The task's own log, so that what the scheduler says of a kill is there. A pack has a file apart. */
export function outputOf(layout: Layout, { logs, pack = 1 }: StoredBatch): Submission["output"] {
  const folder = `${layout.folder}/${dirname(logs!)}`;
  return pack > 1
    ? { folder, prefix: `${basename(logs!)}pack`, suffix: ".out" }
    : { folder, prefix: basename(logs!), suffix: ".log" };
}
