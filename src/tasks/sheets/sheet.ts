import { legacyHookDecode } from "@exodus/bytes/encoding.js";
import type { SheetLayout } from "../../pipeline/model.js";
import { parseRange } from "../../pipeline/sheet-layout.js";
import { readBytes, requireText, withPlainLines } from "../../pipeline/yaml/read.js";
import { InputError } from "../../system/errors.js";
import { readDelimited } from "./delimited.js";
import { checkSize, count, LIMIT_MB, sheetError } from "./grid.js";
import { crop } from "./range.js";
import { pickSection } from "./section.js";
import { findTable, type Sheet } from "./table.js";

export type { Sheet };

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
): Promise<Sheet> {
  const bytes = readBytes(path, shownAs, "a sheet", LIMIT_MB);
  const start = bytes.toString("hex", 0, 4);
  if (start === OLD_OFFICE) {
    const message = "is an old .xls workbook, or has a password";
    throw sheetError(shownAs, undefined, message, "save it as .xlsx or as CSV");
  }
  return (start === ZIP ? readWorkbook : readText)(bytes, shownAs, options);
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
  return findTable(cells ? crop(grid, cells) : pickSection(grid, file, undefined), file, options);
}

async function readText(bytes: Buffer, file: string, options: SheetOptions): Promise<Sheet> {
  const { section, encoding, delimiter, header, range } = options;
  const cells = range === undefined ? undefined : parseRange(range);
  if (range !== undefined && !cells) {
    const message = `is not a workbook, so it has no Excel table named ${range}`;
    throw sheetError(file, undefined, message, "give range as cells, such as A5:F15, or remove it");
  }
  const layout = { delimiter, top: header || cells?.top, bottom: cells?.bottom };
  let grid = await readDelimited(decode(bytes, file, encoding), file, layout);
  if (!cells || section !== undefined) grid = pickSection(grid, file, section);
  return findTable(cells ? crop(grid, cells) : grid, file, options);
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
