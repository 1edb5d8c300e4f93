import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { logTail } from "../../src/api/failures.js";
import { textReport } from "../../src/render/report/text-report.js";
import { unpainted } from "../../src/render/text.js";
import { folder, log } from "./logs.js";
import { attempt, CONTEXT, failed, historyOf, task } from "./runs.js";

afterEach(() => vi.unstubAllEnvs());

describe("the end of a log", () => {
  test.each([
    ["a progress bar", "1%\r50%\r100%\r\n", "100%"],
    ["a bar that is redrawn by cursor codes", "1%\x1b[2K\x1b[1G99%\r\x1b[K\n", "99%"],
    ["backspaces", "at 10%\b\b\b99%\n", "at 99%"],
    ["colours", "\x1b[31merror\x1b[0m\n", "error"],
    ["colours with colons", "\x1b[38:5:196merror\x1b[m\n", "error"],
    ["tput sgr0 for xterm", "error\x1b(B\x1b[m\n", "error"],
    ["tput sgr0 for screen", "error\x1b[m\x0f\n", "error"],
    ["cursor codes", "\x1b[?25l\x1b7\x1b[2Aerror\x1b8\x1b[?25h\n", "error"],
    ["a title and a link", "\x1b]0;job\x07\x1b]8;;file:///a\x1b\\error\x1b]8;;\x1b\\\n", "error"],
    ["any other control character", "error \x07\n", "error \\x07"],
  ])("is readable with %s", (_what, output, line) => {
    expect(logTail(log(output))).toEqual({ lines: [line], isCut: false });
  });

  test.each([20, 21, 5000])(
    "of %i lines is its last twenty, and says whether it is cut",
    (length) => {
      const lines = Array.from({ length }, (_, i) => (i === length - 9 ? "# ---" : `line ${i}`));
      expect(logTail(log(`${lines.join("\n")}\n`))).toEqual({
        lines: lines.slice(-20),
        isCut: length > 20,
      });
    },
  );

  test("is cut in one long line too", () => {
    expect(logTail(log("x".repeat(50_000)))).toEqual({ lines: ["x".repeat(8192)], isCut: true });
  });

  test("is empty, or says that the log is gone", () => {
    expect(logTail(log("\n")).lines).toEqual([]);
    expect(logTail(join(folder, "none")).lines).toEqual(["(the log could not be read: ENOENT)"]);
  });
});

describe("failures are grouped", () => {
  const SAMPLES = ["liver", "brain", "kidney", "heart", "lung", "skin", "bone", "gut"];
  /** The sizes and messages of the groups, where each sample's task printed this. */
  function groups(outputOf: (sample: string, nth: number) => string, changes = {}) {
    const tasks = SAMPLES.map((sample, nth) =>
      task(`a[${sample}]`, [failed({ log: log(outputOf(sample, nth)), ...changes })], {
        vars: { sample },
      }),
    );
    const { failures } = historyOf(tasks).status;
    return failures.map(({ tasks, message, mixed }) => [tasks.length, mixed ? "mixed" : message]);
  }

  test.each([
    [
      "numbers of any form",
      (_, n) => `error at ${["7", "1.5", "-2e-9", "0x1f", "12:30:05", "1,200", "r9"][n]}`,
    ],
    ["the task's own values", (sample) => `error: ${sample}_R.fq is cut short`],
    ["file names", (_, n) => `error: cannot read /data/${"abcdefgh"[n]}.fq`],
    ["the line before R's last", (sample) => `Error in f(): no ${sample}\nExecution halted`],
  ])("whatever differs in %s", (_what, common) => {
    const rare = "Error: disk full\nExecution halted";
    expect(groups((sample, nth) => (nth === 7 ? rare : common(sample, nth)))).toEqual([
      [7, common("liver", 0)],
      [1, rare],
    ]);
  });

  test("by the line after one that only introduces the error", () => {
    const output = (_, nth) =>
      `Error in f() :\n  ${nth < 5 ? "no rows" : "not a number"}\nCalls: g\nhalted`;
    expect(groups(output)).toEqual([
      [5, "Error in f() :\nno rows\nhalted"],
      [3, "Error in f() :\nnot a number\nhalted"],
    ]);
  });

  test("into a few groups, however many messages there are", () => {
    const found = groups((_, nth) => `error ${"abcdefgh"[nth]}`);
    expect(found.map(([size]) => size)).toEqual([1, 1, 1, 1, 1, 3]);
    expect(found.at(-1)).toEqual([3, "mixed"]);
  });

  test("as one if the scheduler killed them, wherever each had got to", () => {
    expect(groups((sample) => sample.toUpperCase(), { reason: "timeout" })).toEqual([[8, null]]);
  });
});

test("the text form has the header, each kind of failure, resources and what to type", () => {
  vi.stubEnv("TZ", "Asia/Kolkata");
  const [common, rare] = [log("no reference\n"), log("disk full\n")];
  const history = historyOf([
    ...Array.from({ length: 210 }, (_, i) =>
      task(`a[${i}]`, [failed({ log: i === 209 ? rare : common })]),
    ),
    task("b", [], { state: "blocked", blockedBy: { id: "a[0]", state: "failed" } }),
    task("c", [failed({ exitCode: 139, attempt: 2, log: log("") })]),
    task("d[1]", [attempt({ state: "cancelled", log: log("epoch 3\n") })]),
    task("d[2]", [], { state: "cancelled" }),
  ]);
  const text = textReport(history, CONTEXT, unpainted)
    .join("\n")
    .replace(/\/\S+\.log/g, "LOG");
  expect(text).toMatchInlineSnapshot(`
    "demo: failed on slurm, 211 failed, 1 blocked, 2 cancelled
    Pipeline file:   demo.yaml
    Work directory:  /data/demo
    Started:         2027-01-15 13:30 UTC+05:30
    Length:          1m50s
    Used:            5.9 core-hours
    Report made:     2027-01-15 13:33 UTC+05:30

    a: exit 1, 209 tasks
      Blocked after this job: b
      a[0]  on node1  LOG
        | no reference
      a[1]  on node1  LOG
        | no reference
      a[2]  on node1  LOG
        | no reference
      and 206 more

    a: exit 1, 1 task
      Blocked after this job: b
      a[209]  on node1  LOG
        | disk full

    c: exit 139 (SIGSEGV), 1 task
      A program crashed with a segmentation fault.
      c  attempt 2 on node1  LOG
        It printed nothing.

    d: cancelled, 1 task
      d[1]  on node1  LOG
        | epoch 3

    JOB  ENDED  MEMORY  ASKED   TIME  ASKED  CPUS  ASKED  CPU EFF.
    a      210    800M     1G  1m40s     5m     1      1      100%
    c        1    800M     1G  1m40s     5m     1      1      100%

    Each figure is the largest among the job's tasks; CPU efficiency is of them all.
    A dash means that the figure was not measured, or not asked for.

    Better requests:
      a  # too few tasks are done to lower anything
      c  # too few tasks are done to lower anything

    Run them again:  flow resubmit demo.yaml"
  `);
});

test("a run that nothing will go on with is stalled, not new", () => {
  const history = { ...historyOf([task("a", [attempt()]), task("b", [])]), stalled: true };
  history.status.state = "new";
  expect(textReport(history, CONTEXT, unpainted)[0]).toBe("demo: stalled on slurm, 1 done, 1 new");
});
