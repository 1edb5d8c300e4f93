// What the server, its queues and its hosts allow.
import type { Ceiling, QueueLimit } from "../scheduler.js";
import { type Client, maxLimit, minLimit, noAnswer, query } from "../shared/client.js";
import {
  PBS,
  type PbsObject,
  parseCount,
  parseMegabytes,
  parseObjects,
  parseSeconds,
} from "./client.js";
import type { Usage } from "./qstat.js";

/** qsub's buffer for dependencies has 2,040 bytes, and OpenPBS 23 can crash as it enlarges it. */
const DEPEND_CHARACTERS = 2000;

export interface Cluster {
  server: PbsObject;
  queues: Map<string, PbsObject>;
  /** The most that any host has. */
  hostMemoryMb?: number;
  hostCpus?: number;
  hostGpus?: number;
  /** The resources that some host offers. It is empty where the hosts cannot be listed. */
  hostResources: Set<string>;
}

export async function readServer(client: Client): Promise<PbsObject> {
  const output = await client(["qstat", "-B", "-f"]);
  const [server] = output.status === 0 ? parseObjects(output.stdout) : [];
  if (!server) throw noAnswer(PBS, output);
  return server;
}

export async function readCluster(client: Client): Promise<Cluster> {
  const [server, queues, nodes] = await Promise.all([
    readServer(client),
    query(client, PBS, ["qstat", "-Q", "-f"]),
    // A site may keep pbsnodes from its users, and it fails where no host exists yet.
    client(["pbsnodes", "-a"]),
  ]);
  const hosts = nodes.status === 0 ? parseObjects(nodes.stdout) : [];
  const names = hosts.flatMap(({ attributes }) => Object.keys(attributes));
  const most = (name: string): number | undefined =>
    hosts.reduce(
      (count, { attributes }) =>
        Math.max(count, Number(attributes[`resources_available.${name}`]) || 0),
      0,
    ) || undefined;
  return {
    server,
    queues: new Map(parseObjects(queues).map((queue) => [queue.name, queue])),
    hostMemoryMb: maxLimit(
      hosts.map(({ attributes }) => parseMegabytes(attributes["resources_available.mem"])),
    ),
    hostCpus: most("ncpus"),
    hostGpus: most("ngpus"),
    hostResources: new Set(
      names.flatMap((name) => /^resources_available\.(.+)/.exec(name)?.[1] ?? []),
    ),
  };
}

/** How many job ids of the greatest length fit in one `-W depend=`. */
export function maxDependencies({ server }: Cluster): number {
  const { max_job_sequence_id: highest = "9999999", server_host: host = "" } = server.attributes;
  const idLength = `:${highest}[].`.length + Math.max(server.name.length, host.length);
  return Math.floor(DEPEND_CHARACTERS / idLength);
}

/** The limit on a user's jobs that a server or queue sets. Each subjob counts as a job. */
export function maxQueued({ attributes }: PbsObject, user: string): number | undefined {
  return minLimit(limitFor(attributes.max_queued, user), parseCount(attributes.max_queuable));
}

/** The limits that apply in one queue, other than the server's `max_queued`. */
export function queueLimits(
  cluster: Cluster,
  queueName: string | undefined,
  user: string,
  usage: Usage[],
): QueueLimit[] {
  const queue = queueNamed(cluster, queueName);
  const inQueue = usage.filter((job) => job.queue === queue?.name);
  const waiting = (jobs: Usage[]): number => jobs.reduce((sum, job) => sum + job.waiting, 0);
  const running = inQueue.reduce((sum, job) => sum + job.running, 0);
  const limits = [
    {
      name: "the server's queued_jobs_threshold",
      max: limitFor(cluster.server.attributes.queued_jobs_threshold, user),
      used: waiting(usage),
    },
    {
      name: `queue ${queue?.name}`,
      max: queue && maxQueued(queue, user),
      used: waiting(inQueue) + running,
    },
    {
      name: `the queued_jobs_threshold of queue ${queue?.name}`,
      max: limitFor(queue?.attributes.queued_jobs_threshold, user),
      used: waiting(inQueue),
    },
  ];
  return limits.filter((limit): limit is QueueLimit => limit.max !== undefined);
}

/**
 * Reads `[u:PBS_GENERIC=100],[u:ann=500],[o:PBS_ALL=9000]`, where a user's own entry replaces the
 * generic one. Other people's jobs count towards a group's or a project's limit, so flow learns of
 * those only when qsub refuses a job.
 */
function limitFor(text: string | undefined, user: string): number | undefined {
  const entries = [...(text ?? "").matchAll(/\[(\w:[^=\]]+)=(\d+)\]/g)];
  const limits = new Map(entries.map(([, who, limit]) => [who, Number(limit)]));
  return minLimit(limits.get(`u:${user}`) ?? limits.get("u:PBS_GENERIC"), limits.get("o:PBS_ALL"));
}

/** The most of each node, and the most time, that a job in this queue can have. */
export function ceiling(cluster: Cluster, queueName: string | undefined, nodes: number): Ceiling {
  const queue = queueNamed(cluster, queueName);
  // resources_max.mem limits the sum over a job's nodes.
  const jobMemoryMb = resourceMax(cluster, queue, "mem", parseMegabytes);
  const memoryMb = minLimit(jobMemoryMb && jobMemoryMb / nodes, cluster.hostMemoryMb);
  return {
    cpus: cluster.hostCpus,
    gpus: cluster.hostGpus,
    memoryMb: memoryMb && Math.floor(memoryMb),
    seconds: resourceMax(cluster, queue, "walltime", parseSeconds),
  };
}

/** A queue's maximum replaces the server's. A routing queue allows what some destination does. */
function resourceMax(
  cluster: Cluster,
  queue: PbsObject | undefined,
  resource: string,
  parse: (text: string | undefined) => number | undefined,
  visited: PbsObject[] = [],
): number | undefined {
  const key = `resources_max.${resource}`;
  const own = parse(queue?.attributes[key]);
  const destinations = queue?.attributes.route_destinations?.split(",");
  if (!queue || !destinations) return own ?? parse(cluster.server.attributes[key]);
  const path = [...visited, queue];
  const onward = destinations
    .map((name) => cluster.queues.get(name.trim()))
    .filter((next) => !next || !path.includes(next))
    .map((next) => resourceMax(cluster, next, resource, parse, path));
  return minLimit(own, maxLimit(onward));
}

function queueNamed({ server, queues }: Cluster, name: string | undefined): PbsObject | undefined {
  return queues.get(name ?? server.attributes.default_queue ?? "");
}
