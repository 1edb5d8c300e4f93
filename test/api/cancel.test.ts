import { expect, test } from "vitest";
import { cancel, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const FAN_OUT = `
vars: { part: { lines: parts, after: split } }
jobs: { split: { run: seq 2 > parts }, work: { each: part, run: "true" } }`;

test("a job that is counted, but not yet sent by its follow-up, can be cancelled", async () => {
  const p = await queued(FAN_OUT);
  p.run("split");
  await cancel(p.target, { selectors: ["work"] });
  await p.drain();
  expect(await p.states()).toEqual({
    split: "done",
    "work[1]": "cancelled",
    "work[2]": "cancelled",
  });
});

test("one task of a job that is not queued yet is refused, rather than the whole job cancelled", async () => {
  const p = await queued(FAN_OUT);
  await expect(cancel(p.target, { selectors: ["work[1]"] })).rejects.toThrow(
    'the tasks of "work" are not queued yet',
  );
  await p.drain();
  expect(await p.states()).toEqual({ split: "done", "work[1]": "done", "work[2]": "done" });
});

const WAITS = "echo started >&3; read -r code <&3";

test("cancelling a task also stops an earlier attempt of it that is still running", async () => {
  const p = await queued(`jobs: { a: { run: '${WAITS}' } }`);
  await p.double.start(p.latest("a").elements[0]);
  await submit(p.target, { from: ["a"] });
  expect((await cancel(p.target, { selectors: ["a"] })).tasks).toEqual([{ id: "a", job: "a" }]);
  expect(p.double.live.map(({ state }) => state)).toEqual([]);
});

test("cancel stops one task of a pack, and the rest of the pack goes on", async () => {
  const p = await queued(`
vars: { i: [1, 2] }
jobs: { a: { each: i, pack: 2, run: '((i == 2)) || { ${WAITS}; }' } }`);
  const [pack] = p.latest("a").elements;
  await p.double.start(pack);
  const events = [];
  await cancel(p.target, { selectors: ["a[1]"], onEvent: (event) => events.push(event.message) });
  await pack.exit;
  expect(await p.states()).toEqual({ "a[1]": "cancelled", "a[2]": "done" });
  expect(events).toEqual([]);
});

test("a task or a job that has left the pipeline can still be cancelled by name", async () => {
  const p = await queued(
    "vars: { i: [1, 2, 3] }\njobs: { a: { each: i, run: 'echo $i >> ran' }, old: { run: 'echo old >> ran' } }",
  );
  p.target.definition.vars.i = [1];
  delete p.target.definition.jobs.old;
  await submit(p.target);
  expect(
    (await cancel(p.target, { selectors: ["a[2]", "old"] })).tasks.map(({ id }) => id),
  ).toEqual(["a[2]", "old"]);
  await p.drain();
  expect(p.read("ran")).toBe("1\n3\n");
});
