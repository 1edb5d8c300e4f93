// What an LSF cluster, its queues and its hosts allow.
import type { Resources } from "../../pipeline/model.js";
import type { Environment } from "../../system/process.js";
import type { Ceiling, JobRequest, Limits } from "../scheduler.js";
import { type Client, maxLimit, minLimit, query } from "../shared/client.js";
import {
  bparamsCommand,
  type Flavour,
  fastest,
  flavourOf,
  type Host,
  isOn,
  LSF,
  parseHosts,
  parseQueues,
  parseSettings,
  parseTable,
  type QueueLimits,
  type Row,
  readLsfConf,
} from "./client.js";

/** What LSF says of itself. */
export interface Cluster {
  flavour: Flavour;
  maxArray: number;
  maxPending?: number;
  /** Unset where users may not order their jobs. */
  maxPriority?: number;
  /** Of `-M` and of `rusage[mem=]`. Unset where lsf.conf is not found. */
  units?: { limit: string; reservation: string };
  /** `rusage` and `-gpu` count for each slot, not for each host. */
  reservesPerSlot: boolean;
  /** The resource that counts GPUs, where `-gpu` is not used. volclava has no such option. */
  gpuResource?: string;
  /** Unknown unless every host reports its own. */
  largestMemoryMb?: number;
  mostCpus?: number;
  /** Where run limits are scaled by CPU factors, the host on which a limit is shortest. */
  runLimitHost?: string;
  queues: QueueLimits[];
}

/** How LSF prints "no limit". */
const UNLIMITED = 2147483647;
/** volclava's highest array index, whatever the site allows. */
const VOLCLAVA_INDEX = 65534;
/** IBM's strings stop at 4,094 characters, and `ended(1234567890) && ` has 21. */
const MAX_DEPENDENCIES = 190;

export async function readCluster(
  client: Client,
  user: string,
  env: Environment,
  lsid: Promise<string>,
): Promise<Cluster> {
  const identity = lsid.then(flavourOf);
  // flow can submit without the last four, which some sites keep from their users.
  const [flavour, parameters, users, lshosts, bqueues, lsinfo] = await Promise.all([
    identity,
    identity.then((flavour) => query(client, LSF, bparamsCommand(flavour))).then(parseSettings),
    client(["busers", "-w", user]),
    client(["lshosts", "-w"]),
    client(["bqueues", "-l"]),
    identity.then((flavour) => (flavour === "volclava" ? client(["lsinfo", "-r"]) : undefined)),
  ]);
  const [own] = parseTable(users.stdout, "USER/GROUP");
  const hosts = parseHosts(lshosts.stdout);
  const queues = parseQueues(bqueues.stdout);
  // IBM gives a job no more of a host's slots than the host has cores, unless the site says so.
  const goesBySlots = flavour === "volclava" || isOn(parameters.PARALLEL_SCHED_BY_SLOT);
  const hostSizes = goesBySlots ? await readSlots(client) : hosts.map(({ cpus }) => cpus);
  const caps = [own?.MPEND, own?.MPJOBS, parameters.MAX_PEND_JOBS, parameters.MAX_PEND_SLOTS];
  return {
    flavour,
    maxArray: Math.min(
      count(parameters.MAX_JOB_ARRAY_SIZE) ?? 1000,
      flavour === "ibm" ? Infinity : VOLCLAVA_INDEX,
    ),
    maxPending: minLimit(...caps.map(count)),
    maxPriority: count(parameters.MAX_USER_PRIORITY),
    units: memoryUnits(flavour, readLsfConf(env)),
    reservesPerSlot:
      isOn(parameters.RESOURCE_RESERVE_PER_TASK) || isOn(parameters.RESOURCE_RESERVE_PER_SLOT),
    gpuResource: /^(n?gpus?) +Numeric/m.exec(lsinfo?.stdout ?? "")?.[1],
    largestMemoryMb: largest(hosts.map(({ memoryMb }) => memoryMb)),
    mostCpus: largest(hostSizes),
    runLimitHost: scalesRunLimits(parameters, hosts, queues) ? fastest(hosts)?.name : undefined,
    queues,
  };
}

export function toLimits(
  cluster: Cluster,
  queueFor: (job: JobRequest) => string | undefined,
): Limits {
  return {
    maxArray: cluster.maxArray,
    maxDependencies: MAX_DEPENDENCIES,
    maxQueued: cluster.maxPending,
    counts: "elements",
    ceiling(resources: Resources, raw: string[] = []): Ceiling {
      // LSF takes the first of several queues that accepts the job.
      const names = queueFor({ resources, raw })?.split(" ");
      const open = cluster.queues.filter(({ name, isDefault }) =>
        names ? names.includes(name) : isDefault,
      );
      return {
        cpus: cluster.mostCpus,
        memoryMb: minLimit(
          maxLimit(open.map(({ maximum }) => maximum.memoryMb)),
          cluster.largestMemoryMb,
        ),
        seconds: maxLimit(open.map(({ maximum }) => maximum.run?.seconds)),
      };
    },
  };
}

/** A stock LSF only reserves memory. Where lsf.conf cannot be found, it may do more. */
export function killsForMemory(env: Environment): boolean {
  try {
    const conf = readLsfConf(env);
    return !conf || isOn(conf.LSB_JOB_MEMLIMIT) || isOn(conf.LSB_MEMLIMIT_ENFORCE);
  } catch {
    return true;
  }
}

/** The slots of each host, or undefined for a host that has no limit. */
async function readSlots(client: Client): Promise<(number | undefined)[]> {
  const { stdout } = await client(["bhosts", "-w"]);
  return parseTable(stdout, "HOST_NAME").map((row) => count(row.MAX));
}

/** Unknown unless every host's size is known. */
function largest(sizes: (number | undefined)[]): number | undefined {
  return sizes.reduce<number>((most, size) => Math.max(most, size ?? Number.NaN), 0) || undefined;
}

function count(text: string | undefined): number | undefined {
  const value = Number.parseInt(text ?? "", 10);
  return value > 0 && value < UNLIMITED ? value : undefined;
}

function memoryUnits(flavour: Flavour, conf: Row | undefined): Cluster["units"] {
  if (!conf) return undefined;
  const unit = /^[KMGTPE]/i.exec(conf.LSF_UNIT_FOR_LIMITS ?? "")?.[0];
  return { limit: unit ?? (flavour === "ibm" ? "K" : "M"), reservation: unit ?? "M" };
}

function scalesRunLimits(parameters: Row, hosts: Host[], queues: QueueLimits[]): boolean {
  if (isOn(parameters.ABS_RUNLIMIT)) return false;
  const hasReference =
    parameters.DEFAULT_HOST_SPEC !== undefined || queues.some(({ reference }) => reference);
  return hasReference || new Set(hosts.map(({ factor }) => factor).filter(Boolean)).size > 1;
}
