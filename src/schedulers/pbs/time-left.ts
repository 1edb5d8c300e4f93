import type { Environment } from "../../system/process.js";
import { type Client, minLimit } from "../shared/client.js";
import type { TimeLeft } from "../shared/time-left.js";
import { parseCount, parseObjects, parseSeconds } from "./attributes.js";
import { pbsClient } from "./client.js";

/** Undefined outside a PBS job. A job's Resource_List includes its queue's defaults and limits. */
export async function timeLeft(
  env: Environment,
  client: Client = pbsClient(withPbsOnPath(env)),
): Promise<TimeLeft | undefined> {
  // Slurm can set PBS_JOBID for old scripts, but only PBS's own daemon sets the cookie.
  if (!env.PBS_JOBID || !env.PBS_JOBCOOKIE) return undefined;
  const { stdout } = await client(["qstat", "-f", "-w", env.PBS_JOBID], 30);
  const job = parseObjects(stdout)[0]?.attributes ?? {};
  const wall = {
    used: wallUsed(job.stime, parseSeconds(job["resources_used.walltime"])),
    allowed: parseSeconds(job["Resource_List.walltime"]) ?? null,
  };
  const cpu = {
    used: parseSeconds(job["resources_used.cput"]) ?? null,
    allowed: parseSeconds(job["Resource_List.cput"]) ?? null,
  };
  const cores = parseCount(job["Resource_List.ncpus"]) || 1;
  const left = minLimit(
    wall.used === null || wall.allowed === null ? undefined : wall.allowed - wall.used,
    // The estimate takes all of the job's cores to be busy.
    cpu.allowed === null ? undefined : (cpu.allowed - (cpu.used ?? 0)) / cores,
  );
  return { secondsLeft: left === undefined ? null : Math.max(0, Math.floor(left)), wall, cpu };
}

/** The node reports usage only every minute or two, so the time since the start is more recent. */
function wallUsed(startTime: string | undefined, reported: number | undefined): number | null {
  const started = Date.parse(`${startTime} UTC`);
  if (Number.isNaN(started)) return reported ?? null;
  return Math.max(Math.floor((Date.now() - started) / 1000), reported ?? 0);
}

/** A job that runs no login shell has only /bin and /usr/bin on its PATH, but knows qsub's PATH. */
function withPbsOnPath(env: Environment): Environment {
  return { ...env, PATH: [env.PATH, env.PBS_O_PATH].filter(Boolean).join(":") };
}
