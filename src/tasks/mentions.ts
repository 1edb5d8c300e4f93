// The paths that code spells out: the quoted strings of Python or R, and the words of a shell script.
// Most are no file, and only looking tells.
import { posix } from "node:path";
import { type Command, fillWord, type Script, type Word } from "../pipeline/script.js";
import { groupBy } from "../system/collections.js";
import { type Code, quotedIn, withoutComments } from "./imports.js";
import { compilePattern } from "./patterns.js";

/**
 * What the code does with a path in one place. Three of these ask whether the file exists: a `guard`
 * only decides whether the code fails, and the code goes on without an `optional` file. A
 * `managed` path is made as a folder, removed or given a mode, so nothing is read of it.
 */
export type Use = "read" | "written" | "managed" | "guard" | "optional" | "tested" | "unknown";

export interface Mention {
  /** As the code has it. */
  path: string;
  use: Use;
}

/** These commands never change a file that they are given. */
export const ONLY_READS =
  /^(<|\[|\.|source|z?cat|[efz]?grep|head|tail|wc|cut|paste|join|diff|cmp|jq)$/;
export const WRITER = /^(touch|sqlite3)$/;
export const OUTPUT_OPTION = /^--?(o|O|(out|output|log)([-_]?(file|path))?)$/;

const MAY_BE_PATH = /^[^\s\0-][^\n\0]{0,1000}$/;
/** A variable or an option with such a name holds the name of a result. */
const OUTPUT_NAME =
  /(^|[_.-])(out|output|log|save|dest|cache|ckpt|checkpoint)(file|path|name)?(?![a-z])/i;
const OWN_FOLDER = /__file__|__DIR__|BASH_SOURCE|dirname\W+0/;

const known = new WeakMap<Code, Mention[]>();

export function mentionsIn(code: Code): Mention[] {
  if (!known.has(code)) {
    const { script, text = "" } = code;
    const all = script ? wordsOf(script, text) : stringsOf(withoutComments(text));
    const paths = all.filter(({ path }) => MAY_BE_PATH.test(path) && !path.includes("://"));
    known.set(
      code,
      paths.map(({ path, use }) => ({ path: posix.normalize(path), use })),
    );
  }
  return known.get(code)!;
}

/** The patterns, compiled. One such as "*.txt" is left out, as it may count from any folder. */
export function globsAmong(paths: string[]): string[] {
  return paths
    .filter((path) => /^(\/|(\.\.\/)*)\w[\w.+=@/-]*\/[\w.+=@-]*[*?][\w./*?+=@-]*$/.test(path))
    .map(compilePattern);
}

/** The paths in some code, from each of the folders that they may start at. */
export function mentionsFrom(code: Code, runsIn: string[]): Mention[] {
  const folders = [...new Set([...runsIn, ...ownFoldersOf(code)])];
  return mentionsIn(code).flatMap(({ path, use }) =>
    path.startsWith("/")
      ? { path, use }
      : folders.map((folder) => ({ path: posix.join(folder, path), use })),
  );
}

/** Code that asks where it lies may count its paths from there, or from the folder above. */
function ownFoldersOf({ path, text = "" }: Code & { path?: string }): string[] {
  if (path === undefined || !OWN_FOLDER.test(text)) return [];
  return [posix.dirname(path), posix.join(path, "../..")];
}

/** A path that follows an unknown folder may be a copy elsewhere, as a run's saved config is. */
function ofTail(use: Use): Use {
  return use === "written" ? "unknown" : use;
}

// Python, R and the like

/** This much of the code on either side of a path tells how it is used. */
const NEAR = 200;
/** These calls, and plain brackets, give back the path. */
const PATH_CALL =
  /^(|(Pure)?Path|str|join|joinpath|path|here|abspath|expanduser|normalizePath|paste0?|glue)$/;
const ENTERING_CALL = /^(setwd|chdir)$/;
const COMMAND_CALL = /^(system2?|run|call|[pP]open|check_\w+)$/;
const READING_CALL = /^(f?read|load|from_)/i;
const TESTING_CALL = /^(exists|isfile|is_file)$/;
const WRITING_CALL =
  /write|save|dump|export|^to_|^(pdf|png|svg|jpeg|tiff|sink|connect|touch|remove|unlink|FileHandler)$/i;
const MANAGING_CALL = /^(makedirs|mkdir|create|rmtree|chmod)$/;
const COPYING_CALL = /^(copy\w*|move|rename|replace)$/;
const WRITING_MODE = /^[^)]*["'](r[bt]?\+|[wax][bt+]*)[bt]?["']/;
const NO_WRITING_MODE = /^\s*(\)|,\s*(["']r[bt]?["']|encoding\b|newline\b))/;
const FUNCTION = /^(?:def (\w+)|(\w+) ?(?:<-|=) ?function ?)\(([^()]*)\)/gm;
/** `if not exists(FILE)` leads to an error, or to making the file. */
const NEGATION = /(\bnot|!)\s*[\w.]*$/;
const ASSERTION = /(\bassert|\bstopifnot\()[^\n]*$/;
const THEN_FAILS = /^[^\n]*?[:{)]\s*(print\(.*\s*)?(raise\b|stop\(|(sys\.)?exit\([^0)])/;
/** A file is optional if it is read in a `try` whose handler for a missing file does not fail. */
const IN_TRY = /\btry:\s*[^\n]*$/;
const IN_SUPPRESS = /\bsuppress\((FileNotFound|OS)Error\):\s*[^\n]*$/;
const HANDLER = /\n\s*except[ (]+(?:FileNotFound|OS|IO)Error\b(.*\n.*\n?.*\n?.*)/;
/** How a Python loop picks among the names in a folder. */
const COMPUTED_FILTER = /\.(starts|ends)with\(\s*\w|\bif (not )?\w+ (not )?in\b/;
const ENDING_FILTER =
  /\bif [\w.]+\.endswith\(["']([\w.-]+)["']\)(?!:\s*continue| or\b)|\bif not [\w.]+\.endswith\(["']([\w.-]+)["']\):\s*continue/;
const FAILS = /\b(raise|exit|die|fail|fatal|error|abort)\b/;

/** The code around a path, once the calls that only wrap it are left out. */
interface Place {
  /** The function that gets the path, or the method that is called on it. */
  call: string | undefined;
  /** What stands before the path, before the call, and after the path. */
  before: string;
  beforeCall: string;
  after: string;
}

/** A path as far as the code has spelled it. A tail follows a folder that is not known. */
interface Spelled {
  path: string;
  isTail: boolean;
}

function stringsOf(code: string): Mention[] {
  const names = new Names(code);
  const mentions: Mention[] = [];
  let previous = { path: "", isTail: false, end: 0 };
  let entered: string | undefined;
  function add(path: string, use: Use): void {
    mentions.push({ path, use });
    if (entered && path[0] !== "/") mentions.push({ path: `${entered}/${path}`, use });
  }
  for (const { value: written, at, end } of quotedIn(code)) {
    const value = written.replace(/\{(\w+)\}/g, (all, name) => names.pathOf(name)?.path ?? all);
    const before = near(code, at).trimEnd();
    const joint = jointAt(before);
    const followsString = /^\)?[,/+]$/.test(code.slice(previous.end, at).replace(/\s/g, ""));
    const variable = /(\w+)\)?\s*.$/.exec(before.slice(-60))?.[1] ?? "";
    const start = followsString ? previous : names.pathOf(variable);
    const isJoined = joint !== undefined && start !== undefined && start.path.length < NEAR;
    previous = isJoined
      ? { path: start.path + joint + value, isTail: start.isTail, end }
      : { path: value, isTail: joint === "/" && !names.endsInOwnFolder(before), end };
    const { path, isTail } = previous;

    if (/^\w+$/.test(value) && isKey(before, code.slice(end, end + NEAR))) continue;
    const place = placeOf(code, at, end);
    const words = COMMAND_CALL.test(place.call ?? "") ? value.split(" ") : [];
    for (const pattern of names.patternsAt(place)) add(`${path}/${pattern}`, "unknown");
    for (const use of names.usesAt(place)) {
      add(path, isTail ? ofTail(use) : use);
      // The strings may be words of a command, as in `" ".join(["cat", "ref.fa"])`.
      if (isJoined) add(value, ofTail(use));
      for (const word of words) add(word, use);
    }
    names.notePath(place, previous);
    if (ENTERING_CALL.test(place.call ?? "")) entered = path;
  }
  return mentions;
}

/** What comes between a string and the part before it. Undefined if the two are not joined. */
function jointAt(before: string): string | undefined {
  const call = before.endsWith(",") ? openCall(before)?.name : undefined;
  if (before.endsWith("+") || call === "paste0") return "";
  return before.endsWith("/") || (call && PATH_CALL.test(call)) ? "/" : undefined;
}

/** The "counts" of `{"counts": 1}` or `row["counts"]` is no folder, though one may have its name. */
function isKey(before: string, after: string): boolean {
  if (/^\s*:/.test(after)) return /[{,]$/.test(before);
  return after[0] === "]" && /[\w)\]]\[\[?$/.test(before);
}

function near(code: string, at: number): string {
  return code.slice(Math.max(0, at - NEAR), at);
}

function placeOf(code: string, at: number, end: number): Place {
  let before = near(code, at);
  let after = code.slice(end, end + NEAR);
  let call = openCall(before);
  while (call && PATH_CALL.test(call.name) && !/^\.\w+\(/.test(after)) {
    [before, after] = [call.before, after.slice(after.indexOf(")") + 1)];
    call = openCall(before);
  }
  const [whole, method] = /^\.(\w+)\(/.exec(after) ?? [];
  if (!whole) return { call: call?.name, before, beforeCall: call?.before ?? "", after };
  const rest = after.slice(whole.length);
  return {
    call: method,
    before: "",
    beforeCall: before,
    after: rest[0] === ")" ? rest : `,${rest}`,
  };
}

/** The call whose brackets are open at the end of some code, and what stands before its name. */
function openCall(code: string): { name: string; before: string } | undefined {
  for (let at = code.length - 1, depth = 0; at >= 0; at--) {
    if (code[at] === ")") depth++;
    if (code[at] !== "(" || depth-- > 0) continue;
    let start = at;
    while (start > 0 && /[\w.]/.test(code[start - 1]!)) start--;
    return { name: nameOfCall(code.slice(start, at)), before: code.slice(0, start) };
  }
  return undefined;
}

/** In R a dot is part of a name, as in `write.table`. */
function nameOfCall(dotted: string): string {
  return /^(read|write|list)\./.test(dotted) ? dotted : dotted.split(".").at(-1)!;
}

function useAt({ call = "", before, beforeCall, after }: Place): Use {
  if (call === "open" && WRITING_MODE.test(after)) return "written";
  if (READING_CALL.test(call) || (call === "open" && NO_WRITING_MODE.test(after))) {
    if (IN_SUPPRESS.test(beforeCall)) return "optional";
    const handler = IN_TRY.test(beforeCall) ? HANDLER.exec(after)?.[1] : undefined;
    return handler === undefined || FAILS.test(handler) ? "read" : "optional";
  }
  if (MANAGING_CALL.test(call)) return "managed";
  if (TESTING_CALL.test(call)) {
    if (ASSERTION.test(beforeCall) || THEN_FAILS.test(after)) return "guard";
    return NEGATION.test(beforeCall) ? "tested" : "optional";
  }
  const isTarget = COPYING_CALL.test(call) && after.trimStart()[0] === ")";
  const keyword = /[(,]\s*([\w.]+)\s*=\s*$/.exec(before)?.[1] ?? "";
  return WRITING_CALL.test(call) || isTarget || OUTPUT_NAME.test(keyword) ? "written" : "unknown";
}

/**
 * A listing of a folder reads what a pattern would. One that is filtered by a computed name gives
 * none, since each task may pick its own files, and a new sample would then outdate them all.
 */
function patternAt({ call = "", before, after }: Place): string[] {
  if (call === "glob" || call === "rglob") return before === "" ? patternOfGlob(call, after) : [];
  const isFolderArgument = before === "" || /(\(|\bpath\s*=)\s*$/.test(before);
  if (!isFolderArgument) return [];
  if (/^(listdir|scandir|iterdir|walk)$/.test(call)) return patternOfPythonListing(call, after);
  return call === "list.files" || call === "dir" ? patternOfRListing(after) : [];
}

function patternOfGlob(call: string, after: string): string[] {
  const pattern = /^,\s*["']([^"']+)["']\s*\)/.exec(after)?.[1];
  return pattern ? [call === "rglob" ? `**/${pattern}` : pattern] : [];
}

function patternOfPythonListing(call: string, after: string): string[] {
  const loop = after.split("\n", 3).join("\n");
  if (COMPUTED_FILTER.test(loop)) return [];
  const [, wanted, required] = ENDING_FILTER.exec(loop) ?? [];
  return [`${call === "walk" ? "**/" : ""}*${wanted ?? required ?? ""}`];
}

function patternOfRListing(after: string): string[] {
  const rest = /^(?:"[^"]*"|'[^']*'|[^)])*/.exec(after)![0];
  const filter = /^\s*,(?![\s\w.]*=)\s*(.*)|\bpattern\s*=\s*(.*)/.exec(rest)?.slice(1).join("");
  const [, expression] = /^["']([^"']*)["']/.exec(filter ?? '""') ?? [];
  if (expression === undefined) return [];
  const names = /\bignore\.case\b/.test(rest) ? "*" : patternOfExpression(expression);
  return [/\brecursive\s*=\s*T/.test(rest) ? `**/${names}` : names];
}

/** For a regular expression in an R string. One that is more than plain text may match any name. */
function patternOfExpression(expression: string): string {
  const plain = expression.replaceAll("\\\\.", ".").replace(/^\.?\*/, "");
  const [, start, text, end] = /^(\^?)([\w.-]+)(\$?)$/.exec(plain) ?? [];
  return text ? `${start ? "" : "*"}${text}${end ? "" : "*"}` : "*";
}

/** `CONFIG` for `CONFIG = PATH`, and `.config` for the default of an option `--config`. */
function nameGivenAt({ call, before }: Place): string | undefined {
  if (call === undefined)
    return /(?:^|[\n;])\s*(?:\w+\.)?(\w+)\s*(?:=|<-)[^=\n;]*$/.exec(before)?.[1];
  const option = /["']--([\w-]+)["'][^()]*\bdefault\s*=\s*$/.exec(before)?.[1];
  return option && `.${option.replaceAll("-", "_")}`;
}

/** Follows a path through the variables and the functions of one file of code. */
class Names {
  readonly #code: string;
  readonly #uses = new Map<string, Use[]>();
  readonly #patterns = new Map<string, string[]>();
  readonly #paths = new Map<string, Spelled | undefined>();
  #places: Map<string, RegExpExecArray[]> | undefined;
  #ownFolders: Set<string> | undefined;
  #functions: Map<string, OwnFunction> | undefined;

  constructor(code: string) {
    this.#code = code;
  }

  /** Remembers a path that ends an assignment, if no other line sets that name. */
  notePath(place: Place, value: Spelled): void {
    const name = nameGivenAt(place);
    if (!name || this.#paths.has(name) || !/^[ \t\r]*(\n|;|$)/.test(place.after)) return;
    const assignments = this.#wordsLike(name).filter(({ index }) =>
      /^\w+\s*(\+?=[^=]|<<?-|in\s)/.test(this.#code.slice(index, index + NEAR)),
    );
    const isConstant = assignments.length === 1 && value.path.length < NEAR;
    this.#paths.set(name, isConstant ? value : undefined);
  }

  pathOf(name: string): Spelled | undefined {
    return this.#paths.get(name);
  }

  /** What the code does with the path that stands at this place, or with the name that it gets. */
  usesAt(place: Place): Use[] {
    const name = nameGivenAt(place);
    if (!name) return [this.#useAt(place)];
    if (!this.#uses.has(name)) {
      // The command line may replace an option's default, which is then not read.
      const found = this.#placesOf(name)
        .map((each) => this.#useAt(each))
        .filter((use) => use !== "read" || name[0] !== ".");
      this.#uses.set(name, [
        ...new Set<Use>([OUTPUT_NAME.test(name) ? "written" : "unknown", ...found]),
      ]);
    }
    return this.#uses.get(name)!;
  }

  /** The patterns that are matched in the folder at this place, as by `Path("reads").glob("*.fq")`. */
  patternsAt(place: Place): string[] {
    const name = nameGivenAt(place);
    if (!name) return patternAt(place);
    if (!this.#patterns.has(name))
      this.#patterns.set(name, this.#placesOf(name).flatMap(patternAt));
    return this.#patterns.get(name)!;
  }

  /** Whether some code ends as `Path(__file__).parent /` does, or `ROOT /` if that is set so. */
  endsInOwnFolder(before: string): boolean {
    this.#ownFolders ??= new Set(
      Array.from(this.#code.matchAll(/^(\w+) ?=[^"'\n]*__file__[^"'\n]*$/gm), ([, name]) => name!),
    );
    const [, last = ""] = /([\w.()[\]]+)\s*.$/.exec(before.slice(-60)) ?? [];
    return last.includes("__file__") || this.#ownFolders.has(last.split("(").at(-1)!);
  }

  #wordsLike(name: string): RegExpExecArray[] {
    this.#places ??= groupBy(this.#code.matchAll(/[A-Za-z_]\w*/g), ([word]) => word);
    return this.#places.get(name) ?? [];
  }

  #placesOf(name: string): Place[] {
    const isOption = name[0] === ".";
    return this.#wordsLike(isOption ? name.slice(1) : name)
      .filter(({ index }) => !isOption || this.#code[index - 1] === ".")
      .map(({ 0: word, index }) => placeOf(this.#code, index, index + word.length));
  }

  #useAt(place: Place): Use {
    const use = useAt(place);
    const called = use === "unknown" && place.call && this.#function(place.call);
    if (!called) return use;
    let given = place.before.slice(place.beforeCall.length).replace(/^[^(]*\(/, "");
    given = given.replace(/[([{][^()[\]{}]*[)\]}]/g, "");
    const keyword = /(\w+)\s*=\s*$/.exec(given)?.[1];
    const parameter = keyword ?? called.parameters[given.split(",").length - 1] ?? "";
    called.written ??= namesWrittenIn(called.body);
    return called.written.has(parameter) ? "written" : use;
  }

  #function(name: string): OwnFunction | undefined {
    this.#functions ??= new Map(
      Array.from(this.#code.matchAll(FUNCTION), ({ 0: head, 1: python, 2: r, 3: list, index }) => {
        const parameters = list!.split(",").map((each) => /\w+/.exec(each)?.[0] ?? "");
        const rest = this.#code.slice(index + head.length, index + head.length + 5 * NEAR);
        return [python ?? r!, { parameters, body: rest.split(/\n\S/, 1)[0]! }];
      }),
    );
    return this.#functions.get(name);
  }
}

/** A function of the same file. `body` has only its first lines. */
interface OwnFunction {
  parameters: string[];
  body: string;
  written?: Set<string>;
}

function namesWrittenIn(code: string): Set<string> {
  const written = [...code.matchAll(/\w+/g)].filter(
    ({ 0: word, index }) => useAt(placeOf(code, index, index + word.length)) === "written",
  );
  return new Set(written.map(([word]) => word));
}

// Shell scripts

function wordsOf({ words, commands, assignments }: Script, text: string): Mention[] {
  const asksForOwnFolder = OWN_FOLDER.test(text);
  const places = new Map(
    commands.flatMap((command) => command.words.map((word, nth) => [word, { command, nth }])),
  );
  const assigned = groupBy(assignments, ({ name }) => name);
  const nameOf = new Map(assignments.map(({ name, value }) => [value, name]));
  const fill = (word: Word): string | undefined =>
    fillWord(word, ({ name }) => {
      const [only, other] = assigned.get(name) ?? [];
      return other ? undefined : only?.value?.literal;
    });
  return words.flatMap((word) => {
    if (!/^(argument|read|value|test|written)$/.test(word.role) || word.folders.length > 0)
      return [];
    const isOutput = OUTPUT_NAME.test(nameOf.get(word) ?? "");
    const use = isOutput ? "written" : useOfWord(word, places.get(word));
    const path = fill(word);
    if (path !== undefined) return { path, use };
    const tail = asksForOwnFolder ? fill({ ...word, parts: word.parts.slice(1) }) : undefined;
    return tail?.[0] === "/" ? { path: tail.slice(1), use: ofTail(use) } : [];
  });
}

function useOfWord(word: Word, place: { command: Command; nth: number } | undefined): Use {
  const { name = "", words = [] } = place?.command ?? {};
  if (word.guards) return "guard";
  if (word.role === "test") return word.chooses ? "optional" : "tested";
  if (word.role === "read" || (word.role === "argument" && ONLY_READS.test(name))) return "read";
  if (word.role === "argument" && /^(mkdir|rm|rmdir|chmod|chgrp|chown)$/.test(name))
    return "managed";
  const isTarget = /^(cp|mv|ln|rsync)$/.test(name) && word === words.at(-1);
  const followsOption = OUTPUT_OPTION.test(words[(place?.nth ?? 0) - 1]?.literal ?? "");
  const isWritten = word.role === "written" || WRITER.test(name) || name === "tee";
  return isWritten || isTarget || followsOption ? "written" : "unknown";
}
