// Slips in a script: lines that YAML joins, what other tools would have read there, and what a word
// processor left.
import { type Diagnostics, quoted, scriptOffset } from "../diagnostics.js";
import { type Command, commentsIn, interpreterOf, parseScript, type Span } from "../script.js";
import type { Text } from "../yaml/document.js";
import { describeLookAlike, LOOK_ALIKES, NOT_ASCII } from "./look-alikes.js";

/** The key for raw arguments, by the scheduler's mark in a batch script. */
const DIRECTIVES = new Map([
  ["#SBATCH", "slurm"],
  ["#BSUB", "lsf"],
  ["#PBS", "pbs"],
  ["#$", "sge"],
]);
/** One kind of look-alike is reported at most this often for one script. */
const MAX_SHOWN = 5;
/** Where YAML joins two lines, this many characters on each side are looked at. */
const LOOKED_AT = 500;

/** `takesInterpreter` is true for the `run` of a job, whose first line may name another program. */
export function checkScript(
  diagnostics: Diagnostics,
  script: Text,
  key: string,
  takesInterpreter: boolean,
): void {
  const isBash = !takesInterpreter || interpreterOf(script.text) === undefined;
  checkJoinedLines(diagnostics, script, key, isBash);
  checkCutShort(diagnostics, script, key);
  checkDirectives(diagnostics, script, isBash);
  if (!isBash) return;
  checkUnreadInterpreter(diagnostics, script, key, takesInterpreter);
  if (NOT_ASCII.test(script.text)) checkPasted(diagnostics, script);
}

/** Without quotes or `|`, YAML takes the ` #` of `echo "a #b"` for the start of a comment. */
function checkCutShort(diagnostics: Diagnostics, { plain, end, text }: Text, key: string): void {
  const hasComment = plain && /^ +#/.test(diagnostics.text.slice(end, end + 80));
  if (!hasComment || !parseScript(text).error) return;
  diagnostics.error(
    diagnostics.text.indexOf("#", end),
    'YAML reads " #" as a comment, which cuts this script short',
    `write the script below "${key}: |", which keeps it as it is`,
  );
}

function checkUnreadInterpreter(
  diagnostics: Diagnostics,
  script: Text,
  key: string,
  takesInterpreter: boolean,
): void {
  const interpreter = interpreterOf(script.text.trimStart());
  if (interpreter === undefined) return;
  diagnostics.error(
    scriptOffset(diagnostics, script, script.text.indexOf("#!")),
    `bash would run this script, not ${quoted(interpreter)}`,
    takesInterpreter
      ? "make this the script's first line, with nothing before the #!"
      : `${key} is always bash here: put the code in a file and call that, or remove this line`,
  );
}

