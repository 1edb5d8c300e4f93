import { existsSync, readdir, rmSync } from "node:fs";
import { createExclusively, listDir, readIfThere } from "../system/files.js";
import { type Attempt, type JobArray, numberOf, slotOf } from "./history.js";
import { type RunPaths, SHARD } from "./paths.js";

/** Flags for the records that an attempt has. */
export const CLAIMED = 1;
export const DONE = 2;
export const FAILED = 4;
export const BLOCKED = 8;
export const ENDED: number = DONE | FAILED | BLOCKED;

const WITHDRAWN = "withdrawn\n";

/** One run of the script. A retry in place adds one to the same claim. */
export interface Execution {
  host: string;
  startedAt: number;
  endedAt?: number;
  /** `done`, a reason for failing, or `signal`. */
  outcome?: string;
  exitCode?: number;
  detail?: string;
  cpuSeconds?: number;
  /** Size and modification time at the start, by the input's place in the sorted list. */
  stamps: string[];
}

/** What a claim file says. */
export interface Claim {
  /** A step took it, so that no wrapper will. */
  withdrawn: boolean;
  executions: Execution[];
}

interface Shard {
  flags: Uint8Array;
  /** What follows `claim.` in the name of a done attempt's claim: `<tries>.<digest of its inputs>`. */
  suffixes: (string | undefined)[];
  claims: Map<number, Claim>;
}

/** The files that wrappers leave. A folder is listed once, when first asked about; files are opened only for details. */
export class Records {
  readonly #paths: RunPaths;
  readonly #shards: (Shard | undefined)[][] = [];

  constructor(paths: RunPaths) {
    this.#paths = paths;
  }

  flags(step: number, slot: number): number {
    return this.#shard(step, slot).flags[slot % SHARD]!;
  }

  flagsOf(attempt: Attempt): number {
    return this.flags(attempt.array.step.number, slotOf(attempt));
  }

  /** Whether each of a batch's attempts has one of these records. */
  allHave({ step, first, count, token }: JobArray, wanted: number): boolean {
    for (let slot = first; token && slot < first + count; ) {
      const { flags } = this.#shard(step.number, slot);
      const end = Math.min(first + count, slot - (slot % SHARD) + SHARD);
      for (; slot < end; slot++) if (!(flags[slot % SHARD]! & wanted)) return false;
    }
    return token !== undefined;
  }

