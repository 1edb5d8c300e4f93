// Reads a Slurm cluster's settings, partitions and accounting limits, and works out which of those
// hold for a job.

import type { Resources } from "../../pipeline/model.js";
import { countElements } from "../../system/collections.js";
import type { Ceiling, JobRequest, Limits, QueueLimit } from "../scheduler.js";
import { type Client, maxLimit, minLimit, query } from "../shared/client.js";
import { parseCount, parseDuration, rows, SLURM } from "./client.js";
import type { JobRecord } from "./squeue.js";

/** What `scontrol show config` prints, by key. */
export type Config = Map<string, string>;

export interface Partition {
  isDefault: boolean;
  qos?: string;
  minNodes?: number;
  /** Every job gets whole nodes. */
  isExclusive: boolean;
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
        isExclusive: field("OverSubscribe") === "EXCLUSIVE",
        minNodes: parseCount(field("MinNodes")),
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

// Works out which of a cluster's limits hold for a job, as slurmctld's acct_policy.c does.

/** Where a job goes. The cluster's defaults fill the gaps. */
export interface Destination {
  /** May name several, with commas. */
  partition?: string;
  account?: string;
  qos?: string;
}

/** What governs a job in one partition. */
interface Policies {
  partition?: Partition;
  /** The partition's QOS and the job's. Each limit is taken from the first that sets it. */
  qos: Qos[];
  association?: Association;
}

/** `liveJobs` gives the user's queued and running jobs, as the last query saw them. */
export function toLimits(
  cluster: Cluster,
  destinationOf: (job: JobRequest) => Destination,
  liveJobs: () => JobRecord[],
): Limits {
  const { config } = cluster;
  // When the controller's table is full, sbatch blocks for everyone, so one user should never fill
  // it.
  const tableSize = parseCount(config.get("MaxJobCount"));
  const usageOf = usageCounter(cluster);
  return {
    maxArray: maxArray(config),
    maxDependencies: 10_000,
    maxQueued: tableSize && Math.floor(tableSize * 0.9),
    counts: "elements",

    queueLimits(job: JobRequest): QueueLimit[] {
      const usage = usageOf(liveJobs());
      const limits = policiesOf(cluster, destinationOf(job)).flatMap(submitLimits);
      const byName = new Map<string, number>();
      for (const [name, max] of limits) byName.set(name, minLimit(byName.get(name), max)!);
      return [...byName].map(([name, max]) => ({ name, max, used: usage.get(name) ?? 0 }));
    },

    ceiling(resources: Resources, raw: string[] = []): Ceiling {
      const choices = policiesOf(cluster, destinationOf({ resources, raw }));
      return {
        cpus: maxLimit(choices.map(({ partition }) => partition?.cpus)),
        gpus: maxLimit(choices.map(({ partition }) => partition?.gpus)),
        memoryMb: maxLimit(choices.map(({ partition }) => partition?.memoryMb)),
        seconds: maxLimit(choices.map(longestRun)),
      };
    },
  };
}

export function maxArray(config: Config): number {
  // MaxArraySize bounds the index, and flow's indices start at 1.
  const highestIndex = Number(config.get("MaxArraySize") ?? 1001) - 1;
  const maxTasks = /max_array_tasks=(\d+)/.exec(config.get("SchedulerParameters") ?? "")?.[1];
  return Math.max(1, minLimit(highestIndex, parseCount(maxTasks))!);
}

export function getsSeveralNodes(cluster: Cluster, destination: Destination): boolean {
  return policiesOf(cluster, destination).some(({ partition }) => (partition?.minNodes ?? 1) > 1);
}

/** One item for each partition that the job may run in. */
function policiesOf(cluster: Cluster, destination: Destination): Policies[] {
  const defaultPartition = [...cluster.partitions].find(([, { isDefault }]) => isDefault)?.[0];
  const names = destination.partition ?? defaultPartition ?? "";
  const own = cluster.associations.filter(({ account, isDefault }) =>
    destination.account ? account === destination.account.toLowerCase() : isDefault,
  );
  return names.split(",").map((name) => {
    const partition = cluster.partitions.get(name);
    const association =
      own.find((one) => one.partition === name) ?? own.find((one) => one.partition === "");
    const ofPartition = cluster.qos.get(partition?.qos ?? "");
    const ofJob = cluster.qos.get(destination.qos?.toLowerCase() ?? association?.defaultQos ?? "");
    const qos = ofJob?.overridesPartition ? [ofJob, ofPartition] : [ofPartition, ofJob];
    return { partition, association, qos: qos.filter((one) => one !== undefined) };
  });
}

function longestRun({ partition, qos, association }: Policies): number | undefined {
  const policy = [...qos, association].find((level) => level?.seconds !== undefined);
  return minLimit(partition?.seconds, policy?.seconds);
}

/** The limits on queued jobs that Slurm checks, each under the name of the count that it bounds. */
function submitLimits({ qos, association }: Policies): [name: string, max: number][] {
  const limits: [string, number | undefined][] = [];
  const perUser = qos.find((one) => one.maxSubmit !== undefined);
  const perAccount = qos.find((one) => one.maxSubmitPerAccount !== undefined);
  const group = qos.find((one) => one.groupSubmit !== undefined);
  if (perUser) limits.push([nameOfQos(perUser), perUser.maxSubmit]);
  if (group) limits.push([nameOfQos(group), group.groupSubmit]);
  if (perAccount) limits.push([nameOfQos(perAccount, association), perAccount.maxSubmitPerAccount]);
  // A QOS's limit replaces the association's limit of the same kind, even a tighter one.
  if (association && !perUser && !perAccount) {
    limits.push([nameOfAssociation(association), association.maxSubmit]);
  }
  if (association && !group) limits.push([nameOfAssociation(association), association.groupSubmit]);
  return limits.filter((limit): limit is [string, number] => limit[1] !== undefined);
}

/** Counts the jobs under each name that `submitLimits` can give, once for each answer of squeue. */
function usageCounter(cluster: Cluster): (jobs: JobRecord[]) => Map<string, number> {
  let counted: JobRecord[] | undefined;
  const usage = new Map<string, number>();
  return (jobs) => {
    if (jobs === counted) return usage;
    counted = jobs;
    usage.clear();
    for (const job of jobs) {
      const names = policiesOf(cluster, job).flatMap(({ qos, association }) => [
        ...qos.flatMap((one) => [nameOfQos(one), nameOfQos(one, association)]),
        ...(association ? [nameOfAssociation(association)] : []),
      ]);
      for (const name of new Set(names)) {
        usage.set(name, (usage.get(name) ?? 0) + countElements(job.elements));
      }
    }
    return usage;
  };
}

function nameOfQos({ name }: Qos, within?: Association): string {
  return within ? `QOS ${name} for account ${within.account}` : `QOS ${name}`;
}

function nameOfAssociation({ account, partition }: Association): string {
  return partition ? `account ${account} in partition ${partition}` : `account ${account}`;
}
