// What the server, its queues and its hosts allow.
import type { Resources } from "../../pipeline/model.js";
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

const DEFAULT_MAX_ARRAY_SIZE = 10_000;

/** Where a job is sent, unless that is the default queue, and what decides where it goes on to. */
export interface Route {
  queue: string | undefined;
  resources: Resources;
}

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

/** The most subjobs in an array, on the server or, given a route, also in the queues on it. */
export function maxArray(cluster: Cluster, route?: Route): number {
  const { attributes } = cluster.server;
  const queues = route ? queuesOn(cluster, route) : [];
  return Math.min(
    parseCount(attributes.max_array_size) ?? DEFAULT_MAX_ARRAY_SIZE,
    ...queues.map((queue) => parseCount(queue.attributes.max_array_size) ?? Infinity),
  );
}

/**
 * The limits of the queues on a job's route, and the server's threshold. A routing queue accepts an
 * array for which the next queue has no room, and then keeps it for ever. It would also let a child
 * take the room that its held parent needs. So all that is on its way to a queue counts there.
 */
export function queueLimits(
  cluster: Cluster,
  route: Route,
  user: string,
  usage: Usage[],
): QueueLimit[] {
  const sum = (jobs: Usage[], key: "waiting" | "running"): number =>
    jobs.reduce((total, job) => total + job[key], 0);
  const ofQueue = (queue: PbsObject): Partial<QueueLimit>[] => {
    const jobs = usage.filter((job) => queuesOn(cluster, job).includes(queue));
    return [
      {
        name: `queue ${queue.name}`,
        max: maxQueued(queue, user),
        used: sum(jobs, "waiting") + sum(jobs, "running"),
      },
      {
        name: `the queued_jobs_threshold of queue ${queue.name}`,
        max: limitFor(queue.attributes.queued_jobs_threshold, user),
        used: sum(jobs, "waiting"),
      },
    ];
  };
  const ofServer = {
    name: "the server's queued_jobs_threshold",
    max: limitFor(cluster.server.attributes.queued_jobs_threshold, user),
    used: sum(usage, "waiting"),
  };
  return [ofServer, ...queuesOn(cluster, route).flatMap(ofQueue)].filter(
    (limit): limit is QueueLimit => limit.max !== undefined,
  );
}

/** The queue that a job is sent to, and then those that it is routed to. */
function queuesOn(cluster: Cluster, { queue, resources }: Route): PbsObject[] {
  const path: PbsObject[] = [];
  for (let next = queueNamed(cluster, queue); next && !path.includes(next); ) {
    path.push(next);
    const fitting = destinationsOf(cluster, next).filter((one) => one && takes(one, resources));
    // flow cannot tell who is in a group, so it counts on a queue that is open to all.
    next = fitting.find((one) => !isRestricted(one!)) ?? fitting[0];
  }
  return path;
}

/** A destination on another server is undefined. */
function destinationsOf({ queues }: Cluster, { attributes }: PbsObject): (PbsObject | undefined)[] {
  return attributes.route_destinations?.split(",").map((name) => queues.get(name.trim())) ?? [];
}

/** What the job does not ask for, the queue gives it by default. */
function takes({ attributes }: PbsObject, resources: Resources): boolean {
  const { nodes = 1, cpus = 1, ranks = 1, memoryMb, gpus, seconds } = resources;
  const fits = (name: string, asked: number | undefined, parse = parseCount): boolean =>
    asked === undefined ||
    (asked >= (parse(attributes[`resources_min.${name}`]) ?? 0) &&
      asked <= (parse(attributes[`resources_max.${name}`]) ?? Infinity));
  return (
    attributes.enabled === "True" &&
    fits("nodect", nodes) &&
    fits("ncpus", nodes * Math.max(cpus, ranks)) &&
    fits("ngpus", nodes * (gpus?.count ?? 0)) &&
    fits("mem", memoryMb && nodes * memoryMb, parseMegabytes) &&
    fits("walltime", seconds, parseSeconds)
  );
}

function isRestricted({ attributes }: PbsObject): boolean {
  return attributes.acl_user_enable === "True" || attributes.acl_group_enable === "True";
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
  const destinations = queue ? destinationsOf(cluster, queue) : [];
  if (!queue || destinations.length === 0) return own ?? parse(cluster.server.attributes[key]);
  const path = [...visited, queue];
  const onward = destinations
    .filter((next) => !next || !path.includes(next))
    .map((next) => resourceMax(cluster, next, resource, parse, path));
  return minLimit(own, maxLimit(onward));
}

function queueNamed({ server, queues }: Cluster, name: string | undefined): PbsObject | undefined {
  return queues.get(name ?? server.attributes.default_queue ?? "");
}
