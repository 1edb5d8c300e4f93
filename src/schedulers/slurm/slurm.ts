// Slurm, driven through sbatch, squeue, scontrol, scancel and sacct.
import { chunk, formatRange, toRanges } from "../../system/collections.js";
import { commandLine } from "../../system/quote.js";
import type {
  Accounting,
  ArrayScheduler,
  Context,
  FinishedElement,
  JobRequest,
  Limits,
  Queue,
  Refusal,
  StartConditions,
  Submission,
  SubmissionRef,
} from "../scheduler.js";
import {
  askOnce,
  type Client,
  cancelInBatches,
  checkNotHidden,
  checkResult,
  isSelf,
  refuseReserved,
  submitFailure,
  tokenIn,
} from "../shared/client.js";
import { helperRequest } from "../shared/raw-arguments.js";
import { type Change, choices, findRefusal } from "../shared/site-rules.js";
import { chosenCluster, SLURM, slurmClient } from "./client.js";
import {
  type Cluster,
  type Config,
  clusterName,
  type Destination,
  enforcesAccounts,
  getsSeveralNodes,
  maxArray,
  readCluster,
  readConfig,
  readPolicies,
  toLimits,
} from "./cluster.js";
import {
  classifyOptions,
  guessGpuPartition,
  optionValue,
  overriddenResource,
  parseOptions,
  partitionFor,
  RESERVED,
  sbatchCommand,
  sbatchOptions,
  testCommand,
} from "./sbatch.js";
import { isLive, type JobRecord, listJobs, readAccounting, toQueue } from "./squeue.js";

/** While the controller's job table is full, sbatch retries for two minutes before it says so. */
const SBATCH_SECONDS = 180;
const IDS_PER_CALL = 1000;
/** This many lists of elements fit in the 128 KiB that the kernel allows an argument. */
const LISTS_PER_CALL = 200;

