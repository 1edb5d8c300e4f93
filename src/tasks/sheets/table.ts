// Makes a table of a grid: names its columns, and refuses the rows that do not fit or are no data.

import { quoted } from "../../pipeline/diagnostics.js";
import type { SheetLayout } from "../../pipeline/model.js";
import { columnLetters } from "../../pipeline/sheet-layout.js";
import { InputError, type Problem } from "../../system/errors.js";
import {
  type Grid,
  isFailedFormula,
  problemOnLine,
  type Rows,
  sheetError,
  usedWidth,
} from "./grid.js";
import { type ColumnNames, findHeader, type Header, nameColumns, topRows } from "./header.js";
import { headerHint, type Reading } from "./origin.js";

const MAX_SHOWN = 20;

/** Every row has a cell for each of the columns. */
export interface Sheet extends Rows, ColumnNames {
  /** For each column, its name as the file writes it. */
  written: string[];
  reading: Reading;
}

/** Takes the rows out of the grid. Throws InputError with each row that is refused. */
export function findTable(grid: Grid, file: string, layout: SheetLayout): Sheet {
  const header = findHeader(grid, file, layout);
  const { rows, lines, delimiter, excelTables } = grid;
  const reading: Reading = { header, top: topRows(grid), delimiter, excelTables };
  rows.splice(0, header.next);
  lines.splice(0, header.next);

  let names = header.cells;
  if (header.line !== undefined) {
    names = names.slice(0, usedWidth(names));
    checkHeader(names, file, reading, layout);
    if (hasRowNames(grid, file, header, layout)) names = ["", ...names];
  }
  const problems = checkRows(grid, file, names, reading);
  if (problems.length === 0) problems.push(...unitsAndTotals(grid, file));
  problems.push(...rowsTakenForComments(grid, file, header, names.length));
  if (layout.range === undefined) {
    problems.push(
      ...helpRows(grid, file, header, names.length),
      ...rowsBelowExcelTable(grid, file, header),
    );
  }
  if (problems.length > 0) throw new InputError(problems);
  const sheet = { ...nameColumns(names), written: names, rows, lines, reading };
  return header.line === undefined ? sheet : withoutEmptyColumns(sheet, names);
}

export interface FailedFormulas {
  /** For each column that has any: each such text, and the first line that holds it. */
  failedFormulas: Map<string, Map<string, number>>;
}

export function findFailedFormulas({ rows, lines, columns }: Sheet): FailedFormulas {
  const failedFormulas: FailedFormulas["failedFormulas"] = new Map();
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index]!;
    for (let column = 0; column < row.length; column++) {
      if (!isFailedFormula(row[column]!)) continue;
      const found = failedFormulas.get(columns[column]!) ?? new Map<string, number>();
      if (!found.has(row[column]!)) found.set(row[column]!, lines[index]!);
      failedFormulas.set(columns[column]!, found);
    }
  }
  return { failedFormulas };
}

function checkHeader(names: string[], file: string, reading: Reading, layout: SheetLayout): void {
  const { line } = reading.header;
  if (layout.header === undefined && !names.some((cell) => /\p{L}/u.test(cell))) {
    const hint = headerHint(file, reading, "column_1");
    throw sheetError(file, line, "this row is data, not a header", hint);
  }
  if (layout.delimiter === undefined && names.length === 1 && names[0]!.includes("|"))
    throw sheetError(
      file,
      line,
      'cells are separated by "|"',
      'add delimiter: "|" beside the file',
    );
}

/**
 * R's write.table puts a name before each row, and none above them. A header that lacks its last
 * name looks the same, as do decimal commas. So unless the rows are numbered from 1, the pipeline
 * must confirm the header with the `header` key.
 */
function hasRowNames(grid: Grid, file: string, header: Header, layout: SheetLayout): boolean {
  const { rows, delimiter } = grid;
  const width = usedWidth(header.cells);
  const isOneWider =
    header.cells.length === width &&
    rows.every((row) => row.length === width + 1) &&
    rows.some((row) => row[width] !== "");
  if (!isOneWider || new Set(rows.map(([name]) => name)).size < rows.length) return false;
  if (layout.header !== undefined) return true;
  if (delimiter !== "," && rows.every(([name], index) => name === String(index + 1))) return true;
  const shown = header.cells.slice(0, 8).map(quoted).join(", ");
  throw sheetError(
    file,
    header.line,
    `every row has ${width + 1} cells, but this header has ${width}: ${shown}`,
    `if each row starts with its name, as R writes it, add header: ${header.line} ` +
      "beside the file: the names are then column_1\n" +
      "otherwise name the last column, or set delimiter or range",
  );
}

