// Where a sheet's columns came from, for the messages about names that it does not have.
import { didYouMean } from "../../pipeline/place.js";
import { headerHint, likelyKeys } from "./header-hint.js";
import type { Sheet } from "./table.js";

/** An origin is kept in memory only, so a sheet that comes from the file cache has none. */
export interface SheetOrigin extends Omit<Sheet, "rows"> {
  file: string;
  /** The first column, which is the same array as in the table that was made of the sheet. */
  firstColumn: string[];
}

const MAX_SHEETS_SHOWN = 3;

type Explanation = [message: string, hint?: string];

/** The message and hint for a name that is no variable, given the usual message. */
export function explainUnknown(
  name: string,
  message: string,
  sheets: readonly SheetOrigin[],
  known: Iterable<string>,
): Explanation {
  const repeated = explainRepeated(name, sheets);
  if (repeated) return repeated;
  const first = sheets.slice(0, 100);
  const suspects = first.filter(({ reading }) => likelyKeys(reading, name).length > 0);
  const isTypo = didYouMean(name, [...known, ...first.flatMap(({ columns }) => columns)]) !== "";
  const shown = (suspects.length > 0 || isTypo ? suspects : first).slice(0, MAX_SHEETS_SHOWN);
  const hints = shown.map(({ file, reading }) => headerHint(file, reading, name));
  return hints.length > 0 ? [message, hints.join("\n")] : [message];
}

/** Gives undefined unless several columns of one sheet would have this name. */
export function explainRepeated(
  name: string,
  sheets: readonly SheetOrigin[],
): Explanation | undefined {
  const sheet = sheets.find(({ repeated }) => repeated.has(name));
  if (!sheet) return undefined;
  const names = sheet.repeated.get(name)!;
  const place = `${sheet.file}, line ${sheet.reading.header.line}`;
  const choices = names.length > 2 ? `one of ${names[0]} to ${names.at(-1)}` : names.join(" or ");
  return [
    `"${name}" is the name of ${names.length} columns in ${place}`,
    `write ${choices}; they are numbered from the left`,
  ];
}
