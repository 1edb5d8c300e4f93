// What a Grid Engine cell calls things, and how much it allows. Nearly all of it is the site's to
// define.
import { groupBy } from "../../system/collections.js";
import { type Client, minLimit, query } from "../shared/client.js";
import {
  GRID_ENGINE,
  having,
  pairs,
  parseMegabytes,
  parseSeconds,
  qstatXml,
  text,
} from "./client.js";

/** The site file's `sge` section. */
export interface Section {
  args?: string[];
  pe?: string;
  "mpi-pe"?: string;
  memory?: string;
  "memory-per-slot"?: boolean;
  gpu?: string;
  "gpu-per-slot"?: boolean;
  "gpu-type"?: string;
}

/** A resource for `-l`. Grid Engine multiplies a request that is per slot by the job's slots. */
export interface Resource {
  name: string;
  perSlot: boolean;
  /** Its type is RSMAP: Grid Engine hands out named devices. */
  isMap: boolean;
}

export interface Cell {
  maxArray?: number;
  maxJobs?: number;
  /** The parallel environment for several cores on one host. */
  pe?: string;
  /**
   * The parallel environment for several hosts, unless another places exactly the slots that are
   * wanted on each.
   */
  mpiPe?: string;
  peBySlotsPerHost: Map<number, string>;
  memory: Resource;
  gpu?: Resource;
  gpuType?: string;
}

/** In each list the first that the cell has is taken. */
const MEMORY_NAMES = ["m_mem_free", "mem_free", "mfree", "virtual_free", "h_vmem"];
const GPU_NAMES = ["gpu", "gpus", "ngpus", "gpu_card"];
const SMP_NAMES = ["smp", "threaded", "sharedmem", "shm", "openmp"];
const MPI_NAMES = ["mpi", "orte", "openmpi", "mpich"];

export async function readCell(client: Client, section: Section): Promise<Cell> {
  const [settings, complex, rules] = await Promise.all([
    query(client, GRID_ENGINE, ["qconf", "-sconf"]),
    query(client, GRID_ENGINE, ["qconf", "-sc"]),
    readAllocationRules(client),
  ]);
  return toCell(settings, parseComplex(complex), rules, section, resourceMaps(complex));
}

/** What a dry run assumes of a cell that does not answer. */
export function assumedCell(section: Section): Cell {
  const rules = new Map(Object.entries({ smp: "$pe_slots", mpi: "$fill_up" }));
  return toCell(
    "",
    new Map(Object.entries({ h_vmem: "NO", gpu: "YES", gpu_type: "NO" })),
    rules,
    section,
  );
}

function toCell(
  settings: string,
  consumable: Map<string, string>,
  rules: Map<string, string>,
  section: Section,
  maps: string[] = [],
): Cell {
  // Zero means no limit.
  const limit = (key: string): number | undefined =>
    Number(new RegExp(`^${key} +(\\d+)`, "m").exec(settings)?.[1]) || undefined;
  const resource = (name: string, perSlot: boolean | undefined): Resource => ({
    name,
    isMap: maps.includes(name),
    // Limits on processes, such as h_vmem, are multiplied even where they are not consumable.
    perSlot:
      perSlot ??
      (consumable.get(name) === "YES" || (consumable.get(name) === "NO" && /^[hs]_/.test(name))),
  });
  // A site that makes a memory resource consumable means jobs to ask for it. h_vmem is never the
  // fallback: it limits address space, of which Java and Node reserve gigabytes.
  const memory =
    section.memory ??
    MEMORY_NAMES.find((name) => (consumable.get(name) ?? "NO") !== "NO") ??
    "mem_free";
  const gpu = section.gpu ?? GPU_NAMES.find((name) => consumable.has(name));
  const pick = (names: string[], rule: RegExp): string | undefined =>
    [...names, ...rules.keys()].find((name) => rule.test(rules.get(name) ?? ""));
  const fixed = [...rules].filter(([, rule]) => /^\d+$/.test(rule) && !section["mpi-pe"]);
  return {
    maxArray: limit("max_aj_tasks"),
    maxJobs: minLimit(limit("max_u_jobs"), limit("max_jobs")),
    pe: section.pe ?? pick(SMP_NAMES, /^\$pe_slots$/),
    mpiPe: section["mpi-pe"] ?? pick(MPI_NAMES, /^\$(fill_up|round_robin)$/),
    peBySlotsPerHost: new Map(fixed.reverse().map(([name, rule]) => [Number(rule), name])),
    memory: resource(memory, section["memory-per-slot"]),
    gpu: gpu === undefined ? undefined : resource(gpu, section["gpu-per-slot"]),
    gpuType: section["gpu-type"] ?? (consumable.has("gpu_type") ? "gpu_type" : undefined),
  };
}

