import { existsSync, readFileSync } from "node:fs";

/** What really ran, in order, as written by the `work` command. flow has no part in it. */
export class Trace {
  readonly events: { kind: "start" | "end"; task: string }[];

  /** Reads `file`, less its first `skip` events. */
  constructor(file: string, skip = 0) {
    const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(skip, -1) : [];
    this.events = lines.map((line) => {
      const [kind, task] = line.split("\t");
      return { kind: kind as "start" | "end", task: task! };
    });
  }

  /** Sorted. A task that started twice is there twice. */
  get started(): string[] {
    return this.#tasks("start");
  }

  get ended(): string[] {
    return this.#tasks("end");
  }

  /**
   * Those of the pairs in which the child started before the parent's last end, or either did not
   * run.
   */
  outOfOrder(pairs: [parent: string, child: string][]): [string, string][] {
    const firstStart = new Map<string, number>();
    const lastEnd = new Map<string, number>();
    for (const [index, { kind, task }] of this.events.entries()) {
      if (kind === "end") lastEnd.set(task, index);
      else if (!firstStart.has(task)) firstStart.set(task, index);
    }
    return pairs.filter(
      ([parent, child]) => !((lastEnd.get(parent) ?? Infinity) < (firstStart.get(child) ?? -1)),
    );
  }

  /** The most tasks of a job that ran at once. */
  peak(job: string): number {
    let now = 0;
    let most = 0;
    for (const { kind, task } of this.events) {
      if (task.split("[")[0] !== job) continue;
      now += kind === "start" ? 1 : -1;
      most = Math.max(most, now);
    }
    return most;
  }

  #tasks(kind: string): string[] {
    return this.events.flatMap((event) => (event.kind === kind ? [event.task] : [])).sort();
  }
}
