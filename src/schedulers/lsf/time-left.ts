// How long an LSF job has left, from its limits and the CPU factors that scale them.

import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Environment, Output } from "../../system/process.js";
import { type Client, minLimit, type TimeLeft } from "../shared/client.js";
import { parseHistories } from "./bjobs.js";
import {
  bparamsCommand,
  fastest,
  flavourOf,
  isOn,
  lsfClient,
  parseHosts,
  parseQueues,
  parseSettings,
  parseTable,
  readLsfConf,
  sections,
} from "./client.js";

const PATIENCE_SECONDS = 8;
const UNKNOWN: TimeLeft = {
  secondsLeft: null,
  wall: { used: null, allowed: null },
  cpu: { used: null, allowed: null },
};

/**
 * Undefined outside an LSF job. A limit that cannot be read or scaled makes the time left unknown,
 * never a guess.
 */
export async function timeLeft(
  env: Environment,
  client: Client = jobClient(env),
): Promise<TimeLeft | undefined> {
  if (!/^[1-9]\d*$/.test(env.LSB_JOBID ?? "")) return undefined;
  // The bare id of an array would list every element.
  const id =
    Number(env.LSB_JOBINDEX) > 0 ? `${env.LSB_JOBID}[${env.LSB_JOBINDEX}]` : env.LSB_JOBID!;
  // -UF is not used, because with it volclava shows the queue's maximum as the job's own limit.
  const [long, wide, lsid] = await Promise.all([
    client(["bjobs", "-l", id]),
    client(["bjobs", "-W", id]),
    client(["lsid"]),
  ]);
  const [job] = parseHistories(long.stdout, new Date());
  if (job?.started === undefined || lsid.status !== 0) return UNKNOWN;

  const flavour = flavourOf(lsid.stdout);
  const [host = ""] = (env.LSB_MCPU_HOSTS ?? env.LSB_HOSTS ?? "").trim().split(" ");
  // bswitch can move a running job to another queue.
  const queueName =
    /Queue <([^>]+)>/.exec(long.stdout.replace(/\n {21}/g, ""))?.[1] ?? env.LSB_QUEUE ?? "";
  const [queue] = parseQueues((await client(["bqueues", "-l", queueName])).stdout);
  const factorOf = factorFinder(client, env);

  /** Seconds on this host: Infinity if there is no limit, NaN if it is unknown. */
  async function allowed(kind: "run" | "cpu"): Promise<number> {
    const own = job?.limits[kind];
    const limit = own ?? queue?.defaults[kind] ?? queue?.maximum[kind];
    if (!limit) return queue ? Infinity : Number.NaN;
    const unprinted = !own && flavour === "volclava";
    const reference = unprinted
      ? await unprintedReference(queueName, client, env)
      : (limit.reference ?? host);
    if (reference === host) return limit.seconds;
    if (kind === "run" && flavour === "ibm") {
      const parameters = await client(bparamsCommand(flavour));
      if (parameters.status !== 0) return Number.NaN;
      if (isOn(parseSettings(parameters.stdout).ABS_RUNLIMIT)) return limit.seconds;
    }
    const [there, here] =
      reference && host ? await Promise.all([factorOf(reference), factorOf(host)]) : [];
    return there && here ? Math.floor((limit.seconds * there) / here) : Number.NaN;
  }

  const [run, cpu] = await Promise.all([allowed("run"), allowed("cpu")]);
  const used = Math.max(0, Math.floor(Date.now() / 1000) - job.started);
  const cpuUsed = parseCpuUsed(wide.stdout);
  // CPU time runs out soonest with every slot busy.
  const cpuLeft = cpu === Infinity ? cpu : (cpu - (cpuUsed ?? Number.NaN)) / slots(env);
  const finite = (seconds: number | undefined): number | null =>
    Number.isFinite(seconds) ? seconds! : null;
  return {
    secondsLeft: finite(Math.max(0, Math.floor(minLimit(run - used, cpuLeft) ?? Infinity))),
    wall: { used, allowed: finite(run) },
    cpu: { used: finite(cpuUsed), allowed: finite(cpu) },
  };
}

