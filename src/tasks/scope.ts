// The values that each task of a job has: its variables, their `all_` lists, and `$FLOW_ROWS`.
import type { Job, VarText } from "../pipeline/model.js";
import { type VarReference, withoutAllPrefix } from "../pipeline/references.js";
import { fill } from "./sources.js";
import { firstRow, rowKey, rowsOf, type Table } from "./table.js";
import type { JobTasks } from "./task-graph.js";
import type { RowBuckets, TaskIndex } from "./task-index.js";
import type { Variables } from "./variables.js";

export type PerTask<T> = (task: number) => T;

/** Linux starts no program if one `NAME=VALUE` of its environment is 128 KiB or longer. */
export function fitsEnvironment(entry: string): boolean {
  return entry.length < 40_000 || Buffer.byteLength(entry) < 128_000;
}

/** The values of the variables in each of a job's tasks. */
export class Scope {
  readonly #taskIndex: TaskIndex;
  readonly #tables: ReadonlyMap<string, Table>;

  constructor(taskIndex: TaskIndex, tables: ReadonlyMap<string, Table>) {
    this.#taskIndex = taskIndex;
    this.#tables = tables;
  }

  /** The variables that have been read. */
  names(): string[] {
    return [...this.#tables.keys()];
  }

  /** Whether a variable, or its `all_` list, is the same in every task. */
  isConstant(name: string): boolean {
    return this.#lookUp(name).view.buckets.count === 1;
  }

  /** Whether the variable has been read, and no task has several values of it. */
  hasOneValue(name: string): boolean {
    return this.#tables.has(name) && !this.describeConflict(name);
  }

  /** A variable's cells, in every row of its table. */
  column(name: string): string[] {
    return this.#lookUp(name).cells;
  }

  /** Whether some row's value is too long for a program's environment. */
  hasLongValue(name: string): boolean {
    return this.#lookUp(name).cells.some(
      (cell) => cell.length > 1000 && !fitsEnvironment(`${name}=${cell}`),
    );
  }

