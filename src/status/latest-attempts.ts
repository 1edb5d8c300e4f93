import type { JobTasks, Tasks } from "../tasks/task-graph.js";
import { indexIds } from "../tasks/selector.js";
import { type Attempt, type Batch, idsIn, type Ledger, originOf } from "../store/history.js";

export interface Attempts {
  latest: Latest;
  /** The latest attempts of tasks that the pipeline does not have, or cannot count yet. */
  others: Attempt[];
}

/** Each task's latest attempt, by task number. They are kept in columns: an object for each would double the memory. */
export class Latest {
  readonly #batches: (Batch | undefined)[];
  readonly #indexes: Int32Array;
  readonly #previous = new Map<number, Attempt>();
  readonly #held = new Map<Batch, number>();

  constructor(size: number) {
    this.#batches = new Array<Batch | undefined>(size).fill(undefined);
    this.#indexes = new Int32Array(size);
  }

  /** A new object each time. */
  of(number: number): Attempt | undefined {
    const batch = this.#batches[number];
    if (!batch) return undefined;
    const previous = this.#previous.size > 0 ? this.#previous.get(number) : undefined;
    return { batch, index: this.#indexes[number]!, previous };
  }

  batchOf(number: number): Batch | undefined {
    return this.#batches[number];
  }

  indexOf(number: number): number {
    return this.#indexes[number]!;
  }

  /** 0 if the task has no attempt. */
  originOf(number: number): number {
    const batch = this.#batches[number];
    return batch ? originOf({ batch, index: this.#indexes[number]! }) : 0;
  }

  /** The batches that they are in. */
  get batches(): Batch[] {
    return [...this.#held].flatMap(([batch, count]) => (count > 0 ? [batch] : []));
  }

  *[Symbol.iterator](): Generator<Attempt> {
    for (let number = 0; number < this.#batches.length; number++) if (this.#batches[number]) yield this.of(number)!;
  }

  /** Gives the batch's attempts, in order, to these tasks of the job. One that is -1 has no task. */
  add(batch: Batch, { offset }: JobTasks, tasks: number[]): void {
    let held = 0;
    for (let index = 0; index < tasks.length; index++) {
      if (tasks[index]! < 0) continue;
      const number = offset + tasks[index]!;
      if (this.#batches[number]) this.#retire(number);
      this.#batches[number] = batch;
      this.#indexes[number] = index;
      held++;
    }
    this.#held.set(batch, held);
  }

  #retire(number: number): void {
    const attempt = this.of(number)!;
    this.#previous.set(number, attempt);
    this.#held.set(attempt.batch, this.#held.get(attempt.batch)! - 1);
  }
}

/** Finds each task's attempts by its id. */
export function matchAttempts(tasks: Tasks, ledger: Ledger): Attempts {
  const latest = new Latest(tasks.size);
  const others = new Map<string, Attempt>();
  const indexes = new Map<JobTasks, Map<string, number>>();
  const lookUp = (batch: Batch, job: JobTasks | undefined): number[] => {
    if (job && !indexes.has(job)) indexes.set(job, indexIds(job));
    return idsIn(batch).map((id, index) => {
      const task = job && indexes.get(job)!.get(id);
      if (task === undefined) others.set(id, { batch, index, previous: others.get(id) });
      return task ?? -1;
    });
  };
  let next = 0;
  let last: JobTasks | undefined;
  for (const batch of ledger.batches) {
    if (batch.kind === "follow-up" || batch.kind === "relay") continue;
    const job = tasks.byName.get(batch.job);
    if (job !== last) next = 0;
    last = job;
    // Attempts mostly come in the tasks' own order, and then one comparison does for the whole batch.
    const guess = job?.space.following(next, batch.count) ?? [];
    const own = guess.length > 0 && job!.space.ids(guess) === batch.ids ? guess : lookUp(batch, job);
    if (job) latest.add(batch, job, own);
    next = own.at(-1)! + 1;
  }
  return { latest, others: [...others.values()] };
}
