import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { userInfo } from "node:os";
import type { SchedulerName, Site } from "../pipeline/model.js";
import { openScheduler } from "../schedulers/registry.js";
import type {
  Accounting,
  FinishedElement,
  QueueEntry,
  Scheduler,
  SubmissionRef,
} from "../schedulers/scheduler.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import { elementsIn, type JobArray, type RunHistory } from "../store/history.js";
import type { RunPaths } from "../store/paths.js";
import { ENDED, type Records } from "../store/records.js";
import { FlowError } from "../system/errors.js";
import { ifExists } from "../system/files.js";
import type { Listener } from "../types.js";
import type { Cause, QueueSnapshot, QueueState } from "./attempt-state.js";
import { elementResources, outputOf } from "./submission.js";

/** One submission in the last answer of its scheduler. */
export interface QueuedArray {
  id: string;
  /** By element. */
  entries: (QueueEntry | undefined)[];
  /** Jobs with the same token and another id: one call can make several on a scheduler that stalls. */
  duplicates: QueueEntry[];
}

export function currentUser(): string {
  try {
    return userInfo().username;
  } catch {
    return process.env.USER ?? String(process.getuid?.());
  }
}

export function submissionRef(array: JobArray, id: string | undefined = array.id): SubmissionRef {
  return { token: array.token!, id: id ?? "", size: elementsIn(array) };
}

/** Asks schedulers about a run, and remembers what they said until it asks again. */
export class QueueClient implements QueueSnapshot {
  /** Another flow is taking a step, so what it has not sent yet is on its way. */
  lockedByOther = false;
  /** Schedulers that did not answer. */
  readonly failures = new Map<SchedulerName, FlowError>();
  readonly queuedArrays = new Map<string, QueuedArray>();
  /** The user's queued work, on the scheduler that `look` was told to ask. */
  used = 0;
  readonly #open: (name: SchedulerName, user: string) => Promise<Scheduler>;
  readonly #paths: RunPaths;
  readonly #schedulers = new Map<string, Promise<Scheduler>>();
  /** Submissions that the last look answers for. */
  #covered = new Set<string>();
  readonly #causes = new Map<string, Cause>();
  readonly #wanted = new Map<string, [JobArray, number]>();

  constructor(paths: RunPaths, runId: string, site: () => Site, { onEvent }: Listener) {
    this.#paths = paths;
    const note = (message: string): void => onEvent?.({ type: "note", message });
    const folders = { workdir: paths.workdir, stateFolder: paths.folder };
    this.#open = (name, user) =>
      openScheduler(name, {
        site: site(),
        env: jobEnvironment(process.env),
        user,
        runId,
        note,
        ...folders,
      });
  }

