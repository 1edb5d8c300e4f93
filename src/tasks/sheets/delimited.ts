// Text with commas, tabs or semicolons, as cells.
import type { InputError } from "../../system/errors.js";
import {
  addRow,
  count,
  emptyGrid,
  extent,
  type Grid,
  isComment,
  refusal,
  requireRoom,
} from "./grid.js";

const DELIMITERS = ["\t", ",", ";"];
const SAMPLE_LINES = 100;
/** Quoted cells are matched too, so that a `#` on one of their lines is passed over. */
const COMMENT_OR_QUOTED = /(?<![^\n]) *#[^\n]*|(?<![^\n,;\t]) *(?:"[^"]*")+/g;

/** Throws InputError. */
export async function readDelimited(text: string, file: string): Promise<Grid> {
  // Excel's way of naming the delimiter.
  const [declaration = "", declared] = /^"?sep=([^"\n])"?[,;\t]*(?=\n)/i.exec(text) ?? [];
  const body = text.slice(declaration.length);
  const delimiter = declared ?? chooseDelimiter(body);
  if (body.length > 10_000_000) requireRoom(file, 0, count(body, delimiter) + count(body, "\n"));
  return splitLines(body, delimiter) ?? (await parseQuoted(body, delimiter, file));
}

/** The one that gives most lines at the top the same number of cells, more than one. */
function chooseDelimiter(text: string): string {
  const lines = text
    .slice(0, 1_000_000)
    .replace(COMMENT_OR_QUOTED, (found) => (/^ *#/.test(found) ? "" : "cell"))
    .split("\n")
    .filter((line) => line.trim() !== "")
    .slice(0, SAMPLE_LINES);
  let best = { delimiter: ",", lines: 0 };
  for (const delimiter of DELIMITERS) {
    const agreeing = new Map<number, number>();
    for (const line of lines) {
      const found = count(line, delimiter);
      if (found > 0) agreeing.set(found, (agreeing.get(found) ?? 0) + 1);
    }
    const most = Math.max(0, ...agreeing.values());
    // One semicolon below the header of a single column is part of its cell.
    const stray =
      delimiter === ";" && most === 1 && lines.length > 2 && !lines[0]!.includes(delimiter);
    if (most > best.lines && !stray) best = { delimiter, lines: most };
  }
  return best.delimiter;
}

/** Twice as quick and lean as a parser. Undefined if it takes one: a quoted cell holds a quote, delimiter or line end. */
function splitLines(text: string, delimiter: string): Grid | undefined {
  const grid = emptyGrid();
  const find = (character: string, from: number): number => {
    const at = text.indexOf(character, from);
    return at < 0 ? text.length : at;
  };
  const cells: string[] = [];
  let next = find(delimiter, 0);
  for (let start = 0, line = 1; start < text.length; line++) {
    const end = find("\n", start);
    let width = 0;
    let comment = false;
    while (start <= end) {
      if (next < start) next = find(delimiter, start);
      const stop = Math.min(next, end);
      let cell = text.slice(start, stop).trim();
      comment ||= width === 0 && isComment(cell);
      if (cell.startsWith('"') && !comment) {
        if (cell.indexOf('"', 1) !== cell.length - 1) return undefined;
        cell = cell.slice(1, -1);
      }
      // A cell that repeats the one above shares its string.
      if (cell !== cells[width]) cells[width] = cell;
      width++;
      start = stop + 1;
    }
    const row = cells.slice(0, width);
    addRow(comment || isQuotedComment(row) ? grid.comments : grid, row, line);
  }
  return grid;
}

async function parseQuoted(text: string, delimiter: string, file: string): Promise<Grid> {
  const { parse } = await import("csv-parse/sync");
  const options = {
    delimiter,
    record_delimiter: "\n",
    trim: true,
    relax_quotes: true,
    relax_column_count: true,
  };
  // The parser would drop comments without counting their lines, so each is set aside and leaves a NUL.
  const comments: string[] = [];
  const setAside = (found: string): string =>
    isComment(found.trimStart()) && comments.push(found) ? "\0" : found;
  const body = text.includes("#") ? text.replace(COMMENT_OR_QUOTED, setAside) : text;
  comments.reverse();

  let records: string[][];
  let failed = false;
  try {
    records = parse(body, options);
  } catch (error) {
    // The parser tells where it gave up. The mistake is where that record starts.
    const valid = (error as { records: number }).records;
    records = valid === 0 ? [] : parse(body, { ...options, to: valid });
    failed = true;
  }
  const grid = emptyGrid();
  let line = 1;
  let searched = 0;
  for (const cells of records) {
    if (cells[0] === "\0")
      addRow(grid.comments, splitLines(comments.pop()!, delimiter)!.comments.rows[0]!, line);
    else addRow(isQuotedComment(cells) ? grid.comments : grid, cells.slice(), line);
    for (const cell of cells) {
      if (!cell.includes("\n")) continue;
      // relax_quotes lets in 5" disk, but also joins the lines between two stray quotes, and leaves those in the cell.
      if (cell.startsWith('"'))
        searched = body.indexOf(`"${cell.replaceAll('"', '""')}"`, searched);
      if (searched < 0) throw badQuote(file, line);
      line += count(cell, "\n");
    }
    line++;
  }
  if (failed) throw badQuote(file, line);
  return grid;
}

/** A spreadsheet puts a comment in quotes if it holds the delimiter, and pads it. */
function isQuotedComment(cells: string[]): boolean {
  return cells.length > 1 && cells[0]!.startsWith("# ") && extent(cells) === 1;
}

function badQuote(file: string, line: number): InputError {
  const hint =
    'to keep a quote in a cell, put the whole cell in quotes and double those inside: "a ""b"" c"';
  return refusal(file, line, "a cell starts with a quote and does not end with one", hint);
}
