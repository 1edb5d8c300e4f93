// A run's steps: the older ones from compacted.jsonl, and the others from their plans and journals.
import { existsNow } from "../system/shared-files.js";
import {
  arraysFromTable,
  type CompactedFile,
  readCompacted,
  type StoredArrayTable,
  type StoredCompacted,
  stepsFromTable,
} from "./compacted-file.js";
import { arrayFromStored, entryFromStored, type StoredArray } from "./format.js";
import { readFrozenPipeline } from "./frozen-file.js";
import { lostJournal, readJournal, readPlan, type StepJournal, stepNumbers } from "./journal.js";
import {
  type FrozenPipeline,
  type JobArray,
  type JournalEntry,
  joinByToken,
  NO_SLOTS,
  type Step,
  type StepHeader,
} from "./model.js";
import type { RunPaths } from "./paths.js";
import type { Records } from "./records.js";
import { type Relocation, readRun } from "./run-file.js";

export interface Run {
  /** Every token of the run starts with its id. */
  id: string;
  paths: RunPaths;
  history: RunHistory;
  records: Records;
}

interface ReadOptions {
  /** Plans never change, so those of an earlier reading are used again. */
  earlier?: RunHistory;
  /** The reading stops once the steps after the compacted ones reach either size. */
  atMost?: { steps: number; attempts: number };
}

/**
 * The steps that existed when this object was made. A step that the same command then writes is
 * not added: `reload` shows it.
 */
export class RunHistory {
  readonly paths: RunPaths;
  /** Empty before the first submit. */
  readonly runId: string;
  readonly relocation: Relocation | undefined;
  steps: Step[] = [];
  /**
   * Every array that was meant for a scheduler, those of rolled-back steps included. The arrays of
   * compacted steps, which have all left the queue, are here only once `arrayOf` has found them.
   */
  readonly byToken = new Map<string, JobArray>();
  /** The number that the next step gets. */
  readonly nextStep: number;
  /** Step folders without a journal header. A command that was killed early leaves one. */
  readonly headerless = new Set<number>();
  /** The journal entries that were read, oldest first. */
  readonly entries: JournalEntry[] = [];
  /** The last step that `compacted.jsonl` covers, or 0. */
  readonly compactedUpTo: number = 0;
  /** That file is about other step folders than there are, and was not used. */
  readonly compactedFileIsStale: boolean;
  /** False if `atMost` left steps unread. Such a history is good only for being compacted. */
  readonly isWhole: boolean = true;
  readonly #compacted: CompactedFile | undefined;
  readonly #byNumber: (Step | undefined)[] = [];
  readonly #plans = new Map<number, StoredArray[]>();
  readonly #knownPlans: Map<number, StoredArray[]>;
  #salt: string | undefined;
  #arrays: JobArray[] | undefined;
  #currentArrays: JobArray[] | undefined;
  #frozen: FrozenPipeline | undefined;

  /** Throws on damage. */
  constructor(paths: RunPaths, { earlier, atMost }: ReadOptions = {}) {
    this.paths = paths;
    // The file is read before the steps are listed, so that it cannot name a step that is newer.
    const compacted = readCompacted(paths);
    const numbers = stepNumbers(paths);
    const run = readRun(paths);
    this.runId = run?.id ?? "";
    this.#salt = run?.salt;
    this.relocation = run?.relocation;
    // The state may have been deleted and made again, with other steps under the same numbers.
    const known = earlier?.runId === this.runId ? earlier : undefined;
    this.#knownPlans = known ? known.#plans : new Map();

    this.compactedFileIsStale = compacted !== undefined && !fits(compacted.summary, numbers);
    if (compacted && !this.compactedFileIsStale) {
      this.#compacted = compacted;
      this.compactedUpTo = compacted.summary.last;
      this.#addCompacted(compacted.summary);
    }
    const newer = numbers.slice(numbers.lastIndexOf(this.compactedUpTo) + 1);
    const read = this.#readSteps(newer, atMost);
    this.isWhole = read === newer.length;
    this.nextStep = (newer[read - 1] ?? this.compactedUpTo) + 1;
    if (known && known.header?.frozen.step === this.header?.frozen.step) {
      this.#frozen = known.#frozen;
    }
    this.#disownJobsOfOriginal();
  }

