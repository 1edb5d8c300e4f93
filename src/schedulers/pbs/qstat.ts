// What PBS says of jobs: which are in the queue, why one ended, and how long one has left.
// qstat cannot both select by user and give long listings, so qselect names the jobs first.
import {
  addTo,
  chunk,
  countElements,
  parseRanges,
  type Range,
  toRanges,
} from "../../system/collections.js";
import type { Environment } from "../../system/process.js";
import { quote } from "../../system/quote.js";
import type { Accounting, FinishedElement, QueueEntry } from "../scheduler.js";
import { type Client, minLimit, query, type TimeLeft, tokenIn } from "../shared/client.js";
import {
  PBS,
  type PbsObject,
  parseCount,
  parseMegabytes,
  parseObjects,
  parseSeconds,
  pbsClient,
  qstatJobs,
  subjobId,
} from "./client.js";

const IDS_PER_CALL = 1000;
/** A subjob that is running, exiting or suspended. */
const STARTED = /[RESU]/;
/** A job or subjob that has finished, or has moved to another server. */
const ENDED = /[XFM]/;

/** What one job or array counts for in the limits on a user's jobs. */
export interface Usage {
  queue: string | undefined;
  waiting: number;
  running: number;
}

type Waiting = Pick<QueueEntry, "state" | "pendingReason" | "hold">;

export async function readQueue(
  client: Client,
  user: string,
  runId: string,
): Promise<{ entries: QueueEntry[]; usage: Usage[] }> {
  const selected = await query(client, PBS, ["qselect", "-u", user]);
  const jobs = await readJobs(client, selected.match(/^\d\S*/gm) ?? []);
  const own = jobs.filter((job) => tokenOf(job, runId) !== undefined);
  const [subjobs, lostParents] = await Promise.all([
    readSubjobs(client, own.filter(hasBegun)),
    findLostParents(client, own, jobs),
  ]);
  const entries = own.flatMap((job): QueueEntry[] => {
    const { started, waiting } = hasBegun(job)
      ? elementsOf(subjobs.get(numberOf(job.name)) ?? [])
      : { started: [], waiting: parseRanges(job.attributes.array_indices_remaining ?? "") };
    const identity = { token: tokenOf(job, runId)!, id: job.name };
    const both: QueueEntry[] = [
      { ...identity, elements: started, state: "running" },
      { ...identity, elements: waiting, ...whyWaiting(job, lostParents) },
    ];
    return both.filter(({ elements }) => elements.length > 0);
  });
  return { entries, usage: jobs.map(usageOf) };
}

/** Those of these jobs that are still in the queue. */
export async function readJobs(client: Client, ids: string[]): Promise<PbsObject[]> {
  const listings: string[] = [];
  for (const some of chunk(ids, IDS_PER_CALL))
    listings.push(await qstatJobs(client, ["-f", "-w"], some));
  return listings
    .flatMap(parseObjects)
    .filter(({ attributes }) => attributes.job_state && !ENDED.test(attributes.job_state));
}

function tokenOf({ attributes }: PbsObject, runId: string): string | undefined {
  return tokenIn(attributes.Job_Name ?? "", runId);
}

/** A job's sequence number. Listings differ in how much of the server's name follows it. */
function numberOf(id: string): string {
  return id.replace(/\D.*/s, "");
}

/** False while every subjob is still queued. The array's own listing then says all there is. */
function hasBegun({ attributes }: PbsObject): boolean {
  const count = (indices: string = ""): number => countElements(parseRanges(indices));
  return count(attributes.array_indices_remaining) < count(attributes.array_indices_submitted);
}

interface Subjob {
  index: number;
  state: string;
}

/**
 * The subjobs of these arrays by sequence number, from lines such as `12[3].head a ann 0 R workq`.
 */
async function readSubjobs(client: Client, arrays: PbsObject[]): Promise<Map<string, Subjob[]>> {
  const subjobs = new Map<string, Subjob[]>();
  for (const some of chunk(arrays, IDS_PER_CALL)) {
    const ids = some.map(({ name }) => name);
    const table = await qstatJobs(client, ["-t"], ids);
    for (const [, number, index, state] of table.matchAll(/^(\d+)\[(\d+)\].* ([A-Z]) +\S+ *$/gm)) {
      addTo(subjobs, number!, { index: Number(index), state: state! });
    }
  }
  return subjobs;
}

function elementsOf(subjobs: Subjob[]): { started: Range[]; waiting: Range[] } {
  const ranges = (some: Subjob[]): Range[] => toRanges(some.map(({ index }) => index));
  const live = subjobs.filter(({ state }) => !ENDED.test(state));
  return {
    started: ranges(live.filter(({ state }) => STARTED.test(state))),
    waiting: ranges(live.filter(({ state }) => !STARTED.test(state))),
  };
}

