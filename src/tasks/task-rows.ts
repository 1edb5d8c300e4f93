// The text of `$FLOW_ROWS`: a task's rows, with every column of their tables.
import type { Job } from "../pipeline/model.js";
import { type VarReference, withoutAllPrefix } from "../pipeline/references.js";
import { type Grouping, jointGrouping, memoizeByGroup } from "./grouping.js";
import type { PerTask } from "./scope.js";
import { rowsOf, type Table } from "./table.js";
import type { JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";
import type { Variables } from "./variables.js";

export interface TaskRows {
  text: PerTask<string>;
  /** Tasks of one group have the same text. */
  grouping: Grouping;
  /** The number of tables that the rows come from. */
  tables: number;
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
  return { text, grouping, tables: parts.length, maxRows };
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