  /** A copied folder has a new run id, so the tokens that it inherited start with another. */
  #disownJobsOfOriginal(): void {
    for (const [token, array] of this.byToken) {
      if (array.leftQueue || token.startsWith(`${this.runId}-`)) continue;
      for (const each of arraysWith(token, this.byToken)) {
        each.leftQueue = true;
        each.belongsToOriginal = true;
      }
    }
  }

  #addCompacted({ steps, open, headerless, entries }: StoredCompacted): void {
    this.steps = stepsFromTable(steps);
    for (const step of this.steps) this.#byNumber[step.number] = step;
    for (const number of headerless) this.headerless.add(number);
    for (const number of open) {
      const journal = readJournal(this.paths, number);
      if (!journal) throw lostJournal(this.paths, number);
      this.#addStep(number, journal);
    }
    this.steps.sort((a, b) => a.number - b.number);
    for (const entry of entries) this.#addEntry(entryFromStored(entry));
  }

  /** Gives how many of the steps it has read. */
  #readSteps(numbers: number[], atMost: ReadOptions["atMost"]): number {
    let attempts = 0;
    for (const [read, number] of numbers.entries()) {
      // One large step is no reason to stop, since a command must hold that much in any case.
      if (atMost && read > 1 && (read >= atMost.steps || attempts >= atMost.attempts)) return read;
      this.#readStep(number);
      for (const { count } of this.step(number)?.arrays ?? []) attempts += count;
    }
    return numbers.length;
  }

  #readStep(number: number): void {
    const journal = readJournal(this.paths, number);
    if (!journal) {
      this.headerless.add(number);
      return;
    }
    const { header, entries } = journal;
    for (const used of [header.frozen.step, header.environmentStep]) {
      if (this.headerless.has(used)) throw lostJournal(this.paths, used);
    }
    this.#addStep(number, journal);
    // A step that was rolled back has neither revoked an attempt nor written a file.
    const isRolledBack = entries.some(
      (each) => each.type === "rolled-back" && each.step === number,
    );
    for (const entry of entries) {
      const isUndone = isRolledBack && (entry.type === "withdrawn" || entry.type === "overwritten");
      if (!isUndone) this.#addEntry(entry);
    }
  }

  #addStep(number: number, journal: StepJournal): void {
    const step: Step = {
      number,
      header: journal.header,
      arrays: [],
      isCompacted: false,
      released: false,
      rolledBack: false,
      cancelled: NO_SLOTS,
      withdrawn: NO_SLOTS,
      overwritten: NO_SLOTS,
    };
    step.arrays = this.#readArrays(step, journal);
    this.steps.push(step);
    this.#byNumber[number] = step;
  }

  #readArrays(step: Step, journal: StepJournal): JobArray[] {
    const plan = this.#knownPlans.get(step.number) ?? readPlan(this.paths, step.number, journal);
    this.#plans.set(step.number, plan);
    const arrays = plan.map((stored) => arrayFromStored(stored, step));
    for (const array of joinByToken(arrays)) this.byToken.set(array.token!, array);
    return arrays;
  }

  #addEntry(entry: JournalEntry): void {
    this.entries.push(entry);
    this.apply(entry);
  }

  /** The first submit writes run.json after it has read the history. Empty until then. */
  get salt(): string {
    this.#salt ??= readRun(this.paths)?.salt;
    return this.#salt ?? "";
  }

  step(number: number): Step | undefined {
    return this.#byNumber[number];
  }

  /** Finds an array of any step. For a compacted step, this reads the step's own files. */
  arrayOf(token: string): JobArray | undefined {
    const step = this.byToken.has(token) ? undefined : this.step(Number(token.split("-")[1]));
    const isUnread = step?.isCompacted && !this.#plans.has(step.number);
    const journal = isUnread ? readJournal(this.paths, step.number) : undefined;
    if (step && journal) {
      const tokens = this.#readArrays(step, journal).flatMap((array) => array.token ?? []);
      for (const entry of journal.entries) if ("tokens" in entry) this.apply(entry);
      this.apply({ type: "left-queue", tokens });
    }
    return this.byToken.get(token);
  }

  /** Whether another step has begun since this history was read. */
  isStale(): boolean {
    return existsNow(this.paths.step(this.nextStep));
  }

  reload(): RunHistory {
    return new RunHistory(this.paths, { earlier: this });
  }

  /** The current settings. Undefined before the first submit. */
  get header(): StepHeader | undefined {
    return this.steps.findLast((step) => !step.rolledBack)?.header;
  }

  /** The arrays whose attempts count, oldest first. */
  get arrays(): JobArray[] {
    this.#arrays ??= this.#with(this.#compacted?.earlier(), this.currentArrays);
    return this.#arrays;
  }

  /**
   * The same, without the compacted arrays that hold no task's latest attempt. The last array of
   * tasks, the last follow-up job and the last one for `notify` are always among them.
   */
  get currentArrays(): JobArray[] {
    if (!this.#currentArrays) {
      const read = this.steps.filter(({ isCompacted, rolledBack }) => !isCompacted && !rolledBack);
      const arrays = read.flatMap((step) => step.arrays);
      this.#currentArrays = this.#with(this.#compacted?.current(), arrays);
    }
    return this.#currentArrays;
  }

  #with(table: StoredArrayTable | undefined, others: JobArray[]): JobArray[] {
    if (!table) return others;
    const arrays = arraysFromTable(table, this);
    // Both lists are in order, and the others are usually the newest, so few need sorting.
    const oldest = others[0]?.step.number ?? Infinity;
    const overlap = arrays.splice(arrays.findLastIndex(({ step }) => step.number < oldest) + 1);
    if (overlap.length === 0) return arrays.concat(others);
    const rest = overlap.concat(others);
    rest.sort((a, b) => a.step.number - b.step.number || a.firstSlot - b.firstSlot);
    return arrays.concat(rest);
  }

  /** Steps whose command ended before it had submitted and released all their arrays. */
  get interruptedSteps(): Step[] {
    return this.steps.filter(
      (step) => !step.released && !step.rolledBack && step.arrays.length > 0,
    );
  }

  /** By user: the step with that user's latest `environment.sh`, which nobody else can read. */
  environmentSteps(): Map<string, number> {
    const own = this.steps.filter((step) => step.header.environmentStep === step.number);
    const steps = own.filter(({ rolledBack }) => !rolledBack);
    return new Map(steps.map(({ header, number }) => [header.user, number]));
  }

  /** The pipeline as it was last submitted. */
  frozen(): FrozenPipeline | undefined {
    const { header } = this;
    if (header) this.#frozen ??= readFrozenPipeline(this.paths, header.frozen.step);
    return this.#frozen;
  }

  /** Updates the steps and arrays in memory. An entry about an unknown step or token is ignored. */
  apply(entry: JournalEntry): void {
    applyEntry(entry, this.byToken, (number) => this.step(number));
  }
}

