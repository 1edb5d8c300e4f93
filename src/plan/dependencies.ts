// Turns what an array's tasks wait for into the scheduler's own dependencies.
// These only order the work: each wrapper checks its parents' results for itself.
import { isInQueue } from "../status/task-states.js";
import { type Attempt, elementOf } from "../store/model.js";
import { addTo, groupBy } from "../system/collections.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { tasksWhere } from "./batches.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  elementAt,
  isPlanned,
  type PlannedArray,
  type PlannedArrays,
  type PlannedDependency,
  partsOf,
  sizeOf,
  submissionsOf,
  submittedAs,
} from "./planned-array.js";

/** Naming more elements than this makes a long argument, and gains little. */
const MAX_NAMED_ELEMENTS = 32;

/** Slurm keeps to `aftercorr` only for this many of an array's waiting elements at a time. */
const MAX_PAIRED_ELEMENTS = 10;

/** The part of a dependency that lies in one array. */
export interface UpstreamElements {
  target: ArrayRef;
  taskCount: number;
  elements: number[];
}

/** How the tasks of a new array depend on one upstream array. */
interface UpstreamUse {
  /** The elements that they wait for. Collecting stops just past MAX_NAMED_ELEMENTS. */
  elements: Set<number>;
  /** How many of them wait for every task in it. */
  waitForAll: number;
  /** How many of them cannot run unless the whole upstream array succeeds. */
  needAll: number;
  /** How many of them cannot run unless their own parents in it succeed. */
  needOwn: number;
  /** Each element waits only for the upstream element with the same number. */
  isAligned: boolean;
}

/** For each upstream array: an element starts after all of it, or after its own element of it. */
type StartsAfter = Map<ArrayRef, "all" | "own">;

export interface ArrayDependencies {
  after: PlannedDependency[];
  startsAfter: StartsAfter;
  startsEarly: boolean;
}

export interface NewArray {
  /** The array that stands for the new submission. */
  array: PlannedArray;
  /** Further arrays to wait for. */
  extra: PlannedDependency[];
  /** The scheduler may cancel the array as soon as a parent fails. */
  mayBeCancelled: boolean;
}

export class DependencyBuilder {
  readonly #arrays: PlannedArrays;
  readonly #input: PlanInput;
  readonly #startsAfter = new Map<ArrayRef, StartsAfter>();

  constructor(arrays: PlannedArrays, input: PlanInput) {
    this.#arrays = arrays;
    this.#input = input;
  }

  /** The arrays that hold a dependency's tasks. A task that has ended is in none. */
  readonly upstreamElements: (dependency: Dependency) => UpstreamElements[] = memoizeShared(
    (dependency) => this.#findUpstreamElements(dependency),
  );

  /** The arrays and elements in which these tasks are, or will be, in the queue. */
  elementsOf(job: JobTasks, tasks: number[]): UpstreamElements[] {
    return this.#findUpstreamElements({ job, tasks });
  }

  build(added: NewArray): ArrayDependencies {
    const uses = this.#findUses(added.array);
    const { earlyStart, pairs } = this.#input.limits;
    // An array that waits its turn under a `limit` must go on waiting when its parents are done.
    const mayLift = earlyStart === "lift" && !added.array.afterForLimit?.length;
    const paired = this.#oneToOne(added, uses);
    if (!paired) return wholeArrayDependencies(added, uses, mayLift, pairs === "with-others");
    if (!mayLift || sizeOf(added.array) <= MAX_PAIRED_ELEMENTS) {
      return { ...paired, startsEarly: false };
    }
    return { ...paired, startsAfter: orderOfNeeds(added.array, uses), startsEarly: true };
  }

  /** Remembers what an array starts after, so that its children need not repeat it. */
  remember(array: PlannedArray, { startsAfter }: ArrayDependencies): void {
    // A task may need two jobs of a group, so counting needs does not show that every task has one.
    if (array.pack?.group) return;
    if (taskCountOf(array) > 1) this.#startsAfter.set(array, startsAfter);
  }

