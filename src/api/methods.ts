// Reads what a run's tasks ran with from the copies of the pipeline that its steps froze.
import { isDeepStrictEqual } from "node:util";
import { type Attempt, type JobArray, taskIdOf } from "../store/model.js";
import type { Run } from "../store/run.js";
import { readVersions } from "../store/versions.js";
import { type Submitted, SubmittedPipelines } from "./methods-frozen.js";
import { scriptOf } from "./methods-script.js";
import type { JobMethods, Methods, StepSummary, Variant } from "./methods-types.js";
import { variablesOf } from "./methods-variables.js";

/** `attempts` has one for each task: the last that started or was accepted. */
export async function methodsOf({ history }: Run, attempts: Attempt[]): Promise<Methods> {
  const byArray = new Map<JobArray, Attempt[]>();
  for (const attempt of attempts) {
    if (!byArray.has(attempt.array)) byArray.set(attempt.array, []);
    byArray.get(attempt.array)!.push(attempt);
  }
  const pipelines = new SubmittedPipelines(history);
  const latest = await pipelines.latest();
  const jobs = new Map<string, JobMethods>();
  const steps = new Map<number, StepSummary>();
  const ran: [JobArray, Submitted][] = [];
  for (const [array, own] of [...byArray].sort(([a], [b]) => a.step.number - b.step.number)) {
    if (!jobs.has(array.job)) jobs.set(array.job, { variants: [], accepted: [] });
    const job = jobs.get(array.job)!;
    if (array.kind === "accepted") {
      for (const attempt of own) job.accepted.push(taskIdOf(attempt));
      continue;
    }
    const submitted = await pipelines.of(array);
    if (submitted) ran.push([array, submitted]);
    const variant = variantFor(job, array, submitted, latest);
    addTasks(variant, array, own);
    // Looking for a file costs a call for each task, so jobs known to have none are passed over.
    const defined = submitted?.pipeline.jobs.find(({ name }) => name === array.job);
    if (!defined || defined.versions) {
      for (const attempt of own) addVersions(variant, readVersions(history.paths, attempt));
    }
    const { number: step, header } = array.step;
    const { command, startedAt: at, scheduler } = header;
    const tasks = (steps.get(step)?.tasks ?? 0) + own.length;
    steps.set(step, { step, command, at, scheduler, tasks });
  }
  return {
    steps: [...steps.values()],
    jobs,
    readVariables: () => variablesOf(history.paths.workdir, ran, latest),
  };
}

/** Finds the job's variant that an array ran, or adds it. */
function variantFor(
  { variants }: JobMethods,
  array: JobArray,
  submitted: Submitted | undefined,
  latest: Submitted | undefined,
): Variant {
  const { parts: digests = {}, constants = {} } = array.fingerprint ?? {};
  // A sheet's column is constant in a job while the sheet has one row, but it is no parameter.
  const values = Object.entries(constants)
    .filter(([name]) => (submitted ?? latest)?.singleValues.has(name))
    .map(([name, value]): [string, string] => [name, submitted?.singleValues.get(name) ?? value]);
  const key = JSON.stringify([digests, values]);
  let variant = variants.find((other) => JSON.stringify([other.digests, other.values]) === key);
  if (!variant) {
    variant = {
      tasks: [],
      steps: [],
      script: null,
      values,
      digests,
      requests: [],
      versions: new Map(),
    };
    variants.push(variant);
  }
  const job = submitted?.pipeline.jobs.find(({ name }) => name === array.job);
  if (job) variant.script ??= scriptOf(job, submitted!.singleValues);
  return variant;
}

function addTasks(variant: Variant, { step, resources }: JobArray, attempts: Attempt[]): void {
  for (const attempt of attempts) variant.tasks.push(taskIdOf(attempt));
  if (!variant.steps.includes(step.number)) variant.steps.push(step.number);
  const request = variant.requests.find((other) => isDeepStrictEqual(other.resources, resources));
  if (request) request.tasks += attempts.length;
  else variant.requests.push({ resources, tasks: attempts.length });
}

function addVersions({ versions }: Variant, text: string | undefined): void {
  if (text?.trim()) versions.set(text, (versions.get(text) ?? 0) + 1);
}
