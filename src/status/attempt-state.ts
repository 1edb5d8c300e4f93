// What became of one attempt, from its records and from the queue. The graph plays no part here.
import { REASONS, type Reason } from "../pipeline/model.js";
import { traitsOf } from "../schedulers/registry.js";
import type { Accounting } from "../schedulers/scheduler.js";
import {
  type Attempt,
  attemptsOfElement,
  columnValue,
  elementOf,
  isPacked,
  wasCancelled,
} from "../store/model.js";
import {
  BLOCKED,
  CLAIMED,
  DONE,
  ENDED,
  type Execution,
  FAILED,
  type Records,
} from "../store/records.js";
import { elementKey, type QueueSnapshot } from "./queue.js";

export interface AttemptState {
  /**
   * - `unsubmitted`: the attempt never reached the queue, or flow revoked it.
   * - `left-unstarted`: the attempt left the queue without starting. A failed parent may be why.
   * - `blocked`: the wrapper started, and found that a dependency had not succeeded.
   * - `unknown`: the scheduler did not answer.
   */
  state:
    | "unsubmitted"
    | "queued"
    | "running"
    | "done"
    | "failed"
    | "cancelled"
    | "blocked"
    | "left-unstarted"
    | "unknown";
  reason?: Reason;
  exitCode?: number;
  detail?: string;
  /** Why the attempt's pack was killed while an earlier task of the pack was running. */
  packKilled?: Reason;
  /** The scheduler's accounting may change this state, and has not been fetched. */
  needsExitCause?: boolean;
}

/** The part that an attempt was given in stopping a rerun early. These numbers are stored. */
export const EARLY_STOP = {
  none: 0,
  /** It does not run if its parents come out the same. */
  spare: 1,
  /** The same, but if they do not, it is put off until a deleted file has been made again. */
  spareOrPutOff: 2,
  /** It runs only to make a deleted file again. */
  remake: 3,
  /** It runs for a change, and its job has `complete-outputs`. */
  compare: 4,
} as const;

export function earlyStopOf({ array, index }: Attempt): number {
  return columnValue(array.earlyStop ?? EARLY_STOP.none, index);
}

/** By its records alone, which is enough for an attempt that is not its task's latest. */
export function hasSucceeded(attempt: Attempt, records: Records): boolean {
  const { kind } = attempt.array;
  return kind === "tasks" ? (records.flags(attempt) & DONE) !== 0 : kind === "accepted";
}

/** This attempt, or else the last one before it that succeeded. */
export function lastSuccess(latest: Attempt | undefined, records: Records): Attempt | undefined {
  let attempt = latest;
  while (attempt && !hasSucceeded(attempt, records)) attempt = attempt.previous;
  return attempt;
}

/** Such an attempt is done without having run. The log and the usage are an earlier attempt's. */
export function wasSpared(attempt: Attempt, records: Records): boolean {
  if (earlyStopOf(attempt) === EARLY_STOP.none) return false;
  return (records.flags(attempt) & DONE) !== 0 && records.executions(attempt) === 0;
}

const OF_ORIGINAL: AttemptState = {
  state: "cancelled",
  detail: "it had not ended when this folder was copied",
};

export function attemptState(
  attempt: Attempt,
  records: Records,
  queue: QueueSnapshot,
): AttemptState {
  const { kind } = attempt.array;
  if (kind === "accepted") return { state: "done" };
  if (kind === "held-back") return { state: wasCancelled(attempt) ? "cancelled" : "unsubmitted" };

  // A result outranks whatever the scheduler says.
  const flags = records.flags(attempt);
  if (flags & DONE) return { state: "done" };
  if (wasCancelled(attempt)) return { state: "cancelled" };
  const claim = flags & (CLAIMED | FAILED) ? records.claim(attempt) : undefined;
  const execution = claim?.executions.at(-1);
  if (flags & FAILED) return stateOfFailure(attempt, execution, queue.exitCause(attempt));
  if (claim?.revoked) return { state: "unsubmitted" };
  if (flags & BLOCKED && !claim) return { state: "blocked" };
  if (claim && attempt.array.belongsToOriginal) return OF_ORIGINAL;

  const queueState = queue.stateOf(attempt);
  if (queueState === "unknown") return { state: "unknown" };
  if (queueState === "pending" || queueState === "running") {
    return { state: claim ? "running" : "queued" };
  }
  // The claim was opened after the query, so it has the result even if the folder's listing lags.
  // The wrapper may also have been killed just before it made the record. See `complete_result`.
  if (execution?.outcome === "done") {
    records.countAsDone(attempt);
    return { state: "done" };
  }
  if (claim) return stateOfExecution(execution, queue.exitCause(attempt));

  const startError =
    queueState === "error"
      ? (queue.pendingReason(attempt) ?? "no reason given")
      : attempt.array.startErrors?.get(elementOf(attempt));
  if (startError) {
    return { state: "failed", reason: "lost", detail: `could not start: ${startError}` };
  }
  return { state: queueState === "never-submitted" ? "unsubmitted" : "left-unstarted" };
}

