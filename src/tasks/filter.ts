import { rowsOf, type Table } from "./table.js";
import type { TaskIndex } from "./task-index.js";

/** One entry of `only` or `except`: it holds where each variable has one of its values. */
export interface Rule {
  keep: boolean;
  tests: { table: Table; name: string; values: Set<string> }[];
}

/**
 * Applies `only` and `except`. A rule may span tables, so a row is kept if it is part of some combination of the task's
 * rows that is kept. Rows that meet the same rules are judged together, as one kind.
 */
export function applyRules(taskIndex: TaskIndex, rules: Rule[]): void {
  const tables = [...new Set(rules.flatMap((rule) => rule.tests.map((test) => test.table)))];
  const tableFilters = tables.map((table) => new TableFilter(taskIndex, table, rules));
  const verdicts = new Map<string, string[][]>();
  for (let task = 0; task < taskIndex.size; task++) {
    const kinds = tableFilters.map((tableFilter) => tableFilter.kindsIn(task));
    const key = kinds.map(({ id }) => id).join();
    let kept = verdicts.get(key);
    if (!kept) {
      kept = keptKinds(
        kinds.map(({ list }) => list),
        rules,
      );
      verdicts.set(key, kept);
    }
    if (kept[0]!.length === 0) taskIndex.exclude(task);
    for (const [s, tableFilter] of tableFilters.entries()) tableFilter.narrow(task, kept[s]!);
  }
  for (const tableFilter of tableFilters) tableFilter.finish();
}

function keptKinds(kinds: string[][], rules: Rule[]): string[][] {
  const kept = kinds.map(() => new Set<string>());
  const combinations = kinds.reduce<string[][]>(
    (heads, list) => heads.flatMap((head) => list.map((kind) => [...head, kind])),
    [[]],
  );
  for (const combination of combinations) {
    const met = rules.filter((_, r) => combination.every((kind) => kind[r] === "1"));
    if (met.some((rule) => !rule.keep) || (met.length === 0 && rules.some((rule) => rule.keep)))
      continue;
    for (const [s, kind] of combination.entries()) kept[s]!.add(kind);
  }
  return kept.map((set) => [...set]);
}

/** One table's part in the rules. A row's kind has a digit for each rule: 1 where this table's tests pass. */
class TableFilter {
  readonly #taskIndex: TaskIndex;
  readonly #table: Table;
  readonly #view: ReturnType<TaskIndex["view"]>;
  readonly #kindOf: string[];
  readonly #kindsOfGroup: { id: number; list: string[] }[] = [];
  readonly #filteredRows = new Map<string, number>();
  readonly #start = [0];
  readonly #rows: number[] = [];
  readonly #groupOfTask: Int32Array;

  constructor(taskIndex: TaskIndex, table: Table, rules: Rule[]) {
    this.#taskIndex = taskIndex;
    this.#table = table;
    this.#view = taskIndex.view(table);
    this.#groupOfTask = new Int32Array(taskIndex.size);
    const tests = rules.map((rule) => rule.tests.filter((test) => test.table === table));
    this.#kindOf = Array.from({ length: table.size }, (_, row) =>
      tests
        .map((own) => Number(own.every(({ name, values }) => values.has(table.column(name)[row]!))))
        .join(""),
    );
    const known = new Map<string, { id: number; list: string[] }>();
    for (let group = 0; group < this.#view.groups.count; group++) {
      const list = [
        ...new Set(Array.from(rowsOf(this.#view.groups, group), (row) => this.#kindOf[row]!)),
      ];
      if (!known.has(list.join())) known.set(list.join(), { id: known.size, list });
      this.#kindsOfGroup.push(known.get(list.join())!);
    }
  }

  kindsIn(task: number): { id: number; list: string[] } {
    return this.#kindsOfGroup[this.#view.at(task)]!;
  }

  /** A task that is left out keeps all its rows. */
  narrow(task: number, kinds: string[]): void {
    const group = this.#view.at(task);
    const key = `${group} ${kinds}`;
    if (!this.#filteredRows.has(key)) {
      this.#filteredRows.set(key, this.#filteredRows.size);
      for (const row of rowsOf(this.#view.groups, group)) {
        if (kinds.length === 0 || kinds.includes(this.#kindOf[row]!)) this.#rows.push(row);
      }
      this.#start.push(this.#rows.length);
    }
    this.#groupOfTask[task] = this.#filteredRows.get(key)!;
  }

  finish(): void {
    const groups = {
      count: this.#filteredRows.size,
      start: Int32Array.from(this.#start),
      rows: Int32Array.from(this.#rows),
    };
    const groupOfTask = this.#groupOfTask;
    this.#taskIndex.filteredRows.set(this.#table, { groups, at: (task) => groupOfTask[task]! });
  }
}
