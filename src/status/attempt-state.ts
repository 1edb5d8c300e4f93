// What became of one attempt, from its records and the scheduler's word, whatever the graph around it.
import { REASONS, type Reason } from "../pipeline/model.js";
import { type Attempt, type Batch, elementOf, serialOf } from "../store/history.js";
import { BLOCKED, CLAIMED, DONE, ENDED, FAILED, type Records, type Try } from "../store/records.js";

/** `error` is in the queue but will not start. `unsent` never reached it. */
export type Presence = "gone" | "unsent" | "pending" | "running" | "error" | "unknown";

export interface Cause {
  cause?: "memory" | "timeout" | "lost" | "cancelled";
  detail?: string;
}

/** The scheduler's side of the story. */
export interface Witness {
  presence(batch: Batch, element: number): Presence;
  /** Why an element in the queue cannot start. */
  trouble(batch: Batch, element: number): string | undefined;
  /** Undefined until it has been looked up; asking puts it on the list for that. */
  cause(batch: Batch, element: number): Cause | undefined;
}

export interface Verdict {
  /** `vanished` left the queue without starting: the graph may know why. `unsent` may still be wanted. */
  phase: "done" | "failed" | "cancelled" | "blocked" | "unsent" | "vanished" | "queued" | "running" | "unknown";
  reason?: Reason;
  exitCode?: number;
  detail?: string;
  /** What ended its pack, while another member was running. */
  packKilled?: Reason;
}

const PLAIN = Object.fromEntries(
  (["done", "cancelled", "blocked", "unsent", "vanished", "queued", "running", "unknown"] as const).map((phase) => [
    phase,
    { phase },
  ]),
) as Record<Exclude<Verdict["phase"], "failed">, Verdict>;

export function judge(attempt: Attempt, records: Records, witness: Witness): Verdict {
  const { batch } = attempt;
  if (batch.kind === "accepted") return PLAIN.done;
  const flags = batch.kind === "waiting" ? 0 : records.flagsOf(attempt);
  if (flags & DONE) return PLAIN.done;
  if (batch.step.cancelled.has(serialOf(attempt))) return PLAIN.cancelled;
  if (batch.kind === "waiting") return PLAIN.unsent;
  const element = elementOf(attempt);
  const claim = flags & (CLAIMED | FAILED) ? records.claim(attempt) : undefined;
  const last = claim?.tries.at(-1);
  if (flags & FAILED) return ofTry(last, () => witness.cause(batch, element));
  if (claim?.withdrawn) return PLAIN.unsent;
  if (flags & BLOCKED && !claim) return PLAIN.blocked;
  const presence = witness.presence(batch, element);
  if (presence === "unknown") return PLAIN.unknown;
  if (presence === "pending" || presence === "running") return claim ? PLAIN.running : PLAIN.queued;
  // The claim is opened afresh, so it has the result even where the folder's listing lags.
  if (claim) return last?.outcome === "done" ? PLAIN.done : ofTry(last, () => witness.cause(batch, element));
  const fault = presence === "error" ? witness.trouble(batch, element) : batch.faults?.get(element);
  if (presence === "error" || fault)
    return { phase: "failed", reason: "lost", detail: `could not start: ${fault ?? "no reason given"}` };
  return presence === "unsent" ? PLAIN.unsent : PLAIN.vanished;
}

/** For an attempt that vanished though nothing it needs had failed. */
export function judgeVanished(attempt: Attempt, records: Records, witness: Witness): Verdict {
  const { batch, index } = attempt;
  const { cause, detail } = witness.cause(batch, elementOf(attempt)) ?? {};
  const first = { batch, index: index - (index % (batch.pack ?? 1)), previous: undefined };
  const packBegan = records.flagsOf(first) & ENDED || records.tries(first) > 0;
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
export function ofTry(last: Try | undefined, ask: () => Cause | undefined): Verdict {
  const reason = REASONS.find((known) => known === last?.outcome);
  const own: Verdict = { phase: "failed", reason, exitCode: last?.exitCode, detail: last?.detail };
  if (reason && (reason !== "exit" || last!.exitCode! <= 128)) return own;
  const { cause, detail } = ask() ?? {};
  if (cause === "cancelled") return { phase: "cancelled", detail: detail ?? "cancelled outside flow" };
  if (cause === "memory" || cause === "timeout") return { ...own, reason: cause, detail };
  if (reason) return own;
  return {
    phase: "failed",
    reason: "lost",
    detail: detail ?? last?.detail ?? "it ended without a result, and the scheduler does not say why",
  };
}

/** `exit 3`, `out of memory` */
export function inWords({ reason, exitCode }: Verdict): string {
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
