import { firstRow, type Groups, type Partition, type Table } from "./table.js";

/** The rows of one table that each task has: task t has group `at(t)`. */
export interface View {
  groups: Groups;
  at(task: number): number;
}

/** One table of a job's `each`. */
export interface Axis extends View {
  table: Table;
  groups: Partition;
  stride: number;
}

const RESERVED = /[%,[\]\x00-\x1f\x7f-\x9f]/;

export function encodeValue(value: string): string {
  return RESERVED.test(value) ? value.replace(new RegExp(RESERVED, "g"), encodeURIComponent) : value;
}

/**
 * A job's tasks, as numbers: the product of its axes. Nothing is stored per task. Combinations that are left out (an empty
 * cell, `only`) keep their number, because what needs them waits for what they would have waited for.
 */
export class Space {
  readonly name: string;
  readonly each: string[];
  readonly axes: Axis[] = [];
  readonly size: number;
  /** Undefined if no task is left out. */
  leftOut: Uint8Array | undefined;
  /** Views that `only` or `except` has narrowed. */
  readonly narrowed = new Map<Table, View>();
  readonly #columns: { cells: string[]; axis: Axis }[];

  constructor(name: string, each: string[], tables: ReadonlyMap<string, Table>) {
    this.name = name;
    this.each = each;
    let size = 1;
    for (const table of [...new Set(each.map((variable) => tables.get(variable)!))].reverse()) {
      const groups = table.partition(each.filter((variable) => tables.get(variable) === table));
      const stride = size;
      this.axes.unshift({ table, groups, stride, at: (task) => Math.floor(task / stride) % groups.count });
      size *= groups.count;
    }
    this.size = size;
    this.#columns = each.map((variable) => {
      const table = tables.get(variable)!;
      return { cells: table.column(variable), axis: this.axisOf(table)! };
    });
  }

  /** Call once the size is known to be within limits. */
  leaveOutEmptyCells(): void {
    for (const { cells, axis } of this.#columns) {
      if (!cells.includes("")) continue;
      for (let task = 0; task < this.size; task++) {
        if (cells[firstRow(axis.groups, axis.at(task))] === "") this.leaveOut(task);
      }
    }
  }

  leaveOut(task: number): void {
    this.leftOut ??= new Uint8Array(this.size);
    this.leftOut[task] = 1;
  }

  has(task: number): boolean {
    return !this.leftOut?.[task];
  }

  axisOf(table: Table): Axis | undefined {
    return this.axes.find((axis) => axis.table === table);
  }

  view(table: Table): View {
    return this.narrowed.get(table) ?? this.axisOf(table) ?? { groups: table.partition([]), at: () => 0 };
  }

  /** The value of the nth variable of `each`. */
  value(task: number, nth: number): string {
    const { cells, axis } = this.#columns[nth]!;
    return cells[firstRow(axis.groups, axis.at(task))]!;
  }

  vars(task: number): Record<string, string> {
    const vars: Record<string, string> = {};
    for (let nth = 0; nth < this.each.length; nth++) vars[this.each[nth]!] = this.value(task, nth);
    return vars;
  }

  /** `align[S1,L001]` */
  id(task: number): string {
    if (this.each.length === 0) return this.name;
    let values = encodeValue(this.value(task, 0));
    for (let nth = 1; nth < this.each.length; nth++) values += `,${encodeValue(this.value(task, nth))}`;
    return `${this.name}[${values}]`;
  }
}
