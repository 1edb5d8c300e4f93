// All that the rest of flow knows of each scheduler, and which one this machine has. Every command
// loads this file, so an entry imports its scheduler's own folder only when that is needed.
import { SCHEDULERS, type SchedulerName } from "../pipeline/model.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { type Environment, type Output, run, transcript, which } from "../system/process.js";
import type { Context, Scheduler } from "./scheduler.js";
import type { TimeLeft } from "./shared/client.js";

export interface SchedulerEntry {
  /** The scheduler's name in messages and in the help. */
  title: string;
  open(context: Context): Promise<Scheduler>;
  /** Tasks run on the host that submits them, so no shared file system hides their records. */
  onThisMachine?: true;
  /**
   * A job that ran out of memory can end with any exit code, so accounting must explain each
   * failure.
   */
  memoryKillHasAnyExitCode?: true;
  /** Matches a raw argument that sets a job's cores, memory, GPUs or nodes. */
  sizeArgument?: RegExp;
  /** A scheduler without a detector is used only when it is asked for. */
  detector?: Detector;
  /** Answers `flow time-left`, with undefined outside a job of this scheduler. */
  timeLeft?(env: Environment): Promise<TimeLeft | undefined>;
  jobVariables?: JobVariables;
}

export interface Detector {
  /** The scheduler is installed if this program is on PATH. */
  program: string;
  /** Where another scheduler has a program of that name, this command's output says whose it is. */
  identify?: { command: string[]; isOwn(output: string): boolean };
  /** This command succeeds only if the scheduler's master answers. */
  probeCommand: string[];
  /** What the probe must print as well, if its exit status is not enough. */
  answer?: RegExp;
  /** Throws InputError if what is installed is a relative that flow does not support. */
  checkSupported?(env: Environment): Promise<void>;
}

/** The variables that a scheduler sets in a job, which a submit from that job must not pass on. */
export interface JobVariables {
  /** One of these is set in every job. Elsewhere a name such as QUEUE is the user's own. */
  marks: string[];
  /** The variable that holds the job's id. */
  id: string;
  set: RegExp;
  /** Settings that share a prefix with the job's variables. */
  kept?: RegExp;
  /** The variables that number an array's elements. They are dropped outside a job too. */
  array?: RegExp;
}

/** PBS Professional and OpenPBS print "pbs_version = 2022.1.3", and Torque "Version: 6.1.3". */
const PBS_QSUB = /^(pbs_version\b|version:)/im;
/** Slurm has a Perl script called qsub, which rejects --version in these words. */
const SLURM_QSUB = /^Unknown option: version/m;