  /** Buckets the tasks in which these variables, or their `all_` lists, have the same rows. */
  bucketing(names: string[]): Bucketing {
    const tables = new Set(names.map((name) => this.#lookUp(name).table));
    const views = [...tables].map((table) => this.#taskIndex.view(table));
    return jointBucketing(
      views.map((view) => ({ count: view.buckets.count, bucketOf: (task) => view.at(task) })),
    );
  }

  /** Gives a variable's value. The variable must have one value in each task. */
  value(name: string): PerTask<string> {
    const { cells, view } = this.#lookUp(name);
    return (task) => cells[firstRow(view.buckets, view.at(task))]!;
  }

  /** Names a task in which the variable has several values, and two of its rows that differ. */
  describeConflict(name: string): [message: string, hint: string] | undefined {
    const { table, cells, view } = this.#lookUp(name);
    if (view.buckets.rows.length === view.buckets.count || this.#taskIndex.each.includes(name))
      return undefined;
    const checked = new Uint8Array(view.buckets.count);
    const show = (row: number): string => {
      const names = [...table.columns.keys()].filter((column, c) => c < 3 || column === name);
      return names.map((column) => `${column}=${table.column(column)[row]}`).join(", ");
    };
    for (let task = 0; task < this.#taskIndex.size; task++) {
      if (!this.#taskIndex.has(task) || checked[view.at(task)]) continue;
      checked[view.at(task)] = 1;
      const rows = rowsOf(view.buckets, view.at(task));
      const other = rows.find((row) => cells[row] !== cells[rows[0]!]);
      if (other === undefined) continue;
      return [
        `"${name}" has several values in ${this.#taskIndex.id(task)}`,
        `Two of its rows:\n  ${show(rows[0]!)}\n  ${show(other)}\n` +
          `Add ${name} to "each", or use all_${name}.`,
      ];
    }
    return undefined;
  }

  /** Whether some row of the task has this value. */
  hasValue(task: number, name: string, value: string): boolean {
    const { cells, view } = this.#lookUp(name);
    return rowsOf(view.buckets, view.at(task)).some((row) => cells[row] === value);
  }

  /** Calls `make` with the values of `all_NAME`, once for all the tasks that have the same rows. */
  all<T>(name: string, make: (values: string[], shared: boolean) => T): PerTask<T> {
    const { cells, view } = this.#lookUp(name);
    return this.#byBucket(view, (rows, shared) => {
      const values = new Set<string>();
      for (const row of rows) if (cells[row] !== "") values.add(cells[row]!);
      return make([...values], shared);
    });
  }

  /** Fills in a VarText that has no `all_`. `escaped` is applied to each value. */
  text({ literals, names }: VarText, escaped?: (value: string) => string): PerTask<string> {
    const values = names.map((name) => this.value(name));
    return (task) => {
      let text = literals[0]!;
      for (let i = 0; i < values.length; i++)
        text += (escaped ? escaped(values[i]!(task)) : values[i]!(task)) + literals[i + 1]!;
      return text;
    };
  }

  /**
   * The non-empty expansions of some VarTexts. `all_` repeats one: by rows within a table, and as
   * a product across.
   */
  list(varTexts: VarText[], escaped?: (value: string) => string): PerTask<string[]> {
    const entries = varTexts.map(
      (varText) => this.#repeated(varText, escaped) ?? this.text(varText, escaped),
    );
    return (task) => {
      const texts: string[] = [];
      for (const entry of entries) {
        const expanded = entry(task);
        if (typeof expanded !== "string") for (const text of expanded) texts.push(text);
        else if (expanded !== "") texts.push(expanded);
      }
      return texts;
    };
  }

  /**
   * How many paths a VarText with `all_` gives, over all tasks. Those that tasks share count once.
   * It stops counting past `limit`.
   */
  countOf(varText: VarText, limit: number): number {
    const { rowsByTable } = this.#listRows(varText);
    const bucketing = this.bucketing(varText.names);
    const counted = new Set<number | string>();
    let count = 0;
    for (let task = 0; rowsByTable.length > 0 && task < this.#taskIndex.size; task++) {
      if (!this.#taskIndex.has(task) || counted.has(bucketing.bucketOf(task))) continue;
      counted.add(bucketing.bucketOf(task));
      count += rowsByTable.reduce((product, rows) => product * rows(task).length, 1);
      if (count > limit || counted.size === bucketing.count) break;
    }
    return count;
  }

  /**
   * For each path that a VarText gives, a variable's value in the rows that gave it. It is
   * undefined if those rows differ in it, or if the path does not come from the variable's table.
   */
  labels(varText: VarText, name: string): PerTask<(string | undefined)[]> | undefined {
    const { table, cells, view } = this.#lookUp(name);
    const own = varText.names.filter((used) => this.#lookUp(used).table === table);
    if (own.length === 0) return undefined;
    const columns = own.map((used) => this.#lookUp(used).cells);
    const labelsByKey = this.#byBucket(view, (rows) => {
      const labels = new Map<string, string | undefined>();
      for (const row of rows) {
        const key = rowKey(columns, row);
        labels.set(key, labels.has(key) && labels.get(key) !== cells[row] ? undefined : cells[row]);
      }
      return labels;
    });
    const { tables, rowsByTable } = this.#listRows(varText);
    return (task) => {
      const labels = labelsByKey(task);
      return combinations(rowsByTable, task).map((chosen) => {
        const row = chosen[tables.indexOf(table)] ?? firstRow(view.buckets, view.at(task));
        return labels.get(rowKey(columns, row));
      });
    };
  }

  /** The tables of a VarText's `all_` lists, and in each the rows that give different paths. */
  #listRows({ names }: VarText): { tables: Table[]; rowsByTable: PerTask<number[]>[] } {
    const lists = names.filter((name) => name.startsWith("all_")).map((n) => this.#lookUp(n));
    const tables = [...new Set(lists.map(({ table }) => table))];
    const rowsByTable = tables.map((table) => {
      const columns = lists.filter((list) => list.table === table).map(({ cells }) => cells);
      return this.#byBucket(this.#taskIndex.view(table), (rows) => {
        const distinct = new Map<string, number>();
        for (const row of rows)
          if (columns.every((cells) => cells[row] !== "")) distinct.set(rowKey(columns, row), row);
        return [...distinct.values()];
      });
    });
    return { tables, rowsByTable };
  }

  #repeated(varText: VarText, escaped?: (value: string) => string): PerTask<string[]> | undefined {
    const { tables, rowsByTable } = this.#listRows(varText);
    if (tables.length === 0) return undefined;
    const found = new Map(varText.names.map((name) => [name, this.#lookUp(name)]));
    return (task) => {
      const choices = combinations(rowsByTable, task);
      return choices.map((chosen) =>
        fill(varText, (name) => {
          const { table, cells, view } = found.get(name)!;
          const row = name.startsWith("all_")
            ? chosen[tables.indexOf(table)]!
            : firstRow(view.buckets, view.at(task));
          return escaped ? escaped(cells[row]!) : cells[row]!;
        }),
      );
    };
  }

  #byBucket<T>(view: RowBuckets, make: (rows: Int32Array, shared: boolean) => T): PerTask<T> {
    if (view.buckets.count * 2 > this.#taskIndex.size)
      return (task) => make(rowsOf(view.buckets, view.at(task)), false);
    const made = new Map<number, T>();
    return (task) => {
      const bucket = view.at(task);
      if (!made.has(bucket)) made.set(bucket, make(rowsOf(view.buckets, bucket), true));
      return made.get(bucket)!;
    };
  }

  #lookUp(name: string): { table: Table; cells: string[]; view: RowBuckets } {
    const table = this.#tables.get(withoutAllPrefix(name))!;
    return {
      table,
      cells: table.column(withoutAllPrefix(name)),
      view: this.#taskIndex.view(table),
    };
  }
}

/** Every way to take one of the task's rows from each table. */
function combinations(rowsByTable: PerTask<number[]>[], task: number): number[][] {
  return rowsByTable.reduce<number[][]>(
    (heads, rowsOfTask) => {
      const rows = rowsOfTask(task);
      return heads.flatMap((head) => rows.map((row) => [...head, row]));
    },
    [[]],
  );
}

// Many tasks often have the same long list, such as every sample's file. These helpers make the
// list once for all of them.

/** A division of a job's tasks into buckets. */
export interface Bucketing {
  /** There are at most this many buckets. */
  count: number;
  bucketOf(task: number): number | string;
}

/** Tasks are in one bucket if they are so in each of the given bucketings. */
export function jointBucketing(bucketings: Bucketing[]): Bucketing {
  const varying = bucketings.filter(({ count }) => count > 1);
  if (varying.length === 1) return varying[0]!;
  return {
    count: varying.reduce((product, { count }) => product * count, 1),
    bucketOf: (task) => varying.map((bucketing) => bucketing.bucketOf(task)).join(),
  };
}

/** Remembers `make` for each bucket, unless few of the job's `size` tasks would share a result. */
export function memoizeByBucket<T>(
  bucketing: Bucketing,
  size: number,
  make: (task: number) => T,
): (task: number) => T {
  if (bucketing.count * 2 > size) return make;
  const made = new Map<number | string, T>();
  return (task) => {
    const bucket = bucketing.bucketOf(task);
    if (!made.has(bucket)) made.set(bucket, make(task));
    return made.get(bucket)!;
  };
}

// The text of `$FLOW_ROWS`: a task's rows, with every column of their tables.

export interface TaskRows {
  text: PerTask<string>;
  /** Tasks of one bucket have the same text. */
  bucketing: Bucketing;
  columns: string[];
  /** No task has more rows than this. */
  maxRows: number;
}

const ESCAPES: Record<string, string> = { "\t": "\\t", "\n": "\\n", "\r": "\\r" };

export function usesRows({ run, setup }: Job): boolean {
  return /\bFLOW_ROWS\b/.test(run.text) || /\bFLOW_ROWS\b/.test(setup?.text ?? "");
}

/**
 * A column that is found at run time is left out unless the job is expanded after it is read.
 * Otherwise the text would change once the column is known, and the task would be outdated.
 */
export function taskRows(
  taskIndex: TaskIndex,
  uses: VarReference[],
  parents: JobTasks[],
  expandedAfter: ReadonlySet<string>,
  variables: Variables,
): TaskRows {
  const isKnown = (name: string): boolean =>
    variables.producersOf(name).every((producer) => expandedAfter.has(producer));
  const parts = tablesOf(uses, parents, variables, isKnown).map((table) => {
    const names = [...table.columns.keys()].filter(isKnown);
    const columns = names.map((name) => table.column(name));
    const view = taskIndex.view(table);
    const lines = (task: number): string[] => {
      const distinct = new Set<string>();
      for (const row of rowsOf(view.buckets, view.at(task))) {
        const cells = columns.map((column) => column[row]!);
        if (cells.some((cell) => cell !== "")) distinct.add(cells.map(escapeCell).join("\t"));
      }
      return [...distinct];
    };
    let maxRows = 0;
    const { start, count } = view.buckets;
    for (let g = 0; g < count; g++) maxRows = Math.max(maxRows, start[g + 1]! - start[g]!);
    return { names, lines, maxRows, count, bucketOf: (task: number) => view.at(task) };
  });
  const columns = parts.flatMap(({ names }) => names);
  const header = columns.join("\t");
  const bucketing = jointBucketing(parts);
  const text = memoizeByBucket(bucketing, taskIndex.size, (task) => {
    if (parts.length === 0) return "";
    const lines = parts
      .map((part) => part.lines(task))
      .reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => `${head}\t${tail}`)));
    return `${[header, ...lines].join("\n")}\n`;
  });
  const maxRows = parts.reduce((product, part) => product * part.maxRows, 1);
  return { text, bucketing, columns, maxRows };
}

