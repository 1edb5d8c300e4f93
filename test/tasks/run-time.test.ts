import { expect, test } from "vitest";
import { FingerprintDiff } from "../../src/tasks/fingerprint.js";
import { expandText } from "./expanding.js";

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
    return new FingerprintDiff({ ...recipe, constants }, recipe).change("", "");
  };
  expect(change("other", { dir: "x" })).toBeUndefined();
  expect(change("other", { gone: "x" })).toBe("$gone changed");
  expect(change("use", { dir: "y" })).toBe("$dir changed");
});
