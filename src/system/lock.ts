// A lock that works between hosts that share only a file system.
//
// The lock is a folder of numbered generations, and the highest is in force. A process takes the
// lock by making the next generation with mkdir. So a dead holder's generation is never deleted to
// make way, and two processes cannot both break the same lock.
import { rmSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "./errors.js";
import { createExclusively, ifExists, listDir, makeFolder, readIfThere } from "./files.js";
import { identify, isAlive, type ProcessId } from "./process.js";
import { existsNow, SharedFiles } from "./shared-files.js";

const HEARTBEAT_MS = 5_000;
/**
 * Planning millions of tasks holds up the heartbeat, so a holder on another host gets this long.
 */
export const STALE_MS = 120_000;
const NO_OWNER_MS = 3_000;
const RELEASED = "released\n";

export interface Lock {
  /** Throws if another process took over, believing this one dead. */
  check(): void;
  release(): void;
}

/** What the lock's files say of the process that may be holding it. */
export interface Holder {
  /** The file that names the process. */
  file: string;
  /**
   * - `free`: the lock was released, or its holder on this host has died.
   * - `alive`: the holder runs on this host.
   * - `remote`, `damaged`: only the heartbeat can tell whether the holder lives.
   * - `unnamed`: the holder is about to write its name, or was killed before it could.
   */
  state: "free" | "alive" | "remote" | "damaged" | "unnamed";
  process?: ProcessId;
  /** The file's modification time, in milliseconds. */
  heartbeat: number;
}

export interface LockOptions {
  signal?: AbortSignal;
  /** Called once, if the lock has to be waited for. */
  onWait?: (holder: Holder) => void;
}

/** Waits for the lock in `folder`, whose parent must exist. */
export async function acquire(folder: string, { signal, onWait }: LockOptions = {}): Promise<Lock> {
  makeFolder(folder);
  let lastChange = { seen: "", at: 0 };
  for (let round = 0; ; round++) {
    signal?.throwIfAborted();
    const generation = lastGeneration(folder);
    const holder = holderOf(folder, generation);
    // Silence is timed by this host's clock alone, since hosts disagree about the time.
    const seen = `${generation} ${holder.heartbeat}`;
    if (lastChange.seen !== seen) lastChange = { seen, at: Date.now() };
    if (isGone(holder, Date.now() - lastChange.at)) {
      const lock = take(folder, generation + 1);
      if (lock) return lock;
    }
    if (round === 10) onWait?.(holder);
    await sleep(Math.min(20 + round * 10, 1000));
  }
}

/**
 * Gives a function that says whether a live process has held the lock at any time since this call.
 * Neither call writes anything.
 */
export function watchLock(folder: string): () => boolean {
  const generation = lastGeneration(folder);
  const holder = holderOf(folder, generation);
  const wasHeld = !isGone(holder, Date.now() - holder.heartbeat);
  return () => wasHeld || lastGeneration(folder) !== generation;
}

function isGone({ state }: Holder, silentMs: number): boolean {
  if (state === "free" || state === "alive") return state === "free";
  return silentMs > (state === "unnamed" ? NO_OWNER_MS : STALE_MS);
}

function lastGeneration(folder: string): number {
  return Math.max(0, ...listDir(folder).map(Number).filter(Number.isInteger));
}

function holderOf(folder: string, generation: number): Holder {
  const file = join(folder, String(generation), "owner");
  const text = generation === 0 ? RELEASED : (readIfThere(file) ?? readAfterListing(file));
  if (text === RELEASED) return { file, state: "free", heartbeat: 0 };
  if (!text) return { file, state: "unnamed", heartbeat: 0 };
  const heartbeat = Number(new SharedFiles().stat(file)?.mtimeMs ?? 0);
  const process = parseProcess(text);
  if (!process) return { file, state: "damaged", heartbeat };
  const alive = process.started === "" ? undefined : isAlive(process);
  if (alive === undefined) return { file, state: "remote", process, heartbeat };
  return { file, state: alive ? "alive" : "free", process, heartbeat };
}

/** A holder names itself in the tick in which it makes its folder, and NFS v3 can miss that. */
function readAfterListing(file: string): string | undefined {
  return listDir(dirname(file)).length > 0 ? readIfThere(file) : undefined;
}

function parseProcess(text: string): ProcessId | undefined {
  try {
    const { host, pid, started } = JSON.parse(text) as ProcessId;
    const isWhole = typeof host === "string" && typeof started === "string";
    return isWhole && Number.isInteger(pid) ? { host, pid, started } : undefined;
  } catch {
    return undefined;
  }
}

function take(folder: string, generation: number): Lock | undefined {
  const file = join(folder, String(generation), "owner");
  const self = identify(process.pid) ?? { host: hostname(), pid: process.pid, started: "" };
  if (!makeFolder(join(folder, String(generation)))) return undefined;
  // A slow process can be overtaken here, or can remake a generation that has been removed.
  const isNamed = ifExists(() => createExclusively(file, `${JSON.stringify(self)}\n`));
  if (!isNamed || lastGeneration(folder) !== generation) return undefined;
  for (const name of listDir(folder).filter((name) => Number(name) < generation)) {
    quietly(() => rmSync(join(folder, name), { recursive: true, force: true }));
  }
  const heartbeat = setInterval(
    () => quietly(() => utimesSync(file, new Date(), new Date())),
    HEARTBEAT_MS,
  ).unref();
  return {
    check(): void {
      if (existsNow(file) && lastGeneration(folder) === generation) return;
      throw new FlowError("another flow took over this run while this one was stalled", 3);
    },
    release(): void {
      clearInterval(heartbeat);
      quietly(() => writeFileSync(file, RELEASED));
    },
  };
}

/** A lock that cannot be updated is recovered like a dead holder's. */
function quietly(update: () => void): void {
  try {
    update();
  } catch {}
}
