// How often `wait` and `status --watch` look again. Records are cheap to read, so they are read
// often. A cluster's controller is shared by all its users, so it is asked seldom.
import { setTimeout as sleep } from "node:timers/promises";
import { traitsOf } from "../schedulers/registry.js";
import { InterruptedError } from "./errors.js";
import type { RunMonitor, RunSnapshot } from "./monitor.js";

/** A short run is seen to end soon, and a long one costs two queries a minute. */
const SECONDS_BETWEEN_QUERIES = [4, 8, 16, 30];
const SHORTEST_PAUSE_MS = 150;
const LONGEST_PAUSE_MS = { thisMachine: 1000, shortRun: 2000, longRun: 10_000 };
/** A large run is slow to read, so the pause is at least this many times the reading. */
const PAUSE_PER_READING = 5;

export class PollBackoff {
  readonly #signal: AbortSignal | undefined;
  #queries = 0;
  #nextQueryAt = 0;
  #pauseMs = SHORTEST_PAUSE_MS;
  #longestPauseMs = LONGEST_PAUSE_MS.thisMachine;
  #readingMs = 0;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  /** `queried` says whether the scheduler was asked for this snapshot. */
  async snapshot(
    monitor: RunMonitor,
    outdated: boolean,
  ): Promise<{ snapshot: RunSnapshot; queried: boolean }> {
    const startedAt = Date.now();
    const queried = startedAt >= this.#nextQueryAt;
    const snapshot = await monitor.snapshot({ query: queried, outdated });
    const scheduler = snapshot.run.history.header?.scheduler;
    const isCluster = !scheduler || !traitsOf(scheduler).onThisMachine;
    if (isCluster && queried) this.#scheduleNextQuery();
    else this.#readingMs = Date.now() - startedAt;
    return { snapshot, queried };
  }

  #scheduleNextQuery(): void {
    const seconds = SECONDS_BETWEEN_QUERIES[this.#queries];
    this.#queries++;
    this.#nextQueryAt = Date.now() + (seconds ?? SECONDS_BETWEEN_QUERIES.at(-1)!) * 1000;
    this.#longestPauseMs = seconds ? LONGEST_PAUSE_MS.shortRun : LONGEST_PAUSE_MS.longRun;
  }

  /** Pauses grow while nothing changes. */
  async pause(changed: boolean): Promise<void> {
    if (changed) this.#pauseMs = Math.max(SHORTEST_PAUSE_MS, this.#longestPauseMs / 5);
    else this.#pauseMs = Math.min(this.#pauseMs * 1.5, this.#longestPauseMs);
    const milliseconds = Math.max(this.#pauseMs, this.#readingMs * PAUSE_PER_READING);
    try {
      await sleep(milliseconds, undefined, { signal: this.#signal });
    } catch {
      const what = "the run goes on. See it with flow status, or stop it with flow cancel.";
      throw new InterruptedError(what);
    }
  }
}
