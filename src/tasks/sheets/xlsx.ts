// A worksheet's cells, as the text that Excel shows. Ready-made readers give the stored number instead, so that a
// tube shown as 0036 would become 36.
import { format } from "numfmt";
import { addRow, emptyGrid, type Grid, isComment, refusal, requireRoom } from "./grid.js";
import { choose } from "./section.js";
import { openWorkbook, type Workbook } from "./workbook.js";

const DATE = "yyyy-mm-dd";
/** ECMA-376 part 1, 18.8.30. Excel shows 14 and 22 in each reader's own order of day and month, so they are ISO here. */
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
  45: "mm:ss",
  46: "[h]:mm:ss",
  47: "mm:ss.0",
  // East Asian dates.
  ...Object.fromEntries([27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58].map((id) => [id, DATE])),
};
const DAYS_FROM_1900_TO_1904 = 1462;

/** The worksheet that is named, else the only visible one with cells. Throws InputError. */
export function readXlsx(bytes: Uint8Array, file: string, wanted: string | undefined): Grid {
  const workbook = openWorkbook(bytes, file);
  const names = workbook.worksheets.map(({ name }) => name);
  if (wanted !== undefined) {
    const { part } =
      workbook.worksheets[names.indexOf(choose(file, "worksheet", names, wanted, []))]!;
    return readWorksheet(workbook, part, file);
  }
  const grids = new Map<string, Grid>();
  for (const { name, part } of workbook.worksheets.filter(({ hidden }) => !hidden)) {
    const grid = readWorksheet(workbook, part, file);
    if (grid.rows.length > 0) grids.set(name, grid);
  }
  return grids.size === 0
    ? emptyGrid()
    : grids.get(choose(file, "worksheet", names, undefined, [...grids.keys()]))!;
}

function readWorksheet(workbook: Workbook, part: string, file: string): Grid {
  const rows = new Map<number, string[]>();
  let [line, column, width, merged] = [0, 0, 0, 0];
  const put = (line: number, column: number, text: string): void => {
    if (text === "") return;
    if (text.includes("\0")) throw refusal(file, line, "a cell holds a NUL character");
    if (!rows.has(line)) rows.set(line, []);
    width = Math.max(width, column + 1);
    requireRoom(file, rows.size, rows.size * width + merged);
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
      // A cell merged over several rows, such as a sample beside its lanes, belongs to each of them.
      const [top, bottom] = ref.split(":").map(address);
      const text = rows.get(top!.line)?.[top!.column] ?? "";
      for (let below = top!.line + 1; below <= bottom!.line && rows.has(below); below++, merged++) {
        put(below, top!.column, text);
      }
    },
    close(name, text) {
      if (name === "v" || name === "t") cell.value = (cell.value ?? "") + text;
      if (name !== "c") return;
      if (cell.formula && !cell.value && cell.type !== "str") {
        const hint = "open the file in a spreadsheet program and save it";
        throw refusal(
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
  return grid;
}

/** `B7` is line 7 and column 1. */
function address(name: string): { line: number; column: number } {
  const [, letters = "A", digits] = /^([A-Z]{1,3})(\d+)$/.exec(name) ?? [];
  const column = [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0) - 1;
  return { line: Number(digits), column };
}

function shown(workbook: Workbook, value: string, type: string | undefined, style: number): string {
  if (type === "b") return value === "1" ? "TRUE" : "FALSE";
  if (type !== undefined && type !== "n") {
    const text = type === "s" ? (workbook.strings[Number(value)] ?? "") : value;
    const unescaped = text.replace(/_x([0-9A-F]{4})_/g, (_, code) =>
      String.fromCharCode(Number.parseInt(code, 16)),
    );
    return unescaped.replaceAll("\r\n", "\n");
  }
  const given = workbook.formats[style];
  const pattern = typeof given === "number" ? BUILT_IN[given] : given;
  if (pattern === undefined || /^(general|@)$/i.test(pattern)) {
    // In full, where Excel would fit it to the column; 15 digits is what it keeps of a typed number.
    return /^-?\d+$/.test(value) ? value : String(Number(Number(value).toPrecision(15)));
  }
  const isDate = /[dy]/i.test(pattern.replace(/"[^"]*"|\[[^\]]*\]|\\./g, ""));
  const number = Number(value) + (isDate && workbook.datesFrom1904 ? DAYS_FROM_1900_TO_1904 : 0);
  return format(pattern, number, { throws: false, invalid: value, overflow: value, nbsp: false });
}
