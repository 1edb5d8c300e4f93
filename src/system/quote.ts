// Quotes text as words for a shell.
const PLAIN = /^[\w@%+=:,./-]+$/;
const CONTROL = /[\x00-\x1f\x7f]/;

/**
 * One word for any POSIX shell that stands for exactly `text`. It keeps line breaks as they are.
 */
export function quoteForSh(text: string): string {
  return PLAIN.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The same for bash, but never spanning lines, since the wrapper reads its table by line. */
export function quote(text: string): string {
  if (!CONTROL.test(text)) return quoteForSh(text);
  return `$'${text.replace(/[\x00-\x1f\x7f\\']/g, escapeCharacter)}'`;
}

/** A command as it could be pasted into bash. */
export function commandLine(argv: readonly string[]): string {
  return argv.map(quote).join(" ");
}

function escapeCharacter(character: string): string {
  if (character === "\t") return "\\t";
  return character === "\n" ? "\\n" : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
}
