// Which files a run's attempts were to write. The pipeline may later give a task other outputs, or
// lose the task, and flow must still know them.
//
// A step's outputs.jsonl has those of its own attempts. Old attempts are forgotten in time, so the
// run's former-outputs.jsonl has the files that a task left behind when it got other outputs.
import { appendFileSync, rmSync } from "node:fs";
import { createExclusively, readIfThere, writeAtomically } from "../system/files.js";
import { existsNow } from "../system/shared-files.js";
import { type Attempt, slotOf } from "./model.js";
import { damagedStepFile, parseObject, type RunPaths } from "./paths.js";

/** A line of outputs.jsonl: the outputs of each attempt of one array. */
export interface ArrayOutputs {
  /** The array's first slot. */
  first: number;
  paths: string[][];
  /** The files of its own that each attempt's script redirects to, and that are no outputs. */
  unlisted?: string[][];
  /** Set if the job had `fresh: false`. */
  stay?: true;
}

export function writeOutputs(folder: string, arrays: Iterable<ArrayOutputs>): void {
  for (const array of arrays) {
    appendFileSync(`${folder}/outputs.jsonl`, `${JSON.stringify(array)}\n`);
  }
}

/** By the first slot of each array that has outputs. */
export function readOutputs(paths: RunPaths, step: number): Map<number, ArrayOutputs> {
  const arrays = readLines<ArrayOutputs>(paths.step(step, "outputs.jsonl"), "paths");
  return new Map(arrays.map((array) => [array.first, array]));
}

/** A line of former-outputs.jsonl. */
export interface StoredFormerOutput {
  taskId: string;
  attempt: number;
  path: string;
  stay?: true;
  /** The files there that the task made, and those that it only had, as in a version's `.made`. */
  made: string[];
  adopted: string[];
  /** Set if an attempt was still writing there, so that any file there counts as adopted. */
  isOpen?: true;
}

export function readFormerOutputs(paths: RunPaths): StoredFormerOutput[] {
  return readLines(formerOutputsFile(paths), "path");
}

/** The run's lock must be held. */
export function writeFormerOutputs(paths: RunPaths, outputs: StoredFormerOutput[]): void {
  const text = outputs.map((output) => `${JSON.stringify(output)}\n`).join("");
  if (text) writeAtomically(formerOutputsFile(paths), text);
  else rmSync(formerOutputsFile(paths), { force: true });
}

/**
 * Records beside an attempt's claim whose name is all:
 * - `started`: its time is when the script last started. Only a job that a glob is read after has it.
 * - `recovered`: what the attempt had written when it was killed has been set aside.
 * - `removed-DIGEST`: the `temp` path with this digest has been deleted, and whatever comes there later stays.
 */
type Mark = "started" | "recovered" | `removed-${string}`;

export function hasMark(paths: RunPaths, attempt: Attempt, mark: Mark): boolean {
  return existsNow(markPath(paths, attempt, mark));
}

export function addMark(paths: RunPaths, attempt: Attempt, mark: Mark): void {
  createExclusively(markPath(paths, attempt, mark), "");
}

export function markPath(paths: RunPaths, attempt: Attempt, mark: Mark): string {
  return `${paths.record(attempt.array.step.number, slotOf(attempt))}.${mark}`;
}

function formerOutputsFile({ folder }: RunPaths): string {
  return `${folder}/former-outputs.jsonl`;
}

function readLines<T extends object>(path: string, required: keyof T): T[] {
  const lines = (readIfThere(path) ?? "").split("\n").filter(Boolean);
  return lines.map((line, index) => {
    const stored = parseObject<T>(line);
    if (!stored?.[required]) throw damagedStepFile(path, `line ${index + 1} cannot be read`);
    return stored;
  });
}
