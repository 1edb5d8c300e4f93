// The characters that word processors, web pages and PDF files put in place of what was typed.

export interface LookAlike {
  pattern: RegExp;
  name: string;
  fix: string;
  isQuote?: true;
}

export const NOT_ASCII = /[^\0-\x7f]/;

export const LOOK_ALIKES: LookAlike[] = [
  {
    // An apostrophe inside or after a word is prose, so a single quote must start a word.
    pattern: /[“”„]|(?<![\p{L}\p{N}])[‘’‚]/gu,
    name: "a curly quote",
    fix: `type a straight quote, " or '`,
    isQuote: true,
  },
  {
    // A dash counts at the start of a word, inside an option or a number, but not between words.
    pattern:
      /(?<=^|[\s=,"'(-]|(?:^|\s)--?[\w-]{1,40}|\d[eE])[‐-―−－](?=[\w.‐-―−-])|(?<=\w)[‐‑](?=\w)/g,
    name: "a dash that is not a hyphen",
    fix: "type - or --",
  },
  {
    pattern: /[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g,
    name: "a no-break or wide space",
    fix: "type an ordinary space",
  },
  {
    pattern: /[\u00ad\u200b\u200e\u200f\u2028\u2029\u202a-\u202e\u2060\ufeff]/g,
    name: "an invisible character",
    fix: "delete it",
  },
  {
    // These marks are in place in Chinese or Japanese text, so they count only beside ASCII.
    pattern: /(?<=[ -~])[，、；：｜＝＄＞＜（）](?=[\n -~]|$)/g,
    name: "a full-width mark",
    fix: "type its ASCII form",
  },
  {
    pattern: /(?<=[ -~])[ﬀ-ﬄ]|[ﬀ-ﬄ](?=[a-z])/g,
    name: "a ligature",
    fix: "type its letters one by one",
  },
];

export function describeLookAlike(character: string, { name }: LookAlike): string {
  return `U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")} is ${name}`;
}
