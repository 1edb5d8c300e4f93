import { setTimeout as sleep } from "node:timers/promises";
import type { Accounting, FinishedElement } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { parseMegabytes } from "./client.js";

/** qacct reads its whole file for each call, so beyond this many jobs one call fetches the whole run. */
const FEW = 3;
/** A stock cell writes its records every 15 seconds. */
const LAG_MS = 20_000;
const POLL_MS = 3000;

type Fields = Map<string, string>;

export async function explain(
  client: Client,
  ended: FinishedElement[],
  runId: string,
): Promise<Accounting[]> {
  let records = await readRecords(client, ended, runId);
  // Only the record tells a qdel from a limit, and a retry depends on which it was.
  const awaited = (one: FinishedElement): boolean =>
    records !== undefined && !records.has(keyOf(one)) && Date.now() - (warnedAt(one) ?? 0) < LAG_MS;
  for (const end = Date.now() + LAG_MS; Date.now() < end && ended.some(awaited); ) {
    await sleep(POLL_MS);
    records = await readRecords(client, ended, runId);
  }
  return ended.map((one) => {
    const record = records?.get(keyOf(one));
    if (!record) return {};
    const peak = peakMemory(record);
    return { ...toAccounting(one, record), ...(peak && { peakMemoryMb: Math.ceil(peak) }) };
  });
}

/** By token, because ids wrap around. */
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
      records.set(`${record.get("jobname")?.split(".").at(-1)} ${record.get("taskid")}`, record);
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

/** ru_maxrss would be better than address space, but versions disagree on its unit by a factor of 1024. */
function peakMemory(record: Fields): number | undefined {
  return parseMegabytes(record.get("maxrss")) || parseMegabytes(record.get("maxvmem"));
}

function toAccounting(ended: FinishedElement, record: Fields): Accounting {
  const { resources } = ended;
  const detail = (record.get("failed") ?? "").replace(/^\d+\s*:?\s*/, "");
  const code = Number.parseInt(record.get("failed") ?? "", 10);
  const outOfTime =
    Number.parseFloat(record.get("ru_wallclock") ?? "") >= (resources.seconds ?? Infinity) - 1;
  const outOfMemory =
    (parseMegabytes(record.get("maxvmem")) ?? 0) >= (resources.memoryMb ?? Infinity);
  // One code stands for every limit.
  if (code === 37) return { cause: outOfMemory && !outOfTime ? "memory" : "timeout", detail };
  const deletedBy = record.get("deleted_by") ?? "NONE";
  if (deletedBy !== "NONE") return { cause: "cancelled", detail: `deleted by ${deletedBy}` };
  if ((code === 0 || code === 100) && warnedAt(ended))
    return { cause: "cancelled", detail: "deleted with qdel" };
  if (code === 100)
    return {
      cause: "lost",
      detail: `ended by a signal, with status ${record.get("exit_status")?.replace(/ +/, " ")}`,
    };
  return code > 0 ? { cause: "lost", detail } : {};
}
