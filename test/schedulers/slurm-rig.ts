// A Slurm module that is answered with recorded text.
import type { Site } from "../../src/pipeline/model.js";
import type { Context, Dependency, Submission } from "../../src/schedulers/scheduler.js";
import { slurm } from "../../src/schedulers/slurm/slurm.js";
import { type Answers, context, recorded, replay, submission } from "./replay.js";

const cluster: Answers = {
  "scontrol show config": recorded("slurm/config.txt"),
  "scontrol .*partition": recorded("slurm/partitions.txt"),
  sinfo: recorded("slurm/nodes.txt"),
  "sacctmgr .*user": recorded("slurm/associations.txt"),
  "sacctmgr .*qos": recorded("slurm/qos.txt"),
  squeue: recorded("slurm/squeue.txt"),
  "sacct ": recorded("slurm/sacct.txt"),
};
export const down = {
  status: 1,
  stderr: "slurm_load_jobs error: Unable to contact slurm controller (connect failure)",
};
export const noAccounting = { status: 1, stderr: "Slurm accounting storage is disabled" };

export async function open(
  answers: Answers = {},
  site: Partial<Site> = {},
  more: Partial<Context> = {},
) {
  const { client, calls } = replay({ ...cluster, ...answers });
  const dialect = slurm(context(site, more), client);
  const limits = await dialect.limits();
  const options = (fields: Partial<Submission>, pattern: RegExp, after: Dependency[] = []) =>
    dialect
      .command(submission(fields), { hold: false, after })
      .filter((word) => pattern.test(word));
  return { dialect, limits, calls, options };
}
