// A compacted history must say all that the steps' own files say. Those files stay, so each test
// asks flow twice: with compacted.jsonl, and without it.
import * as fs from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test } from "vitest";
import { compactedHistory } from "../../src/engine/compaction.js";
import { COMPACTION } from "../../src/store/compact.js";
import { RunHistory } from "../../src/store/history.js";
import { RunPaths } from "../../src/store/paths.js";
import { FlowError } from "../../src/system/errors.js";
import { cancel, clean, history, resubmit, status, submit } from "../model/api.js";
import { dice, seeds } from "../model/dice.js";
import { watchingWrites } from "../model/file-writes.js";
import { project } from "../reruns/project.js";

const DEFAULTS = { ...COMPACTION };
afterEach(() => void Object.assign(COMPACTION, DEFAULTS));

const PIPELINE = `
  vars: { rows: { sheet: rows.csv }, seed: { random: 1 } }
  jobs:
    a:
      each: id
      retry: { times: 1, for: [exit, memory] }
      inputs: ["\${id}.in"]
      outputs: ["\${id}.out"]
      run: 'case $mode in fail) exit 3;; kill) kill -9 $PPID;; esac; echo $version $seed >$id.out'
    b: { each: id, needs: a, pack: 2, run: ":" }
    last: { needs: { job: b, when: always }, run: ": 0" }
`;
const IDS = ["p", "q", "r", "s"];

async function started(rows, pipeline = PIPELINE) {
  const sheet = () => `id,version,mode\n${[...rows].map((row) => `${row}\n`).join("")}`;
  const inputs = Object.fromEntries(IDS.map((id) => [`${id}.in`, ""]));
  const p = await project(pipeline, { "rows.csv": sheet(), ...inputs });
  const paths = new RunPaths(p.workdir, "p");
  return { ...p, paths, rows, saveSheet: () => p.write("rows.csv", sheet()) };
}

/** A run of four steps, with a failure, a retry and a task that ran again. */
async function withHistory() {
  const p = await started(new Map([["p", "0,ok"]]));
  await p.drain();
  for (const row of ["1,fail", "2,ok"]) {
    p.rows.set("q", row);
    p.saveSheet();
    await p.finish();
  }
  await p.finish({ from: ["last"] });
  return p;
}

/** All that a user can learn of a run. */
async function view(target) {
  const { methods, ...report } = await history(target, { methods: true, usage: true });
  const orRefusal = (error) => (error instanceof FlowError ? error.message : Promise.reject(error));
  return {
    report: JSON.parse(JSON.stringify(report)),
    methods: [methods.steps, methods.jobs, await methods.readVariables()],
    submit: { ...(await submit(target, { dryRun: true })) },
    resubmit: await resubmit(target, { dryRun: true }).then((plan) => ({ ...plan }), orRefusal),
  };
}

async function uncompacted(paths, work) {
  if (!fs.existsSync(paths.compacted)) return work();
  fs.renameSync(paths.compacted, `${paths.compacted}.aside`);
  return work().finally(() => fs.renameSync(`${paths.compacted}.aside`, paths.compacted));
}

/** Gives a function that brings the state back to what it is now. */
function backUp({ folder, workdir }) {
  fs.cpSync(folder, join(workdir, "backup"), { recursive: true });
  return () => {
    fs.rmSync(folder, { recursive: true });
    fs.cpSync(join(workdir, "backup"), folder, { recursive: true });
  };
}

const filesOf = ({ folder }) =>
  fs
    .readdirSync(folder, { recursive: true })
    .filter((name) => /^(steps|logs)/.test(name))
    .sort();

