// Builds the sbatch command of a submission, from its resources and its raw arguments.

import type { Resources, Site } from "../../pipeline/model.js";
import type { Environment } from "../../system/process.js";
import { quoteForSh } from "../../system/quote.js";
import type { Context, Dependency, JobRequest, StartConditions, Submission } from "../scheduler.js";
import { type ClassifiedOption, groupOptions, type OptionKind } from "../shared/raw-arguments.js";
import { parseCount } from "./client.js";
import type { Partition } from "./cluster.js";

/** The site file's `slurm` section. */
interface Section {
  args?: string[];
  memory?: "per-node" | "per-cpu" | "none";
  gpus?: "gres" | "gpus-per-node" | "none";
  "kill-on-invalid-dep"?: boolean;
}

/** What shapes every sbatch call of a run. */
export interface SbatchOptions extends ResourceOptions {
  workdir: string;
  /** The site's raw arguments. */
  args: string[];
  killOnInvalidDependency: boolean;
  /**
   * The ids that the last query showed to be arrays. A dependency on an element of a plain job is
   * met at once.
   */
  arrays: ReadonlySet<string>;
}

/** The kernel allows an argument 128 KiB. */
const DEPENDENCY_BYTES = 120_000;

/** The controller tests each element that is named in every scheduling cycle. */
const MAX_WATCHED_ELEMENTS = 1000;

/** In 22.05 and 23.02, srun gives each rank one core unless it is told again. */
const SRUN_CORES = "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; ";

/**
 * Options that flow could not find, order or follow a job under, and what to use in their place.
 */
export const RESERVED: [option: RegExp, advice: string][] = [
  [/^(-a|--array(=|$))/, 'use "each" and "limit"'],
  [/^(-d|--dependency(=|$))/, 'use "needs"'],
  [/^(-J|--job-name(=|$))/, "flow finds its jobs by their names"],
  [/^(-[oe]|--(output|error|open-mode)(=|$))/, 'flow keeps the logs; see "flow logs"'],
  [/^(-M|--clusters?(=|$))/, "set SLURM_CLUSTERS, which all of Slurm's commands obey"],
  [/^--requeue$/, 'use "retry"'],
  [/^(-W|--wait)$/, 'use "flow submit --wait"'],
  [/^--test-only$/, 'use "flow submit --dry-run"'],
  [/^(-[HQ]$|--(hold|quiet|wrap)(=|$))/, "leave it out"],
];

export function sbatchOptions(site: Site, { workdir, user }: Context): SbatchOptions {
  const section = (site.sections.slurm ?? {}) as Section;
  return {
    workdir,
    args: section.args ?? [],
    memory: section.memory ?? "per-node",
    gpus: section.gpus ?? "gres",
    killOnInvalidDependency: section["kill-on-invalid-dep"] ?? true,
    mayRaisePriority: user === "root",
    gpuPartition: site.gpuQueue,
    arrays: new Set(),
  };
}

/** This passes through the site's submit filters, and queues nothing. */
export function testCommand({ size, resources }: Submission, settings: SbatchOptions): string[] {
  const array = size > 1 ? [`--array=1-${size}`] : [];
  const asked = resourceArguments(resources, parseOptions(settings.args), settings);
  return ["sbatch", "--test-only", ...array, ...asked, ...settings.args, "--wrap=true"];
}

export function sbatchCommand(
  submission: Submission,
  conditions: StartConditions,
  settings: SbatchOptions,
): string[] {
  const { name, size, limit, resources, wrapper } = submission;
  const raw = [...settings.args, ...submission.raw];
  const threaded =
    (resources.nodes ?? resources.ranks) && (resources.cpus ?? 1) > (resources.ranks ?? 1);
  const argv = ["sbatch", "--parsable", `--job-name=${name}`];
  if (size > 1)
    argv.push(`--array=1-${size}${limit !== undefined && limit < size ? `%${limit}` : ""}`);
  if (conditions.hold) argv.push("--hold");
  if (conditions.orFailureOf) argv.push(`--dependency=${firstFailure(conditions.orFailureOf)}`);
  else if (conditions.after.length > 0)
    argv.push(`--dependency=${dependencies(conditions.after, size, settings)}`);
  if (conditions.after.length > 0 && settings.killOnInvalidDependency)
    argv.push("--kill-on-invalid-dep=yes");
  if (conditions.delaySeconds) argv.push(`--begin=now+${Math.ceil(conditions.delaySeconds)}`);
  return [
    ...argv,
    ...resourceArguments(resources, parseOptions(raw), settings),
    `--chdir=${settings.workdir}`,
    `--output=${outputPattern(submission)}`,
    "--open-mode=append",
    // A task's attempt runs once. What a lost node took with it is retried as a new one.
    submission.restartable ? "--requeue" : "--no-requeue",
    "--ignore-pbs",
    ...raw,
    `--wrap=${threaded ? SRUN_CORES : ""}exec bash ${wrapper.map(quoteForSh).join(" ")}`,
  ];
}

