import { expect, test } from "vitest";
import { allocationLimits, cgroupMemoryMb } from "../../../src/schedulers/local/allocation.js";
import { project } from "../../cli/project.js";

const SLURM = { SLURM_JOB_ID: "7", SLURM_CPUS_ON_NODE: "4" };

test.each([
  [{ NSLOTS: "4", NCPUS: "4" }, Infinity, Infinity],
  [{ ...SLURM, SLURM_MEM_PER_NODE: "900" }, 4, 900],
  [{ ...SLURM, SLURM_MEM_PER_NODE: "0" }, 4, Infinity],
  [{ ...SLURM, SLURM_MEM_PER_CPU: "100" }, 4, 400],
  [{ ...SLURM, SLURM_MEM_PER_GPU: "100", SLURM_GPUS_ON_NODE: "2" }, 4, 200],
  [{ SLURM_JOB_ID: "7", SLURM_MEM_PER_NODE: "900" }, Infinity, Infinity],
  [{ LSB_JOBID: "7", LSB_MCPU_HOSTS: "n1 2 n2 6 " }, 6, Infinity],
  [{ SGE_JOB_SPOOL_DIR: "/spool", NSLOTS: "3" }, 3, Infinity],
  [{ PBS_JOBID: "7.head", NCPUS: "5" }, 5, Infinity],
])("the environment %o gives %d cores and %d MB", (env, cpus, memoryMb) => {
  expect(allocationLimits(env, "n2.example.org")).toEqual({ cpus, memoryMb });
});

test("a Grid Engine job on several hosts has only this host's slots", () => {
  const { folder } = project({ hosts: "n1 4 all.q@n1 UNDEFINED\nn2 2 all.q@n2 UNDEFINED\n" });
  const env = { SGE_JOB_SPOOL_DIR: "/spool", NSLOTS: "6", PE_HOSTFILE: `${folder}/hosts` };
  expect(allocationLimits(env, "n2").cpus).toBe(2);
});

test.each([
  ["0::/job/step", "job/step/memory.max", "job/memory.max"],
  [
    "4:memory:/job/step",
    "memory/job/step/memory.limit_in_bytes",
    "memory/job/memory.limit_in_bytes",
  ],
])("the memory limit of a cgroup above %s counts", (line, own, above) => {
  const { folder } = project({
    "proc/self/cgroup": `5:cpu:/other\n${line}\n`,
    [`sys/fs/cgroup/${own}`]: "max\n",
    [`sys/fs/cgroup/${above}`]: `${300 * 2 ** 20}\n`,
  });
  expect(cgroupMemoryMb(folder)).toBe(300);
});
