import { symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { InputError } from "../../src/system/errors.js";
import { expandText } from "./expanding.js";

const FILES = {
  "meta/s.csv": "sample,sub,up\nS1,,../data\n",
  "data/raw.fq": "",
};
const LINKS = {
  here: ".",
  "to-data": "data",
  "to-raw": "data/raw.fq",
  "to-link": "to-raw",
  "to-state": ".flow",
  deep: "data/sub",
  loop: "loop",
  "via-link": "to-data/raw.fq",
};

/** The errors of a job `j` with these keys. */
async function errorsOf(keys, others = "", options = {}) {
  const text = `vars: { t: { sheet: meta/s.csv }, dot: ".", out: ../results }
defaults: { run: x }
jobs:
  j: { ${keys} }
  ${others}`;
  const prepare = (folder) => {
    for (const [link, target] of Object.entries(LINKS)) symlinkSync(target, join(folder, link));
    symlinkSync(`../${basename(folder)}`, join(folder, "round"));
  };
  try {
    await expandText(text, { files: FILES, prepare, ...options });
    return [];
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return error.problems.filter((p) => p.severity === "error").map(({ message }) => message);
  }
}

test.each([
  ["outputs: .", "is the work directory"],
  ["outputs: ..", "holds the work directory"],
  ["outputs: /", "holds the work directory"],
  ["outputs: data/..", "is the work directory"],
  ["outputs: here/.", "is the work directory"],
  ['outputs: "${dot}"', "is the work directory"],
  [`outputs: ${"x/".repeat(2100)}`, "is longer than 4096 characters"],
  ["outputs: data/.", 'ends in "." or ".."'],
  ["outputs: .flow", "is part of flow's state"],
  ["outputs: .flow/p/steps", "is part of flow's state"],
  ["outputs: to-state/p", "is part of flow's state"],
  ["outputs: p.yaml", "is the pipeline"],
  ["outputs: round/here/p.yaml", "is the pipeline"],
  ["outputs: flow.site.yaml", "is the site file"],
  ["outputs: meta/", 'holds meta/s.csv, which "vars" reads'],
  ["outputs: here/meta//s.csv", 'is meta/s.csv, which "vars" reads'],
  ["inputs: a, outputs: ./a", "is its input a"],
  ["inputs: data/raw.fq, outputs: data", "holds its input data/raw.fq"],
  ['inputs: "data/*.fq", outputs: data', "holds its input data/*.fq"],
  ["inputs: to-link, outputs: data", "holds its input to-link"],
  ["inputs: to-link, outputs: to-raw", "is its input to-link"],
  ["inputs: to-data/raw.fq, outputs: data", "holds its input to-data/raw.fq"],
  ["inputs: to-data/raw.fq, outputs: to-data", "holds its input to-data/raw.fq"],
  ["inputs: via-link, outputs: to-data", "its input via-link"],
  ["inputs: data/raw.fq, outputs: to-data/raw.fq", "is its input data/raw.fq"],
  ["inputs: data/raw.fq, outputs: deep/../raw.fq", "is its input data/raw.fq"],
  ['outputs: "results/${sub}"', "has an empty value in it"],
  ['outputs: "${sub}/results"', "has an empty value in it"],
  ['outputs: "results/${sub}${sub}/x"', "has an empty value in it"],
  ['outputs: "results/${dot}/x"', "has an empty value in it"],
  ['outputs: "results/${up}"', 'has a value with ".." in it'],
  ['outputs: "results/${all_up}"', 'has a value with ".." in it'],
  ["inputs: a, outputs: a, keep: a", "the output a of j is its input a"],
  ["inputs: data/raw.fq, outputs: data, keep: data/raw.fq", "holds its input data/raw.fq"],
  ["inputs: data/raw.fq, outputs: out, keep: data", "the keep path data of j holds its input"],
  ['inputs: "data/r*.fq", outputs: data/raw.fq', "matches a pattern in its inputs"],
  ['inputs: "*.txt", outputs: ./all.txt', "matches a pattern in its inputs"],
  ['inputs: "d*/*.fq", outputs: data', "holds its input data/raw.fq"],
  ["fresh: false, outputs: a, temp: b", "is not one of its outputs"],
  ["fresh: false, outputs: a, temp: a/part", "is not one of its outputs"],
  ["fresh: false, inputs: a, outputs: a, temp: a", "the temp path a of j is its input"],
  ["fresh: false, outputs: meta, temp: meta", "holds meta/s.csv"],
])("%s is refused: it %s", async (keys, why) => {
  expect(await errorsOf(keys)).toEqual([expect.stringContaining(why)]);
});

test.each([
  ["outputs: out", "k: { outputs: out/k }", "holds out/k, an output of k"],
  ["outputs: data", "k: { outputs: to-data/k, fresh: false }", "holds to-data/k, an output of k"],
  ["outputs: to-data/k", "k: { outputs: data/k, fresh: false }", "is data/k, an output of k"],
  ["outputs: out", "k: { keep: out/state }", "holds out/state, which is kept by k"],
])("%s beside %s is refused", async (keys, other, why) => {
  expect(await errorsOf(keys, other)).toEqual([expect.stringContaining(why)]);
});

test.each([
  ["outputs: ., fresh: false"],
  ["outputs: [out, out/inside]"],
  ["inputs: a, outputs: a, fresh: false"],
  ['inputs: "*/raw.fq", outputs: results'],
  ['inputs: "data/*.fq", outputs: data/raw.bam'],
  ["outputs: out, keep: [out/checkpoint, saved]"],
  ["outputs: [here, loop/x]"],
  ["inputs: data/raw.fq, outputs: [to-raw, to-data]"],
  ["inputs: data, outputs: data/index"],
  ['outputs: ["${sub}", "x${sub}.txt", "${dot}/a", "${out}/${sample}"]'],
  ["outputs: build", "k: { needs: j, run: build/tool.sh }"],
  ["outputs: data/raw.fq", "k: { needs: j, inputs: data/raw.fq, outputs: to-raw }"],
  ["outputs: out/j", "k: { outputs: out, fresh: false }"],
  ["outputs: ./a/, temp: a"],
  ["outputs: data", "k: { needs: j }\n  l: { needs: k, inputs: data/raw.fq }"],
])("%s is allowed", async (keys, other = "") => {
  expect(await errorsOf(keys, other)).toEqual([]);
});

test("a job may remake its run-time sheet, and tasks found at run time are guarded", async () => {
  const text = `vars: { t: { sheet: t.csv, after: make } }
defaults: { run: x }
jobs:
  make: { outputs: t.csv }
  use: { each: name, outputs: "\${name}" }
`;
  const read = (rows) => expandText(text, { files: { "t.csv": rows }, ended: ["make"] });
  expect((await read("name\na\n")).byName.get("use").count).toBe(1);
  await expect(read("name\na\n.flow\n")).rejects.toThrow(
    "p.yaml:5:31 the output .flow of use[.flow] is part of flow's state",
  );
  await expect(read("name\na\na/b\n")).rejects.toThrow("holds a/b, an output of use[a/b]");
});

test("an output may not hold what a glob has matched", async () => {
  const text = `vars: { fq: { glob: "data/*.fq" } }
jobs: { j: { outputs: data, run: 'wc "$fq"' } }`;
  await expect(expandText(text, { files: FILES })).rejects.toThrow(
    "the output data of j holds data/raw.fq, which a glob matches",
  );
});
