// Opens a scheduler by its name, and finds the one that this machine has. The table is entries.ts.
import { SCHEDULERS, type SchedulerName } from "../pipeline/scheduler-names.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { type Environment, type Output, run, transcript, which } from "../system/process.js";
import { ENTRIES } from "./entries.js";
import type { Context, Scheduler } from "./scheduler.js";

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
  const all = probes.filter(({ answers }) => answers);
  const preferred = all.filter(({ name }) => !ENTRIES[name].detector?.lastResort);
  const answering = preferred.length > 0 ? preferred : all;
  for (const { name } of answering.length > 0 ? answering : probes) {
    await ENTRIES[name].detector?.checkSupported?.(env);
  }
  if (answering.length === 1) return answering[0]!.name;
  if (answering.length > 1) {
    const flags = answering.map(({ name }) => `--scheduler ${name}`);
    throw new InputError(
      `more than one scheduler answers here: ${answering.map(({ title }) => title).join(" and ")}`,
      `choose with ${flags.join(" or ")}, or set "scheduler" in the site file`,
    );
  }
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
  /** A job that ran out of memory can end with any exit code. */
  memoryKillHasAnyExitCode: boolean;
}

export function traitsOf(name: SchedulerName): SchedulerTraits {
  return {
    onThisMachine: ENTRIES[name]?.onThisMachine ?? false,
    memoryKillHasAnyExitCode: ENTRIES[name]?.memoryKillHasAnyExitCode ?? false,
  };
}
