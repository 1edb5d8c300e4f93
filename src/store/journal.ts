import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import type { JournalEntry, StepHeader, StoredArray } from "./format.js";
import type { RunHistory, Step } from "./history.js";

/** Writes one step. Only the holder of the run's lock does, and only to its own journal. */
export class Journal {
  readonly number: number;
  readonly #history: RunHistory;
  #torn = false;

  /** Makes the step's folder, for its other files to be written before `begin`. */
  constructor(history: RunHistory) {
    this.#history = history;
    this.number = history.next;
    mkdirSync(history.paths.steps, { recursive: true });
    mkdirSync(history.paths.step(this.number));
  }

  /** From here on the step exists. */
  begin(header: StepHeader, arrays: Iterable<StoredArray>): void {
    const { paths } = this.#history;
    for (const array of arrays)
      appendFileSync(paths.step(this.number, "plan.jsonl"), `${JSON.stringify(array)}\n`);
    writeFileSync(paths.step(this.number, "journal.jsonl"), `${JSON.stringify(header)}\n`, {
      flush: true,
    });
  }

  add(entry: JournalEntry): void {
    // After a write that failed half way, another would put the torn line in the middle of the file.
    if (this.#torn) throw new Error("the journal cannot be written");
    this.#torn = true;
    appendFileSync(
      this.#history.paths.step(this.number, "journal.jsonl"),
      `${JSON.stringify(entry)}\n`,
    );
    this.#torn = false;
    this.#history.apply(entry);
  }
}

/** Tells a step's wrappers to start nothing more. */
export function stopWrappers(history: RunHistory, step: Pick<Step, "number">): void {
  writeFileSync(history.paths.step(step.number, "cancelled"), "");
}
