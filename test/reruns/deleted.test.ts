// Which deletions outdate a done task that had read the file.
import { expect, test } from "vitest";
import { finished, project } from "./project.js";

const chain = (reader, maker = "") => `jobs:
  make: { outputs: { n: counts/a.txt }, ${maker} run: echo 1 > "$n" }
  read: { ${reader}, outputs: o }`;
const READERS = [
  `inputs: { n: "\${make.n}" }, run: cat "$n" > o`,
  "needs: make, run: cat ./counts/a.txt > o",
  "needs: make, inputs: counts, run: cat counts/* > o",
];

test.each(READERS)("a hand edit that was read and then deleted is undone: %s", async (reader) => {
  const p = await project(chain(reader));
  p.run("make");
  p.write("counts/a.txt", "edited\n");
  await p.drain();
  p.remove("counts/a.txt");
  expect(await p.finish()).toEqual(["make", "read"]);
  expect(p.read("o")).toBe("1\n");
  p.remove("counts/a.txt");
  expect(await p.wouldRun()).toEqual([]);
});

test.each([
  ["was only touched", "", "1\n"],
  ["is meant to change", "ignore: [counts/a.txt],", "2\n"],
])("deleting an intermediate file that %s is no change", async (_, keys, text) => {
  const p = await project(chain(READERS[0], keys));
  p.run("make");
  p.write("counts/a.txt", text);
  await p.drain();
  p.remove("counts");
  expect(await p.wouldRun()).toEqual([]);
});

test("a stray match among outputs counts when it comes, and when it goes", async () => {
  const p = await finished(chain("needs: make, run: cat counts/*.txt > o"));
  p.write("counts/old.txt", "0\n");
  expect([await p.finish(), p.read("o")]).toEqual([["read"], "1\n0\n"]);
  p.write("tick", "");
  p.remove("counts/old.txt");
  expect([await p.finish(), p.read("o")]).toEqual([["read"], "1\n"]);
});

const FILES = { "skip.txt": "s", "more.txt": "m", "raw.txt": "r" };
const reading = (keys) => `vars: { s: [skip, none] }\njobs: { j: { ${keys} } }`;
const OPTIONS = "inputs: [{ optional: skip.txt }, { optional: more.txt }, raw.txt], run: ':'";

test.each([
  ["inputs: { optional: skip.txt }, run: ':'", ["skip.txt"], "j: input skip.txt was removed"],
  [OPTIONS, ["skip.txt", "more.txt"], "j: input skip.txt was removed"],
  [OPTIONS, ["skip.txt", "raw.txt"], undefined],
  ["inputs: { first: [raw.txt, skip.txt] }, run: ':'", ["skip.txt"], undefined],
  ['each: s, inputs: { optional: "${s}.txt" }, run: ":"', ["skip.txt"], undefined],
  [`inputs: { f: { optional: skip.txt } }, run: 'rm "$f"'`, [], undefined],
  [
    `each: s, run: 'if [ -f "$s.txt" ]; then cat "$s.txt"; fi'`,
    ["skip.txt"],
    "j[skip]: file skip.txt was removed (named in run)",
  ],
])("an optional file: %s, without %j", async (keys, gone, why) => {
  const p = await finished(reading(keys), FILES);
  p.write("tick", "");
  for (const path of gone) p.remove(path);
  expect(await p.wouldRun()).toEqual(why ? [why] : []);
});

test.each([
  ["    skip = []", ["j: file skip.txt was removed (named in t.py)"]],
  ['    print("no such file")\n    sys.exit(1)', []],
])("a file that Python reads in a try, with the handler %j", async (handler, expected) => {
  const code = `try:\n    skip = open("skip.txt").read()\nexcept FileNotFoundError:\n${handler}\n`;
  const p = await finished(reading("run: python3 t.py"), { ...FILES, "t.py": code });
  p.write("tick", "");
  p.remove("skip.txt");
  expect(await p.wouldRun()).toEqual(expected);
});

const EXTRA = `jobs:
  trim: { inputs: raw/a.fq, outputs: { t: t }, run: cp raw/a.fq t }
  use: { inputs: ["\${trim.t}", { optional: raw/a.extra }], run: ":" }`;
const RAW = { "raw/a.fq": "a", "raw/a.extra": "e", "raw/README": "" };

test.each([
  [["raw/a.extra"], RAW, ["use: input raw/a.extra was removed"]],
  [["raw"], RAW, []],
  [["raw/a.fq", "raw/a.extra"], RAW, []],
  [["raw/a.extra"], { ...RAW, "raw/a.extra": "e".repeat(2 ** 20 + 1) }, []],
])("archived data is told from a dropped option: %j", async (gone, files, expected) => {
  const p = await finished(EXTRA, files);
  for (const path of gone) p.remove(path);
  expect(await p.wouldRun()).toEqual(expected);
});

test("a pattern's folder may be archived, but not one of the folders that it matches", async () => {
  const p = await finished(reading("inputs: raw/*/r.fq, run: ':'"), {
    "raw/a/r.fq": "",
    "raw/b/r.fq": "",
  });
  p.remove("raw/a");
  expect(await p.wouldRun()).toEqual(["j: input raw/a/r.fq was removed"]);
  p.remove("raw");
  expect(await p.wouldRun()).toEqual([]);
});

test.each(["{ optional: extra/*.cfg }", "{ first: [extra/*.cfg, raw.txt] }"])(
  "the folder of a pattern that the task can do without is no archived data: %s",
  async (input) => {
    const p = await finished(reading(`inputs: ${input}, run: ':'`), {
      ...FILES,
      "extra/a.cfg": "",
    });
    p.remove("extra");
    expect(await p.wouldRun()).toEqual(["j: input extra/a.cfg was removed"]);
  },
);

test("a checkpoint that the script removes itself is no change", async () => {
  const code = `import os
try:
    open("resume.txt").read()
except FileNotFoundError:
    pass
open("resume.txt", "w").write("1")
os.remove("resume.txt")`;
  const p = await finished(reading("run: python3 t.py"), { "t.py": code, "resume.txt": "0" });
  p.write("notes.md", "");
  expect(await p.wouldRun()).toEqual([]);
});
