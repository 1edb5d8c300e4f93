// The wrapper while a submit, a user or a site changes things around it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { jobEnvironment } from "../../src/schedulers/shared/environment.js";
import { environmentMark } from "../../src/wrapper/environment.js";
import { BASH, queued } from "../model/queued.js";

const RECORDS = ".flow/p/steps/1/0";
const REPLACING = ".flow/p/replacing";
const inSeconds = (seconds) => `${Math.floor(Date.now() / 1000) + seconds}\n`;
const has = (p, file) => existsSync(join(p.workdir, file));

/** Puts a program of the test's own ahead of the real one, and returns the environment for that. */
function withProgram(p, name, script) {
  mkdirSync(join(p.workdir, "bin"), { recursive: true });
  writeFileSync(join(p.workdir, "bin", name), `#!/bin/bash\n${script}\n`, { mode: 0o755 });
  return { PATH: `${p.workdir}/bin:${process.env.PATH}` };
}

/** Starts a wrapper as a scheduler does, with the index in the environment. */
async function startAsJob(p, job, env) {
  const options = { env: { PATH: process.env.PATH, ...env }, stdio: "ignore" as const };
  const [code] = await once(spawn(BASH, p.latest(job).wrapper, options), "exit");
  return code;
}

test.each([
  ["its own claim", "1.claim", "b"],
  ["its parent's claim", "0.claim", "b"],
])("a wrapper waits while a submit may take back %s", async (_, record, job) => {
  const p = await queued("jobs: { a: { run: 'true' }, b: { needs: a, run: touch ran } }");
  if (record === "1.claim") p.run("a");
  p.write(`${RECORDS}/${record}`, "withdrawn\n");
  p.write(REPLACING, inSeconds(600));
  // The submit is refused during the wrapper's first pause, and the parent then ends well.
  const refusal = `rm -f ${RECORDS}/${record} ${REPLACING}; touch ${RECORDS}/0.done`;
  expect(p.run(job, 1, withProgram(p, "sleep", refusal))).toBe(0);
  expect(has(p, "ran")).toBe(true);
});

test.each([
  ["the submit goes through", 600, `rm ${REPLACING}`],
  ["the submit's deadline has passed", -5, "touch slept"],
])("a withdrawn claim holds once %s", async (_, seconds, meanwhile) => {
  const p = await queued("jobs: { a: { run: touch ran } }");
  p.write(`${RECORDS}/0.claim`, "withdrawn\n");
  p.write(REPLACING, inSeconds(seconds));
  expect(p.run("a", 1, withProgram(p, "sleep", meanwhile))).toBe(1);
  expect([has(p, "ran"), has(p, "slept"), has(p, `${RECORDS}/0.blocked`)]).not.toContain(true);
});

test.each([
  ["is retried if the mark is taken back", `rm ${REPLACING} ${RECORDS}/0.replaced`, "1\n2\n"],
  ["is not retried if the mark stays", `rm ${REPLACING}`, "1\n"],
])("an attempt that a submit marks as replaced %s", async (_, meanwhile, runs) => {
  const p = await queued("jobs: { a: { retry: 1, run: 'echo $FLOW_ATTEMPT >> runs; false' } }");
  p.write(`${RECORDS}/0.replaced`, "");
  p.write(REPLACING, inSeconds(600));
  p.run("a", 1, withProgram(p, "sleep", meanwhile));
  expect(p.read("runs")).toBe(runs);
});

test("a BASH_ENV file reaches the task, and does not upset the wrapper", async () => {
  const p = await queued(`
jobs:
  a: { inputs: strict.sh, outputs: out/x, fail: error, retry: 1, run: 'echo ERROR; greet > out/x' }`);
  p.write(
    "strict.sh",
    `set -Eeuo pipefail; IFS=$'\\n\\t'; shopt -s expand_aliases nocasematch nullglob; TMOUT=1
     trap 'exit 9' ERR; alias read=false; cd() { false; }; greet() { echo hello; }`,
  );
  const env = { PATH: process.env.PATH, BASH_ENV: join(p.workdir, "strict.sh") };
  expect(p.run("a", 1, env)).toBe(0);
  expect([p.read("out/x"), (await p.task("a")).state]).toEqual(["hello\n", "done"]);
});

