// A step's plan and journal. Only the holder of the run's lock may create a step or append to one.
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
import { groupBy, toRanges } from "../system/collections.js";
import { createExclusively, listDir, makeFolders, readIfThere } from "../system/files.js";
import { existsNow } from "../system/shared-files.js";
import { removeCompacted } from "./compacted-file.js";
import {
  arrayToStored,
  entryFromStored,
  entryToStored,
  headerFromStored,
  headerToStored,
  type StoredArray,
  type StoredEntry,
  type StoredHeader,
} from "./format.js";
import { readFrozenPipeline } from "./frozen-file.js";
import type { RunHistory } from "./history.js";
import {
  type ArraySpec,
  type Attempt,
  type JournalEntry,
  type StepHeader,
  slotOf,
} from "./model.js";
import { damagedStepFile, parseObject, type RunPaths } from "./paths.js";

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

// Reads one step's journal and plan, and tells damage from an interrupted write.

export interface StepJournal {
  header: StepHeader;
  entries: JournalEntry[];
}

/** Oldest first. */
export function stepNumbers(paths: RunPaths): number[] {
  const numbers = listDir(paths.steps).map(Number).filter(Number.isInteger);
  // A typed array sorts numbers without calling a function for each pair.
  return Array.from(Float64Array.from(numbers).sort());
}

/** Undefined for a step whose command was killed before it wrote the header. */
export function readJournal(paths: RunPaths, step: number): StepJournal | undefined {
  const path = paths.step(step, "journal.jsonl");
  // A last line without its newline was cut by a kill or a full disk, and never took effect.
  const [first, ...rest] = (readIfThere(path) ?? "").split("\n").slice(0, -1);
  if (first === undefined) {
    if (hasRecords(paths, step)) throw lostJournal(paths, step);
    return undefined;
  }
  const header = parseObject<StoredHeader>(first);
  if (!header?.frozen) throw damagedStepFile(path, "line 1 is not a header");
  const entries = rest.map((line, index) => {
    const stored = parseObject<StoredEntry>(line);
    const entry = stored && entryFromStored(stored);
    if (!entry) throw damagedStepFile(path, `line ${index + 2} cannot be read`);
    return entry;
  });
  return { header: headerFromStored(header), entries };
}

/** For a step that has no header, although something shows that it was submitted. */
export function lostJournal(paths: RunPaths, step: number): Error {
  const how = "it is missing or empty, but the step was submitted";
  return damagedStepFile(paths.step(step, "journal.jsonl"), how);
}

function hasRecords(paths: RunPaths, step: number): boolean {
  const shards = listDir(paths.step(step)).filter((name) => /^\d+$/.test(name));
  return shards.some((shard) =>
    listDir(paths.shard(step, Number(shard))).some((name) => /^\d+\./.test(name)),
  );
}

/** The plan is complete before the journal exists, so any sign of a cut in it is damage. */
export function readPlan(paths: RunPaths, step: number, journal: StepJournal): StoredArray[] {
  const path = paths.step(step, "plan.jsonl");
  const text = readIfThere(path);
  // Format 1 does not have this file.
  const expectedLines = Number(readIfThere(paths.step(step, "plan-lines")) ?? 0);
  if (text === undefined) {
    // A step that planned nothing has no plan, and `flow clean` removes a plan with its wrapper.
    if (expectedLines === 0 && !existsNow(paths.step(step, "wrapper.sh"))) return [];
    throw damagedStepFile(path, "it is missing");
  }
  if (text === "") throw damagedStepFile(path, "it is empty");
  if (!text.endsWith("\n")) throw damagedStepFile(path, "its last line is cut short");
  const lines = text.split("\n").slice(0, -1);
  const arrays = lines.map((line, index) => {
    const array = parseObject<StoredArray>(line);
    if (array?.ids === undefined) throw damagedStepFile(path, `line ${index + 1} cannot be read`);
    return array;
  });
  const planned = new Set(arrays.map((array) => array.token));
  for (const entry of journal.entries) {
    const lost = entry.type === "submitting" && entry.tokens.find((token) => !planned.has(token));
    if (lost) throw damagedStepFile(path, `it lacks the job ${lost}, which was submitted`);
  }
  if (lines.length < expectedLines) {
    throw damagedStepFile(path, `it has ${lines.length} of its ${expectedLines} lines`);
  }
  return arrays;
}

/**
 * The vars file of the last submit, from the work directory or absolute. It is kept in the frozen
 * pipeline, so it changes only together with a step. This reads far less than a whole history.
 */
export function lastVarsFile(paths: RunPaths): string | undefined {
  for (const step of stepNumbers(paths).reverse()) {
    const journal = readJournal(paths, step);
    if (!journal || journal.entries.some(({ type }) => type === "rolled-back")) continue;
    const frozenStep = journal.header.frozen.step;
    // Most runs have no vars file, and a pipeline with large sheets is slow to parse.
    const text = readIfThere(paths.step(frozenStep, "pipeline.json"));
    if (text?.endsWith("}") && !text.includes('"kind":"vars"')) return undefined;
    const { files } = readFrozenPipeline(paths, frozenStep).pipeline;
    return files?.find(({ kind }) => kind === "vars")?.path;
  }
  return undefined;
}
