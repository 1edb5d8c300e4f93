// Reads from qacct why elements left the queue.
import { setTimeout as sleep } from "node:timers/promises";
import type { Accounting, FinishedElement } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { parseMegabytes } from "./client.js";

/**
 * qacct reads its whole file for each call, so beyond this many jobs one call fetches the whole
 * run.
 */
const FEW = 3;
/** A stock cell writes its records every 15 seconds. */
const LAG_MS = 20_000;
const POLL_MS = 3000;

/** Values of qacct's field `failed`. */
const RESCHEDULED = 25;
const QMASTER_LIMIT = 37;
const SIGNALLED = 100;
/**
 * Univa and Altair Grid Engine have codes for single limits, and number them differently by
 * release.
 */
const MEMORY_LIMIT = /enforced (memory|[hs]_(vmem|rss|data)|m_mem_free) limit/;
const TIME_LIMIT = /enforced [hs]_(rt|cpu) limit/;

type Fields = Map<string, string>;

/** `memoryResource` gives the name by which jobs ask for memory. */
export async function readAccounting(
  client: Client,
  ended: FinishedElement[],
  runId: string,
  memoryResource: () => Promise<string>,
): Promise<Accounting[]> {
  let records = await readRecords(client, ended, runId);
  // Only the record tells a qdel from a limit, and a retry depends on which it was.
  const awaited = (one: FinishedElement): boolean =>
    records !== undefined && !records.has(keyOf(one)) && Date.now() - (warnedAt(one) ?? 0) < LAG_MS;
  for (const end = Date.now() + LAG_MS; Date.now() < end && ended.some(awaited); ) {
    await sleep(POLL_MS);
    records = await readRecords(client, ended, runId);
  }
  // Many programs reserve more address space than the memory that they ask for. That explains a
  // kill only where the request is a limit on address space.
  const mayBeMemory = ended.some((one) => {
    const record = records?.get(keyOf(one));
    return record && failureCode(record) === SIGNALLED && exceedsMemory(one, record);
  });
  const limitsAddressSpace = mayBeMemory && /^[hs]_vmem$/.test(await memoryResource());
  return ended.map((one) => {
    const record = records?.get(keyOf(one));
    if (!record) return {};
    const peak = peakMemory(record);
    return {
      ...toAccounting(one, record, limitsAddressSpace),
      runSeconds: wallSeconds(record) || undefined,
      ...(peak && { peakMemoryMb: Math.ceil(peak) }),
    };
  });
}

/** Records are found by token, because job ids wrap around. */
function keyOf({ token, element }: FinishedElement): string {
  return `${token} ${element}`;
}

/** When the wrapper heeded Grid Engine's warning of a kill, if it did. */
function warnedAt({ output }: FinishedElement): number | undefined {
  const time = /^flow: Grid Engine ended this job at (\S+)$/m.exec(output())?.[1];
  return time === undefined ? undefined : Date.parse(time);
}

/** Undefined where accounting is off, or its file cannot be read from this host. */
async function readRecords(
  client: Client,
  ended: FinishedElement[],
  runId: string,
): Promise<Map<string, Fields> | undefined> {
  const ids = [...new Set(ended.map(({ id }) => id))];
  const records = new Map<string, Fields>();
  for (const job of ids.length > FEW ? [`*.${runId}-*`] : ids) {
    const { status, stdout, stderr } = await client(["qacct", "-j", job]);
    if (status !== 0 && !/job (id|name) .*not found/.test(stderr)) return undefined;
    for (const record of parseQacct(stdout)) {
      const key = `${record.get("jobname")?.split(".").at(-1)} ${record.get("taskid")}`;
      // A rescheduled element starts again, finds its attempt claimed and ends at once. That later
      // record must not hide why the task stopped.
      if (failureCode(records.get(key)) !== RESCHEDULED) records.set(key, record);
    }
  }
  return records;
}

function parseQacct(output: string): Fields[] {
  const fields =
    /^(jobname|taskid|failed|exit_status|ru_wallclock|maxvmem|maxrss|deleted_by) +(.*?) *$/gm;
  return output
    .split(/^=+$/m)
    .map((block) => new Map([...block.matchAll(fields)].map(([, key, value]) => [key!, value!])));
}

/**
 * ru_maxrss would be better than address space, but versions disagree on its unit by a factor of
 * 1024.
 */
function peakMemory(record: Fields): number | undefined {
  return parseMegabytes(record.get("maxrss")) || parseMegabytes(record.get("maxvmem"));
}

function wallSeconds(record: Fields): number {
  return Number.parseFloat(record.get("ru_wallclock") ?? "");
}

function failureCode(record: Fields | undefined): number {
  return Number.parseInt(record?.get("failed") ?? "", 10);
}

function exceedsMemory({ resources }: FinishedElement, record: Fields): boolean {
  return (parseMegabytes(record.get("maxvmem")) ?? 0) >= (resources.memoryMb ?? Infinity);
}

function toAccounting(
  ended: FinishedElement,
  record: Fields,
  limitsAddressSpace: boolean,
): Accounting {
  const { resources } = ended;
  const code = failureCode(record);
  const detail = (record.get("failed") ?? "").replace(/^\d+\s*:?\s*/, "");
  if (code === RESCHEDULED) return { cause: "lost", detail: "Grid Engine rescheduled the job" };
  if (MEMORY_LIMIT.test(detail)) return { cause: "memory", detail };

  const outOfTime = wallSeconds(record) >= (resources.seconds ?? Infinity) - 1;
  const outOfMemory = exceedsMemory(ended, record);
  // These records stand for every limit, so only the usage tells which was reached.
  const limit = outOfMemory && !outOfTime ? "memory" : "timeout";
  if (code === QMASTER_LIMIT) return { cause: limit, detail };
  if (TIME_LIMIT.test(detail)) return { cause: "timeout", detail };
  const deletedBy = record.get("deleted_by") ?? "NONE";
  // Open Cluster Scheduler names its own daemons here when they enforce a limit.
  if (/^(execd|qmaster)@/.test(deletedBy)) {
    return { cause: limit, detail: `${deletedBy} enforced a limit` };
  }
  if (deletedBy !== "NONE") return { cause: "cancelled", detail: `deleted by ${deletedBy}` };

  // Its earlier releases record a kill for a limit just as they do a qdel.
  if (code === SIGNALLED && outOfTime) return { cause: "timeout", detail: "it reached h_rt" };
  if (code === SIGNALLED && outOfMemory && limitsAddressSpace) {
    return { cause: "memory", detail: `it used ${record.get("maxvmem")} of address space` };
  }
  if ((code === 0 || code === SIGNALLED) && warnedAt(ended)) {
    return { cause: "cancelled", detail: "deleted with qdel" };
  }
  if (code === SIGNALLED) {
    const status = record.get("exit_status")?.replace(/ +/, " ");
    return { cause: "lost", detail: `ended by a signal, with status ${status}` };
  }
  return code > 0 ? { cause: "lost", detail } : {};
}
