// Hands a step's arrays to the scheduler. The journal gets a token before each call and the job id
// after it, so that a job can be found again by its token whenever flow is killed.
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { type Plan, type PlannedSubmission, startConditions } from "../plan/plan.js";
import { isPlanned, type PlannedArray, sizeOf } from "../plan/planned-array.js";
import type {
  ArrayScheduler,
  GraphScheduler,
  Scheduler,
  Submission,
} from "../schedulers/scheduler.js";
import type { Journal } from "../store/journal.js";
import type { StepHeader } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { errorCode, SchedulerError } from "../system/errors.js";
import type { Listener } from "../types.js";
import { EarlyStartTables } from "../wrapper/early-start.js";

/** How long to wait before each search for a job whose submit call gave no answer. */
const SEARCH_DELAYS_MS = [0, 1000];

export type JobIds = Map<PlannedArray, string>;

export interface SubmitContext extends Pick<Listener, "onEvent"> {
  paths: RunPaths;
  header: StepHeader;
  journal: Journal;
  /** Filled in as the calls return, so that the caller knows what was queued after a failure. */
  jobIds: JobIds;
  maxCalls: number;
  /** Throws if no further call may be made. */
  beforeCall(): void;
}

/** The scheduler did not take this array. */
export class SubmitRejectedError extends SchedulerError {
  readonly array: PlannedArray;

  constructor(array: PlannedArray, { kind, message }: SchedulerError) {
    super(kind, message);
    this.array = array;
  }
}

export async function submitAll(
  scheduler: Scheduler,
  plan: Plan,
  context: SubmitContext,
): Promise<void> {
  if (plan.submissions.length === 0) return;
  if (scheduler.takes === "graph") await launchGraph(scheduler, plan, context);
  else await submitArrays(scheduler, plan, context);
}

/**
 * Tells the wrappers which elements they can start early. Call it once the step can no longer be
 * undone, and before its roots are released. Gives the function that starts the elements which have
 * no parent left, to call after that.
 */
export function arrangeEarlyStarts(
  paths: RunPaths,
  scheduler: Scheduler,
  plan: Plan,
  jobIds: JobIds,
): () => Promise<void> {
  const tables = new EarlyStartTables(paths, plan.step);
  const ready = new Map<PlannedArray, number[]>();
  try {
    for (const { array, elements, parents } of plan.earlyStarts()) {
      const id = jobIds.get(array)!;
      if (parents.length === 0) ready.set(array, elements);
      else tables.add({ id, elements: sizeOf(array) > 1 ? elements : [], parents });
    }
    tables.write();
  } catch (error) {
    // The disk is full, or an earlier step is a colleague's. Tasks then wait for whole arrays.
    if (errorCode(error) === undefined) throw error;
  }
  const targets = plan.submissions.flatMap(({ array, submission: { token, size } }) => {
    const elements = ready.get(array);
    return elements ? [{ token, size, id: jobIds.get(array)!, elements }] : [];
  });
  return async () => {
    if (targets.length > 0 && scheduler.takes === "submissions")
      await scheduler.startEarly?.(targets);
  };
}

/** Submits each array once its parents have ids. After a failure, only calls under way finish. */
async function submitArrays(
  scheduler: ArrayScheduler,
  plan: Plan,
  context: SubmitContext,
): Promise<void> {
  const { journal, jobIds } = context;
  const failures: unknown[] = [];

  async function submitUnlessFailed(planned: PlannedSubmission): Promise<void> {
    if (failures.length > 0) return;
    const { token, job } = planned.submission;
    try {
      context.beforeCall();
      journal.add({ type: "submitting", tokens: [token] });
      const id = await submitOne(scheduler, planned, jobIds);
      jobIds.set(planned.array, id);
      journal.add({ type: "submitted", tokens: [token], id });
      const total = plan.submissions.length;
      context.onEvent?.({ type: "submitted", job, schedulerId: id, sent: jobIds.size, total });
    } catch (error) {
      failures.push(error);
    }
  }

  const limit = pLimit(context.maxCalls);
  const calls = new Map<PlannedArray, Promise<void>>();
  for (const planned of plan.submissions) {
    const parents = planned.array.after.map(({ target }) => target).filter(isPlanned);
    const parentCalls = Promise.all(parents.map((parent) => calls.get(parent)));
    const call = parentCalls.then(() => limit(submitUnlessFailed, planned));
    calls.set(planned.array, call);
  }
  await Promise.all(calls.values());
  if (failures.length > 0) throw failures[0];
}

async function submitOne(
  scheduler: ArrayScheduler,
  planned: PlannedSubmission,
  jobIds: JobIds,
): Promise<string> {
  const conditions = startConditions(planned, (parent) => jobIds.get(parent)!);
  try {
    return await scheduler.submit(planned.submission, conditions);
  } catch (error) {
    if (!(error instanceof SchedulerError)) throw error;
    // A call that timed out may have made its job all the same.
    const id = error.kind === "unreachable" && (await findByToken(scheduler, planned.submission));
    if (id) return id;
    throw new SubmitRejectedError(planned.array, error);
  }
}

async function findByToken(
  scheduler: ArrayScheduler,
  { token, size }: Submission,
): Promise<string | undefined> {
  for (const delay of SEARCH_DELAYS_MS) {
    await sleep(delay);
    const queue = await scheduler.query([{ token, id: "", size }]).catch(() => undefined);
    const found = queue?.entries.find((entry) => entry.token === token);
    if (found) return found.id;
  }
  return undefined;
}

async function launchGraph(
  scheduler: GraphScheduler,
  plan: Plan,
  { paths, header, journal, jobIds, beforeCall, onEvent }: SubmitContext,
): Promise<void> {
  const graph = {
    step: plan.step,
    folder: paths.step(plan.step),
    environmentFile: paths.step(header.environmentStep, "environment.sh"),
    ...plan.graph(),
  };
  const tokens = graph.submissions.map(({ token }) => token);
  beforeCall();
  journal.add({ type: "submitting", tokens });
  const id = await scheduler.launch(graph);
  for (const { array } of plan.submissions) jobIds.set(array, id);
  journal.add({ type: "submitted", tokens, id });
  const { job } = graph.submissions.at(-1)!;
  onEvent?.({ type: "submitted", job, schedulerId: id, sent: tokens.length, total: tokens.length });
}
