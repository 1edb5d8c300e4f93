// Looks at the processes that the scheduler double has started.
import { readFileSync } from "node:fs";

function read(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** `S` for a process that sleeps, `Z` for one that has ended, and undefined for none. */
export function stateOf(pid: number): string | undefined {
  return read(`/proc/${pid}/stat`).match(/\) (\S)/)?.[1];
}

export function leadsGroup(pid: number): boolean {
  return read(`/proc/${pid}/stat`).match(/\) \S \d+ (\d+)/)?.[1] === String(pid);
}

export function childrenOf(pid: number): number[] {
  return read(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean).map(Number);
}

/** The process and all below it, parents first. */
export function treeOf(pid: number): number[] {
  return [pid, ...childrenOf(pid).flatMap(treeOf)];
}

export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

const neverSet = new Int32Array(new SharedArrayBuffer(4));
const PATIENCE_MS = 50_000;

/** Waits without giving way to any other code of this process. */
export function blockUntil(what: string, check: () => boolean): void {
  for (const began = Date.now(); !check(); ) {
    const waited = Date.now() - began;
    if (waited > PATIENCE_MS) throw new Error(`gave up waiting for ${what}`);
    Atomics.wait(neverSet, 0, 0, 2 + waited / 10);
  }
}
