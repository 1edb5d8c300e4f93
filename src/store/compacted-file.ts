// Reads and writes compacted.jsonl, which says in one file what the older steps still mean.
// The file is derived from the steps' own, so one that cannot be trusted is simply not used.
import { createHash } from "node:crypto";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { openIfThere } from "../system/shared-files.js";
import type { StoredArrayTable, StoredCompacted } from "./compacted-format.js";
import type { RunPaths } from "./paths.js";

/** A file with another layout fails the check of its first line, and is then written anew. */
const LAYOUT = 2;
const NEWLINE = 10;

export interface CompactedFile {
  summary: StoredCompacted;
  /** The arrays that hold some task's latest attempt. */
  current(): StoredArrayTable;
  /** The arrays that hold only earlier attempts. Most commands never parse them. */
  earlier(): StoredArrayTable;
}

/** Undefined if the file is absent or damaged. */
export function readCompacted(paths: RunPaths): CompactedFile | undefined {
  const bytes = openIfThere(paths.compacted, () => readFileSync(paths.compacted));
  if (!bytes) return undefined;
  const body = bytes.subarray(bytes.indexOf(NEWLINE) + 1);
  if (bytes.toString("utf8", 0, bytes.length - body.length) !== firstLine(body)) return undefined;
  const second = body.indexOf(NEWLINE);
  const third = body.indexOf(NEWLINE, second + 1);
  return {
    summary: JSON.parse(body.toString("utf8", 0, second)) as StoredCompacted,
    current: () => JSON.parse(body.toString("utf8", second, third)) as StoredArrayTable,
    earlier: () => JSON.parse(body.toString("utf8", third)) as StoredArrayTable,
  };
}

/**
 * Only the holder of the run's lock may call this. Readers see the old file or the whole new one.
 */
export function writeCompacted(
  paths: RunPaths,
  lines: [summary: StoredCompacted, current: StoredArrayTable, earlier: StoredArrayTable],
): void {
  const body = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  const draft = `${paths.compacted}.draft`;
  // A killed flow may have left a draft, which only its maker could write over.
  rmSync(draft, { force: true });
  try {
    writeFileSync(draft, firstLine(body) + body, { flush: true });
    renameSync(draft, paths.compacted);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

export function removeCompacted(paths: RunPaths): void {
  rmSync(paths.compacted, { force: true });
}

function firstLine(body: string | Buffer): string {
  const sha1 = createHash("sha1").update(body).digest("hex");
  return `${JSON.stringify({ layout: LAYOUT, sha1 })}\n`;
}
