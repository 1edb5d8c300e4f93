// Slips in values: what YAML splits or joins, and what a word processor left. Quotes say that a
// value is meant as it stands, unless a check says otherwise.
import { type Diagnostics, isMisspelling, quoted, scriptOffset } from "../diagnostics.js";
import { entriesOf, type List, type Mapping, type Node, type Text } from "../yaml/document.js";
import { describeLookAlike, LOOK_ALIKES, NOT_ASCII } from "./look-alikes.js";

/** What a value is for. A `list` is a variable that jobs take value by value. */
export type Role = "list" | "variable" | "path" | "argument" | "filter" | "env" | "other";

type Piece = Pick<Text, "at" | "end" | "text">;

const IF_MEANT = "if one value is meant, put it in quotes";
/** The options of Grid Engine's qsub that take more than one argument. */
const SEVERAL_ARGUMENTS = ["-pe", "-binding", "-adds", "-mods", "-clears"];
/** The marks that word processors put before the items of a list. */
const BULLET = /^([‐-―−•·◦▪●\uf0b7]\s|-\u00a0)/;
const FILE_NAME = /^[^\s-]\S*\.[a-zA-Z][a-zA-Z0-9]{0,7}$/;
const NUMBER = /^[-+]?[\d.]+$/;
const OPTION = /(^|\s)[-‐-―−－]{1,2}[a-zA-Z]/;
/** Matches `~/x` and `~ann/x`, also in `--ref=~/x` or `/bin:~/bin`, but not scp's `host:~/x`. */
const HOME = /^~[\w.-]*\/|(?<=[\s=]|^[/$][^\s:]{0,200}:)~\//;
/** Each key of a table is compared with each other, so a wider table is not checked. */
const MAX_KEYS_COMPARED = 200;

export class ValueChecker {
  readonly #diagnostics: Diagnostics;
  /** The long values that have been checked, which an alias may repeat. */
  readonly #seen = new Set<Node>();

  constructor(diagnostics: Diagnostics) {
    this.#diagnostics = diagnostics;
  }