/** The jobs that this one still waits for. PBS takes each off the list as it ends. */
function parentsOf({ attributes }: PbsObject): string[] {
  return (attributes.depend ?? "")
    .split(",")
    .filter((dependency) => dependency.startsWith("after"))
    .flatMap((dependency) => dependency.match(/(?<=:)\d+(\[\])?\.[^:@\\]+/g) ?? []);
}

/**
 * When PBS itself aborts a job, as when no destination of a routing queue takes it, the jobs that
 * wait for it stay held for ever. This gives the sequence numbers of such parents.
 */
async function findLostParents(
  client: Client,
  own: PbsObject[],
  listed: PbsObject[],
): Promise<Set<string>> {
  const present = new Set(listed.map(({ name }) => numberOf(name)));
  const isAbsent = (id: string): boolean => !present.has(numberOf(id));
  const children = own.filter(
    (job) => job.attributes.Hold_Types?.includes("s") && parentsOf(job).some(isAbsent),
  );
  // A parent may be a colleague's, or may have ended during the listing. So the absent parents are
  // asked for by id, and their children are read again after that.
  const absent = new Set(children.flatMap(parentsOf).filter(isAbsent));
  for (const { name } of await readJobs(client, [...absent])) present.add(numberOf(name));
  const stuck = children.filter((job) => parentsOf(job).some(isAbsent)).map(({ name }) => name);
  return new Set((await readJobs(client, stuck)).flatMap(parentsOf).filter(isAbsent).map(numberOf));
}

function whyWaiting(job: PbsObject, lostParents: Set<string>): Waiting {
  const { Hold_Types: holds = "n", comment = "" } = job.attributes;
  const parents = parentsOf(job);
  const lost = parents.find((id) => lostParents.has(numberOf(id)));
  if (lost) {
    return { state: "error", pendingReason: `PBS aborted job ${lost}, which it waits for` };
  }
  if (holds.includes("s") && /too many failed attempts/.test(comment)) {
    return { state: "error", pendingReason: comment };
  }
  // PBS makes a job wait for its parents with a system hold, which needs no release.
  const byAdministrator = holds.replace(parents.length > 0 ? /[^o]/g : /[^os]/g, "");
  if (byAdministrator !== "") {
    const releaseCommand = `qrls -h ${byAdministrator} ${quote(job.name)}`;
    return { state: "held", hold: { by: "administrator", releaseCommand } };
  }
  if (holds.includes("u")) {
    return { state: "held", hold: { by: "user", releaseCommand: `qrls ${quote(job.name)}` } };
  }
  const pendingReason = /^Can Never Run: (.+)/.exec(comment)?.[1];
  return pendingReason ? { state: "pending", pendingReason } : { state: "pending" };
}

function usageOf({ attributes }: PbsObject): Usage {
  const { queue, job_state: state = "", array_state_count: counts } = attributes;
  if (counts === undefined) {
    return STARTED.test(state)
      ? { queue, waiting: 0, running: 1 }
      : { queue, waiting: 1, running: 0 };
  }
  const count = (name: string): number =>
    Number(new RegExp(`${name}:(\\d+)`).exec(counts)?.[1] ?? 0);
  return { queue, waiting: count("Queued"), running: count("Running") + count("Exiting") };
}

// Why PBS ended a subjob, from the job history and from what PBS wrote to the subjob's output.

type Cause = NonNullable<Accounting["cause"]>;

/** The substate of a job that a person deleted. */
const TERMINATED = "91";

/** A negative exit status is PBS's own. These are the JOB_EXEC constants of its job.h. */
const EXIT_STATUSES: Record<string, [Cause, string]> = {
  "-1": ["lost", "PBS could not set the job up on its node"],
  "-2": ["lost", "PBS could not start the job; does your home directory exist on the node?"],
  "-4": ["lost", "PBS was restarted on the node"],
  "-10": ["lost", "the node does not know your user or group"],
  "-14": ["lost", "one of the job's nodes failed"],
  "-17": ["lost", "a hook on the node rejected the job"],
  "-19": ["lost", "a hook on the node deleted the job"],
  "-20": ["lost", "the server lost contact with the node"],
  "-24": ["lost", "the job used more cores than it asked for"],
  "-25": ["lost", "the job used more cores than it asked for"],
  "-26": ["memory", "the job exceeded its vmem"],
  "-27": ["memory", "the job exceeded its mem"],
  "-28": ["timeout", "the job exceeded its cput"],
  "-29": ["timeout", "the job exceeded its walltime"],
};

