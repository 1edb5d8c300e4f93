// Below ">" and inside quotes, YAML joins a script's lines with spaces. That is a fair way to write
// one long command, so the warning needs a sign that a line was meant to stand alone.
import { quoted } from "../place.js";
import type { Text } from "../yaml/document.js";
import { bashParts, PART } from "./bash-text.js";
import { type SlipContext, sourceOf } from "./context.js";

/** A pattern for any one of the words. */
function anyOf(words: string): string {
  return `(?:${words.split(/\s+/).join("|")})`;
}

/** These words start a command even after a launcher such as srun. */
const SHELL_WORDS = anyOf(`case cd do done echo elif else esac exit export fi for if mkdir module
  set source then touch while`);
/** These words start a command far more often than they continue one. */
const COMMON_PROGRAMS = anyOf(`awk bash cat chmod conda cp date grep gunzip gzip hostname java ln ls
  make mpirun mv perl printf pwd python python3 rm Rscript sed sleep sort srun tar wait wc`);
/** These commands take another command as their arguments. */
const LAUNCHERS = anyOf(`apptainer docker env mpiexec mpirun nice parallel podman singularity srun
  ssh sudo time timeout xargs`);

const STARTS_WITH_SHELL_WORD = new RegExp(`^(#|${SHELL_WORDS}([\\s;]|$))`);
const STARTS_WITH_PROGRAM = new RegExp(`^${COMMON_PROGRAMS}(\\s|$)`);
/** The last command is a launcher, such as `conda run`, or the list of a `for` loop. */
const TAKES_ANY_WORDS = new RegExp(
  `(^|[;&|(] *|=\\S* +)([\\w./-]*/)?(${LAUNCHERS}|\\w+ (run|exec)|for \\w+ in)\\b[^;&|)]*$`,
);
const OPEN_ARRAY = /\w=\([^)]*$/;
/** A line that ends like this either ends its command properly or has not begun it. */
const OPEN_END = /([;&|({,=<>]|(^|[\s;])(do|then|else|in|!|--)|^[\d&]?>\S+)$/;
/** The text of an echo may go on with one of these words. */
const PROSE = /^(an?|and|are|for the|in|is|of|on|or|that|the|to|with) /;

/** The loader warns of every script without quotes that has several lines. */
export function checkFolding(context: SlipContext, script: Text, key: string): void {
  const source = sourceOf(context, script);
  if (script.plain || source.startsWith("|") || !source.includes("\n")) return;
  const parts = bashParts(script.text);
  const lines = source.split("\n");
  let offset = script.at;
  /** How far into the script's text the lines so far reach. */
  let reached = 0;
  /** The text's line so far, which YAML may have made of several. */
  let command = "";
  let hasOptionLine = false;
  for (const [number, written] of lines.entries()) {
    const at = offset + written.length - written.trimStart().length;
    offset += written.length + 1;
    const line = unquote(written.trim(), source[0]!, number === 0, number === lines.length - 1);
    if (line === "") continue;
    const start = script.text.indexOf(line, reached);
    // An escape makes the line differ from the text, and then nothing more can be told.
    if (start < 0) return;
    const isJoined = reached > 0 && script.text.slice(reached, start) === " ";
    if (!isJoined) [command, hasOptionLine] = ["", false];
    else if (standsAlone(command, line, parts[reached]!, hasOptionLine)) {
      context.diagnostics.warn(
        at,
        `YAML joins this line to the one above: ${quoted(`${command.slice(-28)} ${line}`)}`,
        `write the script below "${key}: |", which keeps its lines apart`,
      );
      return;
    }
    hasOptionLine ||= line.startsWith("-");
    command = `${command} ${line}`.trim().slice(-1000);
    reached = start + line.length;
  }
}

/** A line of the file without YAML's own marks. `style` is the value's first character. */
function unquote(line: string, style: string, isFirst: boolean, isLast: boolean): string {
  if (style === ">") return isFirst ? "" : line;
  const inner = line.slice(isFirst ? 1 : 0, isLast ? -1 : undefined).trim();
  return style === "'" ? inner.replaceAll("''", "'") : inner.replace(/\\(["\\])/g, "$1");
}

/** `part` is what bash takes the space between the two lines for. */
function standsAlone(above: string, line: string, part: number, hasOptionLine: boolean): boolean {
  // A comment swallows the next line, and a backslash makes the space part of a word.
  if (part === PART.comment) return !line.startsWith("#");
  if (above.endsWith("\\") && !above.endsWith("\\\\")) return true;
  if (part !== PART.code) return false;
  if (/<<-? ?['"]?\w+['"]?( [^;]*)?$/.test(above) && !above.includes("<<<")) return true;
  if (OPEN_END.test(above) || PROSE.test(line)) return false;
  const [word = ""] = line.split(" ", 1);
  if (
    STARTS_WITH_SHELL_WORD.test(line) ||
    (/^[a-z.][\w./-]* /.test(line) && above.startsWith(`${word} `))
  )
    return true;
  if (TAKES_ANY_WORDS.test(above.slice(-300)) || OPEN_ARRAY.test(above)) return false;
  // The names of packages or modules may be written one to a line.
  if (line === word && /\b(install|create|load)\b[^;&|]*$/.test(above)) return false;
  if (STARTS_WITH_PROGRAM.test(line)) return true;
  if (/^[A-Za-z_]\w*=/.test(word))
    return STARTS_WITH_SHELL_WORD.test(above) && !/^(export|echo)\b/.test(above);
  // A line such as "bwa mem x" or "./step 2" is a command, unless options have lines of their own.
  const isCommand = /^([a-zA-Z][\w-]*|\.\/\S+) +\S|^\.\/\S+\.(sh|py|pl|R)$/.test(line);
  // A lone program, or an option at the end of a line, is waiting for its argument.
  const isWaiting = above.includes(" ")
    ? /^(?!set ).*\s-\S+$/.test(above)
    : !/^(date|hostname|ls|make|pwd|wait)$/.test(above);
  return isCommand && !hasOptionLine && !isWaiting;
}
