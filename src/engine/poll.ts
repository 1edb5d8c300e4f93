import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "../system/errors.js";
import type { RunMonitor, RunSnapshot } from "./monitor.js";

/** Seconds between queries to a cluster: a short run is seen to end soon, and a long one costs two a minute. */
const QUERY_GAPS = [4, 8, 16, 30];
const SHORTEST_PAUSE_MS = 150;

/** How often a command that stays looks again. Records are cheap to read, and a cluster's controller is shared. */
export class PollBackoff {
  readonly #signal: AbortSignal | undefined;
  #queries = 0;
  #nextQuery = 0;
  #pause = SHORTEST_PAUSE_MS;
  #longestPause = 1000;
  #cost = 0;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  async snapshot(
    monitor: RunMonitor,
    outdated: boolean,
  ): Promise<{ snapshot: RunSnapshot; asked: boolean }> {
    const began = Date.now();
    const asked = began >= this.#nextQuery;
    const snapshot = await monitor.snapshot({ query: asked, outdated });
    const local = snapshot.scene.history.header?.scheduler === "local";
    if (asked && !local)
      this.#nextQuery =
        Date.now() + QUERY_GAPS[Math.min(this.#queries++, QUERY_GAPS.length - 1)]! * 1000;
    if (!asked || local) this.#cost = Date.now() - began;
    this.#longestPause = local ? 1000 : this.#queries > QUERY_GAPS.length ? 10_000 : 2000;
    return { snapshot, asked };
  }

  /** A large run takes long to read, and is read less often. */
  async pause(changed: boolean): Promise<void> {
    this.#pause = changed
      ? Math.max(SHORTEST_PAUSE_MS, this.#longestPause / 5)
      : Math.min(this.#pause * 1.5, this.#longestPause);
    await sleep(Math.max(this.#pause, this.#cost * 5), undefined, { signal: this.#signal }).catch(
      () => {
        throw new FlowError(
          "interrupted: the run goes on. See it with flow status, or stop it with flow cancel.",
          130,
        );
      },
    );
  }
}