/**
 * The tables that the job itself names. Failing that, those of the nearest jobs above it that have
 * `each`, and failing that, the pipeline's only table.
 */
function tablesOf(
  uses: VarReference[],
  parents: JobTasks[],
  variables: Variables,
  isKnown: (name: string) => boolean,
): Table[] {
  const distinct = (names: string[]): Table[] => {
    const tables = new Set(names.map((name) => variables.tables.get(withoutAllPrefix(name))!));
    return [...tables].filter((table) => !table.scalar);
  };
  const named = uses.filter(
    ({ kind, name }) => kind === "rows" || (name.startsWith("all_") && kind !== "removal"),
  );
  const own = distinct(named.map(({ name }) => name));
  if (own.length > 0) return own;

  const above = new Set(parents);
  for (const parent of above) {
    if (parent.taskIndex.each.length === 0) for (const next of parent.parents) above.add(next);
  }
  const inherited = distinct([...above].flatMap(({ taskIndex }) => taskIndex.each));
  if (inherited.length > 0) return inherited;

  const all = distinct([...variables.tables.keys()].filter(isKnown));
  return all.length === 1 ? all : [];
}

function escapeCell(cell: string): string {
  return cell.replace(/[\t\n\r]/g, (found) => ESCAPES[found]!);
}
