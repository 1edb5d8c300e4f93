import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { readBytes, requireText, withPlainLines } from "../../pipeline/yaml/read.js";
import { InputError } from "../../system/errors.js";
import { readDelimited } from "./delimited.js";
import { count, LIMIT_MB, refusal, requireRoom } from "./grid.js";
import { pickSection } from "./section.js";
import { findTable, type Sheet } from "./table.js";

export type { Sheet };

/** How such files start. */
const ZIP = "504b0304";
const OLD_OFFICE = "d0cf11e0";

/** A sheet's table, with its columns as variable names and the line of each row. Throws InputError. */
export async function readSheet(
  path: string,
  shownAs: string,
  { section, encoding }: { section?: string; encoding?: string } = {},
): Promise<Sheet> {
  const bytes = readBytes(path, shownAs, "a sheet", LIMIT_MB);
  const start = bytes.toString("hex", 0, 4);
  if (start === ZIP) {
    const { readXlsx } = await import("./xlsx.js");
    return findTable(pickSection(readXlsx(bytes, shownAs, section), shownAs, undefined), shownAs);
  }
  if (start === OLD_OFFICE) {
    throw refusal(
      shownAs,
      undefined,
      "is an old .xls workbook, or has a password",
      "save it as .xlsx or as CSV",
    );
  }
  const grid = await readDelimited(await decode(bytes, shownAs, encoding), shownAs);
  return findTable(pickSection(grid, shownAs, section), shownAs);
}

/** The non-empty lines, without the spaces that may lie unseen at their ends. Throws InputError. */
export async function readLines(
  path: string,
  shownAs: string,
  { encoding }: { encoding?: string } = {},
): Promise<string[]> {
  const text = await decode(
    readBytes(path, shownAs, "a file of lines", LIMIT_MB),
    shownAs,
    encoding,
  );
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

async function decode(
  bytes: Uint8Array,
  file: string,
  encoding: string | undefined,
): Promise<string> {
  // The whole library adds the large tables of East Asian encodings.
  const library =
    encoding === undefined ? { legacyHookDecode } : await import("@exodus/bytes/encoding.js");
  const text = withPlainLines(library.legacyHookDecode(bytes, encoding));
  const hint =
    "save it as UTF-8, or name its encoding beside the file, such as encoding: windows-1252";
  requireText(text, file, encoding ?? "UTF-8", hint);
  requireRoom(file, count(text, "\n"), 0);
  return text;
}
