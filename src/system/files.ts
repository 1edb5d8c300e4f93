import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { errorCode, isDiskFull } from "./errors.js";
import { openIfThere } from "./shared-files.js";

/** Undefined when the file does not exist. Any other failure throws: unreadable is not absent. */
export function readIfThere(path: string): string | undefined {
  return openIfThere(path, () => readFileSync(path, "utf8"));
}

/** The names in a folder; none when it does not exist. */
export function listDir(folder: string): string[] {
  return openIfThere(folder, () => readdirSync(folder)) ?? [];
}

/** Readers see the old file or the whole new one. */
export function writeAtomically(path: string, text: string): void {
  const draft = `${path}.${process.pid}.draft`;
  writeFileSync(draft, text, { flush: true });
  renameSync(draft, path);
}

/** Creates a file unless it exists. Of several processes that try at once, one gets `true`. */
export function createExclusively(path: string, text: string): boolean {
  try {
    writeFileSync(path, text, { flag: "wx" });
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** False if a write failed for lack of space. */
export function unlessDiskIsFull(write: () => void): boolean {
  try {
    write();
    return true;
  } catch (error) {
    if (isDiskFull(error)) return false;
    throw error;
  }
}

export function ifExists<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
}
