// A large job is judged by its templates, and a small one path by path. Both must come out the same.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MANY_TASKS } from "../../src/tasks/families.js";
import { expandText, waitsIn } from "./expanding.js";

const path = fc
  .tuple(
    fc.constantFrom("a/", "b/", "c/", "./a/", "to-a/", "a/1/", "", ".flow/"),
    fc.constantFrom(
      "${s}",
      "${s}",
      "${s}.x",
      "${s}.y.x",
      "${s}/f",
      "${s}/",
      "1${s}",
      "${next}",
      "1",
    ),
  )
  .map(([folder, name]) => folder + name);
const constant = fc.constantFrom("a", "a/1", "to-a/1.x", "b/1/f", "1", "all", "c/other");
const job = fc.record({ output: path, reads: path, isListed: fc.boolean(), needs: fc.boolean() });

function prepare(folder) {
  for (const name of ["a", "c"]) mkdirSync(join(folder, name));
  symlinkSync("a", join(folder, "to-a"));
  symlinkSync("../a/2", join(folder, "c/1"));
}

/** The errors' places, or else what the first rows wait for. The other rows are like no path. */
async function outcome(jobs, single, rows) {
  const names = ["1", "2", "11", "1.y", ...Array.from({ length: rows }, (_, n) => `s${n}z`)];
  const table = names.map((s, n) => ({ s, next: ["2", "11", "x1", "x2"][n] ?? `t${n}z` }));
  const lines = jobs.map(({ output, reads, isListed, needs }, n) => {
    const keys = isListed ? { inputs: [reads], run: "x" } : { run: `x "${reads}"` };
    const own = { each: "s", outputs: [output], needs: needs && n > 0 ? "j0" : undefined, ...keys };
    return `  j${n}: ${JSON.stringify(own)}`;
  });
  const text = `vars: { t: { sheet: t.csv } }\njobs:\n${lines.join("\n")}
  one: { outputs: [${single}], run: x }`;
  const files = { "t.csv": `s,next\n${table.map(({ s, next }) => `${s},${next}\n`).join("")}` };
  return expandText(text, { prepare, files }).then(
    (tasks) =>
      Object.entries(waitsIn(tasks)).flatMap(([id, waits]) =>
        id.includes("z") ? [] : `${id}: ${waits.filter((other) => !other.includes("z"))}`,
      ),
    (error) => error.problems?.length > 0 || Promise.reject(error),
  );
}

test("a job of many tasks gets the errors and the needs of one with few", async () => {
  let valid = 0;
  const jobs = fc.array(job, { minLength: 1, maxLength: 2 });
  const property = fc.asyncProperty(jobs, constant, async (drawn, single) => {
    const few = await outcome(drawn, single, 2);
    expect(await outcome(drawn, single, MANY_TASKS)).toEqual(few);
    if (few !== true) valid++;
  });
  await fc.assert(property, { seed: 1, numRuns: 120 });
  expect(valid).toBeGreaterThan(20);
});

test("the outputs of a large job are not made until a question may be about them", async () => {
  const tasks = await expandText(`vars: { s: { from: 1, to: ${MANY_TASKS} } }
jobs:
  a: { each: s, outputs: ["a/\${s}"], run: 'touch "a/$s"' }
  b: { each: s, needs: a, outputs: ["b/\${s}.txt"], run: 'cp "a/$s" "b/$s.txt"' }`);
  const [a, b] = tasks.jobs;
  a.outputs = () => expect.unreachable();
  expect(tasks.outputIndex.ownerOf("b/7.txt/inside")).toEqual({ job: b, task: 6, path: "b/7.txt" });
  expect(tasks.outputIndex.ownerOf("a/other")).toBeUndefined();
});

test.each([
  ["each: [s, n], inputs: 'a/${s}_${n}'", "b[7,2]", ["a[7,2]"]],
  ["each: [s, n], run: 'cat a/${s}_$n'", "b[7,2]", ["a[7,2]"]],
  ["each: [n, s], inputs: 'a/${s}_${n}'", "b[2,7]", ["a[7,2]"]],
  ["each: [s, n], inputs: 'a/${n}_${s}'", "b[1,2]", ["a[2,1]"]],
  ["each: [s, n], except: { s: 1 }, inputs: 'a/${s}_${n}'", "b[7,2]", ["a[7,2]"]],
  ["each: s, inputs: 'a/${s}_${all_n}'", "b[7]", ["a[7,1]", "a[7,2]"]],
  ["each: [s, n], run: 'cat a/${s}_$n', ignore: 'a/7_*'", "b[7,2]", []],
])("in a large job with %s, %s waits for %j", async (keys, id, parents) => {
  const tasks = await expandText(`vars: { s: { from: 1, to: ${MANY_TASKS + 1} }, n: [1, 2] }
jobs:
  a: { each: [s, n], outputs: "a/\${s}_\${n}", run: x }
  b: { ${keys}${keys.includes("run:") ? "" : ", run: x"} }`);
  expect(waitsIn(tasks)[id]).toEqual(parents);
});