  check(node: Node, role: Role, isItem = false): void {
    if (node.bad || this.#seen.has(node)) return;
    if (node.size > 100) this.#seen.add(node);
    const isVariable = role === "list" || role === "variable";
    if (node.kind === "mapping") {
      this.checkCommas(node);
      for (const [, { value }] of entriesOf(node))
        this.check(value, isVariable ? "variable" : role, isVariable);
    } else if (node.kind === "list") {
      if (isVariable) this.#checkKeys(node);
      if (this.#isInBrackets(node) && role === "argument") this.#checkArguments(node);
      else if (this.#isInBrackets(node) && (isVariable || role === "path" || role === "filter")) {
        this.#checkCommasInList(node);
        this.#checkMissingComma(node);
      }
      for (const item of node.items) this.check(item, role, true);
    } else if (!this.#checkJoinedItems(node, role)) {
      this.#checkPasted(node);
      if (role === "path" || (isVariable && !isItem)) this.#checkOneValue(node, role);
      if (role === "env" || role === "argument") this.#checkTilde(node);
    }
  }

  /** Refuses `{ opts: a,b }`, which gives `opts` the value `a`, and a key `b` with no value. */
  checkCommas(mapping: Mapping): void {
    if (!this.#isInBrackets(mapping)) return;
    const { text } = this.#diagnostics;
    let pieces: Piece[] = [];
    for (const [key, { at, value }] of mapping.entries) {
      const end = at + key.length;
      const isBare =
        value.data === null && text.startsWith(key, at) && !/^\s*:/.test(text.slice(end, end + 80));
      if (pieces.length > 0 && isBare) {
        pieces.push({ at, end, text: key });
        continue;
      }
      this.#refuseSplit(pieces);
      pieces = isPlain(value) ? [value] : [];
    }
    this.#refuseSplit(pieces);
  }

  /** Refuses `[--mail-type=END,FAIL]` and `[-l, a=1,b=2]`, where an entry belongs to no option. */
  #checkArguments({ items }: List): void {
    let option = "";
    for (let i = 0; i < items.length; i++) {
      const item = items[i]!;
      if (item.kind !== "text") continue;
      if (item.text.startsWith("-")) option = item.text;
      const expectsValue = /^--?[\w-]+$/.test(item.text) || SEVERAL_ARGUMENTS.includes(option);
      if (expectsValue || option === "" || !item.plain) continue;
      const first = i;
      while (continuesValue(items[i + 1])) i++;
      this.#refuseSplit(items.slice(first, i + 1) as Text[]);
    }
  }

  /** Refuses `[--k=21,33, --fast]`, and numbers such as `[0,5, 1,5]` or `[1,000, 20]`. */
  #checkCommasInList({ items }: List): void {
    const touchesNext = (i: number): boolean => {
      const [item, next] = [items[i], items[i + 1]];
      return isPlain(item) && isPlain(next) && next.at === item.end + 1;
    };
    const touching = items.filter((_, i) => touchesNext(i)).length;
    // A list with no space after any comma is only typed that way.
    const hasSpaces = touching < items.length - 1;
    const isInPairs = items.length >= 4 && items.every((_, i) => touchesNext(i) === (i % 2 === 0));
    for (let i = 0; touching > 0 && i < items.length; i++) {
      const first = i;
      while (touchesNext(i) && continuesValue(items[i + 1])) i++;
      const pieces = items.slice(first, i + 1) as Text[];
      const whole = i > first ? pieces.map(({ text }) => text).join(",") : "";
      const isNumber =
        (hasSpaces && /^[1-9]\d{0,2}(,\d00)?(,0\d\d)+$/.test(whole)) ||
        (isInPairs && /^-?\d+,\d+$/.test(whole));
      if (isNumber || /^--?[a-zA-Z][\w-]*[= ]/.test(whole)) this.#refuseSplit(pieces, true);
    }
  }

  #refuseSplit(pieces: Piece[], mayBeMeant = false): void {
    if (pieces.length < 2) return;
    const whole = quoted(pieces.map(({ text }) => text).join(","));
    const ifMeant = mayBeMeant ? "; if several are meant, put a space after each comma" : "";
    this.#diagnostics.error(
      pieces[0]!.at,
      `YAML splits ${whole} at the comma, so ${quoted(pieces[1]!.text)} is an entry of its own`,
      `put the value in quotes: ${whole}${ifMeant}`,
    );
  }

  /** Refuses items whose dashes are not YAML's, or are indented too far. Returns whether it did. */
  #checkJoinedItems(value: Text, role: Role): boolean {
    if (!value.plain || !/\s/.test(value.text)) return false;
    const refuse = (index: number, hint: string): true => {
      const message = `YAML reads ${quoted(value.text)} as one value, not as items of a list`;
      this.#diagnostics.error(value.at + index, message, `${hint}; ${IF_MEANT}`);
      return true;
    };
    if (BULLET.test(value.text))
      return refuse(0, 'start each item with a hyphen and an ordinary space: "- "');
    const source = this.#sourceOf(value);
    const dash = /\n[ \t]*[-‐-―−•·◦▪●]\s/.exec(source);
    if (dash)
      return refuse(
        dash.index + dash[0].length - 2,
        'start each item with "- ", all in the same column',
      );
    // The words of another variable may be written one to a line, for a script to split.
    if (role !== "list" && role !== "path" && role !== "filter") return false;
    const lines = source.split("\n").map((line) => line.trim());
    if (lines.length < 2 || lines.some((line) => /\s/.test(line))) return false;
    // So may options, such as -O2 and -Wall.
    if (lines[0]!.startsWith("-") && !areAlike(lines.map((line) => line.slice(1)))) return false;
    return refuse(0, 'start each item with "- ", or separate them by commas in [ ]');
  }

  /** Refuses `[S1 S2]` and `[S1, S2 S3]`, but not `[Homo sapiens]` or `[64, 64 64]`. */
  #checkMissingComma({ items }: List): void {
    const spaced = items.filter(
      (item): item is Text => item.kind === "text" && /[ ;]/.test(item.text),
    );
    if (spaced.length !== 1 || !spaced[0]!.plain) return;
    const words = spaced[0]!.text.split(/[ ;]+/).filter(Boolean);
    const mayBeMeant = items.length > 1 && words.every((word) => NUMBER.test(word));
    if (!mayBeMeant && areAlike(words)) this.#refuseOneValue(spaced[0]!, words);
  }

  /** Refuses `a.txt, b.txt` and `1..3` outside brackets. */
  #checkOneValue(value: Text, role: Role): void {
    const { text, plain, at } = value;
    if (!plain) return;
    const [, from, to] = (role !== "path" && /^(\d+)\.\.(\d+)$/.exec(text)) || [];
    if (from) {
      const hint = `write { from: ${from}, to: ${to} }; ${IF_MEANT}`;
      this.#diagnostics.error(at, `${text} is one value here, not a range`, hint);
    }
    if (!/[ ,;]/.test(text) || /\{[^}]*,/.test(text.slice(0, 1000)) || OPTION.test(text)) return;
    // Spaces alone, or commas alone, may separate the words of a variable for a program to split.
    const words = text.split(role === "variable" ? /[,;] +/ : /[,; ]+/).filter(Boolean);
    const isTuple = role === "variable" && words.every((word) => NUMBER.test(word));
    const hasCommas = role !== "variable" && /^[\w-]+(, ?[\w-]+)+$/.test(text.slice(0, 1000));
    if (hasCommas || (!isTuple && areAlike(words))) this.#refuseOneValue(value, words);
  }

  #refuseOneValue(value: Text, words: string[]): void {
    const items = words
      .slice(0, 4)
      .map((word) => (/^[\w./*+-]+$/.test(word) && word[0] !== "*" ? word : quoted(word)));
    const list = `[${items.join(", ")}${words.length > 4 ? ", …" : ""}]`;
    const message = `${quoted(value.text)} is one value, not a list`;
    this.#diagnostics.error(value.at, message, `write ${list}; ${IF_MEANT}`);
  }

  #checkKeys({ items }: List): void {
    const rows = items.flatMap((item) => (item.kind === "mapping" ? item.entries : []));
    for (const { row, key, message, hint } of misspeltKeys(rows)) {
      this.#diagnostics.error(rows[row]!.get(key)!.at, message, hint);
    }
  }

  /** The value is checked as it is written, so an escape such as "\u00a0" passes. */
  #checkPasted(value: Text): void {
    if (!NOT_ASCII.test(value.text)) return;
    // Options often need quotes for YAML's sake, and no program takes these marks in them.
    const hasOptions = OPTION.test(value.text);
    if (!value.plain && !hasOptions) return;
    const source = this.#sourceOf(value);
    for (const kind of LOOK_ALIKES) {
      const index = source.search(kind.pattern);
      const isProse = kind.isQuote && (!value.plain || (index > 0 && !hasOptions));
      if (index < 0 || isProse) continue;
      const code = source.charCodeAt(index).toString(16).padStart(4, "0");
      const ifMeant =
        hasOptions && !kind.isQuote
          ? `write \\u${code} in double quotes`
          : "put the value in straight quotes";
      this.#diagnostics.error(
        value.at + index,
        `${describeLookAlike(source[index]!, kind)}, and is part of the value`,
        `${kind.fix}; if it is meant, ${ifMeant}`,
      );
    }
  }

  /** Bash expands a `~` that is typed in a script, but not one that comes out of a value. */
  #checkTilde(value: Text): void {
    const index = value.text.includes("~") ? value.text.search(HOME) : -1;
    if (index < 0 || this.#isInSingleQuotes(value)) return;
    this.#diagnostics.error(
      scriptOffset(this.#diagnostics, value, index),
      `"~" is not expanded in ${quoted(value.text)}, so it names a folder called ~`,
      "write the full path; if the ~ is meant, put the value in single quotes",
    );
  }

  /** A value as it is written in the file, with its quotes and indentation. */
  #sourceOf({ at, end }: Text): string {
    return this.#diagnostics.text.slice(at, end);
  }

  #isInSingleQuotes({ at }: Text): boolean {
    return this.#diagnostics.text[at] === "'";
  }

  /** Inside `[ ]` and `{ }`, YAML ends a value at each comma, with or without a space after it. */
  #isInBrackets({ at }: Node): boolean {
    return this.#diagnostics.text[at] === "[" || this.#diagnostics.text[at] === "{";
  }
}

