// Reads and writes confirmed.json: the done tasks whose parents have run again and come out the same
// for them. With it, the parents' older attempts need not be kept, nor their records read again.
import { readIfThere, writeAtomically } from "../system/files.js";
import type { RunPaths } from "./paths.js";

/** An attempt was up to date with the attempts that its parents had at a step, of this digest. */
export type Confirmation = [attemptKey: number, step: number, digest: number];

/** By task id. A file that cannot be parsed counts as empty, which can only make tasks run again. */
export function readConfirmed(paths: RunPaths): Map<string, Confirmation> {
  const text = readIfThere(`${paths.folder}/confirmed.json`) ?? "{}";
  try {
    return new Map(Object.entries(JSON.parse(text) as Record<string, Confirmation>));
  } catch {
    return new Map();
  }
}

/** Only the holder of the run's lock may call this. */
export function addConfirmed(paths: RunPaths, more: ReadonlyMap<string, Confirmation>): void {
  if (more.size === 0) return;
  const all = Object.fromEntries([...readConfirmed(paths), ...more]);
  writeAtomically(`${paths.folder}/confirmed.json`, `${JSON.stringify(all)}\n`);
}
