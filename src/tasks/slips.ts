// Slips that show only once the variables are known: `{sample}`, `$sample` outside a script, and a
// value that starts with `~/` where a path starts. The others are in pipeline/slips.
import { fileAt, quoted, scriptOffset } from "../pipeline/diagnostics.js";
import type { Job, VarText } from "../pipeline/model.js";
import { fileNamesOf, referencesOf, varTextsOf, withoutAllPrefix } from "../pipeline/references.js";
import { bashScriptsOf, type Command, type JobScript, type Word } from "../pipeline/script.js";
import type { ExpandContext } from "./job-tasks.js";
import type { JobTasks } from "./task-graph.js";

const SNAKEMAKE = /^((input|output|log|threads)$|(input|output|wildcards|params|resources)\.\w+$)/;
/** These programs fill in braces themselves. */
const FILL_BRACES = /(^|\/)(cutadapt|hyperfine|jq|parallel|rush|snakemake|xargs|yq|yt-dlp)$/;
/** These take a program or a pattern, in which braces have a meaning of their own. */
const TAKE_CODE = /(^|\/)([gm]?awk|e?grep|julia|node|perl|python[\d.]*|Rscript|sed)$/;
/** These hand their words to another shell, which does expand a `~`. */
const EXPAND_TILDE = new Set(["eval", "ssh"]);
const MAX_SHOWN = 5;
/** Each is looked up among the words of its command, which takes time. */
const MAX_SUSPECTS = 200;

export function checkSlips(jobs: Job[], context: ExpandContext): void {
  const tildes = variablesWithTilde(context);
  const { pipeline, variables } = context;
  const isKnown = (name: string): boolean => variables.knows(withoutAllPrefix(name));
  for (const source of pipeline.sources) {
    const role = source.kind === "glob" ? "glob" : "file" in source ? "path" : "text";
    for (const value of varTextsOf(source)) checkValue(value, role, isKnown, context);
  }
  for (const job of jobs) {
    const isVariable = (name: string): boolean =>
      isKnown(name) || fileNamesOf(job).some((file) => file.name === name);
    for (const path of pathsOf(job)) checkValue(path, "path", isVariable, context);
    for (const value of textsOf(job)) checkValue(value, "text", isVariable, context);
    checkPlaceholders(job, isVariable, context);
    const tasks = tildes.size > 0 ? context.made.get(job.name) : undefined;
    if (tasks) checkTildes(tasks, tildes, context);
  }
}

/** The first value of a variable, in any of a job's tasks, that passes a test. */
export function findValue(
  { scope, taskIndex }: JobTasks,
  name: string,
  test: (value: string) => boolean,
): string | undefined {
  const valueIn = scope.all(name, (values) => values.find(test));
  for (let task = 0; task < taskIndex.size; task++) {
    const value = taskIndex.has(task) ? valueIn(task) : undefined;
    if (value !== undefined) return value;
  }
  return undefined;
}

interface Placeholder {
  name: string;
  written: string;
  index: number;
}

