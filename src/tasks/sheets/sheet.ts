// Reads a sheet or a file of lines. A file's contents say whether it is a workbook, a list of
// records or delimited text, and the readers that few sheets need are loaded only for those.
import { legacyHookDecode } from "@exodus/bytes/encoding.js";
import type { SheetLayout } from "../../pipeline/model.js";
import { parseRange } from "../../pipeline/sheet-layout.js";
import { readBytes, requireText, withPlainLines } from "../../pipeline/yaml/read.js";
import { InputError } from "../../system/errors.js";
import { readDelimited } from "./delimited.js";
import { checkSize, count, crop, LIMIT_MB, pickSection, sheetError } from "./grid.js";
import type { SchemaSource } from "./schema.js";
import { type FailedFormulas, findFailedFormulas, findTable, type Sheet } from "./table.js";

export type { SchemaSource, Sheet };

export interface SheetOptions extends SheetLayout {
  section?: string;
  encoding?: string;
}

/** The first four bytes of an .xlsx file and of an .xls file. */
const ZIP = "504b0304";
const OLD_OFFICE = "d0cf11e0";

/** Reads a sheet's table, with its columns named as variables. Throws InputError. */
export async function readSheet(
  path: string,
  shownAs: string,
  options: SheetOptions = {},
  schema?: SchemaSource,
): Promise<Sheet & FailedFormulas> {
  const bytes = readBytes(path, shownAs, "a sheet", LIMIT_MB);
  const start = bytes.toString("hex", 0, 4);
  if (start === OLD_OFFICE) {
    const message = "is an old .xls workbook, or has a password";
    throw sheetError(shownAs, undefined, message, "save it as .xlsx or as CSV");
  }
  let sheet = await (start === ZIP ? readWorkbook : readText)(bytes, shownAs, options);
  if (schema) sheet = (await import("./schema.js")).applySchema(sheet, shownAs, schema);
  return { ...sheet, ...findFailedFormulas(sheet) };
}

async function readWorkbook(bytes: Buffer, file: string, options: SheetOptions): Promise<Sheet> {
  const { readExcelTable, readXlsx } = await import("./xlsx.js");
  const { section, range } = options;
  const cells = range === undefined ? undefined : parseRange(range);
  if (range !== undefined && !cells) {
    const { grid, table } = readExcelTable(bytes, file, range, section);
    const header = options.header ?? (table.hasHeader && table.range.top);
    return findTable(crop(grid, table.range), file, { range, header });
  }
  const grid = readXlsx(bytes, file, section, cells);
  return findTable(
    cells ? crop(grid, cells, options.header) : pickSection(grid, file, undefined),
    file,
    options,
  );
}

async function readText(bytes: Buffer, file: string, options: SheetOptions): Promise<Sheet> {
  const { section, encoding, delimiter, header, range } = options;
  const text = decode(bytes, file, encoding);
  if (/^\s*```/.test(text)) {
    throw sheetError(
      file,
      1,
      "a Markdown fence is not a part of the sheet",
      "remove the ``` lines",
    );
  }
  if (holdsRecords(text, file))
    return (await import("./records.js")).readRecords(text, file, options);
  const cells = range === undefined ? undefined : parseRange(range);
  if (range !== undefined && !cells) {
    const message = `is not a workbook, so it has no Excel table named ${range}`;
    throw sheetError(file, undefined, message, "give range as cells, such as A5:F15, or remove it");
  }
  const layout = { delimiter, top: header || cells?.top, bottom: cells?.bottom };
  let grid = await readDelimited(text, file, layout);
  if (!cells || section !== undefined) grid = pickSection(grid, file, section);
  return findTable(cells ? crop(grid, cells, header) : grid, file, options);
}

/** The start of JSON, or of YAML with a list of mappings at its top or below a first key. */
const RECORDS = /^(\[\s*(\{|\]\s*$)|\{\s*"|([\w-]+: *\n\s*)?-\s+(\{|["']?[\w -]+["']?:\s))/;

/** The file's name counts too, so that a mistake in JSON or YAML is explained as one. */
function holdsRecords(text: string, file: string): boolean {
  const lines = text.slice(0, 100_000).split("\n");
  const start = lines
    .filter((line) => !/^\s*(#|---\s*$|$)/.test(line))
    .join("\n")
    .trimStart();
  if (/\.(jsonl?|ya?ml)$/i.test(file)) return /^([[{/]|-\s|[^\n,\t]*:(\s|$))/.test(start);
  return RECORDS.test(start);
}

/** Reads the non-empty lines, without the spaces at their ends. Throws InputError. */
export async function readLines(
  path: string,
  shownAs: string,
  { encoding }: { encoding?: string } = {},
): Promise<string[]> {
  const text = decode(readBytes(path, shownAs, "a file of lines", LIMIT_MB), shownAs, encoding);
  return text
    .split("\n")
    .map((line) => line.trimEnd())
    .filter(Boolean);
}

/** The cells of one CSV record, as they are. Throws InputError. */
export async function parseRecord(text: string): Promise<string[]> {
  if (!text.includes('"')) return text === "" ? [] : text.split(",");
  const { parse } = await import("csv-parse/sync");
  try {
    // No argument can hold a NUL, so a line break is part of its cell.
    return parse(text, { record_delimiter: "\0", relax_quotes: true })[0]!;
  } catch {
    throw new InputError(
      `a quote is not closed in ${text}`,
      'write a list as a,b,"c,d", with "" for a quote in quotes',
    );
  }
}

function decode(bytes: Uint8Array, file: string, encoding: string | undefined): string {
  const text = withPlainLines(legacyHookDecode(bytes, encoding));
  const hint =
    "save it as UTF-8, or name its encoding beside the file, such as encoding: windows-1252";
  requireText(text, file, encoding ?? "UTF-8", hint);
  checkSize(file, count(text, "\n"), 0);
  return text;
}