  /** Lists these batches' folders side by side, which is quicker than one by one as they are asked about. */
  async load(arrays: Iterable<JobArray>): Promise<void> {
    const wanted = new Map<string, [step: number, shard: number]>();
    for (const { step, first, count, token } of arrays) {
      for (let shard = Math.floor(first / SHARD); token && shard * SHARD < first + count; shard++) {
        if (!this.#shards[step.number]?.[shard])
          wanted.set(this.#paths.shard(step.number, shard), [step.number, shard]);
      }
    }
    // A promise of the names would keep them all in memory until a full collection.
    const loadOne = ([folder, [step, shard]]: [string, [number, number]]): Promise<void> =>
      new Promise((resolve) =>
        readdir(folder, "latin1", (error, names) => {
          this.#shards[step] ??= [];
          // A folder that cannot be listed is tried again when it is needed, and the failure is judged there.
          if (!error) this.#shards[step][shard] = shardOf(names);
          resolve();
        }),
      );
    await Promise.all([...wanted].map(loadOne));
  }

  /** Lists these serials' folders again when they are next asked about. */
  forget(step: number, first: number, count: number): void {
    const shards = this.#shards[step];
    for (let shard = Math.floor(first / SHARD); shards && shard * SHARD < first + count; shard++)
      shards[shard] = undefined;
  }

  /** The digest of a done attempt's inputs, if its claim's name has one. */
  inputDigest(attempt: Attempt): number | undefined {
    const suffix = this.#suffix(attempt);
    return suffix === undefined ? undefined : Number(suffix.slice(suffix.indexOf(".") + 1));
  }

  /** How often the script was started. */
  executions(attempt: Attempt): number {
    if (attempt.array.token === undefined) return 0;
    const flags = this.flagsOf(attempt);
    if (flags & DONE) return Number.parseInt(this.#suffix(attempt) ?? "1", 10);
    return flags & CLAIMED ? this.claim(attempt).executions.length : 0;
  }

  /** The same, but none once it has been discarded. */
  kept(attempt: Attempt): number {
    return attempt.array.token !== undefined && this.flagsOf(attempt) & CLAIMED
      ? this.executions(attempt)
      : 0;
  }

  /** The number of the attempt after this one. One that never started gives its number up. */
  nextNumber(attempt: Attempt | undefined): number {
    return attempt ? numberOf(attempt) + this.executions(attempt) : 1;
  }

  claim(attempt: Attempt): Claim {
    const { claims } = this.#shard(attempt.array.step.number, slotOf(attempt));
    let claim = claims.get(slotOf(attempt));
    if (!claim) {
      claim = parseClaim(readIfThere(this.#claimPath(attempt)) ?? "");
      claims.set(slotOf(attempt), claim);
    }
    return claim;
  }

  /** Races the wrapper for an attempt. True if the attempt will now never run. */
  revoke(attempt: Attempt): boolean {
    const path = this.#path(attempt);
    if (!createExclusively(`${path}.claim`, WITHDRAWN))
      return readIfThere(`${path}.claim`) === WITHDRAWN;
    // A wrapper renames its claim once it is done, which frees the name.
    if (readIfThere(`${path}.done`) === undefined) return true;
    this.undoRevoke(attempt);
    return false;
  }

  /** Undoes `withdraw`. */
  undoRevoke(attempt: Attempt): void {
    rmSync(`${this.#path(attempt)}.claim`, { force: true });
  }

  /** Tells a running attempt whether it has a successor, which has taken the numbers of any retries in place. */
  setReplaced(attempt: Attempt, replaced: boolean): void {
    if (replaced) createExclusively(`${this.#path(attempt)}.replaced`, "");
    else rmSync(`${this.#path(attempt)}.replaced`, { force: true });
  }

  /** The log of an attempt's nth try, from 0. */
  log({ array, index }: Attempt, nth: number): string {
    return `${this.#paths.folder}/${array.logs}${index + 1}${nth > 0 ? `.try${nth + 1}` : ""}.log`;
  }

  /** Deletes an ended attempt's claim and logs. Its result stays, since a queued task may still look for it. */
  deleteLogs(attempt: Attempt): void {
    for (let nth = Math.max(0, this.executions(attempt) - 1); nth >= 0; nth--)
      rmSync(this.log(attempt, nth), { force: true });
    rmSync(this.#claimPath(attempt), { force: true });
  }

  /** The logs, where still there, of the tries that were retried in place. */
  earlierLogs(attempt: Attempt): string[] {
    const length = Math.max(0, this.kept(attempt) - 1);
    return Array.from({ length }, (_, nth) => this.log(attempt, nth)).filter((log) =>
      existsSync(log),
    );
  }

  #path(attempt: Attempt): string {
    return this.#paths.record(attempt.array.step.number, slotOf(attempt));
  }

  #claimPath(attempt: Attempt): string {
    const suffix = this.#suffix(attempt);
    return `${this.#path(attempt)}.claim${suffix === undefined ? "" : `.${suffix}`}`;
  }

  #suffix(attempt: Attempt): string | undefined {
    return this.#shard(attempt.array.step.number, slotOf(attempt)).suffixes[
      slotOf(attempt) % SHARD
    ];
  }

  #shard(step: number, slot: number): Shard {
    const number = Math.floor(slot / SHARD);
    this.#shards[step] ??= [];
    this.#shards[step][number] ??= shardOf(listDir(this.#paths.shard(step, number)));
    return this.#shards[step][number];
  }
}

function shardOf(names: string[]): Shard {
  const shard: Shard = {
    flags: new Uint8Array(SHARD),
    suffixes: new Array(SHARD),
    claims: new Map(),
  };
  for (const name of names) {
    let slot = 0;
    let dot = 0;
    for (
      let digit = name.charCodeAt(0) - 48;
      digit >= 0 && digit <= 9;
      digit = name.charCodeAt(++dot) - 48
    )
      slot = slot * 10 + digit;
    if (dot === 0) continue;
    // Letter and length tell a record's kind, at a third of the cost of comparing text.
    const index = slot % SHARD;
    const letter = name[dot + 1];
    const length = name.length - dot - 1;
    if (letter === "c" && length >= "claim".length) {
      shard.flags[index]! |= CLAIMED;
      if (length > "claim".length) shard.suffixes[index] = name.slice(dot + ".claim.".length);
    } else if (letter === "d" && length === "done".length) shard.flags[index]! |= DONE;
    else if (letter === "f" && length === "failed".length) shard.flags[index]! |= FAILED;
    else if (letter === "b" && length === "blocked".length) shard.flags[index]! |= BLOCKED;
  }
  return shard;
}

function parseClaim(text: string): Claim {
  const executions: Execution[] = [];
  let clock: number[] = [];
  for (const line of text.split("\n").slice(0, -1)) {
    const [word, first = "", second = "", ...rest] = line.split(" ");
    const current = executions.at(-1);
    if (word === "start") {
      executions.push({ startedAt: Number(first), host: second, stamps: [] });
      clock = [];
    } else if (word === "input" && current) {
      current.stamps[Number(first)] = `${second} ${rest[0]}`;
    } else if (word === "end" && current) {
      Object.assign(current, {
        endedAt: Number(first),
        outcome: second,
        detail: rest.slice(1).join(" ") || undefined,
      });
      if (rest[0] !== "-") current.exitCode = Number(rest[0]);
      // Bash's `times` prints the shell's line and then its children's, before the script and after it.
      if (clock.length === 4) current.cpuSeconds = clock[3]! - clock[1]!;
    } else {
      clock.push(
        [...line.matchAll(/(\d+)m([\d.]+)s/g)].reduce(
          (sum, [, m, s]) => sum + Number(m) * 60 + Number(s),
          0,
        ),
      );
    }
  }
  return { withdrawn: text === WITHDRAWN, executions };
}