/** The braces of `${x}`, of git's `@{u}` and `^{tree}`, and of curl's `%{url}` are none. */
const PLACEHOLDER =
  /(?<![$@^%\\{])(?:\{\{ ?([a-z][\w.]*) ?\}\}|\{([a-z][\w.]*)(?:\[\d+\])?(?::q)?\})/g;

/** Snakemake writes a variable as `{name}`, and Jinja as `{{ name }}`. flow leaves both as they are. */
function placeholdersIn(text: string): Placeholder[] {
  if (!text.includes("{")) return [];
  const found = Array.from(text.matchAll(PLACEHOLDER), (match) => ({
    name: (match[1] ?? match[2])!,
    written: match[0],
    index: match.index,
  }));
  // `{a..z}` is a range of bash.
  return found.filter(({ name }) => !name.includes(".."));
}

/** Refuses `{sample}`, `$sample` and `$HOME` in a value. In a glob, `{sample}` is a capture. */
function checkValue(
  { at, literals, names }: VarText,
  role: "text" | "path" | "glob",
  isVariable: (name: string) => boolean,
  { pipeline, report }: ExpandContext,
): void {
  if (!literals.some((literal) => literal.includes("{") || literal.includes("$"))) return;
  // Only the file shows quotes and `$$`. A value of --set is not there, and is never refused.
  const file = fileAt(pipeline.files, at);
  const from = at - (file?.start ?? 0);
  const length = 2 * [...literals, ...names].join("${}").length + 100;
  const source = (file ?? pipeline).text.slice(from, from + length);
  const text = literals.join("\0");

  // A script may hand a value with braces to a program that fills them in, but not so a path.
  const mayHaveBraces = role === "glob" || (role === "text" && source.startsWith("'"));
  const braces = mayHaveBraces
    ? undefined
    : placeholdersIn(text).find(({ name }) => isVariable(name));
  const bracesAt = braces ? indexWithoutDollar(source, braces.written) : -1;
  if (braces && bracesAt >= 0) {
    const ifMeant =
      role === "text" ? "; if the braces are meant, put the value in single quotes" : "";
    const message = `${braces.written} is not replaced, and stays as it is`;
    report(at + bracesAt, message, `write \${${braces.name}}${ifMeant}`);
  }

  for (const { 0: written, 1: name = "", index } of text.matchAll(/\$([A-Za-z_]\w*)/g)) {
    // Text may hold awk's `$NF`, R's `table$x` or jq's `. as $row`.
    const isInherited =
      /^[A-Z_][A-Z\d_]{2,}$/.test(name) && !/[A-Za-z0-9)\]]/.test(text[index - 1] ?? "");
    if (role === "text" && !isInherited && !isVariable(name)) continue;
    const dollarAt = source.indexOf(written);
    if (dollarAt < 0 || source[dollarAt - 1] === "$") return;
    const advice = /[A-Z]|^_/.test(name)
      ? "only run and setup see the environment"
      : `write \${${name}} for the variable`;
    const message = `${written} is not replaced here, and stays as it is`;
    report(at + dollarAt, message, `${advice}; write $${written} if that is meant`);
    return;
  }
}

/** Where `{name}` is, and not as a part of `${name}`. */
function indexWithoutDollar(source: string, braces: string): number {
  let index = source.indexOf(braces);
  while (source[index - 1] === "$") index = source.indexOf(braces, index + 1);
  return index;
}

function checkPlaceholders(
  job: Job,
  isVariable: (name: string) => boolean,
  { pipeline, report }: ExpandContext,
): void {
  const suspectsIn = (text: string): Placeholder[] =>
    placeholdersIn(text)
      .filter(({ name }) => isVariable(name) || SNAKEMAKE.test(name))
      .slice(0, MAX_SUSPECTS);
  // Few scripts have a suspect, and the others need not be parsed.
  if (suspectsIn(job.setup?.text ?? "").length + suspectsIn(job.run.text).length === 0) return;
  for (const script of bashScriptsOf(job)) {
    const shown = new Set<string>();
    for (const { name, written, index } of unfilled(suspectsIn(script.text), script)) {
      if (shown.has(name)) continue;
      if (shown.add(name).size > MAX_SHOWN) break;
      report(
        scriptOffset(pipeline, script, index),
        `${written} is not replaced, and stays as it is`,
        `${adviceFor(name, isVariable)}; put it in single quotes if the braces are meant`,
      );
    }
  }
}

/** The placeholders outside single quotes that no program of their command would fill in. */
function unfilled(placeholders: Placeholder[], { text, script }: JobScript): Placeholder[] {
  // Words are listed from the outside in, so the innermost one has the last say.
  const wordAt = new Int32Array(text.length).fill(-1);
  for (const [index, { at, end }] of script.words.entries()) wordAt.fill(index, at, end);
  const commandOf = commandsByWord(script.commands);
  return placeholders.filter(({ name, index }) => {
    const word = script.words[wordAt[index]!];
    const part = word?.parts.find(({ at, end }) => at <= index && index < end);
    if (!word || !part || word.role === "text" || part.quote === "single") return false;
    // As in sed "s/{sample}/$sample/", where the script fills it in.
    if (word.parts.some((other) => other.kind === "variable" && other.use.name === name))
      return false;
    const programs = commandOf.get(word)?.words.map(({ literal }) => literal ?? "") ?? [];
    if (programs.some((program) => FILL_BRACES.test(program))) return false;
    const isCode = part.quote === "double" && /[\s()]|^s\W/.test(text.slice(word.at + 1, word.end));
    return !(
      isCode &&
      (word.role === "value" || programs.some((program) => TAKE_CODE.test(program)))
    );
  });
}

