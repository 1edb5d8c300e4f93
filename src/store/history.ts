// A run's steps, read from their plans and journals.
import { listDir } from "../system/files.js";
import { existsNow } from "../system/shared-files.js";
import { arrayFromStored } from "./convert.js";
import { joinByToken } from "./elements.js";
import type { StoredArray } from "./format.js";
import type { Relocation } from "./home.js";
import type { FrozenPipeline, JobArray, JournalEntry, Step, StepHeader } from "./model.js";
import type { RunPaths } from "./paths.js";
import { readRun } from "./run-file.js";
import { lostJournal, readFrozenPipeline, readJournal, readPlan } from "./step-files.js";

/**
 * The steps that existed when this object was made. A step that the same command then writes is
 * not added: `reload` shows it.
 */
export class RunHistory {
  readonly paths: RunPaths;
  /** Empty before the first submit. */
  readonly runId: string;
  readonly relocation: Relocation | undefined;
  readonly steps: Step[] = [];
  /** Every array that was meant for a scheduler, those of rolled-back steps included. */
  readonly byToken = new Map<string, JobArray>();
  /** The number that the next step gets. */
  readonly nextStep: number;
  /** Step folders without a journal header. A command that was killed early leaves one. */
  readonly headerless = new Set<number>();
  readonly #byNumber = new Map<number, Step>();
  readonly #plans = new Map<number, StoredArray[]>();
  #frozen: FrozenPipeline | undefined;

  /** Plans never change, so those of an `earlier` reading are used again. Throws on damage. */
  constructor(paths: RunPaths, earlier?: RunHistory) {
    this.paths = paths;
    const numbers = listDir(paths.steps).map(Number).filter(Number.isInteger);
    numbers.sort((a, b) => a - b);
    this.nextStep = (numbers.at(-1) ?? 0) + 1;
    const run = readRun(paths);
    this.runId = run?.id ?? "";
    this.relocation = run?.relocation;
    // The state may have been deleted and made again, with other steps under the same numbers.
    const known = earlier?.runId === this.runId ? earlier : undefined;
    const knownPlans = known ? known.#plans : undefined;
    for (const number of numbers) this.#readStep(number, knownPlans?.get(number));
    if (known && known.header?.frozen.step === this.header?.frozen.step) {
      this.#frozen = known.#frozen;
    }
    this.#disownJobsOfOriginal();
  }

  /** A copied folder has a new run id, so the tokens that it inherited start with another. */
  #disownJobsOfOriginal(): void {
    for (const [token, array] of this.byToken) {
      if (array.leftQueue || token.startsWith(`${this.runId}-`)) continue;
      for (const each of this.#arraysWith(token)) {
        each.leftQueue = true;
        each.belongsToOriginal = true;
      }
    }
  }

  #readStep(number: number, knownPlan: StoredArray[] | undefined): void {
    const journal = readJournal(this.paths, number);
    if (!journal) {
      this.headerless.add(number);
      return;
    }
    const { header, entries } = journal;
    for (const used of [header.frozen.step, header.environmentStep]) {
      if (this.headerless.has(used)) throw lostJournal(this.paths, used);
    }
    const step: Step = {
      number,
      header,
      arrays: [],
      released: false,
      rolledBack: false,
      cancelled: new Set(),
      withdrawn: new Set(),
      overwritten: new Set(),
    };
    const plan = knownPlan ?? readPlan(this.paths, number, journal);
    step.arrays = plan.map((stored) => arrayFromStored(stored, step));
    for (const array of joinByToken(step.arrays)) this.byToken.set(array.token!, array);
    this.steps.push(step);
    this.#byNumber.set(number, step);
    this.#plans.set(number, plan);
    // A step that was rolled back has neither revoked an attempt nor written a file.
    const isRolledBack = entries.some(
      (each) => each.type === "rolled-back" && each.step === number,
    );
    for (const entry of entries) {
      const isUndone = isRolledBack && (entry.type === "withdrawn" || entry.type === "overwritten");
      if (!isUndone) this.apply(entry);
    }
  }

  /** Whether another step has begun since this history was read. */
  isStale(): boolean {
    return existsNow(this.paths.step(this.nextStep));
  }

  reload(): RunHistory {
    return new RunHistory(this.paths, this);
  }

  /** The current settings. Undefined before the first submit. */
  get header(): StepHeader | undefined {
    return this.steps.findLast((step) => !step.rolledBack)?.header;
  }

  /** The arrays whose attempts count, oldest first. */
  get arrays(): JobArray[] {
    return this.steps.flatMap((step) => (step.rolledBack ? [] : step.arrays));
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

  #arraysWith(token: string): JobArray[] {
    const array = this.byToken.get(token);
    return array ? [array, ...(array.parts ?? [])] : [];
  }

  /** Updates the steps and arrays in memory. An entry about an unknown step or token is ignored. */
  apply(entry: JournalEntry): void {
    const tokens = "tokens" in entry ? entry.tokens : [];
    const arrays = tokens.flatMap((token) => this.#arraysWith(token));
    const step = "step" in entry ? this.#byNumber.get(entry.step) : undefined;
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
        for (const [from, to] of entry.slots) {
          for (let slot = from; slot <= to; slot++) step?.cancelled.add(slot);
        }
        break;
      case "cancel-refused":
        for (const [from, to] of entry.slots) {
          for (let slot = from; slot <= to; slot++) step?.cancelled.delete(slot);
        }
        break;
      case "withdrawn":
      case "overwritten":
        for (const [from, to] of entry.slots) {
          for (let slot = from; slot <= to; slot++) step?.[entry.type].add(slot);
        }
        break;
      case "start-error": {
        for (const array of this.#arraysWith(entry.token)) {
          array.startErrors ??= new Map();
          for (const element of entry.elements) array.startErrors.set(element, entry.detail);
        }
        break;
      }
    }
  }
}
