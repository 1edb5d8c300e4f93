// The wrapper's look at its cgroup, on made-up files in the forms that the kernel documents.
import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { folderWith } from "../pipeline/helpers.js";

const V1 = "/slurm/uid_1000/job_7/step_batch/task_0";
const V2 = "/system.slice/slurmstepd.scope/job_7/step_batch/user/task_0";
const SLURMD = "/system.slice/slurmd.service";
const events = (kills: number) => `low 0\nmax 12\noom 1\noom_kill ${kills}\noom_group_kill 0\n`;
const control = (kills: number) => `oom_kill_disable 0\nunder_oom 0\noom_kill ${kills}\n`;

test.each([
  [`0::${V2}`, `${V2}/memory.events`, events(1), true],
  [`0::${V2}`, `${V2}/memory.events`, events(0), false],
  [`0::${V2}`, `${V2}/cgroup.events`, "populated 1\n", false],
  [`5:cpuset:${V1}\n4:memory:${V1}`, `/memory${V1}/memory.oom_control`, control(2), true],
  [`4:memory:${V1}`, `/memory${V1}/memory.oom_control`, control(0), false],
  [`0::${SLURMD}`, `${SLURMD}/memory.events`, events(3), false],
])("in %j, %s with %j shows a kill of this job: %s", (cgroups, file, text, expected) => {
  const root = folderWith({ "proc/self/cgroup": `${cgroups}\n`, [`sys/fs/cgroup${file}`]: text });
  const script = '. src/wrapper/run.sh; SLURM_JOB_ID=7; cgroup_counts_oom_kill "$0"';
  expect(spawnSync("bash", ["-c", script, root]).status).toBe(expected ? 0 : 1);
});
