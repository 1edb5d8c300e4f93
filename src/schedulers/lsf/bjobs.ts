// What LSF says of jobs: which are in the queue, and why one ended.
import { chunk, toRanges } from "../../system/collections.js";
import type { Output } from "../../system/process.js";
import type { Accounting, FinishedElement, QueueEntry } from "../scheduler.js";
import { type Client, failure, tokenIn } from "../shared/client.js";
import { type Flavour, megabytes, parseLimits, type ResourceLimits } from "./client.js";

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
  /** LSF's own word, such as PEND. */
  stat: string;
  /** Where it runs: `n1`, or `4*n1:2*n2`. */
  hosts?: string;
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
    const [, id, stat = "", hosts] =
      /^(\d+)\s+\S+\s+([A-Z]+)\s+(?:\S+\s+\S+\s+(\S+))?/.exec(line) ?? [];
    // Suspended and unknown jobs are not over.
    const state = STATES[stat] ?? "running";
    if (!id || state === "ended") return [];
    const [, name, element] = /\s([^\s[]+)\[(\d+)\]\s[^[]*$/.exec(line) ?? [];
    return [
      {
        id,
        state,
        stat,
        hosts: state === "running" ? hosts : undefined,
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
    const reason = reasons.get(`${row.id}[${row.element}]`) ?? "";
    const condition = { ...conditionOf(row, reason), ...progressOf(row, reason) };
    const key = `${row.id} ${JSON.stringify(condition)}`;
    const token = tokenIn(row.name!, runId)!;
    if (!groups.has(key)) groups.set(key, { token, id: row.id, ...condition, members: [] });
    groups.get(key)!.members.push(row.element!);
  }
  return [...groups.values()].map(({ members, ...entry }) => ({
    ...entry,
    elements: toRanges(members),
  }));
}

/** LSF's pending reasons are sentences already: `Job dependency condition not satisfied: 1 host;`. */
function progressOf({ state, stat, hosts }: JobRow, reasons: string): Partial<QueueEntry> {
  if (state === "running") {
    return { node: [...new Set(hosts?.replace(/\d+\*/g, "").split(":"))].join(",") || undefined };
  }
  const sentence = /^ (\S.*?)(: \d+ hosts?)?;? *$/m.exec(reasons)?.[1];
  const meaning = sentence?.replace(/^[A-Z](?=[a-z])/, (letter) => letter.toLowerCase());
  return { waiting: { code: stat, meaning } };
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

/** IBM's termination reasons. */
const CAUSES: [reason: RegExp, cause: Accounting["cause"]][] = [
  [/^TERM_(MEMLIMIT|SWAP)\b/, "memory"],
  [/^TERM_(RUNLIMIT|CPULIMIT|DEADLINE)\b/, "timeout"],
  [/^TERM_((FORCE_)?(OWNER|ADMIN)|BUCKET_KILL)\b/, "cancelled"],
  [/^TERM_/, "lost"],
];

/** 128 plus USR2 or XCPU, which LSF sends at the run limit and the CPU limit. */
const OUT_OF_TIME = [140, 152];
/** Limits are printed to a tenth of a minute. */
const ROUNDING_SECONDS = 3;
/** How many event logs bhist may search. All of them, `-n 0`, can take a busy site many minutes. */
const EVENT_LOGS = 10;

export async function readAccounting(
  client: Client,
  ended: FinishedElement[],
  { flavour, killsForMemory }: { flavour: Flavour | undefined; killsForMemory: boolean },
): Promise<Accounting[]> {
  const now = new Date();
  const ids = ended.map(({ id, element }) => `${id}[${element}]`);
  const recent = await read(client, ["bjobs", "-l"], ids, now);
  // bhist is slow, since it reads the event log, but it knows forgotten jobs and who killed one.
  // IBM's bjobs says all there is to say of a job that it knows.
  const unexplained = ids.filter((id) => flavour !== "ibm" || !recent.has(id));
  const logged = await read(client, ["bhist", "-l"], unexplained, now);
  // bhist reads only the current event log, and LSF starts a new one every 1,000 jobs or so.
  const forgotten = unexplained.filter((id) => !recent.has(id) && !logged.has(id));
  const older = await read(client, ["bhist", "-l", "-n", String(EVENT_LOGS)], forgotten, now);
  for (const [id, history] of older) logged.set(id, history);
  return ids.map((id) => toAccounting(recent.get(id), logged.get(id), killsForMemory));
}

async function read(
  client: Client,
  command: string[],
  ids: string[],
  now: Date,
): Promise<Map<string, History>> {
  const histories = new Map<string, History>();
  for (const batch of chunk(ids, 1000)) {
    // Both print the jobs that they know, whatever their exit status.
    const { stdout } = await client([...command, ...batch], 30);
    for (const history of parseHistories(stdout, now)) histories.set(history.id, history);
  }
  return histories;
}

/**
 * `recent` is from bjobs and `logged` from bhist. volclava gives no reason, so it is worked out
 * from the limits.
 */
function toAccounting(
  recent: History | undefined,
  logged: History | undefined,
  killsForMemory: boolean,
): Accounting {
  const peakMemoryMb = recent?.peakMemoryMb ?? logged?.peakMemoryMb;
  const { limits: { memoryMb, run } = {}, started, ended, exitCode } = recent ?? logged ?? {};
  const runSeconds = (started && ended && ended - started) || undefined;
  const because = (cause?: Accounting["cause"], detail?: string): Accounting => ({
    cause,
    detail,
    peakMemoryMb,
    runSeconds,
  });
  const termination = recent?.termination ?? logged?.termination;
  if (termination)
    return because(CAUSES.find(([reason]) => reason.test(termination))?.[1], termination);
  if (logged?.killedBy) return because("cancelled", `bkill by ${logged.killedBy}`);

  if (killsForMemory && memoryMb && peakMemoryMb && peakMemoryMb >= memoryMb) {
    return because(
      "memory",
      `used ${Math.round(peakMemoryMb)}M, and MEMLIMIT is ${Math.round(memoryMb)}M`,
    );
  }
  if (run && runSeconds && runSeconds >= run.seconds - ROUNDING_SECONDS) {
    return because("timeout", `ran for ${runSeconds}s, and RUNLIMIT is ${run.seconds}s`);
  }
  return exitCode && OUT_OF_TIME.includes(exitCode)
    ? because("timeout", `exit code ${exitCode}`)
    : because();
}

/** What `bjobs -l` or `bhist -l` tells of one job or element. */
export interface History {
  /** `12` or `12[3]`. */
  id: string;
  /** The job's own. bjobs scales a started job's to its host; bhist does not. */
  limits: ResourceLimits;
  /** Epoch seconds of the last start, and of the end. */
  started?: number;
  ended?: number;
  /**
   * IBM's reason and its explanation:
   * `TERM_RUNLIMIT: job killed after reaching LSF run time limit`.
   */
  termination?: string;
  /** Who ran bkill. Only bhist says. */
  killedBy?: string;
  exitCode?: number;
  peakMemoryMb?: number;
}

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const EVENT = /^\w{3} (\w{3}) +(\d+) (\d+):(\d+):(\d+)(?: (\d{4}))?: (?:\[\d+\] )?(.*)/gm;
const DAY_MS = 86_400_000;

/** The commands must have run with TZ=UTC. */
export function parseHistories(text: string, now: Date): History[] {
  // Long lines are broken anywhere, even within a word, and go on after 21 spaces.
  const records = text.replace(/\n {21}/g, "").split(/^Job </m);
  return records.slice(1).map((record) => {
    const history: History = {
      id: record.slice(0, record.indexOf(">")),
      limits: parseLimits(record),
    };
    for (const [, month = "", day, hour, minute, second, year, event = ""] of record.matchAll(
      EVENT,
    )) {
      const clock = [
        MONTHS.indexOf(month),
        Number(day),
        Number(hour),
        Number(minute),
        Number(second),
      ] as const;
      // The year is the last in which this date has come, give or take hosts' clocks.
      const years = year
        ? [Number(year)]
        : [1, 0, -1].map((offset) => now.getUTCFullYear() + offset);
      const times = years.map((candidate) => Date.UTC(candidate, ...clock));
      note(
        history,
        event,
        (times.find((time) => time < now.getTime() + DAY_MS) ?? times[0]!) / 1000,
      );
    }
    const [, amount, unit] = /MAX MEM: ([\d.]+) ([KMGT])bytes/.exec(record) ?? [];
    if (unit) history.peakMemoryMb = megabytes(Number(amount), unit);
    return history;
  });
}

function note(history: History, event: string, time: number): void {
  if (/^(started|starting|dispatched)\b/i.test(event)) history.started = time;
  if (/^(Exited|Done successfully|Completed)/.test(event)) {
    history.ended = time;
    history.termination = /TERM_[A-Z_]+(: [^.;]*)?/.exec(event)?.[0] ?? history.termination;
  }
  const code = /^Exited with exit code (\d+)/.exec(event)?.[1];
  if (code) history.exitCode = Number(code);
  const user = /^Signal <KILL> requested by user or administrator <([^>]*)>/.exec(event)?.[1];
  if (user) history.killedBy = user;
}