export const ENTRIES: Record<SchedulerName, SchedulerEntry> = {
  local: {
    title: "this machine",
    open: async (context) => (await import("./local/local.js")).local(context),
    onThisMachine: true,
  },
  slurm: {
    title: "Slurm",
    open: async (context) => (await import("./slurm/slurm.js")).slurm(context),
    // With cgroups the kernel may kill any one process of a job, and srun then exits 1.
    memoryKillHasAnyExitCode: true,
    sizeArgument: /^(-[NncG]|--(nodes|ntasks|cpus-per|mem(?!-bind)|gpus|gres(?!-flags)))/,
    // sinfo would not do as the probe, since a site's PrivateData can deny it.
    detector: { program: "sbatch", probeCommand: ["scontrol", "ping"], answer: /\bUP\b/ },
    timeLeft: async (env) => (await import("./slurm/squeue.js")).timeLeft(env),
    jobVariables: {
      marks: ["SLURM_JOB_ID", "SLURM_JOBID"],
      id: "SLURM_JOB_ID",
      set: /^(SLURMD?_|SRUN_|PMI_|PMIX_|ENVIRONMENT$)/,
      kept: /^(SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|ACCOUNT|PARTITION|QOS|MPI_TYPE|TIME_FORMAT)$|PMIX_MCA_)/,
      array: /^SLURM_ARRAY_\w+$/,
    },
  },
  sge: {
    title: "Grid Engine",
    open: async (context) => (await import("./sge/sge.js")).sge(context),
    sizeArgument: /^-pe$|(mem\w*|h_rss|gpus?)=/,
    detector: {
      program: "qsub",
      identify: {
        command: ["qsub", "--version"],
        isOwn: (output) => !PBS_QSUB.test(output) && !SLURM_QSUB.test(output),
      },
      probeCommand: ["qconf", "-sconf"],
    },
    timeLeft: async (env) => (await import("./sge/qstat.js")).timeLeft(env),
    jobVariables: {
      marks: ["SGE_JOB_SPOOL_DIR", "SGE_TASK_ID"],
      id: "JOB_ID",
      set: /^(SGE_\w+|JOB_(ID|NAME|SCRIPT)|N(SLOTS|HOSTS|QUEUES)|PE|PE_HOSTFILE|QUEUE|REQUEST|REQNAME|RESTARTED|ARC|ENVIRONMENT)$/,
      kept: /^SGE_(ROOT|CELL|CLUSTER_NAME|QMASTER_PORT|EXECD_PORT)$/,
      array: /^SGE_TASK_\w+$/,
    },
  },
  lsf: {
    title: "LSF",
    open: async (context) => (await import("./lsf/lsf.js")).lsf(context),
    // With cgroups the kernel kills a process first, and LSF ends the job only once it is told.
    memoryKillHasAnyExitCode: true,
    sizeArgument: /^-(n|nnodes|gpu|M)$|(rusage|span)\[/,
    detector: {
      program: "bsub",
      // Slurm has scripts called bsub and lsid too.
      identify: { command: ["lsid"], isOwn: (output) => !/^\s*Slurm/i.test(output) },
      probeCommand: ["lsid"],
    },
    timeLeft: async (env) => (await import("./lsf/time-left.js")).timeLeft(env),
    jobVariables: {
      marks: ["LSB_JOBID"],
      id: "LSB_JOBID",
      set: /^(LSB_|LS_(JOBPID|SUBCWD|EXEC)|LSF_(JOB_|EAUTH_|INVOKE_CMD)|__LSF_|LSFUSER$)/,
      kept: /^LSB_(DEFAULT|CONFDIR$|SHAREDIR$|JOB_REPORT_MAIL$)/,
      array: /^LSB_JOBINDEX\w*$/,
    },
  },
  pbs: {
    title: "PBS",
    open: async (context) => (await import("./pbs/pbs.js")).pbs(context),
    sizeArgument: /\b(nodes|ncpus|mpiprocs|mem|ngpus)=|select=\d/,
    detector: {
      program: "qsub",
      identify: { command: ["qsub", "--version"], isOwn: (output) => PBS_QSUB.test(output) },
      probeCommand: ["qstat", "-B"],
      checkSupported: async (env) => (await import("./pbs/client.js")).checkCommands(env),
    },
    timeLeft: async (env) => (await import("./pbs/qstat.js")).timeLeft(env),
    jobVariables: {
      marks: ["PBS_JOBCOOKIE"],
      id: "PBS_JOBID",
      set: /^(PBS_(O_\w+|JOB\w+|NODE(FILE|NUM)|TASKNUM|MOMPORT|QUEUE|ENVIRONMENT)|NCPUS|OMP_NUM_THREADS|ENVIRONMENT)$/,
      array: /^PBS_ARRAY_(ID|INDEX)$/,
    },
  },
  // YARN has no detector: Hadoop's client is on many machines whose users mean to run elsewhere.
  yarn: {
    title: "YARN",
    open: async (context) => (await import("./yarn/yarn.js")).yarn(context),
    jobVariables: {
      marks: ["NM_HOST"],
      id: "CONTAINER_ID",
      set: /^(NM_\w+|CONTAINER_ID|LOCAL_DIRS|LOCAL_USER_DIRS|LOG_DIRS|JVM_PID|HADOOP_TOKEN_FILE_LOCATION)$/,
    },
  },
};

/** The clusters that flow can submit to, as a phrase: "Slurm, LSF or YARN". */
export function clusterTitles(): string {
  const titles = Object.values(ENTRIES)
    .filter(({ onThisMachine }) => !onThisMachine)
    .map(({ title }) => title);
  return `${titles.slice(0, -1).join(", ")} or ${titles.at(-1)}`;
}