function checkDirectives(diagnostics: Diagnostics, script: Text, isBash: boolean): void {
  const { text } = script;
  if (!/#(SBATCH|BSUB|PBS|\$)[ \t]+-/.test(text)) return;
  const leading = leadingComments(text);
  for (const { at, end } of isBash ? commentsIn(text) : leading) {
    const mark = /^(#\S+)[ \t]+-/.exec(text.slice(at, end))?.[1] ?? "";
    const startsLine = text.slice(text.lastIndexOf("\n", at) + 1, at).trim() === "";
    if (!DIRECTIVES.has(mark) || !startsLine) continue;
    // sbatch and PBS's qsub stop reading at the first command, so a later line never counted.
    if (/^#(SBATCH|PBS)$/.test(mark) && at > (leading.at(-1)?.end ?? -1)) continue;
    diagnostics.error(
      scriptOffset(diagnostics, script, at),
      `${mark} lines are only comments here, and do not reach the scheduler`,
      "write resources: { cpus: 4, memory: 8G, time: 2h }, " +
        `and list other options under "${DIRECTIVES.get(mark)}"; to keep a line as a note, start it with ##`,
    );
    return;
  }
}

/** The `#` lines above the first line of code, in any language. */
function leadingComments(text: string): Span[] {
  const comments: Span[] = [];
  let at = 0;
  for (const line of text.split("\n")) {
    if (line.trimStart().startsWith("#"))
      comments.push({ at: at + line.indexOf("#"), end: at + line.length });
    else if (line.trim() !== "") break;
    at += line.length + 1;
  }
  return comments;
}

/** Strings, comments, here-documents and patterns may hold any text, so only bare words are checked. */
function checkPasted(diagnostics: Diagnostics, script: Text): void {
  const { text } = script;
  const isBare = new Uint8Array(text.length);
  for (const { role, parts } of parseScript(text).words) {
    for (const { kind, quote, at, end } of parts) {
      if (kind === "text" && quote === "none" && role !== "text") isBare.fill(1, at, end);
    }
  }
  for (const kind of LOOK_ALIKES) {
    let shown = 0;
    let lineEnd = -1;
    for (const { 0: character, index } of text.matchAll(kind.pattern)) {
      if (index < lineEnd || !isBare[index] || text[index - 1] === "\\") continue;
      diagnostics.error(
        scriptOffset(diagnostics, script, index),
        `${describeLookAlike(character, kind)}, which bash takes for part of a word`,
        `${kind.fix}; if it is meant, put it in straight quotes`,
      );
      lineEnd = text.indexOf("\n", index);
      if (++shown === MAX_SHOWN || lineEnd < 0) break;
    }
  }
}

/** A line of the file that YAML has joined to the one above it. */
interface JoinedLine {
  /** Its place in the file, and in the script's text. */
  at: number;
  index: number;
  text: string;
  above: string;
}

/**
 * Unless a script is written below `|`, YAML joins its lines with spaces. That is a fair way to
 * write one long command, so an error needs a sure sign that a line was meant to stand alone.
 */
function checkJoinedLines(
  diagnostics: Diagnostics,
  script: Text,
  key: string,
  isBash: boolean,
): void {
  const lines = joinedLines(diagnostics, script);
  if (lines.length === 0) return;
  const line = isBash ? firstThatStandsAlone(diagnostics, script, lines) : lines[0];
  if (!line) return;
  const joined = `${line.above.slice(-28)} ${line.text}`;
  diagnostics.error(
    line.at,
    `YAML joins this line to the one above: ${quoted(joined)}`,
    `write the script below "${key}: |", which keeps its lines apart; ` +
      "there, a \\ at the end of a line continues a command",
  );
}

function joinedLines(diagnostics: Diagnostics, script: Text): JoinedLine[] {
  const source = diagnostics.text.slice(script.at, script.end);
  if (source.startsWith("|") || !source.includes("\n")) return [];
  const style = script.plain ? "" : source[0]!;
  const written = source.split("\n");
  const joined: JoinedLine[] = [];
  let offset = script.at;
  // How far into the script's text the lines so far reach.
  let reached = 0;
  let above = "";
  for (const [number, line] of written.entries()) {
    const at = offset + line.length - line.trimStart().length;
    offset += line.length + 1;
    const text = withoutMarks(line.trim(), style, number === 0, number === written.length - 1);
    if (text === "") continue;
    const index = script.text.indexOf(text, reached);
    // An escape makes the line differ from the text, and then nothing more can be told.
    if (index < 0) break;
    if (reached > 0 && script.text.slice(reached, index) === " ")
      joined.push({ at, index, text: text.slice(0, LOOKED_AT), above });
    reached = index + text.length;
    above = text.slice(-LOOKED_AT);
  }
  return joined;
}

/** A line of the file without YAML's own marks. `style` is the value's quote, `>` or nothing. */
function withoutMarks(line: string, style: string, isFirst: boolean, isLast: boolean): string {
  if (style === "") return line;
  if (style === ">") return isFirst ? "" : line;
  const inner = line.slice(isFirst ? 1 : 0, isLast ? -1 : undefined).trim();
  return style === "'" ? inner.replaceAll("''", "'") : inner.replace(/\\(["\\])/g, "$1");
}

function firstThatStandsAlone(
  diagnostics: Diagnostics,
  script: Text,
  lines: JoinedLine[],
): JoinedLine | undefined {
  const { text } = script;
  const { commands, error } = parseScript(text);
  const isComment = new Uint8Array(text.length);
  for (const { at, end } of commentsIn(text)) isComment.fill(1, at, end);
  const argumentAt = new Map<number, [Command, position: number]>();
  for (const command of commands) {
    for (const [position, { at }] of command.words.entries()) {
      if (position > 0) argumentAt.set(at, [command, position]);
    }
  }
  // Lines in one column below a bare "run:" have most likely lost their "|".
  const lacksBar =
    script.plain &&
    /\n *$/.test(diagnostics.text.slice(Math.max(0, script.at - 200), script.at)) &&
    !lines.some((line) => line.text.startsWith("-"));
  const found = lines.find((line) => {
    if (isComment[line.index - 1]) return !line.text.startsWith("#");
    if (/(?<!\\)\\$/.test(line.above)) return true;
    if (/(?<!<)<<-? ?['"]?[A-Za-z_]\w*['"]?( *[>|].*)?$/.test(line.above)) return true;
    const [command, position] = argumentAt.get(line.index) ?? [];
    return command !== undefined && startsCommand(text, command, position!, line, lacksBar);
  });
  if (found || !error) return found;
  // `for x in a b` and `do` are fine on two lines, and a syntax error on one.
  const apart = text.split("");
  for (const { index } of lines) apart[index - 1] = "\n";
  return parseScript(apart.join("")).error ? undefined : lines[0];
}

function wordSet(words: string): ReadonlySet<string> {
  return new Set(words.split(/\s+/));
}

/** Commands that take no further word once they have one that is no option. */
const TAKE_ONE_WORD = wordSet("cd pushd sleep");
const TAKE_NO_WORD = wordSet("date hostname popd pwd wait");
/** Commands whose arguments are files, modules or text, and never another command. */
const TAKE_NO_COMMAND = wordSet(`. cat chmod cp echo export gunzip gzip ln ls mkdir ml module mv
  printf rm source touch`);
const COMMON_PROGRAMS = wordSet(`awk bash cat cd chmod conda cp cut echo grep gunzip gzip java ln ls
  make mkdir mpirun mv perl printf python python3 rm Rscript sed sort srun tar touch wc`);
/** Lines that no program takes as its arguments, but for one that runs another command. */
const SURE_START =
  /^(cd [^-\s]|echo \S|mkdir \S|touch \S|set -[euxo]|export \w+=|module (load|purge)\b|source \S*[./]|conda activate\b)/;
const LAUNCHERS = wordSet(`apptainer docker env exec mpiexec mpirun nice parallel podman run
  singularity srun ssh sudo time timeout xargs`);

/** A program's name, and then an option, a redirection, a variable or a file. */
const WITH_ARGUMENTS = /^([A-Za-z][\w-]*|\.\/\S+) (.* )?(--?\w|[<>|]|"?\$|\S*[a-z0-9]\.[a-z]+\b)/;
const SCRIPT_CALL = /^(\.\/|(bash|julia|perl|python3?|Rscript) )\S+\.(sh|jl|pl|py|R)\b/;

/** Whether a line that bash takes for more arguments of `command` is a command of its own. */
function startsCommand(
  text: string,
  { name = "", words }: Command,
  position: number,
  line: JoinedLine,
  lacksBar: boolean,
): boolean {
  if (!/^([A-Za-z_]|\.\/)/.test(line.text)) return false;
  const first = words[position]!.literal ?? "";
  const before = words.slice(1, Math.min(position, 100)).map(({ at, end }) => text.slice(at, end));
  const hasOperand = before.some((word) => !word.startsWith("-"));
  if (isComplete(name, before, hasOperand)) return true;
  if (first === name && before.length > 0 && line.text !== first) return true;
  if (TAKE_NO_COMMAND.has(name) && hasOperand)
    return lacksBar || endsListOfWords(name, first, line.text);

  const isLauncher = [name.replace(/.*\//, ""), ...before].some((word) => LAUNCHERS.has(word));
  const hasItsProgram = before.some((word) => /^\.\/[\w-]+(\.sh|\.py)?$/.test(word));
  if ((isLauncher && !hasItsProgram) || before.at(-1) === "--") return false;
  if (lacksBar || (SURE_START.test(line.text) && before.length > 0)) return true;
  const callsScript = SCRIPT_CALL.test(line.text);
  if (callsScript && SCRIPT_CALL.test(line.above) && !before.at(-1)?.startsWith("-")) return true;
  return /[^-=]> ?\S+$/.test(line.above) && (callsScript || COMMON_PROGRAMS.has(first));
}

/** Whether a command can take no more words, but for options. */
function isComplete(name: string, before: string[], hasOperand: boolean): boolean {
  if (TAKE_NO_WORD.has(name)) return before.length === 0;
  if (TAKE_ONE_WORD.has(name)) return hasOperand;
  if (name === "set") return !before.includes("--") && !/^[-+]\w*o$/.test(before.at(-1) ?? "-o");
  return before.length === 2 && before[0] === "activate";
}

/** Whether a line is a command, and not more of the files, modules or text that `name` takes. */
function endsListOfWords(name: string, first: string, line: string): boolean {
  if (SURE_START.test(line)) return true;
  if (name === "echo" || name === "printf") {
    return SCRIPT_CALL.test(line) || (COMMON_PROGRAMS.has(first) && WITH_ARGUMENTS.test(line));
  }
  const takesFiles = !["module", "ml", "export", "source", "."].includes(name);
  if (first.startsWith("./")) return !takesFiles;
  return WITH_ARGUMENTS.test(line);
}
