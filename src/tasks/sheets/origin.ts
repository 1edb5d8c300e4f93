// How a sheet was read, for messages. An error may come from a wrong header, so its hint shows the
// header, and the key that may settle it.
import { didYouMean, quoted } from "../../pipeline/diagnostics.js";
import { type ExcelTable, type Rows, usedWidth } from "./grid.js";
import { type Header, variableName } from "./header.js";
import type { FailedFormulas, Sheet } from "./table.js";

/** An origin is kept in memory only, so a sheet that comes from the file cache has none. */
export interface SheetOrigin extends Omit<Sheet, "rows">, FailedFormulas {
  file: string;
  /** The first column, which is the same array as in the table that was made of the sheet. */
  firstColumn: string[];
}

const MAX_SHEETS_SHOWN = 3;

type Explanation = [message: string, hint?: string];

/** The message and hint for a name that is no variable, given the usual message. */
export function explainUnknown(
  name: string,
  message: string,
  sheets: readonly SheetOrigin[],
  known: Iterable<string>,
): Explanation {
  const repeated = explainRepeated(name, sheets);
  if (repeated) return repeated;
  const first = sheets.slice(0, 100);
  const suspects = first.filter(({ reading }) => likelyKeys(reading, name).length > 0);
  const isTypo = didYouMean(name, [...known, ...first.flatMap(({ columns }) => columns)]) !== "";
  const shown = (suspects.length > 0 || isTypo ? suspects : first).slice(0, MAX_SHEETS_SHOWN);
  const hints = shown.map(({ file, reading }) => headerHint(file, reading, name));
  return hints.length > 0 ? [message, hints.join("\n")] : [message];
}

/** Gives undefined unless several columns of one sheet would have this name. */
export function explainRepeated(
  name: string,
  sheets: readonly SheetOrigin[],
): Explanation | undefined {
  const sheet = sheets.find(({ repeated }) => repeated.has(name));
  if (!sheet) return undefined;
  const names = sheet.repeated.get(name)!;
  const { line } = sheet.reading.header;
  const place = line === undefined ? sheet.file : `${sheet.file}, line ${line}`;
  const choices = names.length > 2 ? `one of ${names[0]} to ${names.at(-1)}` : names.join(" or ");
  return [
    `"${name}" is the name of ${names.length} columns in ${place}`,
    `write ${choices}; they are numbered from the left`,
  ];
}

/** How a file was read. */
export interface Reading {
  header: Header;
  /** The first rows of the file, comments and titles included. */
  top: Rows;
  /** A worksheet has no delimiter. */
  delimiter?: string;
  excelTables?: ExcelTable[];
  /** Set for JSON and YAML, whose header is made of the keys of their records. */
  hasRecords?: true;
}

/** `wanted` is a name that the pipeline uses and that no column has. */
export function headerHint(file: string, reading: Reading, wanted?: string): string {
  const { header, delimiter } = reading;
  if (reading.hasRecords) {
    return `the records of ${file} have the keys ${quoted(header.cells.join(", "))}`;
  }
  const unit = delimiter === undefined ? "row" : "line";
  const separator = delimiter === "whitespace" ? " " : (delimiter ?? " | ");
  const text = quoted(header.cells.slice(0, usedWidth(header.cells)).join(separator));
  const taken =
    header.line === undefined
      ? `${file} was read with no header, as column_1 to column_${header.cells.length}`
      : `${unit} ${header.line} of ${file} was taken as the header: ${text}`;
  const keys = likelyKeys(reading, wanted);
  const others = delimiter === undefined ? "header or range" : "header, delimiter or range";
  const example = keys.length > 0 ? `: try ${keys.join(", ")}` : "";
  return `${taken}\nif that is wrong, set ${others} beside the file${example}`;
}

/** The keys, as they would be written, that the file itself suggests. */
function likelyKeys(reading: Reading, wanted?: string): string[] {
  const { header, top, excelTables = [] } = reading;
  const delimiter = likelyDelimiter(reading);
  const keys = delimiter ? [`delimiter: ${delimiter.key}`] : [];
  const hasWanted = (row: string[]): boolean =>
    row
      .flatMap((cell) => (delimiter ? cell.split(delimiter.pattern) : cell))
      .some((cell) => variableName(cell) === wanted);
  const line = top.lines.find((_, index) => hasWanted(top.rows[index]!));
  const table = excelTables.find(({ range }) => line === undefined || range.top === line);
  if (table && (wanted === undefined || table.range.top !== header.line))
    return [`range: ${table.name}`];
  if (line !== undefined && line !== header.line) keys.push(`header: ${line}`);
  else if (header.line !== undefined && /^column_\d+$/.test(wanted ?? ""))
    keys.push("header: false");
  return keys;
}

const OTHER_DELIMITERS = [
  { key: '"|"', pattern: /\|/ },
  { key: "tab", pattern: /\t/ },
  { key: '","', pattern: /,/ },
  { key: '";"', pattern: /;/ },
  { key: "whitespace", pattern: /\s+/ },
  { key: '":"', pattern: /:/ },
];

/** A delimiter that would split most rows of what was read as a single column. */
function likelyDelimiter({
  header,
  top,
  delimiter,
}: Reading): (typeof OTHER_DELIMITERS)[number] | undefined {
  if (delimiter === undefined || usedWidth(header.cells) > 1) return undefined;
  return OTHER_DELIMITERS.find(
    ({ pattern }) => top.rows.filter(([cell]) => pattern.test(cell!)).length * 2 > top.rows.length,
  );
}
