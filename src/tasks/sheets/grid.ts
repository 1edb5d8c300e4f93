import type { CellRange } from "../../pipeline/sheet-layout.js";
import { InputError, type Problem } from "../../system/errors.js";

/** Rows of cells. `lines[i]` is the line on which `rows[i]` starts. */
export interface Rows {
  rows: string[][];
  lines: number[];
}

/** A file's cells before a header is found, without its blank lines. */
export interface Grid extends Rows {
  /** The `#` lines, of which one may be the header. */
  comments: Rows;
  /** A worksheet has no delimiter. */
  delimiter?: string;
  excelTables?: ExcelTable[];
}

/** Cells that were given a name with Excel's "Format as Table". */
export interface ExcelTable {
  name: string;
  /** The header and the data, without any row of totals. */
  range: CellRange;
  hasHeader: boolean;
}

/** Sheets and `lines` files larger than this are refused unread. */
export const LIMIT_MB = 256;
const MAX_ROWS = 5_000_000;
const MAX_CELLS = 30_000_000;

export function emptyGrid(): Grid {
  return { rows: [], lines: [], comments: { rows: [], lines: [] } };
}

export function addRow(to: Rows, cells: string[], line: number): void {
  if (usedWidth(cells) === 0) return;
  to.rows.push(cells);
  to.lines.push(line);
}

/** A spreadsheet's failed formula, such as `#N/A`, starts a row of data. */
export function isComment(start: string): boolean {
  return start.startsWith("#") && !/^#(N\/A|NAME\?|(DIV\/0|NULL|NUM|REF|VALUE|SPILL)!)/.test(start);
}

/** How many cells a row has, not counting empty ones at its end. */
export function usedWidth(row: readonly string[]): number {
  let length = row.length;
  while (length > 0 && row[length - 1] === "") length--;
  return length;
}

/** Throws if a table is past the limits. */
export function checkSize(file: string, rows: number, cells: number): void {
  const tooMany = (limit: number, unit: string): InputError =>
    sheetError(file, undefined, `has more than the limit of ${limit.toLocaleString("en")} ${unit}`);
  // The header does not count as a row.
  if (rows > MAX_ROWS + 1) throw tooMany(MAX_ROWS, "rows");
  if (cells > MAX_CELLS) throw tooMany(MAX_CELLS, "cells");
}

/** How often a character occurs. The count stops just past the limit on cells. */
export function count(text: string, character: string): number {
  let found = 0;
  for (
    let at = text.indexOf(character);
    at >= 0 && found <= MAX_CELLS;
    at = text.indexOf(character, at + 1)
  )
    found++;
  return found;
}

export function problemOnLine(
  file: string,
  line: number | undefined,
  message: string,
  hint?: string,
): Problem {
  return { severity: "error", message, place: { file, line }, hint };
}

export function sheetError(
  file: string,
  line: number | undefined,
  message: string,
  hint?: string,
): InputError {
  return new InputError([problemOnLine(file, line, message, hint)]);
}