function dependencies(after: Dependency[], size: number, settings: SbatchOptions): string {
  const [first] = after;
  // Plain aftercorr cancels healthy elements, or starts doomed ones, once more than ten are
  // waiting. The "or" cures that, but makes every other item of the list an alternative too.
  if (first?.kind === "pair" && after.length === 1 && size > 1)
    return `aftercorr:${first.id}?afterany:${first.id}`;
  // Without the kill flag, a job whose afterok failed would stay in the queue for ever.
  const strict = ({ kind }: Dependency): boolean =>
    kind === "ok" && settings.killOnInvalidDependency;
  const list = (name: (dependency: Dependency) => string): string =>
    Object.entries({
      afterok: after.filter(strict),
      afterany: after.filter((dependency) => !strict(dependency)),
    })
      .filter(([, group]) => group.length > 0)
      .map(([type, group]) => `${type}:${group.map(name).join(":")}`)
      .join(",");
  const exact = list(({ id, elements }) =>
    elements?.length && settings.arrays.has(id)
      ? elements.map((element) => `${id}_${element}`).join(":")
      : id,
  );
  return exact.length <= DEPENDENCY_BYTES ? exact : list(({ id }) => id);
}

/**
 * This also catches a kill that leaves no wrapper to report it. One "?" makes every item an
 * alternative, so "all have ended" cannot be said, and the end of the largest array stands for it.
 */
function firstFailure(watched: NonNullable<StartConditions["orFailureOf"]>): string {
  const names = watched.flatMap(({ id, size, elements }) =>
    size > 1 ? elements.slice(0, MAX_WATCHED_ELEMENTS).map((each) => `${id}_${each}`) : id,
  );
  const largest = watched.reduce((a, b) => (b.elements.length >= a.elements.length ? b : a));
  return `afternotok:${names.slice(0, MAX_WATCHED_ELEMENTS).join(":")}?afterany:${largest.id}`;
}

function outputPattern({ size, output: { folder, prefix, suffix } }: Submission): string {
  // A backslash turns off every pattern, %a too. The wrapper still writes the task's log.
  if (folder.includes("\\")) return "/dev/null";
  return `${folder.replaceAll("%", "%%")}/${prefix}${size > 1 ? "%a" : "1"}${suffix}`;
}

// Turns a job's resources into sbatch options.

interface ResourceOptions {
  memory: NonNullable<Section["memory"]>;
  gpus: NonNullable<Section["gpus"]>;
  /** Slurm refuses a negative nice value from anyone but an administrator. */
  mayRaisePriority: boolean;
  /** For jobs that ask for GPUs and name no partition. */
  gpuPartition?: string;
  /** Whether the job goes to a partition whose MinNodes is above 1. */
  getsSeveralNodes?(job: JobRequest): boolean;
}

const MEMORY_OPTION = /^mem(-per-(cpu|gpu))?$/;
/** Options that say how many ranks a job has, or on which nodes. */
const LAYOUT_OPTION = /^(n?tasks.*|nodes|nodefile|gpus-per-task)$/;

/** `raw` holds the site's raw arguments and then the job's, which all come after these options. */
export function resourceArguments(
  resources: Resources,
  raw: SbatchOption[],
  settings: ResourceOptions,
): string[] {
  const { cpus, memoryMb, gpus, nodes, ranks, seconds, account, priority } = resources;
  const parallel = nodes !== undefined || ranks !== undefined;
  const cpusPerRank = cpus && Math.ceil(cpus / (ranks ?? 1));
  const cpusUsed = parseCount(optionValue(raw, "cpus-per-task")) ?? cpusPerRank;
  // sbatch refuses two ways of asking for memory, where for other options the last one wins.
  const memory = raw.some(({ name }) => MEMORY_OPTION.test(name)) ? "none" : settings.memory;
  const megabytes = (shares: number): string | undefined =>
    memoryMb ? `${Math.ceil(memoryMb / shares)}M` : undefined;
  const devices = gpus?.count && `${gpus.type ? `${gpus.type}:` : ""}${gpus.count}`;
  const hasOneNode =
    !raw.some(maySpanNodes) &&
    !settings.getsSeveralNodes?.({ resources, raw: raw.flatMap(({ words }) => words) });
  const options = {
    // Some sites refuse a job that does not say how many nodes it has.
    nodes: (parallel || hasOneNode) && (nodes ?? 1),
    "ntasks-per-node": parallel && (ranks ?? 1),
    // From 23.11 a bare srun inherits --cpus-per-task, and starts as many copies of the program as
    // fit. More than one fits wherever Slurm rounds an allocation up to whole cores or nodes.
    ntasks: !parallel && cpusUsed && !raw.some(setsLayout) && 1,
    "cpus-per-task": cpusPerRank,
    mem: memory === "per-node" && megabytes(1),
    "mem-per-cpu": memory === "per-cpu" && megabytes((cpusUsed || 1) * (ranks ?? 1)),
    time: seconds && Math.ceil(seconds / 60),
    gres: settings.gpus === "gres" && devices && `gpu:${devices}`,
    "gpus-per-node": settings.gpus === "gpus-per-node" && devices,
    partition: partitionFor(resources, settings),
    account,
    nice: priority && (priority < 0 || settings.mayRaisePriority) && -priority,
  };
  return Object.entries(options).flatMap(([option, value]) =>
    value ? [`--${option}=${value}`] : [],
  );
}

