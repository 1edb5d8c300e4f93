// What a run's tasks really ran with. All of it comes from the copy of the pipeline that each step
// froze, and none from the pipeline file, which may have been edited since.

import { isDeepStrictEqual } from "node:util";
import { type FileContext, manifestOf, type TaskAttempt } from "../files/manifest.js";
import type { InputEntry, InputPath, Job, Resources, SchedulerName } from "../pipeline/model.js";
import { isReference, writtenText } from "../pipeline/references.js";
import { type Attempt, type JobArray, taskIdOf } from "../store/model.js";
import { readVersions } from "../store/records.js";
import { addTo, groupBy } from "../system/collections.js";
import { variablesOf } from "./methods-variables.js";
import { spread } from "./progress.js";
import { packagesOf, type Submitted, type SubmittedPipelines, shown } from "./submitted.js";

/** The records of this many tasks of each array show which scripts and files a job reads. */
const MAX_SAMPLED = 20;

export interface Methods {
  /** The steps that queued the tasks that are described, oldest first. */
  steps: StepSummary[];
  /** By job name. A job is absent if none of its tasks has started or was accepted. */
  jobs: Map<string, JobMethods>;
  /** This reads every sheet's file again, to give its checksum. */
  readVariables(): Promise<Variables>;
}

export interface Variables {
  /** A variable is listed once for each value that some task ran under. */
  parameters: Parameter[];
  /** A file is listed once for each content that some task ran under. */
  sheets: Sheet[];
}

export interface StepSummary {
  step: number;
  command: string;
  /** In seconds since the epoch. */
  at: number;
  scheduler: SchedulerName;
  tasks: number;
}

export interface Parameter {
  name: string;
  /** How the values were made, such as `glob: *.fq`; null if they were written out. */
  form: string | null;
  values: string[];
  /** The values are not listed here. They are in the ids of the tasks that were made from them. */
  isRandom?: boolean;
  /** The value was given with `--set`. */
  overridden: boolean;
  steps: number[];
}

export interface Sheet {
  name: string;
  /** Null for a table that is written in the pipeline. */
  path: string | null;
  columns: string[];
  rows: string[][];
  /** SHA-256 of the table as it was read. docs/report.md gives the form that is summed. */
  tableChecksum: string;
  /** SHA-256 of the file, or null if the file no longer holds this table. */
  fileChecksum: string | null;
  steps: number[];
}

export interface JobMethods {
  /** More than one if the job's tasks ran under different scripts or values. Oldest first. */
  variants: Variant[];
  /** The ids of tasks that were accepted as done, so that flow cannot vouch for their results. */
  accepted: string[];
}

/** Tasks of one job that ran the same script with the same parameters. */
export interface Variant {
  tasks: string[];
  steps: number[];
  /** Null if the step's copy of the pipeline has been removed. */
  script: Script | null;
  /** The parameters that the job names and that have one value in the whole pipeline. */
  values: [name: string, value: string][];
  /** Digests of what the tasks were made from, such as `script` and `paths`. */
  digests: Record<string, string>;
  requests: { resources: Resources; tasks: number }[];
  /** Its scripts, and the other files that all its tasks read and no task makes. */
  files: SharedFile[];
  /** Those of its conda environment. */
  packages: string[];
  /** Each different output of the job's `versions` command, and how many tasks printed it. */
  versions: Map<string, number>;
}

export interface SharedFile {
  path: string;
  /** The start of its SHA-256. A large file has only its size. */
  checksum: string | undefined;
  size: number;
}

export interface Script {
  setup: string | null;
  run: string;
  container: string | null;
  env: [name: string, value: string][];
  /** A line for each entry, such as `bam: lanes/${sample}.bam`. */
  inputs: string[];
  outputs: string[];
}

/** `results` has an attempt for each task: the last that started or was accepted. */
export async function methodsOf(
  context: FileContext,
  pipelines: SubmittedPipelines,
  results: TaskAttempt[],
): Promise<Methods> {
  const { history } = context.run;
  const byArray = groupBy(results, ({ attempt }) => attempt.array);
  const latest = await pipelines.latest();
  const jobs = new Map<string, JobMethods>();
  const steps = new Map<number, StepSummary>();
  const ran: [JobArray, Submitted][] = [];
  const samples = new Map<Variant, TaskAttempt[]>();
  for (const [array, tasks] of [...byArray].sort(([a], [b]) => a.step.number - b.step.number)) {
    const own = tasks.map(({ attempt }) => attempt);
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
    variant.packages = [...new Set([...variant.packages, ...packagesOf(history.paths, array)])];
    for (const one of spread(tasks, MAX_SAMPLED)) addTo(samples, variant, one);
    // Looking for a file costs a call for each task, so jobs known to have none are passed over.
    const defined = submitted?.pipeline.jobs.find(({ name }) => name === array.job);
    if (!defined || defined.versions) {
      for (const attempt of own) addVersions(variant, readVersions(history.paths, attempt));
    }
    const { number: step, header } = array.step;
    const { command, startedAt: at, scheduler } = header;
    const count = (steps.get(step)?.tasks ?? 0) + own.length;
    steps.set(step, { step, command, at, scheduler, tasks: count });
  }
  for (const [variant, sample] of samples) variant.files = sharedFiles(context, sample);
  const mask = await pipelines.mask();
  return {
    steps: [...steps.values()],
    jobs: mask(jobs),
    readVariables: async () => mask(await variablesOf(history.paths.workdir, ran, latest)),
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
    .map(([name, value]): [string, string] => [
      name,
      submitted?.singleValues.get(name) ?? shown(name, value),
    ]);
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
      files: [],
      packages: [],
      versions: new Map(),
    };
    variants.push(variant);
  }
  const job = submitted?.pipeline.jobs.find(({ name }) => name === array.job);
  if (job) variant.script ??= scriptOf(job, submitted!.singleValues);
  return variant;
}

/** A file is listed once for each content that one of these tasks found. */
function sharedFiles(context: FileContext, sample: TaskAttempt[]): SharedFile[] {
  const reads = sample.flatMap((one) => manifestOf(one, context)?.read ?? []);
  const files = new Map<string, SharedFile>();
  for (const [path, { origin, what, atStart }] of reads.flatMap((read) => [...read])) {
    if (origin === "listed" || atStart.isFolder || context.tasks.outputIndex.ownerOf(path))
      continue;
    const file = { path, checksum: atStart.hash, size: atStart.size };
    if (what === "script" || reads.every((read) => read.has(path)))
      files.set(`${file.checksum ?? file.size} ${path}`, file);
  }
  return [...files.values()];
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

// A job's definition as text for a reader, with the values of single-valued variables filled in.

export function scriptOf(job: Job, values: ReadonlyMap<string, string>): Script {
  const text = (path: InputPath): string =>
    isReference(path)
      ? `${text(path.before)}\${${path.job}.${path.output}}${text(path.after)}`
      : writtenText(path, values);
  const entry = ({ name, choices }: Pick<InputEntry, "name" | "choices">): string => {
    const paths = choices.map((choice) => choice.map(text).join(", ")).join(", or else ");
    return name === undefined ? paths : `${name}: ${paths}`;
  };
  const outputs = job.namedOutputs?.map(({ name, paths }) => entry({ name, choices: [paths] }));
  return {
    setup: job.setup?.text ?? null,
    run: job.run.text,
    container: job.container ? text(job.container) : null,
    env: job.env.map(([name, value]) => [name, shown(name, text(value))]),
    inputs: job.inputEntries?.map(entry) ?? job.inputs.map(text),
    outputs: outputs ?? job.outputs.map(text),
  };
}
