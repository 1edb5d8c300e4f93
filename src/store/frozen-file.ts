// A step's pipeline.json. A long sheet is stored as its changes from an earlier step's whole copy.
import { InputError } from "../system/errors.js";
import { readIfThere } from "../system/files.js";
import type { Columns, FileCache } from "../tasks/file-cache.js";
import type { StoredChanges, StoredFrozen } from "./format.js";
import type { FrozenPipeline } from "./model.js";
import { damagedRunFile, parseObject, type RunPaths } from "./paths.js";

/** Shorter sheets fill no more than a block of the disk, so they are stored whole. */
const MIN_CHARACTERS = 4096;

/** The sheets are put together when `files` is first read, which most commands never do. */
export function readFrozenPipeline(paths: RunPaths, step: number): FrozenPipeline {
  const stored = readStored(paths, step);
  let files: FileCache | undefined;
  return {
    pipeline: stored.pipeline,
    site: stored.site,
    isOfEarlierRelease: stored.format === undefined,
    get files(): FileCache {
      files ??= wholeReadings(paths, stored);
      return files;
    },
  };
}

/** The step whose `pipeline.json` this step's cannot be read without. */
export function frozenBaseOf(paths: RunPaths, step: number): number | undefined {
  const text = readIfThere(paths.step(step, "pipeline.json"));
  return parseObject<StoredFrozen>(text ?? "")?.base?.step;
}

/**
 * What to write in place of `wholeText`, given the step that has the current `pipeline.json`.
 * Changes always count from a whole copy, so a reader opens two files at most. They grow from step
 * to step, and once they add up to the size of a whole copy, a new one is stored.
 */
export function shortenFrozen(paths: RunPaths, lastStep: number, wholeText: string): string {
  if (wholeText.length < MIN_CHARACTERS) return wholeText;
  const whole = JSON.parse(wholeText) as StoredFrozen;
  const wholeSize = JSON.stringify(whole.readings).length;
  const base = wholeSize < MIN_CHARACTERS ? undefined : readBase(paths, lastStep);
  if (!base) return wholeText;

  const baseKeys = new Map(Object.keys(base.readings).map((key) => [sourceOf(key), key]));
  const readings: StoredFrozen["readings"] = {};
  for (const [key, columns] of Object.entries(whole.readings as FileCache)) {
    const from = Object.hasOwn(base.readings, key) ? key : baseKeys.get(sourceOf(key));
    const before = from === undefined ? undefined : base.readings[from]!;
    const isComparable = before && columns.length > 0 && haveSameNames(before, columns);
    readings[key] = isComparable ? { from: from!, rows: changedRows(before, columns) } : columns;
  }
  const spent = base.spent + JSON.stringify(readings).length;
  if (spent >= wholeSize) return wholeText;
  return JSON.stringify({ ...whole, readings, base: { step: base.step, spent } });
}

function readStored(paths: RunPaths, step: number): StoredFrozen {
  const path = paths.step(step, "pipeline.json");
  const text = readIfThere(path);
  const stored = text === undefined ? undefined : parseObject<StoredFrozen>(text);
  if (stored?.pipeline) return stored;
  throw damagedRunFile(path, text === undefined ? "it is missing" : "it cannot be read");
}

/** Undefined if a file is damaged, since a whole copy then repairs the run. */
function readBase(
  paths: RunPaths,
  lastStep: number,
): { step: number; spent: number; readings: FileCache } | undefined {
  try {
    const last = readStored(paths, lastStep);
    const { step, spent } = last.base ?? { step: lastStep, spent: 0 };
    const stored = last.base ? readStored(paths, step) : last;
    return stored.base ? undefined : { step, spent, readings: stored.readings as FileCache };
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/**
 * A reading's key starts with the kind, name and path, and changes when its producer runs again.
 */
function sourceOf(key: string): string {
  return JSON.stringify((JSON.parse(key) as unknown[]).slice(0, 3));
}

function haveSameNames(one: Columns, other: Columns): boolean {
  return one.length === other.length && one.every(([name], nth) => name === other[nth]![0]);
}

function rowCount(columns: Columns): number {
  return columns[0]?.[1].length ?? 0;
}

function rowAt(columns: Columns, row: number): string[] {
  return columns.map(([, cells]) => cells[row]!);
}

function changedRows(before: Columns, now: Columns): StoredChanges["rows"] {
  let rowsByText: Map<string, number> | undefined;
  function find(row: number, likely: number): number | undefined {
    if (now.every(([, cells], nth) => cells[row] === before[nth]![1][likely])) return likely;
    rowsByText ??= new Map(
      before[0]![1].map((_, old) => [JSON.stringify(rowAt(before, old)), old]),
    );
    return rowsByText.get(JSON.stringify(rowAt(now, row)));
  }

  const rows: StoredChanges["rows"] = [];
  let next = 0;
  for (let row = 0; row < rowCount(now); row++) {
    const old = find(row, next);
    const last = rows.at(-1);
    if (old === undefined) rows.push(rowAt(now, row));
    else if (last && "copy" in last && old === next) last.count++;
    else rows.push({ copy: old, count: 1 });
    if (old !== undefined) next = old + 1;
  }
  return rows;
}

function wholeReadings(paths: RunPaths, { readings, base }: StoredFrozen): FileCache {
  if (!base) return readings as FileCache;
  const baseReadings = readStored(paths, base.step).readings;
  const files: FileCache = {};
  for (const [key, reading] of Object.entries(readings)) {
    const columns = Array.isArray(reading) ? reading : applyChanges(baseReadings, reading);
    if (!columns) {
      const path = paths.step(base.step, "pipeline.json");
      throw damagedRunFile(path, "it lacks rows of a sheet that a later step needs");
    }
    files[key] = columns;
  }
  return files;
}

/** Undefined if the changes do not fit. */
function applyChanges(
  readings: StoredFrozen["readings"],
  { from, rows }: StoredChanges,
): Columns | undefined {
  const before = readings[from];
  if (!Array.isArray(before)) return undefined;
  if (rows.some((part) => "copy" in part && part.copy + part.count > rowCount(before))) {
    return undefined;
  }
  return before.map(([name, cells], nth) => [
    name,
    rows.flatMap((part) =>
      "copy" in part ? cells.slice(part.copy, part.copy + part.count) : part[nth]!,
    ),
  ]);
}
