// Reads what a job's `versions` command printed. The task writes it beside the attempt's records.
import { closeSync, openSync, readSync } from "node:fs";
import { errorCode } from "../system/errors.js";
import { type Attempt, slotOf } from "./model.js";
import type { RunPaths } from "./paths.js";

/** The rest of a longer output is left out. */
const MAX_BYTES = 16_384;

export function versionsFile(paths: RunPaths, attempt: Attempt): string {
  return `${paths.record(attempt.array.step.number, slotOf(attempt))}.versions`;
}

/** Undefined if the job has no such command, or the attempt did not get past its `setup`. */
export function readVersions(paths: RunPaths, attempt: Attempt): string | undefined {
  let file: number;
  try {
    file = openSync(versionsFile(paths, attempt), "r");
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
  try {
    const bytes = Buffer.allocUnsafe(MAX_BYTES);
    return bytes.toString("utf8", 0, readSync(file, bytes));
  } finally {
    closeSync(file);
  }
}
