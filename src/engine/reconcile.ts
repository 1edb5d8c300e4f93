// The one procedure behind submit, resubmit, a dry run and a follow-up job: compare the pipeline
// with the run, and submit the difference. docs/architecture.md follows a submit through it.
import { setTimeout as sleep } from "node:timers/promises";
import { checkPlan } from "../plan/check.js";
import { SLOTS_FOR_A_WAVE } from "../plan/limits.js";
import { planSubmissions } from "../plan/plan.js";
import type { RunHistory } from "../store/history.js";
import { Records } from "../store/records.js";
import type { Run } from "../store/run.js";
import { SchedulerError } from "../system/errors.js";
import type { SubmitResult } from "../types.js";
import { applyPlan } from "./apply.js";
import { clearRetryMark } from "./early-follow-up.js";
import { QueueLimitError, StaleStateError } from "./errors.js";
import { analyzeForPlan } from "./plan-input.js";
import { queryQueue } from "./query.js";
import type { ReconcileRequest } from "./request.js";
import { summarize } from "./summarize.js";
import { Supersession } from "./supersede.js";
import { reportWarnings } from "./warnings.js";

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
  const maxQueued = learnt && Math.max(learnt, SLOTS_FOR_A_WAVE);
  const progress: Progress = { round: 1, maxQueued, secondsWaited: 0, supersession };
  if (request.lock) clearRetryMark(paths);
  try {
    for (let history = firstHistory; ; history = history.reload()) {
      const records = new Records(paths, supersession.knownClaims());
      try {
        return await reconcileOnce(
          { id: request.runId, paths, history, records },
          request,
          progress,
        );
      } catch (error) {
        if (!(await prepareNextRound(error, request, progress))) throw error;
      }
    }
  } finally {
    supersession.undoUnlessFinal();
  }
}

async function reconcileOnce(
  run: Run,
  request: ReconcileRequest,
  { round, maxQueued, supersession }: Progress,
): Promise<SubmitResult> {
  const queue = await queryQueue(run, request, maxQueued);
  const analysis = await analyzeForPlan(run, request, queue);
  if (round === 1) reportWarnings(analysis, request);
  const plan = planSubmissions(analysis);
  checkPlan(plan, analysis, queue.scheduler, queue.silence);
  const jobIds = request.lock && (await applyPlan(run, request, queue, plan, supersession));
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
