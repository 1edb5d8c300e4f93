import {
  type Attempt,
  attemptKeyOf,
  idsIn,
  type JobArray,
  type RunHistory,
} from "../store/history.js";
import { indexIds } from "../tasks/selector.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";

export interface Attempts {
  latest: LatestAttempts;
  /** The latest attempts of tasks that the pipeline does not have, or cannot count yet. */
  unmatched: Attempt[];
}

/** Each task's latest attempt, by task number. They are kept in columns: an object for each would double the memory. */
export class LatestAttempts {
  readonly #arrays: (JobArray | undefined)[];
  readonly #indexes: Int32Array;
  readonly #previous = new Map<number, Attempt>();
  readonly #held = new Map<JobArray, number>();

  constructor(size: number) {
    this.#arrays = new Array<JobArray | undefined>(size).fill(undefined);
    this.#indexes = new Int32Array(size);
  }

  /** A new object each time. */
  of(number: number): Attempt | undefined {
    const array = this.#arrays[number];
    if (!array) return undefined;
    const previous = this.#previous.size > 0 ? this.#previous.get(number) : undefined;
    return { array, index: this.#indexes[number]!, previous };
  }

  arrayOf(number: number): JobArray | undefined {
    return this.#arrays[number];
  }

  indexOf(number: number): number {
    return this.#indexes[number]!;
  }

  /** 0 if the task has no attempt. */
  attemptKeyOf(number: number): number {
    const array = this.#arrays[number];
    return array ? attemptKeyOf({ array, index: this.#indexes[number]! }) : 0;
  }

  /** The batches that they are in. */
  get arrays(): JobArray[] {
    return [...this.#held].flatMap(([array, count]) => (count > 0 ? [array] : []));
  }

  *[Symbol.iterator](): Generator<Attempt> {
    for (let number = 0; number < this.#arrays.length; number++)
      if (this.#arrays[number]) yield this.of(number)!;
  }

  /** Gives the batch's attempts, in order, to these tasks of the job. One that is -1 has no task. */
  add(array: JobArray, { offset }: JobTasks, tasks: number[]): void {
    let held = 0;
    for (let index = 0; index < tasks.length; index++) {
      if (tasks[index]! < 0) continue;
      const number = offset + tasks[index]!;
      if (this.#arrays[number]) this.#retire(number);
      this.#arrays[number] = array;
      this.#indexes[number] = index;
      held++;
    }
    this.#held.set(array, held);
  }

  #retire(number: number): void {
    const attempt = this.of(number)!;
    this.#previous.set(number, attempt);
    this.#held.set(attempt.array, this.#held.get(attempt.array)! - 1);
  }
}

/** Finds each task's attempts by its id. */
export function matchAttempts(tasks: TaskGraph, history: RunHistory): Attempts {
  const latest = new LatestAttempts(tasks.size);
  const unmatched = new Map<string, Attempt>();
  const indexes = new Map<JobTasks, Map<string, number>>();
  const lookUp = (array: JobArray, job: JobTasks | undefined): number[] => {
    if (job && !indexes.has(job)) indexes.set(job, indexIds(job));
    return idsIn(array).map((id, index) => {
      const task = job && indexes.get(job)!.get(id);
      if (task === undefined) unmatched.set(id, { array, index, previous: unmatched.get(id) });
      return task ?? -1;
    });
  };
  let next = 0;
  let last: JobTasks | undefined;
  for (const array of history.arrays) {
    if (array.kind === "follow-up" || array.kind === "relay") continue;
    const job = tasks.byName.get(array.job);
    if (job !== last) next = 0;
    last = job;
    // Attempts mostly come in the tasks' own order, and then one comparison does for the whole batch.
    const findDefaultTarget = job?.taskIndex.tasksFrom(next, array.count) ?? [];
    const own =
      findDefaultTarget.length > 0 && job!.taskIndex.ids(findDefaultTarget) === array.ids
        ? findDefaultTarget
        : lookUp(array, job);
    if (job) latest.add(array, job, own);
    next = own.at(-1)! + 1;
  }
  return { latest, unmatched: [...unmatched.values()] };
}
