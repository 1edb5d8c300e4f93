import { expect, test } from "vitest";
import { statusLines } from "../../src/cli/output/status-text.js";
import { cause } from "../../src/render/states.js";
import { unpainted } from "../../src/render/text.js";
import { attempt, historyOf, task } from "./runs.js";

test.each([
  ["exit", 1, "exit 1"],
  ["exit", 128, "exit 128"],
  ["exit", 134, "exit 134 (SIGABRT)"],
  ["exit", 139, "exit 139 (SIGSEGV)"],
  ["exit", 255, "exit 255"],
  ["input", 1, "missing input"],
  ["memory", 137, "out of memory (exit 137)"],
])("a failure for %s with code %i reads %s", (reason, exitCode, words) => {
  expect(cause({ reason, exitCode })).toBe(words);
});

test("status explains pipefail once, however many tasks exit with 141", () => {
  const piped = attempt({ state: "failed", reason: "exit", exitCode: 141 });
  const { status } = historyOf([task("a[1]", [piped]), task("a[2]", [piped])]);
  const lines = statusLines(status, {}, unpainted).filter((line) => line.includes("pipefail"));
  expect(lines).toEqual([expect.stringMatching(/^ {2}exit 141 \(SIGPIPE\): .*set \+o pipefail/)]);
});
