// Decides which jobs a step leaves to a follow-up job, because their tasks are not known yet.
import type { Analysis } from "../status/analysis.js";
import type { StepSettings } from "../store/model.js";
import type { DeferredJob } from "../tasks/task-graph.js";

export interface DeferredJobs extends Pick<StepSettings, "deferred" | "deferredCancelled"> {
  /** The jobs that cannot be expanded yet, and that are to run once they can. */
  toExpand: DeferredJob[];
}

export function deferredJobs(analysis: Analysis): DeferredJobs {
  const { run, tasks, request } = analysis;
  const before = run.history.header;
  const isWanted = wantedTest(analysis);
  const toExpand = tasks.deferred.filter(({ name }) => isWanted(name));
  const names = toExpand.map(({ name }) => name);
  // These could be expanded now, but `--until` leaves them to the follow-up job that they have.
  const outsideUntil = (before?.deferred ?? []).filter(
    (name) => tasks.byName.has(name) && request.jobs?.has(name) === false,
  );
  const submitsAll = request.command === "submit" && !request.jobs;
  const cancelledBefore = submitsAll ? [] : (before?.deferredCancelled ?? []);
  return {
    toExpand,
    deferred: [...names, ...outsideUntil],
    deferredCancelled: cancelledBefore.filter((name) => !names.includes(name)),
  };
}

/** Submit wants every job. The other commands want only the jobs that a submit has asked for. */
function wantedTest({ run, request, unmatched }: Analysis): (job: string) => boolean {
  const { deferred = [], deferredCancelled = [] } = run.history.header ?? {};
  if (request.command === "submit") {
    return (job) => !request.jobs || request.jobs.has(job) || deferred.includes(job);
  }
  const askedFor = new Set([...deferred, ...unmatched.map(({ array }) => array.job)]);
  if (request.command === "follow-up") {
    return (job) => askedFor.has(job) && !deferredCancelled.includes(job);
  }
  // A job that got no tasks, because its producer failed, is known only from earlier steps.
  const everDeferred = new Set(run.history.steps.flatMap(({ header }) => header.deferred));
  return (job) => askedFor.has(job) || deferredCancelled.includes(job) || everDeferred.has(job);
}
