// Reads a sheet in JSON or YAML: a list of records, whose keys are the columns. Every value stays
// the text that was written, so 1.10 and a number of twenty digits arrive whole. A sheet's schema
// is in the same languages, so its file is read here too.
import { Diagnostics, problemAt, quoted } from "../../pipeline/diagnostics.js";
import { misspeltKeys, ValueChecker } from "../../pipeline/slips/values.js";
import { type List, type Node, readDocument, typedData } from "../../pipeline/yaml/document.js";
import { readYamlText } from "../../pipeline/yaml/read.js";
import { InputError } from "../../system/errors.js";
import { checkSize, choose, sheetError } from "./grid.js";
import { nameColumns } from "./header.js";
import type { Reading } from "./origin.js";
import type { SheetOptions } from "./sheet.js";
import { repeatFinder, type Sheet } from "./table.js";

interface Records {
  records: Map<string, string>[];
  /** The line on which each record starts. */
  lines: number[];
}

/** Throws InputError. */
export function readRecords(text: string, file: string, options: SheetOptions): Sheet {
  if (options.range !== undefined || options.header === false) {
    const key = options.range === undefined ? "header" : "range";
    throw sheetError(file, undefined, `is JSON or YAML, which has no ${key}`, `remove ${key}:`);
  }
  if (/^\s*\/[/*]/.test(text)) {
    throw sheetError(file, 1, "JSON has no comments", "remove it, or start it with # instead");
  }
  const list = asOneList(text);
  const { records, lines } =
    (options.section === undefined && fromFlatJson(list)) || fromYaml(list, file, options.section);
  const [misspelt] = misspeltKeys(records);
  if (misspelt) throw sheetError(file, lines[misspelt.row], misspelt.message, misspelt.hint);
  const keys = new Set<string>();
  for (const record of records) for (const key of record.keys()) keys.add(key);
  const written = [...keys];
  checkSize(file, records.length, records.length * written.length);
  const rows = records.map((record) => written.map((key) => record.get(key) ?? ""));
  const findEarlier = repeatFinder(rows, [...written.keys()]);
  for (const [index, row] of rows.entries()) {
    if (row.some((cell) => /\0|\p{Surrogate}/u.test(cell))) {
      throw sheetError(file, lines[index], "a value holds a NUL, or half of a character");
    }
    const earlier = findEarlier(index);
    if (earlier < 0) continue;
    const message = `record ${index + 1} repeats record ${earlier + 1}`;
    throw sheetError(
      file,
      lines[index],
      message,
      "remove it, or add a key that tells the two apart",
    );
  }
  const header = { cells: written, next: 0 };
  const reading: Reading = { header, top: { rows: [], lines: [] }, hasRecords: true };
  return { ...nameColumns(written), written, rows, lines, reading };
}

/** JSON Lines has a record on each line, and no brackets around them. */
function asOneList(text: string): string {
  const isJsonLines = /^\s*\{[^\n]*\}[ \t]*\n\s*\{/.test(text) || /^\s*\{[^\n[]*\}\s*$/.test(text);
  return isJsonLines ? `[${text.replace(/\}(?=[ \t]*\n\s*\{)/g, "},")}]` : text;
}

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]\n]|[^\s,:{}[\]"]+/g;

/**
 * Reads valid JSON that is a list of flat records, much faster than the YAML reader. Gives
 * undefined for anything else, which that reader then reads or explains.
 */
function fromFlatJson(text: string): Records | undefined {
  try {
    if (!Array.isArray(JSON.parse(text))) return undefined;
  } catch {
    return undefined;
  }
  // JSON.parse has checked the syntax, but it does not keep a number's text or a record's line.
  const found: Records = { records: [], lines: [] };
  let [line, depth] = [1, 0];
  let key: string | undefined;
  for (const [token] of text.matchAll(JSON_TOKEN)) {
    if (token === "\n") line++;
    else if (token === "]" || token === "}") depth--;
    else if (depth < 2) {
      if (token !== "[{"[depth++]) return undefined;
      if (token === "[") continue;
      found.records.push(new Map());
      found.lines.push(line);
    } else if (token === "[" || token === "{") return undefined;
    else if (key === undefined) key = textOf(token);
    else {
      const record = found.records.at(-1)!;
      if (record.has(key)) return undefined;
      record.set(key, textOf(token));
      key = undefined;
    }
  }
  return found;
}

function textOf(token: string): string {
  if (token[0] !== '"') return token === "null" ? "" : token;
  return token.includes("\\") ? JSON.parse(token) : token.slice(1, -1);
}

function fromYaml(text: string, file: string, section: string | undefined): Records {
  const diagnostics = new Diagnostics(file, text);
  const root = readDocument(diagnostics);
  const checker = new ValueChecker(diagnostics);
  const found: Records = { records: [], lines: [] };
  for (const item of root && diagnostics.errors === 0 ? listIn(root, file, section).items : []) {
    if (item.kind !== "mapping") {
      const hint = "write each row as a record, such as { sample: S1, lane: 1 }";
      diagnostics.error(item.at, "this item of the list is not a record", hint);
      break;
    }
    checker.checkCommas(item);
    const record = new Map<string, string>();
    for (const [key, { value }] of item.entries) {
      if (value.kind === "text") record.set(key, value.text);
      else {
        const hint = "give each value a record or a key of its own";
        diagnostics.error(
          value.at,
          `${quoted(key)} is a ${value.kind}, but a cell holds one value`,
          hint,
        );
      }
    }
    if (diagnostics.errors > 0) break;
    found.records.push(record);
    found.lines.push(problemAt(diagnostics, item.at, "").place!.line!);
  }
  if (diagnostics.errors > 0) throw new InputError(diagnostics.problems());
  return found;
}

/** The list at the top of the file, or below the key that `section` names, or the only list there. */
function listIn(root: Node, file: string, section: string | undefined): List {
  if (root.kind === "list" && section === undefined) return root;
  if (root.kind === "list") {
    throw sheetError(
      file,
      undefined,
      `is one list, with no section ${quoted(section!)}`,
      "remove section:",
    );
  }
  const lists = new Map<string, List>();
  for (const [key, { value }] of root.kind === "mapping" ? root.entries : []) {
    if (value.kind === "list" && value.items[0]?.kind !== "text") lists.set(key, value);
  }
  if (lists.size === 0) {
    const hint = 'a sheet in JSON or YAML looks like [{ "sample": "S1" }, { "sample": "S2" }]';
    throw sheetError(file, undefined, "has no list of records", hint);
  }
  const names = [...lists.keys()];
  return lists.get(choose(file, "list", names, section, names))!;
}

const SCHEMA_LIMIT_MB = 10;

/** Gives a schema's file as JSON text. Throws InputError. */
export function readSchemaFile(path: string, shownAs: string): string {
  const text = readYamlText(path, "a schema", SCHEMA_LIMIT_MB, shownAs);
  const diagnostics = new Diagnostics(shownAs, text);
  const root = readDocument(diagnostics);
  if (root && root.kind !== "mapping") {
    diagnostics.error(root.at, "this is not a JSON Schema", "a small one is: required: [sample]");
  }
  if (diagnostics.errors > 0) throw new InputError(diagnostics.problems());
  return JSON.stringify(typedData(root!));
}
