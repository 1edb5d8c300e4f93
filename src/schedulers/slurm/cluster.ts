// Reads a Slurm cluster's settings, partitions and accounting limits.
import { type Client, maxLimit, minLimit, query } from "../shared/client.js";
import { parseCount, parseDuration, rows, SLURM } from "./client.js";

/** What `scontrol show config` prints, by key. */
export type Config = Map<string, string>;

export interface Partition {
  isDefault: boolean;
  qos?: string;
  seconds?: number;
  memoryMb?: number;
  /** The most that any of its nodes has. */
  cpus?: number;
  gpus?: number;
  /** Undefined if the site hides its nodes. */
  hasGpus?: boolean;
  /** The features of its nodes, which `--constraint` chooses among. */
  features: string[];
}

/** The limits that both an association and a QOS can set. */
interface Policy {
  /** For each user. */
  maxSubmit?: number;
  groupSubmit?: number;
  seconds?: number;
}

export interface Qos extends Policy {
  name: string;
  maxSubmitPerAccount?: number;
  /** The flag OverPartQOS: this QOS's limits win over those of the partition's QOS. */
  overridesPartition: boolean;
}

export interface Association extends Policy {
  account: string;
  isDefault: boolean;
  /** Empty if the association holds for every partition. */
  partition: string;
  defaultQos: string;
  allowedQos: string[];
}

/** A cluster's settings, as far as they bear on one user. */
export interface Cluster {
  config: Config;
  partitions: Map<string, Partition>;
  associations: Association[];
  qos: Map<string, Qos>;
}

/**
 * A limit that flow could not read shows when it is hit, so the database is not worth a long wait.
 */
const ACCOUNTING_SECONDS = 5;

export async function readConfig(client: Client): Promise<Config> {
  const text = await query(client, SLURM, ["scontrol", "show", "config"]);
  const settings = [...text.matchAll(/^([\w[\]]+) *= (.*)$/gm)];
  return new Map(settings.map(([, key, value]) => [key!, value!.trim()]));
}

/** Many clusters keep a stock name such as `cluster`, so the primary controller is added to it. */
export function clusterName(config: Config): string {
  const host = config.get("SlurmctldHost[0]")?.replace(/\(.*/, "");
  // The setting may be a range of ports.
  const port = Number.parseInt(config.get("SlurmctldPort") ?? "", 10);
  return `${config.get("ClusterName")}@${host}:${port}`;
}

/** Whether the cluster checks a job's account at all. Each enforced setting implies that. */
export function enforcesAccounts(config: Config): boolean {
  return (config.get("AccountingStorageEnforce") ?? "none") !== "none";
}

export async function readCluster(
  client: Client,
  user: string,
  pendingConfig: Promise<Config>,
): Promise<Cluster> {
  const [config, partitions, nodes] = await Promise.all([
    pendingConfig,
    client(["scontrol", "--oneliner", "show", "partition"]),
    // PrivateData=nodes makes this fail, and flow then knows less of each partition.
    client(["sinfo", "--noheader", "--exact", "--format=%R|%m|%G|%f|%c"]),
  ]);
  const policies = /limits|safe/.test(config.get("AccountingStorageEnforce") ?? "")
    ? await readPolicies(client, user, config)
    : { associations: [], qos: new Map() };
  return { config, partitions: parsePartitions(partitions.stdout, nodes.stdout), ...policies };
}

function parsePartitions(partitions: string, nodes: string): Map<string, Partition> {
  const kindsOfNode = rows(nodes);
  const lines = partitions.split("\n").filter((line) => line.startsWith("PartitionName="));
  return new Map(
    lines.map((line): [string, Partition] => {
      const field = (key: string): string | undefined =>
        new RegExp(`(?:^| )${key}=(\\S*)`).exec(line)?.[1];
      const name = field("PartitionName")!;
      const own = kindsOfNode.filter(([partition]) => partition === name);
      const largestMb = own.reduce((most, [, mb]) => Math.max(most, parseCount(mb) ?? 0), 0);
      const features = own.flatMap(([, , , list = "(null)"]) => list.split(","));
      const partition = {
        isDefault: field("Default") === "YES",
        qos: field("QoS"),
        seconds: parseDuration(field("MaxTime")),
        memoryMb: minLimit(largestMb || undefined, parseCount(field("MaxMemPerNode"))),
        cpus: maxLimit(own.map(([, , , , cpus]) => parseCount(cpus))),
        gpus: maxLimit(own.map(([, , gres = ""]) => countGpus(gres))) || undefined,
        hasGpus: own.length > 0 ? own.some(([, , gres = ""]) => /\bgpu\b/.test(gres)) : undefined,
        features: [...new Set(features)].filter((feature) => feature !== "(null)"),
      };
      return [name, partition];
    }),
  );
}

/** Adds up a list such as `gpu:a100:4(S:0-1),gpu:t4:2,tmp:100G`. */
function countGpus(gres: string): number {
  const counts = gres.matchAll(/(?:^|,)gpu:(?:[^:,(]+:)*(\d+)(?=$|[,(])/g);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

export async function readPolicies(
  client: Client,
  user: string,
  config: Config,
): Promise<Pick<Cluster, "associations" | "qos">> {
  const show = async (...what: string[]): Promise<string[][]> => {
    const argv = ["sacctmgr", "--noheader", "--parsable2", "show", ...what];
    return rows((await client(argv, ACCOUNTING_SECONDS)).stdout);
  };
  const cluster = config.get("ClusterName") ?? "";
  const columns = "maxsubmit,grpsubmit,maxwall,account,defaultaccount,partition,defaultqos,qos";
  const [associations, qos] = await Promise.all([
    show("user", `name=${user}`, `cluster=${cluster}`, "withassoc", `format=${columns}`),
    show("qos", "format=maxsubmitpu,grpsubmit,maxwall,name,maxsubmitpa,flags"),
  ]);
  return {
    associations: associations.map(parseAssociation),
    qos: new Map(qos.map(parseQos).map((one) => [one.name, one])),
  };
}

function parsePolicy([maxSubmit, groupSubmit, wall]: string[]): Policy {
  return {
    maxSubmit: parseCount(maxSubmit),
    groupSubmit: parseCount(groupSubmit),
    seconds: parseDuration(wall),
  };
}

function parseAssociation(row: string[]): Association {
  const [account = "", defaultAccount, partition = "", defaultQos, allowed = ""] = row.slice(3);
  const allowedQos = allowed.split(",").filter(Boolean);
  return {
    ...parsePolicy(row),
    account,
    isDefault: account === defaultAccount,
    partition,
    defaultQos: defaultQos || (allowedQos.length === 1 ? allowedQos[0]! : "normal"),
    allowedQos,
  };
}

function parseQos(row: string[]): Qos {
  const [name = "", maxSubmitPerAccount, flags = ""] = row.slice(3);
  return {
    ...parsePolicy(row),
    name,
    maxSubmitPerAccount: parseCount(maxSubmitPerAccount),
    overridesPartition: /OverPartQOS/i.test(flags),
  };
}
