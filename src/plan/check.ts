// Every reason for which flow refuses a plan. The checks run before anything is written.
import { problemAt } from "../pipeline/diagnostics.js";
import type { Analysis } from "../rerun/analysis.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { isInQueue } from "../status/task-states.js";
import { taskIdOf } from "../store/model.js";
import { type FlowError, InputError, type Problem, SchedulerError } from "../system/errors.js";
import type { PlanInput } from "./input.js";
import type { PlaceLimit } from "./limits.js";
import { whyPackCannotFit } from "./packs.js";
import type { Plan } from "./plan.js";

/**
 * Throws InputError or SchedulerError. `silence` is the error of a scheduler that the run is to
 * change to, and that did not answer.
 */
export function checkPlan(
  plan: Plan,
  analysis: Analysis & PlanInput,
  scheduler: Pick<Scheduler, "name" | "check">,
  silence: FlowError | undefined,
): void {
  checkSchedulerSwitch(analysis, scheduler.name);
  if (silence) throw silence;
  checkAccept(analysis);
  checkRequests(plan, analysis);
  checkQueueLimit(plan, analysis);
  checkPacks(plan, analysis);
  for (const { submission } of plan.submissions) scheduler.check(submission);
}

function checkRequests({ arrays }: Plan, { tasks }: PlanInput): void {
  const problems = new Map<number, Problem>();
  for (const { kind, job, tasks: own, settings } of arrays) {
    const { problem } = settings;
    if (!problem || !job || kind === "accepted" || problems.has(problem.at)) continue;
    const message = `${problem.message} (for ${job.taskIndex.id(own[0]!)})`;
    problems.set(problem.at, problemAt(tasks.pipeline, problem.at, message));
  }
  if (problems.size > 0) throw new InputError([...problems.values()]);
}

/** Some schedulers take a job that no node can run, and keep it in the queue for ever. */
function checkPacks({ submissions }: Plan, input: PlanInput): void {
  for (const { array } of submissions) {
    const misfit = array.pack && whyPackCannotFit(input, array.pack);
    if (!misfit) continue;
    const { name, group, parallel, at } = array.job!.job;
    const owner = group ? `the group "${group.name}"` : `"${name}"`;
    const message = `an allocation of ${owner} could never start: it needs ${misfit.problem}`;
    const place = parallel?.at ?? group?.at ?? at;
    throw new InputError([problemAt(input.tasks.pipeline, place, message, misfit.advice)]);
  }
}

/** One scheduler cannot wait for the jobs of another. */
function checkSchedulerSwitch({ run, anyInQueue }: Analysis, scheduler: string): void {
  const before = run.history.header?.scheduler ?? scheduler;
  if (before === scheduler || !anyInQueue) return;
  throw new InputError(
    `tasks are still queued or running on ${before}, ` +
      `so the scheduler cannot change to ${scheduler}`,
    "Wait for them with flow wait, or stop them with flow cancel.",
  );
}

function checkAccept({ tasks, request, states, latest, accepted }: Analysis & PlanInput): void {
  const deferred = tasks.deferred.find(({ name }) => request.acceptDeferred?.includes(name));
  if (deferred) {
    const producers = deferred.after.join(", ");
    throw new InputError(
      `--accept: the tasks of "${deferred.name}" are not known until ${producers} is done`,
      `Run or accept ${producers} too.`,
    );
  }
  for (const number of accepted.keys()) {
    if (!isInQueue(states[number]!)) continue;
    const id = taskIdOf(latest.of(number)!);
    throw new InputError(
      `--accept: ${id} is queued or running`,
      "Cancel it first, or wait for it.",
    );
  }
}

/** Throws if the queue limit leaves no place for this plan. Follow-up jobs take places too. */
export function checkQueueLimit(plan: Plan, input: PlanInput): void {
  const queueIsFull = ({ usedPlaces }: PlaceLimit, what: string): SchedulerError =>
    new SchedulerError(
      "full",
      `your queue is full (${usedPlaces} jobs), with no place ${what}; ` +
        "submit again when some have ended",
    );
  if (plan.exceeded) throw queueIsFull(plan.exceeded, "even for a follow-up job");

  const submitsTasks = plan.arrays.some(({ kind }) => kind === "tasks");
  if (submitsTasks || !plan.heldBackBy) return;
  const { freePlaces, usedPlaces, coversHelpers } = plan.heldBackBy;
  // A plan that holds back every task is fine if some other job's end will free a place.
  const hasQueuedTasks = input.queuedArrays.some(({ kind }) => kind === "tasks");
  if (hasQueuedTasks || input.pendingFollowUps.length > 0) return;
  const runningHelpers = coversHelpers ? input.queuedArrays.length : 0;
  if (usedPlaces > runningHelpers) return;

  // Each wave is planned while its own follow-up job runs. Any other is about to leave the queue.
  if (runningHelpers > 1) throw queueIsFull(plan.heldBackBy, "for a task");
  // A limit that only a refusal showed may be shared with other users, whose jobs will end.
  if (input.settings.maxQueued !== undefined) throw queueIsFull(plan.heldBackBy, "for a task");
  throw new SchedulerError(
    "refused",
    `a queue limit of ${freePlaces + usedPlaces} jobs leaves no place for a task beside flow's ` +
      'follow-up jobs; use "pack" or --until, so that less is queued at once',
  );
}
