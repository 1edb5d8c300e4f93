// Chooses which of the submitter's variables a job gets.
import type { Environment } from "../../system/process.js";
import { ENTRIES, type JobVariables } from "../registry.js";

const JOBS: JobVariables[] = Object.values(ENTRIES).flatMap((entry) => entry.jobVariables ?? []);

/** What is never passed on: it describes the submitting process, and would mislead a task. */
const NEVER: RegExp[] = [
  // An enclosing make's job server does not reach the node.
  /^(MAKEFLAGS|MFLAGS|MAKELEVEL|MAKEOVERRIDES)$/,
  /^FLOW_(TASK|JOB|ATTEMPT|CPUS|MEMORY_MB|DEADLINE|UPSTREAM|ROWS|PIPELINE_DIR|ENVIRONMENT)$/,
  /^__flow_(allocation_seconds|execution|local|worker|answers)$/,
  // The wrapper finds its element by these.
  ...JOBS.flatMap(({ array }) => array ?? []),
  // The node's own shell sets these.
  /^(HOST|HOSTNAME|PWD|OLDPWD|SHLVL|_|SHELLOPTS|BASHOPTS|BASH_VERSINFO|BASHPID|UID|EUID|PPID)$/,
];

const DEVICES = /^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$/;
const SCRATCH = /^(TMPDIR|TMP)$/;

/**
 * The submitter's environment as tasks and scheduler commands get it. A scheduler overwrites only
 * the variables that apply to the new job, so an enclosing job's would make a task believe that it
 * is another.
 */
export function jobEnvironment(env: Environment): Environment {
  const enclosing = JOBS.filter(({ marks }) => marks.some((mark) => env[mark] !== undefined));
  const belongsTo = ({ id, set, kept }: JobVariables, name: string, value: string): boolean =>
    (set.test(name) && !kept?.test(name)) ||
    DEVICES.test(name) ||
    // A scratch folder named after the enclosing job is removed when that job ends.
    (SCRATCH.test(name) && namesJob(value, env[id]));
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value]) =>
        value !== undefined &&
        !NEVER.some((pattern) => pattern.test(name)) &&
        !enclosing.some((job) => belongsTo(job, name, value)),
    ),
  );
}

/** Whether a path holds this job id, with no further letter or digit on either side. */
function namesJob(path: string, id: string | undefined): boolean {
  const words = (text: string): string => `/${text.split(/[^A-Za-z0-9]+/).join("/")}/`;
  return id !== undefined && words(path).includes(words(id));
}
