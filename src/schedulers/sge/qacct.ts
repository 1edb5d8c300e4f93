import type { Client } from "../client.js";
import type { Account, Ended } from "../scheduler.js";
import { parseMegabytes } from "./client.js";

/** qacct reads its whole file for each call, so beyond this many jobs one call fetches the whole run. */
const FEW = 3;

type Fields = Map<string, string>;

export async function explain(client: Client, ended: Ended[], runId: string): Promise<Account[]> {
  const ids = [...new Set(ended.map(({ id }) => id).filter(Boolean))];
  const records = new Map<string, Fields>();
  for (const job of ids.length > FEW ? [`*.${runId}-*`] : ids) {
    for (const record of parseQacct((await client(["qacct", "-j", job])).stdout)) {
      // By token, because ids wrap around.
      records.set(`${record.get("jobname")?.split(".").at(-1)} ${record.get("taskid")}`, record);
    }
  }
  return ended.map((one) => {
    const record = records.get(`${one.token} ${one.element}`);
    if (!record) return {};
    const peak = peakMemory(record);
    return { ...judge(one, record), ...(peak && { peakMemoryMb: Math.ceil(peak) }) };
  });
}

function parseQacct(output: string): Fields[] {
  const fields = /^(jobname|taskid|failed|exit_status|ru_wallclock|maxvmem|maxrss|deleted_by) +(.*?) *$/gm;
  return output
    .split(/^=+$/m)
    .map((block) => new Map([...block.matchAll(fields)].map(([, key, value]) => [key!, value!])));
}

/** ru_maxrss would be better than address space, but versions disagree on its unit by a factor of 1024. */
function peakMemory(record: Fields): number | undefined {
  return parseMegabytes(record.get("maxrss")) || parseMegabytes(record.get("maxvmem"));
}

function judge({ resources }: Ended, record: Fields): Account {
  const detail = (record.get("failed") ?? "").replace(/^\d+\s*:?\s*/, "");
  const code = Number.parseInt(record.get("failed") ?? "", 10);
  const outOfTime = Number.parseFloat(record.get("ru_wallclock") ?? "") >= (resources.seconds ?? Infinity) - 1;
  const outOfMemory = (parseMegabytes(record.get("maxvmem")) ?? 0) >= (resources.memoryMb ?? Infinity);
  // One code stands for every limit.
  if (code === 37) return { cause: outOfMemory && !outOfTime ? "memory" : "timeout", detail };
  const deletedBy = record.get("deleted_by") ?? "NONE";
  if (deletedBy !== "NONE") return { cause: "cancelled", detail: `deleted by ${deletedBy}` };
  if (code === 100)
    return { cause: "lost", detail: `ended by a signal, with status ${record.get("exit_status")?.replace(/ +/, " ")}` };
  return code > 0 ? { cause: "lost", detail } : {};
}
