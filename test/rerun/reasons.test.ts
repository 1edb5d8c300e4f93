// Which tasks each command runs, and for what kind of reason.
import { expect, test } from "vitest";
import { RunMonitor } from "../../src/engine/monitor.js";
import { findTasksToRun } from "../../src/rerun/reasons.js";
import { select } from "../../src/tasks/selector.js";
import { cancel, schedulers } from "../model/api.js";
import { finished, project } from "../reruns/project.js";

/** Each job's name says what becomes of it. */
const PIPELINE = `
defaults: { run: "true" }
jobs:
  done: {}
  edited: { run: ": before" }
  below-edited: { needs: edited }
  queued: {}
  queued-edited: { run: ": queued" }
  failed: { run: exit 1 }
  blocked: { needs: failed }
  cancelled: {}
  killed: { run: kill -9 $PPID, retry: { times: 1, for: [memory] } }
  below-killed: { needs: killed }
  lost-output: { outputs: out.txt, run: touch out.txt }
  # more
`;

const submit = { command: "submit" };
const resubmit = { command: "resubmit" };
const RETRIED = { killed: "retry", "below-killed": "unsubmitted" };
const UNSUCCESSFUL = { failed: "unsuccessful", blocked: "unsuccessful", cancelled: "unsuccessful" };
const OUTDATED = {
  new: "new",
  edited: "definition",
  "below-edited": "parent",
  "lost-output": "missing-output",
};
const SUBMITTED = { ...RETRIED, ...OUTDATED, "queued-edited": "definition" };

const CASES = [
  ["submit", submit, { ...SUBMITTED, ...UNSUCCESSFUL }],
  [
    "submit --skip-failed",
    { ...submit, skipFailed: true },
    { ...SUBMITTED, cancelled: "unsuccessful" },
  ],
  ["submit --from", { ...submit, from: "done" }, { ...SUBMITTED, ...UNSUCCESSFUL, done: "from" }],
  ["resubmit", resubmit, { ...RETRIED, ...UNSUCCESSFUL }],
  [
    "resubmit of one task",
    { ...resubmit, selected: "failed" },
    { ...RETRIED, failed: "unsuccessful", blocked: "parent" },
  ],
  [
    "resubmit with other settings",
    { ...resubmit, selected: "killed", hasOverrides: true },
    { ...RETRIED, killed: "unsuccessful" },
  ],
  ["a follow-up job", { command: "follow-up" }, RETRIED],
  ["status", { command: "status" }, OUTDATED],
];

test("each command runs the tasks that its policy gives it", async () => {
  const p = await project(PIPELINE);
  p.double.quirks.accounting = true;
  const started = "done edited below-edited failed blocked killed below-killed lost-output";
  for (const job of started.split(" ")) p.run(job);
  await cancel(p.target, { selectors: ["cancelled"] });
  p.edit(": before", ": after");
  p.edit(": queued", ": edited");
  p.edit("# more", "new: {}");
  p.remove("out.txt");

  const monitor = await RunMonitor.open(p.target, { pipeline: "current", schedulers });
  const snapshot = await monitor.snapshot({ query: true, outdated: true });
  const { tasks, states } = snapshot;
  expect(states[tasks.byName.get("killed").offset]).toBe("retry-due");
  expect(states[tasks.byName.get("below-killed").offset]).toBe("unsubmitted");
  const flagsOf = (job) => job && select(tasks, [job]).tasks;
  for (const [name, { from, selected, ...rest }, expected] of CASES) {
    const request = { ...rest, from: flagsOf(from), selected: flagsOf(selected) };
    const { of } = findTasksToRun(snapshot, request, new Map());
    const kinds = tasks.jobs
      .filter((job) => of[job.offset])
      .map((j) => [j.name, of[j.offset].kind]);
    expect.soft(Object.fromEntries(kinds), name).toEqual(expected);
  }
});

test.each([
  [["make", "read"], []],
  [["read", "make"], ["read: waits for other tasks than it did"]],
])("a need that a file implies only later, after the order %j, reruns %j", async (order, rerun) => {
  const p = await project(
    "jobs: { make: { run: echo same > f }, read: { inputs: [f], run: cat f } }",
    { f: "same\n" },
  );
  for (const job of order) p.run(job);
  p.edit("make: {", "make: { outputs: [f],");
  expect(await p.wouldRun({ accept: ["make"] })).toEqual(rerun);
  await p.finish({ accept: ["make"] });
  expect(await p.wouldRun()).toEqual([]);
});

test("FLOW_UPSTREAM lists only the needs that are written", async () => {
  const p = await finished(`
jobs:
  written: { run: "true" }
  implied: { outputs: [f], run: touch f }
  read: { needs: written, inputs: [f], run: 'cut -f 1 "$FLOW_UPSTREAM" > seen' }`);
  expect(p.read("seen")).toBe("id\nwritten\n");
});

test("a file that is gone from an output folder is made again only for a task that reads it", async () => {
  const p = await finished(`
jobs:
  make: { outputs: [d], run: mkdir d; touch d/x d/y }
  x: { inputs: [d/x, { optional: d/never }], run: "true" }
  all: { inputs: [d], run: "true" }`);
  p.remove("d/y");
  expect(await p.wouldRun({ from: ["x"] })).toEqual(["x: named by --from"]);
  expect(await p.wouldRun({ from: ["all"] })).toContain("make: output d/y is missing");
});
