// Text with commas, tabs or semicolons, as cells. A `#` line is one row that starts with `#`.
import { type Grid, refusal } from "./grid.js";

const DELIMITERS = ["\t", ",", ";"];
const SAMPLE_LINES = 100;

/** Blank lines are left out. */
export async function readDelimited(text: string, file: string): Promise<Grid> {
  // Excel's way of naming the delimiter.
  const [declaration = "", declared] = /^"?sep=(.)"?[,;\t]*(?=\n)/i.exec(text) ?? [];
  const body = text.slice(declaration.length);
  const delimiter = declared ?? chooseDelimiter(body);
  return body.includes('"') ? await parseQuoted(body, delimiter, file) : splitLines(body, delimiter);
}

/** The one with which most lines at the top have the same number of cells, more than one. */
function chooseDelimiter(text: string): string {
  const lines = text
    .slice(0, 200_000)
    .replace(/^ *#.*$|(?<=^|[,;\t]) *"(?:[^"]|"")*"/gm, "")
    .split("\n")
    .filter((line) => line.trim() !== "")
    .slice(0, SAMPLE_LINES);
  let best = { delimiter: ",", lines: 0 };
  for (const delimiter of DELIMITERS) {
    const agreeing = new Map<number, number>();
    for (const line of lines) {
      const width = line.split(delimiter).length;
      if (width > 1) agreeing.set(width, (agreeing.get(width) ?? 0) + 1);
    }
    const most = Math.max(0, ...agreeing.values());
    if (most > best.lines) best = { delimiter, lines: most };
  }
  return best.delimiter;
}

/** Text without quotes needs no parser, and this is several times quicker than one. */
function splitLines(text: string, delimiter: string): Grid {
  const grid: Grid = { rows: [], lines: [] };
  for (let start = 0, line = 1; start < text.length; line++) {
    const found = text.indexOf("\n", start);
    const end = found < 0 ? text.length : found;
    if (end > start) {
      const cells = text.slice(start, end).split(delimiter);
      for (let i = 0; i < cells.length; i++) cells[i] = cells[i]!.trim();
      grid.rows.push(cells);
      grid.lines.push(line);
    }
    start = end + 1;
  }
  return grid;
}

async function parseQuoted(text: string, delimiter: string, file: string): Promise<Grid> {
  const { parse } = await import("csv-parse/sync");
  const grid: Grid = { rows: [], lines: [] };
  let line = 1;
  try {
    const options = { delimiter, record_delimiter: "\n", trim: true, relax_quotes: true, relax_column_count: true };
    for (const cells of parse(text, options)) {
      grid.rows.push(cells);
      grid.lines.push(line++);
      for (const cell of cells) if (cell.includes("\n")) line += cell.split("\n").length - 1;
    }
  } catch (error) {
    throw refusal(file, (error as { lines: number }).lines, (error as Error).message);
  }
  return grid;
}
