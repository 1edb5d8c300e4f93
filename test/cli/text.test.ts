// Output for runs that are too large or too rare to make for real.
import { getSystemErrorMap } from "node:util";
import { expect, test } from "vitest";
import { explain } from "../../src/cli/failure.js";
import { problemLines } from "../../src/cli/output/progress.js";
import { paragraphs, statusLines } from "../../src/cli/output/status-text.js";
import { submitSections } from "../../src/cli/output/submit-text.js";
import { jsonPieces } from "../../src/cli/output/terminal.js";
import { unpainted } from "../../src/render/text.js";
import { attempt, graphOf, historyOf, task } from "../render/runs.js";

const costly = { get: () => expect.unreachable("the tasks were listed") };

test("failures are grouped by cause, and what ran out is doubled", () => {
  const failed = (i: number) =>
    attempt({
      state: "failed",
      log: null,
      ...(i % 10 ? { reason: "exit", exitCode: 1 } : { reason: "memory" }),
    });
  const { status } = historyOf([
    ...Array.from({ length: 500 }, (_, i) => task(`sim[${i}]`, [failed(i)])),
    task("plot", [failed(1)]),
  ]);
  expect(statusLines(status, {}, unpainted).slice(6)).toEqual([
    "Failed:",
    "  sim[0]  out of memory  no log",
    "    49 more like it: sim[10], sim[20], sim[30] and 46 more",
    "  sim[1]  exit 1         no log",
    "    449 more like it: sim[2], sim[3], sim[4] and 446 more",
    "  plot    exit 1         no log",
    '  out of memory: Raise "memory" in the pipeline and submit, or resubmit with --memory for this once.',
    "",
    "Read the logs:   flow logs --failed",
    "Try with more:   flow resubmit sim --memory 2G",
    "Then the others: flow resubmit",
  ]);
});

test("a run under way shows each job's progress, and what its estimate rests on", () => {
  const counts = { a: { done: 700, failed: 1, queued: 291, running: 8 }, b: { queued: 1 } };
  const status = {
    ...graphOf({ a: "", b: "a" }, counts),
    ...{ state: "running", counts: { done: 700, running: 301 }, failures: [], notes: [] },
    estimate: { seconds: 4444, tasks: 50, atOnce: 8, without: ["b"] },
  };
  status.jobs[0].took = { tasks: 50, medianSeconds: 120, longestSeconds: 300 };
  status.jobs[0].waiting = { code: "Priority", meaning: "others are ahead" };
  expect(statusLines(status, {}, unpainted, true)).toMatchInlineSnapshot(`
    [
      "demo: running on slurm, 700 of 1,001 tasks done",
      "At least 1h15m left, going by 50 done tasks and 8 running at once. No time is known yet for b.",
      "",
      "JOB  STATE         DONE",
      "a    running  700/1,000  [############>......x]  8 running, 291 queued, 1 failed; a task takes 2m, up to 5m; pending: Priority",
      "b    queued         0/1  [....................]",
    ]
  `);
});

test("a status without failures lists no tasks, and ends with its notes", () => {
  const { status } = historyOf([task("a", [attempt()])]);
  status.notes.push("could not ask slurm:\nsqueue: \x1b[2Jtimeout");
  expect(statusLines(Object.defineProperty(status, "tasks", costly), {}, unpainted)).toEqual([
    "demo: done on slurm, 1 of 1 task done",
    "",
    "JOB  STATE  DONE",
    "a    done    1/1",
    "",
    "Note: could not ask slurm:",
    "      squeue: timeout",
  ]);
});

test("a dry run shows reasons, commands, and what is left to a follow-up", () => {
  const reasons = [
    { count: 9000, id: "align[S1]", why: "input reads/S1.fq changed" },
    { count: 20, id: "align[S9]", why: "new" },
  ];
  const result = {
    pipeline: "demo",
    scheduler: "slurm",
    dryRun: true,
    set: { ref: "my genome.fa" },
    jobs: [{ job: "align", tasks: 9020, reasons }],
    submissions: [
      { job: "align", argv: ["sbatch", "--array=1-500", "/my work/wrapper.sh"], schedulerId: null },
    ],
    waiting: 8520,
    later: [{ job: "part", after: ["split"] }],
    accepted: 1,
    asked: { coreHours: 18000.4, gpuHours: 1.26, tasksWithoutLimit: 20 },
    untouched: { done: 7 },
  };
  expect(
    paragraphs(
      submitSections(Object.defineProperty(result, "tasks", costly), "submit", unpainted, true),
    ),
  ).toEqual([
    "demo: would submit 9,020 tasks to slurm (unchanged: 7 done)",
    "With --set ref='my genome.fa'",
    "",
    "JOB    TASKS  WHY",
    "align  9,020  align[S1] and 8,999 more: input reads/S1.fq changed",
    "              20 new",
    "",
    "# align",
    "sbatch --array=1-500 '/my work/wrapper.sh'",
    "",
    "Asks for up to 18,000 core-hours and 1.3 GPU-hours, not counting 20 tasks with no time limit.",
    "Would accept 1 task as done.",
    "Held back by the queue limit: 8,520 tasks",
    "Tasks not known yet: part (after split)",
    "A follow-up job would submit them.",
  ]);
});

test("the caret stands under its column, after wide characters, tabs and very long lines", () => {
  const lines = (source: string) =>
    problemLines(
      {
        severity: "warning",
        message: "odd",
        place: { file: "p.yaml", line: 12, column: source.indexOf("X") + 1, source },
      },
      unpainted,
    );
  expect(lines("名前:\tX")).toEqual([
    "p.yaml:12:5 warning: odd",
    "  12 | 名前:\\tX",
    "     |        ^",
  ]);
  expect(lines(`${"a".repeat(5000)}X${"b".repeat(5000)}`).slice(1)).toEqual([
    `  12 | ...${"a".repeat(100)}X${"b".repeat(59)}...`,
    `     | ${" ".repeat(103)}^`,
  ]);
});

test("JSON comes a list item at a time, and holds no control character", () => {
  const document = {
    name: "\x1b\x9b",
    none: [],
    absent: undefined,
    tasks: [{ id: "a" }, { id: "b" }],
  };
  const pieces = [...jsonPieces(document)];
  expect(pieces.join("")).toBe(
    '{\n  "name": "\\u001b\\u009b",\n  "none": [],\n  "tasks": [\n    {"id":"a"},\n    {"id":"b"}\n  ]\n}\n',
  );
  expect(pieces).toContain(',\n    {"id":"b"}');
});

test.each([
  ["EROFS", "mkdir", "cannot create /data/.flow: read-only file system"],
  ["EACCES", "open", "cannot open /data/.flow: permission denied"],
  ["EDQUOT", "write", "cannot write /data/.flow: disk quota exceeded"],
])("%s is put in words", (code, syscall, message) => {
  const errno = [...getSystemErrorMap()].find(([, [name]]) => name === code)?.[0] ?? -122;
  expect(
    explain(Object.assign(new Error(), { code, errno, syscall, path: "/data/.flow" })),
  ).toMatchObject({
    message,
    exitCode: 2,
  });
});

test("a bug is never mistaken for failed tasks", () => {
  expect(explain(new TypeError("oops")).exitCode).toBe(70);
});
