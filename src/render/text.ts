// Plain text for people: what the views and the command share.
import { isAbsolute, relative, sep } from "node:path";
import { stripVTControlCharacters } from "node:util";

import { number } from "./quantities.js";

export { groupBy } from "../system/collections.js";
export { printable, printableLines } from "../system/printable.js";
export { number };

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };
export type Colour = keyof typeof CODES;
export type Paint = (colour: Colour, text: string) => string;

export const unpainted: Paint = (_colour: Colour, text: string): string => text;
export const painted: Paint = (colour: Colour, text: string): string =>
  text && `\x1b[${CODES[colour]}m${text}\x1b[0m`;

/** `1 task`, `2 tasks` */
export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** `a, b, c and 4 more` */
export function some(words: string[], most: number): string {
  if (words.length <= most + 1) return words.join(", ");
  return `${words.slice(0, most).join(", ")} and ${number(words.length - most)} more`;
}

/** Relative to the current folder, if it is inside it. */
export function shortPath(path: string): string {
  if (!isAbsolute(path)) return path;
  const inside = relative(process.cwd(), path);
  return inside.split(sep)[0] === ".." ? path : inside || ".";
}

/** A cell wider than this pushes its own row along, and leaves the other rows alone. */
const WIDEST = 100;

/**
 * Lines with their cells aligned. Cells may be coloured. The columns in `right` are aligned to the
 * right.
 */
export function columns(rows: string[][], right: number[] = []): string[] {
  const sizes = rows.map((row) => row.map((cell) => widthOf(cell)));
  const widths: number[] = [];
  for (const row of sizes) {
    for (const [i, size] of row.entries())
      widths[i] = Math.max(widths[i] ?? 0, size > WIDEST ? 0 : size);
  }
  return rows.map((row, r) => {
    const cells = row.map((cell, i) => {
      const padding = " ".repeat(Math.max(0, widths[i]! - sizes[r]![i]!));
      return right.includes(i) ? padding + cell : cell + padding;
    });
    return cells
      .filter((cell) => cell !== "")
      .join("  ")
      .trimEnd();
  });
}

/** The columns that text takes on a terminal. */
export function widthOf(text: string): number {
  const bare = text.includes("\x1b") ? stripVTControlCharacters(text) : text;
  if (/^[ -~]*$/.test(bare)) return bare.length;
  // The Unicode tables of string-width take longer to set up than Node takes to start, so that
  // package is loaded only for text that needs them.
  return (require("string-width") as typeof import("string-width")).default(bare);
}
