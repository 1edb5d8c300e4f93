// Seeded random choices, and the seeds that a property test runs.

export interface Dice {
  chance(probability: number): boolean;
  below(count: number): number;
  pick<T>(list: T[]): T;
}

export function dice(seed: number): Dice {
  let state = Math.imul(seed, 2654435761);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (Math.imul(state ^ (state >>> 15), 2246822507) >>> 0) / 2 ** 32;
  };
  return {
    chance: (probability) => next() < probability,
    below: (count) => Math.floor(next() * count),
    pick: (list) => list[Math.floor(next() * list.length)],
  };
}

/** `FLOW_TEST_SEEDS=1-2000` replaces the few seeds that CI runs. */
export function seeds(inCi: string): number[] {
  return (process.env.FLOW_TEST_SEEDS ?? inCi).split(",").flatMap((range) => {
    const [from, to = from] = range.split("-").map(Number);
    return Array.from({ length: to - from + 1 }, (_, n) => from + n);
  });
}
