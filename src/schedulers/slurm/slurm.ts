import type { Resources } from "../../pipeline/model.js";
import { chunk } from "../../system/collections.js";
import { formatRange, toRanges } from "../../system/ranges.js";
import type {
  Accounting,
  ArrayScheduler,
  Context,
  FinishedElement,
  Limits,
  Queue,
  StartConditions,
  Submission,
  SubmissionRef,
} from "../scheduler.js";
import {
  type Client,
  checkResult,
  query,
  refuseReserved,
  submitFailure,
} from "../shared/client.js";
import { explain } from "./accounting.js";
import { SLURM, slurmClient } from "./client.js";
import { type Destination, readCluster, toLimits } from "./limits.js";
import { partitionFor, RESERVED, type SbatchOptions, sbatchCommand } from "./sbatch.js";
import { type JobRecord, parseSqueue, squeueCommand, toQueue } from "./squeue.js";

/** The site file's `slurm` section. */
interface Section {
  args?: string[];
  "kill-on-invalid-dep"?: boolean;
}

/** While the controller's job table is full, sbatch retries for two minutes before it says so. */
const SBATCH_SECONDS = 180;
const IDS_PER_CALL = 1000;

export function slurm(
  context: Context,
  client: Client = slurmClient(context.env, context.workdir),
): ArrayScheduler {
  const { site, env, user, workdir, runId } = context;
  const section = (site.sections.slurm ?? {}) as Section;
  const setting: SbatchOptions = {
    workdir,
    args: section.args ?? [],
    killOnInvalidDependency: section["kill-on-invalid-dep"] ?? true,
    mayRaisePriority: user === "root",
    gpuPartition: site.gpuQueue,
    arrays: new Set(),
  };
  let remembered: JobRecord[] = [];

  const destination = (resources: Resources): Destination => ({
    partition: partitionFor(resources, setting) ?? env.SBATCH_PARTITION,
    account: resources.account ?? env.SBATCH_ACCOUNT,
    qos: /(?:^| )(?:--qos[= ]|-q ?)(\S+)/.exec(setting.args.join(" "))?.[1] ?? env.SBATCH_QOS,
  });

  return {
    name: "slurm",
    takes: "submissions",

    async limits(): Promise<Limits> {
      const cluster = await readCluster(client, user);
      if (cluster.partitions.has("gpu")) setting.gpuPartition ??= "gpu";
      return toLimits(cluster, site.resources, destination);
    },

    check({ job, raw }: Submission): void {
      refuseReserved(RESERVED, setting.args, `the site file ${site.file}`, "sbatch");
      refuseReserved(RESERVED, raw, `job "${job}"`, "sbatch");
    },

    command: (submission: Submission, placement: StartConditions): string[] =>
      sbatchCommand(submission, placement, setting),

    async submit(submission: Submission, placement: StartConditions): Promise<string> {
      const output = await client(sbatchCommand(submission, placement, setting), SBATCH_SECONDS);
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

    async query(): Promise<Queue> {
      remembered = parseSqueue(await query(client, SLURM, squeueCommand(user)));
      setting.arrays = new Set(remembered.filter(({ array }) => array).map(({ id }) => id));
      return toQueue(remembered, runId);
    },

    accounting: (ended: FinishedElement[]): Promise<Accounting[]> =>
      explain(client, ended, remembered),

    async cancel(targets: (SubmissionRef & { elements?: number[] })[]): Promise<void> {
      const ids = targets.flatMap(({ id, size, elements }) =>
        elements && elements.length < size
          ? chunk(toRanges(elements), 50).map(
              (ranges) => `${id}_[${ranges.map(formatRange).join(",")}]`,
            )
          : [id],
      );
      for (const batch of chunk(ids, IDS_PER_CALL))
        checkResult(SLURM, "cancel the jobs", await client(["scancel", ...batch]));
    },

    elementId: ({ id, size }: SubmissionRef, element: number): string =>
      size > 1 ? `${id}_${element}` : id,
  };
}
