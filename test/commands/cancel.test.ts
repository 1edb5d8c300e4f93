import { expect, test, vi } from "vitest";
import { cancel } from "../../src/commands/cancel.js";
import { queued } from "../model/queued.js";

vi.mock(
  "../../src/schedulers/choose.js",
  async () => (await import("../model/scheduler-double.js")).SchedulerDouble.chooser,
);

const FAN_OUT = `
vars: { part: { lines: parts, after: split } }
jobs: { split: { run: seq 2 > parts }, work: { each: part, run: "true" } }`;

test("a job that is counted, but not yet sent by its follow-up, can be cancelled", async () => {
  const p = await queued(FAN_OUT);
  p.run("split");
  await cancel(p.target, { selectors: ["work"] });
  await p.drain();
  expect(await p.states()).toEqual({ split: "done", "work[1]": "cancelled", "work[2]": "cancelled" });
});

test("one task of a job that is not queued yet is refused, rather than the whole job cancelled", async () => {
  const p = await queued(FAN_OUT);
  await expect(cancel(p.target, { selectors: ["work[1]"] })).rejects.toThrow('the tasks of "work" are not queued yet');
  await p.drain();
  expect(await p.states()).toEqual({ split: "done", "work[1]": "done", "work[2]": "done" });
});
