// The one reader of bash text. It parses a script, and lists the words, commands and variables that
// flow's checks look at. It runs nothing, and every offset counts from the start of the script.
import type * as Bash from "unbash";
import { forEachChild, parse } from "unbash";
import { guardsIn } from "./guards.js";
import type { Job, Offset } from "./model.js";

export interface Span {
  at: number;
  end: number;
}

export interface VariableUse extends Span {
  name: string;
  /**
   * - `value`: `$x`, `${x}`, `${x%.bam}` or `${#x}`. Of an array, these see the first element only.
   * - `all`: `${x[@]}` or `${x[*]}`, also after `#` or `!`.
   * - `element`: `${x[i]}`.
   * - `arithmetic`: the `x` of `$((x + 1))`, which has no dollar sign.
   */
  form: "value" | "all" | "element" | "arithmetic";
  /** What stands between the brackets of an element, as it is written. */
  index?: string;
  prefix?: "#" | "!";
  /** Such as `:-` or `%`. */
  operator?: string;
  /** Whether this use expects an empty value: `${x:-}`, `${x+y}`, `[ -n "$x" ]`, `[[ $x == "" ]]`. */
  allowsEmpty: boolean;
}

export type WordPart = Span & { quote: "none" | "double" | "single" } & (
    | { kind: "text"; text: string }
    /** `*`, `?`, `[a-z]`, `{a,b}` or `@(a|b)`, as it is written. */
    | { kind: "pattern"; text: string }
    | { kind: "variable"; use: VariableUse }
    /** `$(…)`, `<(…)` or `$((…))`, as it is written. Only running the script gives its value. */
    | { kind: "computed"; text: string }
  );

/**
 * - `command`, `argument`: the first word of a command, and the others.
 * - `message`: an argument of `echo` or `printf` whose output no other command reads.
 * - `read`, `written`: the file of `<`, and that of `>`, `>>` or `&>`.
 * - `value`: what a variable is given, in an assignment, in a `for` list or after `:-`.
 * - `test`: an operand of `[`, `test` or `[[`.
 * - `text`: a here-document, a here-string, a word of `case` or the pattern of `${x%…}`.
 */
export type Role =
  "command" | "argument" | "message" | "read" | "written" | "value" | "test" | "text";

export interface Word extends Span {
  role: Role;
  parts: WordPart[];
  /** The word without its quotes, if all its parts are text. */
  literal: string | undefined;
  /** The arguments of each `cd` in force, in order. It is empty in the folder where the script starts. */
  folders: readonly Word[];
  /** Set for an operand of a test that chooses what to do, and does not just stop the script. */
  chooses?: true;
  /** Set for an operand of a test that only decides whether the script fails or waits. */
  guards?: true;
}

export interface Command extends Span {
  /** The first word, if it is literal. */
  name: string | undefined;
  /** The first word and the arguments, without assignments and redirections. */
  words: Word[];
}

export interface Assignment {
  name: string;
  at: number;
  /** Absent where the script does not spell out one value, as with `read`, `for` or an array. */
  value?: Word;
}

/** What a script holds at any depth: in functions, in `$(…)` and in a literal `bash -c '…'` too. */
export interface Script {
  commands: Command[];
  words: Word[];
  /** The files of `source` and `.`. They are in `words` too. */
  sourced: Word[];
  uses: VariableUse[];
  assignments: Assignment[];
  functions: (Span & { name: string })[];
  /** The names of `assignments`. */
  assigned: ReadonlySet<string>;
  /** The `cd`s in force at the end. */
  lastFolders: readonly Word[];
  /** The first syntax error. The lists then hold what could be read. */
  error?: { at: number; message: string };
}

/** One of a job's scripts. `at` is its place in the pipeline. */
export interface JobScript {
  key: "setup" | "run";
  at: Offset;
  text: string;
  script: Script;
}

