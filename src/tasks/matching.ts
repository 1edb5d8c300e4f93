// The row rule: a task waits for the tasks of a needed job that share a row with it, in every table
// that both use.
import type { PerTask, Scope } from "./scope.js";
import { type Groups, type Partition, rowsOf } from "./table.js";
import type { TaskIndex } from "./task-index.js";

/**
 * Which of a needed job's tasks each task waits for. Tasks that wait for the same ones have the
 * same set.
 */
export interface Match {
  setOf: PerTask<number>;
  /** There are at most this many sets. */
  count: number;
  /** Gives the needed job's tasks in a set, in order, excluded ones too. */
  members(set: number): number[];
  /** Whether the sets are used by enough tasks to be worth remembering. */
  shared: boolean;
  /** Whether each task waits for the one with its own number. */
  oneToOneParent?: boolean;
}

interface Overlap {
  count: number;
  of(group: number): number;
  groups(overlap: number): number[];
}

const overlaps = new WeakMap<Groups, Map<Partition, Overlap>>();

/** With `all`, every task waits for all of the parent, as if they had no table in common. */
export function matchRows(child: TaskIndex, parent: TaskIndex, all: boolean): Match {
  const alike =
    child.axes.length === parent.axes.length &&
    parent.axes.every(
      ({ table, groups }, n) =>
        child.axes[n]!.table === table && child.view(table).groups === groups,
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
    const common = { view, overlap: overlap(view.groups, axis.groups), stride: sets };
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
        const groups = common?.overlap.groups(
          Math.floor(set / common.stride) % common.overlap.count,
        );
        const count = groups?.length ?? axis.groups.count;
        if (count === 1 && tasks.length === 1) {
          tasks[0]! += (groups?.[0] ?? 0) * axis.stride;
          continue;
        }
        const longer: number[] = [];
        for (const task of tasks)
          for (let g = 0; g < count; g++) longer.push(task + (groups?.[g] ?? g) * axis.stride);
        tasks = longer;
      }
      return tasks;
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
      return [...new Set(shortest.flat())].filter(passes).sort((a, b) => a - b);
    },
  };
}

/** For each of the child's groups of rows, the parent's groups that share a row with it. */
function overlap(child: Groups, parent: Partition): Overlap {
  if (child === parent)
    return { count: child.count, of: (group) => group, groups: (group) => [group] };
  const known = overlaps.get(child) ?? new Map<Partition, Overlap>();
  overlaps.set(child, known);
  if (known.has(parent)) return known.get(parent)!;
  const ids = new Map<string | number, number>();
  const lists: number[][] = [];
  const of = new Int32Array(child.count);
  const seenIn = new Int32Array(parent.count).fill(-1);
  for (let group = 0; group < child.count; group++) {
    const list: number[] = [];
    for (const row of rowsOf(child, group)) {
      const partner = parent.groupOf[row]!;
      if (seenIn[partner] !== group) list.push(partner);
      seenIn[partner] = group;
    }
    const key = list.length === 1 ? list[0]! : list.sort((a, b) => a - b).join();
    if (!ids.has(key)) ids.set(key, lists.push(list) - 1);
    of[group] = ids.get(key)!;
  }
  const result: Overlap = {
    count: lists.length,
    of: (group) => of[group]!,
    groups: (id) => lists[id]!,
  };
  known.set(parent, result);
  return result;
}
