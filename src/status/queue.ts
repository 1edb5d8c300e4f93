import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { userInfo } from "node:os";
import type { SchedulerName, Site } from "../pipeline/model.js";
import { openScheduler } from "../schedulers/registry.js";
import { passedOn } from "../schedulers/shared/environment.js";
import type { Account, Ended, QueueEntry, Scheduler, Sent } from "../schedulers/scheduler.js";
import type { Cause, Presence, Witness } from "./attempt-state.js";
import type { Layout } from "../store/paths.js";
import { type Batch, elementsIn, type Ledger } from "../store/history.js";
import { ENDED, type Records } from "../store/records.js";
import { FlowError } from "../system/errors.js";
import { unlessMissing } from "../system/files.js";
import type { Listener } from "../types.js";
import { elementResources, outputOf } from "./submission.js";

/** One submission in the last answer of its scheduler. */
export interface Sighting {
  id: string;
  /** By element. */
  entries: (QueueEntry | undefined)[];
  /** Jobs with the same token and another id: one call can make several on a scheduler that stalls. */
  twins: QueueEntry[];
}

export function currentUser(): string {
  try {
    return userInfo().username;
  } catch {
    return process.env.USER ?? String(process.getuid?.());
  }
}

export function sentOf(batch: Batch, id: string | undefined = batch.id): Sent {
  return { token: batch.token!, id: id ?? "", size: elementsIn(batch) };
}

/** Asks schedulers about a run, and remembers what they said until it asks again. */
export class Observer implements Witness {
  /** Another flow is taking a step, so what it has not sent yet is on its way. */
  busy = false;
  /** Schedulers that did not answer. */
  readonly failures = new Map<SchedulerName, FlowError>();
  readonly sightings = new Map<string, Sighting>();
  /** The user's queued work, on the scheduler that `look` was told to ask. */
  used = 0;
  readonly #open: (name: SchedulerName, user: string) => Promise<Scheduler>;
  readonly #layout: Layout;
  readonly #schedulers = new Map<string, Promise<Scheduler>>();
  /** Submissions that the last look answers for. */
  #covered = new Set<string>();
  readonly #causes = new Map<string, Cause>();
  readonly #wanted = new Map<string, [Batch, number]>();

  constructor(layout: Layout, runId: string, site: () => Site, { onEvent }: Listener) {
    this.#layout = layout;
    const note = (message: string): void => onEvent?.({ type: "note", message });
    const paths = { workdir: layout.workdir, stateFolder: layout.folder };
    this.#open = (name, user) =>
      openScheduler(name, { site: site(), env: passedOn(process.env), user, runId, note, ...paths });
  }

  scheduler(name: SchedulerName, user: string = currentUser()): Promise<Scheduler> {
    const key = `${name} ${user}`;
    if (!this.#schedulers.has(key)) this.#schedulers.set(key, this.#open(name, user));
    return this.#schedulers.get(key)!;
  }

  schedulerOf({ step }: Batch): Promise<Scheduler> {
    return this.scheduler(step.header.scheduler, step.header.user);
  }

  /** One query, and none if every attempt has a result. The scheduler named in `also` is asked in any case. */
  async look(ledger: Ledger, records: Records, also?: SchedulerName): Promise<void> {
    await records.load([...ledger.byToken.values()].filter(({ closed }) => !closed));
    const asks = new Map<Scheduler, Batch[]>(also ? [[await this.scheduler(also), []]] : []);
    const covered = new Set<string>();
    for (const batch of ledger.byToken.values()) {
      if (!batch.intended || batch.closed) continue;
      if (batch.id !== undefined || !this.busy) covered.add(batch.token!);
      if (records.allHave(batch, ENDED)) continue;
      const scheduler = await this.schedulerOf(batch);
      if (!asks.get(scheduler)?.push(batch)) asks.set(scheduler, [batch]);
    }
    this.failures.clear();
    this.sightings.clear();
    for (const [scheduler, open] of asks) {
      try {
        const { entries, used } = await scheduler.query(open.map((batch) => sentOf(batch)));
        if (also && scheduler === (await this.scheduler(also))) this.used = used;
        for (const entry of entries) this.#note(ledger.byToken.get(entry.token), entry);
      } catch (error) {
        if (!(error instanceof FlowError)) throw error;
        this.failures.set(scheduler.name, error);
      }
      // Whatever has left the queue wrote its records before that, so they are listed after it.
      for (const batch of open) records.forget(batch.step.number, batch.first, batch.count);
    }
    this.#covered = covered;
    for (const [key, { cause }] of this.#causes) if (!cause) this.#causes.delete(key);
  }

  presence(batch: Batch, element: number): Presence {
    const state = this.sightings.get(batch.token!)?.entries[element]?.state;
    if (state && !batch.closed) return state === "held" ? "pending" : state;
    const sent = batch.id !== undefined || this.sightings.has(batch.token!);
    if (batch.closed) return sent ? "gone" : "unsent";
    if (!batch.intended) return this.busy && !batch.step.released ? "pending" : "unsent";
    if (this.failures.has(batch.step.header.scheduler)) return "unknown";
    if (!this.#covered.has(batch.token!)) return "pending";
    return sent ? "gone" : "unsent";
  }

  trouble(batch: Batch, element: number): string | undefined {
    return this.sightings.get(batch.token!)?.entries[element]?.trouble;
  }

  cause(batch: Batch, element: number): Cause | undefined {
    const key = `${batch.token} ${element}`;
    if (!this.#causes.has(key)) this.#wanted.set(key, [batch, element]);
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

  async accounts(elements: [Batch, number][]): Promise<Account[]> {
    const accounts: Account[] = elements.map(() => ({}));
    const places = new Map<Scheduler, number[]>();
    for (const [n, [batch]] of elements.entries()) {
      const scheduler = await this.schedulerOf(batch);
      if (batch.id !== undefined && !places.get(scheduler)?.push(n)) places.set(scheduler, [n]);
    }
    for (const [scheduler, own] of places) {
      const answers = await scheduler.account(own.map((n) => this.#ended(...elements[n]!)));
      for (const [i, n] of own.entries()) accounts[n] = answers[i] ?? {};
    }
    return accounts;
  }

  #ended(batch: Batch, element: number): Ended {
    const { folder, prefix, suffix } = outputOf(this.#layout, batch);
    const output = (): string => unlessMissing(() => tail(`${folder}/${prefix}${element}${suffix}`)) ?? "";
    return { ...sentOf(batch), element, resources: elementResources(batch), output };
  }

  #note(batch: Batch | undefined, entry: QueueEntry): void {
    if (!batch) return;
    const sighting = this.sightings.get(entry.token) ?? { id: batch.id ?? entry.id, entries: [], twins: [] };
    this.sightings.set(entry.token, sighting);
    if (entry.id !== sighting.id) sighting.twins.push(entry);
    else
      for (const [from, to] of entry.elements)
        for (let n = from; n <= Math.min(to, elementsIn(batch)); n++) sighting.entries[n] = entry;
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
