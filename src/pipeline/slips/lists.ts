// Several values that YAML reads as one. Only text without quotes is checked, so quotes say that
// one value is meant.
import { quoted } from "../place.js";
import type { List, Text } from "../yaml/document.js";
import { isInBrackets, type SlipContext, sourceOf } from "./context.js";

const IF_MEANT = "if one value is meant, put it in quotes";
/** The marks that word processors put before the items of a list. */
const BULLET = /^[‐-―−•·◦▪●\uf0b7]\s/;
const FILE_NAME = /^[^\s-]\S*\.[a-zA-Z][a-zA-Z0-9]{0,7}$/;

/** Warns of items whose dashes are not YAML's, or are indented too far. Returns whether it did. */
export function checkJoinedItems(context: SlipContext, value: Text): boolean {
  if (!value.plain || !/\s/.test(value.text)) return false;
  const { diagnostics } = context;
  const message = `YAML reads ${quoted(value.text)} as one value, not as items of a list`;
  if (BULLET.test(value.text) || /^-\u00a0/.test(value.text)) {
    diagnostics.warn(
      value.at,
      message,
      'start each item with a hyphen and an ordinary space: "- "',
    );
    return true;
  }
  const source = sourceOf(context, value);
  const dash = /\n[ \t]*[-‐-―−•·◦▪●]\s/.exec(source);
  if (dash) {
    const hint = 'start each item with "- ", all in the same column';
    diagnostics.warn(value.at + dash.index + dash[0].length - 2, message, hint);
    return true;
  }
  const lines = source.split("\n").map((line) => line.trim());
  const words = lines.map((line) => line.replace(/^-(?=\w\w)/, ""));
  const isOneToALine = lines.length > 1 && lines.every((line) => !/\s/.test(line));
  if (!isOneToALine || !(areAlike(words) || words.every((word) => /^\w+$/.test(word))))
    return false;
  // Options such as -O2 and -Wall may well be written one to a line.
  if (lines[0]!.startsWith("-") && !areAlike(words)) return false;
  diagnostics.warn(
    value.at,
    message,
    `start each item with "- ", or separate them by commas in [ ]`,
  );
  return true;
}

/** Warns of `[S1 S2]` and `[S1 S2, S3]`, but not of `[New York, Paris]` or `[-O2 -g]`. */
export function checkBracketItems(context: SlipContext, list: List): void {
  if (!isInBrackets(context, list)) return;
  for (const item of list.items) {
    if (item.kind !== "text" || !item.plain || !/[ ;]/.test(item.text)) continue;
    const words = item.text.split(/[ ;]+/).filter(Boolean);
    const isSuspect =
      list.items.length === 1 ? !/(^| )-[-a-zA-Z]/.test(item.text) : areAlike(words);
    if (isSuspect && words.length > 1) warnOfOneValue(context, item, words);
  }
}

/**
 * Warns of `a.txt, b.txt` outside brackets. Spaces alone may separate the words of a variable on
 * purpose, for a script to split, so they count only for a path or a variable of `each`.
 */
export function checkOneValue(
  context: SlipContext,
  value: Text,
  role: "each" | "path" | "variable",
): void {
  const { text, plain } = value;
  if (!plain || !/[ ,;]/.test(text) || sourceOf(context, value).includes("\n")) return;
  const words = text.split(role === "variable" ? /[,;] +/ : /[,; ]+/).filter(Boolean);
  if (words.length < 2 || /\{[^}]*,/.test(text.slice(0, 1000)) || /(^| )-[-a-zA-Z]/.test(text))
    return;
  const isList =
    role === "each" ||
    words.every((word) => FILE_NAME.test(word)) ||
    (role === "variable" ? areAlike(words) : text.split(", ").length === words.length);
  if (isList) warnOfOneValue(context, value, words);
}

/** Whether the words are all file names, or differ only in their numbers. */
function areAlike(words: string[]): boolean {
  const shapes = new Set(words.map((word) => word.replace(/\d[\d.]*/g, "0")));
  const areNumbered = shapes.size === 1 && /^\S*\d\S*$/.test(words[0]!.slice(0, 200));
  return areNumbered || words.every((word) => FILE_NAME.test(word));
}

function warnOfOneValue({ diagnostics }: SlipContext, value: Text, words: string[]): void {
  const items = words
    .slice(0, 4)
    .map((word) => (/^[\w./*+-]+$/.test(word) && word[0] !== "*" ? word : quoted(word)));
  const list = `[${items.join(", ")}${words.length > 4 ? ", …" : ""}]`;
  diagnostics.warn(
    value.at,
    `${quoted(value.text)} is one value, not a list`,
    `write ${list}; ${IF_MEANT}`,
  );
}
