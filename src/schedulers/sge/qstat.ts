// What Grid Engine says of jobs: which are in the queue, why one waits, and how long one has left.

import { statSync } from "node:fs";
import { join } from "node:path";
import { expand, parseRanges, toRanges } from "../../system/collections.js";
import type { Environment } from "../../system/process.js";
import type { Queue, QueueEntry, SubmissionRef } from "../scheduler.js";
import { type Client, minLimit, type TimeLeft, tokenIn } from "../shared/client.js";
import { instancesIn, type QueueInstance } from "./cell.js";
import {
  having,
  pairs,
  parseMegabytes,
  parseSeconds,
  qstatXml,
  sgeClient,
  text,
  type XmlNode,
} from "./client.js";

/**
 * A job that has waited this long with no element running is checked against what the queues could
 * ever give.
 */
const LONG_WAIT_MS = 10_000;
/** The most jobs that one query asks the details of. */
const MAX_DETAILS = 50;

export type QstatTarget = SubmissionRef & { elements?: number[] };

export class QueueReader {
  readonly #client: Client;
  readonly #instances: () => Promise<QueueInstance[]>;
  /** For each job id, why the job can never start, if that is so. Each job is checked once. */
  readonly #neverStarts = new Map<string, string | undefined>();

  #last: QueueEntry[] = [];

  constructor(client: Client, instances: () => Promise<QueueInstance[]>) {
    this.#client = client;
    this.#instances = instances;
  }

  async read(user: string, runId: string): Promise<Queue> {
    // The states are spelt out because a .sge_qstat file may have changed the default.
    const jobs = having(await qstatXml(this.#client, ["-u", user, "-s", "prs"]), "JB_job_number");
    const entries: QueueEntry[] = [];
    const waiting = new Set<string>();
    for (const job of jobs) {
      const token = tokenIn(text(job, "JB_name"), runId);
      if (!token) continue;
      const id = text(job, "JB_job_number");
      const state = stateOf(text(job, "state"));
      const elements = parseRanges(text(job, "tasks") || "1");
      entries.push({ token, id, state, elements, ...progressOf(job, state) });
      const waited = Date.now() - Date.parse(text(job, "JB_submission_time"));
      if (state === "pending" && waited > LONG_WAIT_MS && !this.#neverStarts.has(id))
        waiting.add(id);
    }
    for (const { id, state } of entries) if (state === "running") waiting.delete(id);
    await this.#explain(entries, waiting);
    // A hold looks like a wait for another job. If every job is held, some hold must be a person's.
    const allHeld = entries.length > 0 && entries.every(({ state }) => state === "held");
    if (allHeld) await this.#findHolds(entries, user);
    this.#last = entries;
    return { entries, used: new Set(jobs.map((job) => text(job, "JB_job_number"))).size };
  }

  /**
   * The targets, less the waiting elements whose deletion would leave a gap in an array under
   * `-tc`: 8.1.9 then starts all that come after the gap at once. Their attempts are revoked, so
   * they end as soon as they start.
   */
  async withoutGaps(targets: QstatTarget[]): Promise<QstatTarget[]> {
    const spared = new Map<QstatTarget, Set<number>>();
    for (const target of targets) {
      if (!target.elements) continue;
      const chosen = new Set(target.elements);
      const waiting = this.#last
        .filter(({ id, state }) => id === target.id && (state === "pending" || state === "held"))
        .flatMap(({ elements }) => expand(elements));
      if (toRanges(waiting.filter((element) => !chosen.has(element))).length > 1)
        spared.set(target, new Set(waiting));
    }
    const details = await readDetails(
      this.#client,
      [...spared.keys()].map(({ id }) => id),
    );
    return targets.map((target) =>
      Number(text(details.get(target.id), "JB_ja_task_concurrency")) > 0
        ? {
            ...target,
            elements: target.elements?.filter((element) => !spared.get(target)?.has(element)),
          }
        : target,
    );
  }

  /** Sets `hold` on the entries that qstat lists under a user, operator or system hold. */
  async #findHolds(entries: QueueEntry[], user: string): Promise<void> {
    const kinds = [
      ["hu", "user", "qrls"],
      ["ho", "administrator", "qrls -h o"],
      ["hs", "administrator", "qrls -h s"],
    ] as const;
    for (const [states, by, release] of kinds) {
      const answer = await qstatXml(this.#client, ["-u", user, "-s", states], 10).catch(
        () => undefined,
      );
      const held = new Set(
        having(answer, "JB_job_number").map((job) => {
          const [first] = parseRanges(text(job, "tasks") || "1");
          return `${text(job, "JB_job_number")} ${first?.[0]}`;
        }),
      );
      for (const entry of entries) {
        if (!held.has(`${entry.id} ${entry.elements[0]?.[0]}`)) continue;
        entry.hold = { by, releaseCommand: `${release} ${entry.id}` };
      }
    }
  }

  async #explain(entries: QueueEntry[], waiting: Set<string>): Promise<void> {
    const errors = entries.filter(({ state }) => state === "error");
    const details = await readDetails(this.#client, [
      ...new Set([...errors.map(({ id }) => id), ...waiting]),
    ]);
    for (const [id, job] of details) {
      if (waiting.has(id))
        this.#neverStarts.set(id, whyItNeverStarts(job, await this.#instances()));
    }
    for (const entry of errors) entry.pendingReason = errorReason(details.get(entry.id), entry);
    for (const entry of entries) {
      const reason = this.#neverStarts.get(entry.id);
      if (reason && entry.state === "pending") entry.pendingReason = reason;
    }
  }
}

