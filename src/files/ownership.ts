// Tells whose a file at a task's output is. flow deletes only what its own record shows that a task
// made, and that has not changed since.
import {
  type BigIntStats,
  chmodSync,
  lstatSync,
  readdirSync,
  rmdirSync,
  unlinkSync,
} from "node:fs";
import { dirname } from "node:path";
import { type Attempt, isFromEarlierRelease } from "../store/model.js";
import { DONE, type Execution, FAILED, type Records } from "../store/records.js";
import type { Stamps } from "../store/stamps.js";
import { errorCode } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";
import type { Disk } from "./disk.js";
import { wroteBy } from "./manifest.js";

/** The name of a folder that holds set-aside files starts with this. Listings skip it. */
export const HIDDEN_PREFIX = ".flow-set-aside";

/** A compute node's clock and the file server's may differ by this much. */
export const CLOCK_SLACK_SECONDS = 1;

/** One name on the disk. A link is a file like any other, and is never followed. */
export interface Entry {
  path: string;
  stats: BigIntStats;
}

/** Whether a file is only there so that git keeps its folder, or macOS has left it. */
export function isPlaceholder(path: string): boolean {
  return /\/\.(gitkeep|keep|gitignore|DS_Store)$/.test(path);
}

export function withoutEndSlash(path: string): string {
  return path.endsWith("/") ? path.replace(/(?<=.)\/+$/, "") : path;
}

/** Lists what lies at outputs. Nothing is remembered but which folders exist. */
export class OutputLister {
  readonly #files: Disk;
  readonly #shared = new SharedFiles();
  readonly #folders = new Map<string, boolean>();

  constructor(files: Disk) {
    this.#files = files;
  }

  /** Costs no call for a file in a folder that is missing, as most are before a first run. */
  entry(output: string): Entry | undefined {
    const path = withoutEndSlash(output);
    const folder = dirname(path);
    if (!this.#folders.has(folder)) {
      this.#shared.refresh(this.#files.absolute(path));
      this.#folders.set(folder, this.#files.exists(folder));
    }
    return this.#folders.get(folder) ? this.#look(path) : undefined;
  }

  /** What is at these paths and below them, each folder before what it holds. */
  entries(outputs: string[]): Entry[] {
    const found = new Map<string, Entry>();
    for (const output of outputs) {
      const entry = this.entry(output);
      if (entry) found.set(entry.path, entry);
    }
    for (const entry of found.values()) {
      for (const child of this.inside(entry)) found.set(child.path, child);
    }
    const entries = [...found.values()];
    // An output may be listed before the output folder that holds it.
    return outputs.length > 1 ? entries.sort((a, b) => a.path.length - b.path.length) : entries;
  }

  /** The links among these paths and below them. */
  links(outputs: string[]): string[] {
    const folders: string[] = [];
    const links: string[] = [];
    for (const { path, stats } of outputs.flatMap((output) => this.entry(output) ?? [])) {
      if (stats.isSymbolicLink()) links.push(path);
      if (stats.isDirectory()) folders.push(path);
    }
    for (const folder of folders) {
      const full = this.#files.absolute(folder);
      for (const each of unlessOutOfReach(() => readdirSync(full, { withFileTypes: true })) ?? []) {
        if (each.isSymbolicLink()) links.push(`${folder}/${each.name}`);
        if (each.isDirectory()) folders.push(`${folder}/${each.name}`);
      }
    }
    return links;
  }

  /** Deletes the files that are still as they were listed, and the folders that this leaves empty. */
  remove(entries: Entry[]): void {
    const folders: string[] = [];
    for (const { path, stats } of entries) {
      const full = this.#files.absolute(path);
      const now = this.#look(path)?.stats;
      if (now?.ino !== stats.ino) continue;
      if (now.isDirectory()) {
        if (!(now.mode & 0o200n)) chmodSync(full, Number(now.mode) | 0o200);
        folders.push(full);
      } else if (now.size === stats.size && now.mtimeNs === stats.mtimeNs) {
        unlessInUse(() => unlinkSync(full));
      }
    }
    for (const folder of folders.reverse()) unlessInUse(() => rmdirSync(folder));
  }

