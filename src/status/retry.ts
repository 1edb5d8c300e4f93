// Whether a job's `retry` key gives a failed attempt another try.
// The wrapper has the same rule twice: in `can_retry_here` (wrapper/run.sh), which also asks
// whether the allocation will do, and in `needs_new_allocation` (wrapper/early-follow-up.sh).
import type { Retry } from "../pipeline/model.js";
import type { AttemptState } from "./attempt-state.js";

/**
 * `retriesUsed` counts both new attempts and retries in place. If the pipeline gives no `for`,
 * `retry.for` has every reason. A cancelled attempt has not failed, so it is never passed here.
 */
export function isRetried(
  retry: Retry | undefined,
  { reason, exitCode }: Pick<AttemptState, "reason" | "exitCode">,
  retriesUsed: number,
): boolean {
  if (!retry || retriesUsed >= retry.times) return false;
  if (retry.for.includes(reason!)) return true;
  return reason === "exit" && retry.for.includes(exitCode!);
}
