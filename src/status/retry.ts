// Whether a job's `retry` key gives a failed attempt another try.
// `is_retried` in wrapper/retry.sh is the same rule, and one table of cases tests both.
import type { Retry } from "../pipeline/model.js";
import { type Attempt, columnValue } from "../store/model.js";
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

/** The retries that a task has used, up to the last of this attempt's `executions`. */
export function retriesUsedBy({ array, index }: Attempt, executions: number): number {
  return columnValue(array.retriesUsed, index) + Math.max(0, executions - 1);
}
