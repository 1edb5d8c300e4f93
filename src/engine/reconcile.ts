// The one procedure behind submit, resubmit, a dry run and a follow-up job: compare the pipeline
// with the run, submit the difference, and say what that was.
import { setTimeout as sleep } from "node:timers/promises";
import { adoptTodaysStamps } from "../files/manifest.js";
import { checkPlan } from "../plan/check.js";
import type { PlanInput } from "../plan/input.js";
import { PLACES_FOR_A_WAVE } from "../plan/limits.js";
import { type Plan, planSubmissions, startConditions } from "../plan/plan.js";
import type { PlannedArray, PlannedPack } from "../plan/planned-array.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { isUnsubmitted } from "../status/task-states.js";
import { addConfirmed } from "../store/confirmed.js";
import type { Run, RunHistory } from "../store/history.js";
import { Records } from "../store/records.js";
import { SchedulerError } from "../system/errors.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Counts, PlannedTask, SubmitResult } from "../types.js";
import { applyPlan } from "./apply.js";
import { buildEnvironments } from "./conda.js";
import { QueueLimitError, StaleStateError } from "./errors.js";
import { clearRetryMark } from "./follow-up.js";
import { reportWarnings } from "./notes.js";
import { analyzeForPlan } from "./plan-input.js";
import { queryQueue } from "./query.js";
import type { ReconcileRequest } from "./request.js";
import type { JobIds } from "./submit-arrays.js";
import { Supersession } from "./supersede.js";

const MAX_ROUNDS = 40;
/** After this many rounds a fault that should pass at once is waited for, or given up on. */
const QUICK_ROUNDS = 4;
const RECORD_POLL_SECONDS = 2;

/** What one round of `reconcile` hands to the next. */
interface Progress {
  round: number;
  /** A queue limit that the scheduler showed by refusing a job. */
  maxQueued: number | undefined;
  secondsWaited: number;
  supersession: Supersession;
}

/** `firstHistory` must have been read with the lock held. If this throws, queued tasks go on. */
export async function reconcile(
  request: ReconcileRequest,
  firstHistory: RunHistory,
): Promise<SubmitResult> {
  const { paths, header } = firstHistory;
  const supersession = new Supersession(paths, request.lock);
  const learnt = request.command === "follow-up" ? header?.maxQueued : undefined;
  // A limit that others share, such as a group's, may have had less room then than it has now.
  const maxQueued = learnt && Math.max(learnt, PLACES_FOR_A_WAVE);
  const progress: Progress = { round: 1, maxQueued, secondsWaited: 0, supersession };
  if (request.lock) clearRetryMark(paths);
  try {
    for (let history = firstHistory; ; history = history.reload()) {
      const records = new Records(paths, supersession.knownClaims());
      try {
        const run = { id: request.runId, paths, history, records };
        const result = await reconcileOnce(run, request, progress);
        if (result) return result;
        progress.round++;
      } catch (error) {
        if (!(await prepareNextRound(error, request, progress))) throw error;
      }
    }
  } finally {
    supersession.undoUnlessFinal();
  }
}

/** Undefined if it has built an environment, which takes so long that it must look again. */
async function reconcileOnce(
  run: Run,
  request: ReconcileRequest,
  { round, maxQueued, supersession }: Progress,
): Promise<SubmitResult | undefined> {
  const queue = await queryQueue(run, request, maxQueued);
  const analysis = await analyzeForPlan(run, request, queue);
  if (round === 1) {
    reportWarnings(analysis, request);
    for (const message of analysis.settings.refusals ?? []) {
      request.onEvent?.({ type: "note", message });
    }
  }
  const plan = Object.assign(planSubmissions(analysis), { files: analysis });
  checkPlan(plan, analysis, queue.scheduler, queue.silence);
  if (request.lock && (await buildEnvironments(plan, analysis, request))) return undefined;
  const jobIds =
    request.lock && (await applyPlan(run, request, queue, plan, supersession, analysis.outputs));
  if (request.lock && request.command !== "follow-up") adoptTodaysStamps(analysis);
  if (request.lock) addConfirmed(run.paths, analysis.confirmed);
  return summarize(analysis, plan, queue.scheduler, jobIds);
}

/** False if another round would fail in the same way. */
async function prepareNextRound(
  error: unknown,
  { source }: ReconcileRequest,
  progress: Progress,
): Promise<boolean> {
  const round = progress.round++;
  if (round === MAX_ROUNDS) return false;
  if (error instanceof QueueLimitError) {
    progress.maxQueued = error.maxQueued;
    return true;
  }
  // A parent ended, and the scheduler forgot it, between the query and the submit call.
  if (error instanceof SchedulerError && error.kind === "stale") return round <= QUICK_ROUNDS;
  if (!(error instanceof StaleStateError)) return false;
  if (round < QUICK_ROUNDS) return true;
  // NFS has still not shown the wrapper's record, so it is given up to the site's `record-wait`.
  if (progress.secondsWaited >= source.site.recordWaitSeconds) return false;
  await sleep(RECORD_POLL_SECONDS * 1000);
  progress.secondsWaited += RECORD_POLL_SECONDS;
  return true;
}

