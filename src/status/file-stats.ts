import { type BigIntStats, statSync } from "node:fs";
import type { Attempt } from "../store/model.js";
import type { Records } from "../store/records.js";

const PRIME = 2147483647;

/** Looks at tasks' inputs and outputs, on behalf of the planner. */
export class FileStats {
  readonly #workdir: string;
  readonly #records: Records;
  readonly #stats = new Map<
    string,
    [size: number, seconds: number, nanoseconds: number] | undefined
  >();

  constructor(workdir: string, records: Records) {
    this.#workdir = workdir;
    this.#records = records;
  }

  /** The first of these that does not exist. */
  missing(paths: string[]): string | undefined {
    return paths.find((path) => this.#stat(path) === undefined);
  }

  /** As the wrapper writes them; empty for an input that does not exist. */
  stamps(inputs: string[]): string[] {
    return inputs.map((path) => {
      const stat = this.#stat(path);
      return stat ? `${stat[0]} ${stat[1]}.${String(stat[2]).padStart(9, "0")}` : "";
    });
  }

  /** The first input that differs from when a done attempt started. One that is gone does not count. */
  changed(attempt: Attempt, inputs: string[]): string | undefined {
    // The wrapper puts the same digest in a record's name, so that nothing is opened while nothing has changed.
    let digest = 0;
    let present = false;
    for (let ordinal = 0; ordinal < inputs.length; ordinal++) {
      const stat = this.#stat(inputs[ordinal]!);
      if (!stat) continue;
      present = true;
      for (const term of [ordinal + 1, ...stat])
        digest = (digest * 1000003 + (term % PRIME)) % PRIME;
    }
    const accepted = attempt.array.inputStats?.[attempt.index];
    if (!present || (!accepted && digest === this.#records.inputDigest(attempt))) return undefined;
    const then = accepted ?? this.#records.claim(attempt).executions.at(-1)?.inputStats;
    const now = this.stamps(inputs);
    return (
      then && inputs.find((_, ordinal) => now[ordinal] !== "" && now[ordinal] !== then[ordinal])
    );
  }

  #stat(path: string): [number, number, number] | undefined {
    if (this.#stats.has(path)) return this.#stats.get(path);
    let stat: BigIntStats | undefined;
    try {
      stat = statSync(path.startsWith("/") ? path : `${this.#workdir}/${path}`, {
        bigint: true,
        throwIfNoEntry: false,
      });
    } catch {
      // Out of reach is as good as gone, as it is to the wrapper's test.
    }
    const stamp: [number, number, number] | undefined = stat && [
      Number(stat.size),
      Number(stat.mtimeNs / 1_000_000_000n),
      Number(stat.mtimeNs % 1_000_000_000n),
    ];
    this.#stats.set(path, stamp);
    return stamp;
  }
}