/** Also cuts the padding off each row. */
function checkRows(
  { rows, lines }: Rows,
  file: string,
  names: string[],
  reading: Reading,
): Problem[] {
  const { header } = reading;
  const width = names.length;
  const problems: Problem[] = [];
  let bad = 0;
  let firstRagged: Problem | undefined;
  const columns = [...names.keys()];
  const findEarlier = repeatFinder(rows, columns);
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index]!;
    if (row.length < width || usedWidth(row) > width) {
      if (bad++ >= MAX_SHOWN) continue;
      const expected =
        header.line === undefined ? `line ${lines[0]}` : `the header on line ${header.line}`;
      problems.push(raggedRow(file, lines[index]!, row, names, expected));
      firstRagged ??= problems.at(-1);
      continue;
    }
    if (row.length > width) row.length = width;
    const earlier = findEarlier(index);
    const isHeader = width > 1 && isSame(row, names, columns);
    if ((earlier >= 0 || isHeader) && bad++ < MAX_SHOWN) {
      const original = isHeader ? `the header on line ${header.line}` : `line ${lines[earlier]}`;
      const hint = isHeader ? "remove it" : "remove it, or add a column that tells the two apart";
      problems.push(problemOnLine(file, lines[index], `this row repeats ${original}`, hint));
    }
  }
  if (firstRagged) firstRagged.hint += `\n${headerHint(file, reading)}`;
  if (bad > MAX_SHOWN)
    problems.push(problemOnLine(file, undefined, `has ${bad - MAX_SHOWN} more such rows`));
  return problems;
}

function raggedRow(
  file: string,
  line: number,
  row: string[],
  names: string[],
  expected: string,
): Problem {
  const isShort = row.length < names.length;
  const cells = isShort ? row.length : usedWidth(row);
  const unit = cells === 1 ? "cell" : "cells";
  const message = `this row has ${cells} ${unit}, but ${expected} has ${names.length}`;
  const hint = isShort
    ? `it ends before ${quoted(names[cells] || `column_${cells + 1}`)}; ` +
      'an empty cell needs its delimiter, and a note needs "# " before it'
    : `${quoted(row[cells - 1]!)} has no column; ` +
      "name the column, or put a cell that holds the delimiter in quotes";
  return problemOnLine(file, line, message, hint);
}

/** A row of units below the header, or of totals at the end, would otherwise become a task. */
function unitsAndTotals({ rows, lines }: Rows, file: string): Problem[] {
  if (rows.length < 2) return [];
  const [first, last] = [rows[0]!, rows.at(-1)!];
  const isUnits = first[0] === "" && first.every((cell) => /^(-*|\(.*\)|\[.*\])$/.test(cell));
  const isTotals =
    /^(grand )?totals?:?$/i.test(last[0]!) &&
    last.slice(1).every((cell) => /^[-\d.,%\s]*$/.test(cell)) &&
    last.some((cell, column) => cell === "" && rows.at(-2)![column] !== "");
  const problems: Problem[] = [];
  const otherwise = "if it is data, move it among the other rows";
  if (isUnits) {
    const hint = `remove it or put "# " before it; ${otherwise}`;
    problems.push(problemOnLine(file, lines[0], "this row looks like units, not data", hint));
  }
  if (isTotals) {
    const hint = `remove it, put "# " before it, or end the table above it with range; ${otherwise}`;
    problems.push(problemOnLine(file, lines.at(-1), "this row looks like totals, not data", hint));
  }
  return problems;
}

