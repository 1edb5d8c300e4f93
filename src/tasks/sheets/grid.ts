// A file's cells before a header is found: their limits, their comments, and the ways to take a
// part of them, which are a range and a section.
import { didYouMean, quoted } from "../../pipeline/diagnostics.js";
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

/**
 * What a spreadsheet shows for a formula that failed. Most languages write it in capitals that end
 * in ! or ?, as in #REF!, #WERT! and #¿NOMBRE?. The rest are #N/A, its translations and a few more.
 */
const FAILED_FORMULA =
  /^(#[¡¿]?\p{Lu}[\p{Lu}/0._]{1,20}[!?]|#\p{Lu}\/\p{Lu}|#(NV|YOK|HIÁNYZIK|GETTING_DATA)|Err:5\d\d)(?=$|[,;\t|])/u;

export function isFailedFormula(cell: string): boolean {
  return (
    (cell.startsWith("#") || cell.startsWith("Err:")) && FAILED_FORMULA.exec(cell)?.[0] === cell
  );
}

/** Whether a line, or its first cell, starts a comment. A failed formula starts a row of data. */
export function isComment(start: string): boolean {
  return start.startsWith("#") && !FAILED_FORMULA.test(start);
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

/** The cells of a grid that lie in a range, or in the header above it. Rows keep their line numbers. */
export function crop(grid: Grid, range: CellRange, header?: number | false): Grid {
  const cropped: Grid = { ...grid, ...emptyGrid() };
  const inRange = ({ rows, lines }: Rows, isComment: boolean) =>
    lines
      .map((line, index) => ({ line, cells: rows[index]!, isComment }))
      .filter(({ line }) => line === header || (line >= range.top && line <= range.bottom));
  // In a worksheet, a "#" in a cell to the left of the range does not make its row a comment.
  const keepsComments = grid.delimiter !== undefined || range.left === 0;
  const all = [...inRange(grid, false), ...inRange(grid.comments, keepsComments)];
  for (const { line, cells, isComment } of all.sort((a, b) => a.line - b.line)) {
    const kept = cells.slice(range.left, range.right + 1);
    // How a comment starts tells whether it may be a row of data.
    if (isComment && line > (header || range.top)) kept[0] = cells[0]!;
    addRow(isComment ? cropped.comments : cropped, kept, line);
  }
  return cropped;
}

/**
 * An Illumina sample sheet is several tables, each below a line such as [Header] or [Data]. This
 * gives the section that is named, or else the one data section, or a file with none as it is.
 */
export function pickSection(grid: Grid, file: string, wanted: string | undefined): Grid {
  const starts = grid.rows.slice(0, 5).some(sectionName)
    ? grid.rows.flatMap((row, i) => (sectionName(row) ? i : []))
    : [];
  const names = starts.map((index) => sectionName(grid.rows[index]!)!);
  const data = names.filter((name) => /data$/i.test(name));
  // A cell such as [a] in a single column starts no section.
  if (starts[0] !== 0 && data.length === 0) {
    if (wanted === undefined) return grid;
    throw sheetError(
      file,
      undefined,
      `has no sections, so none named ${quoted(wanted)}`,
      "remove section:",
    );
  }
  const name = choose(
    file,
    "section",
    names,
    wanted?.replace(/^\[(.*)\]$/, "$1"),
    data.length > 0 ? data : names,
  );
  const at = names.indexOf(name);
  const again = names.findIndex(
    (other, index) => index > at && other.toLowerCase() === name.toLowerCase(),
  );
  if (again >= 0)
    throw sheetError(
      file,
      grid.lines[starts[again]!],
      `a second section named ${quoted(name)}`,
      "keep one",
    );
  const [from, to] = [starts[at]! + 1, starts[at + 1] ?? grid.rows.length];
  if (from === to) throw sheetError(file, grid.lines[from - 1], `section ${quoted(name)} is empty`);
  const { comments } = emptyGrid();
  for (const [index, line] of grid.comments.lines.entries()) {
    const isInside = line > grid.lines[from]! && line < (grid.lines[to] ?? Infinity);
    if (isInside) addRow(comments, grid.comments.rows[index]!, line);
  }
  return {
    ...grid,
    comments,
    rows: grid.rows.slice(from, to),
    lines: grid.lines.slice(from, to),
  };
}

function sectionName(row: string[]): string | undefined {
  return usedWidth(row) === 1 ? /^\[([\w -]+)\]$/.exec(row[0]!)?.[1] : undefined;
}

/** Gives the name that `section` matches in any case, or without that key the only `likely` one. */
export function choose(
  file: string,
  kind: "section" | "worksheet" | "list",
  names: string[],
  wanted: string | undefined,
  likely: string[],
): string {
  if (wanted === undefined) {
    if (new Set(likely).size === 1) return likely[0]!;
    const hint = "pick one with section: NAME beside the file";
    throw sheetError(
      file,
      undefined,
      `has several ${kind}s with data: ${likely.map(quoted).join(", ")}`,
      hint,
    );
  }
  const found = names.find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (found !== undefined) return found;
  const message = `has no ${kind} named ${quoted(wanted)}${didYouMean(wanted, names)}`;
  throw sheetError(file, undefined, message, `it has ${names.map(quoted).join(", ")}`);
}
