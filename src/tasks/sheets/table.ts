import { quoted } from "../../pipeline/place.js";
import { InputError, type Problem } from "../../system/errors.js";
import { extent, type Grid, problemOnLine, type Rows, refusal } from "./grid.js";
import { findHeader, type Header, nameColumns } from "./header.js";

const MAX_SHOWN = 20;

export interface Sheet extends Rows {
  /** Variable names. Every row has a cell for each. */
  columns: string[];
}

/** The rows below the header. Uses up the grid. Throws InputError with the ragged and the repeated rows. */
export function findTable(grid: Grid, file: string): Sheet {
  if (grid.rows.length === 0)
    throw refusal(file, undefined, "is empty", "a sheet starts with a line that names its columns");
  const header = findHeader(grid);
  const columns = nameColumns(header, file);
  const { rows, lines } = grid;
  rows.splice(0, header.next);
  lines.splice(0, header.next);

  const problems: Problem[] = [];
  let bad = 0;
  const findEarlier = repeatFinder(rows);
  const names = header.cells.slice(0, columns.length);
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index]!;
    if (row.length !== columns.length) {
      if (row.length < columns.length || extent(row) > columns.length) {
        if (bad++ < MAX_SHOWN)
          problems.push(ragged(file, lines[index]!, row, header, columns.length));
        continue;
      }
      row.length = columns.length;
    }
    const earlier = findEarlier(index);
    const isHeader = columns.length > 1 && isSame(row, names);
    if ((earlier >= 0 || isHeader) && bad++ < MAX_SHOWN) {
      const message = `this row repeats ${isHeader ? `the header on line ${header.line}` : `line ${lines[earlier]}`}`;
      const hint = isHeader ? "remove it" : "remove it, or add a column that tells the two apart";
      problems.push(problemOnLine(file, lines[index], message, hint));
    }
  }
  if (bad > MAX_SHOWN)
    problems.push(problemOnLine(file, undefined, `has ${bad - MAX_SHOWN} more such rows`));
  if (bad === 0) problems.push(...notData(grid, file));
  if (problems.length > 0) throw new InputError(problems);
  return withoutMargins({ columns, rows, lines }, names);
}

/** A row of units below the header, or of totals at the end, would otherwise become a task. */
function notData({ rows, lines }: Rows, file: string): Problem[] {
  if (rows.length < 2) return [];
  const [first, last] = [rows[0]!, rows.at(-1)!];
  const isUnits = first[0] === "" && first.every((cell) => /^(-*|\(.*\)|\[.*\])$/.test(cell));
  const isTotals =
    /^(grand )?totals?:?$/i.test(last[0]!) &&
    last.slice(1).every((cell) => /^[-\d.,%\s]*$/.test(cell)) &&
    last.some((cell, column) => cell === "" && rows.at(-2)![column] !== "");
  const hint = "remove it or put a # before it; if it is data, move it among the other rows";
  return [
    ...(isUnits
      ? [problemOnLine(file, lines[0], "this row looks like units, not data", hint)]
      : []),
    ...(isTotals
      ? [problemOnLine(file, lines.at(-1), "this row looks like totals, not data", hint)]
      : []),
  ];
}

/** Leaves out the columns that have neither a name nor a value. */
function withoutMargins(sheet: Sheet, names: string[]): Sheet {
  const used = names.map(
    (name, column) => name !== "" || sheet.rows.some((row) => row[column] !== ""),
  );
  if (used.every(Boolean)) return sheet;
  const kept = (cells: string[]): string[] => cells.filter((_, column) => used[column]);
  return { columns: kept(sheet.columns), rows: sheet.rows.map(kept), lines: sheet.lines };
}

function ragged(file: string, line: number, row: string[], header: Header, width: number): Problem {
  const cells = row.length < width ? row.length : extent(row);
  const message = `this row has ${cells} ${cells === 1 ? "cell" : "cells"}, but the header on line ${header.line} has ${width}`;
  const hint =
    cells < width
      ? `it ends before ${quoted(header.cells[cells]!)}; an empty cell needs its delimiter, and a note needs a # before it`
      : `${quoted(row[cells - 1]!)} has no column; name the column, put a cell that holds the delimiter in quotes, or put a # before a title`;
  return problemOnLine(file, line, message, hint);
}

/**
 * Given each row's index in turn, gives that of an earlier row with the same cells, or -1.
 * A Map would need a second copy of the sheet for its keys.
 */
function repeatFinder(rows: string[][]): (index: number) => number {
  const mask = 2 ** Math.ceil(Math.log2(rows.length * 2 + 2)) - 1;
  const slots = new Int32Array(mask + 1).fill(-1);
  const hashes = new Int32Array(rows.length);
  return (index) => {
    const row = rows[index]!;
    const hash = hashRow(row);
    hashes[index] = hash;
    let slot = hash & mask;
    for (let other = slots[slot]!; other >= 0; other = slots[slot]!) {
      if (hashes[other] === hash && isSame(rows[other]!, row)) return other;
      slot = (slot + 1) & mask;
    }
    slots[slot] = index;
    return -1;
  };
}

/** FNV-1a, with the high bits folded into those that pick a slot. */
function hashRow(row: string[]): number {
  let hash = 0x811c9dc5 | 0;
  for (const cell of row) {
    for (let i = 0; i < cell.length; i++) hash = Math.imul(hash ^ cell.charCodeAt(i), 0x01000193);
    hash = Math.imul(hash, 0x01000193);
  }
  return hash ^ (hash >>> 15);
}

function isSame(a: string[], b: string[]): boolean {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
