// What Slurm says of jobs: which are in the queue, why one ended, and how long one has left.
import { formatMemory } from "../../pipeline/amounts.js";
import {
  chunk,
  countElements,
  groupBy,
  parseRanges,
  type Range,
} from "../../system/collections.js";
import type { Environment, Output } from "../../system/process.js";
import type { Accounting, FinishedElement, Hold, Queue, QueueEntry } from "../scheduler.js";
import { type Client, isSelf, noAnswer, type TimeLeft, tokenIn } from "../shared/client.js";
import { parseCount, parseDuration, rows, SLURM, slurmClient } from "./client.js";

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
  nodes: string;
  /** When it started or is expected to, in seconds since the epoch. */
  start?: number;
  runSeconds?: number;
  limitSeconds?: number;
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

/** The common reasons for waiting that pass by themselves. The first that matches holds. */
const PASSING_REASONS: [reason: RegExp, text: string][] = [
  [/^None$/, "Slurm has not considered it yet"],
  [/^Priority/, "jobs of higher priority are ahead of it"],
  [/^Resources/, "it waits for nodes to become free"],
  [/^DependencyNever/, "a job that it needs has failed"],
  [/^Dependency/, "it waits for another job"],
  [/^JobArrayTaskLimit/, "as many of its job's tasks are running as its limit allows"],
  [/^BeginTime/, "its start time has not come"],
  [/^JobHeldUser/, "it is held by its owner"],
  [/^JobHeldAdmin/, "it is held by an administrator"],
  [/^(ReqNodeNotAvail|Nodes required|NodeDown)/, "nodes that it needs are down or reserved"],
  [/^Reservation/, "it waits for its reservation"],
  [/^Partition(Down|Inactive)/, "its partition is closed"],
  [/^Licenses/, "it waits for a licence"],
  [/^(Prolog|Cleaning)/, "its node is being prepared"],
  [/^(QOS|Assoc)Grp(?!\w*Run)\w*(Min|Wall)/, "its QOS or account has used up its allowance"],
  [/^QOS\w*Per(User|Account)|^Max\w*PerAccount/, "you are using as much as its QOS allows at once"],
  [/^QOS/, "its QOS is at its limit"],
  [/^Assoc/, "your account is at its limit"],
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
    // A uid spares squeue a look-up by name, which fails more often. A colleague has only a name.
    `--user=${isSelf(user) ? process.getuid?.() : user}`,
    "--format=%i|%T|%r|%P|%q|%a|%N|%S|%M|%l|%j",
  ]);
  const records = parseSqueue(output.stdout);
  // When squeue cannot look the user up, it says so, lists nothing and exits 0.
  if (output.status !== 0 || (records.length === 0 && reportsError(output))) {
    throw noAnswer(SLURM, output);
  }
  return records;
}

function reportsError({ stderr }: Output): boolean {
  return stderr.split("\n").some((line) => /\berror:/.test(line) && !ABOUT_SETTINGS.test(line));
}

function parseSqueue(text: string): JobRecord[] {
  return rows(text).flatMap((row) => {
    const [jobId = "", state = "", reason = "", partition = "", qos = "", account = ""] = row;
    const [nodes = "", start, used, limit, ...name] = row.slice(6);
    const job = parseJobId(jobId);
    if (!job) return [];
    const times = {
      start: parseCount(start),
      runSeconds: parseDuration(used),
      limitSeconds: parseDuration(limit),
    };
    return [
      { ...job, state, reason, partition, qos, account, nodes, ...times, name: name.join("|") },
    ];
  });
}

/** Reads `12`, `12_3`, `12_[4-9,11%2]`, and `12+0` for a part of a heterogeneous job. */
function parseJobId(text: string): Pick<JobRecord, "id" | "array" | "elements"> | undefined {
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
    if (!token) return [];
    const { id, elements } = record;
    return [{ token, id, elements, ...condition(record), ...progress(record) }];
  });
  return { entries, used: live.reduce((sum, { elements }) => sum + countElements(elements), 0) };
}

