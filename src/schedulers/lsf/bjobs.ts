import { chunk } from "../../system/collections.js";
import type { Output } from "../../system/process.js";
import { toRanges } from "../../system/ranges.js";
import type { QueueEntry } from "../scheduler.js";
import { type Client, failure, tokenIn } from "../shared/client.js";

/** The states of a job that has not ended. A ZOMBI was killed on a silent host, and counts as ended for LSF too. */
const STATES: Record<string, QueueEntry["state"] | "ended"> = {
  PSUSP: "held",
  PEND: "pending",
  WAIT: "pending",
  PROV: "pending",
  DONE: "ended",
  EXIT: "ended",
  ZOMBI: "ended",
};

/** volclava says so of a job whose parent it lost in a restart. */
const HOPELESS = "Dependency condition invalid or never satisfied";
const NOTHING = /^No (unfinished |pending )?jobs? found|^Job <[^>]+> is not found/;

/** One row of `bjobs -w`: a job, or an element of an array. */
export interface JobRow {
  id: string;
  state: QueueEntry["state"];
  /** Set for arrays only. */
  name?: string;
  element?: number;
  /** The lines below it, which hold pending reasons. */
  reasons: string;
}

/** Names may hold spaces and a column may be empty, but flow's own names end in `[index]` just before the date. */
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

/** Runs bjobs. It exits 254 or 255 both when it finds nothing and when it fails, so its words decide. */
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

/** This run's part of the queue. One token has several ids where LSF made several jobs of one request. */
export async function entriesOf(
  rows: JobRow[],
  runId: string,
  client: Client,
): Promise<QueueEntry[]> {
  const own = rows.filter(({ name }) => name && tokenIn(name, runId));
  // Reasons cost a call, so they are read only when nothing moves.
  const hopeless = own.some(({ state }) => state === "running")
    ? new Set()
    : await findHopeless(own, client);
  const groups = new Map<string, Omit<QueueEntry, "elements"> & { members: number[] }>();
  for (const row of own) {
    const state = hopeless.has(`${row.id}[${row.element}]`) ? "error" : row.state;
    const key = `${row.id} ${state}`;
    if (!groups.has(key)) {
      const pendingReason = state === "error" ? { pendingReason: HOPELESS } : {};
      groups.set(key, {
        token: tokenIn(row.name!, runId)!,
        id: row.id,
        state,
        ...pendingReason,
        members: [],
      });
    }
    groups.get(key)!.members.push(row.element!);
  }
  return [...groups.values()].map(({ members, ...entry }) => ({
    ...entry,
    elements: toRanges(members),
  }));
}

async function findHopeless(rows: JobRow[], client: Client): Promise<Set<string>> {
  const pending = new Set(rows.filter(({ state }) => state === "pending").map(({ id }) => id));
  const hopeless = new Set<string>();
  for (const ids of chunk([...pending], 1000)) {
    for (const { id, element, reasons } of parseBjobs(
      (await client(["bjobs", "-w", "-p", ...ids])).stdout,
    )) {
      if (reasons.includes(HOPELESS)) hopeless.add(`${id}[${element}]`);
    }
  }
  return hopeless;
}
