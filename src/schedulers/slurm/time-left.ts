import type { Environment } from "../../system/process.js";
import type { Client } from "../shared/client.js";
import type { TimeLeft } from "../shared/time-left.js";
import { parseDuration, rows, slurmClient } from "./client.js";

/** Undefined outside a Slurm job. Slurm sets no limit on CPU time. */
export async function timeLeft(
  env: Environment,
  client: Client = slurmClient(env),
): Promise<TimeLeft | undefined> {
  const id = env.SLURM_JOB_ID ?? env.SLURM_JOBID;
  if (!id) return undefined;
  // One element has the array's own id, which would name its siblings too.
  const job = env.SLURM_ARRAY_JOB_ID ? `${env.SLURM_ARRAY_JOB_ID}_${env.SLURM_ARRAY_TASK_ID}` : id;
  const [queue, steps] = await Promise.all([
    client(["squeue", "--noheader", "--states=all", `--jobs=${job}`, "--format=%M|%l"], 8),
    client(
      [
        "sstat",
        "--noheader",
        "--parsable2",
        "--allsteps",
        `--jobs=${id}`,
        "--format=jobid,tresusageintot",
      ],
      3,
    ),
  ]);
  const [line] = rows(queue.stdout);
  const { used, allowed } = line
    ? { used: parseDuration(line[0]) ?? null, allowed: parseDuration(line[1]) ?? null }
    : asStarted(env);
  const cpu = rows(steps.stdout).flatMap(
    ([, usage = ""]) => parseDuration(/\bcpu=([^,]*)/.exec(usage)?.[1]) ?? [],
  );
  return {
    secondsLeft: used === null || allowed === null ? null : Math.max(0, allowed - used),
    wall: { used, allowed },
    cpu: {
      used: cpu.length > 0 ? cpu.reduce((sum, seconds) => sum + seconds) : null,
      allowed: null,
    },
  };
}

/**
 * From 23.02 a job is told its start and end. Those times miss a later change of its limit, so
 * squeue comes first.
 */
function asStarted(env: Environment): TimeLeft["wall"] {
  const [start, end] = [Number(env.SLURM_JOB_START_TIME), Number(env.SLURM_JOB_END_TIME)];
  return start && end
    ? { used: Math.floor(Date.now() / 1000) - start, allowed: end - start }
    : { used: null, allowed: null };
}
