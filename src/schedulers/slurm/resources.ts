// Turns a job's resources into sbatch options.
import type { Resources } from "../../pipeline/model.js";
import type { Environment } from "../../system/process.js";
import { parseCount } from "./client.js";
import type { Partition } from "./cluster.js";
import { asksForGpus, optionValue, type SbatchOption } from "./options.js";

/** The site file's `slurm.memory`. */
export type MemoryForm = "per-node" | "per-cpu" | "none";

export interface ResourceOptions {
  memory: MemoryForm;
  /** Slurm refuses a negative nice value from anyone but an administrator. */
  mayRaisePriority: boolean;
  /** For jobs that ask for GPUs and name no partition. */
  gpuPartition?: string;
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
  const options = {
    nodes: parallel && (nodes ?? 1),
    "ntasks-per-node": parallel && (ranks ?? 1),
    // From 23.11 a bare srun inherits --cpus-per-task, and starts as many copies of the program as
    // fit. More than one fits wherever Slurm rounds an allocation up to whole cores or nodes.
    ntasks: !parallel && cpusUsed && !raw.some(setsLayout) && 1,
    "cpus-per-task": cpusPerRank,
    mem: memory === "per-node" && megabytes(1),
    "mem-per-cpu": memory === "per-cpu" && megabytes((cpusUsed || 1) * (ranks ?? 1)),
    time: seconds && Math.ceil(seconds / 60),
    gres: gpus?.count && `gpu:${gpus.type ? `${gpus.type}:` : ""}${gpus.count}`,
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