  scheduler(name: SchedulerName, user: string = currentUser()): Promise<Scheduler> {
    const key = `${name} ${user}`;
    if (!this.#schedulers.has(key)) this.#schedulers.set(key, this.#open(name, user));
    return this.#schedulers.get(key)!;
  }

  schedulerOf({ step }: JobArray): Promise<Scheduler> {
    return this.scheduler(step.header.scheduler, step.header.user);
  }

  /** One query, and none if every attempt has a result. The scheduler named in `also` is asked in any case. */
  async look(history: RunHistory, records: Records, also?: SchedulerName): Promise<void> {
    await records.load([...history.byToken.values()].filter(({ closed }) => !closed));
    const asks = new Map<Scheduler, JobArray[]>(also ? [[await this.scheduler(also), []]] : []);
    const covered = new Set<string>();
    for (const array of history.byToken.values()) {
      if (!array.submitAttempted || array.closed) continue;
      if (array.id !== undefined || !this.lockedByOther) covered.add(array.token!);
      if (records.allHave(array, ENDED)) continue;
      const scheduler = await this.schedulerOf(array);
      if (!asks.get(scheduler)?.push(array)) asks.set(scheduler, [array]);
    }
    this.failures.clear();
    this.queuedArrays.clear();
    for (const [scheduler, open] of asks) {
      try {
        const { entries, used } = await scheduler.query(open.map((array) => submissionRef(array)));
        if (also && scheduler === (await this.scheduler(also))) this.used = used;
        for (const entry of entries) this.#note(history.byToken.get(entry.token), entry);
      } catch (error) {
        if (!(error instanceof FlowError)) throw error;
        this.failures.set(scheduler.name, error);
      }
      // Whatever has left the queue wrote its records before that, so they are listed after it.
      for (const array of open) records.forget(array.step.number, array.first, array.count);
    }
    this.#covered = covered;
    for (const [key, { cause }] of this.#causes) if (!cause) this.#causes.delete(key);
  }

  queueState(array: JobArray, element: number): QueueState {
    const state = this.queuedArrays.get(array.token!)?.entries[element]?.state;
    if (state && !array.closed) return state === "held" ? "pending" : state;
    const sent = array.id !== undefined || this.queuedArrays.has(array.token!);
    if (array.closed) return sent ? "gone" : "unsent";
    if (!array.submitAttempted)
      return this.lockedByOther && !array.step.released ? "pending" : "unsent";
    if (this.failures.has(array.step.header.scheduler)) return "unknown";
    if (!this.#covered.has(array.token!)) return "pending";
    return sent ? "gone" : "unsent";
  }

  pendingReason(array: JobArray, element: number): string | undefined {
    return this.queuedArrays.get(array.token!)?.entries[element]?.pendingReason;
  }

  cause(array: JobArray, element: number): Cause | undefined {
    const key = `${array.token} ${element}`;
    if (!this.#causes.has(key)) this.#wanted.set(key, [array, element]);
    return this.#causes.get(key);
  }

  /** Looks up the causes that were asked for. False if there were none. */
  async findCauses(): Promise<boolean> {
    const wanted = [...this.#wanted];
    this.#wanted.clear();
    const accounts = await this.accounts(wanted.map(([, element]) => element));
    for (const [n, [key]] of wanted.entries()) this.#causes.set(key, accounts[n]!);
    return wanted.length > 0;
  }

  async accounts(elements: [JobArray, number][]): Promise<Accounting[]> {
    const accounts: Accounting[] = elements.map(() => ({}));
    const places = new Map<Scheduler, number[]>();
    for (const [n, [array]] of elements.entries()) {
      const scheduler = await this.schedulerOf(array);
      if (array.id !== undefined && !places.get(scheduler)?.push(n)) places.set(scheduler, [n]);
    }
    for (const [scheduler, own] of places) {
      const answers = await scheduler.accounting(own.map((n) => this.#ended(...elements[n]!)));
      for (const [i, n] of own.entries()) accounts[n] = answers[i] ?? {};
    }
    return accounts;
  }

  #ended(array: JobArray, element: number): FinishedElement {
    const { folder, prefix, suffix } = outputOf(this.#paths, array);
    const output = (): string =>
      ifExists(() => tail(`${folder}/${prefix}${element}${suffix}`)) ?? "";
    return { ...submissionRef(array), element, resources: elementResources(array), output };
  }

  #note(array: JobArray | undefined, entry: QueueEntry): void {
    if (!array) return;
    const queuedArray = this.queuedArrays.get(entry.token) ?? {
      id: array.id ?? entry.id,
      entries: [],
      duplicates: [],
    };
    this.queuedArrays.set(entry.token, queuedArray);
    if (entry.id !== queuedArray.id) queuedArray.duplicates.push(entry);
    else
      for (const [from, to] of entry.elements)
        for (let n = from; n <= Math.min(to, elementsIn(array)); n++)
          queuedArray.entries[n] = entry;
  }
}

function tail(path: string): string {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(8192);
    return buffer.toString(
      "utf8",
      0,
      readSync(file, buffer, 0, buffer.length, Math.max(0, fstatSync(file).size - buffer.length)),
    );
  } finally {
    closeSync(file);
  }
}
