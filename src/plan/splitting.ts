// Splits a job's tasks into arrays, so that each waits for little more than its own parents.
import { groupBy } from "../system/collections.js";
import type { Dependency, JobTasks } from "../tasks/task-graph.js";
import { tasksWhere } from "./batches.js";
import type { PlanInput } from "./input.js";
import { type PlannedArray, type PlannedArrays, submittedAs } from "./planned-array.js";
import type { SettingsOf } from "./resources.js";

/** A parent with this many more arrays than its size calls for is not worth copying. */
const MAX_EXTRA_PARTS = 32;

/**
 * Splits tasks like their parent's arrays, so that element i can wait for element i alone. Undefined
 * unless the tasks pair off with all the tasks of some of this step's arrays.
 */
export function splitLikeParents(
  job: JobTasks,
  tasks: number[],
  arrays: PlannedArrays,
  maxArray: number,
): number[][] | undefined {
  if (tasks.length < 2) return undefined;
  const parts = new Map<PlannedArray, number[]>();
  let parentTasks = 0;
  for (const task of tasks) {
    const parent = oneToOneParent(job, task, arrays);
    if (parent === undefined) return undefined;
    const parentArray = arrays.arrayOf[parent]!;
    let part = parts.get(parentArray);
    if (!part) {
      parentTasks += parentArray.tasks.length;
      if (parentTasks > tasks.length) return undefined;
      part = new Array<number>(parentArray.tasks.length).fill(-1);
      parts.set(parentArray, part);
    }
    const index = arrays.indexOf[parent]!;
    if (part[index] !== -1) return undefined;
    part[index] = task;
  }
  if (parts.size > MAX_EXTRA_PARTS + tasks.length / maxArray) return undefined;
  const bySubmission = groupBy(parts, ([array]) => submittedAs(array));
  return [...bySubmission.values()].map((own) => own.flatMap(([, part]) => part));
}

/** The number of a task that only this task waits for. Of several, the one submitted last. */
function oneToOneParent(job: JobTasks, task: number, arrays: PlannedArrays): number | undefined {
  let parent: number | undefined;
  let lastArray = 0;
  for (const dependency of job.dependencies(task)) {
    if (dependency.tasks.length !== 1 || dependency.shared) continue;
    const number = dependency.job.offset + dependency.tasks[0]!;
    const array = arrays.arrayOf[number];
    if (array?.kind !== "tasks" || array.number < lastArray) continue;
    parent = number;
    lastArray = array.number;
  }
  return parent;
}

// Where the scheduler can only wait for whole arrays, the tasks that are connected by their needs,
// such as those of one sample, form a lane. A lane has arrays of its own in each job.

/** Further samples share these lanes, so that a submit's calls still grow only with its jobs. */
const MAX_LANES = 16;

/** Each task's lane, by its position in its job. */
export type Lanes = Uint8Array;

/** Jobs whose tasks are in the same lanes. */
interface Family {
  jobs: JobTasks[];
  /** How many sets of connected tasks it had when it last grew. */
  sets: number;
  /** The scheduler cannot order some of its tasks by itself. */
  needsLanes: boolean;
}

/** Has an entry only for the jobs that are split. */
export function findLanes(input: PlanInput, settingsOf: SettingsOf): Map<JobTasks, Lanes> {
  const toRun = new Map<JobTasks, number[]>();
  for (const [job, count] of input.reasons.countByJob) {
    // The arrays of these jobs already follow other rules.
    if (count < 2 || job.job.limit || job.job.group || job.serialPosition) continue;
    toRun.set(
      job,
      tasksWhere(job, (number) => input.reasons.of[number] !== undefined),
    );
  }
  const sets = new ConnectedTasks(input, toRun);
  const lanesOf = new Map<JobTasks, Lanes>();
  for (const { jobs, needsLanes } of findFamilies(input, toRun, sets)) {
    if (!needsLanes) continue;
    const ranks = new Map<number, number>();
    for (const job of jobs) {
      for (const root of sets.rootsOf(job)) if (!ranks.has(root)) ranks.set(root, ranks.size);
    }
    // A lane should fill at least one pack.
    const packs = jobs.map((job) => {
      const tasks = toRun.get(job)!;
      const { pack } = settingsOf(job, tasks[0]!);
      return pack > 1 ? Math.max(1, Math.floor(tasks.length / pack)) : MAX_LANES;
    });
    const count = packs.reduce((a, b) => Math.min(a, b), Math.min(MAX_LANES, ranks.size));
    for (const job of jobs) {
      const lanes = new Uint8Array(job.taskIndex.size);
      const tasks = toRun.get(job)!;
      for (const [index, root] of sets.rootsOf(job).entries()) {
        lanes[tasks[index]!] = Math.floor((ranks.get(root)! * count) / ranks.size);
      }
      lanesOf.set(job, lanes);
    }
  }
  return lanesOf;
}