function progress(record: JobRecord): Partial<QueueEntry> {
  const { state, reason, nodes, start, limitSeconds } = record;
  if (!WAITING.test(state)) return { node: nodes || undefined, startedAt: start, limitSeconds };
  const known = [...PERMANENT_REASONS, ...PASSING_REASONS];
  const meaning = known.find(([pattern]) => pattern.test(reason))?.[1];
  return { waiting: { code: reason, meaning }, expectedStartAt: start, limitSeconds };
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

// Why an element left the queue. The controller knows for a few minutes, accounting (where there is
// any) knows a few seconds late, and only the job's output tells a kill by memory polling from a
// failure.

type Cause = NonNullable<Accounting["cause"]>;

const STATES: Record<string, Cause> = {
  OUT_OF_MEMORY: "memory",
  TIMEOUT: "timeout",
  NODE_FAIL: "lost",
  BOOT_FAIL: "lost",
  PREEMPTED: "lost",
  DEADLINE: "lost",
};

/**
 * What slurmstepd writes to a job's output. A kill for memory is followed by a plain CANCELLED, so
 * order matters.
 */
const KILL_MESSAGES: [RegExp, Cause][] = [
  [
    /error: (StepId=\S+ exceeded (virtual )?memory limit.*|Exceeded job memory limit|Detected \d+ oom.kill event.*)/,
    "memory",
  ],
  [/^srun: error: (\S+: tasks? [\d,-]+: Out Of Memory)/m, "memory"],
  [/error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+ DUE TO TIME LIMIT)/, "timeout"],
  [
    /error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+ DUE TO (NODE FAILURE|PREEMPTION|JOB REQUEUE))/,
    "lost",
  ],
  [/error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+( DUE to SIGNAL \w+)?) \*\*\*/, "cancelled"],
];

const IDS_PER_CALL = 500;
/** Up to this many elements of an array are asked for by name; for more, the whole array is. */
const FEW = 10;

/** What the controller or accounting holds about some elements. */
interface Entry {
  elements: Range[];
  state: string;
  reason?: string;
  peakMemoryMb?: number;
  runSeconds?: number;
}

/** Entries by element. Most name one element; the few that name more are searched. */
class AccountingIndex {
  readonly #single = new Map<string, Entry>();
  readonly #several = new Map<string, Entry[]>();

  add(id: string, entry: Entry): void {
    const [from, to] = entry.elements[0] ?? [];
    if (entry.elements.length === 1 && from === to) this.#single.set(`${id}_${from}`, entry);
    else this.#several.set(id, [...(this.#several.get(id) ?? []), entry]);
  }

  find(id: string, element: number): Entry | undefined {
    const holds = ({ elements }: Entry): boolean =>
      elements.some(([from, to]) => from <= element && element <= to);
    return this.#single.get(`${id}_${element}`) ?? this.#several.get(id)?.find(holds);
  }
}

/** `listed` is the last answer of squeue. `cluster` is set if the jobs are on another cluster. */
export async function readAccounting(
  client: Client,
  ended: FinishedElement[],
  listed: JobRecord[],
  cluster: string | undefined,
): Promise<Accounting[]> {
  const controller = new AccountingIndex();
  for (const record of listed) controller.add(record.id, record);
  const accounting = await readSacct(client, ended, cluster);
  return ended.map((one) => {
    const stored = accounting.find(one.id, one.element);
    const recent = controller.find(one.id, one.element);
    return {
      ...toAccounting(one, recent, stored),
      peakMemoryMb: stored?.peakMemoryMb || undefined,
      runSeconds: (recent ?? stored)?.runSeconds || undefined,
    };
  });
}

function toAccounting(
  ended: FinishedElement,
  recent: Entry | undefined,
  stored: Entry | undefined,
): Accounting {
  const state = recent?.state ?? stored?.state ?? "";
  if (state === "COMPLETED") return {};
  if (STATES[state]) return { cause: STATES[state], detail: state };
  const output = ended.output();
  for (const [pattern, cause] of KILL_MESSAGES) {
    const detail = pattern.exec(output)?.[1];
    if (detail) return { cause, detail: withUnits(detail) };
  }
  // A job that Slurm cancelled for a failed dependency has no "by", and is not a person's doing.
  if (stored?.state.startsWith("CANCELLED by "))
    return { cause: "cancelled", detail: stored.state };
  if (recent?.state === "CANCELLED" && !recent.reason?.startsWith("DependencyNever")) {
    return { cause: "cancelled", detail: recent.state };
  }
  if (state === "CANCELLED") return { dependencyFailed: true };
  if (recent?.reason === "JobLaunchFailure") return { cause: "lost", detail: recent.reason };
  return {};
}

