import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { select } from "../../src/tasks/selector.js";
import { byId, expandText } from "./expanding.js";

const job = (vars, each, more = "") =>
  `vars:\n  ${vars.join("\n  ")}\njobs:\n  j: { each: [${each}], run: x${more} }`;
const ids = async (text, options) =>
  Object.keys(byId(await expandText(text, options), "j", () => 0));
const failure = (text, options) =>
  expandText(text, options).then(
    () => "no error",
    (error) => error.message,
  );

test("a range keeps its width and decimals, and may count down", async () => {
  expect(await ids(job(["i: { from: 008, to: 10 }"], "i"))).toEqual(["j[008]", "j[009]", "j[010]"]);
  expect(await ids(job(["i: { from: 0.1, to: 0.3, step: 0.1 }"], "i"))).toEqual([
    "j[0.1]",
    "j[0.2]",
    "j[0.3]",
  ]);
  expect(await ids(job(["i: { from: 2, to: -1, step: -2 }"], "i"))).toEqual(["j[2]", "j[0]"]);
});

test("ids encode what would make them ambiguous", async () => {
  expect(await ids(job(['v: ["a,b", "50%", "[x]", "l\\nm", "é ü"]'], "v"))).toEqual([
    "j[a%2Cb]",
    "j[50%25]",
    "j[%5Bx%5D]",
    "j[l%0Am]",
    "j[é ü]",
  ]);
});

test("a glob is sorted, takes its variables as text, and gives no tasks for a row with no match", async () => {
  const files = { "s(1)/b.tar.gz": "", "s(1)/a.jpg": "", "s1/c.jpg": "" };
  const tasks = await expandText(
    job(['photo: { glob: "${scan}/*", optional: true }', 'scan: ["s(1)", none]'], "scan, photo"),
    {
      files,
    },
  );
  expect(byId(tasks, "j", ({ scope }, task) => scope.value("photo_stem")(task))).toEqual({
    "j[s(1),s(1)/a.jpg]": "a",
    "j[s(1),s(1)/b.tar.gz]": "b.tar",
  });
});

test("blocks count a variable for each row that it was found for", async () => {
  const files = { "a/1": "", "a/2": "", "a/3": "", "b/1": "" };
  const vars = [
    "scan: [a, b]",
    'photo: { glob: "${scan}/*" }',
    'block: { total: "${all_photo}", size: 2 }',
  ];
  const tasks = await expandText(job(vars, "scan, block"), { files });
  const span = ({ scope }, task) =>
    `${scope.value("block_start")(task)}+${scope.value("block_size")(task)}`;
  expect(byId(tasks, "j", span)).toEqual({ "j[a,0]": "0+2", "j[a,1]": "2+1", "j[b,0]": "0+1" });
});

test("seeds are a fixed sequence of the run's salt and the row, whatever the order and count", async () => {
  const text = job(["tests: { sheet: t.csv }", 'seed: { random: "${n}" }'], "test, seed");
  const few = await ids(text, { files: { "t.csv": "test,n\nx,1\ny,2\n" } });
  expect(few).toEqual(["j[x,779040768]", "j[y,991575972]", "j[y,1118671182]"]);
  expect(await ids(text, { files: { "t.csv": "test,n\ny,40\nx,2\n" } })).toEqual(
    expect.arrayContaining(few),
  );
  expect(await ids(text, { files: { "t.csv": "test,n\nx,1\n" }, salt: "other" })).not.toContain(
    few[0],
  );
});

test("a join keeps the unmatched rows of both sheets", async () => {
  const files = { "s.csv": "sample,sex\nA,f\nB,m\n", "u.csv": "sample,unit\nA,1\nA,2\nC,1\n" };
  const tasks = await expandText(
    job(
      ["samples: { sheet: s.csv }", "units: { sheet: u.csv, join: sample, unmatched: keep }"],
      "sample",
    ),
    { files },
  );
  const row = ({ scope }, task) => [scope.value("sex")(task), scope.all("all_unit", String)(task)];
  expect(byId(tasks, "j", row)).toEqual({
    "j[A]": ["f", "1,2"],
    "j[B]": ["m", ""],
    "j[C]": ["", "1"],
  });
});

test("all_ repeats a path by rows within a table and as a product across, and an empty path is dropped", async () => {
  const vars = ["t: [{ s: a, l: 1, x: '' }, { s: b, l: 2, x: '' }]", "c: [p, q]"];
  const tasks = await expandText(
    `vars:\n  ${vars.join("\n  ")}\njobs:\n  j: { run: x, inputs: ["\${all_s}\${all_l}\${all_c}", "\${x}"] }`,
  );
  expect(tasks.byName.get("j").inputs(0)).toEqual(["a1p", "a1q", "b2p", "b2q"]);
});

