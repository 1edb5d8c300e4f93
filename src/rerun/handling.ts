// `fresh`, `keep` and `temp` change no result, so they outdate no task. But a queued attempt was
// planned with them, and is replaced when they change.
import type { Job } from "../pipeline/model.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { Run } from "../store/history.js";
import type { Attempt } from "../store/model.js";
import { CLAIMED } from "../store/records.js";

const KEYS = ["fresh", "keep", "temp"] as const;

/** By run, then by the step that holds the frozen pipeline. */
const frozenJobs = new WeakMap<Run, Map<number, Map<string, Job>>>();
const changes = new WeakMap<Job, WeakMap<Job, string | undefined>>();

/** The first of these keys that differs from what an attempt that has not started was given. */
export function changedHandling(run: Run, job: Job, attempt: Attempt): string | undefined {
  if (job.outputs.length === 0 && !job.keep) return undefined;
  const then = jobsOf(run, attempt.array.step.header.frozen.step).get(job.name);
  if (!then) return undefined;
  const known = changes.get(then) ?? new WeakMap<Job, string | undefined>();
  changes.set(then, known);
  if (!known.has(job)) {
    const changed = KEYS.find((key) => textOf(then, key) !== textOf(job, key));
    known.set(job, changed);
  }
  return known.get(job) && !(run.records.flags(attempt) & CLAIMED) ? known.get(job) : undefined;
}

function jobsOf(run: Run, step: number): Map<string, Job> {
  const bySteps = frozenJobs.get(run) ?? new Map<number, Map<string, Job>>();
  frozenJobs.set(run, bySteps);
  if (!bySteps.has(step)) {
    const { jobs } = readFrozenPipeline(run.paths, step).pipeline;
    bySteps.set(step, new Map(jobs.map((job) => [job.name, job])));
  }
  return bySteps.get(step)!;
}

function textOf(job: Job, key: (typeof KEYS)[number]): string {
  if (key === "fresh") return String(job.fresh !== false);
  return JSON.stringify((job[key] ?? []).map(({ literals, names }) => [literals, names]));
}
