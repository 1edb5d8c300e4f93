import { rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { Records } from "../../src/store/records.js";
import { resubmit, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

test("an accepted task is outdated when an output that it had goes missing", async () => {
  const p = await queued(
    "vars: { i: [1, 2] }\njobs: { a: { each: i, outputs: 'out${i}', run: 'false' } }",
  );
  await p.drain();
  p.write("out1", "made by hand");
  p.write("out2", "made by hand");
  await submit(p.target, { accept: ["a"] });
  expect(await p.states()).toEqual({ "a[1]": "done", "a[2]": "done" });
  rmSync(`${p.workdir}/out1`);
  expect(await p.states()).toEqual({ "a[1]": "outdated", "a[2]": "done" });
});

test("resubmit --memory applies to a failure whose retry is not queued yet", async () => {
  const p = await queued("jobs: { a: { run: 'true', retry: 1, resources: { memory: 1G } } }", {
    quirks: { accounting: true },
  });
  await p.double.kill(p.latest("a").elements[0], "lost");
  await resubmit(p.target, { memory: "8G" });
  expect(p.latest("a").resources.memoryMb).toBe(8192);
});

test("a running attempt that is replaced is not retried in place, so no attempt number is used twice", async () => {
  const p = await queued(
    `jobs: { a: { retry: 2, run: 'echo "$FLOW_ATTEMPT" >&3; read -r code <&3; exit "$code"' } }`,
  );
  const started = [];
  p.double.onStart = ({ says }) => started.push(says);
  const [old] = p.latest("a").elements;
  await p.double.start(old);
  await submit(p.target, { from: ["a"] });
  await p.double.finish(old, 3);
  const [fresh] = p.latest("a").elements;
  await p.double.start(fresh);
  await p.double.finish(fresh, 0);
  expect([old.state, ...started]).toEqual(["ended", "1", "2"]);
});

test("a new attempt cannot start until the running one that it replaces has ended", async () => {
  const p = await queued("jobs: { a: { run: 'echo started >&3; read -r code <&3' } }");
  const [old] = p.latest("a").elements;
  await p.double.start(old);
  await submit(p.target, { from: ["a"] });
  const whileRunning = p.double.startable.length;
  await p.double.finish(old, 0);
  expect([whileRunning, p.double.startable.length]).toEqual([0, 1]);
});

test("tasks are found again whatever their values hold, in order or not", async () => {
  const v = ["a] b", "] ", " ", "%5D", "x,y", "é\n"];
  const p = await queued(
    JSON.stringify({ vars: { v, n: [1, 2] }, jobs: { a: { each: ["v", "n"], run: "true" } } }),
  );
  await p.drain();
  expect((await submit(p.target)).tasks).toEqual([]);
  p.target.definition.vars.v = [...v.toReversed(), "new"];
  expect((await submit(p.target)).tasks.map(({ id }) => id)).toEqual(["a[new,1]", "a[new,2]"]);
});

test("a batch's records are gone through once, even where its tasks alternate with another's", async () => {
  const p = await queued(`
vars: { i: { from: 1, to: 50 }, memory: [1G, 2G] }
jobs: { a: { each: [i, memory], resources: { memory: "\${memory}" }, run: "true" } }`);
  const allHave = vi.spyOn(Records.prototype, "allHave");
  await p.states();
  // For each of the two: whether it has ended, and whether it is done.
  expect(allHave).toHaveBeenCalledTimes(4);
  allHave.mockRestore();
});
