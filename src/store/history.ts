import { existsSync, readFileSync } from "node:fs";
import { listDir, readIfThere } from "../system/files.js";
import {
  columnValue,
  type FrozenPipeline,
  type JournalEntry,
  type StepHeader,
  type StoredArray,
} from "./format.js";
import type { RunPaths } from "./paths.js";
import { parseStored } from "./run-file.js";

export interface Step {
  number: number;
  header: StepHeader;
  arrays: JobArray[];
  /** Its roots were released. Until then it was interrupted, or is still being sent. */
  released: boolean;
  /** Why none of its attempts counts. */
  abandoned?: string;
  /** Serials that a user cancelled. */
  cancelled: Set<number>;
}

export interface JobArray extends StoredArray {
  step: Step;
  /** A call may have been made. */
  submitAttempted: boolean;
  id?: string;
  closed: boolean;
  /** Why an element could not start. */
  startErrors?: Map<number, string>;
}

export interface Attempt {
  array: JobArray;
  index: number;
  /** The same task's attempt before this one. */
  previous: Attempt | undefined;
}

export function slotOf({ array, index }: Attempt): number {
  return array.first + index;
}

export function elementOf({ array, index }: Attempt): number {
  return Math.floor(index / (array.pack ?? 1)) + 1;
}

export function elementsIn(array: Pick<StoredArray, "count" | "pack">): number {
  return Math.ceil(array.count / (array.pack ?? 1));
}

export function attemptsIn(array: JobArray): Attempt[] {
  return Array.from({ length: array.count }, (_, index) => ({ array, index, previous: undefined }));
}

/** A value has no bracket of its own, since those are encoded. */
export function idsIn(array: JobArray): string[] {
  return array.ids.split(/(?<=\]) /);
}

const idLists = new WeakMap<JobArray, string[]>();

export function taskIdOf({ array, index }: Attempt): string {
  if (!idLists.has(array)) idLists.set(array, idsIn(array));
  return idLists.get(array)![index]!;
}

/** What tells this attempt from every other. One that was accepted keeps that of the attempt it stands for. */
export function attemptKeyOf({ array, index }: Omit<Attempt, "previous">): number {
  return array.origins?.[index] ?? attemptKey(array.step.number, array.first + index);
}

export function attemptKey(step: number, slot: number): number {
  return step * 2 ** 24 + slot;
}

export function numberOf({ array, index }: Attempt): number {
  return columnValue(array.numbers, index);
}

/** Everything that a run's steps have planned and noted. */
export class RunHistory {
  readonly paths: RunPaths;
  readonly steps: Step[] = [];
  readonly byToken = new Map<string, JobArray>();
  /** The next step's number. A step that was killed before its header keeps its own. */
  readonly next: number;
  #frozen: FrozenPipeline | undefined;

  /** Plans never change, so those of an `earlier` reading are used again. */
  constructor(paths: RunPaths, earlier?: RunHistory) {
    this.paths = paths;
    const numbers = listDir(paths.steps)
      .map(Number)
      .filter(Number.isInteger)
      .sort((a, b) => a - b);
    this.next = (numbers.at(-1) ?? 0) + 1;
    const known = new Map(earlier?.steps.map((step) => [step.number, step.arrays]));
    for (const number of numbers) {
      const [header, ...entries] = readLines<StepHeader | JournalEntry>(
        paths.step(number, "journal.jsonl"),
      );
      if (!header) continue;
      const step: Step = {
        number,
        header: header as StepHeader,
        arrays: [],
        released: false,
        cancelled: new Set(),
      };
      this.steps.push(step);
      for (const stored of known.get(number) ??
        readLines<StoredArray>(paths.step(number, "plan.jsonl"))) {
        const array = arrayOf(stored, step);
        step.arrays.push(array);
        if (array.token) this.byToken.set(array.token, array);
      }
      for (const entry of entries) this.apply(entry as JournalEntry);
    }
    if (earlier && earlier.header?.frozen.step === this.header?.frozen.step)
      this.#frozen = earlier.#frozen;
  }

  /** Whether a step has begun since this was read. */
  isStale(): boolean {
    return existsSync(this.paths.step(this.next));
  }

  reload(): RunHistory {
    return new RunHistory(this.paths, this);
  }

  /** The settings in force. */
  get header(): StepHeader | undefined {
    return this.steps.findLast((step) => step.abandoned === undefined)?.header;
  }

  /** The batches that count, oldest first. */
  get arrays(): JobArray[] {
    return this.steps.flatMap((step) => (step.abandoned === undefined ? step.arrays : []));
  }

  /** The pipeline as it was last submitted. */
  frozen(): FrozenPipeline | undefined {
    if (!this.header) return undefined;
    const path = this.paths.step(this.header.frozen.step, "pipeline.json");
    this.#frozen ??= parseStored<FrozenPipeline>(readFileSync(path, "utf8"), path);
    return this.#frozen;
  }

  apply(entry: JournalEntry): void {
    const arrays =
      "tokens" in entry ? entry.tokens.flatMap((token) => this.byToken.get(token) ?? []) : [];
    const step =
      "step" in entry ? this.steps.findLast(({ number }) => number === entry.step) : undefined;
    switch (entry.type) {
      case "sending":
        for (const array of arrays) array.submitAttempted = true;
        break;
      case "sent":
        for (const array of arrays) array.id = entry.id;
        break;
      case "closed":
        for (const array of arrays) array.closed = true;
        break;
      case "released":
        if (step) step.released = true;
        break;
      case "abandoned":
        if (step) step.abandoned = entry.why;
        break;
      case "cancelled":
        for (const [from, to] of entry.serials)
          for (let slot = from; slot <= to; slot++) step?.cancelled.add(slot);
        break;
      case "faulty": {
        const array = this.byToken.get(entry.token);
        if (array) array.startErrors ??= new Map();
        for (const element of entry.elements) array?.startErrors?.set(element, entry.detail);
        break;
      }
    }
  }
}

/** Names every field, since V8 runs loops over tasks several times faster when all batches have one shape. */
function arrayOf(stored: StoredArray, step: Step): JobArray {
  const {
    kind,
    job,
    first,
    count,
    ids,
    numbers,
    retried,
    resources,
    pinned,
    set,
    recipe,
    values,
    needs,
  } = stored;
  const { token, pack, root, logs, watches, wave, guards, origins, stamps, hadOutputs } = stored;
  // biome-ignore format: a line for each field would hide the rest of the file
  return {
    kind, job, first, count, ids, numbers, retried, resources, pinned, set, recipe, values, needs,
    token, pack, root, logs, watches, wave, guards, origins, stamps, hadOutputs,
    step, submitAttempted: false, id: undefined, closed: false, startErrors: undefined,
  } satisfies Record<keyof JobArray, unknown>;
}

/** A last line without its newline was torn by a kill or a full disk, and never counted. */
function readLines<T>(path: string): T[] {
  const lines = (readIfThere(path) ?? "").split("\n");
  return lines.slice(0, -1).map((line) => parseStored<T>(line, path));
}
