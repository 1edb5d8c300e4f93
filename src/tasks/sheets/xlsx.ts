// Reads a worksheet's cells as the text that Excel shows. Ready-made readers give the stored number
// instead, so that a tube shown as 0036 would become 36.
import { format } from "numfmt";
import { didYouMean, quoted } from "../../pipeline/diagnostics.js";
import { type CellRange, columnIndex } from "../../pipeline/sheet-layout.js";
import {
  addRow,
  checkSize,
  choose,
  type ExcelTable,
  emptyGrid,
  type Grid,
  isComment,
  sheetError,
} from "./grid.js";
import { openWorkbook, type Workbook } from "./workbook.js";

const DATE = "yyyy-mm-dd";
/**
 * The formats of ECMA-376 part 1, 18.8.30. Excel shows 14 and 22 in each reader's own order of day
 * and month, so they are ISO dates here.
 */
const BUILT_IN: Record<number, string> = {
  1: "0",
  2: "0.00",
  3: "#,##0",
  4: "#,##0.00",
  9: "0%",
  10: "0.00%",
  11: "0.00E+00",
  12: "# ?/?",
  13: "# ??/??",
  14: DATE,
  15: "d-mmm-yy",
  16: "d-mmm",
  17: "mmm-yy",
  18: "h:mm AM/PM",
  19: "h:mm:ss AM/PM",
  20: "h:mm",
  21: "h:mm:ss",
  22: `${DATE} hh:mm`,
  37: "#,##0 ;(#,##0)",
  38: "#,##0 ;(#,##0)",
  39: "#,##0.00;(#,##0.00)",
  40: "#,##0.00;(#,##0.00)",
  45: "mm:ss",
  46: "[h]:mm:ss",
  47: "mm:ss.0",
  48: "##0.0E+0",
  // The rest are East Asian.
  32: "h:mm",
  33: "h:mm:ss",
  ...Object.fromEntries([27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58].map((id) => [id, DATE])),
};
/** These formats are dates in one East Asian language and times in another. */
const DATE_OR_TIME = [34, 35, 52, 53, 55, 56];
const DAYS_FROM_1900_TO_1904 = 1462;

/**
 * Reads the worksheet that is named, or else the only visible one with cells. A formula outside
 * `range` need not have been calculated. Throws InputError.
 */
export function readXlsx(
  bytes: Uint8Array,
  file: string,
  wanted: string | undefined,
  range: CellRange | undefined,
): Grid {
  const workbook = openWorkbook(bytes, file);
  if (wanted !== undefined)
    return readWorksheet(workbook, worksheetNamed(workbook, file, wanted).part, file, range);
  const grids = new Map<string, Grid>();
  for (const { name, part } of workbook.worksheets.filter(({ hidden }) => !hidden)) {
    const grid = readWorksheet(workbook, part, file, range);
    if (grid.rows.length > 0) grids.set(name, grid);
  }
  const names = [...grids.keys()];
  return names.length === 0
    ? emptyGrid()
    : grids.get(choose(file, "worksheet", names, undefined, names))!;
}

/** Finds an Excel table by its name, in any case, and reads its worksheet. Throws InputError. */
export function readExcelTable(
  bytes: Uint8Array,
  file: string,
  name: string,
  section: string | undefined,
): { grid: Grid; table: ExcelTable } {
  const workbook = openWorkbook(bytes, file);
  const worksheets =
    section === undefined ? workbook.worksheets : [worksheetNamed(workbook, file, section)];
  const tables = worksheets.flatMap(({ part }) =>
    workbook.tablesOf(part).map((table) => ({ part, table })),
  );
  const found = tables.find(({ table }) => table.name.toLowerCase() === name.toLowerCase());
  if (found)
    return {
      grid: readWorksheet(workbook, found.part, file, found.table.range),
      table: found.table,
    };
  const names = tables.map(({ table }) => table.name);
  const where = section === undefined ? "" : ` in the worksheet ${quoted(section)}`;
  const message = `has no Excel table named ${quoted(name)}${where}${didYouMean(name, names)}`;
  const hint =
    names.length > 0
      ? `it has ${names.map(quoted).join(", ")}`
      : "give range as cells, such as A5:F15; section names a worksheet";
  throw sheetError(file, undefined, message, hint);
}

function worksheetNamed({ worksheets }: Workbook, file: string, wanted: string): { part: string } {
  const names = worksheets.map(({ name }) => name);
  return worksheets[names.indexOf(choose(file, "worksheet", names, wanted, []))]!;
}

