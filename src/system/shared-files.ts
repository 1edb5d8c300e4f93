// The one way to look at a file that another host may have made, changed or removed.
//
// An NFS client answers `stat` from memory for up to a minute, and remembers that a name was
// missing until it notices that the name's folder has changed. Opening a file or a folder makes it
// ask the server (nfs(5), "Close-to-open cache consistency"). So contents and listings are
// current, and everything else is believed only after the folders above it have been opened.
// `forgetListing` deals with the one exception, on version 3.
import {
  type BigIntStats,
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statfsSync,
  statSync,
} from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, resolve } from "node:path";
import { errorCode } from "./errors.js";

/** The file systems that never answer from an old cache, by their numbers in statfs(2). */
const ALWAYS_CURRENT = new Set(
  Object.values({
    ext4: 0xef53,
    xfs: 0x58465342,
    btrfs: 0x9123683e,
    zfs: 0x2fc12fc1,
    tmpfs: 0x01021994,
    overlay: 0x794c7630,
    lustre: 0x0bd00bd0,
    gpfs: 0x47504653,
  }),
);
/** Linux follows no more links than this in one path. */
const MAX_LINKS = 40;
const STALE_TRIES = 3;
/** Forgetting a listing starts a process, so a walk does it only for the folders nearest its top. */
const FORGOTTEN_LISTINGS = 100;

/**
 * Looks at many files, and opens each of their folders only once. Its answers are no older than the
 * object, so make one after the event that the files must reflect, such as a query of the queue.
 * Paths are absolute. A file that is out of reach counts as missing, as it does to bash's `-e`.
 */
export class SharedFiles {
  readonly #opened = new Set<string>();
  /** By device number: whether its answers may be old. */
  readonly #mayBeOld = new Map<bigint, boolean>();
  #listings = 0;

  /** Costs one `stat` on a local disk, and on NFS one more request for each folder. */
  exists(path: string): boolean {
    return this.#find(path) !== undefined;
  }

  /** The file's current size and times. On NFS this opens the file, so prefer `exists`. */
  stat(path: string): BigIntStats | undefined {
    const found = this.#find(path);
    if (!found || !this.#isCached(path, found)) return found;
    // Opening a pipe or a device could disturb the program at its other end.
    if (!found.isFile() && !found.isDirectory()) return found;
    try {
      return withOpen(path, constants.O_RDONLY, (file) => fstatSync(file, { bigint: true }));
    } catch {
      // The file is unreadable or has just gone. The failed call has told the cache which.
      return statOrNothing(path);
    }
  }

  /** What is in a folder. It throws as `readdir` does. */
  list(folder: string): Dirent[] {
    if (this.#listings++ < FORGOTTEN_LISTINGS) forgetListing(folder);
    return readdirSync(folder, { withFileTypes: true });
  }

  /** Whether a plain `stat` of a file on this device can be believed. `path` is one such file. */
  isCurrent(path: string, device: number): boolean {
    return !this.#isCached(path, { dev: BigInt(device) });
  }

  /** Makes this host look up every part of the path again, through links too. */
  refresh(path: string): void {
    let next: string | undefined = path;
    for (let links = 0; next !== undefined && links < MAX_LINKS; links++) {
      this.#openFolders(dirname(next));
      next = linkTarget(next);
    }
  }

  #find(path: string): BigIntStats | undefined {
    const found = statOrNothing(path);
    if (found && !this.#isCached(path, found)) return found;
    this.refresh(path);
    return statOrNothing(path);
  }

  /** Goes from the root downwards, since a folder's own name may be remembered as missing. */
  #openFolders(folder: string): void {
    if (this.#opened.has(folder)) return;
    this.#opened.add(folder);
    if (dirname(folder) !== folder) this.refresh(folder);
    try {
      withOpen(folder, constants.O_RDONLY | constants.O_DIRECTORY, () => {});
    } catch {
      // A folder that is missing shows in the caller's own look, and an unreadable one cannot help.
    }
  }

  #isCached(path: string, { dev }: { dev: bigint }): boolean {
    let mayBeOld = this.#mayBeOld.get(dev);
    if (mayBeOld === undefined) {
      mayBeOld = !ALWAYS_CURRENT.has(fileSystemType(path));
      this.#mayBeOld.set(dev, mayBeOld);
    }
    return mayBeOld;
  }
}

/** For a single question. `SharedFiles` is cheaper for many. */
export function existsNow(path: string): boolean {
  return new SharedFiles().exists(resolve(path));
}

/**
 * Runs `open`, which must open `path`, and runs it again if the cache may be why it failed. Gives
 * undefined if the file does not exist. Any other failure throws: unreadable is not absent.
 */
export function openIfThere<T>(path: string, open: () => T): T | undefined {
  for (let tries = 1; ; tries++) {
    try {
      return open();
    } catch (error) {
      const code = errorCode(error);
      const isMissing = code === "ENOENT" || code === "ENOTDIR";
      if (isMissing && tries > 1) return undefined;
      if (!isMissing && (!isStaleHandle(error) || tries === STALE_TRIES)) throw error;
      new SharedFiles().refresh(resolve(path));
    }
  }
}

/**
 * NFS v3 tells that a folder has changed by its time alone. If this host listed it between two
 * changes in one tick of the server's clock, it keeps that listing for good. This makes the next
 * listing come from the server, which also ends the belief that a name in it is missing. It writes
 * nothing: dd only tells the kernel to drop its copy, and Node has no call for that.
 */
export function forgetListing(folder: string): void {
  const device = statOrNothing(folder)?.dev;
  if (device === undefined || !isOnNfs3(device)) return;
  // This module is slow to load, and few commands need it.
  const { spawnSync }: typeof import("node:child_process") = createRequire(import.meta.url)(
    "node:child_process",
  );
  spawnSync("dd", [`if=${folder}`, "iflag=nocache", "count=0"], { stdio: "ignore" });
}

const nfs3Devices = new Map<bigint, boolean>();

/** Version 4 has the type nfs4. The devices of both have the major number 0. */
function isOnNfs3(device: bigint): boolean {
  if (!nfs3Devices.has(device)) {
    const minor = (device & 0xffn) | ((device >> 12n) & ~0xffn);
    const mount = new RegExp(`^\\d+ \\d+ 0:${minor} .* - nfs `, "m");
    nfs3Devices.set(device, (device & 0xfff00n) === 0n && mount.test(readMounts()));
  }
  return nfs3Devices.get(device)!;
}

function readMounts(): string {
  try {
    return readFileSync("/proc/self/mountinfo", "utf8");
  } catch {
    return "";
  }
}

/** Another host has replaced or removed the file. Node has no name for ESTALE, only its number. */
function isStaleHandle(error: unknown): boolean {
  return errorCode(error) === "ESTALE" || (error as NodeJS.ErrnoException).errno === -116;
}

function withOpen<T>(path: string, flags: number, use: (file: number) => T): T {
  const file = openSync(path, flags);
  try {
    return use(file);
  } finally {
    closeSync(file);
  }
}

function statOrNothing(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function linkTarget(path: string): string | undefined {
  try {
    // `readlink` would throw for nearly every path, and an exception costs more than a call.
    if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return undefined;
    const target = readlinkSync(path);
    return isAbsolute(target) ? target : `${dirname(path)}/${target}`;
  } catch {
    return undefined;
  }
}

function fileSystemType(path: string): number {
  try {
    return statfsSync(path).type;
  } catch {
    return 0;
  }
}
