// Reading, listing and making files and folders that other processes and hosts use too.
import {
  chmodSync,
  chownSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { errorCode, isDiskFull } from "./errors.js";
import { existsNow, forgetListing, openIfThere } from "./shared-files.js";

/** Undefined when the file does not exist. Any other failure throws: unreadable is not absent. */
export function readIfThere(path: string): string | undefined {
  return openIfThere(path, () => readFileSync(path, "utf8"));
}

/** The names in a folder; none when it does not exist. */
export function listDir(folder: string): string[] {
  const list = (): string[] => {
    forgetListing(folder);
    return readdirSync(folder);
  };
  return openIfThere(folder, list) ?? [];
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

// Makes the folders of a run's state so that whoever may write in the work directory may write in
// them too, whatever the maker's umask. Files need no such care: only their maker changes them.

const STICKY = 0o1000;
const SETGID = 0o2000;
const GROUP_WRITE = 0o020;
const OTHERS_WRITE = 0o002;

/** The parent must exist. Of several processes that try at once, one gets `true`. */
export function makeFolder(path: string): boolean {
  try {
    mkdirSync(path);
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
  shareLikeParent(path);
  return true;
}

/** The same as `mkdir -p`. */
export function makeFolders(path: string): void {
  if (existsNow(path)) return;
  makeFolders(dirname(path));
  makeFolder(path);
}

function shareLikeParent(path: string): void {
  const parent = statSync(dirname(path));
  // In a sticky folder, such as /tmp, users are not meant to change each other's files.
  if (parent.mode & STICKY || !(parent.mode & GROUP_WRITE)) return;
  const access = parent.mode & OTHERS_WRITE ? 0o077 : 0o070;
  try {
    const own = statSync(path);
    if (own.gid !== parent.gid && !(parent.mode & OTHERS_WRITE)) chownSync(path, -1, parent.gid);
    const mode = own.mode | access | (own.gid === parent.gid ? 0 : SETGID);
    if (mode !== own.mode) chmodSync(path, mode);
  } catch {
    // The maker is not in the parent's group, or the file system has no modes. The folder is
    // usable.
  }
}
