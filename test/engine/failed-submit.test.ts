// A submit that is refused or interrupted leaves the tasks in the queue as they were.
import { expect, test } from "vitest";
import { SchedulerError } from "../../src/system/errors.js";
import { submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const PIPELINE = `
vars: { i: [1, 2] }
jobs:
  a: { each: i, run: 'echo "$FLOW_TASK $FLOW_ATTEMPT" >> ran' }
  b: { needs: a, run: 'echo "$FLOW_TASK $FLOW_ATTEMPT" >> ran' }
`;

async function expectFirstAttemptsToRun(p) {
  p.double.around = async () => {};
  expect(p.double.live.map(({ job }) => job.id)).toEqual(["0", "0", "1"]);
  expect(await p.states()).toEqual({ "a[1]": "queued", "a[2]": "queued", b: "queued" });
  await p.drain();
  expect(p.read("ran")).toBe("a[1] 1\na[2] 1\nb 1\n");
  expect(await p.states()).toEqual({ "a[1]": "done", "a[2]": "done", b: "done" });
}

function atSubmitCall(p, nth: number, action: () => void) {
  let calls = 0;
  p.double.around = async (point) => {
    if (point === "before submit" && ++calls === nth) action();
  };
}

test("when the site's queue limit leaves no room", async () => {
  const p = await queued(PIPELINE);
  p.write("flow.site.yaml", "max-queued: 1");
  await expect(submit(p.target, { from: ["a"] })).rejects.toThrow(/your queue is full/);
  await expectFirstAttemptsToRun(p);
});

test.each([1, 2])("when the scheduler refuses array %i", async (nth) => {
  const p = await queued(PIPELINE);
  atSubmitCall(p, nth, () => {
    throw new SchedulerError("refused", "no such account");
  });
  await expect(submit(p.target, { from: ["a"] })).rejects.toThrow(/account\nNothing was queued/);
  await expectFirstAttemptsToRun(p);
});

test("on Ctrl-C between two arrays", async () => {
  const p = await queued(PIPELINE);
  const interrupt = new AbortController();
  atSubmitCall(p, 1, () => interrupt.abort());
  const submitted = submit(p.target, { from: ["a"], signal: interrupt.signal });
  await expect(submitted).rejects.toMatchObject({ exitCode: 130 });
  await expectFirstAttemptsToRun(p);
});

test("when another option of the command is wrong", async () => {
  const p = await queued(PIPELINE);
  const submitted = submit(p.target, { from: ["a"], accept: ["b"] });
  await expect(submitted).rejects.toThrow("--accept: b is queued or running");
  await expectFirstAttemptsToRun(p);
});
