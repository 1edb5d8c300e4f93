// Finds a table's header among titles and comments, and names its columns.
import { quoted } from "../../pipeline/place.js";
import { InputError, type Problem } from "../../system/errors.js";
import { extent, type Grid, problemOnLine, type Rows, refusal } from "./grid.js";

/** How many rows at the top are looked at. */
const TOP = 50;

export interface Header {
  cells: string[];
  line: number;
  /** The index of the first row below it. */
  next: number;
}

export function findHeader(grid: Grid): Header {
  const top = { rows: grid.rows.slice(0, TOP), lines: grid.lines.slice(0, TOP) };
  const index = afterTitle(top);
  const header = { cells: top.rows[index]!, line: top.lines[index]!, next: index + 1 };
  return (index === 0 && commentedHeader(grid)) || header;
}

/** A header such as QIIME's `#SampleID,Barcode`: a comment of names, one for each cell of the row below. */
function commentedHeader({ rows, lines, comments }: Grid): Header | undefined {
  const first = rows[0]!;
  const below = new Set(first.map(variableName));
  for (const [index, cells] of comments.rows.slice(0, TOP).entries()) {
    const line = comments.lines[index]!;
    const names = cells.slice(0, extent(cells));
    if (
      line > lines[0]! ||
      names.length < 2 ||
      names.length < extent(first) ||
      names.length > first.length
    )
      continue;
    const prose = /^#\s/.test(names[0]!) && /\s/.test(names.join("").replace(/^#\s*/, ""));
    // A comment that shares a name with the row below describes the header, or is an old one.
    if (
      !prose &&
      names.every(isName) &&
      !names.some((name) => name !== "#" && below.has(variableName(name)))
    ) {
      return { cells, line, next: 0 };
    }
  }
  return undefined;
}

/**
 * The index of the header. Rows are a title when they are narrower than a row of names which the rows below it fit.
 * A title of several cells might be a header that lacks a name, so it must not read as one, or end with a blank line.
 */
function afterTitle({ rows, lines }: Rows): number {
  const first = rows[0]!;
  const spaced = (index: number): boolean => lines[index]! > lines[index - 1]! + 1;
  const isTitle = !first.every((cell) => cell === "" || isName(cell)) || isSentence(first[0]!);
  let widest = 0;
  let single = true;
  for (let index = 1; index < rows.length - 1; index++) {
    const [above, row, below] = [rows[index - 1]!, rows[index]!, rows.slice(index + 1)];
    widest = Math.max(widest, extent(above));
    single &&= filled(above) === 1;
    if (extent(row) <= widest || filled(row) < 2 || !(single || isTitle || spaced(index))) continue;
    const fitting = below.filter(({ length }) => length >= extent(row)).length;
    if (fitting * 2 >= below.length && row.every((cell) => cell === "" || isName(cell)))
      return index;
  }
  // Above a single column, only a blank line sets a title apart.
  if (!rows.every((row) => extent(row) === 1) || !(isTitle || /\s/.test(first[0]!))) return 0;
  const index = rows.findIndex((_, index) => index > 0 && spaced(index));
  const isHeader =
    index > 0 && index < rows.length - 1 && !spaced(index + 1) && isName(rows[index]![0]!);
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

/** `Sample ID` is `sample_id`, and `Größe (µl)` is `grosse_ul`. May be empty or start with a digit. */
function variableName(cell: string): string {
  const lower = cell.toLowerCase().replaceAll("ß", "ss").replace(/[µμ]/g, "u");
  const unaccented = lower.normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented
    .replace(/[^a-z0-9_]+/g, " ")
    .trim()
    .replace(/ /g, "_")
    .replace(/^_+/, "");
}

/** Throws InputError if two columns would have one name. */
export function nameColumns({ cells, line }: Header, file: string): string[] {
  const written = cells.slice(0, extent(cells));
  if (!written.some((cell) => /\p{L}/u.test(cell))) {
    throw refusal(
      file,
      line,
      "this row is data, not a header",
      "add a first line that names the columns",
    );
  }
  if (written.length === 1 && written[0]!.includes("|")) {
    throw refusal(
      file,
      line,
      'cells are separated by "|"',
      "separate them by commas, tabs or semicolons",
    );
  }
  const columns = new Map<string, number>();
  const problems: Problem[] = [];
  for (const [index, cell] of written.entries()) {
    const plain = variableName(cell);
    const name = /^(?!all_)[a-z]/.test(plain) ? plain : `column_${plain || index + 1}`;
    const earlier = columns.get(name);
    if (earlier === undefined) columns.set(name, index);
    else if (problems.length < TOP) {
      const both = `columns ${earlier + 1} and ${index + 1}`;
      const message =
        cell === written[earlier]
          ? `the header repeats ${quoted(cell)}, in ${both}`
          : `the header repeats ${name}: ${both} are ${quoted(written[earlier]!)} and ${quoted(cell)}`;
      problems.push(problemOnLine(file, line, message, "rename one of them"));
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return [...columns.keys()];
}
