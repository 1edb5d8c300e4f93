// Plain text for people: what the views and the command share.
import { isAbsolute, relative, sep } from "node:path";
import { stripVTControlCharacters } from "node:util";

/** C0 and C1 controls, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
/** The forms of ECMA-48: control sequences, titles and links, other escapes, and the two shifts. */
const TERMINAL_CODES =
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x0e\x0f]/g;
const NAMED: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };
export type Colour = keyof typeof CODES;
export type Paint = (colour: Colour, text: string) => string;

export const unpainted: Paint = (_colour: Colour, text: string): string => text;
export const painted: Paint = (colour: Colour, text: string): string =>
  text && `\x1b[${CODES[colour]}m${text}\x1b[0m`;

/** One line that a terminal shows and does not obey: control characters are spelled out. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, spell);
}

/** Lines that a program wrote. Its terminal codes are dropped: spelled out, they hide the words. */
export function printableLines(text: string): string[] {
  const lines = text.replace(TERMINAL_CODES, "").trimEnd().split(/\r?\n/);
  return lines.map((line: string): string => printable(line.replaceAll("\t", "    ")));
}

function spell(character: string): string {
  const code = character.charCodeAt(0);
  return (
    NAMED[character] ??
    (code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`)
  );
}

/** `12,345`. Starting Intl would cost more than a small `flow validate` does. */
export function number(value: number): string {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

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

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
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
