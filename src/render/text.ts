// Plain text for people: what the views and the command share.
import { isAbsolute, relative, sep } from "node:path";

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
