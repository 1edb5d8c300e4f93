// Which attempts share an element, and which arrays share a submission.
//
// An array holds tasks of one job, and at most 10,000 of them. So a group, or a packed job with
// more tasks, is stored as several arrays with one token and consecutive slots.
import { groupBy } from "../system/collections.js";
import { type ArraySpec, type Attempt, elementOf, type JobArray } from "./model.js";

/**
 * Whether the elements are packs, which have an output file of their own beside the tasks' logs.
 */
export function isPacked({ pack, allocation }: ArraySpec): boolean {
  return pack > 1 || allocation !== undefined;
}

/** One array for each token of a step. Where arrays share one, it is made up of them all. */
export function joinByToken(arrays: JobArray[]): JobArray[] {
  const submitted = arrays.filter(({ token }) => token !== undefined);
  if (!submitted.some(({ elements }) => elements !== undefined)) return submitted;
  return [...groupBy(submitted, ({ token }) => token).values()].map((parts) => {
    if (parts.length === 1) return parts[0]!;
    const joined: JobArray = {
      ...parts[0]!,
      count: parts.reduce((sum, { count }) => sum + count, 0),
      elements: parts.flatMap(({ elements, count }) =>
        Array.isArray(elements) ? elements : new Array<number>(count).fill(elements!),
      ),
      parts,
    };
    for (const part of parts) part.joined = joined;
    return joined;
  });
}

const indexesByElement = new WeakMap<JobArray, Map<number, number[]>>();

/** All the attempts that an element runs. They serve to look up records, and not task ids. */
export function attemptsOfElement(part: JobArray, element: number): Attempt[] {
  const array = part.joined ?? part;
  if (array.elements === undefined) {
    const first = (element - 1) * array.pack;
    const length = Math.min(array.pack, array.count - first);
    return Array.from({ length }, (_, nth) => ({ array, index: first + nth }));
  }
  if (!indexesByElement.has(array)) {
    const indexes = Array.from({ length: array.count }, (_, index) => index);
    const byElement = groupBy(indexes, (index) => elementOf({ array, index }));
    indexesByElement.set(array, byElement);
  }
  const indexes = indexesByElement.get(array)!.get(element) ?? [];
  return indexes.map((index) => ({ array, index }));
}
