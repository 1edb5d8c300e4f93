// Commands that have nothing to do must change nothing, and state must not pile up.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cancel, clean, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const JOBS = {
  make: { run: 'printf "sample,dir\\nS1,x\\nS2,x\\n" > t.csv' },
  other: { run: "dir=mine; echo $dir >> other.runs" },
  use: { each: "sample", run: "echo $sample" },
};

test.each(["make other use", "other use make"])(
  "a finished run with the jobs %s is up to date in any order",
  async (first) => {
    const vars = { t: { sheet: "t.csv", after: "make" } };
    const jobs = (order) => Object.fromEntries(order.split(" ").map((name) => [name, JOBS[name]]));
    const p = await queued(JSON.stringify({ vars, jobs: jobs(first) }));
    await p.drain();
    expect(Object.values(await p.states())).toEqual(["done", "done", "done", "done"]);
    for (const order of ["make other use", "make use other", "use other make", "other make use"]) {
      p.target.definition.jobs = jobs(order);
      expect((await submit(p.target)).tasks, order).toEqual([]);
    }
    expect(p.read("other.runs")).toBe("mine\n");
  },
);

test("a cancel or a submit with nothing to do writes no step", async () => {
  const p = await queued("jobs: { a: { run: 'true' } }");
  await p.drain();
  expect((await cancel(p.target)).tasks).toEqual([]);
  expect((await cancel(p.target, { selectors: ["a"] })).tasks).toEqual([]);
  expect((await submit(p.target)).tasks).toEqual([]);
  expect(readdirSync(join(p.workdir, ".flow/p/steps"))).toEqual(["1"]);
});

test.each(["constructor", "__proto__", "toString"])("--unset %s is refused", async (name) => {
  const p = await queued("{ vars: { x: 1 }, jobs: { a: { run: 'true' } } }");
  await expect(submit(p.target, { unset: [name] })).rejects.toThrow("has no such entry");
});

test("clean removes the copies of flow that follow-up jobs ran", async () => {
  const p = await queued("jobs: { a: { run: 'true', retry: 1 } }");
  await p.drain();
  const copies = join(p.workdir, ".flow/p/flow");
  expect(existsSync(copies)).toBe(true);
  await clean(p.target);
  expect(existsSync(copies)).toBe(false);
  await submit(p.target, { from: ["a"] });
  expect(existsSync(copies)).toBe(true);
});
