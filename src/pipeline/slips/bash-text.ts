// Tells a script's commands from its strings, comments and here-documents, which may hold anything.
// This is not a parser: a script that misleads it can only gain or lose a warning.

/** What a character of a script is part of. */
export const PART = { code: 0, doubleQuoted: 1, literal: 2, comment: 3 } as const;

const CODE_MARKS = [
  // An escaped character.
  /\\[\s\S]/,
  // A string in $'…', whose escapes are counted so that the match cannot overflow the stack.
  /\$'[^'\\]*(?:\\[\s\S][^'\\]*){0,9999}'?/,
  // A string in single quotes.
  /'[^']*'?/,
  // A comment.
  /(?<![^\s;&|(])#[^\n]*/,
  // A here-string, or the start of a here-document and the word that ends it.
  /<<<|<<-?[ \t]*['"\\]?([\w.!@%+-]+)['"]?/,
  // A bracket, a double quote or a line end.
  /\$?\(\(|["()\n]/,
];
const IN_CODE = new RegExp(CODE_MARKS.map(({ source }) => source).join("|"), "g");
const IN_DOUBLE_QUOTES = /\\[\s\S]|\$\(\(?|"/g;

/** Gives the `PART` of each character. Single quotes, escapes and here-documents are `literal`. */
export function bashParts(script: string): Uint8Array {
  const parts = new Uint8Array(script.length);
  /** The quotes and brackets that are open. Both brackets of `((` are noted as arithmetic. */
  const open: ('"' | "(" | "((")[] = [];
  let endWords: string[] = [];
  for (let at = 0; at < script.length; ) {
    const inQuotes = open.at(-1) === '"';
    const marks = inQuotes ? IN_DOUBLE_QUOTES : IN_CODE;
    marks.lastIndex = at;
    const found = marks.exec(script);
    const [start, mark] = found ? [found.index, found[0]] : [script.length, ""];
    if (inQuotes) parts.fill(PART.doubleQuoted, at, start);
    at = start + mark.length;
    if (/^(\\|\$?')/.test(mark)) parts.fill(PART.literal, start, at);
    else if (mark.startsWith("#")) parts.fill(PART.comment, start, at);
    else if (mark === ")" || (mark === '"' && inQuotes)) open.pop();
    else if (mark === '"') open.push('"');
    else if (mark.endsWith("((")) open.push("((", "((");
    else if (mark.endsWith("(")) open.push("(");
    else if (found?.[1] && open.at(-1) !== "((") endWords.push(found[1]);
    else if (mark === "\n") {
      for (const word of endWords) at = endOfHereDocument(script, at, word);
      parts.fill(PART.literal, start + 1, at);
      endWords = [];
    }
  }
  return parts;
}

function endOfHereDocument(script: string, start: number, word: string): number {
  let at = start;
  while (at < script.length) {
    const next = script.indexOf("\n", at) + 1 || script.length;
    const isLast = script.slice(at, next).trim() === word;
    at = next;
    if (isLast) break;
  }
  return at;
}
