// Evaluates a source once for each row of the table that it extends, and makes the new table.
import { JobGraph } from "../pipeline/job-graph.js";
import type { Pipeline, VarSource } from "../pipeline/model.js";
import { eachOf, templatesOf, withoutAllPrefix } from "../pipeline/references.js";
import type { Columns } from "./file-cache.js";
import { BadValue, refuseAbove } from "./sequences.js";
import { type Evaluation, evaluate, fill } from "./sources.js";
import { firstRow, product, rowsOf, Table } from "./table.js";

export interface RowContext extends Pick<Evaluation, "reader" | "producerResult" | "onRead"> {
  pipeline: Pipeline;
  tables: ReadonlyMap<string, Table>;
  salt: string;
}

export interface SourceRows {
  /** What the source gave, for each distinct combination of the variables that it uses. */
  results: Columns[];
  /** The variables that it gave. */
  names: string[];
  isEmpty: boolean;
  /** Makes the table that has those variables, and the columns of any table that they extend. */
  table(): Table;
}

/** `parentVars` are the lists and columns that the source uses. Throws BadValue or InputError. */
export async function evaluateRows(
  source: VarSource,
  parentVars: string[],
  context: RowContext,
): Promise<SourceRows> {
  const { tables } = context;
  const base = productOf(parentVars.map((name) => tables.get(name)!));
  const identity = source.kind === "random" ? seedColumns(context.pipeline, source, base) : [];
  const identityColumns = identity.filter((name) => base.columns.has(name));
  const groups = base.partition([...new Set([...parentVars, ...identityColumns])]);
  const isCell = (name: string): boolean => parentVars.includes(name);
  const results: Columns[] = [];
  let rows = 0;
  for (let group = 0; group < groups.count; group++) {
    const row = firstRow(groups, group);
    const lookUp = (name: string): string => {
      const column = withoutAllPrefix(name);
      const table = base.columns.has(column) ? base : tables.get(column)!;
      const cells = table.column(column);
      if (name === column) return cells[table === base ? row : 0]!;
      // In `vars`, `all_NAME` stands for the number of NAME's values.
      const values = table === base ? Array.from(rowsOf(groups, group), (r) => cells[r]) : cells;
      return String(new Set(values.filter(Boolean)).size);
    };
    const origin = `${context.salt}\0${source.name}\0${identity.map(lookUp).join("\0")}`;
    try {
      results.push(await evaluate(source, { ...context, lookUp, isCell, origin }));
    } catch (error) {
      if (!(error instanceof BadValue) || parentVars.length === 0) throw error;
      const where = parentVars.map((name) => `${name}=${lookUp(name)}`).join(", ");
      throw new BadValue(`${error.message} (for ${where})`);
    }
    rows += Math.max(1, height(results[group]!)) * rowsOf(groups, group).length;
    refuseAbove(rows, "rows or more");
  }

  const names = [...new Set(results.flatMap((columns) => columns.map(([name]) => name)))];
  function table(): Table {
    if (parentVars.length > 0) return extend(base, groups.groupOf, results, names);
    const own = newTable(results[0]!, source.kind === "value");
    own.distinct = source.kind === "range";
    return own;
  }
  return { results, names, isEmpty: results.every((columns) => height(columns) === 0), table };
}

function productOf(given: Table[]): Table {
  const tables = [...new Set(given)];
  const rows = tables.reduce((count, table) => count * table.size, 1);
  refuseAbove(rows, "rows");
  return tables.length === 0 ? new Table(1, new Map()) : tables.reduce(product);
}

/**
 * The variables that a row's seeds follow from. They are the source's own `each`, or else those in
 * its tasks' ids, so that the row keeps its seeds when the sheet is sorted or edited.
 */
function seedColumns({ jobs, files }: Pipeline, source: VarSource, base: Table): string[] {
  const own = eachOf(source);
  if (own) return own.map(({ name }) => name).sort();
  // Included jobs come first in the list, but moving a job to an include must not change seeds.
  const hasIncludes = files?.some(({ kind }) => kind === "include");
  const each = (hasIncludes ? new JobGraph(jobs).order : jobs)
    .map((job) => job.each.map(({ name }) => name))
    .find((names) => names.includes(source.name));
  const names = each?.filter((name) => base.columns.has(name)).sort() ?? [];
  return names.length > 0 ? names : [...base.columns.keys()].slice(0, 1);
}

function height(columns: Columns): number {
  return columns[0]?.[1].length ?? 0;
}

/** The end of the message for a source that has no values. */
export function describeEmpty(source: VarSource): string {
  if (source.kind !== "glob" && source.kind !== "sheet" && source.kind !== "lines")
    return "is empty";
  const path = fill(templatesOf(source)[0]!, (name) => `\${${name}}`);
  const cause = source.kind === "glob" ? `nothing matches ${path}` : `${path} has no rows`;
  return `is empty: ${cause}. If a job makes it, add "after: JOB"`;
}

/**
 * An empty source keeps one row of empty cells, so that what needs its tasks waits for what they
 * would have waited for.
 */
function newTable(columns: Columns, scalar: boolean): Table {
  if (height(columns) > 0) return new Table(height(columns), new Map(columns), scalar);
  return new Table(1, new Map(columns.map(([name]) => [name, [""]])));
}

function extend(base: Table, groupOf: Int32Array, results: Columns[], names: string[]): Table {
  const from: number[] = [];
  const added: Columns = names.map((name) => [name, []]);
  for (let row = 0; row < base.size; row++) {
    const columns = results[groupOf[row]!]!;
    const count = Math.max(1, height(columns));
    for (let i = 0; i < count; i++) from.push(row);
    for (const [name, cells] of added) {
      const values = columns.find(([column]) => column === name)?.[1];
      for (let i = 0; i < count; i++) cells.push(values?.[i] ?? "");
    }
  }
  return new Table(from.length, new Map([...base.pick(from), ...added]));
}
