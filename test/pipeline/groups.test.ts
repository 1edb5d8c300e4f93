import { join } from "node:path";
import { expect, test } from "vitest";
import { load } from "../../src/api/load.js";
import { loadSite } from "../../src/pipeline/site.js";
import { headline } from "../../src/system/errors.js";
import { folderWith, refusalOf } from "./helpers.js";

/** The first job is on line 3. */
function loadJobs(...jobs: string[]): ReturnType<typeof load> {
  const text = `defaults: { run: "true" }\njobs:\n${jobs.map((job) => `  ${job}\n`).join("")}`;
  return load(join(folderWith({ "p.yaml": text }), "p.yaml"));
}

const withoutFile = (problem: string): string => problem.replace(/^.*p\.yaml:/, "");

test.each([
  [
    "a job",
    ["a: { group: g }", "b: { needs: a }", "c: { group: g, needs: b }"],
    '5:15 "b" would have to run in the middle of the group "g"',
  ],
  [
    "a chain of jobs",
    ["a: { group: g }", "b: { needs: a }", "c: { needs: b }", "d: { group: g, needs: [a, c] }"],
    '6:15 "c" would have to run in the middle of the group "g"',
  ],
  [
    "another group",
    [
      "a: { group: g }",
      "b: { group: h }",
      "c: { group: g, needs: b }",
      "d: { group: h, needs: a }",
    ],
    '5:15 "b" would have to run in the middle of the group "g"',
  ],
])("%s in the middle of a group is an error at the group's line", async (_, jobs, expected) => {
  expect((await refusalOf(loadJobs(...jobs))).map(withoutFile)).toEqual([expected]);
});

test("a job without a time, in a group where others have one, gets a warning", async () => {
  const { warnings } = await loadJobs(
    "a: { group: g, resources: { time: 1h } }",
    "b: { group: g, needs: a }",
  );
  expect(warnings.map(headline).map(withoutFile)).toEqual([
    '4:15 "b" has no time, so the group "g" asks the scheduler for none',
  ]);
});

test("whole-node needs the cores of a node, and may have its memory", async () => {
  const site = (text: string) => loadSite(undefined, folderWith({ "flow.site.yaml": text }), {});
  expect((await site("whole-node: { cpus: 128, memory: 240G }")).wholeNode).toEqual({
    cpus: 128,
    memoryMb: 240 * 1024,
  });
  expect((await refusalOf(site("whole-node: { memory: 240G }"))).join()).toContain("cpus");
});
