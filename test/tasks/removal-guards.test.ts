import { symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { InputError } from "../../src/system/errors.js";
import { expandText } from "./expanding.js";

const FILES = {
  "meta/s.csv": "sample,sub,up\nS1,,../data\n",
  "data/raw.fq": "",
  "scripts/step.sh": "",
  "build/tool.sh": "",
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

/** The errors of a job `j` with these keys, under `fresh: true`. */
async function errorsOf(keys, others = "", options = {}) {
  const text = `vars: { t: { sheet: meta/s.csv }, dot: ".", out: ../results }
defaults: { fresh: true, run: x }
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
  ["outputs: scripts, run: scripts/step.sh", 'holds the script scripts/step.sh, which "j" calls'],
  ["outputs: scripts, run: bash scripts/step.sh a", "holds the script scripts/step.sh"],
  ["outputs: scripts, run: x; $FLOW_PIPELINE_DIR/scripts/step.sh", "holds the script"],
  ["fresh: false, outputs: a, temp: b", "is not one of its outputs"],
  ["fresh: false, outputs: a, temp: a/part", "is not one of its outputs"],
  ["fresh: false, inputs: a, outputs: a, temp: a", "temp cannot remove a for j: it is its input"],
  ["fresh: false, outputs: meta, temp: meta", "holds meta/s.csv"],
])("%s is refused: it %s", async (keys, why) => {
  expect(await errorsOf(keys)).toEqual([expect.stringContaining(why)]);
});

test.each([
  ["outputs: out", "k: { outputs: out/k }", "holds out/k, an output of k"],
  ["outputs: data", "k: { outputs: to-data/k, fresh: false }", "holds to-data/k, an output of k"],
  ["outputs: to-data/k", "k: { outputs: data/k, fresh: false }", "is data/k, an output of k"],
  ["outputs: data, needs: k", "k: { inputs: data/raw.fq }", "holds data/raw.fq, an input of k"],
  ["outputs: out", "k: { keep: out/state }", "holds out/state, which is kept by k"],
  ["outputs: scripts", "k: { run: ./scripts/step.sh }", 'which "k" calls'],
])("%s beside %s is refused", async (keys, other, why) => {
  expect(await errorsOf(keys, other)).toEqual([expect.stringContaining(why)]);
});

test.each([
  ["outputs: ., fresh: false"],
  ["outputs: ., fresh: null"],
  ["outputs: [out, out/inside]"],
  ["outputs: [here, loop/x]"],
  ["inputs: data/raw.fq, outputs: [to-raw, to-data]"],
  ["inputs: data, outputs: data/index"],
  ["inputs: a, outputs: a, keep: a"],
  ["inputs: data/raw.fq, outputs: data, keep: data/raw.fq"],
  ['outputs: ["${sub}", "x${sub}.txt", "${dot}/a", "${out}/${sample}"]'],
  ["outputs: build, run: make && build/tool.sh"],
  ["outputs: build", "k: { needs: j, run: build/tool.sh }"],
  ["outputs: data/raw.fq", "k: { needs: j, inputs: data/raw.fq, outputs: to-raw }"],
  ["outputs: out/j", "k: { outputs: out, fresh: false }"],
  ["outputs: ./a/, temp: a"],
  ["outputs: build, setup: make, run: build/tool.sh"],
  ["outputs: data, run: x > $FLOW_PIPELINE_DIR/data/raw.fq"],
  ["outputs: data", "k: { needs: j }\n  l: { needs: k, inputs: data/raw.fq }"],
])("%s is allowed", async (keys, other = "") => {
  expect(await errorsOf(keys, other)).toEqual([]);
});

test("a job may remake its run-time sheet, and tasks found at run time are guarded", async () => {
  const text = `vars: { t: { sheet: t.csv, after: make } }
defaults: { fresh: true, run: x }
jobs:
  make: { outputs: t.csv }
  use: { each: name, outputs: "\${name}" }
`;
  const read = (rows) => expandText(text, { files: { "t.csv": rows }, ended: ["make"] });
  expect((await read("name\na\n")).byName.get("use").count).toBe(1);
  await expect(read("name\na\n.flow\n")).rejects.toThrow(
    "p.yaml:5:31 fresh cannot remove .flow for use[.flow]: it is part of flow's state",
  );
  await expect(read("name\na\na/b\n")).rejects.toThrow("it holds a/b, an output of use[a/b]");
});