test.each(seeds("1-3"))("history %i reads the same with and without compaction", async (seed) => {
  const { chance, pick } = dice(seed);
  COMPACTION.afterSteps = pick([1, 1, 3]);
  COMPACTION.part = { steps: pick([2, 1000]), attempts: 1000 };
  const grouped = PIPELINE.replace("pack: 2", "group: g").replace(
    "retry:",
    "group: g\n      retry:",
  );
  const rows = new Map(IDS.slice(0, 3).map((id) => [id, "0,ok"]));
  const p = await started(rows, seed % 3 === 0 ? grouped : PIPELINE);
  const selector = () => pick(["a", "b", "last", `a[${[...p.rows.keys()][0]}]`]);
  const changeRow = (id, turn) => p.rows.set(id, `${turn},${pick(["ok", "ok", "fail", "kill"])}`);
  for (let turn = 1; turn <= 14; turn++) {
    const edit = pick([
      () => changeRow(pick(IDS), turn),
      () => changeRow("p", turn),
      () => p.rows.size > 2 && p.rows.delete(pick(IDS)),
      () => p.write(`${pick(IDS)}.in`, `${turn}`),
      () => p.edit('run: ": ', `run: ": ${turn}`),
      () => chance(0.3) && fs.rmSync(p.paths.compacted, { force: true }),
    ]);
    const command = pick([
      () => submit(p.target),
      () => submit(p.target),
      () => submit(p.target, { from: [selector()] }),
      () => submit(p.target, { accept: [selector()] }),
      () => submit(p.target, { until: ["a"] }),
      () => resubmit(p.target, { memory: `${turn}G` }),
      () => cancel(p.target, { selectors: chance(0.5) ? [selector()] : [] }),
      () => (chance(0.3) ? clean(p.target) : submit(p.target)),
    ]);
    edit();
    p.saveSheet();
    const expected = await uncompacted(p.paths, () => view(p.target));
    expect(await view(p.target), `turn ${turn}`).toEqual(expected);
    await command().catch((error) => expect(error).toBeInstanceOf(FlowError));
    if (chance(0.7)) await p.drain();
  }
  await p.finish();
  expect(new RunHistory(p.paths).steps.some(({ isCompacted }) => isCompacted)).toBe(true);

  const restore = backUp(p.paths);
  const cleaned = async () => [await clean(p.target), filesOf(p.paths), await view(p.target)];
  // The compaction that ends a clean would remove files that the other clean leaves.
  COMPACTION.afterSteps = Infinity;
  const withCompaction = await cleaned();
  restore();
  fs.rmSync(p.paths.compacted);
  expect(withCompaction).toEqual(await cleaned());
});

test("a task that runs again and again keeps five logs, and the history stops growing", async () => {
  COMPACTION.afterSteps = 1;
  const p = await project("vars: { i: [1, 2] }\njobs: { a: { each: i, pack: 2, run: ':' } }");
  const paths = new RunPaths(p.workdir, "p");
  await p.drain();
  for (let n = 0; n < 11; n++) await p.finish({ from: ["a"] });
  const { tasks } = await history(p.target);
  expect(tasks[0].attempts.map(({ attempt }) => attempt)).toEqual([8, 9, 10, 11, 12]);
  expect(new RunHistory(paths).arrays.map(({ step }) => step.number)).toEqual([
    7, 8, 9, 10, 11, 12,
  ]);
  expect(filesOf(paths).filter((name) => /\.sh$|(rows|pack)\./.test(name))).toEqual(
    [11, 12].flatMap((step) =>
      ["0/pack.0", "0/rows.0", "environment.sh", "pack.sh", "wrapper.sh"].map(
        (name) => `steps/${step}/${name}`,
      ),
    ),
  );
});

test("of an array whose other tasks have run again, only the rest is kept", async () => {
  COMPACTION.afterSteps = 1;
  const p = await project(
    `
    vars: { rows: { sheet: rows.csv } }
    jobs: { a: { each: id, run: ": $v" } }`,
    { "rows.csv": "id,v\np,0\nq,0\nr,1\ns,2\nt,0\nu,0\n" },
  );
  const paths = new RunPaths(p.workdir, "p");
  await p.drain();
  for (let n = 0; n < 7; n++) await p.finish({ from: ["a[p]", "a[q]", "a[t]", "a[u]"] });
  expect(new RunHistory(paths).arrays[0]).toMatchObject({ keptIndexes: [2, 3], count: 6 });
  p.write("rows.csv", "id,v\np,0\nq,0\nr,1\ns,3\nt,0\nu,0\n");
  expect(await p.wouldRun()).toEqual(["a[s]: $v changed"]);
  expect(await view(p.target)).toEqual(await uncompacted(paths, () => view(p.target)));
});

test("the stamps of a long list go with the last claim that has them", async () => {
  const files = Object.fromEntries(Array.from({ length: 101 }, (_, n) => [`data/${n}`, ""]));
  const p = await project("jobs: { a: { inputs: [data], run: ':' } }", files);
  await p.drain();
  COMPACTION.afterSteps = 1;
  for (let n = 0; n < 7; n++) {
    p.write("data/0", `${n}`);
    await p.finish();
  }
  expect(await p.finish()).toEqual([]);
  expect(fs.readdirSync(join(p.workdir, ".flow/p/stamps"))).toHaveLength(5);
  expect(await p.wouldRun()).toEqual([]);
});

