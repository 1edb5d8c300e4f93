// Whether a job's `retry` key gives a failed attempt another try.
// The wrapper applies the same rule for a retry within the same allocation.
import type { Retry } from "../pipeline/model.js";
import type { AttemptState } from "./attempt-state.js";

export function isRetried(
  retry: Retry | undefined,
  { reason, exitCode }: Pick<AttemptState, "reason" | "exitCode">,
  retriesUsed: number,
): boolean {
  if (!retry || retriesUsed >= retry.times) return false;
  if (retry.for.includes(reason!)) return true;
  return reason === "exit" && retry.for.includes(exitCode!);
}