function commandsByWord(commands: Command[]): Map<Word, Command> {
  return new Map(commands.flatMap((command) => command.words.map((word) => [word, command])));
}

function adviceFor(name: string, isVariable: (name: string) => boolean): string {
  const last = name.split(".").at(-1)!;
  if (isVariable(last)) return `write \${${last}}`;
  if (name === "threads") return "write $FLOW_CPUS";
  const key = /^(input|output)\b/.exec(name)?.[0];
  if (key) return `name the file, as in ${key}s: { ${last}: PATH }, and write \${${last}}`;
  return `write \${${last}} for a variable`;
}

function startsWithTilde(value: string): boolean {
  return /^~[\w.-]*\//.test(value);
}

/** As in `--ref ~/genome.fa`, whose words bash takes apart where the variable has no quotes. */
function hasWordWithTilde(value: string): boolean {
  return /(^|[\s=])~[\w.-]*\//.test(value);
}

function variablesWithTilde({ variables }: ExpandContext): Set<string> {
  const found = [...variables.tables].filter(([name, table]) =>
    table.column(name).some((cell) => cell.includes("~") && hasWordWithTilde(cell)),
  );
  return new Set(found.map(([name]) => name));
}

/** Bash expands a `~` that is typed in a script, but not one that comes out of a variable. */
function checkTildes(
  tasks: JobTasks,
  tildes: Set<string>,
  { pipeline, report }: ExpandContext,
): void {
  const { job } = tasks;
  const reported = new Set<string>();
  const check = (written: string, at: () => number, test: (value: string) => boolean): void => {
    const name = withoutAllPrefix(written);
    const value = tildes.has(name) && !reported.has(name) && findValue(tasks, name, test);
    if (!value) return;
    reported.add(name);
    report(
      at(),
      `${name} is ${quoted(value)}, whose "~" is not expanded, and names a folder called ~`,
      `write the full path as the value of ${name}`,
    );
  };
  for (const { at, literals, names } of [...pathsOf(job), ...job.env.map(([, value]) => value)]) {
    if (literals[0] === "" && names[0]) check(names[0], () => at, startsWithTilde);
  }
  for (const script of bashScriptsOf(job)) {
    const { commands, words, uses, assigned } = script.script;
    const commandOf = commandsByWord(commands);
    // A script that writes ${dir/#\~/$HOME} expands the value itself.
    const handled = new Set(
      uses
        .filter(({ at, end }) => script.text.slice(at, end).includes("~"))
        .map(({ name }) => name),
    );
    for (const word of words) {
      const isPath = word.role !== "message" && word.role !== "text";
      if (!isPath || EXPAND_TILDE.has(commandOf.get(word)?.name ?? "")) continue;
      const [first, second] = word.parts;
      const part = first?.kind === "text" && /^--?[\w-]+=$/.test(first.text) ? second : first;
      if (part?.kind !== "variable" || assigned.has(part.use.name) || handled.has(part.use.name))
        continue;
      // These may well take the start off the value.
      if (/^[#/:]$|^(##|\/.)$/.test(part.use.operator ?? "") || part.use.prefix) continue;
      const at = (): number => scriptOffset(pipeline, script, part.at);
      check(part.use.name, at, part.quote === "none" ? hasWordWithTilde : startsWithTilde);
    }
  }
}

function pathsOf(job: Job): VarText[] {
  const { inputs, outputs, keep = [], temp = [], ignore = [], container = [], conda = [] } = job;
  const references = referencesOf(job).map(({ before, job: maker, output, after }) => ({
    at: before.at,
    literals: [...before.literals, ...after.literals],
    names: [...before.names, `${maker}.${output}`, ...after.names],
  }));
  return [inputs, references, outputs, keep, temp, ignore, container, conda].flat();
}

/** The other values of a job that nothing else would find fault with. */
function textsOf({ env, only, except, needs }: Job): VarText[] {
  const tests = [...only, ...except, ...needs.map((need) => need.only ?? [])].flat();
  return [...env.map(([, value]) => value), ...tests.flatMap(({ values }) => values)];
}
