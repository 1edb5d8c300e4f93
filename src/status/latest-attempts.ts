// Matches the attempts in a run's history with the tasks that the pipeline has now, by task id.
import { type Attempt, attemptKeyOf, type JobArray, taskIdsIn } from "../store/model.js";
import { indexIds } from "../tasks/selector.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";

export interface MatchedAttempts {
  latest: LatestAttempts;
  /** The latest attempts of tasks that the pipeline no longer has, or has not expanded yet. */
  unmatched: Attempt[];
}

/** Each task's latest attempt, by task number. Columns take far less memory than objects would. */
export class LatestAttempts {
  readonly #arrays: (JobArray | undefined)[];
  readonly #indexes: Int32Array;
  readonly #previous = new Map<number, Attempt>();

  constructor(size: number) {
    this.#arrays = new Array<JobArray | undefined>(size).fill(undefined);
    this.#indexes = new Int32Array(size);
  }

  /** Makes a new object each time, so attempts must not be compared by identity. */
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

  /** The arrays that hold at least one latest attempt. */
  arrays(): JobArray[] {
    const found = new Set<JobArray>();
    let last: JobArray | undefined;
    for (const array of this.#arrays) {
      if (array && array !== last) found.add(array);
      last = array;
    }
    return [...found];
  }

  *[Symbol.iterator](): Generator<Attempt> {
    for (let number = 0; number < this.#arrays.length; number++) {
      if (this.#arrays[number]) yield this.of(number)!;
    }
  }

  /** Gives the array's attempts, in order, to these tasks of the job. -1 stands for no task. */
  add(array: JobArray, job: JobTasks, tasks: number[]): void {
    for (let index = 0; index < tasks.length; index++) {
      if (tasks[index]! < 0) continue;
      const number = job.offset + tasks[index]!;
      if (this.#arrays[number]) this.#previous.set(number, this.of(number)!);
      this.#arrays[number] = array;
      this.#indexes[number] = index;
    }
  }
}

/** `arrays` come oldest first. */
export function matchAttempts(tasks: TaskGraph, arrays: JobArray[]): MatchedAttempts {
  const latest = new LatestAttempts(tasks.size);
  const unmatched = new Map<string, Attempt>();
  const tasksById = new Map<JobTasks, Map<string, number>>();

  function lookUpIds(array: JobArray, job: JobTasks | undefined): number[] {
    if (job && !tasksById.has(job)) tasksById.set(job, indexIds(job));
    const byId = job && tasksById.get(job);
    return taskIdsIn(array).map((id, index) => {
      const task = byId?.get(id);
      if (task === undefined) unmatched.set(id, { array, index, previous: unmatched.get(id) });
      return task ?? -1;
    });
  }

  let lastJob: JobTasks | undefined;
  let nextTask = 0;
  for (const array of arrays) {
    if (array.kind === "follow-up" || array.kind === "relay") continue;
    const job = tasks.byName.get(array.job);
    if (job !== lastJob) nextTask = 0;
    lastJob = job;
    // Most arrays hold the job's next tasks in order, and then one comparison matches them all.
    const expected = job?.taskIndex.tasksFrom(nextTask, array.count) ?? [];
    const isInOrder = expected.length > 0 && job!.taskIndex.ids(expected) === array.taskIds;
    const matched = isInOrder ? expected : lookUpIds(array, job);
    if (job) latest.add(array, job, matched);
    nextTask = matched.at(-1)! + 1;
  }
  return { latest, unmatched: [...unmatched.values()] };
}