const MEANINGS: Partial<Record<QueueEntry["state"], string>> = {
  pending: "it waits for free slots",
  held: "it waits for another job, or is held",
};

function progressOf(job: XmlNode, state: QueueEntry["state"]): Partial<QueueEntry> {
  if (state !== "running")
    return { waiting: { code: text(job, "state"), meaning: MEANINGS[state] } };
  // qstat prints this host's local time.
  const startedAt = Math.floor(Date.parse(text(job, "JAT_start_time")) / 1000) || undefined;
  return { node: text(job, "queue_name").split("@")[1], startedAt };
}

/** A state is a set of letters, such as `hqw`, `Eqw` or `dr`. */
function stateOf(letters: string): QueueEntry["state"] {
  if (letters.includes("E")) return "error";
  if (/[rtsST]/.test(letters)) return "running";
  return letters.includes("h") ? "held" : "pending";
}

/** `qstat -j` by job id, for as many as could be read. */
async function readDetails(client: Client, ids: string[]): Promise<Map<string, XmlNode>> {
  if (ids.length === 0) return new Map();
  const answer = await qstatXml(client, ["-j", ids.slice(0, MAX_DETAILS).join(",")], 8).catch(
    () => undefined,
  );
  return new Map(having(answer, "JB_job_number").map((job) => [text(job, "JB_job_number"), job]));
}

function hardRequests(job: XmlNode | undefined): Map<string, string> {
  // Open Cluster Scheduler keeps them in a list of request sets.
  const list =
    job?.JB_hard_resource_list ?? having(job, "JRS_hard_resource_list")[0]?.JRS_hard_resource_list;
  return pairs(list, "CE_name", "CE_stringval");
}

function taskOf(job: XmlNode | undefined, element: number): XmlNode | undefined {
  return having(job, "JAT_task_number").find(
    (task) => text(task, "JAT_task_number") === String(element),
  );
}

function errorReason(job: XmlNode | undefined, { id, elements }: QueueEntry): string {
  const message = text(
    having(taskOf(job, elements[0]?.[0] ?? 1), "QIM_message").at(-1),
    "QIM_message",
  );
  // The message starts with the time, then [uid:pid].
  const reason = message.replace(/^.*?\[\d+:\d+\]: (error: )?/, "");
  return `${reason || `see qstat -j ${id}`} (Eqw)`;
}

