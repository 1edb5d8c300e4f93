import { statSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../system/process.js";
import { type Client, minLimit } from "../shared/client.js";
import type { TimeLeft } from "../shared/time-left.js";
import { parseSeconds, sgeClient } from "./client.js";
import { hardRequests, readDetails, taskOf } from "./qstat.js";
import { pairs, qstatXml, text } from "./xml.js";

/**
 * Undefined outside a Grid Engine job. A soft limit counts, since its signal ends a program that
 * does not trap it.
 */
export async function timeLeft(
  env: Environment,
  client: Client = sgeClient(env),
): Promise<TimeLeft | undefined> {
  const { JOB_ID: id, SGE_JOB_SPOOL_DIR: spool } = env;
  if (!id || !spool) return undefined;
  const instance = `${env.QUEUE}@${env.HOSTNAME}`;
  const [details, queue] = await Promise.all([
    readDetails(client, [id]),
    qstatXml(client, ["-F", "h_rt,s_rt,h_cpu,s_cpu", "-s", "s", "-q", instance], 8).catch(
      () => undefined,
    ),
  ]);
  const job = details.get(id);
  const task = taskOf(job, Number(env.SGE_TASK_ID) || 1);
  const sources = [hardRequests(job), pairs(queue, "@_name", "#text")];
  // Without the job's own request, the queue's limit could promise far too much.
  const limit = (...names: string[]): number | undefined =>
    job &&
    minLimit(...sources.flatMap((source) => names.map((name) => parseSeconds(source.get(name)))));

  // The shepherd writes this file as it starts the job, by this host's own clock.
  const started =
    statSync(join(spool, "pid"), { throwIfNoEntry: false })?.mtimeMs ??
    startTime(text(task, "JAT_start_time"));
  const slots = Number(env.NSLOTS) || 1;
  const cpuPerSlot = limit("h_cpu", "s_cpu");
  const cpuUsed = pairs(task?.JAT_scaled_usage_list, "UA_name", "UA_value").get("cpu");
  const wall = {
    used: started ? Math.floor((Date.now() - started) / 1000) : null,
    allowed: limit("h_rt", "s_rt") ?? null,
  };
  const cpu = {
    used: cpuUsed ? Math.round(Number(cpuUsed)) : null,
    allowed: cpuPerSlot ? cpuPerSlot * slots : null,
  };
  const left = minLimit(
    wall.used === null || wall.allowed === null ? undefined : wall.allowed - wall.used,
    // CPU time is counted as if every slot were busy. Usage is reported only now and then, and not
    // at all in the first seconds.
    cpu.allowed === null ? undefined : (cpu.allowed - (cpu.used ?? 0)) / slots,
  );
  return { secondsLeft: left === undefined ? null : Math.max(0, Math.floor(left)), wall, cpu };
}

/**
 * Milliseconds since the epoch, from a count of seconds, milliseconds or microseconds, as the
 * version has it.
 */
function startTime(digits: string): number | undefined {
  return /^\d{10,}$/.test(digits) ? Number(digits.slice(0, 10)) * 1000 : undefined;
}