/** Many jobs share a script, and several checks read each. These bound what is remembered. */
const MAX_REMEMBERED = 20_000;
const MAX_REMEMBERED_CHARACTERS = 5_000_000;
const remembered = new Map<string, Script>();
let rememberedCharacters = 0;

/** `#!/bin/bash -e`, `#!/usr/bin/env sh` and `#!/usr/bin/env -S bash -eu`. */
const SHELL_LINE = /^(\S*\/env\s+(-\S+\s+)*)?(\S*\/)?(ba)?sh(\s|$)/;

/** What follows the `#!` of a script's first line, unless that is bash or sh. */
export function interpreterOf(text: string): string | undefined {
  const line = /^#!([ \t]*\/.*|\w.*)/.exec(text)?.[1]?.trim();
  return line && !SHELL_LINE.test(line) ? line : undefined;
}

/** Never throws. The result is shared, and must not be changed. */
export function parseScript(text: string): Script {
  let script = remembered.get(text);
  if (script) return script;
  script = new ScriptReader([]).read(text);
  rememberedCharacters += text.length + 1;
  if (remembered.size >= MAX_REMEMBERED || rememberedCharacters > MAX_REMEMBERED_CHARACTERS) {
    remembered.clear();
    rememberedCharacters = text.length;
  }
  remembered.set(text, script);
  return script;
}

/** A job's `setup` and `run`, less a `run` that is not bash. A `cd` in `setup` holds in `run`. */
export function bashScriptsOf({ setup, run }: Pick<Job, "setup" | "run">): JobScript[] {
  const scripts: JobScript[] = [];
  if (setup) scripts.push({ key: "setup", ...setup, script: parseScript(setup.text) });
  if (run.interpreter) return scripts;
  const folders = scripts[0]?.script.lastFolders ?? [];
  const script =
    folders.length > 0 ? new ScriptReader(folders).read(run.text) : parseScript(run.text);
  return [...scripts, { key: "run", ...run, script }];
}

/**
 * A word with the values of its variables put in, and its patterns as they are written. Undefined
 * if a part is computed, or if `lookUp` has no value for one.
 */
export function fillWord(
  { parts }: Word,
  lookUp: (use: VariableUse) => string | undefined,
): string | undefined {
  let text = "";
  for (const part of parts) {
    if (part.kind === "computed") return undefined;
    const value = part.kind === "variable" ? lookUp(part.use) : part.text;
    if (value === undefined) return undefined;
    text += value;
  }
  return text;
}

/** A script's comments. The parser skips them, so they are found between the words. */
export function commentsIn(text: string): Span[] {
  if (!text.includes("#")) return [];
  const inWord = new Uint8Array(text.length);
  for (const { at, end } of parseScript(text).words) inWord.fill(1, at, end);
  const comments: Span[] = [];
  for (let at = text.indexOf("#"); at >= 0; at = text.indexOf("#", at + 1)) {
    if (inWord[at] || (at > 0 && !/[\s;&|()]/.test(text[at - 1]!))) continue;
    const lineEnd = text.indexOf("\n", at);
    const end = lineEnd < 0 ? text.length : lineEnd;
    comments.push({ at, end });
    at = end;
  }
  return comments;
}

const NAME = /^[A-Za-z_]\w*$/;
const DECLARERS = new Set(["declare", "export", "local", "readonly", "typeset"]);
/** The options that take a value, for each builtin whose other arguments are names to assign. */
const READERS = new Map([
  ["read", /^-\w*[dinNptu]$/],
  ["mapfile", /^-\w*[dnOsuCc]$/],
  ["readarray", /^-\w*[dnOsuCc]$/],
]);
/** Scripts often stop through a function of their own, with one of the last names. */
const STOPS = /^(exit|return|false|die|fail|fatal|error|abort)$/;
const ARITHMETIC_ASSIGNMENT = /^([-+*/%&|^]|<<|>>)?=$/;
/** After this many `cd`s, the folder counts as unknown. */
const MAX_FOLDERS = 32;
const MAX_INNER_SCRIPTS = 4;

