// The second part of reconciling: analyses the run, and gathers all else that the planner needs.

import { currentStampLines } from "../files/manifest.js";
import { problemAt } from "../pipeline/diagnostics.js";
import type { AcceptedTask, OverriddenJob, PlanInput } from "../plan/input.js";
import { type Analysis, deferredJobs, stopBranches } from "../rerun/analysis.js";
import {
  type EarlierAttempts,
  findEarlierAttempts,
  findLeftOut,
  type LeftOutAttempts,
} from "../rerun/displaced.js";
import { isAutomatic, POLICIES, partOfDeferred } from "../rerun/policy.js";
import { unneededTempFiles } from "../rerun/temp-files.js";
import { followUpJobs } from "../status/health.js";
import { currentUser } from "../status/queue.js";
import type { Run } from "../store/history.js";
import { isFromEarlierRelease, isPacked, type JobArray } from "../store/model.js";
import { InputError } from "../system/errors.js";
import { indexIds } from "../tasks/selector.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import { analyze, cannotExpand, problemText, STOPPED_BRANCH } from "./analyze.js";
import { AccountingPendingError } from "./errors.js";
import type { Refusal } from "./output-checks.js";
import { jobsToOverwrite, type OutputPlan, planOutputs } from "./outputs.js";
import type { QueueReport } from "./query.js";
import type { ReconcileRequest } from "./request.js";

export async function analyzeForPlan(
  run: Run,
  request: ReconcileRequest,
  { client, cluster, snapshot: queue, limits, learntMaxQueued }: QueueReport,
): Promise<Analysis & PlanInput & { outputs: OutputPlan }> {
  const { command, source, params, scheduler, overrides = {} } = request;
  const analysis = await analyze(run, {
    source,
    params,
    client,
    queue,
    requestFor: (tasks) => ({
      command,
      ...(command !== "submit" && partOfDeferred(tasks, run.history.header)),
      setsValues: overrides.set !== undefined,
      ...request.select?.(tasks),
    }),
  });
  if (request.waitForAccounting && hasUnexplainedKill(analysis)) throw new AccountingPendingError();

  const { outputs, refusals } = await checkTasks(analysis);
  const { toExpand, ...deferredLists } = deferredJobs(analysis);
  const queuedArrays = run.history.currentArrays.filter(
    (array) => array.token && array.step.header.scheduler === scheduler && queue.holds(array),
  );
  const pendingFollowUps = followUpJobs(run, queue)
    .filter(({ array, state, isAlive }) => state === "queued" && isAlive && queue.holds(array))
    .map(({ array }) => array)
    .filter((array) => array.step.header.scheduler === scheduler && !isFromEarlierRelease(array));
  const earlier = findEarlierAttempts(analysis, analysis.reasons, analysis.request.accept);
  const leftOut = await findLeftOut(analysis, earlier, analysis.leftovers.outputsOf);
  return {
    ...analysis,
    outputs,
    paths: run.paths,
    runId: run.id,
    step: run.history.nextStep,
    settings: {
      command,
      scheduler,
      cluster,
      user: currentUser(),
      set: params.set,
      part: command === "submit" ? analysis.request.part : run.history.header?.part,
      isFallback: command === "follow-up" ? run.history.header?.isFallback : request.isFallback,
      refusals: refusals.length > 0 ? refusals : undefined,
      ...deferredLists,
      overwrite: jobsToOverwrite(analysis, deferredLists.deferred),
      maxQueued: learntMaxQueued,
    },
    site: source.site,
    limits,
    accepted: acceptedTasks(analysis),
    earlier: withLeftOut(earlier, leftOut),
    leftOut,
    unneededTempFiles: unneededTempFiles(analysis),
    deferred: toExpand,
    formerDeferredTasks: countAttemptsOf(toExpand, analysis.unmatched),
    queuedArrays,
    pendingFollowUps,
    recentEarlyFollowUps: run.history.arrays.filter(isRecentEarlyFollowUp).length,
    overrides,
    withValues: await expandOverrides(analysis, request),
  };
}

/**
 * Throws the refusals of a user's command. A follow-up job only stops the branches that are refused,
 * and gives the messages, which its step keeps for `flow status`.
 */
async function checkTasks(
  analysis: Analysis,
): Promise<{ outputs: OutputPlan; refusals: string[] }> {
  const { failsOnRefusal } = POLICIES[analysis.request.command];
  const refusals = analysis.unreadable.map(cannotExpand);
  for (;;) {
    const outputs = await planOutputs(analysis, analysis.leftovers);
    if (failsOnRefusal && outputs.refusals.length > 0) {
      throw new InputError(outputs.refusals.map(({ problem }) => problem));
    }
    const found = failsOnRefusal ? [] : [...outputs.refusals, ...badRequests(analysis)];
    for (const { problem } of found) {
      const text = `${STOPPED_BRANCH}: ${problemText(problem)}`;
      if (!refusals.includes(text)) refusals.push(text);
    }
    const refused = found.flatMap(({ tasks }) => tasks);
    if (!stopBranches(analysis, refused)) return { outputs, refusals };
  }
}