export function slurm(
  context: Context,
  client: Client = slurmClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, runId } = context;
  const settings = sbatchOptions(site, context);
  /** The last answer of squeue, and the part of it that has not ended. */
  let listed: JobRecord[] = [];
  let live: JobRecord[] = [];
  const config = askOnce((): Promise<Config> => readConfig(client));
  const warnings = new Set<string>();

  function destinationOf({ resources, raw }: JobRequest): Destination {
    const options = parseOptions([...settings.args, ...raw]);
    const partition = optionValue(options, "partition") ?? partitionFor(resources, settings);
    return {
      partition: partition ?? env.SBATCH_PARTITION,
      account: optionValue(options, "account") ?? resources.account ?? env.SBATCH_ACCOUNT,
      qos: optionValue(options, "qos") ?? env.SBATCH_QOS,
    };
  }

  function warnOfOverrides(owner: string, raw: string[], { resources }: Submission): void {
    for (const option of parseOptions(raw)) {
      const key = overriddenResource(option, resources);
      const warning =
        `${owner} passes sbatch ${commandLine(option.words)}, ` +
        `which overrides "${key}" under "resources"`;
      if (key === undefined || warnings.has(warning)) continue;
      warnings.add(warning);
      context.note?.(warning);
    }
  }

  return {
    name: "slurm",
    takes: "submissions",

    cluster: async (): Promise<string> => clusterName(await config()),

    async limits(): Promise<Limits> {
      const cluster = await readCluster(client, user, config());
      settings.gpuPartition ??= guessGpuPartition(cluster.partitions, env);
      settings.getsSeveralNodes = (job) => getsSeveralNodes(cluster, destinationOf(job));
      return toLimits(cluster, destinationOf, () => live);
    },

    check(submission: Submission): void {
      const owners: [string, string[]][] = [
        [`the site file ${site.file}`, settings.args],
        [`job "${submission.job}"`, submission.raw],
      ];
      for (const [owner, raw] of owners) {
        refuseReserved(RESERVED, raw, owner, "sbatch");
        // The user did not write the resources of flow's own jobs, whose names are in brackets.
        if (!submission.job.startsWith("(")) warnOfOverrides(owner, raw, submission);
      }
    },

    helperRequest: (jobs: JobRequest[]): JobRequest =>
      helperRequest(jobs, site, {
        classify: classifyOptions,
        queueFor: (resources) => partitionFor(resources, settings),
      }),

    async findRefusal(): Promise<Refusal | undefined> {
      const cluster = await readCluster(client, user, config());
      const gpuPartition =
        settings.gpuPartition ??
        [...cluster.partitions].find(([name, { hasGpus }]) => hasGpus || /gpu/i.test(name))?.[0];
      return findRefusal(site, {
        scheduler: "slurm",
        errors: SLURM,
        maxArray: maxArray(cluster.config),
        offer: (job, changed) =>
          client(testCommand(job, { ...sbatchOptions(changed, context), gpuPartition })),
        // Accounts are read even where no limits are enforced, since a filter may ask for one.
        settings: async () =>
          settingsToTry({ ...cluster, ...(await readPolicies(client, user, cluster.config)) }),
        gpuSettings: gpuPartition ? [gpuForms(cluster, gpuPartition)] : undefined,
      });
    },

    command: (submission: Submission, conditions: StartConditions): string[] =>
      sbatchCommand(submission, conditions, settings),

    async submit(submission: Submission, conditions: StartConditions): Promise<string> {
      const output = await client(sbatchCommand(submission, conditions, settings), SBATCH_SECONDS);
      // Sites wrap sbatch in scripts that print more.
      const id = /^(?:Submitted batch job )?(\d+)(?:;\S+)?$/m.exec(output.stdout)?.[1];
      if (output.status === 0 && id) return id;
      throw submitFailure(SLURM, submission.job, output);
    },

    async release(ids: string[]): Promise<void> {
      for (const batch of chunk(ids, IDS_PER_CALL)) {
        const output = await client(["scontrol", "release", batch.join(",")]);
        checkResult(SLURM, "release the held jobs", output);
      }
    },

    startNowCommand: ({ id }): string[] => ["scontrol", "update", `JobId=${id}`, "Dependency="],

    async startEarly(targets: (SubmissionRef & { elements: number[] })[]): Promise<void> {
      for (const ids of chunk(targets.flatMap(elementIds), LISTS_PER_CALL)) {
        await client(["scontrol", "update", `JobId=${ids.join(",")}`, "Dependency="]);
      }
    },

    // Slurm delays a requeued job until its launch credential has expired: 2 minutes by default.
    async requeue(id: string): Promise<void> {
      checkResult(SLURM, "requeue the job", await client(["scontrol", "requeue", id]));
    },

    async query(open: SubmissionRef[]): Promise<Queue> {
      listed = await listJobs(client, user);
      const tokens = listed.map(({ name }) => tokenIn(name, runId));
      await checkNotHidden(SLURM, user, open, tokens, async () => {
        const isPrivate = /\bjobs\b/.test((await config()).get("PrivateData") ?? "");
        return isPrivate && !isSelf("root") && "PrivateData=jobs";
      });
      live = listed.filter(isLive);
      settings.arrays = new Set(listed.filter(({ array }) => array).map(({ id }) => id));
      // Without a database, 23.11 gives this reason to jobs that are only waiting their turn.
      const doubtful = live.filter(({ reason }) => reason === "InvalidAccount");
      if (doubtful.length > 0 && !enforcesAccounts(await config())) {
        for (const record of doubtful) record.reason = "None";
      }
      return toQueue(live, runId);
    },

    accounting: (ended: FinishedElement[]): Promise<Accounting[]> =>
      readAccounting(client, ended, listed, chosenCluster(env)),

    cancel(targets: (SubmissionRef & { elements?: number[] })[]): Promise<void> {
      return cancelInBatches(chunk(targets.flatMap(elementIds), IDS_PER_CALL), async (ids) =>
        checkResult(SLURM, "cancel the jobs", await client(["scancel", ...ids])),
      );
    },

    elementId: ({ id, size }: SubmissionRef, element: number): string =>
      size > 1 ? `${id}_${element}` : id,
  };
}

function elementIds({ id, size, elements }: SubmissionRef & { elements?: number[] }): string[] {
  if (!elements || elements.length >= size) return [id];
  return chunk(toRanges(elements), 50).map(
    (ranges) => `${id}_[${ranges.map(formatRange).join(",")}]`,
  );
}

/** For each setting that a site may insist on, the values that `doctor` tries. */
function settingsToTry({ associations, partitions }: Cluster): Change[][] {
  const accounts = associations
    .toSorted((a, b) => Number(b.isDefault) - Number(a.isDefault))
    .map(({ account }) => account);
  const queues = [...partitions]
    .sort(([, a], [, b]) => Number(a.hasGpus === true) - Number(b.hasGpus === true))
    .map(([name]) => name);
  const allowedQos = associations.flatMap((association) => association.allowedQos);
  const features = [...partitions.values()].flatMap((partition) => partition.features);
  return [
    choices(["per-node", "per-cpu", "none"], (memory) => ({ section: { memory } })),
    choices(accounts, (account) => ({ resources: { account } })),
    choices(queues, (queue) => ({ resources: { queue } })),
    choices(allowedQos, (qos) => ({ args: [`--qos=${qos}`] })),
    choices(features, (feature) => ({ args: [`--constraint=${feature}`] })),
  ];
}

/** A job that does not ask for a GPU has one only on a whole node, or where Slurm knows of none. */
function gpuForms({ config, partitions }: Cluster, partition: string): Change[] {
  const countsGpus = /\bgpu\b/.test(config.get("GresTypes") ?? "");
  const needNotAsk = !countsGpus || partitions.get(partition)?.isExclusive;
  const forms = ["gres", "gpus-per-node", ...(needNotAsk ? ["none"] : [])];
  return choices(forms, (gpus) => ({ section: { gpus } }));
}
