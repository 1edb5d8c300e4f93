// Numbers a job's tasks, and gives each its rows and its id.
import { type Buckets, firstRow, type Partition, type Table } from "./table.js";

/** The rows of one table that each task has: task t has bucket `at(t)`. */
export interface RowBuckets {
  buckets: Buckets;
  at(task: number): number;
}

/** One table of a job's `each`. */
export class Axis implements RowBuckets {
  readonly table: Table;
  readonly buckets: Partition;
  readonly stride: number;
  readonly #places: Int32Array | undefined;

  constructor(table: Table, buckets: Partition, stride: number, places: Int32Array | undefined) {
    this.#places = places;
    this.table = table;
    this.buckets = buckets;
    this.stride = stride;
  }

  at(task: number): number {
    return Math.floor((this.#places?.[task] ?? task) / this.stride) % this.buckets.count;
  }

  /** The cell that each of these tasks has, in a column of `each`. */
  pick(cells: string[], tasks: number[]): string[] {
    const picked = new Array<string>(tasks.length);
    for (let n = 0; n < tasks.length; n++)
      picked[n] = cells[firstRow(this.buckets, this.at(tasks[n]!))]!;
    return picked;
  }
}

const RESERVED = /[%,[\]\x00-\x1f\x7f-\x9f]/;

export function encodeValue(value: string): string {
  return RESERVED.test(value)
    ? value.replace(new RegExp(RESERVED, "g"), encodeURIComponent)
    : value;
}

const encodedColumns = new WeakMap<string[], string[]>();

function encoded(cells: string[]): string[] {
  if (!encodedColumns.has(cells))
    encodedColumns.set(cells, RESERVED.test(cells.join("")) ? cells.map(encodeValue) : cells);
  return encodedColumns.get(cells)!;
}

/**
 * A job's tasks, as numbers: the product of its axes. Nothing is stored per task. Combinations that
 * are left out (an empty cell, `only`) keep their number, because what needs them waits for what
 * they would have waited for.
 */
export class TaskIndex {
  readonly name: string;
  readonly each: string[];
  readonly axes: Axis[] = [];
  readonly size: number;
  /** This has a 1 for each excluded task, and is undefined if there is none. */
  excluded: Uint8Array | undefined;
  /** For each table that `only` or `except` tests: the rows that each task keeps. */
  readonly filteredRows = new Map<Table, RowBuckets>();
  readonly #columns: { cells: string[]; axis: Axis }[];
  readonly #places: Int32Array | undefined;
  readonly #tasksByPlace: Int32Array | undefined;

  /**
   * Tasks are numbered in the order of their rows, and a parent must have a lower number than its
   * child. So where a task needs a later row of its own job, `places` has each task's place in the
   * order of rows.
   */
  constructor(
    name: string,
    each: string[],
    tables: ReadonlyMap<string, Table>,
    places?: Int32Array,
  ) {
    this.#places = places;
    this.#tasksByPlace = places && new Int32Array(places.length);
    for (const [task, place] of places?.entries() ?? []) this.#tasksByPlace![place] = task;
    this.name = name;
    this.each = each;
    let size = 1;
    for (const table of [...new Set(each.map((variable) => tables.get(variable)!))].reverse()) {
      const buckets = table.partition(each.filter((variable) => tables.get(variable) === table));
      this.axes.unshift(new Axis(table, buckets, size, places));
      size *= buckets.count;
    }
    this.size = size;
    this.#columns = each.map((variable) => {
      const table = tables.get(variable)!;
      return { cells: table.column(variable), axis: this.axisOf(table)! };
    });
  }

  get isInRowOrder(): boolean {
    return this.#places === undefined;
  }

  /** A task's place in the order of rows. */
  placeOf(task: number): number {
    return this.#places?.[task] ?? task;
  }

  taskAt(place: number): number {
    return this.#tasksByPlace?.[place] ?? place;
  }

  exclude(task: number): void {
    this.excluded ??= new Uint8Array(this.size);
    this.excluded[task] = 1;
  }

  has(task: number): boolean {
    return !this.excluded?.[task];
  }

  axisOf(table: Table): Axis | undefined {
    return this.axes.find((axis) => axis.table === table);
  }

  view(table: Table): RowBuckets {
    return (
      this.filteredRows.get(table) ??
      this.axisOf(table) ?? { buckets: table.partition([]), at: () => 0 }
    );
  }

  /** The value of the nth variable of `each`. */
  value(task: number, nth: number): string {
    const { cells, axis } = this.#columns[nth]!;
    return cells[firstRow(axis.buckets, axis.at(task))]!;
  }

  vars(task: number): Record<string, string> {
    const vars: Record<string, string> = {};
    for (let nth = 0; nth < this.each.length; nth++) vars[this.each[nth]!] = this.value(task, nth);
    return vars;
  }

  /** A task's id, such as `align[S1,L001]`. */
  id(task: number): string {
    if (this.each.length === 0) return this.name;
    let values = encodeValue(this.value(task, 0));
    for (let nth = 1; nth < this.each.length; nth++)
      values += `,${encodeValue(this.value(task, nth))}`;
    return `${this.name}[${values}]`;
  }

  /** The ids of some tasks, with a space between them. */
  ids(tasks: number[]): string {
    if (this.each.length === 0) return this.name;
    const [first, ...others] = this.#columns.map(({ cells, axis }) =>
      axis.pick(encoded(cells), tasks),
    );
    const insides = others.reduce(
      (heads, values) => heads.map((head, n) => `${head},${values[n]}`),
      first!,
    );
    return `${this.name}[${insides.join(`] ${this.name}[`)}]`;
  }

  /** Up to `count` tasks from `start` on, less the excluded ones. */
  tasksFrom(start: number, count: number): number[] {
    const tasks: number[] = [];
    for (let task = start; task < this.size && tasks.length < count; task++)
      if (this.has(task)) tasks.push(task);
    return tasks;
  }
}