/** CPU_USED in `bjobs -W`. volclava prints `000:00:-2.00` until it has taken a sample. */
function parseCpuUsed(text: string): number | undefined {
  const [, hours, minutes, seconds] =
    [...text.matchAll(/\s(\d+):(\d\d):(-?\d+\.\d+)\s/g)].at(-1) ?? [];
  return hours
    ? Math.max(0, Math.floor(Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)))
    : undefined;
}

/** LSB_MCPU_HOSTS is `hostA 2 hostB 4`. */
function slots(env: Environment): number {
  const counts = (env.LSB_MCPU_HOSTS ?? "").trim().split(/\s+/);
  return counts.filter((_, i) => i % 2 === 1).reduce((sum, count) => sum + Number(count), 0) || 1;
}

/** A job may have changed its PATH, but LSF tells it where the commands are. */
function jobClient(env: Environment): Client {
  const client = lsfClient({
    ...env,
    PATH: [env.PATH, env.LSF_BINDIR].filter(Boolean).join(delimiter),
  });
  return (argv: string[]): Promise<Output> => client(argv, PATIENCE_SECONDS);
}

// A limit holds on a reference host or model. On another host it is multiplied by reference factor
// / own factor.

/** Finds the CPU factor of a host or a model, asking only as far as is needed. */
function factorFinder(
  client: Client,
  env: Environment,
): (name: string) => Promise<number | undefined> {
  let listed: Promise<Map<string, number>> | undefined;
  return async (name: string): Promise<number | undefined> => {
    // `lsinfo -m` would leave out a model that no host has.
    listed ??= client(["lsinfo", "-M"]).then(({ stdout }) =>
      factors(stdout, "MODEL_NAME", "CPU_FACTOR"),
    );
    const models = await listed;
    if (models.has(name)) return models.get(name);
    const [host] = parseTable((await client(["lshosts", "-w", name])).stdout, "HOST_NAME");
    // lshosts rounds a factor to one decimal.
    return models.get(host?.MODEL ?? "") ?? (Number(host?.CPUF) || sharedModels(env).get(name));
  };
}

/**
 * The reference of a queue's limits on volclava, whose bqueues never prints it: the first that
 * lsb.queues names, else the queue's or the cluster's DEFAULT_HOST_SPEC, else the fastest host.
 * Undefined if that cannot be told.
 */
async function unprintedReference(
  queue: string,
  client: Client,
  env: Environment,
): Promise<string | undefined> {
  const conf = readLsfConf(env);
  const read = (file: string): string => readText(conf?.LSB_CONFDIR, file);
  const own = sections(read("lsb.queues"), "Queue")
    .map(parseSettings)
    .find((settings) => settings.QUEUE_NAME === queue);
  if (!own) return undefined;
  return (
    /\/(\S+)/.exec(`${own.CPULIMIT} ${own.RUNLIMIT}`)?.[1] ??
    own.DEFAULT_HOST_SPEC ??
    parseSettings(read("lsb.params")).DEFAULT_HOST_SPEC ??
    fastest(parseHosts((await client(["lshosts", "-w"])).stdout))?.name
  );
}

/** The HostModel sections of lsf.shared and ego.shared. */
function sharedModels(env: Environment): Map<string, number> {
  const conf = readLsfConf(env);
  const folders = [conf?.LSF_CONFDIR, env.LSF_ENVDIR, env.EGO_CONFDIR, conf?.LSF_EGO_ENVDIR];
  const tables = folders
    .flatMap((folder) => ["lsf.shared", "ego.shared"].map((file) => readText(folder, file)))
    .flatMap((text) => sections(text, "HostModel"));
  return new Map(
    tables.reverse().flatMap((table) => [...factors(table, "MODELNAME", "CPUFACTOR")]),
  );
}

function factors(table: string, name: string, factor: string): Map<string, number> {
  const pairs = parseTable(table, name).map((row): [string, number] => [
    row[name]!,
    Number(row[factor]),
  ]);
  return new Map(pairs.filter(([, value]) => value > 0));
}

/** Compute nodes often lack the cluster's configuration, or may not read it. */
function readText(folder: string | undefined, file: string): string {
  try {
    return folder ? readFileSync(join(folder, file), "utf8") : "";
  } catch {
    return "";
  }
}
