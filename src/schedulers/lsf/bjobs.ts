import { chunk } from "../../system/collections.js";
import type { Output } from "../../system/process.js";
import { toRanges } from "../../system/ranges.js";
import type { QueueEntry } from "../scheduler.js";
import { type Client, failure, tokenIn } from "../shared/client.js";

/**
 * The states of a job that has not ended. A ZOMBI was killed on a silent host, and counts as ended
 * for LSF too.
 */
const STATES: Record<string, QueueEntry["state"] | "ended"> = {
  PSUSP: "held",
  PEND: "pending",
  WAIT: "pending",
  PROV: "pending",
  DONE: "ended",
  EXIT: "ended",
  ZOMBI: "ended",
};

/** volclava gives this pending reason to a job whose parent it lost in a restart. */
const NEVER_SATISFIED = "Dependency condition invalid or never satisfied";
/**
 * volclava carries out the bresume of an array in its next scheduling cycle. This is two cycles of
 * the default length.
 */
const RELEASE_SECONDS = 120;
const NOTHING = /^No (unfinished |pending )?jobs? found|^Job <[^>]+> is not found/;

/** One row of `bjobs -w`: a job, or an element of an array. */
export interface JobRow {
  id: string;
  state: QueueEntry["state"];
  /** The name and the element are set for arrays only. */
  name?: string;
  element?: number;
  /** The lines below the row, which hold pending reasons. */
  reasons: string;
}

/**
 * Names may hold spaces and a column may be empty, but flow's own names end in `[index]` just
 * before the date.
 */
export function parseBjobs(text: string): JobRow[] {
  return text.split(/\n(?=\d)/).flatMap((record) => {
    const [line = "", ...below] = record.split("\n");
    const [, id, stat] = /^(\d+)\s+\S+\s+([A-Z]+)\s/.exec(line) ?? [];
    // Suspended and unknown jobs are not over.
    const state = STATES[stat ?? ""] ?? "running";
    if (!id || state === "ended") return [];
    const [, name, element] = /\s([^\s[]+)\[(\d+)\]\s[^[]*$/.exec(line) ?? [];
    return [
      {
        id,
        state,
        name,
        element: element ? Number(element) : undefined,
        reasons: below.join("\n"),
      },
    ];
  });
}

/**
 * Runs bjobs. It exits 254 or 255 both when it finds nothing and when it fails, so its words
 * decide.
 */
export async function listJobs(client: Client, args: string[]): Promise<JobRow[]> {
  const output = await client(["bjobs", "-w", ...args]);
  if (!answered(output)) throw failure("unreachable", "LSF did not list its jobs", output);
  return parseBjobs(output.stdout);
}

function answered({ status, stdout, stderr }: Output): boolean {
  const listed = /^JOBID\s/m.test(stdout);
  if (status === undefined) return false;
  if (status === 0 && listed) return true;
  const said = `${stderr}\n${listed ? "" : stdout}`
    .split("\n")
    .filter((line) => line.trim() !== "");
  return (
    said.some((line) => NOTHING.test(line)) && (!listed || said.every((line) => NOTHING.test(line)))
  );
}

/**
 * This run's part of the queue. One token has several ids where LSF made several jobs of one
 * request.
 */
export async function entriesOf(
  rows: JobRow[],
  runId: string,
  client: Client,
): Promise<QueueEntry[]> {
  const own = rows.filter(({ name }) => name && tokenIn(name, runId));
  // Reasons cost a call, so they are read only when nothing runs.
  const anyRunning = own.some(({ state }) => state === "running");
  const reasons = anyRunning ? new Map<string, string>() : await readReasons(own, client);
  const groups = new Map<string, Omit<QueueEntry, "elements"> & { members: number[] }>();
  for (const row of own) {
    const condition = conditionOf(row, reasons.get(`${row.id}[${row.element}]`) ?? "");
    const key = `${row.id} ${condition.state} ${condition.hold?.by}`;
    const token = tokenIn(row.name!, runId)!;
    if (!groups.has(key)) groups.set(key, { token, id: row.id, ...condition, members: [] });
    groups.get(key)!.members.push(row.element!);
  }
  return [...groups.values()].map(({ members, ...entry }) => ({
    ...entry,
    elements: toRanges(members),
  }));
}

function conditionOf(
  { id, state }: JobRow,
  reasons: string,
): Pick<QueueEntry, "state" | "pendingReason" | "hold"> {
  if (state === "pending" && reasons.includes(NEVER_SATISFIED)) {
    return { state: "error", pendingReason: NEVER_SATISFIED };
  }
  if (state !== "held" || !/suspended/i.test(reasons)) return { state };
  const by = /admin/i.test(reasons) ? "administrator" : "user";
  return { state, hold: { by, releaseCommand: `bresume ${id}`, releaseSeconds: RELEASE_SECONDS } };
}

/** The pending reasons of each waiting element, by `id[element]`. */
async function readReasons(rows: JobRow[], client: Client): Promise<Map<string, string>> {
  const reasons = new Map<string, string>();
  for (const ids of chunk([...new Set(rows.map(({ id }) => id))], 1000)) {
    const { stdout } = await client(["bjobs", "-w", "-p", ...ids]);
    for (const row of parseBjobs(stdout)) reasons.set(`${row.id}[${row.element}]`, row.reasons);
  }
  return reasons;
}
