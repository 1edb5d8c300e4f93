// Finds a table's header, where the pipeline says or else among titles and comments, and turns its
// cells into the names of variables.
import type { SheetLayout } from "../../pipeline/model.js";
import { groupBy } from "../../system/collections.js";
import { type Grid, type Rows, sheetError, usedWidth } from "./grid.js";

/** How many rows at the top are looked at. */
const TOP = 50;

export interface Header {
  cells: string[];
  /** With `header: false` there is no line, and the cells are empty. */
  line?: number;
  /** The index of the first row below the header. */
  next: number;
  /** Whether flow chose the line, rather than the pipeline. */
  isGuess?: boolean;
}

/** The grid has been cut to `layout.range` already. Throws InputError. */
export function findHeader(grid: Grid, file: string, layout: SheetLayout): Header {
  if (typeof layout.header === "number") return headerOnLine(grid, file, layout.header);
  const { rows, lines } = grid;
  if (rows.length === 0 && layout.header === false) return { cells: [], next: 0 };
  if (rows.length === 0 && layout.range !== undefined)
    throw sheetError(file, undefined, `has no cells in the range ${layout.range}`);
  if (rows.length === 0)
    throw sheetError(
      file,
      undefined,
      "is empty",
      "a sheet starts with a line that names its columns",
    );
  if (layout.header === false) return { cells: rows[0]!.map(() => ""), next: 0 };
  const top = { rows: rows.slice(0, TOP), lines: lines.slice(0, TOP) };
  const index = layout.range === undefined ? afterTitle(top) : 0;
  const header = { cells: rows[index]!, line: lines[index]!, next: index + 1 };
  return { ...((index === 0 && commentedHeader(grid)) || header), isGuess: true };
}

function headerOnLine(grid: Grid, file: string, line: number): Header {
  const cells = [grid, grid.comments]
    .map(({ rows, lines }) => rows[lines.indexOf(line)])
    .find(Boolean);
  const below = grid.lines.findIndex((other) => other > line);
  if (cells) return { cells, line, next: below < 0 ? grid.rows.length : below };
  const nearest = below < 0 ? "" : `; the next row with cells is ${grid.lines[below]}`;
  const hint = `header counts every line from the top of the file, blank ones too${nearest}`;
  throw sheetError(file, undefined, `has no cells in row ${line}, which header names`, hint);
}

/** The first rows and then the first comments, any of which might have been meant as the header. */
export function topRows({ rows, lines, comments }: Grid): Rows {
  return {
    rows: [...rows.slice(0, TOP), ...comments.rows.slice(0, TOP)],
    lines: [...lines.slice(0, TOP), ...comments.lines.slice(0, TOP)],
  };
}

/** Finds a comment with a name for each cell of the first row, like QIIME's `#SampleID,Barcode`. */
function commentedHeader({ rows, lines, comments, delimiter }: Grid): Header | undefined {
  const first = rows[0]!;
  const below = new Set(first.map(variableName));
  for (const [index, cells] of comments.rows.slice(0, TOP).entries()) {
    const line = comments.lines[index]!;
    const names = cells.slice(0, usedWidth(cells));
    if (
      line > lines[0]! ||
      names.length < 2 ||
      names.length < usedWidth(first) ||
      names.length > first.length
    )
      continue;
    const hasSpaces = delimiter === "whitespace" || /\s/.test(names.join("").replace(/^#\s*/, ""));
    const isProse = /^#\s/.test(names[0]!) && hasSpaces;
    // A comment that shares a name with the row below describes the header, or is an old one.
    if (
      !isProse &&
      names.every(isName) &&
      !names.some((name) => name !== "#" && below.has(variableName(name)))
    ) {
      return { cells, line, next: 0 };
    }
  }
  return undefined;
}

/**
 * The index of the header. Rows are a title when they are narrower than a row of names which the
 * rows below it fit. A title of several cells might be a header that lacks a name, so it counts as
 * a title only if it does not read as names, or if a blank line follows it.
 */
function afterTitle({ rows, lines }: Rows): number {
  const first = rows[0]!;
  const followsBlank = (index: number): boolean => lines[index]! > lines[index - 1]! + 1;
  const isTitle = !first.every((cell) => cell === "" || isName(cell)) || isSentence(first[0]!);
  let widest = 0;
  let allSingleCells = true;
  for (let index = 1; index < rows.length - 1; index++) {
    const [above, row, below] = [rows[index - 1]!, rows[index]!, rows.slice(index + 1)];
    widest = Math.max(widest, usedWidth(above));
    allSingleCells &&= filled(above) === 1;
    if (
      usedWidth(row) <= widest ||
      filled(row) < 2 ||
      !(allSingleCells || isTitle || followsBlank(index))
    )
      continue;
    const fitting = below.filter(({ length }) => length >= usedWidth(row)).length;
    if (fitting * 2 >= below.length && row.every((cell) => cell === "" || isName(cell)))
      return index;
  }
  // Above a single column, only a blank line sets a title apart.
  if (!rows.every((row) => usedWidth(row) === 1) || !(isTitle || /\s/.test(first[0]!))) return 0;
  const index = rows.findIndex((_, index) => index > 0 && followsBlank(index));
  const isHeader =
    index > 0 && index < rows.length - 1 && !followsBlank(index + 1) && isName(rows[index]![0]!);
  return isHeader && rows.slice(0, index).every(([cell]) => /\s/.test(cell!)) ? index : 0;
}

function filled(row: string[]): number {
  return row.filter((cell) => cell !== "").length;
}

function isName(cell: string): boolean {
  return cell === "#" || (/\p{L}/u.test(cell) && !cell.endsWith(":"));
}

function isSentence(cell: string): boolean {
  return cell.split(/\s+/, 4).length > 3;
}

export interface ColumnNames {
  columns: string[];
  /** For each name that several cells of the header give: the names of those columns. */
  repeated: Map<string, string[]>;
}

/** `Sample ID` is `sample_id`, and `Größe (µl)` is `grosse_ul`. The result may be empty. */
export function variableName(cell: string): string {
  const lower = cell.toLowerCase().replaceAll("ß", "ss").replace(/[µμ]/g, "u");
  const unaccented = lower.normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented
    .replace(/[^a-z0-9_]+/g, " ")
    .trim()
    .replace(/ /g, "_")
    .replace(/^_+/, "");
}

/** Columns that would share a name are numbered, and none of them keeps the name itself. */
export function nameColumns(cells: string[]): ColumnNames {
  const columns = cells.map((cell, index) => {
    const name = variableName(cell);
    return /^(?!all_)[a-z]/.test(name) ? name : `column_${name || index + 1}`;
  });
  const taken = new Set(columns);
  const repeated = new Map<string, string[]>();
  for (const [name, indexes] of groupBy([...columns.keys()], (index) => columns[index]!)) {
    if (indexes.length === 1) continue;
    // A name that starts with "all_" would be taken for an array.
    let prefix = name === "all" ? "column_all_" : `${name}_`;
    while (indexes.some((_, nth) => taken.has(`${prefix}${nth + 1}`))) prefix += "_";
    const names = indexes.map((_, nth) => `${prefix}${nth + 1}`);
    for (const [nth, numbered] of names.entries()) {
      columns[indexes[nth]!] = numbered;
      taken.add(numbered);
    }
    repeated.set(name, names);
  }
  return { columns, repeated };
}