/**
 * Grid Engine accepts any request, and its own check (`-w v`) wrongly refuses load values such as
 * mem_free.
 */
function whyItNeverStarts(job: XmlNode, instances: QueueInstance[]): string | undefined {
  const queues = having(job.JB_hard_queue_list, "QR_name").map((queue) => text(queue, "QR_name"));
  const usable = instancesIn(instances, queues);
  if (usable.length === 0) return undefined;
  const requests = hardRequests(job);
  const seconds = parseSeconds(requests.get("h_rt")) ?? 0;
  const memoryMb =
    parseMegabytes([...requests].find(([name]) => /mem_free$|^mfree$/.test(name))?.[1]) ?? 0;
  const slots = Number(text(having(job.JB_pe_range, "RN_min")[0], "RN_min"));
  if (usable.every((one) => seconds > (one.seconds ?? Infinity)))
    return "it asks for more time than any queue allows";
  if (usable.every((one) => memoryMb > (one.memoryMb ?? Infinity)))
    return "it asks for more memory than any host has";
  if (slots > usable.reduce((sum, one) => sum + one.slots, 0))
    return "it asks for more slots than the queues have";
  return undefined;
}

/**
 * Undefined outside a Grid Engine job. A soft limit counts, since its signal ends a program that
 * does not trap it.
 */
export async function timeLeft(
  env: Environment,
  client: Client = sgeClient(env),
): Promise<TimeLeft | undefined> {
  const { JOB_ID: id, SGE_JOB_SPOOL_DIR: spool } = env;
  if (!id || !spool) return undefined;
  const instance = `${env.QUEUE}@${env.HOSTNAME}`;
  const [details, queue] = await Promise.all([
    readDetails(client, [id]),
    qstatXml(client, ["-F", "h_rt,s_rt,h_cpu,s_cpu", "-s", "s", "-q", instance], 8).catch(
      () => undefined,
    ),
  ]);
  const job = details.get(id);
  const task = taskOf(job, Number(env.SGE_TASK_ID) || 1);
  const sources = [hardRequests(job), pairs(queue, "@_name", "#text")];
  // Without the job's own request, the queue's limit could promise far too much.
  const limit = (...names: string[]): number | undefined =>
    job &&
    minLimit(...sources.flatMap((source) => names.map((name) => parseSeconds(source.get(name)))));

  // The shepherd writes this file as it starts the job, by this host's own clock.
  const started =
    statSync(join(spool, "pid"), { throwIfNoEntry: false })?.mtimeMs ??
    startTime(text(task, "JAT_start_time"));
  const slots = Number(env.NSLOTS) || 1;
  const cpuPerSlot = limit("h_cpu", "s_cpu");
  const cpuUsed = pairs(task?.JAT_scaled_usage_list, "UA_name", "UA_value").get("cpu");
  const wall = {
    used: started ? Math.floor((Date.now() - started) / 1000) : null,
    allowed: limit("h_rt", "s_rt") ?? null,
  };
  const cpu = {
    used: cpuUsed ? Math.round(Number(cpuUsed)) : null,
    allowed: cpuPerSlot ? cpuPerSlot * slots : null,
  };
  const left = minLimit(
    wall.used === null || wall.allowed === null ? undefined : wall.allowed - wall.used,
    // CPU time is counted as if every slot were busy. Usage is reported only now and then, and not
    // at all in the first seconds.
    cpu.allowed === null ? undefined : (cpu.allowed - (cpu.used ?? 0)) / slots,
  );
  return { secondsLeft: left === undefined ? null : Math.max(0, Math.floor(left)), wall, cpu };
}

/**
 * Milliseconds since the epoch, from a count of seconds, milliseconds or microseconds, as the
 * version has it.
 */
function startTime(digits: string): number | undefined {
  return /^\d{10,}$/.test(digits) ? Number(digits.slice(0, 10)) * 1000 : undefined;
}
