// Kills for memory, on made-up cgroup files in the forms that the kernel documents.
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { queued } from "../model/queued.js";

const V1 = "/slurm/uid_1000/job_7/step_batch/task_0";
const SCOPE = "/system.slice/slurmstepd.scope";
const PBS = "/pbs_jobs.service/jobid/7[2].head";
const LSF = "/lsf/main/job.7.4711.1700000000";
const SLURMD = "/system.slice/slurmd.service";
const SLURM = { SLURM_JOB_ID: "7" };

/** `kill_one` in a script counts a kill, as the kernel would. */
async function inCgroup(cgroups, counter, job, vars = {}) {
  const file = `sys/fs/cgroup${counter}`;
  const setup = `kill_one() { sed -i 's/^oom_kill 3/oom_kill 4/' '${file}'; }`;
  const p = await queued(JSON.stringify({ vars, jobs: { a: { setup, ignore: ["sys"], ...job } } }));
  mkdirSync(dirname(join(p.workdir, file)), { recursive: true });
  p.write(file, "oom_kill_disable 0\noom 5\noom_kill 3\noom_group_kill 0\n");
  p.write("cgroup", `${cgroups}\n`);
  const wrapper = ".flow/p/steps/1/wrapper.sh";
  const text = p.read(wrapper).replace("/proc/self/cgroup", "cgroup");
  p.write(wrapper, text.replaceAll("/sys/fs/cgroup", "sys/fs/cgroup"));
  return p;
}

async function reasons(p, env) {
  p.run("a", 1, { PATH: process.env.PATH, ...env });
  const tasks = await Promise.all(Object.keys(await p.states()).map(p.task));
  return tasks.map(({ state, reason }) => reason ?? state);
}

test.each([
  [`0::${SCOPE}/job_7/step_batch/user/task_0`, `${SCOPE}/job_7/memory.events`, SLURM, "memory"],
  [
    `0::${SCOPE}/sEKNKTV3WPV500/step_batch`,
    `${SCOPE}/sEKNKTV3WPV500/memory.events`,
    SLURM,
    "memory",
  ],
  [`5:cpuset:${V1}\n4:memory:${V1}\n0::/`, `/memory${V1}/memory.oom_control`, SLURM, "memory"],
  [`4:memory:${PBS}`, `/memory${PBS}/memory.oom_control`, { PBS_JOBID: "7[2].head" }, "memory"],
  [`0::${LSF}`, `${LSF}/memory.events`, { LSB_JOBID: "7" }, "memory"],
  ["0::/", "/memory.events", { __flow_local: "1" }, "memory"],
  [`0::${SLURMD}`, `${SLURMD}/memory.events`, SLURM, "done"],
  [`0::${LSF}`, `${LSF}/memory.events`, { LSB_JOBID: "47" }, "done"],
])("in %j, a kill that %s counts, with %j, gives %s", async (cgroups, counter, env, expected) => {
  const p = await inCgroup(cgroups, counter, { run: "kill_one" });
  expect(await reasons(p, env)).toEqual([expected]);
});

const BESIDE = `touch began$i; until [[ -e began1 && -e began2 ]]; do sleep 0.02; done
  if ((i == 2)); then kill_one; touch killed; END; fi; until [[ -e killed ]]; do sleep 0.02; done`;

test.each([
  ["in turn", 1, "if ((i == 2)); then kill_one; else exit $((i / 3)); fi", "done memory exit"],
  ["side by side, where one ends by KILL", 2, BESIDE.replace("END", "exit 137"), "done memory"],
  ["side by side, where none does", 2, BESIDE.replace("END", ":"), "memory memory"],
])("a kill among the tasks of a pack that run %s", async (_, parallel, run, expected) => {
  const i = { from: 1, to: expected.split(" ").length };
  const job = { each: "i", pack: { tasks: i.to, parallel }, run };
  const p = await inCgroup(`4:memory:${V1}`, `/memory${V1}/memory.oom_control`, job, { i });
  expect((await reasons(p, SLURM)).join(" ")).toBe(expected);
});
