// What PBS says of jobs: which are in the queue, why one ended, and how long one has left.
// qstat cannot both select by user and give long listings, so qselect names the jobs first.
import { formatMemory } from "../../pipeline/amounts.js";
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
  isArray,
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
import type { Route } from "./cluster.js";

const IDS_PER_CALL = 1000;
/** No time zone is nearer to UTC than this. */
const MAX_REPORT_LAG_SECONDS = 1500;
/** A subjob that is running, exiting or suspended. */
const STARTED = /[RESU]/;
/** A job or subjob that has finished, or has moved to another server. */
const ENDED = /[XFM]/;

/** What one job or array counts for in the limits on a user's jobs. */
export interface Usage extends Route {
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
    const { started, waiting } = elementsOfJob(job, subjobs.get(numberOf(job.name)) ?? []);
    const { attributes } = job;
    const common = {
      token: tokenOf(job, runId)!,
      id: job.name,
      limitSeconds: parseSeconds(attributes["Resource_List.walltime"]),
    };
    // An array's listing has no node, and its start is that of its first subjob.
    const place = isArray(job.name) ? {} : placeOf(job);
    const both: QueueEntry[] = [
      { ...common, elements: started, state: "running", ...place },
      { ...common, elements: waiting, ...whyWaiting(job, lostParents), ...waitOf(job) },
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

/** `listed` are the subjobs of an array that has begun. A plain job has the one element 1. */
function elementsOfJob(job: PbsObject, listed: Subjob[]): { started: Range[]; waiting: Range[] } {
  const { job_state: state = "", array_indices_remaining: remaining = "" } = job.attributes;
  if (isArray(job.name) && !hasBegun(job)) return { started: [], waiting: parseRanges(remaining) };
  const subjobs = isArray(job.name) ? listed : [{ index: 1, state }];
  const ranges = (some: Subjob[]): Range[] => toRanges(some.map(({ index }) => index));
  const live = subjobs.filter(({ state }) => !ENDED.test(state));
  return {
    started: ranges(live.filter(({ state }) => STARTED.test(state))),
    waiting: ranges(live.filter(({ state }) => !STARTED.test(state))),
  };
}

/** The jobs that this one still waits for. PBS takes each off the list as it ends. */
function parentsOf(job: PbsObject): string[] {
  return relatives(job, "after");
}

function relatives({ attributes }: PbsObject, side: "after" | "before"): string[] {
  return (attributes.depend ?? "")
    .split(",")
    .filter((dependency) => dependency.startsWith(side))
    .flatMap((dependency) => dependency.match(/(?<=:)\d+(\[\])?\.[^:@\\]+/g) ?? []);
}

/**
 * When a plain job is deleted before it starts, the jobs that wait for it are deleted too, or held
 * for ever. This gives those that are meant to stay, with the parents that they will have left.
 */
export async function findSurvivors(
  client: Client,
  deleted: string[],
): Promise<{ id: string; parents: string[] }[]> {
  const numbers = new Set(deleted.map(numberOf));
  const stays = (id: string): boolean => !numbers.has(numberOf(id));
  const plain = await readJobs(
    client,
    deleted.filter((id) => !isArray(id)),
  );
  const unstarted = plain.filter(({ attributes }) => !STARTED.test(attributes.job_state!));
  const children = new Set(unstarted.flatMap((job) => relatives(job, "before")).filter(stays));
  const gone = new Set(unstarted.map(({ name }) => numberOf(name)));
  return (await readJobs(client, [...children])).map((child) => ({
    id: child.name,
    parents: parentsOf(child).filter((id) => !gone.has(numberOf(id))),
  }));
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

function waitOf(job: PbsObject): Pick<QueueEntry, "waiting" | "expectedStartAt"> {
  const { job_state: state = "", comment = "", "estimated.start_time": start } = job.attributes;
  const said = /^(?:Not Running|Can Never Run): (.+)/.exec(comment)?.[1];
  const meanings: Record<string, string | undefined> = {
    H: parentsOf(job).length > 0 ? "it waits for another job" : "it is held",
    W: "its start time has not come",
    B: "it waits its turn in its array",
  };
  const meaning =
    meanings[state] ?? said?.replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase());
  // A waiting subjob of an array that has begun is in the state Q.
  const code = state === "B" ? "Q" : state;
  return { waiting: { code, meaning }, expectedStartAt: parseTime(start) };
}

/** `exec_host` is such as `n1/0*4+n2/0*4`. */
function placeOf({ attributes }: PbsObject): Pick<QueueEntry, "node" | "startedAt"> {
  const hosts = new Set(attributes.exec_host?.split("+").map((host) => host.replace(/\/.*/, "")));
  return { node: [...hosts].join(",") || undefined, startedAt: parseTime(attributes.stime) };
}

/** Gives seconds since the epoch. qstat is run with TZ=UTC0. */
function parseTime(text: string | undefined): number | undefined {
  return (text && Date.parse(`${text} UTC`) / 1000) || undefined;
}

function usageOf({ attributes }: PbsObject): Usage {
  const { queue, job_state: state = "", array_state_count: counts } = attributes;
  const asked = (name: string): string | undefined => attributes[`Resource_List.${name}`];
  const nodes = parseCount(asked("nodect")) || 1;
  const perNode = (total: number | undefined): number | undefined => total && total / nodes;
  const resources = {
    nodes,
    cpus: perNode(parseCount(asked("ncpus"))),
    memoryMb: perNode(parseMegabytes(asked("mem"))),
    gpus: { count: perNode(parseCount(asked("ngpus"))) ?? 0 },
    seconds: parseSeconds(asked("walltime")),
  };
  if (counts === undefined) {
    const running = Number(STARTED.test(state));
    return { queue, resources, waiting: 1 - running, running };
  }
  const count = (name: string): number =>
    Number(new RegExp(`${name}:(\\d+)`).exec(counts)?.[1] ?? 0);
  return {
    queue,
    resources,
    waiting: count("Queued"),
    running: count("Running") + count("Exiting"),
  };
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

function fromHistory({ name, attributes }: PbsObject): Accounting {
  const { job_state: state, substate, Exit_status: status = "", comment = "" } = attributes;
  if (state !== "X" && state !== "F") return {};
  // A subjob that never ran has no record of its own, and shows the attributes of its array.
  if ((isArray(name) ? attributes.array_index : attributes.stime) === undefined) {
    return { cause: "cancelled", detail: "it was deleted from the queue" };
  }
  const peakMemoryMb = parseMegabytes(attributes["resources_used.mem"]);
  const runSeconds = parseSeconds(attributes["resources_used.walltime"]);
  const usage = { peakMemoryMb: peakMemoryMb || undefined, runSeconds: runSeconds || undefined };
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
  const [, said = "", resource, used] =
    /=>> PBS: (job killed: (v?mem|walltime|cput) (\S+) exceeded limit \S+)/.exec(output) ?? [];
  const detail = said.replace(/\d+kb/g, (size) => formatMemory(parseMegabytes(size)!));
  if (resource === "walltime") return { cause: "timeout", detail, runSeconds: parseSeconds(used) };
  if (resource) return { cause: resource === "cput" ? "timeout" : "memory", detail };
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
  // Some sites put a cache in front of qstat, and -E passes it.
  const { stdout } = await client(["qstat", "-E", "-f", "-w", env.PBS_JOBID], 30);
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

/**
 * The node reports usage only every minute or two, so the time since the start is more recent. If
 * the two are far apart, the job was suspended, or a site's cache has printed a local time.
 */
function wallUsed(startTime: string | undefined, reported: number | undefined): number | null {
  const started = parseTime(startTime);
  if (started === undefined) return reported ?? null;
  const elapsed = Math.floor(Date.now() / 1000 - started);
  const lag = elapsed - (reported ?? 0);
  return lag < 0 || lag > MAX_REPORT_LAG_SECONDS ? (reported ?? 0) : elapsed;
}

/** A job that runs no login shell has only /bin and /usr/bin on its PATH, but knows qsub's PATH. */
function withPbsOnPath(env: Environment): Environment {
  return { ...env, PATH: [env.PATH, env.PBS_O_PATH].filter(Boolean).join(":") };
}