/**
 * Joins jobs along their needs, from the top and each job's finest need first. A need that would
 * leave few lanes, such as that of a gather over all samples, is passed over.
 */
function findFamilies(
  { tasks, limits }: PlanInput,
  toRun: Map<JobTasks, number[]>,
  sets: ConnectedTasks,
): Set<Family> {
  const needsByJob = tasks.jobs
    .filter((job) => toRun.has(job))
    .map((job) =>
      job.parents
        .filter((parent) => toRun.has(parent))
        .map((parent) => ({ job, parent, count: sets.join(job, parent, () => false) }))
        .sort((a, b) => b.count - a.count),
    );
  const finest = needsByJob.flatMap((needs) => needs.slice(0, 1));
  const others = needsByJob.flatMap((needs) => needs.slice(1));
  const familyOf = new Map<JobTasks, Family>();
  for (const { job, parent, count } of [...finest, ...others]) {
    const [own, other] = [job, parent].map(
      (one) => familyOf.get(one) ?? { jobs: [one], sets: 1, needsLanes: false },
    ) as [Family, Family];
    const inUse = Math.max(...[own, other].map((family) => (family.needsLanes ? family.sets : 0)));
    const least = Math.max(2, Math.min(MAX_LANES, inUse) / 4);
    const left = sets.join(job, parent, (found) => found >= least);
    if (left < least) continue;
    const isOneToOne = [job, parent].every((one) => toRun.get(one)!.length === count);
    other.sets = left;
    other.needsLanes ||= own.needsLanes || !isOneToOne || limits.pairs === "never";
    if (own !== other) other.jobs.push(...own.jobs);
    for (const member of [parent, ...own.jobs]) familyOf.set(member, other);
  }
  return new Set(familyOf.values());
}

/** Sets of tasks, as a union-find structure whose last joins can be undone. */
class ConnectedTasks {
  readonly #input: PlanInput;
  readonly #toRun: Map<JobTasks, number[]>;
  /** By task number: the next task on the way to its set's root. A root has its set's size, negated. */
  readonly #links: Int32Array;

  constructor(input: PlanInput, toRun: Map<JobTasks, number[]>) {
    this.#input = input;
    this.#toRun = toRun;
    this.#links = new Int32Array(input.tasks.size).fill(-1);
  }

  /** The set of each of a job's tasks that is to run. */
  rootsOf(job: JobTasks): number[] {
    return this.#toRun.get(job)!.map((task) => this.#root(job.offset + task));
  }

  /**
   * Joins a job's tasks with those that they need of `parent`, and gives the number of sets that the
   * job's tasks are then in. All of that is undone unless `keep` holds for the number.
   */
  join(job: JobTasks, parent: JobTasks, keep: (count: number) => boolean): number {
    const undo: number[] = [];
    const firstWith = new Map<Dependency, number>();
    for (const task of this.#toRun.get(job)!) {
      const number = job.offset + task;
      for (const dependency of job.dependencies(task)) {
        if (dependency.job !== parent) continue;
        const first = firstWith.get(dependency);
        if (first !== undefined) {
          this.#unite(number, first, undo);
          continue;
        }
        if (dependency.shared) firstWith.set(dependency, number);
        for (const needed of dependency.tasks) {
          const other = parent.offset + needed;
          if (this.#input.reasons.of[other]) this.#unite(number, other, undo);
        }
      }
    }
    const count = new Set(this.rootsOf(job)).size;
    if (keep(count)) return count;
    while (undo.length > 0) this.#links[undo.pop()!] = undo.pop()!;
    return count;
  }

  #root(number: number): number {
    let root = number;
    while (this.#links[root]! >= 0) root = this.#links[root]!;
    return root;
  }

  #unite(a: number, b: number, undo: number[]): void {
    const links = this.#links;
    let [large, small] = [this.#root(a), this.#root(b)];
    if (large === small) return;
    if (links[large]! > links[small]!) [large, small] = [small, large];
    undo.push(links[large]!, large, links[small]!, small);
    links[large]! += links[small]!;
    links[small] = large;
  }
}
