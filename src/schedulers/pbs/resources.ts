// Turns a job's resources into `-l select=…`, `-l place=…` and `-l walltime=…`.
import type { Resources } from "../../pipeline/model.js";
import { InputError } from "../../system/errors.js";
import { parsePairs } from "./arguments.js";

/** PBS has no standard resource for the type of a GPU. Sites commonly define one of these. */
const GPU_TYPE_NAMES = ["gpu_type", "gpu_model", "gputype"];

/** The site file's `pbs` section. */
export interface Section {
  args?: string[];
  gpu?: string;
  "gpu-type"?: string;
}

export interface ResourceNames {
  section: Section;
  /** The resources that some host offers. It is empty where that is not known. */
  hostResources: Set<string>;
}

/**
 * The job's resources by name. `rawLists` are the values of the raw `-l` options, whose entries
 * replace flow's. Throws InputError if the cluster has no way to ask for the job's GPUs.
 */
export function resourceList(
  job: string,
  resources: Resources,
  rawLists: string[],
  names: ResourceNames,
): Map<string, string> {
  const { nodes = 1, seconds } = resources;
  const list = new Map<string, string>();
  const chunk = chunkOf(job, resources, names);
  // Without a select statement, the queue's defaults apply.
  if (chunk.length > 0 || nodes > 1) list.set("select", [nodes, ...chunk].join(":"));
  if (seconds) list.set("walltime", formatWalltime(seconds));
  for (const [name, value] of rawLists.flatMap((text) => parsePairs(text, ","))) {
    list.set(name, name === "select" ? mergeSelect(list.get("select"), value) : value);
  }
  // PBS would otherwise be free to put several chunks on one host.
  const place = list.get("place");
  if (nodes > 1 && !/(^|:)(free|pack|v?scatter)(:|$)/.test(place ?? "")) {
    list.set("place", place ? `scatter:${place}` : "scatter");
  }
  return list;
}

/** What the job needs on each node. */
function chunkOf(job: string, resources: Resources, names: ResourceNames): string[] {
  const { cpus, ranks, memoryMb, gpus } = resources;
  const chunk: string[] = [];
  const cores = Math.max(cpus ?? 1, ranks ?? 1);
  if (cpus || ranks) chunk.push(`ncpus=${cores}`);
  // PBS sets OMP_NUM_THREADS from ompthreads, which by default gives all the cores to each rank.
  if (ranks) chunk.push(`mpiprocs=${ranks}`, `ompthreads=${Math.floor(cores / ranks)}`);
  if (memoryMb) chunk.push(`mem=${Math.ceil(memoryMb)}mb`);
  if (gpus?.count) chunk.push(...gpuRequest(job, gpus.count, gpus.type, names));
  return chunk;
}

function gpuRequest(
  job: string,
  count: number,
  type: string | undefined,
  { section, hostResources }: ResourceNames,
): string[] {
  const missing = (need: string, lack: string, key: string): InputError =>
    new InputError(
      `job "${job}" asks for ${need}, but flow found no host of this PBS with ${lack}`,
      `name the resource as "${key}" under "pbs" in the site file`,
    );
  if (!section.gpu && hostResources.size > 0 && !hostResources.has("ngpus")) {
    throw missing("GPUs", "the resource ngpus", "gpu");
  }
  const request = [`${section.gpu ?? "ngpus"}=${count}`];
  if (!type) return request;
  const typeName = section["gpu-type"] ?? GPU_TYPE_NAMES.find((name) => hostResources.has(name));
  if (!typeName) throw missing("a type of GPU", "a resource for it", "gpu-type");
  if (!/^[\w.-]+$/.test(type)) {
    throw new InputError(
      `job "${job}" asks for the GPU type "${type}", which a PBS select statement cannot hold`,
      'use only letters, digits, "_", "." and "-"',
    );
  }
  return [...request, `${typeName}=${type}`];
}

/**
 * A raw statement of one chunk adds to the one so far. One of several chunks (`+`) stands alone.
 */
function mergeSelect(before: string | undefined, raw: string): string {
  if (before === undefined || before.includes("+") || raw.includes("+")) return raw;
  const pairs = [...parsePairs(before, ":"), ...parsePairs(raw, ":")];
  const isCount = ([name]: [string, string]): boolean => /^\d+$/.test(name);
  const count = pairs.findLast(isCount)?.[0] ?? "1";
  const chunk = new Map(pairs.filter((pair) => !isCount(pair)));
  return [count, ...[...chunk].map(([name, value]) => `${name}=${value}`)].join(":");
}

function formatWalltime(seconds: number): string {
  const whole = Math.ceil(seconds);
  const parts = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":");
}
