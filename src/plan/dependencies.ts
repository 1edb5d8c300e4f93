// Turns what an array's tasks wait for into the scheduler's own dependencies.
// These only order the work: each wrapper checks its parents' results for itself.
import { isInQueue } from "../status/task-states.js";
import { type Attempt, elementOf } from "../store/model.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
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
  submittedAs,
} from "./planned-array.js";

/** Naming more elements than this makes a long argument, and gains little. */
const MAX_NAMED_ELEMENTS = 32;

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
    return this.#oneToOne(added, uses) ?? wholeArrayDependencies(added, uses);
  }

  /** Remembers what an array starts after, so that its children need not repeat it. */
  remember(array: PlannedArray, { startsAfter }: ArrayDependencies): void {
    // A task may need two jobs of a group, so counting needs does not show that every task has one.
    if (array.pack?.group) return;
    if (taskCountOf(array) > 1) this.#startsAfter.set(array, startsAfter);
  }

  /** `aftercorr` must be an array's only dependency, so it is used only if it implies the rest. */
  #oneToOne(
    { array, extra }: NewArray,
    uses: Map<ArrayRef, UpstreamUse>,
  ): ArrayDependencies | undefined {
    const size = sizeOf(array);
    if (extra.length > 0 || size < 2) return undefined;
    const pairsOff = (upstream: ArrayRef): boolean =>
      isPlanned(upstream) && uses.get(upstream)!.isAligned && sizeOf(upstream) === size;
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
        use = { elements: new Set(), needAll: 0, needOwn: 0, isAligned: true };
        uses.set(target, use);
      }
      for (const each of isPlanned(target) ? [] : elements) {
        if (use.elements.size <= MAX_NAMED_ELEMENTS) use.elements.add(each);
      }
      use.isAligned &&= elements.length === 1 && elements[0] === element;
      if (dependency.toleratesFailure) continue;
      use.needOwn += taskCount;
      if (isPlanned(target) && upstream.taskCount === taskCountOf(target)) use.needAll += taskCount;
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

function taskCountOf({ pack, tasks }: PlannedArray): number {
  return pack ? pack.arrays.reduce((sum, part) => sum + part.tasks.length, 0) : tasks.length;
}

function wholeArrayDependencies(
  { array, extra, mayBeCancelled }: NewArray,
  uses: Map<ArrayRef, UpstreamUse>,
): ArrayDependencies {
  const after = new Map<ArrayRef, PlannedDependency>();
  const startsAfter: StartsAfter = new Map();
  for (const [target, { needAll, elements }] of uses) {
    const namesElements =
      !isPlanned(target) && elements.size <= MAX_NAMED_ELEMENTS && elements.size < sizeOf(target);
    const mustSucceed = mayBeCancelled && isPlanned(target) && needAll === taskCountOf(array);
    after.set(target, {
      target,
      kind: mustSucceed ? "afterok" : "afterany",
      elements: namesElements ? [...elements] : undefined,
    });
    if (!namesElements) startsAfter.set(target, "all");
  }
  for (const dependency of extra) {
    const known = after.get(dependency.target) ?? { ...dependency, elements: [] };
    after.set(dependency.target, { ...known, elements: joinElements(known, dependency) });
  }
  return { after: [...after.values()], startsAfter };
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