  inside({ path, stats }: Entry): Entry[] {
    if (!stats.isDirectory()) return [];
    const names = unlessOutOfReach(() => readdirSync(this.#files.absolute(path))) ?? [];
    return names
      .filter((name) => !name.startsWith(HIDDEN_PREFIX))
      .flatMap((name) => this.#look(`${path}/${name}`) ?? []);
  }

  #look(path: string): Entry | undefined {
    const full = this.#files.absolute(path);
    const stats = unlessOutOfReach(() => lstatSync(full, { bigint: true, throwIfNoEntry: false }));
    return stats && { path, stats };
  }
}

/**
 * A folder may hold a file that stays. NFS keeps a deleted file under a hidden name for as long as a
 * process has it open, and then removes it by itself.
 */
export function unlessInUse(remove: () => void): void {
  try {
    remove();
  } catch (error) {
    if (!["ENOTEMPTY", "EEXIST", "EBUSY", "ENOENT"].includes(errorCode(error) ?? "")) throw error;
  }
}

/** Deletes all that can be deleted at a path, write-protected folders too. It follows no link. */
export function removeTree(path: string | Buffer): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  unlessInUse(() => {
    if (!stats.isDirectory()) return unlinkSync(path);
    if ((stats.mode & 0o700) !== 0o700) chmodSync(path, stats.mode | 0o700);
    // A name need not be UTF-8.
    for (const name of readdirSync(path, "buffer")) {
      removeTree(Buffer.concat([Buffer.from(path), Buffer.from("/"), name]));
    }
    rmdirSync(path);
  });
}

/** What cannot be seen is not known to be the task's, so it is never deleted. */
function unlessOutOfReach<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The entry as src/wrapper/set-aside.sh reads it in a version's `.made`. */
export function madeEntry({ path, stats }: Entry): string {
  if (stats.isDirectory()) return `folder - ${path}`;
  const digits = String(stats.mtimeNs).padStart(10, "0");
  return `${stats.size} ${digits.slice(0, -9)}.${digits.slice(-9)} ${path}`;
}

/** The attempts of one task that say what may lie at its outputs. */
export interface OutputHistory {
  /** The last attempt that is done, or was accepted as done. */
  result?: Attempt;
  /** The last one that is done and was not just accepted. */
  success?: Attempt;
  /** If `success` was spared by an early stop: the one that really ran, and has the log. */
  ran?: Attempt;
  /** The last one whose script started, if that came after `result`. */
  unfinished?: Attempt;
}

export function outputHistory(latest: Attempt | undefined, records: Records): OutputHistory {
  const found: OutputHistory = {};
  for (let attempt = latest; attempt; attempt = attempt.previous) {
    if (attempt.array.kind === "accepted") found.result ??= attempt;
    if (attempt.array.kind !== "tasks") continue;
    const flags = records.flags(attempt);
    if (flags & DONE) {
      if (found.success && records.executions(attempt) > 0) return { ...found, ran: attempt };
      found.result ??= attempt;
      found.success ??= attempt;
      if (records.executions(attempt) > 0) return found;
    }
    if (found.result || found.unfinished) continue;
    const hasLostClaim = (flags & FAILED) !== 0 && records.keptExecutions(attempt) === 0;
    if (hasLostClaim || lastStarted(attempt, records)) found.unfinished = attempt;
  }
  return found;
}

/** The last execution that got as far as its script. */
export function lastStarted(attempt: Attempt, records: Records): Execution | undefined {
  if (records.keptExecutions(attempt) === 0 && !(records.flags(attempt) & DONE)) return undefined;
  return records.claim(attempt).executions.findLast(({ hasStartStamps }) => hasStartStamps);
}

/** The last of the `outputs` lines that src/wrapper/outputs.sh describes. */
export function transactionState(
  execution: Execution | undefined,
): "empty" | "kept" | "set-aside" | undefined {
  const line = execution?.stampLines.findLast((each) => each.startsWith("outputs "));
  return line?.slice("outputs ".length) as ReturnType<typeof transactionState>;
}

/**
 * - `made`: the attempt made the file, which has not changed since. Only such a file is deleted.
 * - `brought`: the attempt put it there with an old time. It may be a copy, as from tar or wget, or
 *   have been moved there and be the only one.
 * - `adopted`: the file counts as the attempt's result, but the attempt may not have made it.
 * - `found`: the attempt cleared nothing away, and the file is older. It may be anyone's.
 * - `changed`: the attempt left other contents there.
 * - `unknown`: the attempt left nothing there.
 */
export type Verdict = "made" | "brought" | "adopted" | "found" | "changed" | "unknown";

/** What one done or accepted attempt shows of the files at its outputs. */
export class OutputRecord {
  readonly #attempt: Attempt;
  readonly #files: Disk;
  readonly #canonical: (path: string) => string;
  readonly #wrote: Stamps | undefined;
  readonly #execution: Execution | undefined;
  readonly #state: ReturnType<typeof transactionState>;
  /** New files that the early stop gave the time of an equal old one. */
  readonly #retimed: Set<string>;

