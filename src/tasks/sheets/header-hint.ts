// An error may come from a wrong header. Its hint shows the header, and the key that may settle it.
import { quoted } from "../../pipeline/place.js";
import { variableName } from "./column-names.js";
import { type ExcelTable, type Rows, usedWidth } from "./grid.js";
import type { Header } from "./header.js";

/** How a file was read. */
export interface Reading {
  header: Header;
  /** The first rows of the file, comments and titles included. */
  top: Rows;
  /** A worksheet has no delimiter. */
  delimiter?: string;
  excelTables?: ExcelTable[];
}

/** `wanted` is a name that the pipeline uses and that no column has. */
export function headerHint(file: string, reading: Reading, wanted?: string): string {
  const { header, delimiter } = reading;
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
export function likelyKeys(reading: Reading, wanted?: string): string[] {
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
