// Where a sheet's columns came from, for the messages about names that it does not have.
import { quoted } from "../../pipeline/place.js";
import type { Sheet } from "./table.js";

/** It is kept in memory only, so a sheet that comes from the file cache has none. */
export interface SheetOrigin extends Omit<Sheet, "rows"> {
  file: string;
  /** The first column, which is the same array as in the table that was made of the sheet. */
  firstColumn: string[];
}

/** The message and hint for a name that is no variable, given the usual message. */
export function explainUnknown(
  _name: string,
  message: string,
  sheets: readonly SheetOrigin[],
): [message: string, hint?: string] {
  const hints = sheets
    .slice(0, 3)
    .map(({ file, columns }) => `${file} has ${quoted(columns.join())}`);
  return [message, hints.join("\n") || undefined];
}