/**
 * For the name and the shortcut of each resource that jobs may ask for, its column `consumable`.
 */
function parseComplex(table: string): Map<string, string> {
  const entries = table.split("\n").map((line) => line.trim().split(/\s+/));
  return new Map(
    entries.flatMap(([name = "#", shortcut = "", , , requestable, consumable]) =>
      name.startsWith("#") || requestable === "NO" || !consumable
        ? []
        : [name, shortcut].map((key): [string, string] => [key, consumable]),
    ),
  );
}

/** The names and shortcuts of the resources whose type is RSMAP. */
function resourceMaps(table: string): string[] {
  return [...table.matchAll(/^(\S+) +(\S+) +RSMAP /gm)].flatMap((match) => match.slice(1));
}

/**
 * How each parallel environment places slots on hosts. Listing them fails in a cell that has none.
 */
async function readAllocationRules(client: Client): Promise<Map<string, string>> {
  const list = await client(["qconf", "-spl"]);
  const names = list.status === 0 ? list.stdout.split("\n").filter(Boolean) : [];
  if (names.length === 0) return new Map();
  const { stdout } = await client(["qconf", ...names.flatMap((name) => ["-sp", name])]);
  const found = stdout.matchAll(/^pe_name +(\S+)[\s\S]*?^allocation_rule +(\S+)/gm);
  return new Map([...found].map(([, name, rule]) => [name!, rule!]));
}

/** One queue on one host. */
export interface QueueInstance {
  name: string;
  slots: number;
  seconds?: number;
  memoryMb?: number;
}

/** The list is empty if the queues cannot be read. */
export async function readInstances(client: Client): Promise<QueueInstance[]> {
  // "-s s" keeps nearly all jobs out of the answer.
  const answer = await qstatXml(client, ["-F", "h_rt,mem_total", "-s", "s"], 10).catch(
    () => undefined,
  );
  return having(answer, "slots_total").map((queue) => {
    const values = pairs(queue.resource, "@_name", "#text");
    const memoryMb = parseMegabytes(values.get("mem_total"));
    return {
      name: text(queue, "name"),
      slots: Number(text(queue, "slots_total")),
      seconds: parseSeconds(values.get("h_rt")),
      memoryMb: memoryMb && Math.floor(memoryMb),
    };
  });
}

/**
 * The instances that a request for these queues could run in. A pattern or a host group counts as
 * any queue.
 */
export function instancesIn(instances: QueueInstance[], queues: string[]): QueueInstance[] {
  if (queues.length === 0 || queues.some((queue) => /[*?[!|]|@@/.test(queue))) return instances;
  const names = new Set(queues.map((queue) => queue.split("@")[0]));
  return instances.filter(({ name }) => names.has(name.split("@")[0]));
}

/** A job's slots on one host may come from several queues. */
export function mostSlotsOnOneHost(instances: QueueInstance[]): number | undefined {
  const byHost = groupBy(instances, ({ name }) => name.split("@")[1]);
  const sums = [...byHost.values()].map((own) => own.reduce((sum, { slots }) => sum + slots, 0));
  return sums.reduce((most, sum) => Math.max(most, sum), 0) || undefined;
}
