import { existsSync, mkdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode, FlowError } from "./errors.js";
import { createExclusively, listDir, readIfThere } from "./files.js";
import { identify, isAlive, type ProcessId } from "./process.js";

// A lock is a folder of numbered turns, and the highest is in force. Taking it means making the next turn with mkdir,
// so a dead holder's turn is never deleted to make way, and two processes cannot both break the same lock.

const HEARTBEAT_MS = 5_000;
/** Planning millions of tasks holds up the heartbeat, so a holder on another host gets this long. */
const STALE_MS = 120_000;
const NO_OWNER_MS = 3_000;

export interface Lock {
  /** Throws if another process took over, believing this one dead. */
  check(): void;
  release(): void;
}

export interface LockOptions {
  signal?: AbortSignal;
  /** Called once, if the lock has to be waited for. */
  onWait?: (holder: ProcessId | undefined) => void;
}

/** Waits for the lock in `folder`, whose parent must exist. */
export async function acquire(folder: string, { signal, onWait }: LockOptions = {}): Promise<Lock> {
  makeFolder(folder);
  let lastHeartbeat = { beat: "", at: 0 };
  for (let round = 0; ; round++) {
    signal?.throwIfAborted();
    const generation = lastGeneration(folder);
    const { free, owner, beat } = inspect(folder, generation);
    // Silence is timed by this host's clock alone, since hosts disagree about the time.
    if (lastHeartbeat.beat !== `${generation} ${beat}`)
      lastHeartbeat = { beat: `${generation} ${beat}`, at: Date.now() };
    if (free ?? Date.now() - lastHeartbeat.at > (owner ? STALE_MS : NO_OWNER_MS)) {
      const lock = take(folder, generation + 1);
      if (lock) return lock;
    }
    if (round === 10) onWait?.(owner);
    await sleep(Math.min(20 + round * 10, 1000));
  }
}

/** Whether a live process holds the lock. Writes nothing. */
export function isHeld(folder: string): boolean {
  const { free, beat } = inspect(folder, lastGeneration(folder));
  return free === undefined ? Date.now() - beat < STALE_MS : !free;
}

function lastGeneration(folder: string): number {
  return Math.max(0, ...listDir(folder).map(Number).filter(Number.isInteger));
}

function inspect(
  folder: string,
  generation: number,
): { free: boolean | undefined; owner?: ProcessId; beat: number } {
  if (generation === 0) return { free: true, beat: 0 };
  const path = join(folder, String(generation), "owner");
  const text = readIfThere(path);
  if (!text?.endsWith("\n")) return { free: undefined, beat: 0 };
  if (text === "released\n") return { free: true, beat: 0 };
  const owner = JSON.parse(text) as ProcessId;
  const alive = owner.started === "" ? undefined : isAlive(owner);
  const beat = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return { free: alive === undefined ? undefined : !alive, owner, beat };
}

function take(folder: string, generation: number): Lock | undefined {
  const path = join(folder, String(generation), "owner");
  const self = identify(process.pid) ?? { host: hostname(), pid: process.pid, started: "" };
  if (!makeFolder(join(folder, String(generation)))) return undefined;
  // A slow process can remake a turn that has passed and been tidied away.
  if (
    lastGeneration(folder) !== generation ||
    !createExclusively(path, `${JSON.stringify(self)}\n`)
  )
    return undefined;
  for (const name of listDir(folder)) {
    if (Number(name) < generation) rmSync(join(folder, name), { recursive: true, force: true });
  }
  const heartbeat = setInterval(
    () => quietly(() => utimesSync(path, new Date(), new Date())),
    HEARTBEAT_MS,
  ).unref();
  return {
    check(): void {
      if (!existsSync(path))
        throw new FlowError("another flow took over this run while this one was stalled", 3);
    },
    release(): void {
      clearInterval(heartbeat);
      quietly(() => writeFileSync(path, "released\n"));
    },
  };
}

function makeFolder(path: string): boolean {
  try {
    mkdirSync(path);
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** A lock that cannot be updated is recovered like a dead holder's. */
function quietly(update: () => void): void {
  try {
    update();
  } catch {}
}