const UNKNOWN_FOLDER: Word = {
  at: 0,
  end: 0,
  role: "argument",
  parts: [{ kind: "computed", text: "", at: 0, end: 0, quote: "none" }],
  literal: undefined,
  folders: [],
};

/** Where the shell is, where `cd -` leads, and what `popd` returns to. */
interface Location {
  folders: readonly Word[];
  previous: readonly Word[];
  pushed?: Location;
}

class ScriptReader {
  readonly #commands: Command[] = [];
  readonly #words: Word[] = [];
  readonly #sourced: Word[] = [];
  readonly #uses: VariableUse[] = [];
  readonly #assignments: Assignment[] = [];
  readonly #functions: Script["functions"] = [];
  #error: Script["error"];
  #location: Location;
  /** Whether another command reads what the current one prints. */
  #isCaptured = false;
  /** What is added to the parser's offsets, inside a script that is part of a word. */
  #shift = 0;
  #innerScripts = 0;

  constructor(folders: readonly Word[]) {
    this.#location = { folders, previous: [UNKNOWN_FOLDER] };
  }

  read(text: string): Script {
    try {
      const parsed = parse(text);
      this.#visit(parsed);
      this.#markGuards(parsed);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      this.#error ??= { at: 0, message: "the script is nested too deeply" };
    }
    return {
      commands: this.#commands,
      words: this.#words,
      sourced: this.#sourced,
      uses: this.#uses,
      assignments: this.#assignments,
      functions: this.#functions,
      assigned: new Set(this.#assignments.map(({ name }) => name)),
      lastFolders: this.#location.folders,
      ...(this.#error && { error: this.#error }),
    };
  }

  #markGuards({ commands, end }: Bash.ParsedScript): void {
    const tested = this.#words.filter(({ role }) => role === "test");
    if (tested.length === 0) return;
    const isInGuard = new Uint8Array(end);
    for (const guard of guardsIn(commands)) isInGuard.fill(1, guard.pos, guard.end);
    for (const word of tested.filter(({ at }) => isInGuard[at])) {
      word.guards = true;
      word.chooses = undefined;
    }
  }

  #visit(node: Bash.SyntaxNode): void {
    switch (node.type) {
      case "Script":
        this.#script(node);
        break;
      case "Command":
        this.#command(node);
        break;
      case "Word":
        this.#word(node, "text");
        break;
      case "HereDocBody":
        this.#hereDocument(node);
        break;
      case "Redirect":
        this.#redirect(node);
        break;
      case "Assignment":
        this.#assignment(node);
        break;
      case "For":
      case "Select":
        this.#assign(node.name.value, node.name.pos);
        for (const word of node.wordlist ?? []) this.#word(word, "value");
        this.#visit(node.body);
        break;
      case "Pipeline":
        this.#pipeline(node);
        break;
      case "Statement":
        if (node.background) this.#apart(this.#isCaptured, () => this.#visit(node.command));
        else this.#visit(node.command);
        break;
      case "Subshell":
      case "Function":
        if (node.type === "Function")
          this.#functions.push({ ...this.#span(node), name: node.name.value });
        this.#apart(this.#isCaptured, () => this.#visit(node.body));
        break;
      case "If":
      case "AndOr":
        this.#choice(node);
        break;
      case "TestUnary":
        markEmptyTest([node.operator, this.#word(node.operand, "test")]);
        break;
      case "TestBinary":
        markEmptyTest([
          this.#word(node.left, "test"),
          node.operator,
          this.#word(node.right, "test"),
        ]);
        break;
      case "ArithmeticBinary":
        this.#arithmetic(node);
        break;
      case "ArithmeticWord":
        this.#arithmeticWord(node);
        break;
      case "ArithmeticCommandExpansion":
        this.#substitution(node);
        break;
      default:
        forEachChild(node, (child) => this.#visit(child));
    }
  }

  #script({ errors: [first] = [], commands }: Bash.ParsedScript): void {
    if (first && this.#innerScripts === 0)
      this.#error ??= { at: first.pos, message: first.message };
    for (const command of commands) this.#visit(command);
  }

  #pipeline({ commands }: Bash.Pipeline): void {
    for (const command of commands) {
      const isCaptured = this.#isCaptured || command !== commands.at(-1);
      if (commands.length > 1) this.#apart(isCaptured, () => this.#visit(command));
      else this.#visit(command);
    }
  }

  #choice(node: Bash.If | Bash.AndOr): void {
    const [words, commands] = [this.#words.length, this.#commands.length];
    forEachChild(node, (child) => this.#visit(child));
    if (node.type === "AndOr" && node.commands.length < 2) return;
    if (this.#commands.slice(commands).some(({ name = "" }) => STOPS.test(name))) return;
    for (const word of this.#words.slice(words)) if (word.role === "test") word.chooses = true;
  }

  #arithmetic({ left, operator, right }: Bash.ArithmeticBinary): void {
    const assigns = left.type === "ArithmeticWord" && ARITHMETIC_ASSIGNMENT.test(operator);
    if (assigns) this.#assign(left.value, left.pos);
    if (!assigns || operator !== "=") this.#visit(left);
    this.#visit(right);
  }

  /** Reads a part of the script whose `cd` does not reach what follows it. */
  #apart(isCaptured: boolean, read: () => void): void {
    const [location, wasCaptured, shift] = [this.#location, this.#isCaptured, this.#shift];
    this.#isCaptured = isCaptured;
    read();
    [this.#location, this.#isCaptured, this.#shift] = [location, wasCaptured, shift];
  }

  #substitution({ script, pos }: { script: Bash.ParsedScript | undefined; pos: number }): void {
    if (!script) return;
    this.#apart(true, () => {
      // The offsets in backquotes that hold escapes count from the backquote.
      if (script.source !== undefined) this.#shift += pos + 1;
      this.#visit(script);
    });
  }

  #command(node: Bash.Command): void {
    for (const child of node.prefix) this.#visit(child);
    const words = node.name ? [this.#word(node.name, "command")] : [];
    const name = words[0]?.literal;
    const { at, end } = this.#span(node);
    if (node.name) this.#commands.push({ at, end, name, words });
    const assignsText = name === "printf" && node.args[0]?.text === "-v";
    let role: Role = "argument";
    if (name === "[" || name === "test") role = "test";
    else if (assignsText) role = "value";
    else if ((name === "echo" || name === "printf") && !this.#isCaptured) role = "message";
    for (const child of node.suffix) {
      if (child.type === "Word") words.push(this.#word(child, role));
      else this.#visit(child);
    }
    if (role === "test") markEmptyTest(words.slice(1, name === "[" ? -1 : undefined));
    else if (assignsText) this.#assignWord(words[2]);
    else this.#followBuiltin(words);
  }

  /** Notes what a command does to the shell itself. */
  #followBuiltin(words: Word[]): void {
    const start = words[0]?.literal === "builtin" || words[0]?.literal === "command" ? 1 : 0;
    const name = words[start]?.literal ?? "";
    const rest = words.slice(start + 1);
    const takesValue = READERS.get(name);
    if (name === "cd" || name === "pushd" || name === "popd") this.#move(name, rest);
    else if (name === "source" || name === ".") this.#sourced.push(...rest.slice(0, 1));
    else if (name === "getopts") this.#assignWord(rest[1]);
    else if (name === "let") for (const word of rest) this.#assignBeforeEquals(word);
    else if (DECLARERS.has(name)) {
      for (const word of rest) {
        // `export x` hands on a value that is there, and `local x` starts a new one.
        if (name !== "export" && name !== "readonly") this.#assignWord(word);
        this.#assignBeforeEquals(word);
      }
    } else if (takesValue) {
      for (const [i, word] of rest.entries()) {
        if (!takesValue.test(rest[i - 1]?.literal ?? "")) this.#assignWord(word);
      }
    } else this.#innerScript(words);
  }

  #move(name: "cd" | "pushd" | "popd", rest: Word[]): void {
    const here = this.#location;
    const target = rest.find(({ literal }) => !/^-[-LPe@]+$/.test(literal ?? ""));
    let folders: readonly Word[] = [UNKNOWN_FOLDER];
    if (name === "popd") folders = here.pushed?.folders ?? folders;
    else if (target?.literal === "-") folders = here.previous;
    else if (target?.literal?.startsWith("/")) folders = [target];
    else if (target && here.folders.length < MAX_FOLDERS) folders = [...here.folders, target];
    const pushed = { cd: here.pushed, pushd: here, popd: here.pushed?.pushed }[name];
    this.#location = { folders, previous: here.folders, pushed };
  }

  /** Reads the script of `bash -c '…'`, also after a launcher such as srun. */
  #innerScript(words: Word[]): void {
    const flag = words.findIndex(
      ({ literal = "" }, i) =>
        /^-[a-z]*c$/.test(literal) && /(^|\/)(ba)?sh$/.test(words[i - 1]?.literal ?? ""),
    );
    const word = flag > 0 ? words[flag + 1] : undefined;
    const text = word?.literal;
    if (!word || text === undefined || this.#innerScripts >= MAX_INNER_SCRIPTS) return;
    this.#innerScripts++;
    this.#apart(this.#isCaptured, () => {
      this.#shift = word.parts[0]?.at ?? word.at;
      this.#visit(parse(text));
    });
    this.#innerScripts--;
  }

