// Tables of variables: their rows, the buckets of rows that make tasks, and joins.

import { quoted } from "../pipeline/diagnostics.js";
import type { Unmatched } from "../pipeline/model.js";

/** The most rows in a table, and the most tasks in a pipeline. */
export const MAX_TASKS = 5_000_000;
/** A message names this many rows. */
const MAX_NAMED = 5;

/** A mistake in a source. The caller adds the source's name and place to the message. */
export class BadValue extends Error {}

export function refuseAbove(count: number, what: string): void {
  if (count > MAX_TASKS) {
    throw new BadValue(
      `would have ${count.toLocaleString("en")} ${what}; ` +
        `the limit is ${MAX_TASKS.toLocaleString("en")}`,
    );
  }
}

/**
 * Rows sorted into buckets: bucket g is `rows[start[g]]` up to `rows[start[g + 1]]`, in the table's
 * order.
 */
export interface Buckets {
  count: number;
  start: Int32Array;
  rows: Int32Array;
}

/** Buckets that hold every row once, numbered by first appearance. */
export interface Partition extends Buckets {
  bucketOf: Int32Array;
}

/** Variables whose values belong together row by row. */
export class Table {
  readonly size: number;
  readonly columns: Map<string, string[]>;
  /**
   * Whether this is a single value rather than a list that happens to have one. Sources that use it
   * do not extend it.
   */
  readonly scalar: boolean;
  /** Set if no column has a value twice, so that rows need not be compared. */
  distinct = false;
  readonly #partitions = new Map<string, Partition>();

  constructor(size: number, columns: Map<string, string[]>, scalar: boolean = false) {
    this.size = size;
    this.columns = columns;
    this.scalar = scalar;
  }

  column(name: string): string[] {
    return this.columns.get(name)!;
  }

  /**
   * The rows bucketed by their values of `names`. Jobs that ask for the same names share one
   * partition.
   */
  partition(names: string[]): Partition {
    const key = names.toSorted().join();
    let partition = this.#partitions.get(key);
    if (!partition) {
      partition =
        this.distinct && names.length > 0
          ? rowByRow(this.size)
          : partitionBy(this.size, names.map(this.column, this));
      this.#partitions.set(key, partition);
    }
    return partition;
  }

  /** The columns of the given rows; -1 gives empty cells. */
  pick(rows: number[]): [string, string[]][] {
    return [...this.columns].map(([name, cells]) => [
      name,
      rows.map((row) => (row < 0 ? "" : cells[row]!)),
    ]);
  }
}

export function rowsOf(buckets: Buckets, bucket: number): Int32Array {
  return buckets.rows.subarray(buckets.start[bucket], buckets.start[bucket + 1]);
}

export function firstRow(buckets: Buckets, bucket: number): number {
  return buckets.rows[buckets.start[bucket]!]!;
}

/** One row's values as a key. No value holds NUL. */
export function rowKey(columns: string[][], row: number): string {
  let key = columns[0]?.[row] ?? "";
  for (let c = 1; c < columns.length; c++) key += `\0${columns[c]![row]}`;
  return key;
}

/** Every row of `a` beside every row of `b`. */
export function product(a: Table, b: Table): Table {
  const all = Array.from({ length: a.size * b.size }, (_, row) => row);
  const left = a.pick(all.map((row) => Math.floor(row / b.size)));
  return new Table(all.length, new Map([...left, ...b.pick(all.map((row) => row % b.size))]));
}

/** `sample "B", lane "1"`: the first cells of a row that are not empty. */
export function describeRow(table: Table, row: number, names = [...table.columns.keys()]): string {
  const filled = names.filter((name) => table.column(name)[row] !== "").slice(0, 3);
  return filled.map((name) => `${name} ${quoted(table.column(name)[row]!)}`).join(", ");
}

/** A line for each of the first rows. */
export function listRows(rows: number[], describe: (row: number) => string): string[] {
  const lines = rows.slice(0, MAX_NAMED).map(describe);
  return rows.length > MAX_NAMED ? [...lines, `and ${rows.length - MAX_NAMED} more`] : lines;
}

function rowByRow(size: number): Partition {
  const start = new Int32Array(size + 1);
  for (let row = 0; row <= size; row++) start[row] = row;
  return { count: size, start, rows: start.subarray(0, size), bucketOf: start.subarray(0, size) };
}

