import { countElements, parseRanges, type Range } from "../../system/ranges.js";
import type { Queue, QueueEntry } from "../scheduler.js";
import { tokenIn } from "../shared/client.js";
import { rows } from "./client.js";

/** One line of squeue: a job, an element, or the pending elements of an array. */
export interface JobRecord {
  id: string;
  array: boolean;
  elements: Range[];
  state: string;
  reason: string;
  name: string;
}

const ENDED =
  /^(COMPLETED|FAILED|CANCELLED|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|DEADLINE|PREEMPTED|REVOKED)\b/;
const WAITING = /^(PENDING|REQUEUE|RESV_DEL_HOLD|SPECIAL_EXIT)/;

/** Reasons for waiting that no amount of time will clear. */
const TROUBLES: [reason: RegExp, text: string][] = [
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
  [/^JobHeldAdmin/, "an administrator holds it"],
  [/^ReservationDeleted/, "its reservation was deleted"],
];

/** Ended jobs are listed too, while the controller remembers them: they explain a kill where accounting is off. */
export function squeueCommand(user: string): string[] {
  return [
    "squeue",
    "--noheader",
    "--all",
    "--states=all",
    `--user=${user}`,
    "--format=%i|%T|%r|%j",
  ];
}

export function parseSqueue(text: string): JobRecord[] {
  return rows(text).flatMap(([jobId = "", state = "", reason = "", ...name]) => {
    const job = parseJobId(jobId);
    return job ? [{ ...job, state, reason, name: name.join("|") }] : [];
  });
}

/** Reads `12`, `12_3`, `12_[4-9,11%2]`, and `12+0` for a part of a heterogeneous job. */
export function parseJobId(text: string): Pick<JobRecord, "id" | "array" | "elements"> | undefined {
  const [, id, list] = /^(\d+)(?:\+\d+|_\[?([\d,:-]+)(?:%\d+)?\]?)?$/.exec(text) ?? [];
  if (id === undefined) return undefined;
  return { id, array: list !== undefined, elements: parseRanges(list ?? "1") };
}

export function hasEnded(state: string): boolean {
  return ENDED.test(state);
}

export function toQueue(records: JobRecord[], runId: string): Queue {
  const live = records.filter(({ state }) => !hasEnded(state));
  const entries = live.flatMap((record): QueueEntry[] => {
    const token = tokenIn(record.name, runId);
    return token ? [{ token, id: record.id, elements: record.elements, ...condition(record) }] : [];
  });
  return { entries, used: live.reduce((sum, { elements }) => sum + countElements(elements), 0) };
}

function condition({ state, reason }: JobRecord): Pick<QueueEntry, "state" | "pendingReason"> {
  if (!WAITING.test(state)) return { state: "running" };
  if (reason === "JobHeldUser") return { state: "held" };
  if (/requeued.held|JobHoldMaxRequeue/i.test(reason)) {
    return { state: "error", pendingReason: `Slurm could not start it (${reason})` };
  }
  const text = TROUBLES.find(([pattern]) => pattern.test(reason))?.[1];
  return text ? { state: "pending", pendingReason: `${text} (${reason})` } : { state: "pending" };
}