export async function explain(
  client: Client,
  ended: FinishedElement[],
  runId: string,
): Promise<Accounting[]> {
  const ids = ended.map(({ id, element }) => subjobId(id, element));
  const history = new Map<string, PbsObject>();
  for (const some of chunk(ids, IDS_PER_CALL)) {
    // This prints nothing where the server keeps no history, which is PBS's default.
    const { stdout } = await client(["qstat", "-E", "-x", "-f", "-w", ...some]);
    for (const subjob of parseObjects(stdout)) history.set(subjob.name, subjob);
  }
  return ended.map((element, index) => {
    const subjob = history.get(ids[index]!);
    // PBS uses a job's number again once its counter has wrapped.
    const known = subjob && tokenOf(subjob, runId) === element.token ? fromHistory(subjob) : {};
    return { ...known, ...fromOutput(element.output()) };
  });
}

function fromHistory({ attributes }: PbsObject): Accounting {
  const { job_state: state, substate, Exit_status: status = "", comment = "" } = attributes;
  if (state !== "X" && state !== "F") return {};
  // A subjob that never ran has no record of its own, and shows the attributes of its array.
  if (attributes.array_index === undefined) {
    return { cause: "cancelled", detail: "it was deleted from the queue" };
  }
  const peakMemoryMb = parseMegabytes(attributes["resources_used.mem"]);
  const usage = peakMemoryMb ? { peakMemoryMb } : {};
  if (substate === TERMINATED) {
    const detail = /terminated by \S+/.exec(comment)?.[0] ?? "deleted with qdel";
    return { ...usage, cause: "cancelled", detail };
  }
  if (!status.startsWith("-")) return usage;
  const [cause, words] = EXIT_STATUSES[status] ?? ["lost", comment];
  return { ...usage, cause, detail: `${words} (exit status ${status})` };
}

/** The node's own words have the figures, and are there even where the server keeps no history. */
function fromOutput(output: string): Accounting {
  const [, detail, resource] =
    /=>> PBS: (job killed: (v?mem|walltime|cput) \S+ exceeded limit \S+)/.exec(output) ?? [];
  if (resource) return { cause: resource.endsWith("mem") ? "memory" : "timeout", detail };
  // The cgroups hook writes this after the kernel has killed a process.
  const cgroup = /^Cgroup mem(ory|sw)? limit exceeded.*/m.exec(output)?.[0];
  return cgroup ? { cause: "memory", detail: cgroup } : {};
}

/** Undefined outside a PBS job. A job's Resource_List includes its queue's defaults and limits. */
export async function timeLeft(
  env: Environment,
  client: Client = pbsClient(withPbsOnPath(env)),
): Promise<TimeLeft | undefined> {
  // Slurm can set PBS_JOBID for old scripts, but only PBS's own daemon sets the cookie.
  if (!env.PBS_JOBID || !env.PBS_JOBCOOKIE) return undefined;
  const { stdout } = await client(["qstat", "-f", "-w", env.PBS_JOBID], 30);
  const job = parseObjects(stdout)[0]?.attributes ?? {};
  const wall = {
    used: wallUsed(job.stime, parseSeconds(job["resources_used.walltime"])),
    allowed: parseSeconds(job["Resource_List.walltime"]) ?? null,
  };
  const cpu = {
    used: parseSeconds(job["resources_used.cput"]) ?? null,
    allowed: parseSeconds(job["Resource_List.cput"]) ?? null,
  };
  const cores = parseCount(job["Resource_List.ncpus"]) || 1;
  const left = minLimit(
    wall.used === null || wall.allowed === null ? undefined : wall.allowed - wall.used,
    // The estimate takes all of the job's cores to be busy.
    cpu.allowed === null ? undefined : (cpu.allowed - (cpu.used ?? 0)) / cores,
  );
  return { secondsLeft: left === undefined ? null : Math.max(0, Math.floor(left)), wall, cpu };
}

/** The node reports usage only every minute or two, so the time since the start is more recent. */
function wallUsed(startTime: string | undefined, reported: number | undefined): number | null {
  const started = Date.parse(`${startTime} UTC`);
  if (Number.isNaN(started)) return reported ?? null;
  return Math.max(Math.floor((Date.now() - started) / 1000), reported ?? 0);
}

/** A job that runs no login shell has only /bin and /usr/bin on its PATH, but knows qsub's PATH. */
function withPbsOnPath(env: Environment): Environment {
  return { ...env, PATH: [env.PATH, env.PBS_O_PATH].filter(Boolean).join(":") };
}
