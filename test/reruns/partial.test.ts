// Commands that run only part of a pipeline, and what becomes of the rest.
import { expect, test } from "vitest";
import { resubmit, status, submit, wait } from "../model/api.js";
import { finished, PAUSE, project } from "./project.js";

const LANES = `
vars:
  rows: [{ sample: S1, lane: L1 }, { sample: S1, lane: L2 }, { sample: S2, lane: L1 }]
defaults: { run: "true" }
jobs:
  index: {}
  other: {}
  align: { each: [sample, lane], needs: index }
  merge: { each: sample, needs: align }
  joint: { needs: merge }
  annotate: { each: sample, needs: joint }
`;

const ids = async (p, options) => (await p.wouldRun(options)).map((line) => line.split(":")[0]);
const unrun = async (text) => finished(text, {}, { until: ["other"] });

test("--only runs the rows' tasks and what they need, and no gather over other rows", async () => {
  const p = await unrun(LANES);
  expect(await ids(p, { only: ["lane=L1"] })).toEqual([
    "index",
    "align[S1,L1]",
    "align[S2,L1]",
    "merge[S2]",
  ]);
  expect(await ids(p, { only: ["sample=S1", "lane=L2"] })).toEqual(["index", "align[S1,L2]"]);
  expect(await p.finish({ only: ["sample=S1"] })).toEqual([
    "index",
    "align[S1,L1]",
    "align[S1,L2]",
    "merge[S1]",
  ]);
  expect((await wait(p.target)).succeeded).toBe(true);
  expect(await p.finish()).toEqual([
    "align[S2,L1]",
    "merge[S2]",
    "joint",
    "annotate[S1]",
    "annotate[S2]",
  ]);
});

test.each([
  ["sample", "--only sample: write it as NAME=VALUE"],
  ["sampel=S1", `no job's tasks differ by "sampel"; did you mean "sample"?`],
  ["sample=S3", 'no row has sample "S3"'],
])("--only %s is refused", async (only, message) => {
  const p = await unrun(LANES);
  await expect(submit(p.target, { only: [only] })).rejects.toThrow(message);
});

test("--until takes a selector, and runs only what those tasks need", async () => {
  const p = await unrun(LANES);
  expect(await ids(p, { until: ["merge:sample=S2"] })).toEqual([
    "index",
    "align[S2,L1]",
    "merge[S2]",
  ]);
});

const SCATTER = `
vars: { sample: [S1, S2], contig: { lines: contigs.txt, after: list } }
defaults: { run: "true" }
jobs:
  list: { run: "printf 'c1\\\\nc2\\\\n' > contigs.txt" }
  call: { each: [sample, contig] }
  gather: { each: sample, needs: call }
  joint: { needs: gather }
`;

test.each([{ only: ["sample=S1"] }, { until: ["gather[S1]"] }])(
  "a follow-up job keeps to %j when it expands a job, and the next submit does the rest",
  async (options) => {
    const p = await finished(SCATTER, {}, options);
    const done = Object.entries(await p.states()).filter(([, state]) => state === "done");
    expect(done.map(([id]) => id)).toEqual(["list", "call[S1,c1]", "call[S1,c2]", "gather[S1]"]);
    expect(await p.notes()).toEqual([]);
    expect(await p.finish()).toEqual(["call[S2,c1]", "call[S2,c2]", "gather[S2]", "joint"]);
  },
);

test("--only does not narrow what an earlier submit has asked a follow-up job for", async () => {
  const p = await project(SCATTER);
  await submit(p.target, { only: ["sample=S1"] });
  p.run("list");
  await p.finish({ only: ["sample=S1"] });
  expect((await status(p.target)).counts).toEqual({ done: 8 });
});

const CHAIN = `jobs:
  a: { run: echo 1 > a }
  b: { needs: a, run: cp a b }
  c: { needs: { job: b, when: always }, run: touch c }`;

test("queued descendants that --until leaves out do not run on the replaced parent", async () => {
  const p = await project(CHAIN);
  p.run("a");
  p.edit("echo 1 > a", "echo half > a; exit 1");
  await p.finish({ until: ["a"] });
  expect(await p.states()).toEqual({ a: "failed", b: "new", c: "new" });
  expect([p.has("b"), p.has("c"), await p.notes()]).toEqual([false, false, []]);
});

test("nor do those that an edit has taken out of the pipeline", async () => {
  const p = await project(CHAIN);
  p.run("a");
  p.edit(CHAIN, "jobs: { a: { run: echo 2 > a } }");
  await p.finish();
  expect([p.has("b"), p.has("c")]).toEqual([false, false]);
});

test("nor do the tasks of a fan-out, when its producer runs again and fails", async () => {
  const p = await project(`
    vars: { part: { glob: "parts/*", after: split } }
    jobs:
      split: { run: mkdir -p parts; touch parts/1 parts/2 }
      count: { each: part, run: touch counted }
      gather: { needs: count, run: touch gathered }`);
  p.run("split");
  await submit(p.target);
  expect(p.latest("count").size).toBe(2);
  p.edit("touch parts/1 parts/2", "exit 1");
  await p.finish();
  expect([p.has("counted"), p.has("gathered")]).toEqual([false, false]);
});

test("a running task whose input has changed is replaced, and its successor waits", async () => {
  const p = await project(`jobs: { a: { inputs: [in], run: '${PAUSE}' } }`, { in: "1" });
  const [element] = p.double.startable;
  await p.double.start(element);
  p.write("in", "22");
  expect((await submit(p.target)).tasks).toHaveLength(1);
  expect(p.double.startable).toEqual([]);
  await p.double.finish(element, 0);
  expect(p.double.startable).toHaveLength(1);
});

test("--skip-failed leaves a failure alone until its input or script changes", async () => {
  const p = await finished(
    `vars: { s: [A, B] }
jobs:
  a: { each: s, inputs: ["\${s}.txt"], run: 'grep -q good "$s.txt"' }
  b: { each: s, needs: a, run: "true" }
  all: { needs: b, run: "true" }`,
    { "A.txt": "good", "B.txt": "bad", "C.txt": "good" },
  );
  const skipFailed = true;
  expect(await p.wouldRun({ skipFailed })).toEqual([]);
  p.edit("[A, B]", "[A, B, C]");
  expect(await p.finish({ skipFailed })).toEqual(["a[C]", "b[C]"]);
  p.write("B.txt", "good");
  expect(await p.finish({ skipFailed })).toEqual(["a[B]", "b[B]", "all"]);
});

const REF = `
vars: { ref: old }
jobs:
  a: { fresh: true, outputs: [a.out], run: 'echo "$ref" > a.out' }
  b: { needs: a, run: 'test -e ok; echo "$ref"; cat a.out' }`;

test("resubmit makes a deleted file again for the task that reads it", async () => {
  const p = await finished(REF);
  p.remove("a.out");
  expect((await resubmit(p.target)).tasks.map(({ id }) => id)).toEqual(["a", "b"]);
});

test("a job with no tasks is shown as skipped", async () => {
  const p = await finished(`vars: { trim: "no" }
jobs: { a: { only: { trim: "yes" }, run: "true" }, b: { needs: a, run: "true" } }`);
  const { jobs } = await status(p.target);
  expect(jobs.map(({ state, skipped }) => [state, skipped])).toEqual([
    ["done", true],
    ["done", undefined],
  ]);
});
