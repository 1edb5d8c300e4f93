// Many tasks often have the same long list, such as every sample's file. These helpers make the
// list once for all of them.

/** A division of a job's tasks into groups. */
export interface Grouping {
  /** There are at most this many groups. */
  count: number;
  groupOf(task: number): number | string;
}

/** Tasks are in one group if they are so in each of the given groupings. */
export function jointGrouping(groupings: Grouping[]): Grouping {
  const varying = groupings.filter(({ count }) => count > 1);
  if (varying.length === 1) return varying[0]!;
  return {
    count: varying.reduce((product, { count }) => product * count, 1),
    groupOf: (task) => varying.map((grouping) => grouping.groupOf(task)).join(),
  };
}

/** Remembers `make` for each group, unless few of the job's `size` tasks would share a result. */
export function memoizeByGroup<T>(
  grouping: Grouping,
  size: number,
  make: (task: number) => T,
): (task: number) => T {
  if (grouping.count * 2 > size) return make;
  const made = new Map<number | string, T>();
  return (task) => {
    const group = grouping.groupOf(task);
    if (!made.has(group)) made.set(group, make(task));
    return made.get(group)!;
  };
}
