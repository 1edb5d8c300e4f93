// Slips that show only once the variables are known: `{sample}` in a script, and a value that
// starts with `~/` where a path starts. The others are in pipeline/slips.

import { quoted, scriptOffset } from "../pipeline/diagnostics.js";
import type { Job, Template } from "../pipeline/model.js";
import { fileNamesOf, withoutAllPrefix } from "../pipeline/references.js";
import { bashScriptsOf, type Command, type JobScript, type Word } from "../pipeline/script.js";
import { type Placeholder, placeholdersIn } from "../pipeline/slips/marks.js";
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

export function checkSlips(jobs: Job[], context: ExpandContext): void {
  const tildes = variablesWithTilde(context);
  for (const job of jobs) {
    checkPlaceholders(job, context);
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

function checkPlaceholders(job: Job, { pipeline, variables, report }: ExpandContext): void {
  const isVariable = (name: string): boolean =>
    variables.knows(name) || fileNamesOf(job).some((file) => file.name === name);
  const suspectsIn = (text: string): Placeholder[] =>
    placeholdersIn(text).filter(({ name }) => isVariable(name) || SNAKEMAKE.test(name));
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
  for (const { at, literals, names } of pathsOf(job)) {
    if (literals[0] === "" && names[0]) check(names[0], () => at, startsWithTilde);
  }
  for (const script of bashScriptsOf(job)) {
    const { commands, words, uses, assigned } = script.script;
    const commandOf = commandsByWord(commands);
    // A script that writes ${dir/#\~/$HOME} expands the value itself.
    const handled = new Set(
      uses.filter(({ operator }) => /^\/|^#/.test(operator ?? "")).map(({ name }) => name),
    );
    for (const word of words) {
      const isPath = word.role !== "message" && word.role !== "text";
      if (!isPath || EXPAND_TILDE.has(commandOf.get(word)?.name ?? "")) continue;
      const [first, second] = word.parts;
      const part = first?.kind === "text" && /^--?[\w-]+=$/.test(first.text) ? second : first;
      if (part?.kind !== "variable" || assigned.has(part.use.name) || handled.has(part.use.name))
        continue;
      const at = (): number => scriptOffset(pipeline, script, part.at);
      check(part.use.name, at, part.quote === "none" ? hasWordWithTilde : startsWithTilde);
    }
  }
}

/** The templates that are paths, or that a program may take for one. */
function pathsOf({
  inputs,
  outputs,
  keep = [],
  temp = [],
  ignore = [],
  container,
  conda,
  env,
}: Job): Template[] {
  const single = [container ?? [], conda ?? []].flat();
  return [
    ...inputs,
    ...outputs,
    ...keep,
    ...temp,
    ...ignore,
    ...single,
    ...env.map(([, value]) => value),
  ];
}
