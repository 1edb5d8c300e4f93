// Finds what this process may use where it is inside a batch job, or under a cgroup's limit.
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { readIfThere } from "../../system/files.js";
import type { Environment } from "../../system/process.js";
import type { Capacity } from "./files.js";

/** What the enclosing batch job was given on this node. Many sites enforce none of it. */
export function allocationLimits(env: Environment, host: string = hostname()): Capacity {
  if (env.SLURM_JOB_ID) {
    const cpus = positive(env.SLURM_CPUS_ON_NODE);
    const perCpu = cpus * positive(env.SLURM_MEM_PER_CPU);
    const perGpu = positive(env.SLURM_GPUS_ON_NODE) * positive(env.SLURM_MEM_PER_GPU);
    // The shell of an salloc may be on the login node, which is no part of the allocation.
    const isOnNode = cpus !== Infinity;
    const memoryMb = Math.min(positive(env.SLURM_MEM_PER_NODE), perCpu, perGpu);
    return { cpus, memoryMb: isOnNode ? memoryMb : Infinity };
  }
  return { cpus: slotsOnHost(env, host), memoryMb: Infinity };
}

function slotsOnHost(env: Environment, host: string): number {
  if (env.PBS_JOBID) return positive(env.NCPUS);
  if (env.LSB_JOBID) return slotsInList((env.LSB_MCPU_HOSTS ?? "").match(/\S+ +\d+/g) ?? [], host);
  if (!env.SGE_JOB_SPOOL_DIR) return Infinity;
  const lines = env.PE_HOSTFILE ? readIfThere(env.PE_HOSTFILE)?.trim().split("\n") : undefined;
  return Math.min(slotsInList(lines ?? [], host), positive(env.NSLOTS));
}

/** Each entry starts with a host and its slots. A job's script runs on the first host. */
function slotsInList(entries: string[], host: string): number {
  const short = (name: string): string => name.split(".")[0]!;
  const pairs = entries.map((entry) => entry.split(/\s+/));
  const own = pairs.find(([name]) => short(name!) === short(host)) ?? pairs[0];
  return positive(own?.[1]);
}

/**
 * The lowest memory limit of this process's cgroup and those above it. A scheduler sets its limit
 * on the job's cgroup, while Node looks only at the innermost one.
 */
export function cgroupMemoryMb(root = ""): number {
  let bytes = Infinity;
  for (const line of readOrEmpty(`${root}/proc/self/cgroup`).split("\n")) {
    const [, controllers, path] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    if (path === undefined || !["", "memory"].includes(controllers!)) continue;
    const file = controllers === "" ? "memory.max" : "memory.limit_in_bytes";
    for (let folder = path; ; folder = dirname(folder)) {
      const limit = readOrEmpty(`${root}/sys/fs/cgroup/${controllers}${folder}/${file}`);
      bytes = Math.min(bytes, positive(limit));
      if (folder === "/") break;
    }
  }
  return Math.floor(bytes / 2 ** 20);
}

function readOrEmpty(path: string): string {
  try {
    return readIfThere(path) ?? "";
  } catch {
    // A site may keep its cgroups from users' eyes.
    return "";
  }
}

/** Slurm writes 0 for "no limit", and a cgroup writes "max". */
function positive(text: string | undefined): number {
  return Number(text) > 0 ? Number(text) : Infinity;
}

/** The variable that lists the GPUs which this process may use. Slurm sets both on any GPU. */
export function gpuVariable(env: Environment): string {
  const isAmd = env.ROCR_VISIBLE_DEVICES && (!env.CUDA_VISIBLE_DEVICES || existsSync("/dev/kfd"));
  return isAmd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

/** The list is empty where nothing says which GPUs there are. */
export function listedGpus(env: Environment): string[] {
  const ids = (env[gpuVariable(env)] ?? "").split(",").map((id) => id.trim());
  return ids.filter((id) => !["", "-1", "NoDevFiles"].includes(id));
}

/** The same environment, with only these GPUs visible. */
export function withGpus(env: Environment, ids: string[]): Environment {
  // On AMD's GPUs, CUDA's variable would count within those that the other one leaves.
  return { ...env, CUDA_VISIBLE_DEVICES: undefined, [gpuVariable(env)]: ids.join(",") };
}
