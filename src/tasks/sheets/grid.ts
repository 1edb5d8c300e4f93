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
}

/** Sheets and `lines` files larger than this are refused unread. */
export const LIMIT_MB = 256;
const MAX_ROWS = 5_000_000;
const MAX_CELLS = 30_000_000;

export function emptyGrid(): Grid {
  return { rows: [], lines: [], comments: { rows: [], lines: [] } };
}

export function addRow(to: Rows, cells: string[], line: number): void {
  if (extent(cells) === 0) return;
  to.rows.push(cells);
  to.lines.push(line);
}

/** A spreadsheet's failed formula, such as `#N/A`, starts a row of data. */
export function isComment(start: string): boolean {
  return start.startsWith("#") && !/^#(N\/A|NAME\?|(DIV\/0|NULL|NUM|REF|VALUE|SPILL)!)/.test(start);
}

/** How many cells a row has, not counting empty ones at its end. */
export function extent(row: readonly string[]): number {
  let length = row.length;
  while (length > 0 && row[length - 1] === "") length--;
  return length;
}

/** Throws if a table is past the limits. */
export function requireRoom(file: string, rows: number, cells: number): void {
  // One row more for the header.
  const [most, unit] =
    rows > MAX_ROWS + 1 ? [MAX_ROWS, "rows"] : cells > MAX_CELLS ? [MAX_CELLS, "cells"] : [];
  if (most)
    throw refusal(
      file,
      undefined,
      `has more than the limit of ${most.toLocaleString("en")} ${unit}`,
    );
}

/** Counts no further than the limits need. */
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

export function refusal(
  file: string,
  line: number | undefined,
  message: string,
  hint?: string,
): InputError {
  return new InputError([problemOnLine(file, line, message, hint)]);
}
