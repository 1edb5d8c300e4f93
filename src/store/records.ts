// The records that wrappers leave: a claim when an attempt starts, and a result when it ends.
// A result is told by its file's name, so one listing of a folder answers for 1,000 attempts.
import { closeSync, openSync, readdir, readSync, rmSync } from "node:fs";
import { groupBy } from "../system/collections.js";
import { errorCode } from "../system/errors.js";
import { createExclusively, listDir, readIfThere } from "../system/files.js";
import { existsNow } from "../system/shared-files.js";
import { filesOfFormat1 } from "./format-1.js";
import { filesOfFormat2, scriptsOfFormat2 } from "./format-2.js";
import {
  type Attempt,
  attemptNumberOf,
  attemptsIn,
  columnValue,
  type JobArray,
  slotOf,
} from "./model.js";
import { damagedRunFile, type RunPaths, SHARD } from "./paths.js";
import {
  longStampSet,
  type Origin,
  parseStamps,
  type RecordedFiles,
  type StampSet,
  stampsIn,
} from "./stamps.js";

/** The whole text of a claim that flow made, so that no wrapper can start the attempt. */
export const REVOKED = "withdrawn\n";

/** One run of the script. A retry within the same allocation adds another to the same claim. */
export interface Execution {
  host: string;
  startedAt: number;
  endedAt?: number;
  /** `done`, a reason for failing, or `signal`. */
  outcome?: string;
  exitCode?: number;
  detail?: string;
  cpuSeconds?: number;
  /** The lines about the task's files, which `parseStamps` reads. */
  stampLines: string[];
  /** The wrapper has written all the lines that come before the script's start. */
  hasStartStamps: boolean;
}

export interface Claim {
  revoked: boolean;
  executions: Execution[];
}

export function parseClaim(text: string): Claim {
  const executions: Execution[] = [];
  let cpuTimes: number[] = [];
  for (const line of text.split("\n").slice(0, -1)) {
    const [word, first = "", second = "", ...rest] = line.split(" ");
    const current = executions.at(-1);
    if (word === "start") {
      const startedAt = Number(first);
      executions.push({ startedAt, host: second, stampLines: [], hasStartStamps: false });
      cpuTimes = [];
    } else if (word === "end" && current) {
      const [exitCode, ...detail] = rest;
      current.endedAt = Number(first);
      current.outcome = second;
      current.detail = detail.join(" ") || undefined;
      if (exitCode !== "-") current.exitCode = Number(exitCode);
      // Bash's `times` prints a line for the shell and one for its children. It runs twice.
      if (cpuTimes.length === 4) current.cpuSeconds = cpuTimes[3]! - cpuTimes[1]!;
    } else if (/^\d+m/.test(line)) {
      cpuTimes.push(secondsIn(line));
      if (current) current.hasStartStamps = true;
    } else {
      current?.stampLines.push(line);
    }
  }
  return { revoked: text === REVOKED, executions };
}

/** Adds up the user and system time in a line such as `0m1.250s 0m0.030s`. */
function secondsIn(line: string): number {
  let total = 0;
  for (const [, minutes, seconds] of line.matchAll(/(\d+)m([\d.]+)s/g)) {
    total += Number(minutes) * 60 + Number(seconds);
  }
  return total;
}

/** Flags for the records that an attempt has. */
export const CLAIMED = 1;
export const DONE = 2;
export const FAILED = 4;
export const BLOCKED = 8;
export const ENDED: number = DONE | FAILED | BLOCKED;

/** One folder of records, by slot modulo SHARD. */
interface Shard {
  flags: Uint8Array;
  /** What follows `claim.` in the name of a done attempt's claim. */
  claimSuffixes: (string | undefined)[];
  claims: Map<number, Claim>;
}

/** What a command knows of claims from its own earlier tries to revoke attempts. */
export interface KnownClaims {
  /** The command made these claims, and may yet remove them. They are treated as absent. */
  revoked: Attempt[];
  /** Wrappers made these claims, although a cached listing may not show them. */
  started: Attempt[];
}

/** What older records leave to the pipeline, since they name files by position. */
export interface TaskNow {
  inputs(): string[];
  /** `$FLOW_PIPELINE_DIR` */
  folder: string;
}

/**
 * Lists each folder once, when it is first asked about, and opens a file only for details. That an
 * attempt of a compacted step is done is known without a listing.
 */
export class Records {
  readonly #paths: RunPaths;
  /** By step, then by shard. */
  readonly #shards: (Shard | undefined)[][] = [];
  readonly #revoked: Map<string, Attempt[]>;
  readonly #started: Map<string, Attempt[]>;
  readonly #stampLists = new Map<string, StampSet>();
  readonly #submitted = new Map<object, StampSet>();

