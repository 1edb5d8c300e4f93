// A limit holds on a reference host or model. On another host it is multiplied by reference factor
// / own factor.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../system/process.js";
import type { Client } from "../shared/client.js";
import {
  fastest,
  parseHosts,
  parseSettings,
  parseTable,
  readLsfConf,
  sections,
} from "./listings.js";

/** Finds the CPU factor of a host or a model, asking only as far as is needed. */
export function factorFinder(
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
export async function unprintedReference(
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
