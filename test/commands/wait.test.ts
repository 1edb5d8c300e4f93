import { expect, test, vi } from "vitest";
import { wait } from "../../src/commands/wait.js";
import { queued } from "../model/queued.js";

vi.mock(
  "../../src/schedulers/choose.js",
  async () => (await import("../model/scheduler-double.js")).SchedulerDouble.chooser,
);

test("wait stays for the other tasks when a run-time file cannot be read, and then reports failure", async () => {
  const p = await queued(`
vars: { part: { lines: never-made, after: split } }
jobs: { split: { run: "true" }, work: { each: part, run: "true" }, other: { run: "true" } }`);
  p.run("split");
  await p.double.kill(p.latest("(follow-up)").elements[0], "lost");
  const onEvent = ({ type }) => type === "note" && p.run("other");
  const { succeeded, status } = await wait(p.target, { onEvent });
  expect({ succeeded, counts: status.counts }).toEqual({ succeeded: false, counts: { done: 2 } });
  expect(status.notes[0]).toMatch(/^cannot count the jobs that are found at run time: .*never-made/);
});
