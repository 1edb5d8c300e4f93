// Turns an analysis and its plan into the result that submit and resubmit return.
import type { PlanInput } from "../plan/input.js";
import { type Plan, startConditions } from "../plan/plan.js";
import type { PlannedArray, PlannedPack } from "../plan/planned-array.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Counts, PlannedTask, SubmitResult } from "../types.js";
import type { JobIds } from "./submit-arrays.js";

type PackSummary = SubmitResult["submissions"][number]["pack"];
type JobSummary = SubmitResult["jobs"][number];

/** `jobIds` is undefined in a dry run. */
export function summarize(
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
    untouched: countUnchanged(input),
    // A million objects are slow to make, and the text output does not need them.
    get tasks(): PlannedTask[] {
      tasks ??= jobsToRun.flatMap((job) => plannedTasks(input, job));
      return tasks;
    },
  };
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
  const groups = new Map<string, JobSummary["reasons"][number]>();
  forEachTask(job, (task) => {
    const reason = reasons.of[job.offset + task];
    if (!reason) return;
    const group = groups.get(reason.groupKey);
    if (group) group.count++;
    else groups.set(reason.groupKey, { count: 1, id: job.taskIndex.id(task), why: reason.why });
  });
  return { job: job.name, tasks: reasons.countByJob.get(job)!, reasons: [...groups.values()] };
}

function countUnchanged({ tasks, reasons, accepted, states }: PlanInput): Counts {
  const counts: Counts = {};
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (reasons.of[number] || accepted.has(number)) return;
      const state = states[number] === "unsubmitted" ? "new" : states[number]!;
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
