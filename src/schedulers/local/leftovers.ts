// Tells whether an element has left a process behind, without reading all of /proc. Linux gives
// out pids in order, so only those given out since the last look need to be read.
import { existsSync } from "node:fs";
import { readProcFile, sessionOf } from "./sessions.js";

/** Reading more new pids than this would cost more than starting a new wrapper. */
const MAX_NEW_PIDS = 200;

export class Leftovers {
  /** For each watched session, the processes that have been seen in it, less its leader. */
  readonly #seen = new Map<number, number[]>();
  #lastPid = 0;

  /** Watches a session from now on. Its leader is new, or was just found to be alone. */
  watch(leader: number): void {
    if (this.#seen.size === 0 && !(this.#lastPid > leader)) this.#lastPid = leader;
    this.#seen.set(leader, []);
  }

  forget(leader: number): void {
    this.#seen.delete(leader);
  }

  /** False if the session has any other process, or if that is not known. */
  isAlone(leader: number): boolean {
    this.#readNewPids();
    return this.#seen.get(leader)?.every((pid) => sessionOf(pid) !== leader) ?? false;
  }

  #readNewPids(): void {
    const first = this.#lastPid + 1;
    const last = Number(readProcFile("loadavg").split(" ")[4]);
    this.#lastPid = last;
    // The pids have started again from the bottom, or this kernel does not tell the last one.
    const isInOrder = last >= first - 1 && last > 0;
    if (!isInOrder || last - first > MAX_NEW_PIDS) {
      this.#seen.clear();
      return;
    }
    for (let pid = first; pid <= last; pid++) {
      // Most have ended, and a failed read costs far more than this test.
      if (this.#seen.has(pid) || !existsSync(`/proc/${pid}`)) continue;
      this.#seen.get(sessionOf(pid) ?? 0)?.push(pid);
    }
  }
}