/** slurmstepd gives the usage and the limit as bytes. */
function withUnits(message: string): string {
  return message.replace(/\((\d+) > (\d+)\)/, (_, used: string, allowed: string) => {
    return `(${formatMemory(megabytes(used))} used, ${formatMemory(megabytes(allowed))} allowed)`;
  });
}

async function readSacct(
  client: Client,
  ended: FinishedElement[],
  cluster: string | undefined,
): Promise<AccountingIndex> {
  const jobs = groupBy(ended, ({ id }) => id);
  const ids = [...jobs].flatMap(([id, group]) =>
    group[0]!.size > 1 && group.length <= FEW
      ? group.map(({ element }) => `${id}_${element}`)
      : [id],
  );
  const index = new AccountingIndex();
  for (const batch of chunk(ids.filter(Boolean), IDS_PER_CALL)) {
    const options = [
      "--noheader",
      "--parsable2",
      "--noconvert",
      "--format=jobid,state,maxrss,elapsed,jobname",
      // Unlike the other commands, sacct does not read SLURM_CLUSTERS.
      ...(cluster ? [`--clusters=${cluster}`] : []),
    ];
    const { status, stdout } = await client(["sacct", ...options, `--jobs=${batch.join(",")}`], 20);
    if (status !== 0) break;
    let last: { jobId: string; entry: Entry } | undefined;
    for (const [text = "", state = "", memory = "", elapsed, name = ""] of rows(stdout)) {
      const [jobId = "", step] = text.split(".");
      const job = parseJobId(jobId);
      if (step !== undefined && last?.jobId === jobId) {
        last.entry.peakMemoryMb = Math.max(last.entry.peakMemoryMb ?? 0, megabytes(memory));
      } else if (step === undefined && job && name.endsWith(`.${jobs.get(job.id)?.[0]?.token}`)) {
        // The name is checked because ids wrap around.
        last = {
          jobId,
          entry: { elements: job.elements, state, runSeconds: parseDuration(elapsed) },
        };
        index.add(job.id, last.entry);
      }
    }
  }
  return index;
}

/** sacct prints bytes, though some versions print a unit even with `--noconvert`. */
function megabytes(text: string): number {
  const [, number = 0, unit = ""] = /^([\d.]+)([KMGT]?)$/.exec(text) ?? [];
  return Math.ceil((Number(number) * 1024 ** ["", "K", "M", "G", "T"].indexOf(unit)) / 2 ** 20);
}

/** Undefined outside a Slurm job. Slurm sets no limit on CPU time. */
export async function timeLeft(
  env: Environment,
  client: Client = slurmClient(env),
): Promise<TimeLeft | undefined> {
  const id = env.SLURM_JOB_ID ?? env.SLURM_JOBID;
  if (!id) return undefined;
  // One element has the array's own id, which would name its siblings too.
  const job = env.SLURM_ARRAY_JOB_ID ? `${env.SLURM_ARRAY_JOB_ID}_${env.SLURM_ARRAY_TASK_ID}` : id;
  const [queue, steps] = await Promise.all([
    client(["squeue", "--noheader", "--states=all", `--jobs=${job}`, "--format=%M|%l"], 8),
    client(
      [
        "sstat",
        "--noheader",
        "--parsable2",
        "--allsteps",
        `--jobs=${id}`,
        "--format=jobid,tresusageintot",
      ],
      3,
    ),
  ]);
  const [line] = rows(queue.stdout);
  const { used, allowed } = line
    ? { used: parseDuration(line[0]) ?? null, allowed: parseDuration(line[1]) ?? null }
    : asStarted(env);
  const cpu = rows(steps.stdout).flatMap(
    ([, usage = ""]) => parseDuration(/\bcpu=([^,]*)/.exec(usage)?.[1]) ?? [],
  );
  return {
    secondsLeft: used === null || allowed === null ? null : Math.max(0, allowed - used),
    wall: { used, allowed },
    cpu: {
      used: cpu.length > 0 ? cpu.reduce((sum, seconds) => sum + seconds) : null,
      allowed: null,
    },
  };
}

/**
 * From 23.02 a job is told its start and end. Those times miss a later change of its limit, so
 * squeue comes first.
 */
function asStarted(env: Environment): TimeLeft["wall"] {
  const [start, end] = [Number(env.SLURM_JOB_START_TIME), Number(env.SLURM_JOB_END_TIME)];
  return start && end
    ? { used: Math.floor(Date.now() / 1000) - start, allowed: end - start }
    : { used: null, allowed: null };
}
