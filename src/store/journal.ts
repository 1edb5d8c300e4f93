import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import type { Entry, Header, StoredBatch } from "./format.js";
import type { Ledger, Step } from "./history.js";

/** Writes one step. Only the holder of the run's lock does, and only to its own journal. */
export class Journal {
  readonly number: number;
  readonly #ledger: Ledger;
  #torn = false;

  /** Makes the step's folder, for its other files to be written before `begin`. */
  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.number = ledger.next;
    mkdirSync(ledger.layout.steps, { recursive: true });
    mkdirSync(ledger.layout.step(this.number));
  }

  /** From here on the step exists. */
  begin(header: Header, batches: Iterable<StoredBatch>): void {
    const { layout } = this.#ledger;
    for (const batch of batches) appendFileSync(layout.step(this.number, "plan.jsonl"), `${JSON.stringify(batch)}\n`);
    writeFileSync(layout.step(this.number, "journal.jsonl"), `${JSON.stringify(header)}\n`, { flush: true });
  }

  add(entry: Entry): void {
    // After a write that failed half way, another would put the torn line in the middle of the file.
    if (this.#torn) throw new Error("the journal cannot be written");
    this.#torn = true;
    appendFileSync(this.#ledger.layout.step(this.number, "journal.jsonl"), `${JSON.stringify(entry)}\n`);
    this.#torn = false;
    this.#ledger.apply(entry);
  }
}

/** Tells a step's wrappers to start nothing more. */
export function stopWrappers(ledger: Ledger, step: Pick<Step, "number">): void {
  writeFileSync(ledger.layout.step(step.number, "cancelled"), "");
}
