// The result of comparing a pipeline with its run: what is true now, what must run, and which jobs
// are left to a follow-up job because their tasks are not known yet.

import type { Disk } from "../files/disk.js";
import type { TaskStates } from "../status/task-states.js";
import type { Confirmation } from "../store/confirmed.js";
import type { StepSettings } from "../store/model.js";
import type { InputError } from "../system/errors.js";
import type { ProducerResult } from "../tasks/file-cache.js";
import type { PartialRun } from "../tasks/partial-run.js";
import type { PatternLister } from "../tasks/patterns.js";
import { type DeferredJob, forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { Leftovers } from "./leftovers.js";
import { lastAskedFor, POLICIES, type RunReasons, type TaskRequest } from "./policy.js";
import { findTasksToRun } from "./reasons.js";

export interface Analysis extends TaskStates {
  request: TaskRequest;
  reasons: RunReasons;
  files: Disk;
  listing: PatternLister;
  leftovers: Leftovers;
  /** By task id: the done tasks whose parents have just been found to have come out the same. */
  confirmed: Map<string, Confirmation>;
  /** The jobs that an `after` variable names and that have ended, so that their files were read. */
  producers: ReadonlyMap<string, ProducerResult>;
  /** Why such files could not be read. Submit and resubmit throw these; other commands go on. */
  unreadable: InputError[];
}

/** Whether a task that the last submit asked for is done, and would now run again. */
export function hasStaleResult(analysis: Analysis): boolean {
  const { run, tasks, states, reasons } = analysis;
  if (reasons.countByJob.size === 0) return false;
  // A task that was left out may want a deleted file again, and that makes no result stale.
  const subgraph = lastAskedFor(tasks, run.history.header);
  const request: TaskRequest = { command: "status", subgraph };
  const { of } = subgraph ? findTasksToRun(analysis, request, new Map()) : reasons;
  return of.some((own, number) => own && states[number] === "done");
}

/** Takes these tasks, and all that wait for them, from those to run. True if there were any. */
export function stopBranches(
  { tasks, reasons, states, latest }: Analysis,
  refused: number[],
): boolean {
  if (!refused.some((number) => reasons.of[number])) return false;
  const isStopped = new Uint8Array(tasks.size);
  for (const number of refused) isStopped[number] = 1;
  const anyStopped = memoizeShared(({ job, tasks: parents }) =>
    parents.some((task) => isStopped[job.offset + task]),
  );
  for (const job of tasks.jobs.filter((each) => reasons.countByJob.has(each))) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (!reasons.of[number]) return;
      const isRefused = isStopped[number] === 1;
      if (!isRefused && !job.dependencies(task).some(anyStopped)) return;
      isStopped[number] = 1;
      reasons.of[number] = undefined;
      reasons.earlyStops.delete(number);
      reasons.countByJob.set(job, reasons.countByJob.get(job)! - 1);
      // Such a task must be stored, or nothing would show a later command that it was asked for.
      const state = states[number];
      if (state === "new" || !latest.arrayOf(number) || (isRefused && state === "done")) {
        reasons.blockedAtExpansion.push({ job, task });
      }
    });
    if (reasons.countByJob.get(job) === 0) reasons.countByJob.delete(job);
  }
  return true;
}

type DeferredSettings = Pick<StepSettings, "deferred" | "deferredCancelled" | "deferredParts">;

export interface DeferredJobs extends DeferredSettings {
  /** The jobs that cannot be expanded yet, and that are to run once they can. */
  toExpand: DeferredJob[];
}

export function deferredJobs(analysis: Analysis): DeferredJobs {
  const { run, tasks, request } = analysis;
  const before = run.history.header;
  const isWanted = wantedTest(analysis);
  const toExpand = tasks.deferred.filter(({ name }) => isWanted(name));
  const names = toExpand.map(({ name }) => name);
  // These could be expanded now, but `--until` or `--only` leaves them to their follow-up job.
  const leftOut = (before?.deferred ?? []).filter((name) => isPartlyLeftOut(analysis, name));
  const deferred = [...names, ...leftOut];
  const submitsAll = POLICIES[request.command].runsNew && !request.part;
  const cancelledBefore = submitsAll ? [] : (before?.deferredCancelled ?? []);
  const parts = deferred.flatMap((name) => {
    const own = partsOf(analysis, name);
    return own ? [[name, own] as const] : [];
  });
  return {
    toExpand,
    deferred,
    deferredCancelled: cancelledBefore.filter((name) => !names.includes(name)),
    deferredParts: parts.length > 0 ? Object.fromEntries(parts) : undefined,
  };
}

/** Submit wants every job. The other commands want only the jobs that a submit has asked for. */
function wantedTest(analysis: Analysis): (job: string) => boolean {
  const { run, tasks, request, reasons, unmatched } = analysis;
  const { deferred = [], deferredCancelled = [] } = run.history.header ?? {};
  const { runsNew, rerunsFailed } = POLICIES[request.command];
  if (runsNew) {
    return (job) => (request.subgraph?.deferred.has(job) ?? true) || deferred.includes(job);
  }
  const hadTasks = new Set(unmatched.map(({ array }) => array.job));
  if (rerunsFailed === "none") {
    // A retry of a producer makes the jobs below it deferred again.
    const rerun = [...reasons.countByJob.keys()].map(({ name }) => name);
    const belowRerun = hadTasks.size > 0 ? tasks.jobGraph.withDescendants(rerun) : hadTasks;
    const isAskedFor = (job: string): boolean =>
      deferred.includes(job) || (hadTasks.has(job) && belowRerun.has(job));
    return (job) => isAskedFor(job) && !deferredCancelled.includes(job);
  }
  // A job that got no tasks, because its producer failed, is known only from earlier steps.
  const everDeferred = new Set(run.history.steps.flatMap(({ header }) => header.deferred));
  return (job) => hadTasks.has(job) || deferredCancelled.includes(job) || everDeferred.has(job);
}

function isPartlyLeftOut({ tasks, request }: Analysis, name: string): boolean {
  const job = tasks.byName.get(name);
  if (!job || !request.part) return false;
  const isLeftOut = (flag: number, task: number): boolean => !flag && job.taskIndex.has(task);
  return request
    .subgraph!.tasks.subarray(job.offset, job.offset + job.taskIndex.size)
    .some(isLeftOut);
}

/** The parts of a deferred job that submits have asked for. Undefined for the whole job. */
function partsOf({ run, request }: Analysis, name: string): PartialRun[] | undefined {
  const { steps } = run.history;
  const headers = steps.filter((step) => !step.rolledBack).map(({ header }) => header);
  // Resubmit and a retry bring back a job as it was last asked for.
  const { runsNew } = POLICIES[request.command];
  const recent = runsNew ? headers.slice(-1) : headers;
  const last = recent.findLast(({ deferred }) => deferred.includes(name));
  const isLimited = last?.deferredParts && Object.hasOwn(last.deferredParts, name);
  const before = isLimited ? last.deferredParts![name] : undefined;
  if (!runsNew) return before;
  if (!request.part || (last && !before)) return undefined;
  if (!request.subgraph!.deferred.has(name)) return before;
  const all = [...(before ?? []), request.part];
  return [...new Map(all.map((part) => [JSON.stringify(part), part])).values()];
}