  /** Slurm's `aftercorr` must be an array's only dependency, so it has to imply the rest. */
  #oneToOne(
    { array, extra }: NewArray,
    uses: Map<ArrayRef, UpstreamUse>,
  ): Omit<ArrayDependencies, "startsEarly"> | undefined {
    if (extra.length > 0) return undefined;
    const pairsOff = (upstream: ArrayRef): boolean => isPair(array, upstream, uses.get(upstream)!);
    // The scheduler may cancel the parent before the parent's own dependencies end. That does no
    // harm only if these tasks are then blocked, so each of them must need its parent to succeed.
    const inheritedFrom = (parent: ArrayRef): StartsAfter | undefined =>
      uses.get(parent)!.needOwn === taskCountOf(array) ? this.#startsAfter.get(parent) : undefined;
    const implies = (parent: ArrayRef, other: ArrayRef): boolean => {
      const order = inheritedFrom(parent)?.get(other);
      return other === parent || order === "all" || (order === "own" && pairsOff(other));
    };
    const upstream = [...uses.keys()];
    const parent = upstream.findLast(
      (candidate) => pairsOff(candidate) && upstream.every((other) => implies(candidate, other)),
    );
    if (!parent) return undefined;
    const inherited = [...(inheritedFrom(parent) ?? [])].slice(-MAX_NAMED_ELEMENTS);
    return {
      after: [{ target: parent, kind: "aftercorr" }],
      startsAfter: new Map([...inherited, [parent, "own"]]),
    };
  }

  #findUses(array: PlannedArray): Map<ArrayRef, UpstreamUse> {
    const uses = new Map<ArrayRef, UpstreamUse>();
    // A shared dependency is counted once for all its tasks. Element 0 stands for several.
    const shared = new Map<Dependency, { taskCount: number; element: number }>();
    for (const part of partsOf(array)) {
      for (let index = 0; index < part.tasks.length; index++) {
        const element = elementAt(part, index);
        for (const dependency of part.job!.dependencies(part.tasks[index]!)) {
          if (!dependency.shared) {
            this.#addUse(uses, dependency, 1, element);
            continue;
          }
          const seen = shared.get(dependency) ?? { taskCount: 0, element };
          seen.taskCount++;
          if (seen.element !== element) seen.element = 0;
          shared.set(dependency, seen);
        }
      }
    }
    for (const [dependency, { taskCount, element }] of shared) {
      this.#addUse(uses, dependency, taskCount, element);
    }
    // A group's wrapper orders the tasks that wait for others of the same submission.
    uses.delete(array);
    return uses;
  }

  /** Notes that `taskCount` tasks, in `element` of the new array, have this dependency. */
  #addUse(
    uses: Map<ArrayRef, UpstreamUse>,
    dependency: Dependency,
    taskCount: number,
    element: number,
  ): void {
    for (const upstream of this.upstreamElements(dependency)) {
      const { target, elements } = upstream;
      let use = uses.get(target);
      if (!use) {
        use = { elements: new Set(), waitForAll: 0, needAll: 0, needOwn: 0, isAligned: true };
        uses.set(target, use);
      }
      for (const each of isPlanned(target) ? [] : elements) {
        if (use.elements.size <= MAX_NAMED_ELEMENTS) use.elements.add(each);
      }
      use.isAligned &&= elements.length === 1 && elements[0] === element;
      const isAll = upstream.taskCount === taskCountOf(target);
      if (isAll) use.waitForAll += taskCount;
      if (dependency.toleratesFailure) continue;
      use.needOwn += taskCount;
      if (isAll) use.needAll += taskCount;
    }
  }

  #findUpstreamElements({ job, tasks }: Pick<Dependency, "job" | "tasks">): UpstreamElements[] {
    const found: UpstreamElements[] = [];
    // Most dependencies have one task, and need no map.
    const byTarget = tasks.length > 1 ? new Map<ArrayRef, UpstreamElements>() : undefined;
    for (const task of tasks) {
      const position = this.#positionOf(job.offset + task);
      if (!position) continue;
      const known = byTarget?.get(position.target);
      if (!known) {
        found.push(position);
        byTarget?.set(position.target, position);
        continue;
      }
      known.taskCount++;
      const element = position.elements[0]!;
      if (known.elements.at(-1) !== element) known.elements.push(element);
    }
    return found;
  }

  /** Where a task is, or will be, in the queue. */
  #positionOf(number: number): UpstreamElements | undefined {
    const planned = this.#arrays.arrayOf[number];
    if (planned) {
      if (planned.kind !== "tasks") return undefined;
      const element = elementAt(planned, this.#arrays.indexOf[number]!);
      return { target: submittedAs(planned), taskCount: 1, elements: [element] };
    }
    if (!isInQueue(this.#input.states[number]!)) return undefined;
    const attempt = this.#input.latest.of(number)!;
    return { target: submittedAs(attempt.array), taskCount: 1, elements: [elementOf(attempt)] };
  }
}

function taskCountOf(array: ArrayRef): number {
  if (!isPlanned(array)) return array.count;
  return partsOf(array).reduce((sum, part) => sum + part.tasks.length, 0);
}

function isPair(array: PlannedArray, upstream: ArrayRef, { isAligned }: UpstreamUse): boolean {
  const size = sizeOf(array);
  return size > 1 && isAligned && isPlanned(upstream) && sizeOf(upstream) === size;
}

/** What holds of an array whose dependency may be lifted: only what its tasks' own needs say. */
function orderOfNeeds(array: PlannedArray, uses: Map<ArrayRef, UpstreamUse>): StartsAfter {
  const order: StartsAfter = new Map();
  const count = taskCountOf(array);
  for (const [target, use] of uses) {
    if (use.needAll === count) order.set(target, "all");
    else if (
      use.needOwn === count &&
      isPair(array, target, use) &&
      !(target as PlannedArray).pack
    ) {
      order.set(target, "own");
    }
  }
  return order;
}

function wholeArrayDependencies(
  { array, extra, mayBeCancelled }: NewArray,
  uses: Map<ArrayRef, UpstreamUse>,
  mayLift: boolean,
  mayPair: boolean,
): ArrayDependencies {
  const after = new Map<ArrayRef, PlannedDependency>();
  const startsAfter: StartsAfter = new Map();
  const count = taskCountOf(array);
  let waitsTooLong = false;
  for (const [target, use] of uses) {
    const { needAll, waitForAll, elements } = use;
    if (mayPair && isPair(array, target, use) && !extra.some((each) => each.target === target)) {
      after.set(target, { target, kind: "aftercorr" });
      continue;
    }
    const namesElements =
      !isPlanned(target) && elements.size <= MAX_NAMED_ELEMENTS && elements.size < sizeOf(target);
    const mustSucceed = mayBeCancelled && isPlanned(target) && needAll === count;
    after.set(target, {
      target,
      kind: mustSucceed ? "afterok" : "afterany",
      elements: namesElements ? [...elements] : undefined,
    });
    if (!namesElements) startsAfter.set(target, "all");
    waitsTooLong ||= waitForAll < count && !(namesElements && sizeOf(array) === 1);
  }
  for (const dependency of extra) {
    const known = after.get(dependency.target) ?? { ...dependency, elements: [] };
    after.set(dependency.target, { ...known, elements: joinElements(known, dependency) });
  }
  const startsEarly = mayLift && waitsTooLong;
  return {
    after: [...after.values()],
    startsAfter: startsEarly ? orderOfNeeds(array, uses) : startsAfter,
    startsEarly,
  };
}

/** Undefined stands for the whole array. */
function joinElements(a: PlannedDependency, b: PlannedDependency): number[] | undefined {
  if (!a.elements || !b.elements) return undefined;
  const elements = [...new Set([...a.elements, ...b.elements])];
  return elements.length <= MAX_NAMED_ELEMENTS ? elements : undefined;
}

export function afterAttempt(attempt: Attempt): PlannedDependency {
  return { target: submittedAs(attempt.array), kind: "afterany", elements: [elementOf(attempt)] };
}

// Keeps a job to its `limit` across arrays. Slurm's %N limits one array, so the arrays of such a
// job run one after another. Each waits for all the earlier ones, because the one just before it
// may be cancelled.

export class LimitChains {
  readonly #input: PlanInput;
  /** By job: the arrays that a further array must wait for. */
  readonly #chains: Map<string, ArrayRef[]>;
  readonly #maxParallelism = new Map<JobTasks, number>();

  constructor(input: PlanInput) {
    this.#input = input;
    const queued = input.queuedArrays.filter(({ kind }) => kind === "tasks");
    this.#chains = groupBy(queued, (array) => array.job);
  }

  /** What a new submission must wait for. */
  arraysBefore(array: PlannedArray): ArrayRef[] {
    const limited = partsOf(array).filter(({ settings }) => settings.limit !== undefined);
    const chain = submissionsOf(limited.flatMap(({ job }) => this.#chains.get(job!.name) ?? []));
    // A scheduler that takes the graph counts a job's elements across its arrays by itself.
    if (!this.#input.limits.takesGraph || !countsAsOneTask(array)) return chain;
    return chain.filter((earlier) => !countsAsOneTask(earlier));
  }

  add(array: PlannedArray): void {
    for (const { job, settings } of partsOf(array)) {
      if (settings.limit && settings.limit < this.#maxParallelismOf(job!)) {
        addTo(this.#chains, job!.name, array);
      }
    }
  }

  /** How many of this step's tasks of a job could run at once if the job had no `limit`. */
  #maxParallelismOf(job: JobTasks): number {
    if (!this.#maxParallelism.has(job)) {
      const startsChain = (number: number): boolean =>
        (job.serialPosition?.[number - job.offset] ?? 0) === 0;
      const chains = tasksWhere(job, startsChain).length;
      this.#maxParallelism.set(job, Math.min(this.#input.reasons.countByJob.get(job)!, chains));
    }
    return this.#maxParallelism.get(job)!;
  }
}

/** Whether a running element is one running task of the job that it is named after. */
function countsAsOneTask(array: ArrayRef): boolean {
  const { allocation, group } = (isPlanned(array) ? array.pack : array) ?? {};
  return group === undefined && (allocation?.parallel ?? 1) === 1;
}