function partitionBy(size: number, columns: string[][]): Partition {
  const bucketOf = new Int32Array(size);
  let count = 1;
  if (columns.length > 0) {
    const seen = new Map<string | number, number>();
    const withEmptyCells = columns.filter((cells) => cells.includes(""));
    for (let row = 0; row < size; row++) {
      // Two rows with the same cell empty stay in separate buckets. Otherwise a failure in one would
      // block the tasks of the other.
      const key = withEmptyCells.some((cells) => cells[row] === "") ? row : rowKey(columns, row);
      const bucket = seen.get(key);
      bucketOf[row] = bucket ?? seen.size;
      if (bucket === undefined) seen.set(key, seen.size);
    }
    count = seen.size;
  }
  const start = new Int32Array(count + 1);
  for (let row = 0; row < size; row++) start[bucketOf[row]! + 1]!++;
  for (let g = 0; g < count; g++) start[g + 1]! += start[g]!;
  const next = start.slice();
  const rows = new Int32Array(size);
  for (let row = 0; row < size; row++) rows[next[bucketOf[row]!]!++] = row;
  return { count, start, rows, bucketOf };
}

/** `mismatch` names the rows that have no match, if there are any. Throws BadValue. */
export function join(
  table: Table,
  sheet: Table,
  keys: string[],
  unmatched: Unmatched | undefined,
): { joined: Table; mismatch: string | undefined } {
  const pairs = pairRows(table, sheet, keys);
  const alone = (side: 0 | 1, of: Table): number[] =>
    pairs.flatMap((pair) => (pair[1 - side]! < 0 && !isBlank(of, pair[side]) ? [pair[side]] : []));
  const [missing, extra] = [alone(0, table), alone(1, sheet)];
  const clauses = [
    missing.length > 0 && `has no row for ${nameRows(table, keys, missing)}`,
    extra.length > 0 && `has ${nameRows(sheet, keys, extra)}, which the table that it joins lacks`,
  ].filter(Boolean);
  const mismatch = clauses.length > 0 ? clauses.join(", and ") : undefined;

  const kept = unmatched === "drop" ? pairs.filter(([a, b]) => a >= 0 && b >= 0) : pairs;
  if (mismatch && unmatched === "error") throw new BadValue(mismatch);
  if (mismatch && kept.length === 0) throw new BadValue(`matches no row: it ${mismatch}`);
  // An empty table keeps its one row of empty cells.
  if (kept.length === 0) kept.push([-1, -1]);

  const columns = new Map(table.pick(kept.map(([row]) => row)));
  for (const [name, cells] of sheet.pick(kept.map(([, row]) => row))) {
    columns.set(name, columns.get(name)?.map((cell, row) => cell || cells[row]!) ?? cells);
  }
  return { joined: new Table(kept.length, columns), mismatch };
}

/** The rows of a full outer join. A row without a match is paired with -1. */
function pairRows(left: Table, right: Table, keys: string[]): [number, number][] {
  const leftKeys = keys.map(left.column, left);
  const rightKeys = keys.map(right.column, right);
  const buckets = right.partition(keys);
  const byKey = new Map<string, number>();
  for (let g = 0; g < buckets.count; g++) byKey.set(rowKey(rightKeys, firstRow(buckets, g)), g);
  const matched = new Uint8Array(buckets.count);
  const pairs: [number, number][] = [];
  for (let row = 0; row < left.size; row++) {
    const hasKey = leftKeys.every((cells) => cells[row] !== "");
    const bucket = hasKey ? byKey.get(rowKey(leftKeys, row)) : undefined;
    if (bucket !== undefined) matched[bucket] = 1;
    for (const partner of bucket === undefined ? [-1] : rowsOf(buckets, bucket)) {
      pairs.push([row, partner]);
    }
    if (pairs.length > MAX_TASKS) throw new BadValue("would have too many rows after its join");
  }
  for (let row = 0; row < right.size; row++) {
    if (!matched[buckets.bucketOf[row]!]) pairs.push([-1, row]);
  }
  return pairs;
}

function isBlank(table: Table, row: number): boolean {
  for (const cells of table.columns.values()) if (cells[row] !== "") return false;
  return true;
}

/** `sample "S3", "S4" and 12 more` */
function nameRows(table: Table, keys: string[], rows: number[]): string {
  const columns = keys.map(table.column, table);
  const values = [...new Set(rows.map((row) => rowKey(columns, row)))];
  const shown = values.slice(0, MAX_NAMED).map((key) => key.split("\0").map(quoted).join("+"));
  const more = values.length > MAX_NAMED ? ` and ${values.length - MAX_NAMED} more` : "";
  return `${keys.join("+")} ${shown.join(", ")}${more}`;
}
