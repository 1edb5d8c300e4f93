// A second cluster on the same file system, a refused cancel, and paths that lead to one folder.
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cancel } from "../../src/api/cancel.js";
import { clean } from "../../src/api/clean.js";
import { status } from "../../src/api/status.js";
import { submit } from "../../src/api/submit.js";
import { SchedulerError } from "../../src/system/errors.js";
import { queued } from "../model/queued.js";

const CHAIN = `
jobs:
  a: { run: 'echo started >&3; read -r code <&3; exit "$code"' }
  b: { needs: a, run: "true" }`;

/** The test's scheduler double, with some methods replaced. */
function doubleWith(p, methods) {
  return {
    open: async () => ({ ...p.double.scheduler(), ...methods }),
    detect: async () => "slurm" as const,
  };
}

async function runningOnEast() {
  const p = await queued(CHAIN);
  const east = doubleWith(p, { cluster: async () => "east" });
  const west = doubleWith(p, {
    cluster: async () => "west",
    query: async () => ({ entries: [], used: 0 }),
  });
  await submit(p.target, { from: ["a"] }, east);
  const [element] = p.latest("a").elements;
  await p.double.start(element);
  return { p, east, west, element };
}

test("another cluster neither judges nor replaces the tasks that are in the queue", async () => {
  const { p, west, element } = await runningOnEast();
  const jobs = p.double.jobs.length;
  const refusal = 'this run may still have jobs on the cluster "east", and this is "west"';
  const seen = await status(p.target, {}, west);
  expect(seen.counts).toEqual({ unknown: 2 });
  expect(seen.notes.join()).toContain(refusal);
  await expect(submit(p.target, {}, west)).rejects.toThrow(refusal);
  await expect(cancel(p.target, {}, west)).rejects.toThrow(refusal);
  await expect(clean(p.target, { all: true }, west)).rejects.toThrow(refusal);
  expect([p.double.jobs.length, element.state]).toEqual([jobs, "running"]);

  await p.double.finish(element, 0);
  await p.drain();
  expect((await status(p.target, {}, west)).counts).toEqual({ done: 2 });
  expect((await submit(p.target, { from: ["b"] }, west)).tasks).toHaveLength(1);
});

test("cancel --forget lets a run go on when its cluster is gone", async () => {
  const { p, west, element } = await runningOnEast();
  await p.double.kill(element, "lost");
  await cancel(p.target, { forget: true }, west);
  expect((await submit(p.target, {}, west)).tasks.map(({ id }) => id)).toEqual(["a", "b"]);
});

test("a task that the scheduler refused to cancel is still running, and its result counts", async () => {
  const p = await queued(CHAIN);
  const [element] = p.latest("a").elements;
  await p.double.start(element);
  const refusing = doubleWith(p, {
    cancel: () => Promise.reject(new SchedulerError("refused", "permission denied")),
  });
  await expect(cancel(p.target, {}, refusing)).rejects.toThrow("permission denied");
  expect(await p.states()).toEqual({ a: "running", b: "cancelled" });
  await p.double.finish(element, 0);
  await p.drain();
  expect(await p.states()).toEqual({ a: "done", b: "cancelled" });
});

test("a link to the folder is the same run, and a copy of it is not", async () => {
  const p = await queued(CHAIN);
  const [link, copy] = [join(p.workdir, "link"), join(p.workdir, "copy")];
  symlinkSync(p.workdir, link);
  cpSync(join(p.workdir, ".flow"), join(copy, ".flow"), { recursive: true });
  const seenFrom = (workdir: string) => status({ ...p.target, workdir }, {}, doubleWith(p, {}));
  expect(await seenFrom(link)).toMatchObject({ counts: { queued: 2 }, notes: [] });
  expect((await seenFrom(copy)).counts).toEqual({ cancelled: 1, blocked: 1 });
});
