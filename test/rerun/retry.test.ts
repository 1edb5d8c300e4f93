// The rule for retries exists in TypeScript and in the wrapper. Both are given the same cases.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { isRetried } from "../../src/status/retry.js";
import { BASH } from "../model/queued.js";

const SOURCE = fileURLToPath(new URL("../../src/wrapper/retry.sh", import.meta.url));

test.each([
  // times, for, retries used, reason, exit code, is retried
  [0, ["exit"], 0, "exit", 1, false],
  [2, ["exit"], 0, "exit", 1, true],
  [2, ["exit"], 1, "exit", 1, true],
  [2, ["exit"], 2, "exit", 1, false],
  [1, ["memory"], 0, "exit", 1, false],
  [1, ["memory", "timeout"], 0, "timeout", 143, true],
  [1, ["output"], 0, "output", 0, true],
  [1, [3, 75], 0, "exit", 75, true],
  [1, [75], 0, "exit", 7, false],
  [1, [75], 0, "exit", 175, false],
  [1, [143], 0, "timeout", 143, false],
])("retry %i for %j, %i used, after %s %i: %s", (times, reasons, used, reason, exitCode, want) => {
  expect(isRetried({ times, for: reasons }, { reason, exitCode }, used)).toBe(want);
  const env = {
    row_retries: times,
    row_retry_on: reasons.join(" "),
    run_retries: used,
    run_outcome: reason,
    run_exit_code: exitCode,
  };
  const { status } = spawnSync(BASH, ["-c", '. "$0"; is_retried', SOURCE], { env });
  expect(status).toBe(want ? 0 : 1);
});
