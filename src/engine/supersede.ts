// Stops the earlier attempts of the tasks that are to run, in a way that can be undone.
//
// flow revokes a queued attempt by creating its claim before its wrapper does. The scheduler may
// still refuse the new attempts, so until they are queued flow keeps a file named `replacing`.
// A wrapper that finds its attempt revoked waits while that file exists, and then looks again.
import { rmSync } from "node:fs";
import type { Plan } from "../plan/plan.js";
import type { QueueSnapshot } from "../status/queue.js";
import { type Attempt, attemptKeyOf, taskIdOf } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { type KnownClaims, Records } from "../store/records.js";
import { writeAtomically } from "../system/files.js";
import type { Lock } from "../system/lock.js";
import { StaleStateError } from "./errors.js";

/** Wrappers wait this long for a flow that has stopped renewing the file, as when it was killed. */
const WAIT_SECONDS = 300;
const RENEW_AFTER_SECONDS = 30;

/** One of these serves all the rounds of a command, so that a lost race is not run again. */
export class Supersession {
  readonly #paths: RunPaths;
  readonly #lock: Lock | undefined;
  /** By attempt key. */
  readonly #revoked = new Map<number, Attempt>();
  readonly #markedReplaced = new Map<number, Attempt>();
  readonly #started: Attempt[] = [];
  #renewedAt: number | undefined;

  constructor(paths: RunPaths, lock: Lock | undefined) {
    this.#paths = paths;
    this.#lock = lock;
  }

  get hasChanges(): boolean {
    return this.#revoked.size + this.#markedReplaced.size > 0;
  }

  knownClaims(): KnownClaims {
    return { revoked: [...this.#revoked.values()], started: this.#started };
  }

  /** Throws StaleStateError if a wrapper has started anything that the plan does not know of. */
  revokeOldAttempts(plan: Plan, analysed: Records, queue: QueueSnapshot): void {
    if (plan.toRevoke.length + plan.toMarkReplaced.length === 0) return;
    this.#writeDeadline();
    const records = new Records(this.#paths);
    let overtaken: Attempt | undefined;
    // The loop goes on after a lost race, so that the next round has no races left.
    for (const attempt of plan.toRevoke) {
      if (records.revoke(attempt)) {
        this.#revoked.set(attemptKeyOf(attempt), attempt);
        continue;
      }
      overtaken = attempt;
      if (queue.isPendingOrRunning(attempt)) this.#started.push(attempt);
    }
    for (const attempt of plan.toMarkReplaced) {
      if (records.markReplaced(attempt)) this.#markedReplaced.set(attemptKeyOf(attempt), attempt);
    }
    // A retry within the allocation may have taken the number that the new attempt was given.
    overtaken ??= plan.toMarkReplaced.find(
      (attempt) => records.executions(attempt) > analysed.executions(attempt),
    );
    if (overtaken) throw new StaleStateError(taskIdOf(overtaken));
  }

  /** Keeps the wrappers waiting during a long submit. */
  renew(): void {
    if (this.#renewedAt === undefined) return;
    if (Date.now() / 1000 - this.#renewedAt > RENEW_AFTER_SECONDS) this.#writeDeadline();
  }

  /** Makes the plan's changes final, and undoes those that only an earlier round's plan wanted. */
  makeFinal(plan: Plan): void {
    for (const attempt of plan.toRevoke) this.#revoked.delete(attemptKeyOf(attempt));
    for (const attempt of plan.toMarkReplaced) this.#markedReplaced.delete(attemptKeyOf(attempt));
    this.undoUnlessFinal();
  }

  undoUnlessFinal(): void {
    if (this.#renewedAt === undefined) return;
    // A flow that took the lock over may have replaced these attempts, so this throws if one has.
    this.#lock?.check();
    const records = new Records(this.#paths);
    for (const attempt of this.#revoked.values()) records.undoRevoke(attempt);
    for (const attempt of this.#markedReplaced.values()) records.unmarkReplaced(attempt);
    this.#revoked.clear();
    this.#markedReplaced.clear();
    rmSync(this.#paths.replacing, { force: true });
    this.#renewedAt = undefined;
  }

  #writeDeadline(): void {
    const now = Math.floor(Date.now() / 1000);
    writeAtomically(this.#paths.replacing, `${now + WAIT_SECONDS}\n`);
    this.#renewedAt = now;
  }
}
