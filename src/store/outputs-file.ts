// A step's outputs.jsonl: the outputs that its attempts had. The pipeline may later give a task
// other outputs, or lose the task, and flow must still know which files an attempt writes.
import { appendFileSync } from "node:fs";
import { readIfThere } from "../system/files.js";
import { damagedStepFile, parseObject } from "./damage.js";
import type { StoredOutputs } from "./format.js";
import type { RunPaths } from "./paths.js";

/** The outputs of each attempt of one array. */
export interface ArrayOutputs {
  firstSlot: number;
  paths: string[][];
}

export function writeOutputs(folder: string, arrays: Iterable<ArrayOutputs>): void {
  for (const { firstSlot, paths } of arrays) {
    const stored: StoredOutputs = { first: firstSlot, paths };
    appendFileSync(`${folder}/outputs.jsonl`, `${JSON.stringify(stored)}\n`);
  }
}

/** By the first slot of each array that has outputs. */
export function readOutputs(paths: RunPaths, step: number): Map<number, string[][]> {
  const path = paths.step(step, "outputs.jsonl");
  const lines = (readIfThere(path) ?? "").split("\n").filter(Boolean);
  return new Map(
    lines.map((line, index) => {
      const stored = parseObject<StoredOutputs>(line);
      if (!stored?.paths) throw damagedStepFile(path, `line ${index + 1} cannot be read`);
      return [stored.first, stored.paths];
    }),
  );
}
