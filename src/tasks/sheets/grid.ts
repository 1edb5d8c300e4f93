import { InputError, type Problem } from "../../system/errors.js";

/** Rows of cells as the file holds them, before a header is found. `lines[i]` is where `rows[i]` starts. */
export interface Grid {
  rows: string[][];
  lines: number[];
}

/** Sheets and `lines` files larger than this are refused unread. */
export const LIMIT_MB = 256;
export const MOST_ROWS = 5_000_000;

export function problemOnLine(file: string, line: number | undefined, message: string, hint?: string): Problem {
  return { severity: "error", message, place: { file, line }, hint };
}

export function refusal(file: string, line: number | undefined, message: string, hint?: string): InputError {
  return new InputError([problemOnLine(file, line, message, hint)]);
}

/** Throws if the text has more lines than a table may have rows. */
export function requireFewLines(text: string, file: string): void {
  if (text.length <= MOST_ROWS) return;
  let lines = 0;
  for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1)) {
    if (++lines > MOST_ROWS + 1) {
      throw refusal(file, undefined, `has more than the limit of ${MOST_ROWS.toLocaleString("en")} rows`);
    }
  }
}

/** How many cells a row has, not counting empty ones at its end. */
export function extent(row: readonly string[]): number {
  let length = row.length;
  while (length > 0 && row[length - 1] === "") length--;
  return length;
}
