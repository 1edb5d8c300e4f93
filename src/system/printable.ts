// Makes text from users, logs and schedulers safe to show on a terminal.

/** C0 and C1 controls, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
/** The forms of ECMA-48: control sequences, titles and links, other escapes, and the two shifts. */
const TERMINAL_CODES =
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x0e\x0f]/g;
const NAMED: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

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