test("--set values are text, and replace each kind of source", async () => {
  const text = job(["a: x", "b: [x]", "c: { from: 1, to: 9 }"], "a, b, c");
  expect(await ids(text, { set: { a: "${b}", b: '"p,q"', c: "3..4" } })).toEqual([
    "j[${b},p%2Cq,3]",
    "j[${b},p%2Cq,4]",
  ]);
  expect(await failure(text, { set: { c: "3-4" } })).toBe(
    '--set c: a range is written like 1..100, not "3-4"',
  );
});

test("resources come from a column, and an empty cell takes the default", async () => {
  const text = `vars: { t: [{ s: a, m: 1G }, { s: b, m: "" }, { s: c, m: 1024M }] }
defaults: { resources: { memory: 2G } }
jobs: { j: { each: s, run: x, resources: { memory: "\${m}" } } }`;
  const j = (await expandText(text)).byName.get("j");
  expect([0, 1, 2].map((task) => j.request(task).resources.memoryMb)).toEqual([1024, 2048, 1024]);
  expect(j.request(2)).toBe(j.request(0));
  expect(j.fingerprint.recipe.names).toEqual([]);
});

test("every mistake is reported in one pass, in the order of the file", async () => {
  const text = `vars:
  t: [{ sample: a, lane: 1 }, { sample: a, lane: 2 }]
jobs:
  one: { each: smaple, run: x }
  two: { each: sample, run: x, env: { L: "\${lane}" } }
  three: { each: lane, run: x, outputs: "\${sample}.bam" }`;
  expect((await failure(text)).split("\n")).toEqual([
    'p.yaml:4:16 no variable named "smaple"; did you mean "sample"?',
    'p.yaml:5:42 "lane" has several values in two[a]',
    "p.yaml:6:41 three[1] and three[2] both have the output a.bam",
  ]);
});

test("sources that use each other, clash or are empty are refused", async () => {
  expect(await failure(job(['a: "${b}"', 'b: "${a}"'], "a"))).toContain(
    '"a" needs "b", which cannot be known before it',
  );
  expect(await failure(job(["a: x", "t: [{ a: y }]"], "a"))).toBe(
    'p.yaml:3:3 "t" gives the variable "a", which exists already',
  );
  expect(await failure(job(['a: { glob: "*.x" }'], "a"))).toBe(
    'p.yaml:2:3 "a" is empty: nothing matches *.x',
  );
});

test("a product past the limit is refused before it is made", async () => {
  const text = job(
    ["a", "b", "c"].map((name) => `${name}: { from: 1, to: 10000 }`),
    "a, b, c",
  );
  expect(await failure(text)).toBe(
    'p.yaml:6:15 job "j" would have 1,000,000,000,000 tasks (10,000 of a × 10,000 of b × 10,000 of c); a pipeline\'s limit is 5,000,000',
  );
});

test("selectors name a job, a task or values", async () => {
  const tasks = await expandText(job(["s: [a, 'b,c']", "l: [1, 2]"], "s, l"));
  expect([...select(tasks, ["j[b%2Cc,1]", "j:s=a,l=2"]).tasks]).toEqual([0, 1, 1, 0]);
  expect([...select(tasks, ["j:s=b,c"]).tasks]).toEqual([0, 0, 1, 1]);
  expect(() => select(tasks, ["j:s=z"])).toThrow("no task matches j:s=z");
});

test("an empty single value is only text in a path, and does not hide an empty cell", async () => {
  const files = { "data/a/x": "", "data/y": "" };
  expect(
    await ids(job(['suffix: ""', 'f: { glob: "data${suffix}/a/*" }'], "f"), { files }),
  ).toEqual(["j[data/a/x]"]);
  const vars = [
    "root: data",
    'rows: [{ n: 1, scan: a }, { n: 2, scan: "" }]',
    'f: { glob: "${root}/${scan}/*", optional: true }',
  ];
  expect(await ids(job(vars, "n, f"), { files })).toEqual(["j[1,data/a/x]"]);
});

test("a path that starts with ~ is refused, since it would make a folder of that name", async () => {
  expect(await failure(job(["i: [1]"], "i", ', outputs: "~/out/${i}"'))).toBe(
    'p.yaml:4:36 "~" is not expanded here',
  );
});

test("at-least that asks for more tasks than there are gets a warning", async () => {
  const text =
    "vars: { i: [1, 2] }\njobs: { a: { each: i, run: x }, b: { needs: { job: a, at-least: 3 }, run: x } }";
  expect((await expandText(text)).warnings.map(({ message }) => message)).toEqual([
    'b can never run: it wants 3 tasks of "a" done, and waits for 2',
  ]);
});

test("a file name that is not UTF-8 is refused, where one with a real U+FFFD is not", async () => {
  const text = job(['f: { glob: "*.fq" }'], "f");
  const prepare = (folder) => writeFileSync(Buffer.from(`${folder}/caf\xe9.fq`, "latin1"), "");
  expect(await failure(text, { prepare })).toMatch(/^p.yaml:2:\d+ .*caf\ufffd.fq is not UTF-8/);
  expect(await ids(text, { files: { "\ufffd.fq": "" } })).toEqual(["j[\ufffd.fq]"]);
});
