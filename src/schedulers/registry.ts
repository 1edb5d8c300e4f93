import type { SchedulerName } from "../pipeline/model.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { type Environment, type Output, run, transcript, which } from "../system/process.js";
import type { Context, Scheduler } from "./scheduler.js";

/** Loads only the scheduler that is asked for. */
export async function openScheduler(name: SchedulerName, context: Context): Promise<Scheduler> {
  switch (name) {
    case "local":
      return (await import("./local/local.js")).local(context);
    case "slurm":
      return (await import("./slurm/slurm.js")).slurm(context);
    case "sge":
      return (await import("./sge/sge.js")).sge(context);
    case "lsf":
      return (await import("./lsf/lsf.js")).lsf(context);
    case "yarn":
      return (await import("./yarn/yarn.js")).yarn(context);
    default:
      throw new InputError(`the scheduler "${name}" is not built yet`);
  }
}

interface Detector {
  name: SchedulerName;
  title: string;
  /** The scheduler is installed if this is on PATH. */
  program: string;
  /** Succeeds only if the scheduler's master answers. */
  probeCommand: string[];
}

/** YARN is not among them: Hadoop's client is on many machines whose users mean to run elsewhere. */
const DETECTORS: Detector[] = [
  {
    name: "slurm",
    title: "Slurm",
    program: "sbatch",
    probeCommand: ["sinfo", "--noheader", "--format=%R"],
  },
  { name: "sge", title: "Grid Engine", program: "qsub", probeCommand: ["qconf", "-sconf"] },
  { name: "lsf", title: "LSF", program: "bsub", probeCommand: ["lsid"] },
];

/** An installed scheduler, and what it said when asked. */
export interface Probe {
  name: SchedulerName;
  title: string;
  answers: boolean;
  output: Output;
}

/** Asks every installed scheduler at once. */
export function probeSchedulers(env: Environment): Promise<Probe[]> {
  return Promise.all(
    DETECTORS.filter(({ program }) => which(program, env)).map(
      async ({ name, title, probeCommand }) => {
        const output = await run(probeCommand, { env, timeoutSeconds: 15 });
        return { name, title, answers: output.status === 0, output };
      },
    ),
  );
}

/**
 * The scheduler that is installed and answers, or `local` where none is installed. One that is installed but silent
 * is an error, since the pipeline would otherwise run on the login node.
 */
export async function detectScheduler(env: Environment): Promise<SchedulerName> {
  return chooseAmong(await probeSchedulers(env), env);
}

export async function chooseAmong(probes: Probe[], env: Environment): Promise<SchedulerName> {
  if (probes.length === 0) return "local";
  const answering = probes.filter(({ answers }) => answers);
  if (answering.length === 1) return answering[0]!.name;
  if (answering.length > 1) {
    throw new InputError(
      `more than one scheduler answers here: ${answering.map(({ title }) => title).join(" and ")}`,
      `choose with ${answering.map(({ name }) => `--scheduler ${name}`).join(" or ")}, or set "scheduler" in the site file`,
    );
  }
  if (probes.some(({ name }) => name === "sge"))
    await (await import("./sge/client.js")).refusePbs(env);
  const reports = probes.map(
    ({ title, output }) => `${title} is installed but does not answer\n${transcript(output)}`,
  );
  throw new SchedulerError(
    "unreachable",
    `${reports.join("\n")}\nTo run on this machine, pass --scheduler local.`,
  );
}

/** What the engine must know of a scheduler without opening it. */
export interface SchedulerTraits {
  /** Tasks run on the host that submits them, so no shared file system hides their records. */
  onThisMachine: boolean;
}

export function traitsOf(name: SchedulerName): SchedulerTraits {
  return { onThisMachine: name === "local" };
}
