// The second part of reconciling: analyses the run, and gathers all else that the planner needs.
import type { AcceptedTask, PlanInput } from "../plan/input.js";
import type { Analysis } from "../status/analysis.js";
import { findEarlierAttempts } from "../status/earlier-attempts.js";
import { followUpJobs } from "../status/follow-up-jobs.js";
import { currentUser } from "../status/queue.js";
import type { Run } from "../store/run.js";
import { forEachTask } from "../tasks/task-graph.js";
import { analyze } from "./analyze.js";
import { deferredJobs } from "./deferred.js";
import { AccountingPendingError } from "./errors.js";
import { expandOverrides } from "./overridden-tasks.js";
import type { QueueReport } from "./query.js";
import type { ReconcileRequest } from "./request.js";

export async function analyzeForPlan(
  run: Run,
  request: ReconcileRequest,
  { client, cluster, snapshot: queue, limits, learntMaxQueued }: QueueReport,
): Promise<Analysis & PlanInput> {
  const { command, source, params, scheduler, overrides = {} } = request;
  const analysis = await analyze(run, {
    source,
    params,
    client,
    queue,
    requestFor: (tasks) => ({ command, ...request.select?.(tasks) }),
  });
  if (request.waitForAccounting && hasUnexplainedKill(analysis)) throw new AccountingPendingError();

  const { toExpand, ...deferredLists } = deferredJobs(analysis);
  const queuedArrays = run.history.arrays.filter(
    (array) => array.token && array.step.header.scheduler === scheduler && queue.holds(array),
  );
  const pendingFollowUps = followUpJobs(run, queue)
    .filter(({ array, state, isAlive }) => state === "queued" && isAlive && queue.holds(array))
    .map(({ array }) => array)
    .filter((array) => array.step.header.scheduler === scheduler);
  return {
    ...analysis,
    paths: run.paths,
    runId: run.id,
    step: run.history.nextStep,
    settings: {
      command,
      scheduler,
      cluster,
      user: currentUser(),
      set: params.set,
      ...deferredLists,
      maxQueued: learntMaxQueued,
    },
    site: source.site,
    limits,
    accepted: acceptedTasks(analysis),
    earlier: findEarlierAttempts(analysis, analysis.reasons, analysis.request.accept),
    deferred: toExpand,
    queuedArrays,
    pendingFollowUps,
    overrides,
    withValues: await expandOverrides(analysis, request),
  };
}

function acceptedTasks({ tasks, request, files }: Analysis): Map<number, AcceptedTask> {
  const accepted = new Map<number, AcceptedTask>();
  for (const job of request.accept ? tasks.jobs : []) {
    forEachTask(job, (task) => {
      if (!request.accept![job.offset + task]) return;
      accepted.set(job.offset + task, {
        inputStats: files.stamps(job.inputs(task)),
        hasOutputs: files.missing(job.outputs(task)) === undefined,
      });
    });
  }
  return accepted;
}

/** A retry that came before the accounting would not know to ask for more memory or time. */
function hasUnexplainedKill({ failures, latest, tasks, queue }: Analysis): boolean {
  return [...failures].some(([number, { reason }]) => {
    const attempt = latest.of(number)!;
    if (reason !== "lost" || attempt.array.leftQueue) return false;
    if (!tasks.byName.get(attempt.array.job)!.job.retry) return false;
    return queue.stateOf(attempt) === "left" && !queue.exitCause(attempt)?.cause;
  });
}
