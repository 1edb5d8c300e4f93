// What a task's files are like now. src/wrapper/listing.sh measures and lists them in the same way.
import { createHash } from "node:crypto";
import { constants, type Dirent, lstatSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { linkText, type Stamp, UNKNOWN_SIZE } from "../store/stamps.js";
import { openIfThere, SharedFiles } from "../system/shared-files.js";

/** A larger file is compared by its size and time alone. */
export const MAX_HASHED_BYTES = 2 ** 20;
/** So is each file of a list after this many, or after the `MAX_HASHED_TOTAL` of listing.sh. */
export const MAX_HASHED_FILES = 5000;
/** uutils' `stat` passes a time through a 64-bit float, which can carry it into the next second. */
const ROUNDING_NANOSECONDS = 250;
/** The steps in which archives and file systems keep times, in nanoseconds, below a second. */
const TIME_STEPS = [1e6, 1e3];
/** Two floats that stand for one time of today may be this far apart. */
const FLOAT_SLACK_MS = 0.0005;
const DIGEST_MODULUS = 2147483647;
const { S_IFDIR, S_IFMT, S_IFREG } = constants;
/** A task fails if its input folders and patterns hold more files than this. */
export const MAX_LISTED = 1_000_000;
/** No listing of inputs enters these folders. */
const SKIPPED_FOLDER = /(^|\/)(\.git|\.flow|\.flow-[^/]*|__pycache__)$/;

export interface FileInfo extends Stamp {
  mark: string;
  isFile: boolean;
  isExecutable: boolean;
}

/** The numbers of one `stat`. Status needs no more of most files, and a `FileInfo` costs as much again. */
interface Measures extends Pick<Stamp, "size" | "seconds" | "nanoseconds"> {
  mode: number;
  inode: bigint;
  changedMs: number;
  info: FileInfo | undefined;
}

/** Looks at each file once. Paths are absolute, or start at the work directory. */
export class Disk {
  readonly workdir: string;
  readonly #shared = new SharedFiles();
  readonly #stats = new Map<string, Measures | undefined>();
  readonly #hashes = new Map<string, string | undefined>();
  readonly #entries = new Map<string, Dirent[]>();
  #names: Set<string> | undefined;
  #currentDevice: number | undefined;

  constructor(workdir: string) {
    this.workdir = workdir;
  }

  /** The path is not normalised, since `link/..` is not the folder that holds the link. */
  absolute(path: string): string {
    return path.startsWith("/") ? path : `${this.workdir}/${path}`;
  }

  exists(path: string): boolean {
    return this.#stats.get(path) !== undefined || this.#shared.exists(this.absolute(path));
  }

  /** The first of these that does not exist. */
  missing(paths: string[]): string | undefined {
    return paths.find((path) => !this.exists(path));
  }

  /** Follows links. Undefined for a file that is missing or out of reach. */
  stat(path: string): FileInfo | undefined {
    const found = this.#measure(path);
    if (!found) return undefined;
    const { size, seconds, nanoseconds, mode, inode, changedMs } = found;
    found.info ??= {
      size,
      seconds,
      nanoseconds,
      mark: `${inode}:${changedMs}`,
      isFolder: (mode & S_IFMT) === S_IFDIR,
      isFile: (mode & S_IFMT) === S_IFREG,
      isExecutable: (mode & 0o111) !== 0,
    };
    return found.info;
  }

  isFolder(path: string): boolean {
    return ((this.#measure(path)?.mode ?? 0) & S_IFMT) === S_IFDIR;
  }

  #measure(path: string): Measures | undefined {
    const known = this.#stats.get(path);
    if (known || this.#stats.has(path)) return known;
    const found = this.#shared.stat(this.absolute(path));
    const measures = found && {
      size: Number(found.size),
      seconds: Number(found.mtimeNs / 1_000_000_000n),
      nanoseconds: Number(found.mtimeNs % 1_000_000_000n),
      mode: Number(found.mode),
      inode: found.ino,
      changedMs: Number(found.ctimeMs),
      info: undefined,
    };
    this.#stats.set(path, measures);
    return measures;
  }

  /** Whether the work directory has an entry of this name. One listing answers for all names. */
  hasName(name: string): boolean {
    this.#names ??= new Set(this.namesIn("."));
    return this.#names.has(name);
  }

  namesIn(folder: string): string[] {
    return this.#entriesOf(folder).map((entry) => entry.name);
  }

  /** Where a link points, as a stamp has it. Undefined for anything else. */
  link(path: string): string | undefined {
    const full = this.absolute(path).replace(/\/+$/, "");
    try {
      if (!lstatSync(full, { throwIfNoEntry: false })?.isSymbolicLink()) return undefined;
      return linkText(readlinkSync(full, "buffer"));
    } catch {
      // A folder on the way cannot be entered.
      return undefined;
    }
  }

  /** The start of a file's SHA-256. Undefined if it is not a file that can be read. */
  hash(path: string): string | undefined {
    if (!this.#hashes.has(path)) {
      const bytes = this.read(path);
      this.#hashes.set(path, bytes && hashOf(bytes));
    }
    return this.#hashes.get(path);
  }

  /** Undefined if it is not a file that can be read. */
  read(path: string): Buffer | undefined {
    try {
      return this.stat(path)?.isFile ? readFileSync(this.absolute(path)) : undefined;
    } catch {
      // A colleague may be allowed to see a file's size and not its contents.
      return undefined;
    }
  }

  /** What a wrapper would record of a file that it reads. */
  stamp(path: string): Stamp | undefined {
    const info = this.stat(path);
    if (!info || info.size > MAX_HASHED_BYTES) return info;
    return { ...info, hash: this.hash(path) };
  }

  /** An output that is a link stands for itself, and not for its target. */
  linkStamp(path: string): Stamp | undefined {
    const link = this.link(path);
    if (link === undefined) return undefined;
    return { size: 0, seconds: 0, nanoseconds: 0, isFolder: false, link };
  }

  /** Whether a file's contents may differ from what they were. One that is gone differs. */
  differs(path: string, then: Stamp): boolean {
    if (then.link !== undefined) return this.link(path) !== then.link;
    const now = this.stat(path);
    return !now || !isSame(then, now, () => this.hash(path));
  }

  /**
   * A quick test for the files of a long list, which remembers nothing. It may wrongly say no, and
   * then `differs` must decide. `time` is in seconds, and `hash` is that word of the file's line.
   */
  isUntouched(path: string, size: number, time: number, hash: string): boolean {
    const full = this.absolute(path);
    try {
      const now = statSync(full, { throwIfNoEntry: false });
      if (now?.size !== size || Math.abs(now.mtimeMs - time * 1000) > FLOAT_SLACK_MS) return false;
      if (hash.includes("@") && !hash.endsWith(`@${now.ino}:${Math.floor(now.ctimeMs)}`))
        return false;
      if (now.dev !== this.#currentDevice && !this.#shared.isCurrent(full, now.dev)) return false;
      this.#currentDevice = now.dev;
      return true;
    } catch {
      return false;
    }
  }

  /**
   * Sums up the sizes, times and marks of those files that exist, as `sum_up` in src/wrapper/stamps.sh
   * does. Undefined if none exists.
   */
  digest(paths: string[], { onlyRegular = false, withMarks = true } = {}): number | undefined {
    let digest: number | undefined;
    for (let index = 0; index < paths.length; index++) {
      const file = this.#measure(paths[index]!);
      if (!file || (onlyRegular && (file.mode & S_IFMT) !== S_IFREG)) continue;
      digest = withTerm(withTerm(digest ?? 0, index + 1), file.size);
      digest = withTerm(withTerm(digest, file.seconds), file.nanoseconds);
      if (!withMarks || file.size > MAX_HASHED_BYTES) continue;
      // An inode's number may be too large for bash, so only its last digits are taken.
      digest = withTerm(withTerm(digest, Number(file.inode % 1_000_000_000n)), file.changedMs);
    }
    return digest;
  }

  /** The files among these paths and below them, through links. */
  below(roots: string[], isIgnored: (folder: string) => boolean = () => false): string[] {
    const found: string[] = [];
    const add = (path: string, above: string[]): void => {
      const info = this.stat(path);
      if (info && !info.isFolder) found.push(path);
      if (!info?.isFolder || found.length > MAX_LISTED) return;
      const folder = path.replace(/\/$/, "");
      if (SKIPPED_FOLDER.test(folder) || isIgnored(folder)) return;
      // A link to a folder above it would make the list endless.
      const { dev, ino } = this.#shared.stat(this.absolute(path)) ?? {};
      if (above.includes(`${dev}:${ino}`)) return;
      const chain = [...above, `${dev}:${ino}`];
      for (const entry of this.#entriesOf(path)) {
        if (entry.isFile()) found.push(`${folder}/${entry.name}`);
        else add(`${folder}/${entry.name}`, chain);
      }
    };
    for (const root of roots) add(root, []);
    return found;
  }

  /** The same for outputs, where a link is one file whatever it points to. */
  outputsBelow(roots: string[]): string[] {
    const found: string[] = [];
    const visit = (folder: string): void => {
      for (const entry of this.#entriesOf(folder)) {
        const path = `${folder}/${entry.name}`;
        if (!entry.isDirectory()) found.push(path);
        else if (!/^\.flow(-|$)/.test(entry.name)) visit(path);
      }
    };
    for (const root of roots.map((path) => path.replace(/(?<=.)\/+$/, ""))) {
      if (this.link(root) !== undefined) found.push(root);
      else if (this.stat(root)?.isFolder) visit(root);
      else if (this.stat(root)) found.push(root);
    }
    return found;
  }

  #entriesOf(folder: string): Dirent[] {
    if (!this.#entries.has(folder)) {
      const full = this.absolute(folder);
      try {
        const entries = openIfThere(full, () => this.#shared.list(full));
        this.#entries.set(folder, entries ?? []);
      } catch {
        // Bash finds nothing in a folder that cannot be read, so the wrapper recorded nothing.
        this.#entries.set(folder, []);
      }
    }
    return this.#entries.get(folder)!;
  }
}

function withTerm(digest: number, term: number): number {
  return (digest * 1000003 + (term % DIGEST_MODULUS)) % DIGEST_MODULUS;
}

export function hashOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex").slice(0, 32);
}

/** Whether two stamps are of the same contents. The later one's hash may be costly to get. */
export function isSame(
  then: Stamp,
  now: Stamp,
  hashNow: () => string | undefined = () => now.hash,
): boolean {
  if (then.size === UNKNOWN_SIZE) return (hashNow() ?? then.hash) === then.hash;
  if (now.size !== then.size) return false;
  const apart = Math.abs((now.seconds - then.seconds) * 1e9 + now.nanoseconds - then.nanoseconds);
  const isSameTime = apart <= ROUNDING_NANOSECONDS;
  if (isSameTime && (then.mark === undefined || then.mark === now.mark)) return true;
  const hash = then.hash && hashNow();
  if (hash) return hash === then.hash;
  if (isSameTime) return true;
  // tar and some file systems cut times short, so the coarser of the two times sets the step.
  if (then.nanoseconds === 0 || now.nanoseconds === 0) return then.seconds === now.seconds;
  return TIME_STEPS.some(
    (step) => apart < step && (then.nanoseconds % step === 0 || now.nanoseconds % step === 0),
  );
}

/** Whether a path is the folder or lies inside it. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}