test("a kill at any write of a compaction loses nothing, and the next one finishes it", async () => {
  const p = await withHistory();
  const expected = await view(p.target);
  const restore = backUp(p.paths);
  COMPACTION.afterSteps = 1;
  COMPACTION.part = { steps: 2, attempts: 1000 };
  await compactedHistory(p.paths, {});
  const outcome = () => [filesOf(p.paths), fs.readFileSync(p.paths.compacted, "utf8")];
  const finished = outcome();
  let writes = 0;
  for (let wasKilled = true; wasKilled; writes++) {
    restore();
    let left = writes;
    function die(name, path) {
      if (left === 0 && name === "writeFileSync" && !fs.existsSync(path))
        fs.writeFileSync(path, "");
      if (left-- <= 0) throw new Error("killed");
    }
    const compacting = watchingWrites(die, () => compactedHistory(p.paths, {}));
    wasKilled = await compacting.then(
      () => false,
      (error) => error.message === "killed" || Promise.reject(error),
    );
    expect(await view(p.target), `write ${writes}`).toEqual(expected);
    await compactedHistory(p.paths, {});
    expect(outcome(), `write ${writes}`).toEqual(finished);
  }
  expect(writes).toBeGreaterThan(15);
});

test("a compacted file that is damaged is not used, and the next submit writes it anew", async () => {
  COMPACTION.afterSteps = 1;
  const p = await withHistory();
  await submit(p.target);
  const expected = await view(p.target);
  const text = fs.readFileSync(p.paths.compacted, "utf8");
  for (const damaged of ["", text.slice(0, -9), text.replace("a[q]", "a[p]"), "\0".repeat(99)]) {
    fs.writeFileSync(p.paths.compacted, damaged);
    expect(await view(p.target)).toEqual(expected);
    expect((await submit(p.target)).tasks).toEqual([]);
    expect(new RunHistory(p.paths).compactedUpTo).toBe(4);
  }
  // With the file gone, damage to a compacted step's own files is an error again.
  fs.rmSync(p.paths.compacted);
  fs.rmSync(p.paths.step(1, "plan.jsonl"));
  await expect(status(p.target)).rejects.toThrow(`${p.paths.step(1, "plan.jsonl")} is damaged`);
});

test("a step whose folder the user deletes is forgotten, although it was compacted", async () => {
  COMPACTION.afterSteps = 1;
  const p = await withHistory();
  COMPACTION.afterSteps = Infinity;
  fs.rmSync(p.paths.step(1), { recursive: true });
  expect(await p.finish({ overwrite: true })).toEqual(["a[p]", "b[p]", "last"]);
  expect(fs.existsSync(p.paths.compacted)).toBe(false);
});

test("a submit goes on if the history cannot be compacted", async () => {
  const p = await withHistory();
  COMPACTION.afterSteps = 1;
  const notes = [];
  function refuse(name, path) {
    if (name !== "writeFileSync" || !path.includes("compacted")) return;
    throw Object.assign(new Error("over quota"), { code: "EDQUOT" });
  }
  const options = { from: ["last"], onEvent: ({ message }) => message && notes.push(message) };
  const { tasks } = await watchingWrites(refuse, () => submit(p.target, options));
  expect(tasks.map(({ id }) => id)).toEqual(["last"]);
  expect(notes).toContain("could not compact the run's history: over quota");
});

test("a job of a compacted step that turns up in the queue is still cancelled", async () => {
  COMPACTION.afterSteps = 1;
  const p = await withHistory();
  const [element] = p.double.jobs[0].elements;
  element.state = "pending";
  await submit(p.target);
  expect(element.cause).toBe("cancelled");
});

test("a stored run of format 1 reads the same once it is compacted", async () => {
  const { workdir } = await project("jobs: { a: { run: ':' } }");
  const fixture = new URL("../fixtures/state-1", import.meta.url).pathname;
  const paths = new RunPaths(workdir, "stored");
  const target = { file: join(workdir, "stored.yaml") };
  fs.cpSync(fixture, workdir, { recursive: true });
  fs.cpSync(join(fixture, "state"), paths.folder, { recursive: true });
  for (const input of ["a.fq", "b.fq"]) fs.utimesSync(join(workdir, input), 1.7e9, 1.7e9);
  const expected = await view(target);
  COMPACTION.afterSteps = 1;
  expect((await compactedHistory(paths, {})).steps[0].isCompacted).toBe(true);
  expect(JSON.parse(fs.readFileSync(paths.run, "utf8")).format).toBe(3);
  expect(await view(target)).toEqual(expected);
});