/** Loads only the scheduler that is asked for. */
export async function openScheduler(name: SchedulerName, context: Context): Promise<Scheduler> {
  // The name may come from state that a later release wrote.
  if (!SCHEDULERS.includes(name)) {
    throw new InputError(`this release of flow has no scheduler "${name}"`, "upgrade flow");
  }
  return ENTRIES[name].open(context);
}

/** An installed scheduler, and what it said when asked. */
export interface Probe {
  name: SchedulerName;
  title: string;
  answers: boolean;
  output: Output;
}

/** Asks every installed scheduler at once. */
export async function probeSchedulers(env: Environment): Promise<Probe[]> {
  // Several detectors use the same command, which is run once.
  const outputs = new Map<string, Promise<Output>>();
  const runOnce = (argv: string[]): Promise<Output> => {
    const key = argv.join(" ");
    if (!outputs.has(key)) outputs.set(key, run(argv, { env, timeoutSeconds: 15 }));
    return outputs.get(key)!;
  };
  const probe = async (name: SchedulerName): Promise<Probe | undefined> => {
    const { title, detector } = ENTRIES[name];
    if (!detector || !which(detector.program, env)) return undefined;
    if (detector.identify) {
      const { stdout, stderr } = await runOnce(detector.identify.command);
      if (!detector.identify.isOwn(`${stdout}\n${stderr}`)) return undefined;
    }
    const output = await runOnce(detector.probeCommand);
    const answers = output.status === 0 && (detector.answer?.test(output.stdout) ?? true);
    return { name, title, answers, output };
  };
  return (await Promise.all(SCHEDULERS.map(probe))).filter((found) => found !== undefined);
}

/**
 * The scheduler that is installed and answers, or `local` where none is installed. One that is
 * installed but silent is an error, since the pipeline would otherwise run on the login node.
 */
export async function detectScheduler(env: Environment): Promise<SchedulerName> {
  return chooseAmong(await probeSchedulers(env), env);
}

export async function chooseAmong(probes: Probe[], env: Environment): Promise<SchedulerName> {
  if (probes.length === 0) return "local";
  const answering = await supported(
    probes.filter(({ answers }) => answers),
    env,
  );
  if (answering.length === 1) return answering[0]!.name;
  if (answering.length > 1) {
    const flags = answering.map(({ name }) => `--scheduler ${name}`);
    throw new InputError(
      `more than one scheduler answers here: ${answering.map(({ title }) => title).join(" and ")}`,
      `choose with ${flags.join(" or ")}, or set "scheduler" in the site file`,
    );
  }
  await supported(probes, env);
  const reports = probes.map(
    ({ title, output }) => `${title} is installed but does not answer\n${transcript(output)}`,
  );
  throw new SchedulerError(
    "unreachable",
    `${reports.join("\n")}\nTo run on this machine, pass --scheduler local.`,
  );
}

/** Leaves out a relative that flow cannot use, such as Torque, and throws if that is all there is. */
async function supported(probes: Probe[], env: Environment): Promise<Probe[]> {
  const checks = await Promise.allSettled(
    probes.map(({ name }) => ENTRIES[name].detector?.checkSupported?.(env)),
  );
  const usable = probes.filter((_, index) => checks[index]!.status === "fulfilled");
  if (usable.length === 0 && checks[0]?.status === "rejected") throw checks[0].reason;
  return usable;
}

/** What the engine must know of a scheduler without opening it. */
export interface SchedulerTraits {
  /** Tasks run on the host that submits them, so no shared file system hides their records. */
  onThisMachine: boolean;
  /** A job that ran out of memory can end with any exit code. */
  memoryKillHasAnyExitCode: boolean;
}

export function traitsOf(name: SchedulerName): SchedulerTraits {
  return {
    onThisMachine: ENTRIES[name]?.onThisMachine ?? false,
    memoryKillHasAnyExitCode: ENTRIES[name]?.memoryKillHasAnyExitCode ?? false,
  };
}
