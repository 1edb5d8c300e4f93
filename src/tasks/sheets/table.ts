// Makes a table of a grid: names its columns, and checks that each row below the header fits.
import type { SheetLayout } from "../../pipeline/model.js";
import { quoted } from "../../pipeline/place.js";
import { InputError, type Problem } from "../../system/errors.js";
import { type ColumnNames, nameColumns } from "./column-names.js";
import { type Grid, problemOnLine, type Rows, sheetError, usedWidth } from "./grid.js";
import { findHeader, type Header, topRows } from "./header.js";
import { headerHint, type Reading } from "./header-hint.js";
import { isSame, repeatFinder } from "./repeats.js";

const MAX_SHOWN = 20;

/** Every row has a cell for each of the columns. */
export interface Sheet extends Rows, ColumnNames {
  reading: Reading;
  warnings: Problem[];
}

/** Takes the rows out of the grid. Throws InputError with the ragged and the repeated rows. */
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
  if (problems.length > 0) throw new InputError(problems);
  const warnings = layout.range === undefined ? rowsBelowExcelTable(grid, file, header) : [];
  const sheet = { ...nameColumns(names), rows, lines, reading, warnings };
  return header.line === undefined ? sheet : withoutEmptyColumns(sheet, names);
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
  const findEarlier = repeatFinder(rows);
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
    const isHeader = width > 1 && isSame(row, names);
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
  if (row.length === 1 && row[0]!.startsWith("```"))
    return problemOnLine(file, line, "a Markdown fence is not a row", "remove the ``` lines");
  const isShort = row.length < names.length;
  const cells = isShort ? row.length : usedWidth(row);
  const unit = cells === 1 ? "cell" : "cells";
  const message = `this row has ${cells} ${unit}, but ${expected} has ${names.length}`;
  const hint = isShort
    ? `it ends before ${quoted(names[cells] || `column_${cells + 1}`)}; ` +
      "an empty cell needs its delimiter, and a note needs a # before it"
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
    const hint = `remove it or put a # before it; ${otherwise}`;
    problems.push(problemOnLine(file, lines[0], "this row looks like units, not data", hint));
  }
  if (isTotals) {
    const hint = `remove it, put a # before it, or end the table above it with range; ${otherwise}`;
    problems.push(problemOnLine(file, lines.at(-1), "this row looks like totals, not data", hint));
  }
  return problems;
}

/** Notes or sums below an Excel table are read as rows, unless `range` names the table. */
function rowsBelowExcelTable(
  { lines, excelTables }: Grid,
  file: string,
  header: Header,
): Problem[] {
  const table = excelTables?.find(({ range }) => range.top === header.line);
  const line = table && lines.find((line) => line > table.range.bottom);
  if (!line) return [];
  const message = `this row is read as data, but is below the Excel table ${table.name}`;
  const hint = `add range: ${table.name} beside the file to leave it out, or extend the table`;
  return [{ ...problemOnLine(file, line, message, hint), severity: "warning" }];
}

/** Leaves out the columns that have neither a name nor a value. */
function withoutEmptyColumns(sheet: Sheet, names: string[]): Sheet {
  const used = names.map(
    (name, column) => name !== "" || sheet.rows.some((row) => row[column] !== ""),
  );
  if (used.every(Boolean)) return sheet;
  const kept = (cells: string[]): string[] => cells.filter((_, column) => used[column]);
  return { ...sheet, columns: kept(sheet.columns), rows: sheet.rows.map(kept) };
}
