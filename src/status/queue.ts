// Asks the schedulers about a run's jobs: which are in the queue, and why the others ended. The
// answer is a snapshot, and reading that asks nothing more.

import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { userInfo } from "node:os";
import type { SchedulerName, Site } from "../pipeline/model.js";
import { detectScheduler, openScheduler } from "../schedulers/registry.js";
import type {
  Accounting,
  FinishedElement,
  Queue,
  QueueEntry,
  Scheduler,
} from "../schedulers/scheduler.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import { elementResources, outputOf, submissionRef } from "../schedulers/submission.js";
import type { Run, RunHistory } from "../store/history.js";
import { lostJournal } from "../store/journal.js";
import { type Attempt, elementOf, elementsIn, type JobArray } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { ENDED } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { FlowError, SchedulerError } from "../system/errors.js";
import { openIfThere } from "../system/shared-files.js";
import type { Listener } from "../types.js";

/** An element in the state `error` is in the queue, but will not start. */
export type QueueState = "never-submitted" | "pending" | "running" | "error" | "left" | "unknown";

/** One array in its scheduler's answer. */
export interface QueuedArray {
  id: string;
  /** By element. */
  entries: (QueueEntry | undefined)[];
  /** Jobs with the same token and another id. One call can make several if the scheduler stalls. */
  duplicates: QueueEntry[];
}

/** The result of one squeue, qstat or bjobs call to each scheduler that the run has jobs on. */
export class QueueSnapshot {
  /** By token. */
  readonly arrays = new Map<string, QueuedArray>();
  /** The schedulers that did not answer. */
  readonly errors = new Map<SchedulerName, FlowError>();
  /** The tokens that the answer covers: an array with one of these has left if it is not listed. */
  readonly queried = new Set<string>();
  /** The steps that had told the scheduler to release their held jobs. */
  readonly releasedBeforeQuery = new Set<number>();
  /** Epoch seconds. */
  readonly queriedAt = Date.now() / 1000;
  /** By `elementKey`: why elements ended, as far as `QueueClient.fetchExitCauses` was asked. */
  readonly exitCauses = new Map<string, Accounting>();
  /** All of the user's queued and running work, on the scheduler that is to be submitted to. */
  used = 0;
  /** Another flow holds the lock, so the arrays that it has not submitted yet count as pending. */
  lockedByOther = false;

  stateOf(attempt: Attempt): QueueState {
    const { array } = attempt;
    const token = array.token!;
    const wasSubmitted = array.id !== undefined || this.arrays.has(token);
    if (array.leftQueue) return wasSubmitted ? "left" : "never-submitted";
    const listed = this.entryOf(attempt)?.state;
    if (listed) return listed === "held" ? "pending" : listed;
    if (!array.submitAttempted) {
      return this.lockedByOther && !array.step.released ? "pending" : "never-submitted";
    }
    if (this.errors.has(array.step.header.scheduler)) return "unknown";
    // The array was submitted after the query, so the answer says nothing of it.
    if (!this.queried.has(token)) return "pending";
    return wasSubmitted ? "left" : "never-submitted";
  }

  isPendingOrRunning(attempt: Attempt): boolean {
    const state = this.stateOf(attempt);
    return state === "pending" || state === "running";
  }

  /** Whether the queue still holds any element of the array. */
  holds(array: JobArray): boolean {
    return !array.leftQueue && (this.arrays.get(array.token!)?.entries.length ?? 0) > 0;
  }

  entryOf(attempt: Attempt): QueueEntry | undefined {
    return this.arrays.get(attempt.array.token!)?.entries[elementOf(attempt)];
  }

  /** Why an attempt in the queue can never start. Undefined if nothing prevents it. */
  pendingReason(attempt: Attempt): string | undefined {
    return this.entryOf(attempt)?.pendingReason;
  }

