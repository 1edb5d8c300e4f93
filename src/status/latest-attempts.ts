// Matches the attempts in a run's history with the tasks that the pipeline has now, by task id.
import type { RunHistory } from "../store/history.js";
import { type Attempt, attemptKeyOf, type JobArray, slotOf, taskIdsIn } from "../store/model.js";
import { indexIds } from "../tasks/selector.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";

export interface MatchedAttempts {
  latest: LatestAttempts;
  /** The latest attempts of tasks that the pipeline no longer has, or has not expanded yet. */
  unmatched: Attempt[];
}

type FindPrevious<Key> = (task: Key) => Attempt | undefined;

/** An attempt whose earlier ones are looked for only if someone asks. */
class LatestAttempt<Key> implements Attempt {
  readonly array: JobArray;
  readonly index: number;
  readonly #task: Key;
  readonly #findPrevious: FindPrevious<Key>;

  constructor(array: JobArray, index: number, task: Key, findPrevious: FindPrevious<Key>) {
    this.array = array;
    this.index = index;
    this.#task = task;
    this.#findPrevious = findPrevious;
  }

  get previous(): Attempt | undefined {
    return this.#findPrevious(this.#task);
  }
}

/** Each task's latest attempt, by task number. Columns take far less memory than objects would. */
export class LatestAttempts {
  readonly #arrays: (JobArray | undefined)[];
  readonly #indexes: Int32Array;
  readonly #previous = new Map<number, Attempt>();
  readonly #findPrevious: FindPrevious<number> | undefined;

  /** `findPrevious` is for a caller that is not going to add all the earlier attempts. */
  constructor(size: number, findPrevious?: FindPrevious<number>) {
    this.#arrays = new Array<JobArray | undefined>(size).fill(undefined);
    this.#indexes = new Int32Array(size);
    this.#findPrevious = findPrevious;
  }

  /** Makes a new object each time, so attempts must not be compared by identity. */
  of(number: number): Attempt | undefined {
    const array = this.#arrays[number];
    if (!array) return undefined;
    const index = this.#indexes[number]!;
    if (this.#findPrevious) return new LatestAttempt(array, index, number, this.#findPrevious);
    const previous = this.#previous.size > 0 ? this.#previous.get(number) : undefined;
    return { array, index, previous };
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

  /** The arrays that hold at least one latest attempt, and are not compacted. */
  uncompactedArrays(): JobArray[] {
    const found = new Set<JobArray>();
    let last: JobArray | undefined;
    for (const array of this.#arrays) {
      if (array && array !== last && !array.step.isCompacted) found.add(array);
      last = array;
    }
    return [...found];
  }

  *[Symbol.iterator](): Generator<Attempt> {
    for (let number = 0; number < this.#arrays.length; number++) {
      if (this.#arrays[number]) yield this.of(number)!;
    }
  }

  /** Makes this attempt the task's latest. */
  add(number: number, array: JobArray, index: number): void {
    if (this.#arrays[number] && !this.#findPrevious) this.#previous.set(number, this.of(number)!);
    this.#arrays[number] = array;
    this.#indexes[number] = index;
  }
}

/** A compacted history's earlier attempts are read when one of them is first asked for. */
export function matchAttempts(tasks: TaskGraph, history: RunHistory): MatchedAttempts {
  let all: { latest: LatestAttempts; unmatched: Map<string, Attempt> } | undefined;
  function matchAll(): NonNullable<typeof all> {
    if (!all) {
      const latest = new LatestAttempts(tasks.size);
      all = { latest, unmatched: match(tasks, history.arrays, latest) };
    }
    return all;
  }

  if (history.compactedUpTo === 0) {
    const { latest, unmatched } = matchAll();
    return { latest, unmatched: inOrderOfSubmit([...unmatched.values()]) };
  }
  const latest = new LatestAttempts(tasks.size, (number) => matchAll().latest.of(number)!.previous);
  const findPrevious = (id: string): Attempt | undefined => matchAll().unmatched.get(id)!.previous;
  const unmatched = [...match(tasks, history.currentArrays, latest)].map(
    ([id, { array, index }]) => new LatestAttempt(array, index, id, findPrevious),
  );
  return { latest, unmatched: inOrderOfSubmit(unmatched) };
}

/** The order in which the tasks were first seen would depend on which attempts are still kept. */
function inOrderOfSubmit(attempts: Attempt[]): Attempt[] {
  return attempts.sort(
    (a, b) => a.array.step.number - b.array.step.number || slotOf(a) - slotOf(b),
  );
}

/**
 * Adds the attempts of `arrays`, which come oldest first. Gives, by id, those that have no task.
 */
function match(tasks: TaskGraph, arrays: JobArray[], latest: LatestAttempts): Map<string, Attempt> {
  const unmatched = new Map<string, Attempt>();
  const tasksById = new Map<JobTasks, Map<string, number>>();
  const nextTasks = new Map<JobTasks, number>();

  /** -1 stands for no task. */
  function lookUpIds(array: JobArray, job: JobTasks | undefined): number[] {
    if (job && !tasksById.has(job)) tasksById.set(job, indexIds(job));
    const byId = job && tasksById.get(job);
    return taskIdsIn(array).map((id, nth) => {
      const task = byId?.get(id);
      if (task !== undefined) return task;
      const index = array.keptIndexes?.[nth] ?? nth;
      unmatched.set(id, { array, index, previous: unmatched.get(id) });
      return -1;
    });
  }

  /** Most arrays hold the job's next tasks in order, and then one comparison matches them all. */
  function guessTasks(array: JobArray, job: JobTasks): number[] | undefined {
    const count = array.keptIndexes?.length ?? array.count;
    const next = nextTasks.get(job) ?? 0;
    const tasks = job.taskIndex.tasksFrom(next + count > job.taskIndex.size ? 0 : next, count);
    if (tasks.length === 0) return undefined;
    const ids = count === 1 ? job.taskIndex.id(tasks[0]!) : job.taskIndex.ids(tasks);
    return ids === array.taskIds ? tasks : undefined;
  }

  for (const array of arrays) {
    if (array.kind === "follow-up" || array.kind === "relay") continue;
    const job = tasks.byName.get(array.job);
    const matched = (job && guessTasks(array, job)) ?? lookUpIds(array, job);
    if (!job) continue;
    for (let nth = 0; nth < matched.length; nth++) {
      const task = matched[nth]!;
      if (task >= 0) latest.add(job.offset + task, array, array.keptIndexes?.[nth] ?? nth);
    }
    nextTasks.set(job, matched.at(-1)! + 1);
  }
  return unmatched;
}