/** A user may have deleted a damaged step's folder, or restored the steps from a backup. */
function fits({ last, steps, open, headerless }: StoredCompacted, numbers: number[]): boolean {
  return numbers[steps.number.length + open.length + headerless.length - 1] === last;
}

// What each kind of journal entry changes in the steps and arrays in memory.

type SlotSet = "cancelled" | "withdrawn" | "overwritten";

/** An entry about an unknown step or token is ignored. */
export function applyEntry(
  entry: JournalEntry,
  byToken: Map<string, JobArray>,
  stepOf: (number: number) => Step | undefined,
): void {
  const tokens = "tokens" in entry ? entry.tokens : [];
  const arrays = tokens.flatMap((token) => arraysWith(token, byToken));
  const step = "step" in entry ? stepOf(entry.step) : undefined;
  switch (entry.type) {
    case "submitting":
      for (const array of arrays) array.submitAttempted = true;
      break;
    case "submitted":
      for (const array of arrays) {
        array.submitAttempted = true;
        array.id = entry.id;
      }
      break;
    case "left-queue":
      for (const array of arrays) array.leftQueue = true;
      break;
    case "released":
      if (step) step.released = true;
      break;
    case "rolled-back":
      if (step) step.rolledBack = true;
      break;
    case "cancelled":
    case "withdrawn":
    case "overwritten":
      if (step) changeSlots(step, entry.type, entry.slots, "add");
      break;
    case "cancel-refused":
      if (step) changeSlots(step, "cancelled", entry.slots, "delete");
      break;
    case "start-error":
      for (const array of arraysWith(entry.token, byToken)) {
        array.startErrors ??= new Map();
        for (const element of entry.elements) array.startErrors.set(element, entry.detail);
      }
      break;
  }
}

/** The array that has the token, and its parts if several share it. */
export function arraysWith(token: string, byToken: Map<string, JobArray>): JobArray[] {
  const array = byToken.get(token);
  return array ? [array, ...(array.parts ?? [])] : [];
}

function changeSlots(
  step: Step,
  name: SlotSet,
  ranges: [from: number, to: number][],
  change: "add" | "delete",
): void {
  const slots = step[name] === NO_SLOTS ? new Set<number>() : (step[name] as Set<number>);
  step[name] = slots;
  for (const [from, to] of ranges) for (let slot = from; slot <= to; slot++) slots[change](slot);
}