  /** Why the attempt's element ended, from sacct, qacct or bhist. Undefined until it is fetched. */
  exitCause(attempt: Attempt): Accounting | undefined {
    return this.exitCauses.get(elementKey(attempt));
  }
}

export function elementKey(attempt: Attempt): string {
  return `${attempt.array.token} ${elementOf(attempt)}`;
}

const OUTPUT_TAIL_BYTES = 8192;

/** Where commands get their schedulers. Tests pass a test double in place of the registry. */
export interface SchedulerProvider {
  open: typeof openScheduler;
  detect: typeof detectScheduler;
}

export const REAL_SCHEDULERS: SchedulerProvider = { open: openScheduler, detect: detectScheduler };

export interface QueueClientOptions extends Listener {
  paths: RunPaths;
  runId: string;
  site(): Site;
  schedulers: SchedulerProvider;
}

/**
 * The run's jobs are on a cluster that shares the file system, and that cannot be asked from here.
 */
export class OtherClusterError extends SchedulerError {
  constructor(here: string, there: string) {
    const what = `this run may still have jobs on the cluster "${there}", and this is "${here}"`;
    const advice = `Use flow on "${there}". If no job of the run is left there: flow cancel --forget`;
    super("refused", `${what}\n${advice}`);
  }
}

export function currentUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a user id that has no entry in /etc/passwd.
    return process.env.USER ?? String(process.getuid?.());
  }
}

/** A run may have jobs on several schedulers and of several users, so this opens each on demand. */
export class QueueClient {
  readonly #options: QueueClientOptions;
  readonly #opened = new Map<string, Promise<Scheduler>>();
  /** A known cause never changes, so later snapshots start with these. */
  readonly #knownCauses = new Map<string, Accounting>();

  constructor(options: QueueClientOptions) {
    this.#options = options;
  }

  scheduler(name: SchedulerName, user: string = currentUser()): Promise<Scheduler> {
    const { paths, runId, site, schedulers, onEvent } = this.#options;
    const key = `${name} ${user}`;
    let scheduler = this.#opened.get(key);
    scheduler ??= schedulers.open(name, {
      site: site(),
      env: jobEnvironment(process.env),
      user,
      runId,
      note: (message) => onEvent?.({ type: "note", message }),
      workdir: paths.workdir,
      stateFolder: paths.folder,
    });
    this.#opened.set(key, scheduler);
    return scheduler;
  }

  schedulerOf({ step }: JobArray): Promise<Scheduler> {
    return this.scheduler(step.header.scheduler, step.header.user);
  }

