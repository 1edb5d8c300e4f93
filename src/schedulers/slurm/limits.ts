// Works out which of a cluster's limits hold for a job, as slurmctld's acct_policy.c does.
import type { Resources } from "../../pipeline/model.js";
import { countElements } from "../../system/ranges.js";
import type { Ceiling, JobRequest, Limits, QueueLimit } from "../scheduler.js";
import { maxLimit, minLimit } from "../shared/client.js";
import { parseCount } from "./client.js";
import type { Association, Cluster, Partition, Qos } from "./cluster.js";
import type { JobRecord } from "./squeue.js";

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
  // MaxArraySize bounds the index, and flow's indices start at 1.
  const highestIndex = Number(config.get("MaxArraySize") ?? 1001) - 1;
  const maxTasks = /max_array_tasks=(\d+)/.exec(config.get("SchedulerParameters") ?? "")?.[1];
  // When the controller's table is full, sbatch blocks for everyone, so one user should never fill
  // it.
  const tableSize = parseCount(config.get("MaxJobCount"));
  const usageOf = usageCounter(cluster);
  return {
    maxArray: Math.max(1, minLimit(highestIndex, parseCount(maxTasks))!),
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
