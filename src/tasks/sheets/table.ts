// Finds the table in a grid: its section, its header and its rows.
import { InputError, type Problem } from "../../system/errors.js";
import { extent, type Grid, problemOnLine, refusal } from "./grid.js";

export interface Sheet extends Grid {
  /** Variable names. Every row has a cell for each. */
  columns: string[];
}

export function findTable(grid: Grid, file: string, _section?: string): Sheet {
  const kept = grid.rows.flatMap((row, i) => (extent(row) > 0 && !row[0]!.startsWith("#") ? [i] : []));
  if (kept.length === 0) throw refusal(file, undefined, "is empty");
  const header = grid.rows[kept.shift()!]!;
  const columns = header.slice(0, extent(header)).map((cell) => cell.toLowerCase().replace(/[^a-z0-9]+/g, "_"));
  const problems: Problem[] = [];
  for (const i of kept) {
    const row = grid.rows[i]!;
    if (row.length < columns.length || extent(row) > columns.length) {
      problems.push(problemOnLine(file, grid.lines[i], `${row.length} cells, but the header has ${columns.length}`));
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return {
    columns,
    rows: kept.map((i) => grid.rows[i]!.slice(0, columns.length)),
    lines: kept.map((i) => grid.lines[i]!),
  };
}
