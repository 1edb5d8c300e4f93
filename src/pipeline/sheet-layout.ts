// The keys of a sheet that say where its table is: delimiter, header and range.
import { type Diagnostics, quoted } from "./diagnostics.js";
import type { SheetLayout } from "./model.js";
import { field, type Node, textField } from "./yaml/document.js";

/** A rectangle of cells, ends included. Lines count from 1 and columns from 0. */
export interface CellRange {
  top: number;
  bottom: number;
  left: number;
  right: number;
}

/** A key that is not given is absent, since the result is stored. */
export function readSheetLayout(diagnostics: Diagnostics, node: Node): SheetLayout {
  const layout: SheetLayout = {};
  const delimiter = textField(node, "delimiter");
  if (delimiter) {
    layout.delimiter = /^(tab|\\t)$/.test(delimiter.text) ? "\t" : delimiter.text;
    if (!/^(whitespace|[^"#\r\n])$/.test(layout.delimiter)) {
      diagnostics.error(
        delimiter.at,
        `delimiter must be one character, tab or whitespace, not ${quoted(delimiter.text)}`,
        'put the character in quotes, as in delimiter: "|"; a quote, # or a line end cannot be one',
      );
    }
  }
  const header = textField(node, "header");
  if (header) layout.header = /^false$/i.test(header.text) ? false : Number(header.text);
  const range = textField(node, "range");
  if (!range) return layout;
  layout.range = range.text;
  const cells = parseRange(range.text);
  if (!cells && !/^[\p{L}_\\][\p{L}\p{M}\p{N}_.\\]*$/u.test(range.text)) {
    diagnostics.error(
      range.at,
      `range must be cells or the name of an Excel table, not ${quoted(range.text)}`,
      "write the top left and bottom right cells, as in A5:F15; section names a worksheet",
    );
  } else if (cells && layout.header && layout.header > cells.bottom) {
    diagnostics.error(
      field(node, "header")!.at,
      `row ${layout.header} is below the range ${range.text}`,
      "header counts from the top of the file; without it, the range's first row is the header",
    );
  }
  return layout;
}

/** Reads `A5:F15`, or `A5:F` and `A:F`, which have no last row. Gives undefined for other text. */
export function parseRange(text: string): CellRange | undefined {
  const corners = /^([A-Z]{1,3})([1-9]\d{0,6})?:([A-Z]{1,3})([1-9]\d{0,6})?$/.exec(
    text.replaceAll("$", "").toUpperCase(),
  );
  if (!corners) return undefined;
  const [left, right] = [columnIndex(corners[1]!), columnIndex(corners[3]!)];
  const [top, bottom] = [Number(corners[2] ?? 1), Number(corners[4] ?? Infinity)];
  return left <= right && top <= bottom ? { top, bottom, left, right } : undefined;
}

/** `A` is 0, and `AA` is 26. */
export function columnIndex(letters: string): number {
  return [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0) - 1;
}

export function columnLetters(index: number): string {
  const last = String.fromCharCode(65 + (index % 26));
  return index < 26 ? last : columnLetters(Math.floor(index / 26) - 1) + last;
}
