// What became of one attempt, from its records and the scheduler's word, whatever the graph around it.
import { REASONS, type Reason } from "../pipeline/model.js";
import { type Attempt, elementOf, type JobArray, slotOf } from "../store/history.js";
import {
  BLOCKED,
  CLAIMED,
  DONE,
  ENDED,
  type Execution,
  FAILED,
  type Records,
} from "../store/records.js";

/** `error` is in the queue but will not start. `unsent` never reached it. */
export type QueueState = "gone" | "unsent" | "pending" | "running" | "error" | "unknown";

export interface Cause {
  cause?: "memory" | "timeout" | "lost" | "cancelled";
  detail?: string;
}

/** The scheduler's side of the story. */
export interface QueueSnapshot {
  queueState(array: JobArray, element: number): QueueState;
  /** Why an element in the queue cannot start. */
  pendingReason(array: JobArray, element: number): string | undefined;
  /** Undefined until it has been looked up; asking puts it on the list for that. */
  cause(array: JobArray, element: number): Cause | undefined;
}

export interface AttemptState {
  /** `vanished` left the queue without starting: the graph may know why. `unsent` may still be wanted. */
  phase:
    | "done"
    | "failed"
    | "cancelled"
    | "blocked"
    | "unsent"
    | "vanished"
    | "queued"
    | "running"
    | "unknown";
  reason?: Reason;
  exitCode?: number;
  detail?: string;
  /** What ended its pack, while another member was running. */
  packKilled?: Reason;
}

const PLAIN = Object.fromEntries(
  (
    ["done", "cancelled", "blocked", "unsent", "vanished", "queued", "running", "unknown"] as const
  ).map((phase) => [phase, { phase }]),
) as Record<Exclude<AttemptState["phase"], "failed">, AttemptState>;

export function attemptState(
  attempt: Attempt,
  records: Records,
  queue: QueueSnapshot,
): AttemptState {
  const { array } = attempt;
  if (array.kind === "accepted") return PLAIN.done;
  const flags = array.kind === "waiting" ? 0 : records.flagsOf(attempt);
  if (flags & DONE) return PLAIN.done;
  if (array.step.cancelled.has(slotOf(attempt))) return PLAIN.cancelled;
  if (array.kind === "waiting") return PLAIN.unsent;
  const element = elementOf(attempt);
  const claim = flags & (CLAIMED | FAILED) ? records.claim(attempt) : undefined;
  const last = claim?.executions.at(-1);
  if (flags & FAILED) return stateOfExecution(last, () => queue.cause(array, element));
  if (claim?.withdrawn) return PLAIN.unsent;
  if (flags & BLOCKED && !claim) return PLAIN.blocked;
  const queueState = queue.queueState(array, element);
  if (queueState === "unknown") return PLAIN.unknown;
  if (queueState === "pending" || queueState === "running")
    return claim ? PLAIN.running : PLAIN.queued;
  // The claim is opened afresh, so it has the result even where the folder's listing lags.
  if (claim)
    return last?.outcome === "done"
      ? PLAIN.done
      : stateOfExecution(last, () => queue.cause(array, element));
  const fault =
    queueState === "error" ? queue.pendingReason(array, element) : array.startErrors?.get(element);
  if (queueState === "error" || fault)
    return {
      phase: "failed",
      reason: "lost",
      detail: `could not start: ${fault ?? "no reason given"}`,
    };
  return queueState === "unsent" ? PLAIN.unsent : PLAIN.vanished;
}

/** For an attempt that vanished though nothing it needs had failed. */
export function stateOfUnstarted(
  attempt: Attempt,
  records: Records,
  queue: QueueSnapshot,
): AttemptState {
  const { array, index } = attempt;
  const { cause, detail } = queue.cause(array, elementOf(attempt)) ?? {};
  const first = { array, index: index - (index % (array.pack ?? 1)), previous: undefined };
  const packBegan = records.flagsOf(first) & ENDED || records.executions(first) > 0;
  if (cause === "cancelled" || (cause === undefined && !packBegan))
    return { phase: "cancelled", detail: detail ?? "it left the queue without starting" };
  const why = detail ?? cause ?? "the scheduler does not say why";
  if (!packBegan) return { phase: "failed", reason: "lost", detail: `never started: ${why}` };
  return {
    phase: "failed",
    reason: "lost",
    detail: `its pack ended before its turn: ${why}`,
    packKilled: cause ?? "lost",
  };
}

/** A try that did not succeed. A signal, to the script or the wrapper, may be the scheduler's doing. */
export function stateOfExecution(
  last: Execution | undefined,
  ask: () => Cause | undefined,
): AttemptState {
  const reason = REASONS.find((known) => known === last?.outcome);
  const own: AttemptState = {
    phase: "failed",
    reason,
    exitCode: last?.exitCode,
    detail: last?.detail,
  };
  if (reason && (reason !== "exit" || last!.exitCode! <= 128)) return own;
  const { cause, detail } = ask() ?? {};
  if (cause === "cancelled")
    return { phase: "cancelled", detail: detail ?? "cancelled outside flow" };
  if (cause === "memory" || cause === "timeout") return { ...own, reason: cause, detail };
  if (reason) return own;
  return {
    phase: "failed",
    reason: "lost",
    detail:
      detail ?? last?.detail ?? "it ended without a result, and the scheduler does not say why",
  };
}

/** `exit 3`, `out of memory` */
export function describeFailure({ reason, exitCode }: AttemptState): string {
  const words: Record<Reason, string> = {
    exit: `exit ${exitCode}`,
    memory: "out of memory",
    timeout: "out of time",
    pattern: "pattern",
    output: "missing output",
    lost: "lost",
  };
  return words[reason ?? "lost"];
}
