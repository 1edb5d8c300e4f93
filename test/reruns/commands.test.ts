// What the commands do where carrying on would give a stale or mixed result.
import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { followUp as realFollowUp } from "../../src/api/follow-up.js";
import { status as realStatus } from "../../src/api/status.js";
import { submit as realSubmit } from "../../src/api/submit.js";
import { RunPaths } from "../../src/store/paths.js";
import { followUp, resubmit, schedulers, status, submit, wait } from "../model/api.js";
import { SchedulerDouble } from "../model/scheduler-double.js";
import { finished, project } from "./project.js";

const CHAIN = `
vars: { depth: 30 }
jobs:
  a: { inputs: [in], outputs: [mid], run: cp in mid }
  b: { needs: a, outputs: [out], run: 'test -d ok; echo $(< mid) $depth > out' }
  apart: { inputs: [in], run: "true" }
`;
const READY = { in: "old", "ok/.keep": "" };
const idsOf = ({ tasks }) => tasks.map(({ id }) => id);

test("wait fails for an outdated task, unless the last submit left it out", async () => {
  const p = await finished(CHAIN, READY);
  expect((await wait(p.target)).succeeded).toBe(true);
  p.write("in", "new");
  expect((await wait(p.target)).succeeded).toBe(false);
  await p.finish({ until: ["a"] });
  expect(await wait(p.target)).toMatchObject({ succeeded: true, status: { state: "outdated" } });
});

test("resubmit runs the outdated tasks that a failed one builds on, and no others", async () => {
  const p = await finished(CHAIN, { in: "old" });
  p.write("in", "new");
  p.write("ok/.keep", "");
  expect(idsOf(await resubmit(p.target))).toEqual(["a", "b"]);
  await p.drain();
  expect(p.read("out")).toBe("new 30\n");
});

test("resubmit runs an outdated producer of the job that failed", async () => {
  const p = await finished(
    `vars: { n: { lines: list, after: a } }
jobs:
  a: { inputs: [in], outputs: [list], run: cp in list }
  b: { each: n, run: test $n = good }`,
    { in: "bad\n" },
  );
  p.write("in", "good\n");
  expect(idsOf(await resubmit(p.target))).toEqual(["a"]);
  await p.drain();
  expect(await p.states()).toEqual({ a: "done", "b[good]": "done" });
});

test("a task that used a value of resubmit --set is outdated until it is accepted", async () => {
  const p = await finished(CHAIN, { in: "old" });
  p.write("ok/.keep", "");
  await resubmit(p.target, { set: { depth: "5" } });
  await p.drain();
  expect(await p.wouldRun()).toEqual(["b: $depth changed: it ran with resubmit --set depth"]);
  expect(await p.wouldRun({ set: { depth: "5" } })).toEqual([]);
  await p.finish({ accept: ["b"] });
  expect(await p.wouldRun()).toEqual([]);
});

test("a remembered --set may not hide an edit of its variable", async () => {
  const p = await finished(CHAIN, READY, { set: { depth: "2" } });
  p.edit("vars: { depth", "vars: { unrelated: 1, depth");
  expect(await p.wouldRun()).toEqual([]);
  p.edit("30", "50");
  const refusal = '"depth" has been edited, and --set depth=2 of an earlier submit would hide that';
  await expect(submit(p.target)).rejects.toThrow(refusal);
  await expect(resubmit(p.target)).rejects.toThrow(refusal);
  expect(await p.wouldRun({ unset: ["depth"] })).toEqual(["b: $depth changed"]);
  await p.finish({ set: { depth: "2" } });
  expect(await p.wouldRun()).toEqual([]);
  p.edit("50", "2");
  expect(await p.wouldRun()).toEqual([]);
});

function folder(): string {
  const path = mkdtempSync(join(tmpdir(), "flow-commands-"));
  onTestFinished(() => rmSync(path, { recursive: true }));
  new SchedulerDouble({ maxArray: 10, maxDependencies: 10, cap: Infinity });
  return path;
}

const finding = (name) => ({ ...schedulers, detect: async () => name });

