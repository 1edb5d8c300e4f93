import type { Environment } from "../../system/process.js";

/** What is never passed on: it describes the submitting process, and would mislead a task. */
const NEVER: RegExp[] = [
  // An enclosing make's job server does not reach the node.
  /^(MAKEFLAGS|MFLAGS|MAKELEVEL|MAKEOVERRIDES)$/,
  /^FLOW_(TASK|JOB|ATTEMPT|CPUS|MEMORY_MB|DEADLINE|UPSTREAM|ENVIRONMENT)$/,
  // The wrapper finds its element by these.
  /^(SLURM_ARRAY_\w+|SGE_TASK_\w+|LSB_JOBINDEX\w*)$/,
  // The node's own shell sets these.
  /^(HOST|HOSTNAME|PWD|OLDPWD|SHLVL|_|SHELLOPTS|BASHOPTS|BASH_VERSINFO|BASHPID|UID|EUID|PPID)$/,
];

interface JobVariables {
  /** One of these is set in every job. Elsewhere a name such as QUEUE is the user's own. */
  marks: string[];
  /** Holds the job's id. */
  id: string;
  set: RegExp;
  /** Settings that share a prefix with the job's variables. */
  kept?: RegExp;
}

const JOBS: JobVariables[] = [
  {
    marks: ["SLURM_JOB_ID", "SLURM_JOBID"],
    id: "SLURM_JOB_ID",
    set: /^(SLURMD?_|SRUN_|PMI_|PMIX_|ENVIRONMENT$)/,
    kept: /^(SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|ACCOUNT|PARTITION|QOS|MPI_TYPE|TIME_FORMAT)$|PMIX_MCA_)/,
  },
  {
    marks: ["SGE_JOB_SPOOL_DIR", "SGE_TASK_ID"],
    id: "JOB_ID",
    set: /^(SGE_\w+|JOB_(ID|NAME|SCRIPT)|N(SLOTS|HOSTS|QUEUES)|PE|PE_HOSTFILE|QUEUE|REQUEST|REQNAME|RESTARTED|ARC|ENVIRONMENT)$/,
    kept: /^SGE_(ROOT|CELL|CLUSTER_NAME|QMASTER_PORT|EXECD_PORT)$/,
  },
  {
    marks: ["LSB_JOBID"],
    id: "LSB_JOBID",
    set: /^(LSB_|LS_(JOBPID|SUBCWD|EXEC)|LSF_(JOB_|EAUTH_|INVOKE_CMD)|__LSF_|LSFUSER$)/,
    kept: /^LSB_(DEFAULT|CONFDIR$|SHAREDIR$|JOB_REPORT_MAIL$)/,
  },
  {
    marks: ["NM_HOST"],
    id: "CONTAINER_ID",
    set: /^(NM_\w+|CONTAINER_ID|LOCAL_DIRS|LOCAL_USER_DIRS|LOG_DIRS|JVM_PID|HADOOP_TOKEN_FILE_LOCATION)$/,
  },
];

const DEVICES = /^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$/;
const SCRATCH = /^(TMPDIR|TMP)$/;

/**
 * The submitter's environment as tasks and scheduler commands get it. A scheduler overwrites only the variables that
 * apply to the new job, so an enclosing job's would make a task believe that it is another.
 */
export function jobEnvironment(env: Environment): Environment {
  const enclosing = JOBS.filter(({ marks }) => marks.some((mark) => env[mark] !== undefined));
  const belongsTo = ({ id, set, kept }: JobVariables, name: string, value: string): boolean =>
    (set.test(name) && !kept?.test(name)) ||
    DEVICES.test(name) ||
    // A scratch folder named after the enclosing job is removed when that job ends.
    (SCRATCH.test(name) && value.split(/[^\w]|_/).includes(env[id] ?? "/"));
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value]) =>
        value !== undefined &&
        !NEVER.some((pattern) => pattern.test(name)) &&
        !enclosing.some((job) => belongsTo(job, name, value)),
    ),
  );
}

/** The environment less the variables whose names match. */
export function without(env: Environment, names: RegExp): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !names.test(name)));
}
