import type { Template } from "../pipeline/model.js";
import { withoutAllPrefix } from "../pipeline/references.js";
import { type Grouping, jointGrouping } from "./grouping.js";
import { fill } from "./sources.js";
import { firstRow, rowKey, rowsOf, type Table } from "./table.js";
import type { RowGroups, TaskIndex } from "./task-index.js";

export type PerTask<T> = (task: number) => T;

/** The values of the variables in each of a job's tasks. */
export class Scope {
  readonly #taskIndex: TaskIndex;
  readonly #tables: ReadonlyMap<string, Table>;

  constructor(taskIndex: TaskIndex, tables: ReadonlyMap<string, Table>) {
    this.#taskIndex = taskIndex;
    this.#tables = tables;
  }

  /** Whether a variable, or its `all_` list, is the same in every task. */
  isConstant(name: string): boolean {
    return this.#lookUp(name).view.groups.count === 1;
  }

  /** Whether the variable has been read, and no task has several values of it. */
  hasOneValue(name: string): boolean {
    return this.#tables.has(name) && !this.conflict(name);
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

  /** A task in which the variable has several values, and two of its rows that differ. */
  conflict(name: string): { task: number; rows: [string, string] } | undefined {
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
      if (other !== undefined) return { task, rows: [show(rows[0]!), show(other)] };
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

  #repeated(
    template: Template,
    escaped?: (value: string) => string,
  ): PerTask<string[]> | undefined {
    const lists = [...new Set(template.names.filter((name) => name.startsWith("all_")))];
    if (lists.length === 0) return undefined;
    const tables = [...new Set(lists.map((name) => this.#lookUp(name).table))];
    const rowsByTable = tables.map((table) => {
      const columns = lists
        .map((name) => this.#lookUp(name))
        .filter((found) => found.table === table)
        .map(({ cells }) => cells);
      return this.#byGroup(this.#taskIndex.view(table), (rows) => {
        const distinct = new Map<string, number>();
        for (const row of rows)
          if (columns.every((cells) => cells[row] !== "")) distinct.set(rowKey(columns, row), row);
        return [...distinct.values()];
      });
    });
    const found = new Map(template.names.map((name) => [name, this.#lookUp(name)]));
    return (task) => {
      const choices = rowsByTable.reduce<number[][]>(
        (heads, rows) => heads.flatMap((head) => rows(task).map((row) => [...head, row])),
        [[]],
      );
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