type PackSummary = SubmitResult["submissions"][number]["pack"];
type JobSummary = SubmitResult["jobs"][number];

/** `jobIds` is undefined in a dry run. */
function summarize(
  input: PlanInput,
  plan: Plan,
  scheduler: Scheduler,
  jobIds: JobIds | undefined,
): SubmitResult {
  const jobsToRun = input.tasks.jobs.filter((job) => input.reasons.countByJob.has(job));
  const varsFile = input.tasks.pipeline.files?.find(({ kind }) => kind === "vars");
  let tasks: PlannedTask[] | undefined;
  return {
    pipeline: input.paths.name,
    scheduler: scheduler.name,
    dryRun: jobIds === undefined,
    set: { ...plan.settings.set, ...input.overrides.set },
    ...(varsFile && { vars: varsFile.file }),
    submissions: describeSubmissions(plan, scheduler, jobIds),
    waiting: plan.heldBack,
    later: input.deferred.map(({ name, after }) => ({ job: name, after })),
    jobs: jobsToRun.map((job) => summarizeJob(input, job)),
    accepted: input.accepted.size,
    asked: hoursAsked(plan),
    untouched: countUnchanged(input),
    // A million objects are slow to make, and the text output does not need them.
    get tasks(): PlannedTask[] {
      tasks ??= jobsToRun.flatMap((job) => plannedTasks(input, job));
      return tasks;
    },
  };
}

/** A pack holds its whole allocation, however many of its tasks are running. */
function hoursAsked({ arrays }: Plan): SubmitResult["asked"] {
  const asked = { coreHours: 0, gpuHours: 0, tasksWithoutLimit: 0 };
  for (const array of arrays) {
    const { kind, pack, tasks, settings } = array;
    if (kind !== "tasks" && kind !== "held-back") continue;
    const {
      seconds,
      cpus = 1,
      ranks = 1,
      nodes = 1,
      gpus,
    } = (pack?.allocation ?? settings).resources;
    if (seconds === undefined) asked.tasksWithoutLimit += tasks.length;
    if (seconds === undefined || (pack && array !== pack.arrays[0])) continue;
    const nodeHours = ((pack?.allocation.size ?? tasks.length) * nodes * seconds) / 3600;
    asked.coreHours += Math.max(cpus, ranks) * nodeHours;
    asked.gpuHours += (gpus?.count ?? 0) * nodeHours;
  }
  return asked;
}

function describeSubmissions(
  plan: Plan,
  scheduler: Scheduler,
  jobIds: JobIds | undefined,
): SubmitResult["submissions"] {
  const names = new Map(
    plan.submissions.map(({ array, outline }) => [array, outline.group ?? outline.job]),
  );
  const idOf = (array: PlannedArray): string =>
    jobIds?.get(array) ?? `<${names.get(array)}.${array.number}>`;
  return plan.submissions.map((planned) => ({
    job: planned.submission.job,
    argv:
      scheduler.takes === "graph"
        ? ["bash", ...planned.submission.wrapper]
        : scheduler.command(planned.submission, startConditions(planned, idOf)),
    schedulerId: jobIds?.get(planned.array) ?? null,
    ...(planned.array.pack && { pack: describePack(planned.array.pack) }),
  }));
}

function describePack({ arrays, allocation }: PlannedPack): PackSummary {
  return {
    jobs: [...new Set(arrays.map(({ job }) => job!.name))],
    tasks: arrays.reduce((sum, { tasks }) => sum + tasks.length, 0),
    allocations: allocation.size,
    parallel: allocation.parallel,
  };
}

function summarizeJob({ reasons }: PlanInput, job: JobTasks): JobSummary {
  const counted = new Map<string, JobSummary["reasons"][number]>();
  forEachTask(job, (task) => {
    const reason = reasons.of[job.offset + task];
    if (!reason) return;
    const alike = counted.get(reason.countedAs);
    if (alike) alike.count++;
    else counted.set(reason.countedAs, { count: 1, id: job.taskIndex.id(task), why: reason.why });
  });
  return { job: job.name, tasks: reasons.countByJob.get(job)!, reasons: [...counted.values()] };
}

function countUnchanged({ tasks, reasons, accepted, states }: PlanInput): Counts {
  const counts: Counts = {};
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (reasons.of[number] || accepted.has(number)) return;
      const own = states[number]!;
      const state = isUnsubmitted(own) ? "new" : own;
      counts[state] = (counts[state] ?? 0) + 1;
    });
  }
  return counts;
}

function plannedTasks({ reasons }: PlanInput, job: JobTasks): PlannedTask[] {
  const { taskIndex } = job;
  const tasks: PlannedTask[] = [];
  forEachTask(job, (task) => {
    const why = reasons.of[job.offset + task]?.why;
    if (why === undefined) return;
    tasks.push({ id: taskIndex.id(task), job: job.name, vars: taskIndex.vars(task), why });
  });
  return tasks;
}
