// Resources that are written as arithmetic.
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { roundUp } from "../../src/tasks/arithmetic.js";
import { project } from "../reruns/project.js";
import { expandText } from "./expanding.js";

const text = (key, value, cell = "1") =>
  `vars: { x: ${JSON.stringify(cell)} }\njobs:\n  a:\n    run: "true"\n    resources: { ${key}: "${value}" }`;

test.each([
  ["memory", "2G + 3 * 100M", "1", { memoryMb: 2348 }],
  ["memory", "(1g + 512m) * ${x}", "2", { memoryMb: 3072 }],
  ["memory", "${x}G / 3", "1", { memoryMb: 342 }],
  ["memory", "min(${x} * 2, 64 GB)", "40G", { memoryMb: 65536 }],
  ["time", "1.1 * 1h", "1", { seconds: 3960 }],
  ["time", "${x} / 100M * 10m - 30s", "1000M", { seconds: 5970 }],
  ["time", "max(1-00:00:00, ${x}) + 1h30m", "1:00:00", { seconds: 91800 }],
  ["time", "${x}-00:00:00", "2", { seconds: 172800 }],
  ["cpus", "max(1, ${x} / 4)", "9", { cpus: 3 }],
])("%s: %s, where x is %s", async (key, value, cell, expected) => {
  const { jobs } = await expandText(text(key, value, cell));
  expect(jobs[0].request(0).resources).toEqual(expected);
});

test.each([
  ["memory", "2G + 3", "1", '"+" has a size and a plain number'],
  [
    "memory",
    "2 * 3",
    "1",
    "memory must come out as a size, as 2 * 1G does, and this is a plain number",
  ],
  ["time", "size(a.fq) * 1h", "1", "this is a mixture of units"],
  ["memory", "2 * ${x}", "1G + 1G", 'memory has "1G + 1G", which is no number, size or time'],
  ["memory", "2G * ${x}", "", 'memory has "", which is no number'],
  ["memory", "${x}", "1G + 1G", "memory must be an amount"],
  ["memory", "1G - 2G", "1", "memory comes out as less than 0"],
  ["memory", "2G / ${x}", "0", "memory comes out as more than a scheduler can take"],
  ["memory", "2G * (x", "1", "is not a whole calculation"],
  ["memory", "2G * x", "1", "for a variable, write ${x}"],
  ["cpus", "process.exit(1)", "1", "is no calculation that flow knows"],
  ["cpus", "2 ** 3 * 1", "1", "is no calculation that flow knows"],
])("%s: %s, where x is %j, is an error at its line", async (key, value, cell, message) => {
  const error = await expandText(text(key, value, cell)).catch((thrown) => thrown);
  expect(error.message).toMatch(/^p\.yaml:5:/);
  expect(error.message).toContain(message);
});

test("a thousand sizes become at most 16 requests, none too small or past the largest", () => {
  const memory = Array.from({ length: 1000 }, (_, n) => 2000 + 37 * n);
  const time = memory.map((_, n) => 60 + ((n * 7919) % 1000));
  for (const lists of [[memory], [memory, time]]) {
    const rounded = roundUp(lists);
    expect(new Set(memory.map((_, n) => rounded.map((list) => list[n]).join())).size).toBeLessThan(
      17,
    );
    for (const [nth, list] of lists.entries()) {
      expect(list.filter((amount, n) => rounded[nth][n] < amount)).toEqual([]);
      expect(Math.max(...rounded[nth])).toBe(Math.max(...list));
    }
  }
  expect(Math.max(...roundUp([memory])[0].map((one, n) => one / memory[n]))).toBeLessThan(1.3);
});

test("memory follows a file's size, and a missing file matters only to a task that is to run", async () => {
  const pipeline = `
    vars: { s: [small, "a (1) + b"] }
    jobs:
      a: { each: s, run: "true", resources: { memory: "100M + 3 * size(\${s}.fq)" } }`;
  const p = await project(pipeline, { "small.fq": "", "a (1) + b.fq": "x".repeat(2 ** 20) });
  expect(p.double.jobs.map(({ resources }) => resources.memoryMb)).toEqual([100, 103]);
  await p.drain();

  p.remove("small.fq");
  expect(await p.wouldRun()).toEqual([]);
  p.edit("[small,", "[small, large,");
  await expect(p.wouldRun()).rejects.toThrow(
    'size() needs a file that exists at the submit, and "large.fq" is not there (for a[large])',
  );
  writeFileSync(join(p.workdir, "large.fq"), "");
  truncateSync(join(p.workdir, "large.fq"), 2 ** 30);
  expect(await p.finish()).toEqual(["a[large]"]);
  expect(p.double.jobs.at(-1).resources.memoryMb).toBe(3172);
});