export interface MisspeltKey {
  /** The first row that has the key. */
  row: number;
  key: string;
  message: string;
  hint: string;
}

/** The keys of a table that are nearly another, where no row has both. */
export function misspeltKeys(rows: ReadonlyMap<string, unknown>[]): MisspeltKey[] {
  const counts = new Map<string, number>();
  for (const row of rows) for (const key of row.keys()) counts.set(key, (counts.get(key) ?? 0) + 1);
  const keys = [...counts.keys()].filter((key) => counts.get(key)! < rows.length);
  if (keys.length > MAX_KEYS_COMPARED) return [];
  // The commoner key is taken for the right one, or else the earlier.
  keys.sort((a, b) => counts.get(b)! - counts.get(a)!);
  return keys.flatMap((key, index) => {
    const meant = keys
      .slice(0, index)
      .find(
        (other) => isMisspelling(key, other) && !rows.some((row) => row.has(key) && row.has(other)),
      );
    if (meant === undefined) return [];
    return {
      row: rows.findIndex((row) => row.has(key)),
      key,
      message: `this row has ${quoted(key)} and no ${quoted(meant)}, which would be empty`,
      hint: `write ${meant}; if both columns are meant, add ${meant}: "" to this row`,
    };
  });
}

function isPlain(node: Node | undefined): node is Text {
  return node?.kind === "text" && node.plain && node.text !== "";
}

function continuesValue(node: Node | undefined): boolean {
  return isPlain(node) && !node.text.startsWith("-");
}

/** Whether there are several words, which are all file names or differ only in their numbers. */
function areAlike(words: string[]): boolean {
  if (words.length < 2) return false;
  const shapes = new Set(words.map((word) => word.replace(/\d[\d.]*/g, "0")));
  const areNumbered = shapes.size === 1 && /\d/.test(words[0]!) && !/\s/.test(words[0]!);
  const endings = new Set(words.map((word) => word.slice(word.lastIndexOf("."))));
  // A program and its argument, as in "fit.py data.csv", have different endings.
  const isCall = endings.size > 1 && /\.(sh|py|pl|R|jl|jar)$/.test(words[0]!);
  return areNumbered || (!isCall && words.every((word) => FILE_NAME.test(word)));
}
