import { describe, expect, test } from "vitest";
import { FingerprintDiff } from "../../src/tasks/fingerprint.js";
import { refusalOf } from "../pipeline/helpers.js";
import { expandText, waitsIn } from "./expanding.js";

const JOBS = {
  make: "{ run: ./make.sh }",
  other: "{ run: 'dir=mine; echo $dir' }",
  below: "{ needs: other, run: 'dir=mine; echo $dir' }",
  use: "{ needs: make, run: 'echo $dir' }",
};
const pipelineOf = (order) =>
  `vars: { t: { sheet: t.csv, after: make } }\njobs:\n${order.map((name) => `  ${name}: ${JOBS[name]}\n`).join("")}`;
const READ = { files: { "t.csv": "sample,dir\nS1,x\nS2,x\n" }, ended: ["make"] };

test.each([
  ["make", "other", "below", "use"],
  ["other", "below", "use", "make"],
])("a run-time column reaches only the jobs below its maker: %s first", async (...order) => {
  const before = await expandText(pipelineOf(order));
  const after = await expandText(pipelineOf(order), READ);
  expect(before.deferred.map(({ name }) => name)).toEqual(["use"]);
  expect(before.jobGraph.children("make")).toEqual(["use"]);
  expect(after.byName.get("use").exported).toEqual(["dir"]);
  for (const name of ["other", "below"]) {
    expect(after.byName.get(name).fingerprint.recipe).toEqual(
      before.byName.get(name).fingerprint.recipe,
    );
  }
});

test("an attempt that an earlier release gave such a column is not outdated", async () => {
  const tasks = await expandText(pipelineOf(["make", "other", "use"]), READ);
  const change = (name, constants) => {
    const { recipe } = tasks.byName.get(name).fingerprint;
    return new FingerprintDiff({ ...recipe, constants }, recipe, true).change("", "");
  };
  expect(change("other", { dir: "x" })).toBeUndefined();
  expect(change("other", { gone: "x" })).toBe("$gone changed");
  expect(change("use", { dir: "y" })).toBe("$dir changed");
});

describe("a source that names a job's output", () => {
  const pipeline = (source) => `vars:
  sample: [S1, S2]
  part: { ${source} }
jobs:
  split:
    each: sample
    outputs: { folder: "out(*)/\${sample}", list: "\${folder}/list", both: ["\${list}.1", "\${list}.2"] }
    run: x
  use: { each: [sample, part], run: x }
`;
  const files = {
    "out(*)/S1/list": "part\n",
    "out(*)/S2/list": "part\nb\n",
    "out(*)/S2/x.txt": "",
    "out(other)/S2/y.txt": "",
  };

  test.each([
    ['lines: "${split.list}"', ["use[S1,part]", "use[S2,part]", "use[S2,b]"]],
    ['lines: "${split.list}", after: split', ["use[S1,part]", "use[S2,part]", "use[S2,b]"]],
    ['sheet: "${split.folder}/list", optional: true', ["use[S2,b]"]],
    ['glob: "${split.folder}/*.txt", optional: true', ["use[S2,out(*)/S2/x.txt]"]],
  ])("%s is read after that job, for each of its tasks", async (source, ids) => {
    const before = await expandText(pipeline(source));
    expect(before.deferred.map(({ name }) => name)).toEqual(["use"]);
    const waits = waitsIn(await expandText(pipeline(source), { files, ended: ["split"] }));
    expect(Object.keys(waits)).toEqual(["split[S1]", "split[S2]", ...ids]);
    expect(waits[ids.at(-1)!]).toEqual(["split[S2]"]);
  });

  test.each([
    ['lines: "${spilt.list}"', 'no job named "spilt"; did you mean "split"?'],
    ['lines: "${split.lsit}"', 'job "split" has no output named "lsit"; did you mean "list"?'],
    ['lines: "${split.both}"', 'the output "both" of "split" is not one path'],
    ['lines: "x/${split.list}"', "and the start of a sheet, lines or glob"],
    ['lines: "${split.list}", after: use', 'this is read after "split", whose output it names'],
    ['sheet: "${split.list}", join: sample, unmatched: drop', "drop does not go with after"],
  ])("%s is refused", async (source, message) => {
    const problems = await refusalOf(expandText(pipeline(source)));
    expect(problems).toEqual([expect.stringContaining(message)]);
    expect(problems[0]).toMatch(/^p.yaml:3:/);
  });
});