test.each([
  [{ resources: { queue: "gpu" } }, "queue"],
  [{ resources: { account: "lab" } }, "account"],
  [{ resources: { nodes: 2 } }, "nodes"],
  [{ slurm: ["--exclusive"] }, "slurm"],
])("a job with %j does not run here only because no scheduler was found", async (keys, key) => {
  const definition = { name: "p", jobs: { a: { run: "true", ...keys } } };
  const target = { workdir: folder(), definition };
  await expect(realSubmit(target, {}, finding("local"))).rejects.toThrow(
    `no scheduler was found, and the "${key}" of "a" is meant for one`,
  );
  const told = await realSubmit(target, { scheduler: "local" }, finding("local"));
  expect(idsOf(told)).toEqual(["a"]);
});

test.each([
  [undefined, "sge"],
  ["local", "local"],
])("after --scheduler %s on a machine with none, the next submit uses %s", async (given, next) => {
  const job = { run: "true", resources: { cpus: 2 } };
  const target = { workdir: folder(), definition: { name: "p", jobs: { a: job } } };
  await realSubmit(target, { scheduler: given, accept: ["a"] }, finding("local"));
  await realSubmit(target, {}, finding("sge"));
  expect((await status(target)).scheduler).toBe(next);
});

/** Two releases of a pipeline, and a project in which the first counts as done. */
async function releases(first: string) {
  const root = folder();
  for (const release of ["v1", "v2"]) {
    mkdirSync(join(root, release));
    writeFileSync(join(root, release, "tool.sh"), "true\n");
    const jobs = `jobs: { same: { run: . "$FLOW_PIPELINE_DIR/tool.sh" }, other: { run: echo ${release} } }`;
    for (const name of ["p", "renamed"]) writeFileSync(join(root, release, `${name}.yaml`), jobs);
  }
  symlinkSync("v1", join(root, "current"));
  const workdir = join(root, "project");
  mkdirSync(workdir);
  const at = (file) => ({ file: join(root, file), workdir });
  await submit(at(first), { accept: ["same", "other"] });
  return { root, at };
}

test.each(["v2/p.yaml", "v2/renamed.yaml"])("--adopt goes on under %s", async (file) => {
  const { at } = await releases("v1/p.yaml");
  await expect(submit(at("v2/p.yaml"))).rejects.toMatchObject({
    problems: [{ hint: expect.stringContaining("--adopt") }],
  });
  await expect(submit(at(file), { adopt: true, from: ["none"] })).rejects.toThrow("none");
  expect(idsOf(await submit(at("v1/p.yaml")))).toEqual([]);

  expect(idsOf(await submit(at(file), { adopt: true }))).toEqual(["other"]);
  expect(await submit(at(file))).toMatchObject({ pipeline: "p", tasks: [] });
  await expect(submit(at("v1/p.yaml"))).rejects.toThrow("belongs to");
});

test("a path that is typed as before needs no --adopt when its link has moved", async () => {
  const { root, at } = await releases("current/p.yaml");
  await submit({ workdir: at("").workdir });
  rmSync(join(root, "current"));
  symlinkSync("v2", join(root, "current"));
  expect(idsOf(await submit(at("current/p.yaml")))).toEqual(["other"]);
});

test("the refusal of a renamed pipeline file names its run, and --adopt", async () => {
  const workdir = folder();
  const [before, after] = ["p.yaml", "rna.yaml"].map((name) => join(workdir, name));
  writeFileSync(before, "jobs: { a: { outputs: o, run: touch o } }");
  writeFileSync(join(workdir, "o"), "");
  await submit({ file: before }, { acceptExisting: true });
  renameSync(before, after);
  await expect(submit({ file: after })).rejects.toMatchObject({
    problems: [{ hint: expect.stringMatching(/was p\.yaml.*flow submit .*--name p --adopt$/) }],
  });
  expect(idsOf(await submit({ file: after, name: "p" }, { adopt: true }))).toEqual([]);
});

test("--adopt does not start a run where there is none to go on with", async () => {
  const { at } = await releases("v1/p.yaml");
  await expect(submit({ file: at("v2/p.yaml").file }, { adopt: true })).rejects.toThrow("no run");
});

