// Small helpers for lists and maps that Node 20 lacks, and for ranges of numbers.

/** Appends an item to the list that a map holds under a key. */
export function addTo<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** Groups come in the order of their first items. */
export function groupBy<Key, Item>(
  items: Iterable<Item>,
  keyOf: (item: Item) => Key,
): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) addTo(groups, keyOf(item), item);
  return groups;
}

/** Splits a list into parts of `size` items. The last part may be shorter. */
export function chunk<Item>(items: readonly Item[], size: number): Item[][] {
  const parts: Item[][] = [];
  for (let start = 0; start < items.length; start += size) {
    parts.push(items.slice(start, start + size));
  }
  return parts;
}

// Ranges of array elements, which is how schedulers print and accept sets of them.

/** A range includes both of its ends. */
export type Range = [from: number, to: number];

/** Reads `1-5,7,10-20:5`, as Slurm and Grid Engine print it. */
export function parseRanges(text: string): Range[] {
  return [...text.matchAll(/(\d+)(?:-(\d+)(?::(\d+))?)?/g)].flatMap(
    ([, first, last = first, stride = 1]): Range[] => {
      const [from, to, step] = [Number(first), Number(last), Number(stride)];
      if (step <= 1) return [[from, to]];
      return Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, i) => [
        from + i * step,
        from + i * step,
      ]);
    },
  );
}

/** Returns the fewest ranges that hold exactly these elements. */
export function toRanges(elements: readonly number[]): Range[] {
  const ranges: Range[] = [];
  for (const element of elements.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && element <= last[1] + 1) last[1] = element;
    else ranges.push([element, element]);
  }
  return ranges;
}

export function formatRange([from, to]: Range): string {
  return from === to ? String(from) : `${from}-${to}`;
}

export function countElements(ranges: readonly Range[]): number {
  return ranges.reduce((sum, [from, to]) => sum + to - from + 1, 0);
}

export function expand(ranges: readonly Range[]): number[] {
  return ranges.flatMap(([from, to]) =>
    Array.from({ length: to - from + 1 }, (_, index) => from + index),
  );
}