  /**
   * Makes one query, or none if every attempt has a result. The scheduler in `submitTo` is asked in
   * any case, for how full its queue is. A scheduler that does not answer is noted in `errors`.
   */
  async query(
    { history, records }: Run,
    { submitTo, lockedByOther = false }: { submitTo?: Scheduler; lockedByOther?: boolean } = {},
  ): Promise<QueueSnapshot> {
    const queue = new QueueSnapshot();
    queue.lockedByOther = lockedByOther;
    for (const [key, cause] of this.#knownCauses) queue.exitCauses.set(key, cause);
    for (const { step } of history.byToken.values()) {
      if (step.released) queue.releasedBeforeQuery.add(step.number);
    }
    const open = [...history.byToken.values()].filter((array) => !array.leftQueue);
    await records.load(open);
    const toAsk = new Map<Scheduler, JobArray[]>(submitTo ? [[submitTo, []]] : []);
    for (const array of open.filter(({ submitAttempted }) => submitAttempted)) {
      // The holder of the lock may be in the middle of the call that submits this array.
      if (array.id !== undefined || !lockedByOther) queue.queried.add(array.token!);
      if (!records.allHave(array, ENDED)) addTo(toAsk, await this.schedulerOf(array), array);
    }
    for (const [scheduler, arrays] of toAsk) {
      const answer = await askAbout(scheduler, arrays).catch((error: unknown) => {
        if (!(error instanceof FlowError)) throw error;
        queue.errors.set(scheduler.name, error);
      });
      if (answer && scheduler === submitTo) queue.used = answer.used;
      for (const entry of answer?.entries ?? []) addEntry(queue, history, entry);
      // A job writes its records before it leaves the queue, so they are listed after the query.
      for (const array of arrays) records.invalidateCache(array);
    }
    return queue;
  }

  /** Adds to the snapshot why these attempts' elements ended. */
  async fetchExitCauses(queue: QueueSnapshot, attempts: Attempt[]): Promise<void> {
    const byElement = new Map(attempts.map((attempt) => [elementKey(attempt), attempt]));
    const answers = await this.accounting([...byElement.values()]);
    for (const [nth, key] of [...byElement.keys()].entries()) {
      const answer = answers[nth]!;
      queue.exitCauses.set(key, answer);
      if (answer.cause) this.#knownCauses.set(key, answer);
    }
  }

  /** What the schedulers' accounting says of each attempt's element, in the same order. */
  async accounting(attempts: Attempt[]): Promise<Accounting[]> {
    const results: Accounting[] = attempts.map(() => ({}));
    const positions = new Map<Scheduler, number[]>();
    for (const [position, { array }] of attempts.entries()) {
      if (array.id !== undefined) addTo(positions, await this.schedulerOf(array), position);
    }
    for (const [scheduler, own] of positions) {
      const elements = own.map((position) => this.#finishedElement(attempts[position]!));
      const answers = await scheduler.accounting(elements);
      for (const [nth, position] of own.entries()) results[position] = answers[nth] ?? {};
    }
    return results;
  }

  #finishedElement(attempt: Attempt): FinishedElement {
    const { array } = attempt;
    const element = elementOf(attempt);
    const { folder, prefix, suffix } = outputOf(this.#options.paths, array.joined ?? array);
    const output = `${folder}/${prefix}${element}${suffix}`;
    return {
      ...submissionRef(array),
      element,
      resources: elementResources(array),
      output: () => openIfThere(output, () => readTail(output)) ?? "",
    };
  }
}

/** Throws if an array may be missing only because it is on another cluster. */
async function askAbout(scheduler: Scheduler, arrays: JobArray[]): Promise<Queue> {
  const answer = await scheduler.query(arrays.map((array) => submissionRef(array)));
  const listed = new Set(answer.entries.map(({ token }) => token));
  const missing = arrays.filter(({ token }) => !listed.has(token!));
  for (const there of new Set(missing.flatMap(({ step }) => step.header.cluster ?? []))) {
    const here = await scheduler.cluster?.();
    if (here === undefined || here === there) continue;
    throw new OtherClusterError(here, there);
  }
  return answer;
}

function addEntry(queue: QueueSnapshot, history: RunHistory, entry: QueueEntry): void {
  const array = history.arrayOf(entry.token);
  if (!array) {
    const step = Number(entry.token.split("-")[1]);
    if (history.headerless.has(step) && !queue.lockedByOther)
      throw lostJournal(history.paths, step);
    return;
  }
  const queued = queue.arrays.get(entry.token) ?? {
    id: array.id ?? entry.id,
    entries: [],
    duplicates: [],
  };
  queue.arrays.set(entry.token, queued);
  if (entry.id !== queued.id) {
    queued.duplicates.push(entry);
    return;
  }
  for (const [from, to] of entry.elements) {
    const last = Math.min(to, elementsIn(array));
    for (let element = from; element <= last; element++) queued.entries[element] = entry;
  }
}

function readTail(path: string): string {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(OUTPUT_TAIL_BYTES);
    const start = Math.max(0, fstatSync(file).size - buffer.length);
    const length = readSync(file, buffer, 0, buffer.length, start);
    return buffer.toString("utf8", 0, length);
  } finally {
    closeSync(file);
  }
}
