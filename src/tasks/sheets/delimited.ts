// Reads text with commas, tabs or another delimiter into a grid of cells.
import type { InputError } from "../../system/errors.js";
import {
  addRow,
  checkSize,
  count,
  emptyGrid,
  type Grid,
  isComment,
  sheetError,
  usedWidth,
} from "./grid.js";

const DELIMITERS = ["\t", ",", ";"];
const SAMPLE_LINES = 100;

/** What the pipeline says of the file: its delimiter, and the lines that hold its table. */
export interface TextLayout {
  delimiter?: string;
  top?: number;
  bottom?: number;
}

/** Throws InputError. */
export async function readDelimited(text: string, file: string, layout: TextLayout): Promise<Grid> {
  // A first line such as "sep=;" is how Excel names the delimiter.
  const [declaration = "", declared] = /^"?sep=([^"\n])"?[,;\t]*(?=\n)/i.exec(text) ?? [];
  let body = withoutNotes(text.slice(declaration.length), layout.top ?? 1);
  const named = layout.delimiter ?? declared ?? chooseDelimiter(body, layout.bottom);
  if (named === "whitespace") body = withTabsForSpaces(body);
  const delimiter = named === "whitespace" ? "\t" : named;
  if (body.length > 10_000_000) checkSize(file, 0, count(body, delimiter) + count(body, "\n"));
  const grid = splitLines(body, delimiter) ?? (await parseQuoted(body, delimiter, file));
  return { ...grid, delimiter: named };
}

/**
 * Empties the lines above line `top`, so that their commas and quotes mislead nothing. A line such
 * as `[Data]` stays, since it starts a section.
 */
function withoutNotes(text: string, top: number): string {
  const notes = text.split("\n", top - 1);
  const kept = notes.map((line) => (/^"?\[[\w -]+\]/.test(line) ? line : ""));
  return kept.join("\n") + text.slice(notes.join("\n").length);
}

/** Matches a comment line, and also a quoted cell, so that a `#` inside quotes is passed over. */
function commentOrQuoted(delimiter: string): RegExp {
  const code = delimiter.codePointAt(0)!.toString(16);
  return new RegExp(`(?<![^\\n]) *#[^\\n]*|(?<![^\\n,;\\t\\u{${code}}]) *(?:"[^"]*")+`, "gu");
}

/** The delimiter that gives the most lines at the top the same number of cells, more than one. */
function chooseDelimiter(text: string, lastLine: number = Infinity): string {
  if (hasSpacesBetweenQuotes(text.slice(0, 1_000_000))) return "whitespace";
  const lines = text
    .slice(0, 1_000_000)
    .replace(commentOrQuoted(","), (found) => (/^ *#/.test(found) ? "" : "cell"))
    .split("\n")
    .filter((line, index) => index < lastLine && line.trim() !== "")
    .slice(0, SAMPLE_LINES);
  let best = { delimiter: ",", lines: 0 };
  for (const delimiter of DELIMITERS) {
    const linesByCount = new Map<number, number>();
    for (const line of lines) {
      const found = count(line, delimiter);
      if (found > 0) linesByCount.set(found, (linesByCount.get(found) ?? 0) + 1);
    }
    const agreeing = Math.max(0, ...linesByCount.values());
    // One semicolon below the header of a single column is part of its cell.
    const isInCell =
      delimiter === ";" && agreeing === 1 && lines.length > 2 && !lines[0]!.includes(delimiter);
    if (agreeing > best.lines && !isInCell) best = { delimiter, lines: agreeing };
  }
  return best.delimiter;
}

/** R's write.table writes `"plot" "soil"`, and `"1" 4.5` below the header of a single column. */
function hasSpacesBetweenQuotes(text: string): boolean {
  const [header = "", row = ""] = text
    .split("\n", SAMPLE_LINES)
    .filter((line) => /^\s*[^\s#]/.test(line));
  const shapeOf = (line: string): string => line.trim().replace(/"[^"]*"/g, "Q");
  if (/^Q( +Q)+$/.test(shapeOf(header).slice(0, 10_000))) return !/[,;\t]/.test(shapeOf(row));
  return shapeOf(header) === "Q" && /^Q [^\s,;]+$/.test(shapeOf(row));
}

/** The parser takes no run of spaces as a delimiter, so each run outside quotes becomes a tab. */
function withTabsForSpaces(text: string): string {
  const pieces = /(?<![^\n])[ \t]*#[^\n]*|(?<![^ \t\n])(?:"[^"]*")+|[ \t]+/g;
  return text.replace(pieces, (found, at: number) => {
    if (found.startsWith('"')) return found;
    // A comment is split too, since it may be the header. Its "# " stays with its first word.
    if (found.includes("#"))
      return found
        .trim()
        .replace(/[ \t]+/g, "\t")
        .replace(/^#\t/, "# ");
    const isAtEdge = (text[at - 1] ?? "\n") === "\n" || (text[at + found.length] ?? "\n") === "\n";
    return isAtEdge ? "" : "\t";
  });
}

/**
 * Splits text in which no quoted cell holds a quote, a delimiter or a line end, and gives undefined
 * for any other. csv-parse takes twice as long, and would change the rows of some sheets: it fails
 * on a no-break space after a closing quote, and a comment that is indented by a tab would be data.
 */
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
    let inComment = false;
    while (start <= end) {
      if (next < start) next = find(delimiter, start);
      const stop = Math.min(next, end);
      let cell = text.slice(start, stop).trim();
      inComment ||= width === 0 && isComment(cell);
      if (cell.startsWith('"') && !inComment) {
        if (cell.indexOf('"', 1) !== cell.length - 1) return undefined;
        cell = cell.slice(1, -1);
      }
      // A cell that repeats the one above it shares its string, which saves memory.
      if (cell !== cells[width]) cells[width] = cell;
      width++;
      start = stop + 1;
    }
    const row = cells.slice(0, width);
    addRow(inComment || isQuotedComment(row) ? grid.comments : grid, row, line);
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
  // The parser would drop comments without counting their lines, so a NUL stands in for each.
  const comments: string[] = [];
  const setAside = (found: string): string => {
    if (!isComment(found.trimStart())) return found;
    comments.push(found);
    return "\0";
  };
  const body = text.includes("#") ? text.replace(commentOrQuoted(delimiter), setAside) : text;
  comments.reverse();

  let records: string[][];
  let failed = false;
  try {
    records = parse(body, options);
  } catch (error) {
    // The parser tells where it gave up, but the mistake is where that record starts.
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
      // relax_quotes allows a cell such as 5" disk, but it also joins the lines between two stray
      // quotes. Such a cell keeps its first quote, and is not in the text in its escaped form.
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
  return cells.length > 1 && cells[0]!.startsWith("# ") && usedWidth(cells) === 1;
}

function badQuote(file: string, line: number): InputError {
  const hint =
    'to keep a quote in a cell, put the whole cell in quotes and double those inside: "a ""b"" c"';
  return sheetError(file, line, "a cell starts with a quote and does not end with one", hint);
}
