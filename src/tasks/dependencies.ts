// What each task waits for because of `needs` and `serial`. By the row rule, it waits for the tasks
// of a needed job that share a row with it, in every table that both use.
import type { Need } from "../pipeline/model.js";
import type { PerTask, Scope } from "./scope.js";
import { type Buckets, type Partition, rowsOf } from "./table.js";
import type { Dependency, JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

export interface ResolvedNeed {
  need: Need;
  parent: JobTasks;
  match: Match;
}

const NONE: Dependency[] = [];
const memberSets = new WeakMap<Dependency, Set<number>>();

/**
 * What each task of a job waits for. `previous` is the task before it in a `serial` chain, or -1.
 */
export function dependenciesOf(
  job: () => JobTasks,
  taskIndex: TaskIndex,
  links: ResolvedNeed[],
  previous: Int32Array | undefined,
): PerTask<Dependency[]> {
  const resolvers = links.map(resolverFor);
  const mayOverlap =
    links.some(({ parent }) => parent.taskIndex.excluded) ||
    new Set(links.map(({ parent }) => parent)).size < links.length;
  const find = (task: number): Dependency[] => {
    let dependencies =
      resolvers.length === 1
        ? resolvers[0]!(task)
        : resolvers.flatMap((resolver) => resolver(task));
    if (mayOverlap && resolvers.length > 1) dependencies = removeOverlap(dependencies);
    const before = previous?.[task] ?? -1;
    return before < 0
      ? dependencies
      : [
          ...dependencies,
          { job: job(), tasks: [before], minDone: 1, toleratesFailure: false, shared: false },
        ];
  };
  if (resolvers.length === 0 && !previous) return () => NONE;
  if (!taskIndex.excluded) return find;
  // The dependencies of excluded tasks are worked out now, parents first, so that a long chain of
  // excluded jobs needs no recursion.
  const ofExcluded = new Map<number, Dependency[]>();
  for (let task = 0; task < taskIndex.size; task++)
    if (!taskIndex.has(task)) ofExcluded.set(task, find(task));
  return (task) => ofExcluded.get(task) ?? find(task);
}

/** Chains the tasks that differ only in one variable, in the order of its source. */
export function serialChains(
  taskIndex: TaskIndex,
  serial: string,
): { previous: Int32Array; serialPosition: Int32Array } {
  const others = taskIndex.each.flatMap((name, nth) => (name === serial ? [] : [nth]));
  const previous = new Int32Array(taskIndex.size).fill(-1);
  const serialPosition = new Int32Array(taskIndex.size);
  const last = new Map<string, number>();
  for (let place = 0; place < taskIndex.size; place++) {
    const task = taskIndex.taskAt(place);
    if (!taskIndex.has(task)) continue;
    const key = others.map((nth) => taskIndex.value(task, nth)).join("\0");
    const before = last.get(key);
    if (before !== undefined) {
      previous[task] = before;
      serialPosition[task] = serialPosition[before]! + 1;
    }
    last.set(key, task);
  }
  return { previous, serialPosition };
}

function resolverFor(link: ResolvedNeed): PerTask<Dependency[]> {
  const { match } = link;
  if (!match.shared) return (task) => resolve(link, match.setOf(task));
  const known = new Map<number, Dependency[]>();
  return (task) => {
    const set = match.setOf(task);
    if (!known.has(set)) known.set(set, resolve(link, set));
    return known.get(set)!;
  };
}

function resolve({ need, parent, match }: ResolvedNeed, set: number): Dependency[] {
  const members = match.members(set);
  const { taskIndex } = parent;
  const tasks = taskIndex.excluded ? members.filter((task) => taskIndex.has(task)) : members;
  const toleratesFailure = need.always || need.atLeast !== undefined;
  const own: Dependency = {
    job: parent,
    tasks,
    minDone: minDoneOf(need, tasks.length),
    toleratesFailure,
    shared: match.shared,
  };
  const dependencies = tasks.length > 0 || own.minDone > 0 ? [own] : [];
  if (tasks.length === members.length) return dependencies;
  const inherited = new Set(
    members.filter((task) => !taskIndex.has(task)).flatMap(parent.dependencies),
  );
  return removeOverlap([...dependencies, ...merge(inherited, toleratesFailure, match.shared)]);
}

function minDoneOf({ always, atLeast }: Need, count: number): number {
  if (!atLeast) return always ? 0 : count;
  return "count" in atLeast ? atLeast.count : Math.ceil((atLeast.percent * count) / 100 - 1e-9);
}

/**
 * Merges the dependencies that are on the same job and tolerate failure alike. With `relax`, none
 * of them has to succeed.
 */
function merge(dependencies: Set<Dependency>, relax: boolean, shared: boolean): Dependency[] {
  const merged: Dependency[] = [];
  const alike = new Map<string, Dependency[]>();
  for (const dependency of dependencies) {
    const key = `${dependency.job.name} ${relax || dependency.toleratesFailure}`;
    if (!relax && dependency.toleratesFailure && dependency.minDone > 0) merged.push(dependency);
    else if (!alike.get(key)?.push(dependency)) alike.set(key, [dependency]);
  }
  for (const bucket of alike.values()) {
    const first = bucket[0]!;
    const toleratesFailure = relax || first.toleratesFailure;
    if (bucket.length === 1 && !relax) {
      merged.push(first);
      continue;
    }
    const tasks = [...new Set(bucket.flatMap((dependency) => dependency.tasks))].sort(
      (a, b) => a - b,
    );
    merged.push({
      job: first.job,
      tasks,
      minDone: toleratesFailure ? 0 : tasks.length,
      toleratesFailure,
      shared,
    });
  }
  return merged;
}

/** Takes from each dependency the tasks that a stricter or larger one has. */
function removeOverlap(dependencies: Dependency[]): Dependency[] {
  if (new Set(dependencies.map((dependency) => dependency.job)).size === dependencies.length)
    return dependencies;
  const strength = (dependency: Dependency): number =>
    dependency.toleratesFailure ? Math.min(dependency.minDone, 1) : 2;
  const kept = new Map<JobTasks, Dependency[]>();
  for (const dependency of [...new Set(dependencies)].sort(
    (a, b) => strength(b) - strength(a) || b.tasks.length - a.tasks.length,
  )) {
    const earlier = kept.get(dependency.job) ?? [];
    kept.set(dependency.job, earlier);
    const counted = strength(dependency) === 1;
    const tasks = counted
      ? dependency.tasks
      : dependency.tasks.filter((task) => !earlier.some((other) => membersOf(other).has(task)));
    if (tasks.length === dependency.tasks.length) earlier.push(dependency);
    else if (tasks.length > 0)
      earlier.push({
        ...dependency,
        tasks,
        minDone: dependency.toleratesFailure ? 0 : tasks.length,
        shared: false,
      });
  }
  return [...kept.values()].flat();
}

export function membersOf(dependency: Dependency): Set<number> {
  if (!memberSets.has(dependency)) memberSets.set(dependency, new Set(dependency.tasks));
  return memberSets.get(dependency)!;
}

/**
 * Which of a needed job's tasks each task waits for. Tasks that wait for the same ones have the
 * same set.
 */
export interface Match {
  setOf: PerTask<number>;
  /** There are at most this many sets. */
  count: number;
  /** Gives the needed job's tasks in a set, in the order of rows, excluded ones too. */
  members(set: number): number[];
  /** Whether the sets are used by enough tasks to be worth remembering. */
  shared: boolean;
  /** Whether each task waits for the one with its own number. */
  oneToOneParent?: boolean;
}

interface Overlap {
  count: number;
  of(bucket: number): number;
  buckets(overlap: number): number[];
}

const overlaps = new WeakMap<Buckets, Map<Partition, Overlap>>();

/** With `all`, every task waits for all of the parent, as if they had no table in common. */
export function matchRows(child: TaskIndex, parent: TaskIndex, all: boolean): Match {
  const alike =
    child.isInRowOrder &&
    parent.isInRowOrder &&
    child.axes.length === parent.axes.length &&
    parent.axes.every(
      ({ table, buckets }, n) =>
        child.axes[n]!.table === table && child.view(table).buckets === buckets,
    );
  if (alike && !all)
    return {
      count: child.size,
      shared: false,
      oneToOneParent: true,
      setOf: (task) => task,
      members: (task) => [task],
    };
  let sets = 1;
  const tableFilters = parent.axes.map((axis) => {
    if (all || !child.axisOf(axis.table)) return { axis };
    const view = child.view(axis.table);
    const common = { view, overlap: overlap(view.buckets, axis.buckets), stride: sets };
    sets *= common.overlap.count;
    return { axis, common };
  });
  const commons = tableFilters.flatMap(({ common }) => common ?? []);
  return {
    count: sets,
    shared: sets * 4 <= child.size,
    setOf(task: number): number {
      let set = 0;
      for (const { view, overlap, stride } of commons) set += overlap.of(view.at(task)) * stride;
      return set;
    },
    members(set: number): number[] {
      let tasks = [0];
      for (const { axis, common } of tableFilters) {
        const buckets = common?.overlap.buckets(
          Math.floor(set / common.stride) % common.overlap.count,
        );
        const count = buckets?.length ?? axis.buckets.count;
        if (count === 1 && tasks.length === 1) {
          tasks[0]! += (buckets?.[0] ?? 0) * axis.stride;
          continue;
        }
        const longer: number[] = [];
        for (const task of tasks)
          for (let g = 0; g < count; g++) longer.push(task + (buckets?.[g] ?? g) * axis.stride);
        tasks = longer;
      }
      return parent.isInRowOrder ? tasks : tasks.map((place) => parent.taskAt(place));
    },
  };
}

/** `needs.only`: the tasks that have one of the wanted values of each variable. */
export function matchValues(
  parent: TaskIndex,
  scope: Scope,
  tests: { name: string; wanted: PerTask<string[]> }[],
  count: number,
): Match {
  const indexes = tests.map(({ name }) => {
    const values = scope.all(name, (list) => list);
    const index = new Map<string, number[]>();
    for (let task = 0; task < parent.size; task++) {
      for (const value of values(task)) if (!index.get(value)?.push(task)) index.set(value, [task]);
    }
    return index;
  });
  const sets = new Map<string, number>();
  const wantedBySet: string[][][] = [];
  return {
    count,
    shared: true,
    setOf(task: number): number {
      const wanted = tests.map((test) => test.wanted(task));
      const key = JSON.stringify(wanted);
      if (!sets.has(key)) sets.set(key, wantedBySet.push(wanted) - 1);
      return sets.get(key)!;
    },
    members(set: number): number[] {
      const wanted = wantedBySet[set]!;
      const lists = wanted.map((values, t) => values.map((value) => indexes[t]!.get(value) ?? []));
      const length = (parts: number[][]): number =>
        parts.reduce((sum, part) => sum + part.length, 0);
      const shortest = lists.reduce((a, b) => (length(b) < length(a) ? b : a));
      const passes = (task: number): boolean =>
        tests.every(
          ({ name }, t) =>
            lists[t] === shortest || wanted[t]!.some((value) => scope.hasValue(task, name, value)),
        );
      return [...new Set(shortest.flat())]
        .filter(passes)
        .sort((a, b) => parent.placeOf(a) - parent.placeOf(b));
    },
  };
}

/** For each of the child's buckets of rows, the parent's buckets that share a row with it. */
function overlap(child: Buckets, parent: Partition): Overlap {
  if (child === parent)
    return { count: child.count, of: (bucket) => bucket, buckets: (bucket) => [bucket] };
  const known = overlaps.get(child) ?? new Map<Partition, Overlap>();
  overlaps.set(child, known);
  if (known.has(parent)) return known.get(parent)!;
  const ids = new Map<string | number, number>();
  const lists: number[][] = [];
  const of = new Int32Array(child.count);
  const seenIn = new Int32Array(parent.count).fill(-1);
  for (let bucket = 0; bucket < child.count; bucket++) {
    const list: number[] = [];
    for (const row of rowsOf(child, bucket)) {
      const partner = parent.bucketOf[row]!;
      if (seenIn[partner] !== bucket) list.push(partner);
      seenIn[partner] = bucket;
    }
    const key = list.length === 1 ? list[0]! : list.sort((a, b) => a - b).join();
    if (!ids.has(key)) ids.set(key, lists.push(list) - 1);
    of[bucket] = ids.get(key)!;
  }
  const result: Overlap = {
    count: lists.length,
    of: (bucket) => of[bucket]!,
    buckets: (id) => lists[id]!,
  };
  known.set(parent, result);
  return result;
}