function setsLayout({ name, value = "" }: SbatchOption): boolean {
  // A job gets every node of its list, and a list may also be the path of a file.
  return LAYOUT_OPTION.test(name) || (name === "nodelist" && /[,[/]/.test(value));
}

function maySpanNodes(option: SbatchOption): boolean {
  const { name, value = "" } = option;
  // A constraint such as [big*2&small*4] counts nodes.
  return setsLayout(option) || name === "gpus" || (name === "constraint" && value.includes("*"));
}

export function partitionFor(
  { queue, gpus }: Resources,
  { gpuPartition }: ResourceOptions,
): string | undefined {
  return queue ?? (gpus?.count ? gpuPartition : undefined);
}

/** The partition called `gpu`, unless SBATCH_PARTITION names one that may have GPUs. */
export function guessGpuPartition(
  partitions: Map<string, Partition>,
  env: Environment,
): string | undefined {
  const chosen = env.SBATCH_PARTITION ? env.SBATCH_PARTITION.split(",") : [];
  if (chosen.some((name) => partitions.get(name)?.hasGpus !== false)) return undefined;
  return partitions.has("gpu") ? "gpu" : undefined;
}

/** The key under `resources` whose value this raw option replaces, if the job sets that key. */
export function overriddenResource(option: SbatchOption, resources: Resources): string | undefined {
  const { name } = option;
  const overrides: Record<string, unknown> = {
    memory: resources.memoryMb && MEMORY_OPTION.test(name),
    cpus: resources.cpus && name === "cpus-per-task",
    time: resources.seconds && name === "time",
    gpus: resources.gpus?.count && (name === "gres" || asksForGpus(option)),
    nodes: resources.nodes && name === "nodes",
    ranks: resources.ranks && /^ntasks(-per-node)?$/.test(name),
    queue: resources.queue && name === "partition",
    account: resources.account && name === "account",
  };
  return Object.keys(overrides).find((key) => overrides[key]);
}

// Reads raw sbatch arguments.

/** One raw option. */
export interface SbatchOption {
  /** The long name, without dashes. */
  name: string;
  value: string | undefined;
  /** The option as it was written. */
  words: string[];
}

const LONG_NAMES: Record<string, string> = {
  A: "account",
  C: "constraint",
  F: "nodefile",
  G: "gpus",
  N: "nodes",
  c: "cpus-per-task",
  n: "ntasks",
  p: "partition",
  q: "qos",
  t: "time",
  w: "nodelist",
  x: "exclude",
};

const KINDS: Record<string, OptionKind> = {
  account: "account",
  comment: "label",
  wckey: "label",
  constraint: "placement",
  exclude: "placement",
  partition: "placement",
  qos: "placement",
  reservation: "placement",
};

/** Reads `--qos=a`, `--qos a`, `-qa` and `-q a` alike. */
export function parseOptions(raw: readonly string[]): SbatchOption[] {
  return groupOptions(raw).map((words) => {
    const [first = "", next] = words;
    const long = /^--([^=]+)(?:=(.*))?$/s.exec(first);
    if (long) return { name: unabbreviated(long[1]!), value: long[2] ?? next, words };
    const letter = first.charAt(1);
    return { name: LONG_NAMES[letter] ?? letter, value: first.slice(2) || next, words };
  });
}

/** sbatch takes any unambiguous start of a long option, and `--part` is a common habit. */
function unabbreviated(name: string): string {
  if (name.length < 3) return name;
  return Object.keys(KINDS).find((known) => known.startsWith(name)) ?? name;
}

/** The value that sbatch uses, which is the last one given. */
export function optionValue(options: SbatchOption[], name: string): string | undefined {
  return options.findLast((option) => option.name === name)?.value;
}

export function classifyOptions(raw: string[]): ClassifiedOption[] {
  return parseOptions(raw).map((option) => ({
    words: option.words,
    kind: asksForGpus(option) ? "gpus" : KINDS[option.name],
  }));
}

function asksForGpus({ name, value = "" }: SbatchOption): boolean {
  return name.startsWith("gpus") || (name === "gres" && /(^|,)gpu\b/.test(value));
}