/** The tasks whose resources cannot be worked out, by job. `checkPlan` refuses a plan with any. */
function badRequests({ tasks, reasons }: Analysis): Refusal[] {
  return [...reasons.countByJob.keys()].flatMap((job) => {
    const bad: number[] = [];
    forEachTask(job, (task) => {
      if (reasons.of[job.offset + task] && job.request(task).problem) bad.push(task);
    });
    if (bad.length === 0) return [];
    const { at, message } = job.request(bad[0]!).problem!;
    const problem = problemAt(tasks.pipeline, at, `${message} (for ${job.taskIndex.id(bad[0]!)})`);
    return { tasks: bad.map((task) => job.offset + task), problem };
  });
}

/** Other tasks' attempts are revoked, or waited for, just as a task's own earlier attempts are. */
function withLeftOut(earlier: EarlierAttempts, leftOut: LeftOutAttempts): EarlierAttempts {
  const running = new Map(earlier.running);
  for (const [number, writers] of leftOut.runningWriters) {
    running.set(number, [...(running.get(number) ?? []), ...writers]);
  }
  return { ...earlier, toRevoke: [...earlier.toRevoke, ...leftOut.toWithdraw], running };
}

function countAttemptsOf(jobs: PlanInput["deferred"], attempts: Analysis["unmatched"]): number {
  const names = new Set(jobs.map(({ name }) => name));
  return attempts.filter(({ array }) => names.has(array.job)).length;
}

function isRecentEarlyFollowUp({ startsOnFailureOf, step }: JobArray): boolean {
  return startsOnFailureOf !== undefined && Date.now() / 1000 - step.header.startedAt < 60;
}

function acceptedTasks(analysis: Analysis): Map<number, AcceptedTask> {
  const { tasks, request, files } = analysis;
  const accepted = new Map<number, AcceptedTask>();
  for (const job of request.accept ? tasks.jobs : []) {
    forEachTask(job, (task) => {
      if (!request.accept![job.offset + task]) return;
      accepted.set(job.offset + task, {
        stampLines: currentStampLines(analysis, job, task),
        hasOutputs: files.missing(job.outputs(task)) === undefined,
      });
    });
  }
  return accepted;
}

/** A retry that came before the accounting would not know to ask for more memory or time. */
function hasUnexplainedKill({ failures, states, latest, tasks, queue }: Analysis): boolean {
  return [...failures].some(([number, { reason }]) => {
    const attempt = latest.of(number)!;
    const { retry } = tasks.byName.get(attempt.array.job)!.job;
    if (!retry || attempt.array.leftQueue) return false;
    if (reason === "lost") {
      return queue.stateOf(attempt) === "left" && !queue.exitCause(attempt)?.cause;
    }
    // A wrapper records its failure a moment before the scheduler ends the job and gives a cause.
    const mayTurnOutMemory =
      reason === "exit" && retry.for.includes("memory") && !isPacked(attempt.array);
    const isDueRetry = states[number] === "retry-due";
    return mayTurnOutMemory && isDueRetry && queue.stateOf(attempt) === "running";
  });
}

type Values = Record<string, string>;

/** Expands the pipeline under the values of `resubmit --set`. Retries of such attempts keep them. */
async function expandOverrides(
  analysis: Analysis,
  { source, params, overrides }: ReconcileRequest,
): Promise<PlanInput["withValues"]> {
  const graphs = new Map<Values, TaskGraph>();
  for (const values of valuesInUse(analysis, overrides?.set)) {
    const set = { ...params.set, ...values };
    graphs.set(values, await source.tasks({ ...params, set }, analysis.producers));
  }
  const known = new Map<JobTasks, OverriddenJob>();
  return (values, job) => {
    const other = values && graphs.get(values)!.byName.get(job.name);
    if (!other) return { job, task: (task) => task };
    if (!known.has(other)) known.set(other, matchById(job, other));
    return known.get(other)!;
  };
}

function valuesInUse({ reasons, latest }: Analysis, given: Values | undefined): Set<Values> {
  const inUse = new Set(given && [given]);
  for (const job of reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const values = latest.arrayOf(job.offset + task)?.varOverrides;
      if (values && isAutomatic(reasons.of[job.offset + task])) inUse.add(values);
    });
  }
  return inUse;
}

function matchById(job: JobTasks, other: JobTasks): OverriddenJob {
  const byId = indexIds(other);
  return {
    job: other,
    task(task) {
      const id = job.taskIndex.id(task);
      const found = byId.get(id);
      if (found !== undefined) return found;
      throw new InputError(
        `with these --set values there is no task ${id}`,
        "To change which tasks there are, use: flow submit --set",
      );
    },
  };
}
