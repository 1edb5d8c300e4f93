// Reads a user's jobs from the queue. qstat cannot both select by user and give long listings, so
// qselect names the jobs first.
import { addTo, chunk } from "../../system/collections.js";
import { quote } from "../../system/quote.js";
import { countElements, parseRanges, type Range, toRanges } from "../../system/ranges.js";
import type { QueueEntry } from "../scheduler.js";
import { type Client, query, tokenIn } from "../shared/client.js";
import { type PbsObject, parseObjects } from "./attributes.js";
import { PBS, qstatJobs } from "./client.js";

const IDS_PER_CALL = 2000;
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

export function tokenOf({ attributes }: PbsObject, runId: string): string | undefined {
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
