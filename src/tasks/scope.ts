// The values that each task of a job has: its variables, their `all_` lists, and `$FLOW_ROWS`.
import type { Job, Template } from "../pipeline/model.js";
import { type VarReference, withoutAllPrefix } from "../pipeline/references.js";
import { fill } from "./sources.js";
import { firstRow, rowKey, rowsOf, type Table } from "./table.js";
import type { JobTasks } from "./task-graph.js";
import type { RowGroups, TaskIndex } from "./task-index.js";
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
    return this.#lookUp(name).view.groups.count === 1;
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

  /** Groups the tasks in which these variables, or their `all_` lists, have the same rows. */
  grouping(names: string[]): Grouping {
    const tables = new Set(names.map((name) => this.#lookUp(name).table));
    const views = [...tables].map((table) => this.#taskIndex.view(table));
    return jointGrouping(
      views.map((view) => ({ count: view.groups.count, groupOf: (task) => view.at(task) })),
    );
  }

  /** Gives a variable's value. The variable must have one value in each task. */
  value(name: string): PerTask<string> {
    const { cells, view } = this.#lookUp(name);
    return (task) => cells[firstRow(view.groups, view.at(task))]!;
  }

  /** Names a task in which the variable has several values, and two of its rows that differ. */
  describeConflict(name: string): [message: string, hint: string] | undefined {
    const { table, cells, view } = this.#lookUp(name);
    if (view.groups.rows.length === view.groups.count || this.#taskIndex.each.includes(name))
      return undefined;
    const checked = new Uint8Array(view.groups.count);
    const show = (row: number): string => {
      const names = [...table.columns.keys()].filter((column, c) => c < 3 || column === name);
      return names.map((column) => `${column}=${table.column(column)[row]}`).join(", ");
    };
    for (let task = 0; task < this.#taskIndex.size; task++) {
      if (!this.#taskIndex.has(task) || checked[view.at(task)]) continue;
      checked[view.at(task)] = 1;
      const rows = rowsOf(view.groups, view.at(task));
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
    return rowsOf(view.groups, view.at(task)).some((row) => cells[row] === value);
  }

  /** Calls `make` with the values of `all_NAME`, once for all the tasks that have the same rows. */
  all<T>(name: string, make: (values: string[], shared: boolean) => T): PerTask<T> {
    const { cells, view } = this.#lookUp(name);
    return this.#byGroup(view, (rows, shared) => {
      const values = new Set<string>();
      for (const row of rows) if (cells[row] !== "") values.add(cells[row]!);
      return make([...values], shared);
    });
  }

  /** Fills in a template that has no `all_`. `escaped` is applied to each value. */
  text({ literals, names }: Template, escaped?: (value: string) => string): PerTask<string> {
    const values = names.map((name) => this.value(name));
    return (task) => {
      let text = literals[0]!;
      for (let i = 0; i < values.length; i++)
        text += (escaped ? escaped(values[i]!(task)) : values[i]!(task)) + literals[i + 1]!;
      return text;
    };
  }

  /**
   * The non-empty expansions of some templates. `all_` repeats one: by rows within a table, and as
   * a product across.
   */
  list(templates: Template[], escaped?: (value: string) => string): PerTask<string[]> {
    const entries = templates.map(
      (template) => this.#repeated(template, escaped) ?? this.text(template, escaped),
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
   * How many paths a template with `all_` gives, over all tasks. Those that tasks share count once.
   * It stops counting past `limit`.
   */
  countOf(template: Template, limit: number): number {
    const { rowsByTable } = this.#listRows(template);
    const grouping = this.grouping(template.names);
    const counted = new Set<number | string>();
    let count = 0;
    for (let task = 0; rowsByTable.length > 0 && task < this.#taskIndex.size; task++) {
      if (!this.#taskIndex.has(task) || counted.has(grouping.groupOf(task))) continue;
      counted.add(grouping.groupOf(task));
      count += rowsByTable.reduce((product, rows) => product * rows(task).length, 1);
      if (count > limit || counted.size === grouping.count) break;
    }
    return count;
  }

  /**
   * For each path that a template gives, a variable's value in the rows that gave it. It is
   * undefined if those rows differ in it, or if the path does not come from the variable's table.
   */
  labels(template: Template, name: string): PerTask<(string | undefined)[]> | undefined {
    const { table, cells, view } = this.#lookUp(name);
    const own = template.names.filter((used) => this.#lookUp(used).table === table);
    if (own.length === 0) return undefined;
    const columns = own.map((used) => this.#lookUp(used).cells);
    const labelsByKey = this.#byGroup(view, (rows) => {
      const labels = new Map<string, string | undefined>();
      for (const row of rows) {
        const key = rowKey(columns, row);
        labels.set(key, labels.has(key) && labels.get(key) !== cells[row] ? undefined : cells[row]);
      }
      return labels;
    });
    const { tables, rowsByTable } = this.#listRows(template);
    return (task) => {
      const labels = labelsByKey(task);
      return combinations(rowsByTable, task).map((chosen) => {
        const row = chosen[tables.indexOf(table)] ?? firstRow(view.groups, view.at(task));
        return labels.get(rowKey(columns, row));
      });
    };
  }

  /** The tables of a template's `all_` lists, and in each the rows that give different paths. */
  #listRows({ names }: Template): { tables: Table[]; rowsByTable: PerTask<number[]>[] } {
    const lists = names.filter((name) => name.startsWith("all_")).map((n) => this.#lookUp(n));
    const tables = [...new Set(lists.map(({ table }) => table))];
    const rowsByTable = tables.map((table) => {
      const columns = lists.filter((list) => list.table === table).map(({ cells }) => cells);
      return this.#byGroup(this.#taskIndex.view(table), (rows) => {
        const distinct = new Map<string, number>();
        for (const row of rows)
          if (columns.every((cells) => cells[row] !== "")) distinct.set(rowKey(columns, row), row);
        return [...distinct.values()];
      });
    });
    return { tables, rowsByTable };
  }

  #repeated(
    template: Template,
    escaped?: (value: string) => string,
  ): PerTask<string[]> | undefined {
    const { tables, rowsByTable } = this.#listRows(template);
    if (tables.length === 0) return undefined;
    const found = new Map(template.names.map((name) => [name, this.#lookUp(name)]));
    return (task) => {
      const choices = combinations(rowsByTable, task);
      return choices.map((chosen) =>
        fill(template, (name) => {
          const { table, cells, view } = found.get(name)!;
          const row = name.startsWith("all_")
            ? chosen[tables.indexOf(table)]!
            : firstRow(view.groups, view.at(task));
          return escaped ? escaped(cells[row]!) : cells[row]!;
        }),
      );
    };
  }

  #byGroup<T>(view: RowGroups, make: (rows: Int32Array, shared: boolean) => T): PerTask<T> {
    if (view.groups.count * 2 > this.#taskIndex.size)
      return (task) => make(rowsOf(view.groups, view.at(task)), false);
    const made = new Map<number, T>();
    return (task) => {
      const group = view.at(task);
      if (!made.has(group)) made.set(group, make(rowsOf(view.groups, group), true));
      return made.get(group)!;
    };
  }

  #lookUp(name: string): { table: Table; cells: string[]; view: RowGroups } {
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

// The text of `$FLOW_ROWS`: a task's rows, with every column of their tables.

export interface TaskRows {
  text: PerTask<string>;
  /** Tasks of one group have the same text. */
  grouping: Grouping;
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
      for (const row of rowsOf(view.groups, view.at(task))) {
        const cells = columns.map((column) => column[row]!);
        if (cells.some((cell) => cell !== "")) distinct.add(cells.map(escapeCell).join("\t"));
      }
      return [...distinct];
    };
    let maxRows = 0;
    const { start, count } = view.groups;
    for (let g = 0; g < count; g++) maxRows = Math.max(maxRows, start[g + 1]! - start[g]!);
    return { names, lines, maxRows, count, groupOf: (task: number) => view.at(task) };
  });
  const header = parts.flatMap(({ names }) => names).join("\t");
  const grouping = jointGrouping(parts);
  const text = memoizeByGroup(grouping, taskIndex.size, (task) => {
    if (parts.length === 0) return "";
    const lines = parts
      .map((part) => part.lines(task))
      .reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => `${head}\t${tail}`)));
    return `${[header, ...lines].join("\n")}\n`;
  });
  const maxRows = parts.reduce((product, part) => product * part.maxRows, 1);
  return { text, grouping, maxRows };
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