test("a follow-up job that is refused stops that branch, and status says why", async () => {
  const p = await finished(
    `vars: { n: { lines: list, after: split } }
jobs:
  split: { outputs: [list], run: seq 2 > list }
  work: { each: n, outputs: { o: "\${n}.out" }, run: echo made > "$o" }
  after: { each: n, needs: work, run: "true" }`,
    { "2.out": "mine" },
  );
  const { succeeded, status: shown } = await wait(p.target);
  const done = shown.tasks.filter(({ state }) => state === "done").map(({ id }) => id);
  expect([succeeded, done, p.read("2.out")]).toEqual([
    false,
    ["split", "work[1]", "after[1]"],
    "mine",
  ]);
  const { message } = await submit(p.target).catch((error) => error);
  expect(shown.notes.map((note) => note.split("\n"))).toEqual([
    [
      `a follow-up job stopped a branch: ${message}`,
      expect.stringContaining("flow submit --accept 'work[2]'"),
      expect.stringContaining("flow submit --overwrite"),
    ],
  ]);

  expect(await p.finish({ overwrite: true })).toEqual(["work[2]", "after[2]"]);
  expect(await status(p.target)).toMatchObject({ state: "done" });
  expect(await p.notes()).not.toContain(shown.notes[0]);
});

test.each([
  [{ dependencyFailed: true }, "blocked", /^the scheduler cancelled it, since a parent's job/],
  [{}, "cancelled", /^it left the queue without starting/],
])(
  "a child that left the queue with %j, after its parent was done, is %s",
  async (cause, state, why) => {
    const p = await project("jobs: { a: { run: 'true' }, b: { needs: a, run: 'true' } }");
    p.run("a");
    p.latest("b").elements[0].state = "ended";
    const accounting = async (ended) => ended.map(() => cause);
    const open = async (...given) => ({ ...(await schedulers.open(...given)), accounting });
    const { tasks } = await realStatus(p.target, {}, { ...schedulers, open });
    expect(tasks[1]).toMatchObject({ state, detail: expect.stringMatching(why) });
    const again = await realFollowUp(
      new RunPaths(p.workdir, "p"),
      undefined,
      {},
      { ...schedulers, open },
    );
    expect(idsOf(again)).toEqual(state === "blocked" ? ["b"] : []);
  },
);

test("a task that is outdated only for the sake of one that was left out does not fail a wait", async () => {
  const p = await finished(`
jobs:
  a: { outputs: [mid], temp: [mid], run: touch mid }
  b: { needs: a, run: "true" }
  # more`);
  p.edit("# more", "c: { needs: a, run: 'true' }");
  await p.finish({ until: ["b"] });
  expect((await wait(p.target)).succeeded).toBe(true);
});

test("a child that only needs a task runs again when its edited output is accepted", async () => {
  const p = await finished(CHAIN.replace("$(< mid)", '$(< "$(echo m)id")'), READY);
  p.write("mid", "edited");
  expect(await p.finish({ accept: ["a"] })).toEqual(["b"]);
  expect([p.read("out"), await p.wouldRun()]).toEqual(["edited 30\n", []]);
});

test("the refusal of a task that was done outlasts the next follow-up job", async () => {
  const p = await finished(`vars: { n: { lines: list, after: split } }
jobs:
  split: { outputs: [list], run: seq 1 > list }
  work: { each: n, outputs: { o: "\${n}.out" }, run: echo made > "$o" }`);
  p.write("1.out", "edited");
  await p.finish({ from: ["split"] });
  await followUp(new RunPaths(p.workdir, "p"), undefined);
  expect(await p.notes()).toEqual([expect.stringContaining("1.out has changed since work[1]")]);
  await p.finish({ accept: ["work[1]"] });
  expect(await status(p.target)).toMatchObject({ state: "done", notes: [] });
});

test("status shows the refusal that a submit would give", async () => {
  const p = await finished(
    `vars:
  reads: { sheet: reads.csv }
  design: { sheet: design.csv, join: sample }
jobs: { merge: { each: sample, run: echo $group } }`,
    { "reads.csv": "sample\nA\nC\n", "design.csv": "sample,group\nA,x\nC,y\n" },
  );
  p.write("design.csv", "sample,group\nA,x\nC,z\n");
  expect(await p.notes()).toEqual([]);
  p.write("design.csv", "sample,group\nA,x\n");
  const { message } = await submit(p.target).catch((error) => error);
  const [note] = await p.notes();
  expect(note.split("\n")[0]).toBe(`a submit would be refused: ${message}`);
});