function readWorksheet(workbook: Workbook, part: string, file: string, range?: CellRange): Grid {
  const rows = new Map<number, string[]>();
  let [line, column, width, merged] = [0, 0, 0, 0];
  const put = (line: number, column: number, text: string): void => {
    if (text === "") return;
    if (text.includes("\0")) throw sheetError(file, line, "a cell holds a NUL character");
    if (!rows.has(line)) rows.set(line, []);
    width = Math.max(width, column + 1);
    checkSize(file, rows.size, rows.size * width + merged);
    rows.get(line)![column] = text;
  };
  let cell: { type?: string; style: number; value?: string; formula?: boolean } = { style: 0 };
  workbook.read(part, {
    open(name, { r, t, s, ref }) {
      if (name === "row") [line, column] = [Number(r ?? line + 1), -1];
      if (name === "f") cell.formula = true;
      if (name === "c") {
        column = r === undefined ? column + 1 : address(r).column;
        cell = { type: t, style: Number(s ?? 0) };
      }
      if (name !== "mergeCell" || !ref?.includes(":")) return;
      // A cell merged over several rows, such as a sample beside its lanes, belongs to each.
      const [top, bottom] = ref.split(":").map(address);
      const text = rows.get(top!.line)?.[top!.column] ?? "";
      for (let below = top!.line + 1; below <= bottom!.line && rows.has(below); below++, merged++) {
        put(below, top!.column, text);
      }
    },
    close(name, text) {
      if (name === "v" || name === "t") cell.value = (cell.value ?? "") + text;
      if (name !== "c") return;
      if (cell.formula && !cell.value && cell.type !== "str" && isInside(range, line, column)) {
        const hint = "open the file in a spreadsheet program and save it";
        throw sheetError(
          file,
          line,
          `the formula in column ${column + 1} has never been calculated`,
          hint,
        );
      }
      if (cell.value) put(line, column, shown(workbook, cell.value, cell.type, cell.style).trim());
    },
  });
  const grid = emptyGrid();
  for (const [line, cells] of rows) {
    const row = Array.from({ length: width }, (_, index) => cells[index] ?? "");
    addRow(isComment(row[0]!) ? grid.comments : grid, row, line);
  }
  return { ...grid, excelTables: workbook.tablesOf(part) };
}

function isInside(range: CellRange | undefined, line: number, column: number): boolean {
  if (!range) return true;
  return line >= range.top && line <= range.bottom && column >= range.left && column <= range.right;
}

/** `B7` is line 7 and column 1. */
function address(name: string): { line: number; column: number } {
  const [, letters = "A", digits] = /^([A-Z]{1,3})(\d+)$/.exec(name) ?? [];
  return { line: Number(digits), column: columnIndex(letters) };
}

function shown(workbook: Workbook, value: string, type: string | undefined, style: number): string {
  if (type === "b") return /^(1|true)$/i.test(value) ? "TRUE" : "FALSE";
  if (type === "d") return shownDate(value, workbook.formats[style]);
  if (type !== undefined && type !== "n") {
    const text = type === "s" ? (workbook.strings[Number(value)] ?? "") : value;
    const unescaped = text.replace(/_x([0-9A-Fa-f]{4})_/g, (_, code) =>
      String.fromCharCode(Number.parseInt(code, 16)),
    );
    return unescaped.replaceAll("\r\n", "\n");
  }
  const pattern = patternFor(workbook.formats[style], Number(value));
  if (pattern === undefined) {
    // Excel would round the number to fit its column. It keeps 15 digits of what was typed.
    return /^-?\d+$/.test(value) ? value : String(Number(Number(value).toPrecision(15)));
  }
  const isDate = /[dy]/i.test(pattern.replace(/"[^"]*"|\[[^\]]*\]|\\./g, ""));
  const number = Number(value) + (isDate && workbook.datesFrom1904 ? DAYS_FROM_1900_TO_1904 : 0);
  return formatted(pattern, number, value);
}

/** A cell of type `d` holds ISO 8601 text in place of a number of days. */
function shownDate(text: string, given: string | number | undefined): string {
  const [date, time = "00:00"] = text.replace(/Z$/, "").split("T");
  const days = (Date.parse(`${date}T${time}Z`) - Date.UTC(1899, 11, 30)) / 86_400_000;
  if (Number.isNaN(days)) return text;
  return formatted(
    patternFor(given, days) ?? (days % 1 === 0 ? DATE : `${DATE} hh:mm:ss`),
    days,
    text,
  );
}

/** Undefined for the General format. */
function patternFor(given: string | number | undefined, value: number): string | undefined {
  if (typeof given !== "number") return /^(general|@)$/i.test(given ?? "@") ? undefined : given;
  if (DATE_OR_TIME.includes(given)) return value < 1 ? "h:mm:ss" : DATE;
  return BUILT_IN[given];
}

function formatted(pattern: string, number: number, stored: string): string {
  return format(pattern, number, { throws: false, invalid: stored, overflow: stored, nbsp: false });
}