  #hereDocument({ pos, end, text, parts }: Bash.HereDocBody): void {
    this.#word({ pos, end, value: text, parts }, "text", parts ? "double" : "single");
  }

  #redirect({ operator, target, descriptor }: Bash.Redirect): void {
    if (descriptor?.type === "FileDescriptorVariable")
      this.#assign(descriptor.name, descriptor.pos);
    if (!target) return;
    const isDescriptor = operator.endsWith("&") && /^(\d*-?)$/.test(target.text);
    this.#word(target, isDescriptor ? "text" : operator === "<" ? "read" : "written");
  }

  #assignment({ name, pos, index, value, append }: Bash.Assignment): void {
    if (index) this.#word(index, "text");
    const words = (value.type === "Word" ? [value] : value.elements).map((word) =>
      this.#word(word, "value"),
    );
    this.#assign(name, pos, value.type === "Word" && !index && !append ? words[0] : undefined);
  }

  #assign(name: string, pos: number, value?: Word): void {
    if (NAME.test(name))
      this.#assignments.push({ name, at: pos + this.#shift, ...(value && { value }) });
  }

  #assignWord(word: Word | undefined): void {
    if (word?.literal) this.#assign(word.literal, word.at - this.#shift);
  }

  /** For `let "x = 1"` and `export "x=$y"`, which the parser takes for plain words. */
  #assignBeforeEquals({ parts: [first], at }: Word): void {
    const name = first?.kind === "text" ? /^(\w+)\s*[-+*/]?=/.exec(first.text)?.[1] : undefined;
    if (name) this.#assign(name, at - this.#shift);
  }

  #arithmeticWord(node: Bash.ArithmeticWord): void {
    // The parser gives no parts for a plain `$x` here.
    const [, dollar, name] = /^(\$?)([A-Za-z_]\w*)/.exec(node.value) ?? [];
    if (name && !(dollar && node.parts)) {
      const form = dollar ? "value" : "arithmetic";
      this.#uses.push({ ...this.#span(node), name, form, allowsEmpty: false });
    }
    this.#word(node, "text");
  }

  #word(node: WordNode, role: Role, quote: WordPart["quote"] = "none"): Word {
    const { at, end } = this.#span(node);
    const word: Word = {
      at,
      end,
      role,
      parts: [],
      literal: undefined,
      folders: this.#location.folders,
    };
    this.#words.push(word);
    if (node.parts) for (const part of node.parts) this.#addPart(word.parts, part, quote);
    else word.parts.push({ kind: "text", text: node.value, at, end, quote });
    if (word.parts.every(({ kind }) => kind === "text"))
      word.literal = fillWord(word, () => undefined);
    return word;
  }

  #addPart(parts: WordPart[], node: Bash.WordPart, quote: WordPart["quote"]): void {
    const { at, end } = this.#span(node);
    switch (node.type) {
      case "Literal":
        parts.push({ kind: "text", text: node.value, at, end, quote });
        return;
      case "SingleQuoted":
      case "AnsiCQuoted": {
        const start = at + node.text.indexOf("'") + 1;
        parts.push({
          kind: "text",
          text: node.value,
          at: start,
          end: end - 1,
          quote: "single",
        });
        return;
      }
      case "DoubleQuoted":
      case "LocaleString":
        for (const part of node.parts) this.#addPart(parts, part, "double");
        return;
      case "SimpleExpansion":
      case "ParameterExpansion":
        parts.push({ kind: "variable", use: this.#use(node), at, end, quote });
        return;
      case "Glob":
      case "ExtendedGlob":
      case "BraceExpansion": {
        const inner: WordPart[] = [];
        for (const part of node.parts ?? []) this.#addPart(inner, part, quote);
        const isFixed = inner.every(({ kind }) => kind === "text" || kind === "pattern");
        parts.push({
          kind: isFixed ? "pattern" : "computed",
          text: node.text,
          at,
          end,
          quote,
        });
        return;
      }
      case "ArithmeticExpansion":
        if (node.expression) this.#visit(node.expression);
        break;
      default:
        this.#substitution(node);
    }
    parts.push({ kind: "computed", text: node.text, at, end, quote });
  }

  #use(node: Bash.SimpleExpansionPart | Bash.ParameterExpansionPart): VariableUse {
    const name = node.type === "SimpleExpansion" ? node.text.slice(1) : node.parameter;
    const { at, end } = this.#span(node);
    const use: VariableUse = { at, end, name, form: "value", allowsEmpty: false };
    // `$1` and `$?` are parts of words, but nothing outside the script can give them a value.
    if (NAME.test(name)) this.#uses.push(use);
    if (node.type === "SimpleExpansion") return use;
    const { index, prefix, operation } = node;
    if (prefix) use.prefix = prefix;
    if (index?.text === "@" || index?.text === "*") use.form = "all";
    else if (index) {
      use.form = "element";
      use.index = index.text;
      this.#word(index, "text");
    }
    if (!operation) return use;
    use.operator = operation.operator;
    if (operation.type !== "Default") {
      forEachChild(operation, (child) => this.#visit(child));
      return use;
    }
    use.allowsEmpty = true;
    this.#word(operation.operand, operation.operator.endsWith("?") ? "message" : "value");
    if (operation.operator.endsWith("=")) this.#assign(name, node.pos);
    return use;
  }

  #span({ pos, end }: { pos: number; end: number }): Span {
    return { at: pos + this.#shift, end: end + this.#shift };
  }
}

type WordNode = Pick<Bash.Word, "pos" | "end" | "value" | "parts">;

/** Marks the variables that a test such as `-n "$x"`, `-f "$x"` or `"$x" = ""` asks about. */
function markEmptyTest(terms: (Word | string)[]): void {
  const textAt = (i: number): string | undefined => {
    const term = terms[i];
    return typeof term === "string" ? term : term?.literal;
  };
  const isEquality = (i: number): boolean => /^(==?|!=)$/.test(textAt(i) ?? "");
  for (const [i, term] of terms.entries()) {
    if (typeof term === "string") continue;
    const isAsked =
      terms.length === 1 ||
      /^(-[nzefsdr]|!)$/.test(textAt(i - 1) ?? "") ||
      (isEquality(i + 1) && textAt(i + 2) === "") ||
      (isEquality(i - 1) && textAt(i - 2) === "");
    if (!isAsked) continue;
    for (const part of term.parts) if (part.kind === "variable") part.use.allowsEmpty = true;
  }
}
