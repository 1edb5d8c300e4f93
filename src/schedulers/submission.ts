// What a scheduler is told about one job array.
import { basename, dirname } from "node:path";
import type { Resources } from "../pipeline/model.js";
import { type ArraySpec, elementsIn, isPacked, type JobArray } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import type { Submission, SubmissionRef } from "./scheduler.js";

export function submissionOf(
  paths: RunPaths,
  step: number,
  array: ArraySpec,
  { raw, limit, graceSeconds }: Pick<Submission, "raw" | "limit"> & { graceSeconds?: number },
): Submission {
  const job = array.group ?? array.job;
  // Grid Engine refuses a job name that starts with a digit.
  const name = fileName(job).replace(/^(?=[^A-Za-z])/, "j");
  const counts = array.group === undefined ? [array.count, array.pack] : [elementsIn(array), 0];
  const wrapperArguments = [array.firstSlot, ...counts].map(String);
  return {
    token: array.token!,
    name: `${name}.${array.token}`,
    job,
    size: elementsIn(array),
    limit,
    restartable: array.kind === "follow-up" || undefined,
    resources: elementResources(array, graceSeconds),
    raw,
    wrapper: [paths.step(step, "wrapper.sh"), ...wrapperArguments],
    output: outputOf(paths, array),
  };
}

/** The id is empty if the answer to the submit call was lost. */
export function submissionRef(array: JobArray, id: string | undefined = array.id): SubmissionRef {
  return { token: array.token!, id: id ?? "", size: elementsIn(array) };
}

/** A job's name without brackets, and short enough for any file system and scheduler. */
export function fileName(job: string): string {
  return job.replace(/[()]/g, "").slice(0, 60);
}

/** What one element asks for. A pack's allocation has its tasks' `grace` in it already. */
export function elementResources(array: ArraySpec, graceSeconds = 0): Resources {
  const { resources, allocation } = array;
  if (allocation) return allocation.resources;
  if (resources.seconds === undefined) return resources;
  return { ...resources, seconds: resources.seconds + graceSeconds };
}

/**
 * Where the scheduler writes an element's output. That is the task's own log, so that the
 * scheduler's message about a kill is there. A pack has several logs, so it gets a file apart.
 */
export function outputOf(paths: RunPaths, array: ArraySpec): Submission["output"] {
  const { logPrefix } = array;
  const folder = `${paths.folder}/${dirname(logPrefix!)}`;
  const prefix = basename(logPrefix!);
  if (isPacked(array)) return { folder, prefix: `${prefix}pack`, suffix: ".out" };
  return { folder, prefix, suffix: ".log" };
}
