// Creates a step and appends to its journal. Only the holder of the run's lock may do either.
import {
  appendFileSync,
  closeSync,
  fsyncSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { groupBy } from "../system/collections.js";
import { createExclusively } from "../system/files.js";
import { makeFolders } from "../system/folders.js";
import { toRanges } from "../system/ranges.js";
import { removeCompacted } from "./compacted-file.js";
import { arrayToStored, entryToStored, headerToStored } from "./convert.js";
import type { RunHistory } from "./history.js";
import {
  type ArraySpec,
  type Attempt,
  type JournalEntry,
  type StepHeader,
  slotOf,
} from "./model.js";
import type { RunPaths } from "./paths.js";

export interface NewStep {
  header: StepHeader;
  arrays?: Iterable<ArraySpec>;
  /** Writes the step's other files into a folder that is renamed afterwards. */
  writeFiles?(folder: string): void;
}

/**
 * Writes the run's next step. Readers see all of its files or none, and never an unflushed plan.
 */
export function createStep(history: RunHistory, { header, arrays, writeFiles }: NewStep): Journal {
  const { paths, nextStep } = history;
  // If steps have been deleted, new ones with their numbers would make that file seem to fit again.
  if (history.compactedFileIsStale) removeCompacted(paths);
  const draft = paths.draftStep;
  rmSync(draft, { recursive: true, force: true });
  makeFolders(draft);
  makeFolders(paths.stamps);
  try {
    writeFiles?.(draft);
    writePlan(draft, arrays ?? []);
    writeFileSync(join(draft, "journal.jsonl"), jsonLine(headerToStored(header)), { flush: true });
    renameSync(draft, paths.step(nextStep));
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    throw error;
  }
  return new Journal(history, nextStep);
}

/** The file is made with its first line, since a step that plans nothing has no plan. */
function writePlan(folder: string, arrays: Iterable<ArraySpec>): void {
  let lines = 0;
  let file: number | undefined;
  try {
    for (const array of arrays) {
      file ??= openSync(join(folder, "plan.jsonl"), "w");
      lines++;
      appendFileSync(file, jsonLine(arrayToStored(array)));
    }
    if (file !== undefined) fsyncSync(file);
  } finally {
    if (file !== undefined) closeSync(file);
  }
  // Nothing else would show that a plan has lost lines which the journal does not name.
  if (lines > 0) writeFileSync(join(folder, "plan-lines"), `${lines}\n`);
}

export class Journal {
  readonly step: number;
  readonly #history: RunHistory;
  #writeError: unknown;

  constructor(history: RunHistory, step: number) {
    this.#history = history;
    this.step = step;
  }

  /** Writes the entry, and applies it to the history that the step was made from. */
  add(entry: JournalEntry): void {
    // A failed write may have left half a line, and another write would put that in mid-file.
    if (this.#writeError) throw this.#writeError;
    try {
      const path = this.#history.paths.step(this.step, "journal.jsonl");
      appendFileSync(path, jsonLine(entryToStored(entry)));
    } catch (error) {
      this.#writeError = error;
      throw error;
    }
    this.#history.apply(entry);
  }
}

/** The entries that say one thing of these attempts: one entry for each of their steps. */
export function entriesAbout(
  type: "cancelled" | "cancel-refused" | "withdrawn" | "overwritten",
  attempts: Attempt[],
): JournalEntry[] {
  const byStep = groupBy(attempts, ({ array }) => array.step.number);
  return [...byStep].map(([step, own]) => ({ type, step, slots: toRanges(own.map(slotOf)) }));
}

/** Tells a step's wrappers to start no more tasks. */
export function stopWrappers(paths: RunPaths, step: number): void {
  createExclusively(paths.step(step, "cancelled"), "");
}

function jsonLine(value: object): string {
  return `${JSON.stringify(value)}\n`;
}