/** The state of an attempt whose wrapper recorded a failure. */
export function stateOfFailure(
  { array }: Attempt,
  execution: Execution | undefined,
  exitCause: Accounting | undefined,
): AttemptState {
  const state = stateOfExecution(execution, exitCause);
  // The accounting of a pack does not say which of its tasks ran out of memory.
  const mayBeMemory =
    traitsOf(array.step.header.scheduler).memoryKillHasAnyExitCode &&
    !isPacked(array) &&
    (state.reason === "exit" || state.reason === "output" || state.reason === "pattern");
  if (!mayBeMemory) return state;
  if (exitCause?.cause !== "memory") return { ...state, needsExitCause: exitCause === undefined };
  return { ...state, reason: "memory", detail: exitCause.detail };
}

/** The state of a run of the script that did not succeed. */
export function stateOfExecution(
  execution: Execution | undefined,
  exitCause: Accounting | undefined,
): AttemptState {
  const { outcome, exitCode, detail: ownDetail } = execution ?? {};
  const reason = REASONS.find((known) => known === outcome);
  const asRecorded: AttemptState = { state: "failed", reason, exitCode, detail: ownDetail };
  // An exit code over 128 means a signal, and a signal may have come from the scheduler.
  const mayHaveBeenKilled = reason === undefined || (reason === "exit" && exitCode! > 128);
  if (!mayHaveBeenKilled) return asRecorded;

  const { cause, detail } = exitCause ?? {};
  if (cause === "cancelled") {
    return { state: "cancelled", detail: detail ?? "cancelled outside flow" };
  }
  if (cause === "memory" || cause === "timeout") return { ...asRecorded, reason: cause, detail };
  const needsExitCause = exitCause === undefined;
  if (reason) return { ...asRecorded, needsExitCause };
  const unexplained = "it ended without a result, and the scheduler does not say why";
  return {
    state: "failed",
    reason: "lost",
    detail: detail ?? ownDetail ?? unexplained,
    needsExitCause,
  };
}

/** The state of an attempt that left the queue unstarted, although no dependency had failed. */
export function stateOfUnstarted(
  attempt: Attempt,
  records: Records,
  queue: QueueSnapshot,
): AttemptState {
  if (attempt.array.belongsToOriginal) return OF_ORIGINAL;
  const exitCause = queue.exitCause(attempt);
  const needsExitCause = exitCause === undefined;
  const { cause, detail } = exitCause ?? {};
  const packStarted = hasPackStarted(attempt, records, queue);
  if (cause === "cancelled" || (cause === undefined && !packStarted)) {
    const why = detail ?? "it left the queue without starting";
    return { state: "cancelled", detail: why, needsExitCause };
  }
  const why = detail ?? cause ?? "the scheduler does not say why";
  if (!packStarted) return { state: "failed", reason: "lost", detail: `never started: ${why}` };
  return {
    state: "failed",
    reason: "lost",
    detail: `its pack ended before it started: ${why}`,
    packKilled: cause ?? "lost",
    needsExitCause,
  };
}

/** By `elementKey`. A pack may hold thousands of attempts, and each of them asks. */
const startedPacks = new WeakMap<QueueSnapshot, Map<string, boolean>>();

function hasPackStarted(attempt: Attempt, records: Records, queue: QueueSnapshot): boolean {
  if (!isPacked(attempt.array)) return false;
  const known = startedPacks.get(queue) ?? new Map<string, boolean>();
  startedPacks.set(queue, known);
  const key = elementKey(attempt);
  if (!known.has(key)) {
    const hasStarted = (each: Attempt): boolean =>
      (records.flags(each) & ENDED) !== 0 || records.executions(each) > 0;
    known.set(key, attemptsOfElement(attempt.array, elementOf(attempt)).some(hasStarted));
  }
  return known.get(key)!;
}

/** A few words for a failure, such as `exit 3` or `out of memory`. */
export function describeFailure({ reason, exitCode }: AttemptState): string {
  const words: Record<Reason, string> = {
    exit: `exit ${exitCode}`,
    memory: "out of memory",
    timeout: "out of time",
    pattern: "pattern",
    input: "missing input",
    output: "missing output",
    lost: "lost",
  };
  return words[reason ?? "lost"];
}
