import type { Resources } from "../../pipeline/model.js";
import type { Limits } from "../scheduler.js";
import { type Client, maxLimit, minLimit, query } from "../shared/client.js";
import { parseDuration, rows, SLURM } from "./client.js";

interface Partition {
  isDefault: boolean;
  qos?: string;
  seconds?: number;
  memoryMb?: number;
}

/** The limits of an association or a QOS. */
interface Policy {
  maxSubmit?: number;
  groupSubmit?: number;
  seconds?: number;
}

interface Association extends Policy {
  account: string;
  isDefault: boolean;
  /** Empty where it holds for every partition. */
  partition: string;
  qos: string;
}

/** A cluster's settings, as far as they bear on one user. */
export interface Cluster {
  config: Map<string, string>;
  partitions: Map<string, Partition>;
  associations: Association[];
  qos: Map<string, Policy>;
}

/** Where a job goes; the cluster's defaults fill the gaps. */
export interface Destination {
  partition?: string;
  account?: string;
  qos?: string;
}

/** The accounting database is not worth a long wait: a limit that flow could not read shows when it is hit. */
const ACCOUNTING_SECONDS = 5;

export async function readCluster(client: Client, user: string): Promise<Cluster> {
  const [settings, partitions, nodes] = await Promise.all([
    query(client, SLURM, ["scontrol", "show", "config"]),
    client(["scontrol", "--oneliner", "show", "partition"]),
    client(["sinfo", "--noheader", "--exact", "--format=%R|%m"]),
  ]);
  const config = new Map(
    [...settings.matchAll(/^(\w+) *= (.*)$/gm)].map(([, key, value]) => [key!, value!.trim()]),
  );
  const policies = /limits|safe/.test(config.get("AccountingStorageEnforce") ?? "")
    ? await readPolicies(client, user, config.get("ClusterName") ?? "")
    : { associations: [], qos: new Map() };
  return { config, partitions: parsePartitions(partitions.stdout, nodes.stdout), ...policies };
}

function parsePartitions(partitions: string, nodes: string): Map<string, Partition> {
  const largest = new Map<string, number>();
  for (const [name = "", memory] of rows(nodes))
    largest.set(name, Math.max(largest.get(name) ?? 0, count(memory) ?? 0));
  const lines = partitions.split("\n").filter((line) => line.startsWith("PartitionName="));
  return new Map(
    lines.map((line) => {
      const field = (key: string): string | undefined =>
        new RegExp(`(?:^| )${key}=(\\S*)`).exec(line)?.[1];
      const name = field("PartitionName")!;
      const memoryMb = minLimit(largest.get(name) || undefined, count(field("MaxMemPerNode")));
      const seconds = parseDuration(field("MaxTime"));
      return [
        name,
        { isDefault: field("Default") === "YES", qos: field("QoS"), seconds, memoryMb },
      ];
    }),
  );
}

async function readPolicies(
  client: Client,
  user: string,
  cluster: string,
): Promise<Pick<Cluster, "associations" | "qos">> {
  const show = async (...what: string[]): Promise<string[][]> =>
    rows(
      (await client(["sacctmgr", "--noheader", "--parsable2", "show", ...what], ACCOUNTING_SECONDS))
        .stdout,
    );
  const columns = "maxsubmit,grpsubmit,maxwall,account,defaultaccount,partition,defaultqos,qos";
  const [associations, qos] = await Promise.all([
    show("user", `name=${user}`, `cluster=${cluster}`, "withassoc", `format=${columns}`),
    show("qos", "format=maxsubmitpu,grpsubmit,maxwall,name"),
  ]);
  const policy = ([maxSubmit, groupSubmit, wall]: string[]): Policy => ({
    maxSubmit: count(maxSubmit),
    groupSubmit: count(groupSubmit),
    seconds: parseDuration(wall),
  });
  return {
    associations: associations.map((row) => {
      const [account = "", defaultAccount, partition = "", defaultQos, allowed = ""] = row.slice(3);
      const qos = defaultQos || (allowed.includes(",") ? "normal" : allowed);
      return { ...policy(row), account, isDefault: account === defaultAccount, partition, qos };
    }),
    qos: new Map(qos.map((row) => [row[3]!, policy(row)])),
  };
}

export function toLimits(
  cluster: Cluster,
  usual: Resources,
  destination: (of: Resources) => Destination,
): Limits {
  const { config } = cluster;
  // MaxArraySize bounds the index, and flow's indices start at 1.
  const highestIndex = Number(config.get("MaxArraySize") ?? 1001) - 1;
  const maxTasks = count(
    /max_array_tasks=(\d+)/.exec(config.get("SchedulerParameters") ?? "")?.[1],
  );
  // When the controller's table is full, sbatch blocks for everyone, so one user should never fill it.
  const table = count(config.get("MaxJobCount"));
  const { policy } = applying(cluster, destination(usual))[0]!;
  return {
    maxArray: Math.max(1, minLimit(highestIndex, maxTasks)!),
    maxDependencies: 10_000,
    maxQueued: minLimit(policy.maxSubmit, policy.groupSubmit, table && Math.floor(table * 0.9)),
    counts: "elements",
    ceiling(resources: Resources): { memoryMb?: number; seconds?: number } {
      const choices = applying(cluster, destination(resources));
      return {
        memoryMb: maxLimit(choices.map(({ partition }) => partition?.memoryMb)),
        seconds: maxLimit(
          choices.map(({ partition, policy }) => minLimit(partition?.seconds, policy.seconds)),
        ),
      };
    },
  };
}

/** For each partition that a job may run in, the limits that hold there. */
function applying(
  cluster: Cluster,
  destination: Destination,
): { partition?: Partition; policy: Policy }[] {
  const names =
    destination.partition ??
    [...cluster.partitions].find(([, { isDefault }]) => isDefault)?.[0] ??
    "";
  const own = cluster.associations.filter(({ account, isDefault }) =>
    destination.account ? account === destination.account.toLowerCase() : isDefault,
  );
  return names.split(",").map((name) => {
    const partition = cluster.partitions.get(name);
    const association =
      own.find((one) => one.partition === name) ?? own.find((one) => one.partition === "");
    // Slurm takes each limit from the first of these that sets it, not from the tightest.
    const levels = [
      cluster.qos.get(partition?.qos ?? ""),
      cluster.qos.get(destination.qos ?? association?.qos ?? ""),
      association,
    ];
    const first = (key: keyof Policy): number | undefined =>
      levels.find((level) => level?.[key] !== undefined)?.[key];
    return {
      partition,
      policy: {
        maxSubmit: first("maxSubmit"),
        groupSubmit: first("groupSubmit"),
        seconds: first("seconds"),
      },
    };
  });
}

function count(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") ? Number(text) : undefined;
}
