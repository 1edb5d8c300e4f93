// The first part of reconciling: asks the scheduler for its limits and for the run's jobs.
import { ASSUMED_LIMITS, type SubmitLimits, submitLimits } from "../plan/limits.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { QueueClient, type QueueSnapshot } from "../status/queue.js";
import { journalUpdates } from "../status/stale-jobs.js";
import type { Run } from "../store/history.js";
import type { JournalEntry } from "../store/model.js";
import { type FlowError, SchedulerError } from "../system/errors.js";
import type { ReconcileRequest } from "./request.js";

export interface QueueReport {
  client: QueueClient;
  /** The scheduler to submit to. */
  scheduler: Scheduler;
  cluster: string | undefined;
  snapshot: QueueSnapshot;
  limits: SubmitLimits;
  /** A queue limit that an earlier refusal showed. */
  learntMaxQueued: number | undefined;
  /** What the query showed that the journals do not have yet. */
  journalUpdates: JournalEntry[];
  /** The error of a scheduler that the run is to change to. `checkPlan` throws it. */
  silence: FlowError | undefined;
}

/** Throws if the scheduler does not answer, because "could not ask" never means "has left". */
export async function queryQueue(
  run: Run,
  request: ReconcileRequest,
  learntMaxQueued: number | undefined,
): Promise<QueueReport> {
  const { history, paths } = run;
  const { site } = request.source;
  const client = new QueueClient({ ...request, paths, site: () => site });
  const scheduler = await client.scheduler(request.scheduler);
  const [reported, snapshot] = await Promise.all([
    scheduler.limits().catch(asSchedulerError),
    client.query(run, { submitTo: scheduler }),
  ]);
  for (const [name, error] of snapshot.errors) if (name !== scheduler.name) throw error;

  // A dry run can do without the limits, and a first dry run has no jobs to ask about.
  const isDryRun = request.lock === undefined;
  const limitsError = reported instanceof SchedulerError ? reported : undefined;
  let silence: FlowError | undefined = isDryRun ? undefined : limitsError;
  const hadJobs = history.byToken.size > 0 || history.currentArrays.some(({ token }) => token);
  if (!isDryRun || hadJobs) silence ??= snapshot.errors.get(scheduler.name);
  // A change of scheduler may be refused for a better reason, which only the analysis can show.
  const isSwitch = history.header !== undefined && history.header.scheduler !== scheduler.name;
  if (silence && !isSwitch) throw silence;
  if (limitsError && !silence) {
    const message = `${scheduler.name} does not answer, so this dry run assumes its limits`;
    request.onEvent?.({ type: "note", message });
  }

  const updates = journalUpdates(run, snapshot);
  // The plan may depend on an array whose job id was lost and has just been found.
  for (const entry of updates) if (entry.type === "submitted") history.apply(entry);
  const limits = submitLimits(
    reported instanceof SchedulerError ? ASSUMED_LIMITS : reported,
    site,
    scheduler,
    { used: snapshot.used, learntMaxQueued },
  );
  const cluster = isDryRun || silence ? undefined : await scheduler.cluster?.();
  return {
    client,
    scheduler,
    cluster,
    snapshot,
    limits,
    learntMaxQueued,
    journalUpdates: updates,
    silence,
  };
}

function asSchedulerError(error: unknown): SchedulerError {
  if (error instanceof SchedulerError) return error;
  throw error;
}
