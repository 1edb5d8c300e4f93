// Word processors, web pages and PDF files put look-alikes in place of quotes, hyphens and spaces.
import type { Text } from "../yaml/document.js";
import { PART } from "./bash-text.js";
import { lineAround, MAX_PER_VALUE, offsetOf, type SlipContext, sourceOf } from "./context.js";

interface LookAlike {
  pattern: RegExp;
  name: string;
  fix: string;
  /** Whether the character is a slip even in a value that the user put in quotes. */
  evenInQuotes: boolean;
}

const LOOK_ALIKES: LookAlike[] = [
  {
    // An apostrophe inside or after a word is prose, so a single quote must start a word.
    pattern: /[“”„]|(?<![\p{L}\p{N}])[‘’‚]/gu,
    name: "a curly quote",
    fix: `type a straight quote, " or '`,
    evenInQuotes: false,
  },
  {
    // A dash counts at the start of a word, inside an option or a number, but not between words.
    pattern:
      /(?<=^|[\s=,"'(-]|(?:^|\s)--?[\w-]{1,40}|\d[eE])[‐-―−－](?=[\w.‐-―−-])|(?<=\w)[‐‑](?=\w)/g,
    name: "a dash that is not a hyphen",
    fix: "type - or --",
    evenInQuotes: true,
  },
  {
    pattern: /[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g,
    name: "a no-break or wide space",
    fix: "type an ordinary space",
    evenInQuotes: true,
  },
  {
    pattern: /[\u00ad\u200b\u200e\u200f\u2028\u2029\u202a-\u202e\u2060\ufeff]/g,
    name: "an invisible character",
    fix: "delete it",
    evenInQuotes: true,
  },
  {
    // These marks are in place in Chinese or Japanese text, so they count only beside ASCII.
    pattern: /(?<=[ -~])[，、；：｜＝＄＞＜（）](?=[\n -~]|$)/g,
    name: "a full-width mark",
    fix: "type its ASCII form",
    evenInQuotes: false,
  },
  {
    pattern: /(?<=[ -~])[ﬀ-ﬄ]|[ﬀ-ﬄ](?=[a-z])/g,
    name: "a ligature",
    fix: "type its letters one by one",
    evenInQuotes: true,
  },
];

const NOT_ASCII = /[^\0-\x7f]/;

function describe(character: string, { name }: LookAlike): string {
  return `U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")} is ${name}`;
}

/** The value is checked as it is written, so an escape such as "\u00a0" gets no warning. */
export function checkPastedValue(context: SlipContext, value: Text): void {
  if (!NOT_ASCII.test(value.text)) return;
  // The YAML reader warns of a value that is wholly in curly quotes.
  if (value.plain && /^[“„‘].*[”“’]$/.test(value.text)) return;
  const source = sourceOf(context, value);
  for (const kind of LOOK_ALIKES.filter(({ evenInQuotes }) => evenInQuotes || value.plain)) {
    const index = source.search(kind.pattern);
    if (index < 0) continue;
    const code = source.charCodeAt(index).toString(16).padStart(4, "0");
    const ifMeant = kind.evenInQuotes
      ? `write \\u${code} in double quotes`
      : "put the value in quotes";
    context.diagnostics.warn(
      value.at + index,
      `${describe(source[index]!, kind)}, and is part of the value`,
      `${kind.fix}; if it is meant, ${ifMeant}`,
    );
  }
}

/** Strings, comments and here-documents may hold any text, so only the commands are checked. */
export function checkPastedScript(context: SlipContext, script: Text, parts: Uint8Array): void {
  const { text } = script;
  if (!NOT_ASCII.test(text)) return;
  // The YAML reader warns of a value that is wholly in curly quotes.
  if (script.plain && /^[“„‘].*[”“’]$/.test(text)) return;
  for (const kind of LOOK_ALIKES) {
    let reported = 0;
    let lineEnd = -1;
    for (const { 0: character, index } of text.matchAll(kind.pattern)) {
      if (index < lineEnd || parts[index] !== PART.code) continue;
      context.diagnostics.warn(
        offsetOf(context, script, index, character),
        `${describe(character, kind)}, which bash takes for part of a word`,
        `${kind.fix}; if it is meant, put it in straight quotes`,
      );
      lineEnd = index + lineAround(text, index).after.length;
      if (++reported === MAX_PER_VALUE) break;
    }
  }
}
