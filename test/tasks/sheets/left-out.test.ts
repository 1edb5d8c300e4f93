import { expect, test } from "vitest";
import { outcomeOf } from "./outcome.js";

const MIXED = "id,kind,r2\nA,pair,a2\nB,single,\nC,pair,\n";
const ADVICE =
  'an empty cell makes no task: fill it in, take r2 out of each (a script can still use it), or write except: { r2: "" }';

function run(sheet, ...jobs) {
  const lines = jobs.map((keys, n) => `  j${n}: { ${keys}, run: x }\n`).join("");
  return outcomeOf(`vars: { s: { sheet: s }, k: [1] }\njobs:\n${lines}`, { s: sheet });
}

test("a job whose column is empty in every row gets a warning", async () => {
  expect(await run("id,r2\nA,\nB,\n", "each: [id, r2]", "needs: j0")).toEqual([
    "j1",
    'warning p.yaml:3:20 job "j0" has no tasks: r2 is empty in every row',
    ADVICE,
  ]);
});

test.each([
  ["id,r1,r2\nA,x,\nB,,y\n", "each: [r1, r2]", "every row lacks one of r1, r2"],
  [MIXED, "each: r2, only: { kind: single }", "r2 is empty in every row that only and except keep"],
])("%j with %s has no tasks, since %s", async (sheet, job, cause) => {
  expect((await run(sheet, job))[1].replace(/^\S+ \S+ /, "")).toBe(
    `job "j0" has no tasks: ${cause}`,
  );
});

test("a job over an empty list gets a warning", async () => {
  expect(await outcomeOf("vars: { n: [] }\njobs: { a: { each: n, run: x } }")).toEqual([
    "",
    'warning p.yaml:2:20 job "a" has no tasks: n has no values',
  ]);
});

test("a job whose files were not made at run time gets a warning", async () => {
  const text =
    "vars: { f: { glob: x*, after: a } }\njobs: { a: { run: x }, b: { each: f, run: x } }";
  expect(await outcomeOf(text)).toEqual(["a"]);
  expect(await outcomeOf(text, {}, ["a"])).toEqual([
    "a",
    'warning p.yaml:2:35 job "b" has no tasks: job "a" gave no value of f',
  ]);
});

test("rows that get no task in any job are listed with their lines", async () => {
  expect(await run(MIXED, "each: [id, r2, k]")).toEqual([
    "j0[A,a2,1]",
    "warning p.yaml:3:20 2 rows get no task in any job, since r2 is empty there",
    's:3 id "B", kind "single"',
    's:4 id "C", kind "pair"',
    ADVICE,
  ]);
});

test("a row that one job filters out and another drops for an empty cell is listed", async () => {
  const lines = await run(MIXED, "each: r2", "each: id, only: { kind: single }");
  expect(lines.slice(1, -1)).toEqual([
    "warning p.yaml:3:15 1 row gets no task in any job, since r2 is empty there",
    's:4 id "C", kind "pair"',
  ]);
});

test("a long list of rows is cut short", async () => {
  const rows = Array.from({ length: 8 }, (_, n) => `S${n},\n`).join("");
  expect((await run(`id,r2\nA,x\n${rows}`, "each: r2")).slice(-3, -1)).toEqual([
    's:7 id "S4"',
    "and 3 more",
  ]);
});

test("a row whose pattern matches no file is listed", async () => {
  const text = `vars:
  scan: [{ name: x }, { name: y }]
  photo: { glob: "\${name}/*" }
jobs: { a: { each: photo, run: x } }`;
  expect((await outcomeOf(text, { "x/1": "" })).slice(0, -1)).toEqual([
    "a[x/1]",
    "warning p.yaml:4:20 1 row gets no task in any job, since photo is empty there",
    'name "y"',
  ]);
});

test.each([
  [MIXED, ["each: [id, r2]", "each: id"], "j0[A,a2] j1[A] j1[B] j1[C]"],
  [MIXED, ['each: r2, except: { r2: "" }'], "j0[a2]"],
  [MIXED, ["each: r2, only: { id: A }"], "j0[a2]"],
  [MIXED, ["each: [r2, k], except: { k: 1 }"], ""],
  ["id,r2\nA,\n", ['each: r2, except: { r2: "" }'], ""],
])("%j with %j leaves rows out on purpose", async (sheet, jobs, ids) => {
  expect(await run(sheet, ...jobs)).toEqual([ids]);
});
