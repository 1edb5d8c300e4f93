import { expect, test } from "vitest";
import { jobEnvironment } from "../../src/schedulers/shared/environment.js";

const own = {
  PATH: "/bin",
  "BASH_FUNC_module%%": "() { :; }",
  FLOW_SITE: "site.yaml",
  SBATCH_ACCOUNT: "lab",
};

test("what describes the submitting process stays behind", () => {
  const shell = {
    MAKEFLAGS: "-j8",
    HOSTNAME: "login1",
    PWD: "/home",
    FLOW_TASK: "a[1]",
    SLURM_ARRAY_TASK_ID: "7",
  };
  expect(jobEnvironment({ ...own, ...shell })).toEqual(own);
});

test("outside a job, names that a scheduler also uses are the user's own", () => {
  const env = {
    QUEUE: "mine",
    JOB_NAME: "nightly",
    ENVIRONMENT: "staging",
    SLURM_HOME: "/opt",
    TMPDIR: "/scratch",
  };
  expect(jobEnvironment(env)).toEqual(env);
});

test.each([
  [
    {
      SLURM_JOB_ID: "12",
      SLURM_MEM_PER_CPU: "1024",
      SRUN_CPUS_PER_TASK: "4",
      CUDA_VISIBLE_DEVICES: "1",
    },
    { SLURM_CONF: "/etc/slurm.conf", SLURM_CLUSTERS: "far", TMPDIR: "/scratch/me" },
  ],
  [
    {
      SGE_JOB_SPOOL_DIR: "/spool/12.1",
      JOB_ID: "12",
      NSLOTS: "4",
      QUEUE: "all.q",
      TMPDIR: "/tmp/12.1.all.q",
    },
    { SGE_ROOT: "/sge", SGE_CELL: "default", SGE_QMASTER_PORT: "6444" },
  ],
  [
    { LSB_JOBID: "12", LSB_HOSTS: "a a", LS_SUBCWD: "/home", TMPDIR: "/tmp/12.tmpdir" },
    { LSF_ENVDIR: "/lsf/conf", LSB_DEFAULTPROJECT: "lab" },
  ],
])("an enclosing job's variables stay behind, but not the way to its cluster", (job, settings) => {
  expect(jobEnvironment({ ...own, ...job, ...settings })).toEqual({ ...own, ...settings });
});
