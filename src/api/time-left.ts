// `flow time-left`: how long the job or task around this process may still run.
import { ENTRIES } from "../schedulers/registry.js";
import type { TimeLeft } from "../schedulers/shared/client.js";
import type { Environment } from "../system/process.js";

/**
 * The scheduler's clock and the wrapper's differ a little even where both count down the same
 * limit.
 */
const SAME_LIMIT_SECONDS = 5;

/**
 * What the batch job that this process runs in may still use. The job need not be one of flow's; if
 * it is, the task's own time limit counts too. Undefined outside any job.
 */
export async function timeLeft(env: Environment = process.env): Promise<TimeLeft | undefined> {
  const answers = await Promise.all(Object.values(ENTRIES).map((entry) => entry.timeLeft?.(env)));
  // Jobs can nest, as when one scheduler's job starts another's worker.
  const [job] = answers
    .filter((answer) => answer !== undefined)
    .sort((a, b) => (a.secondsLeft ?? Number.MAX_VALUE) - (b.secondsLeft ?? Number.MAX_VALUE));
  if (!/^\d+$/.test(env.FLOW_DEADLINE ?? "")) return job;

  const deadline = Number(env.FLOW_DEADLINE) + grantedSeconds(env, job);
  const secondsLeft = Math.max(0, Math.floor(deadline - Date.now() / 1000));
  if (job && job.secondsLeft !== null && job.secondsLeft <= secondsLeft + SAME_LIMIT_SECONDS) {
    return { ...job, secondsLeft: Math.min(secondsLeft, job.secondsLeft) };
  }
  const used = job?.wall.used ?? null;
  return {
    secondsLeft,
    wall: { used, allowed: used === null ? null : used + secondsLeft },
    cpu: job?.cpu ?? { used: null, allowed: null },
  };
}

/**
 * What a Slurm administrator has added to the job's limit, which the wrapper adds to the task's.
 */
function grantedSeconds(env: Environment, job: TimeLeft | undefined): number {
  const asked = Math.ceil(Number(env.__flow_allocation_seconds) / 60) * 60;
  return asked > 0 ? Math.max(0, (job?.wall.allowed ?? 0) - asked) : 0;
}