  constructor(paths: RunPaths, known?: KnownClaims) {
    const folderOf = (attempt: Attempt): string =>
      paths.shard(attempt.array.step.number, shardOf(slotOf(attempt)));
    this.#paths = paths;
    this.#revoked = groupBy(known?.revoked ?? [], folderOf);
    this.#started = groupBy(known?.started ?? [], folderOf);
  }

  flags(attempt: Attempt): number {
    return compactedClaim(attempt) === undefined ? this.#listedFlags(attempt) : CLAIMED | DONE;
  }

  /** For an attempt whose claim shows a success that the listing does not. It writes nothing. */
  countAsDone(attempt: Attempt): void {
    this.#shardFor(attempt).flags[slotOf(attempt) % SHARD]! |= DONE;
  }

  #listedFlags(attempt: Attempt): number {
    return this.#shardFor(attempt).flags[slotOf(attempt) % SHARD]!;
  }

  /** A quick test, which lists nothing for a compacted array, and so may wrongly say no. */
  areAllDone(array: JobArray): boolean {
    const { doneClaims } = array;
    if (doneClaims === undefined) return this.allHave(array, DONE);
    if (doneClaims instanceof Map) return ![...doneClaims.values()].includes(null);
    return !Array.isArray(doneClaims) || !doneClaims.includes(null);
  }

  /**
   * What a compacted history keeps of a done attempt's records. Undefined for any other attempt.
   */
  doneClaim(attempt: Attempt): string | undefined {
    if (attempt.array.token === undefined) return undefined;
    const isDone = (this.flags(attempt) & (CLAIMED | DONE)) === (CLAIMED | DONE);
    return isDone ? (this.#claimSuffix(attempt) ?? "") : undefined;
  }

  /** Whether each of an array's attempts has at least one of the wanted records. */
  allHave({ step, firstSlot, count, token }: JobArray, wanted: number): boolean {
    if (token === undefined) return false;
    const end = firstSlot + count;
    for (let slot = firstSlot; slot < end; ) {
      const { flags } = this.#shard(step.number, shardOf(slot));
      const shardEnd = Math.min(end, (shardOf(slot) + 1) * SHARD);
      for (; slot < shardEnd; slot++) if (!(flags[slot % SHARD]! & wanted)) return false;
    }
    return true;
  }

  /** Lists these arrays' folders in parallel, which is quicker than one by one on demand. */
  async load(arrays: Iterable<JobArray>): Promise<void> {
    const listings = new Map<string, Promise<void>>();
    for (const array of arrays) {
      if (array.token === undefined) continue;
      const step = array.step.number;
      for (const shard of shardsOf(array)) {
        const folder = this.#paths.shard(step, shard);
        if (this.#shards[step]?.[shard] || listings.has(folder)) continue;
        listings.set(folder, this.#loadShard(step, shard));
      }
    }
    await Promise.all(listings.values());
  }

  /** A promise of the names would keep them all in memory, so this uses the callback form. */
  #loadShard(step: number, shard: number): Promise<void> {
    return new Promise((resolve) =>
      readdir(this.#paths.shard(step, shard), "latin1", (error, names) => {
        // A folder that cannot be listed is listed again on demand, and that call throws.
        if (!error) this.#setShard(step, shard, names);
        resolve();
      }),
    );
  }

  /** Makes the next question about this array list its folders again. */
  invalidateCache(array: JobArray): void {
    const shards = this.#shards[array.step.number];
    if (shards) for (const shard of shardsOf(array)) shards[shard] = undefined;
  }

  claim(attempt: Attempt): Claim {
    const { claims } = this.#shardFor(attempt);
    let claim = claims.get(slotOf(attempt));
    if (!claim) {
      claim = parseClaim(readIfThere(this.#claimPath(attempt)) ?? "");
      claims.set(slotOf(attempt), claim);
    }
    return claim;
  }

  /**
   * A done attempt's claim is named `claim.EXECUTIONS.READ`, and then any number of `.xTEXT`, where
   * the letter x says what the text is. This gives that text, or READ for the empty letter.
   */
  claimTag(attempt: Attempt, letter: string): string | undefined {
    const suffix = this.#claimSuffix(attempt);
    const dot = suffix?.indexOf(`.${letter}`) ?? -1;
    if (dot < 0) return undefined;
    const end = suffix!.indexOf(".", dot + 1);
    return suffix!.slice(dot + 1 + letter.length, end < 0 ? undefined : end);
  }

  /** Whether a done attempt's claim says more of what it read than the digests in its name do. */
  hasDetails(attempt: Attempt): boolean {
    return this.claimTag(attempt, "d") !== undefined;
  }

  /**
   * What the attempt's last execution recorded of its files. Undefined if it has not started, its
   * wrapper is still writing the stamps, or its claim has been deleted.
   */
  files(attempt: Attempt, task?: TaskNow): RecordedFiles | undefined {
    const { array, index } = attempt;
    const executions = this.#stampedExecutions(attempt);
    if (!executions) return undefined;
    const lines = executions.at(-1)!.stampLines;
    if (array.format === 1) return filesOfFormat1(lines, task?.inputs() ?? []);
    if (array.format === 2) {
      const [scripts, ownFiles] = [array.calledScripts ?? [], array.ownFiles?.[index] ?? []];
      return filesOfFormat2({ executions, scripts, ownFiles }, task?.folder ?? ".");
    }
    const readList = (name: string, origin: Origin): StampSet => this.#stampList(name, origin);
    const files = parseStamps(lines, readList);
    const first = executions.find(({ hasStartStamps }) => hasStartStamps)!;
    if (executions.length > 1) files.atFirstStart = parseStamps(first.stampLines, readList).atStart;
    return files;
  }

  /**
   * Deletes the stamps of long lists that none of these attempts' claims refers to. No task of the
   * run may be queued or running, since its wrapper may be about to refer to one.
   */
  deleteUnusedStamps(arrays: () => JobArray[]): void {
    const unused = new Set(listDir(this.#paths.stamps));
    for (const attempt of unused.size > 0 ? arrays().flatMap(attemptsIn) : []) {
      const { kind, acceptedStamps } = attempt.array;
      const mayHaveLists =
        kind === "tasks" && (!(this.flags(attempt) & DONE) || this.hasDetails(attempt));
      const executions = mayHaveLists ? this.claim(attempt).executions : [];
      const lines =
        acceptedStamps?.[attempt.index] ?? executions.flatMap((each) => each.stampLines);
      for (const line of lines) {
        if (line.startsWith("list ")) unused.delete(line.split(" ")[2]!);
      }
    }
    for (const name of unused) rmSync(`${this.#paths.stamps}/${name}`, { force: true });
  }

  /** The files that the submit stamped for all of an array's attempts. */
  stampedAtSubmit({ watched, calledScripts }: JobArray, folder: string): StampSet | undefined {
    const source = watched?.stamps ?? calledScripts;
    if (!source?.length) return undefined;
    if (!this.#submitted.has(source)) {
      const stamps = calledScripts?.length
        ? scriptsOfFormat2(calledScripts, folder)
        : stampsIn(watched!.stamps!);
      this.#submitted.set(source, { origin: "named", stamps });
    }
    return this.#submitted.get(source);
  }

  #stampedExecutions(attempt: Attempt): Omit<Execution, "host" | "startedAt">[] | undefined {
    const accepted = attempt.array.acceptedStamps?.[attempt.index];
    if (accepted) return [{ stampLines: accepted, outcome: "done", hasStartStamps: true }];
    if (attempt.array.token === undefined) return undefined;
    if (!(this.#listedFlags(attempt) & CLAIMED)) return undefined;
    const { executions } = this.claim(attempt);
    return executions.at(-1)?.hasStartStamps ? executions : undefined;
  }

  #stampList(name: string, origin: Origin): StampSet {
    if (!this.#stampLists.has(name)) {
      const path = `${this.#paths.stamps}/${name}`;
      const text = readIfThere(path);
      if (!text?.endsWith("\n")) throw damagedRunFile(path, "it is missing or cut short");
      this.#stampLists.set(name, longStampSet(origin, text.slice(0, -1).split("\n")));
    }
    return this.#stampLists.get(name)!;
  }

  /** How often the attempt's script was started. */
  executions(attempt: Attempt): number {
    if (attempt.array.token === undefined) return 0;
    const flags = this.flags(attempt);
    if (flags & DONE) return Number.parseInt(this.#claimSuffix(attempt) ?? "1", 10);
    return flags & CLAIMED ? this.claim(attempt).executions.length : 0;
  }

  /** The same as `executions`, but 0 once the attempt's claim and logs have been deleted. */
  keptExecutions(attempt: Attempt): number {
    if (attempt.array.token === undefined) return 0;
    return this.#listedFlags(attempt) & CLAIMED ? this.executions(attempt) : 0;
  }

  /**
   * The number of the attempt after this one. An attempt that never started gives its number up.
   */
  nextAttemptNumber(attempt: Attempt): number {
    return attemptNumberOf(attempt) + this.executions(attempt);
  }

  /** The log of an attempt's nth execution, from 0. */
  log({ array, index }: Attempt, nth: number): string {
    const retry = nth > 0 ? `.try${nth + 1}` : "";
    return `${this.#paths.folder}/${array.logPrefix}${index + 1}${retry}.log`;
  }

  /** The logs that still exist of all the attempt's executions but the last. */
  earlierLogs(attempt: Attempt): string[] {
    const length = Math.max(0, this.keptExecutions(attempt) - 1);
    const logs = Array.from({ length }, (_, nth) => this.log(attempt, nth));
    return logs.filter(existsNow);
  }

  /** Creates the attempt's claim before its wrapper can. False if the wrapper was first. */
  revoke(attempt: Attempt): boolean {
    const path = this.#path(attempt);
    if (!createExclusively(`${path}.claim`, REVOKED)) {
      return readIfThere(`${path}.claim`) === REVOKED;
    }
    // A wrapper renames its claim once the task is done, so a free name proves nothing by itself.
    if (readIfThere(`${path}.done`) === undefined) return true;
    this.undoRevoke(attempt);
    return false;
  }

  undoRevoke(attempt: Attempt): void {
    rmSync(`${this.#path(attempt)}.claim`, { force: true });
  }

  /**
   * Tells a running attempt not to retry within its allocation, because a newer attempt has taken
   * the next attempt number. False if the attempt had been told already.
   */
  markReplaced(attempt: Attempt): boolean {
    return createExclusively(`${this.#path(attempt)}.replaced`, "");
  }

  unmarkReplaced(attempt: Attempt): void {
    rmSync(`${this.#path(attempt)}.replaced`, { force: true });
  }

  /** Tells the wrapper of a pack to stop this attempt, which the scheduler cannot single out. */
  markCancelled(attempt: Attempt): void {
    createExclusively(`${this.#path(attempt)}.cancelled`, "");
  }

  /** Deletes an ended attempt's claim and logs. Its result stays for tasks that wait for it. */
  deleteLogs(attempt: Attempt): void {
    for (let nth = Math.max(0, this.executions(attempt) - 1); nth >= 0; nth--) {
      rmSync(this.log(attempt, nth), { force: true });
    }
    rmSync(versionsFile(this.#paths, attempt), { force: true });
    rmSync(this.#claimPath(attempt), { force: true });
  }

  #path(attempt: Attempt): string {
    return this.#paths.record(attempt.array.step.number, slotOf(attempt));
  }

  #claimPath(attempt: Attempt): string {
    const suffix = this.#claimSuffix(attempt);
    return `${this.#path(attempt)}.claim${suffix === undefined ? "" : `.${suffix}`}`;
  }

  #claimSuffix(attempt: Attempt): string | undefined {
    const compacted = compactedClaim(attempt);
    if (compacted !== undefined) return compacted || undefined;
    return this.#shardFor(attempt).claimSuffixes[slotOf(attempt) % SHARD];
  }

  #shardFor(attempt: Attempt): Shard {
    return this.#shard(attempt.array.step.number, shardOf(slotOf(attempt)));
  }

  #shard(step: number, shard: number): Shard {
    const known = this.#shards[step]?.[shard];
    return known ?? this.#setShard(step, shard, listDir(this.#paths.shard(step, shard)));
  }

  #setShard(step: number, number: number, names: string[]): Shard {
    const shard = parseListing(names);
    const folder = this.#paths.shard(step, number);
    for (const attempt of this.#revoked.get(folder) ?? []) {
      shard.flags[slotOf(attempt) % SHARD]! &= ~CLAIMED;
    }
    for (const attempt of this.#started.get(folder) ?? []) {
      shard.flags[slotOf(attempt) % SHARD]! |= CLAIMED;
    }
    this.#shards[step] ??= [];
    this.#shards[step][number] = shard;
    return shard;
  }
}

function compactedClaim({ array, index }: Attempt): string | undefined {
  if (array.doneClaims === undefined) return undefined;
  return columnValue(array.doneClaims, index) ?? undefined;
}

function shardOf(slot: number): number {
  return Math.floor(slot / SHARD);
}

function shardsOf({ firstSlot, count }: JobArray): number[] {
  const first = shardOf(firstSlot);
  const length = shardOf(firstSlot + count - 1) - first + 1;
  return Array.from({ length }, (_, nth) => first + nth);
}

function parseListing(names: string[]): Shard {
  const flags = new Uint8Array(SHARD);
  // A run of many small steps has thousands of these, so the list is only as long as it must be.
  const claimSuffixes = new Array<string | undefined>(Math.min(SHARD, names.length));
  for (const name of names) {
    const slot = Number.parseInt(name, 10);
    if (Number.isNaN(slot)) continue;
    const index = slot % SHARD;
    const kind = name.slice(name.indexOf(".") + 1);
    if (kind === "done") flags[index]! |= DONE;
    else if (kind === "claim") flags[index]! |= CLAIMED;
    else if (kind === "failed") flags[index]! |= FAILED;
    else if (kind === "blocked") flags[index]! |= BLOCKED;
    else if (kind.startsWith("claim.")) {
      flags[index]! |= CLAIMED;
      claimSuffixes[index] = kind.slice("claim.".length);
    }
  }
  return { flags, claimSuffixes, claims: new Map() };
}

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
