// Reads the user's jobs from squeue.
import { userInfo } from "node:os";
import type { Output } from "../../system/process.js";
import { countElements, parseRanges, type Range } from "../../system/ranges.js";
import type { Hold, Queue, QueueEntry } from "../scheduler.js";
import { type Client, noAnswer, tokenIn } from "../shared/client.js";
import { rows, SLURM } from "./client.js";

/** One line of squeue: a job, an element, or the pending elements of an array. */
export interface JobRecord {
  id: string;
  array: boolean;
  elements: Range[];
  state: string;
  reason: string;
  partition: string;
  qos: string;
  account: string;
  name: string;
}

/**
 * REVOKED is not among these. In a federation, the cluster that took a job shows it as REVOKED
 * while a sibling runs it, and goes on doing so until it forgets the job (fed_mgr_job_revoke).
 */
const ENDED =
  /^(COMPLETED|FAILED|CANCELLED|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|DEADLINE|PREEMPTED)\b/;
const WAITING = /^(PENDING|REQUEUE|RESV_DEL_HOLD|SPECIAL_EXIT)/;

/** Reasons for waiting that no amount of time will clear. */
const PERMANENT_REASONS: [reason: RegExp, text: string][] = [
  [/^PartitionTimeLimit/, "it asks for more time than its partition allows"],
  [
    /^PartitionNodeLimit/,
    "it asks for a number of nodes that its partition does not allow, or does not have up",
  ],
  [/^PartitionConfig/, "it asks for more than its partition has"],
  [/^BadConstraints/, "no node meets its constraints"],
  [/^MaxMemPerLimit/, "it asks for more memory than its partition allows"],
  [/^(QOS|Assoc)MaxWallDurationPerJob/, "it asks for more time than its QOS or account allows"],
  [/^(QOS|Assoc)Max\w*Per(Job|Node)/, "it asks for more than its QOS or account allows one job"],
  [/^QOSMin/, "it asks for less than its QOS demands"],
  [/^(InvalidAccount|AccountNotAllowed)/, "its account is not valid for its partition"],
  [/^(InvalidQOS|QOSNotAllowed)/, "its QOS is not valid for its account or partition"],
  [/^ReservationDeleted/, "its reservation was deleted"],
];

const HOLDERS: Record<string, Hold["by"]> = { JobHeldUser: "user", JobHeldAdmin: "administrator" };

/** Every Slurm command repeats its complaints about slurm.conf, which say nothing of the query. */
const ABOUT_SETTINGS = /ignoring|obsolete|deprecated|defunct|NodeNames?=|\.conf\b/i;

/**
 * Lists ended jobs too, while the controller remembers them: they explain a kill where accounting
 * is off. Throws unless the list can be trusted.
 */
export async function listJobs(client: Client, user: string): Promise<JobRecord[]> {
  const output = await client([
    "squeue",
    "--noheader",
    "--all",
    "--states=all",
    `--user=${uidOrName(user)}`,
    "--format=%i|%T|%r|%P|%q|%a|%j",
  ]);
  const records = parseSqueue(output.stdout);
  // When squeue cannot look the user up, it says so, lists nothing and exits 0.
  if (output.status !== 0 || (records.length === 0 && reportsError(output))) {
    throw noAnswer(SLURM, output);
  }
  return records;
}

/** A uid spares squeue a look-up by name, which fails more often. A colleague has only a name. */
function uidOrName(user: string): string {
  try {
    const { username, uid } = userInfo();
    return username === user ? String(uid) : user;
  } catch {
    return user;
  }
}

function reportsError({ stderr }: Output): boolean {
  return stderr.split("\n").some((line) => /\berror:/.test(line) && !ABOUT_SETTINGS.test(line));
}

function parseSqueue(text: string): JobRecord[] {
  return rows(text).flatMap((row) => {
    const [jobId = "", state = "", reason = "", partition = "", qos = "", account = ""] = row;
    const job = parseJobId(jobId);
    const name = row.slice(6).join("|");
    return job ? [{ ...job, state, reason, partition, qos, account, name }] : [];
  });
}

/** Reads `12`, `12_3`, `12_[4-9,11%2]`, and `12+0` for a part of a heterogeneous job. */
export function parseJobId(text: string): Pick<JobRecord, "id" | "array" | "elements"> | undefined {
  const [, id, list] = /^(\d+)(?:\+\d+|_\[?([\d,:-]+)(?:%\d+)?\]?)?$/.exec(text) ?? [];
  if (id === undefined) return undefined;
  return { id, array: list !== undefined, elements: parseRanges(list ?? "1") };
}

export function isLive({ state }: JobRecord): boolean {
  return !ENDED.test(state);
}

export function toQueue(live: JobRecord[], runId: string): Queue {
  const entries = live.flatMap((record): QueueEntry[] => {
    const token = tokenIn(record.name, runId);
    return token ? [{ token, id: record.id, elements: record.elements, ...condition(record) }] : [];
  });
  return { entries, used: live.reduce((sum, { elements }) => sum + countElements(elements), 0) };
}

function condition(record: JobRecord): Pick<QueueEntry, "state" | "pendingReason" | "hold"> {
  const { id, state, reason } = record;
  if (!WAITING.test(state)) return { state: "running" };
  const by = HOLDERS[reason];
  if (by) {
    const hold = { by, releaseCommand: `scontrol release ${id}` };
    return { state: by === "user" ? "held" : "pending", hold };
  }
  if (/requeued.held|JobHoldMaxRequeue/i.test(reason)) {
    return { state: "error", pendingReason: `Slurm could not start it (${reason})` };
  }
  const text = PERMANENT_REASONS.find(([pattern]) => pattern.test(reason))?.[1];
  return text ? { state: "pending", pendingReason: `${text} (${reason})` } : { state: "pending" };
}