/** `#2,B` may be a row whose label starts with #, or a row that was switched off. */
function rowsTakenForComments(grid: Grid, file: string, header: Header, width: number): Problem[] {
  const { comments, delimiter, lines } = grid;
  const problems: Problem[] = [];
  for (const [index, cells] of comments.rows.entries()) {
    const [line, first] = [comments.lines[index]!, cells[0]!];
    // QIIME gives the columns' types in such a row.
    if (!/^#[^\s#]/.test(first) || /^#q2:types$/i.test(first)) continue;
    const isFull =
      width === 1
        ? usedWidth(cells) === 1 && !/\s/.test(first) && /[\p{L}\p{N}]/u.test(first)
        : cells.length >= width && usedWidth(cells) > 1 && usedWidth(cells) <= width;
    // Above the rows of a file with no header, such as BED, a comment often names the columns.
    const isAmongRows =
      header.line === undefined ? line > (lines[0] ?? 0) || /^#\d/.test(first) : line > header.line;
    if (!isFull || !isAmongRows) continue;
    const ifData =
      delimiter === undefined ? "put another column first" : `write ${quoted(first)}, in quotes`;
    const hint = `to leave it out, put a space after the #; if it is data, ${ifData}`;
    const message = `this row starts with ${quoted(first)}, and may be data or a comment`;
    if (problems.push(problemOnLine(file, line, message, hint)) === MAX_SHOWN) break;
  }
  return problems;
}

const HELP_LABEL =
  /^[([]?(required|optional|mandatory|recommended)([)\]]|[.:;,] )|^(e\.g\.|example:) /i;

/** A form for submitting samples often explains each column in a row below the header. */
function helpRows({ rows, lines }: Rows, file: string, header: Header, width: number): Problem[] {
  const wordsIn = (cell: string): number => cell.split(/\s+/, 5).length;
  const isHelp = (index: number): boolean => {
    const filled = rows[index]?.filter((cell) => cell !== "") ?? [];
    const labelled = filled.filter((cell) => HELP_LABEL.test(cell)).length;
    if (labelled * 2 > filled.length) return true;
    if (filled.length > 1 && filled.every((cell) => HELP_LABEL.test(`${cell})`))) return true;
    // Sentences alone prove nothing, unless the rows below have single words in their place.
    const below = rows.slice(index + 1, index + 101);
    const explains = (cell: string, column: number): boolean =>
      wordsIn(cell) > 3 &&
      below.length > 0 &&
      below.every((row) => wordsIn(row[column] ?? "") === 1);
    const explained = rows[index]?.filter(explains).length ?? 0;
    return explained >= 2 && explained * 2 > filled.length;
  };
  if (header.line === undefined || !isHelp(0)) return [];
  let count = 1;
  while (count < MAX_SHOWN && isHelp(count)) count++;
  const range = (top: number): string => `range: A${top}:${columnLetters(width - 1)}`;
  const start = lines[count] ?? lines[count - 1]! + 1;
  const hint =
    `to start the data below it, add header: ${header.line}, ${range(start)} beside the file; ` +
    `if it is data, add ${range(header.line)}`;
  return [problemOnLine(file, lines[0], "this row looks like help for filling in the sheet", hint)];
}

/** What stands below an Excel table may be a note, or rows that the table was not extended to. */
function rowsBelowExcelTable(
  { lines, excelTables }: Grid,
  file: string,
  header: Header,
): Problem[] {
  const table = excelTables?.find(({ range }) => range.top === header.line);
  const line = table && lines.find((line) => line > table.range.bottom);
  if (!line) return [];
  const { left, top, right } = table.range;
  const hint =
    `to leave it out, add range: ${table.name} beside the file; ` +
    `if it is data, extend the table, or add range: ${columnLetters(left)}${top}:${columnLetters(right)}`;
  return [problemOnLine(file, line, `this row is below the Excel table ${table.name}`, hint)];
}

/** Leaves out the columns that have neither a name nor a value. */
function withoutEmptyColumns(sheet: Sheet, names: string[]): Sheet {
  const used = names.map(
    (name, column) => name !== "" || sheet.rows.some((row) => row[column] !== ""),
  );
  if (used.every(Boolean)) return sheet;
  const kept = (cells: string[]): string[] => cells.filter((_, column) => used[column]);
  return {
    ...sheet,
    columns: kept(sheet.columns),
    written: kept(names),
    rows: sheet.rows.map(kept),
  };
}

/**
 * Returns a function that takes each row's index in turn, and gives that of an earlier row with the
 * same cells in `columns`, or -1. A Map would need a second copy of the sheet for its keys.
 */
export function repeatFinder(rows: string[][], columns: number[]): (index: number) => number {
  const mask = 2 ** Math.ceil(Math.log2(rows.length * 2 + 2)) - 1;
  const slots = new Int32Array(mask + 1).fill(-1);
  const hashes = new Int32Array(rows.length);
  return (index) => {
    const row = rows[index]!;
    const hash = hashRow(row, columns);
    hashes[index] = hash;
    let slot = hash & mask;
    for (let other = slots[slot]!; other >= 0; other = slots[slot]!) {
      if (hashes[other] === hash && isSame(rows[other]!, row, columns)) return other;
      slot = (slot + 1) & mask;
    }
    slots[slot] = index;
    return -1;
  };
}

/** The hash is FNV-1a, with the high bits folded into those that pick a slot. */
function hashRow(row: string[], columns: number[]): number {
  let hash = 0x811c9dc5 | 0;
  for (const column of columns) {
    const cell = row[column]!;
    for (let i = 0; i < cell.length; i++) hash = Math.imul(hash ^ cell.charCodeAt(i), 0x01000193);
    hash = Math.imul(hash, 0x01000193);
  }
  return hash ^ (hash >>> 15);
}

function isSame(a: string[], b: string[], columns: number[]): boolean {
  for (const column of columns) if (a[column] !== b[column]) return false;
  return true;
}