  constructor(
    attempt: Attempt,
    { records, files }: { records: Records; files: Disk },
    canonical: (path: string) => string,
  ) {
    this.#attempt = attempt;
    this.#files = files;
    this.#canonical = canonical;
    const wrote = wroteBy(attempt, records);
    this.#wrote = wrote && new Map([...wrote].map(([path, stamp]) => [canonical(path), stamp]));
    this.#execution = attempt.array.kind === "tasks" ? lastStarted(attempt, records) : undefined;
    this.#state = transactionState(this.#execution);
    const lines = this.#execution?.stampLines.filter((line) => line.startsWith("retimed ")) ?? [];
    this.#retimed = new Set(lines.map((line) => line.slice("retimed ".length)));
  }

  /** For an entry that is no folder, and lies at or below one of the attempt's outputs. */
  judge(entry: Entry): Verdict {
    const path = this.#canonical(entry.path);
    const stamp = this.#wrote?.get(path);
    const time = Number(entry.stats.mtimeNs / 1000n) / 1e6;
    const { startedAt = Infinity, endedAt = 0 } = this.#execution ?? {};
    const older = this.#execution && !this.#state ? "found" : "adopted";
    if (this.#isUnrecorded(entry, path)) {
      // A clock of whole seconds may have cut the end short.
      const end = Number.isInteger(endedAt) ? endedAt + 1 : endedAt;
      return time >= startedAt && time <= end ? "made" : older;
    }
    if (!stamp) return "unknown";
    if (this.#files.differs(entry.path, stamp)) return "changed";
    const timeThen = stamp.link === undefined ? stamp.seconds + stamp.nanoseconds / 1e9 : time;
    // A script that started with files at its outputs has made only those that are newer.
    if (this.#state !== "empty") return timeThen >= startedAt ? "made" : older;
    const isNew = timeThen >= startedAt - CLOCK_SLACK_SECONDS || this.#retimed.has(entry.path);
    return isNew || entry.stats.nlink > 1 || stamp.link !== undefined ? "made" : "brought";
  }

  /** The recorded hash of a small file that is as the attempt left it. */
  hashOf({ path }: Entry): string | undefined {
    const stamp = this.#wrote?.get(this.#canonical(path));
    return stamp?.hash && !this.#files.differs(path, stamp) ? stamp.hash : undefined;
  }

  /** Whether the file system shows that a file existed before the attempt, and so was only moved. */
  isOlderFile({ stats }: Entry): boolean {
    const born = Number(stats.birthtimeMs) / 1000;
    return born > 0 && born < (this.#execution?.startedAt ?? 0) - CLOCK_SLACK_SECONDS;
  }

  /** Earlier releases stamped no outputs, or no links and no file of a very large folder. */
  #isUnrecorded({ stats }: Entry, path: string): boolean {
    if (!this.#wrote) return true;
    if (!isFromEarlierRelease(this.#attempt.array)) return false;
    if (stats.isSymbolicLink()) return true;
    return withFoldersAbove(path).some((folder) => this.#wrote!.get(folder)?.isFolder);
  }
}

/** `a/b/c`, `a/b` and `a`. */
export function withFoldersAbove(path: string): string[] {
  const paths = [path];
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    paths.push(path.slice(0, end));
  }
  return paths;
}
