import { existsSync, readFileSync } from "node:fs";
import { list, readIfThere } from "../system/files.js";
import { cell, type Entry, type Frozen, type Header, type StoredBatch } from "./format.js";
import type { Layout } from "./paths.js";
import { parseStored } from "./run-file.js";

export interface Step {
  number: number;
  header: Header;
  batches: Batch[];
  /** Its roots were released. Until then it was interrupted, or is still being sent. */
  released: boolean;
  /** Why none of its attempts counts. */
  abandoned?: string;
  /** Serials that a user cancelled. */
  cancelled: Set<number>;
}

export interface Batch extends StoredBatch {
  step: Step;
  /** A call may have been made. */
  intended: boolean;
  id?: string;
  closed: boolean;
  /** Why an element could not start. */
  faults?: Map<number, string>;
}

export interface Attempt {
  batch: Batch;
  index: number;
  /** The same task's attempt before this one. */
  previous: Attempt | undefined;
}

export function serialOf({ batch, index }: Attempt): number {
  return batch.first + index;
}

export function elementOf({ batch, index }: Attempt): number {
  return Math.floor(index / (batch.pack ?? 1)) + 1;
}

export function elementsIn(batch: Pick<StoredBatch, "count" | "pack">): number {
  return Math.ceil(batch.count / (batch.pack ?? 1));
}

export function attemptsIn(batch: Batch): Attempt[] {
  return Array.from({ length: batch.count }, (_, index) => ({ batch, index, previous: undefined }));
}

/** A value has no bracket of its own, since those are encoded. */
export function idsIn(batch: Batch): string[] {
  return batch.ids.split(/(?<=\]) /);
}

const idLists = new WeakMap<Batch, string[]>();

export function taskIdOf({ batch, index }: Attempt): string {
  if (!idLists.has(batch)) idLists.set(batch, idsIn(batch));
  return idLists.get(batch)![index]!;
}

/** What tells this attempt from every other. One that was accepted keeps that of the attempt it stands for. */
export function originOf({ batch, index }: Omit<Attempt, "previous">): number {
  return batch.origins?.[index] ?? origin(batch.step.number, batch.first + index);
}

export function origin(step: number, serial: number): number {
  return step * 2 ** 24 + serial;
}

export function numberOf({ batch, index }: Attempt): number {
  return cell(batch.numbers, index);
}

/** Everything that a run's steps have planned and noted. */
export class Ledger {
  readonly layout: Layout;
  readonly steps: Step[] = [];
  readonly byToken = new Map<string, Batch>();
  /** The next step's number. A step that was killed before its header keeps its own. */
  readonly next: number;
  #frozen: Frozen | undefined;

  /** Plans never change, so those of an `earlier` reading are used again. */
  constructor(layout: Layout, earlier?: Ledger) {
    this.layout = layout;
    const numbers = list(layout.steps)
      .map(Number)
      .filter(Number.isInteger)
      .sort((a, b) => a - b);
    this.next = (numbers.at(-1) ?? 0) + 1;
    const known = new Map(earlier?.steps.map((step) => [step.number, step.batches]));
    for (const number of numbers) {
      const [header, ...entries] = readLines<Header | Entry>(layout.step(number, "journal.jsonl"));
      if (!header) continue;
      const step: Step = { number, header: header as Header, batches: [], released: false, cancelled: new Set() };
      this.steps.push(step);
      for (const stored of known.get(number) ?? readLines<StoredBatch>(layout.step(number, "plan.jsonl"))) {
        const batch = batchOf(stored, step);
        step.batches.push(batch);
        if (batch.token) this.byToken.set(batch.token, batch);
      }
      for (const entry of entries) this.apply(entry as Entry);
    }
    if (earlier && earlier.header?.frozen.step === this.header?.frozen.step) this.#frozen = earlier.#frozen;
  }

  /** Whether a step has begun since this was read. */
  isBehind(): boolean {
    return existsSync(this.layout.step(this.next));
  }

  reread(): Ledger {
    return new Ledger(this.layout, this);
  }

  /** The settings in force. */
  get header(): Header | undefined {
    return this.steps.findLast((step) => step.abandoned === undefined)?.header;
  }

  /** The batches that count, oldest first. */
  get batches(): Batch[] {
    return this.steps.flatMap((step) => (step.abandoned === undefined ? step.batches : []));
  }

  /** The pipeline as it was last submitted. */
  frozen(): Frozen | undefined {
    if (!this.header) return undefined;
    const path = this.layout.step(this.header.frozen.step, "pipeline.json");
    this.#frozen ??= parseStored<Frozen>(readFileSync(path, "utf8"), path);
    return this.#frozen;
  }

  apply(entry: Entry): void {
    const batches = "tokens" in entry ? entry.tokens.flatMap((token) => this.byToken.get(token) ?? []) : [];
    const step = "step" in entry ? this.steps.findLast(({ number }) => number === entry.step) : undefined;
    switch (entry.type) {
      case "sending":
        for (const batch of batches) batch.intended = true;
        break;
      case "sent":
        for (const batch of batches) batch.id = entry.id;
        break;
      case "closed":
        for (const batch of batches) batch.closed = true;
        break;
      case "released":
        if (step) step.released = true;
        break;
      case "abandoned":
        if (step) step.abandoned = entry.why;
        break;
      case "cancelled":
        for (const [from, to] of entry.serials)
          for (let serial = from; serial <= to; serial++) step?.cancelled.add(serial);
        break;
      case "faulty": {
        const batch = this.byToken.get(entry.token);
        if (batch) batch.faults ??= new Map();
        for (const element of entry.elements) batch?.faults?.set(element, entry.detail);
        break;
      }
    }
  }
}

/** Names every field, since V8 runs loops over tasks several times faster when all batches have one shape. */
function batchOf(stored: StoredBatch, step: Step): Batch {
  const { kind, job, first, count, ids, numbers, retried, resources, pinned, set, recipe, values, needs } = stored;
  const { token, pack, root, logs, watches, wave, guards, origins, stamps, hadOutputs } = stored;
  // biome-ignore format: a line for each field would hide the rest of the file
  return {
    kind, job, first, count, ids, numbers, retried, resources, pinned, set, recipe, values, needs,
    token, pack, root, logs, watches, wave, guards, origins, stamps, hadOutputs,
    step, intended: false, id: undefined, closed: false, faults: undefined,
  } satisfies Record<keyof Batch, unknown>;
}

/** A last line without its newline was torn by a kill or a full disk, and never counted. */
function readLines<T>(path: string): T[] {
  const lines = (readIfThere(path) ?? "").split("\n");
  return lines.slice(0, -1).map((line) => parseStored<T>(line, path));
}