test("a task whose folder is moved records its result there, and its pack stops", async () => {
  const p = await queued(`
vars: { i: [1, 2] }
jobs: { a: { each: i, pack: 2, outputs: "out\${i}", run: 'mv "$PWD" "$PWD.moved"; touch out$i' } }`);
  const moved = `${p.workdir}.moved`;
  onTestFinished(() => rmSync(moved, { recursive: true }));
  p.run("a");
  mkdirSync(p.workdir);
  const records = readdirSync(join(moved, RECORDS)).filter((name) =>
    /^\d+\.(done|failed)/.test(name),
  );
  expect(records).toEqual(["0.done"]);
});

test("a task whose state was deleted writes nothing into the state that took its place", async () => {
  const other = `echo 'start 1 elsewhere' > ${RECORDS}/0.claim`;
  const run = `rm -r .flow; mkdir -p ${RECORDS}; ${other}`;
  const p = await queued(JSON.stringify({ jobs: { a: { run } } }));
  expect(p.run("a")).toBe(1);
  expect(readdirSync(join(p.workdir, RECORDS))).toEqual(["0.claim"]);
  expect(p.read(`${RECORDS}/0.claim`)).toBe("start 1 elsewhere\n");
});

test("a queued job of a deleted run leaves the new run's attempt alone", async () => {
  const p = await queued("jobs: { a: { run: touch ran } }");
  expect(await startAsJob(p, "a", { SLURM_JOB_NAME: "a.f0000000-1-1" })).toBe(1);
  // PBS gives the element as an argument.
  expect(p.run("a", 1, { PBS_JOBNAME: "a.f0000000-1-1" })).toBe(1);
  expect(has(p, `${RECORDS}/0.claim`)).toBe(false);
  expect(await startAsJob(p, "a", { SLURM_JOB_NAME: p.latest("a").name })).toBe(0);
});

test.each([
  ["1:00", "failed"],
  ["1-00:00:00", "done"],
])("with a stand-in squeue that gives the limit %s, a slow task is %s", async (limit, state) => {
  const p = await queued("jobs: { a: { resources: { time: 1s }, run: sleep 3 } }");
  const env = withProgram(p, "squeue", `echo ${limit}`);
  await startAsJob(p, "a", { ...env, SLURM_JOB_ID: "7" });
  expect(has(p, `${RECORDS}/0.${state}`)).toBe(true);
});

test("a step that Slurm killed for memory is not retried in the same allocation", async () => {
  const p = await queued(`
jobs:
  a:
    retry: 1
    run: |
      echo ran >> runs; cat message; exit 1`);
  p.write("message", "srun: error: node1: task 0: Out Of Memory\n");
  await startAsJob(p, "a", { SLURM_JOB_ID: "7" });
  expect(p.read("runs")).toBe("ran\n");
});

test("a scheduler's prolog has the last word on the environment that the job inherited", async () => {
  vi.stubEnv("OMP_NUM_THREADS", "64");
  vi.stubEnv("KRB5CCNAME", "login");
  vi.stubEnv("LC_ALL", "POSIX");
  onTestFinished(() => void vi.unstubAllEnvs());
  const run = 'echo "$OMP_NUM_THREADS ${KRB5CCNAME-none} $LC_ALL" >> seen';
  const p = await queued(JSON.stringify({ jobs: { a: { run }, b: { run } } }));
  const job = { SLURM_JOB_ID: "7", OMP_NUM_THREADS: "2" };
  const { KRB5CCNAME: _, ...inherited } = jobEnvironment(process.env);
  await startAsJob(p, "a", {
    ...inherited,
    ...environmentMark(jobEnvironment(process.env)),
    ...job,
  });
  // This job inherited nothing, as under --export=NONE.
  await startAsJob(p, "b", { ...job, KRB5CCNAME: "job" });
  expect(p.read("seen")).toBe("2 none POSIX\n64 job POSIX\n");
});

test("a parent's record that shows only once its folder has been touched is found", async () => {
  const p = await queued("jobs: { a: { run: 'true' }, b: { needs: a, run: 'true' } }");
  p.run("a");
  // A test double of an NFS v3 client whose listing of the folder is stale.
  rmSync(join(p.workdir, RECORDS, "0.done"));
  const env = withProgram(p, "touch", `[[ \${!#} == */1/0/ ]] && : > ${RECORDS}/0.done`);
  expect(p.run("b", 1, env)).toBe(0);
  expect(await p.states()).toEqual({ a: "done", b: "done" });
});
