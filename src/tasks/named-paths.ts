// The paths that a task names without listing them: its values, and the words of its scripts with
// those values filled in. This reads only text, so most of what it gives is no file at all.
import { posix } from "node:path";
import { concat } from "../pipeline/files.js";
import type { Job, Offset, VarText } from "../pipeline/model.js";
import { isReference } from "../pipeline/references.js";
import {
  bashScriptsOf,
  type Command,
  type JobScript,
  type VariableUse,
  type Word,
} from "../pipeline/script.js";
import { InputError } from "../system/errors.js";
import { isCertain, type NamedEntry } from "./files.js";
import { alternativesOf, compilePattern, escapeValue, withoutEscapes } from "./patterns.js";
import {
  type Bucketing,
  jointBucketing,
  memoizeByBucket,
  type PerTask,
  type Scope,
} from "./scope.js";

export interface NamedPath {
  /** It is absolute, or starts at the work directory. */
  path: string;
  /** `$NAME` for a value, or else `run`, `setup` or `container`. */
  via: string;
  /**
   * The command whose word this is. It is `<` for a redirection, `[` for any test, and empty for a
   * command itself.
   */
  command?: string;
  /** The option before the word or joined to it, such as `-o` or `--log`. */
  option?: string;
  /** The script goes on in one way if the file exists, and in another if not. */
  isOptional?: true;
  /** The word only decides whether the script fails or waits. */
  guards?: true;
}

/** What one value or one word gives. */
export interface NamedPathList {
  /** Where the script or the value is written. */
  at: Offset;
  paths: PerTask<NamedPath[]>;
  /** Tasks of one bucket have the same paths. */
  bucketing: Bucketing;
  /** Set if the paths are among those that this VarText gives. */
  varText?: VarText;
}

export interface NamedPathsOfJob {
  /**
   * Comments, messages, the names of commands on the PATH, and a word that is just the name of a
   * listed file are not here. Neither outputs nor `ignore` have been taken out.
   */
  namedPaths: NamedPaths;
  /** The targets of `>` and `>>`. */
  writtenPaths: NamedPaths;
  /** The words with an unquoted wildcard, as `compilePattern` gives them. */
  scriptGlobs: NamedPaths;
  /** The other cells of `$FLOW_ROWS`. A script may use any or none, so they imply no need. */
  rowPaths: NamedPaths;
}

/** What a job's scripts can see. */
export interface JobValues {
  job: Job;
  scope: Scope;
  /** The number of tasks. */
  size: number;
  exported: string[];
  lists: string[];
  /** The other columns of `$FLOW_ROWS` that may name files. */
  pathColumns: string[];
  namedFiles: NamedEntry[];
  folder: string;
}

/** A piece of a word. Its text is undefined in a task where it is known only at run time. */
interface Piece {
  text: PerTask<string | undefined>;
  bucketing: Bucketing;
  /** Set for text of the script itself. */
  literal?: string;
  /** Set if this gives the text. */
  varText?: VarText;
  isPattern?: boolean;
  /** Set if this is a full path in the task, though its text starts at the work directory. */
  isAnchored?: boolean;
}

type Lists = Record<keyof NamedPathsOfJob, NamedPathList[]>;

const MAX_PATH = 4096;
/** A script's own variables are followed through this many assignments in one word. */
const MAX_ASSIGNMENTS = 16;
/** A word in loops names nothing if it would give more paths than this. */
const MAX_IN_LOOPS = 1_000_000;
/** What follows the `for` of `for s in "${all_sample[@]}"`. */
const LOOP = /^\w+\s+in\s+"?\$\{(all_\w+)\[@\]\}"?\s*(;|\n)/;
const SAME_IN_ALL = jointBucketing([]);
const NONE: NamedPath[] = [];

/** The scripts are read when a path is first asked for. */
export function namedPathsOf(values: JobValues): NamedPathsOfJob {
  let found: Lists | undefined;
  const find = (): Lists => (found ??= new PathFinder(values).find());
  return {
    namedPaths: new NamedPaths(find, "namedPaths", values.size),
    writtenPaths: new NamedPaths(find, "writtenPaths", values.size),
    scriptGlobs: new NamedPaths(find, "scriptGlobs", values.size),
    rowPaths: new NamedPaths(find, "rowPaths", values.size),
  };
}

/** The paths of one kind that a job's tasks name. */
export class NamedPaths {
  readonly #find: () => Lists;
  readonly #kind: keyof Lists;
  readonly #size: number;
  #shared: NamedPath[] | undefined;
  #varying: PerTask<NamedPath[]> | undefined;

  constructor(find: () => Lists, kind: keyof Lists, size: number) {
    this.#find = find;
    this.#kind = kind;
    this.#size = size;
  }

  get lists(): NamedPathList[] {
    return this.#find()[this.#kind];
  }

  /** Those that are the same in every task. */
  get shared(): NamedPath[] {
    this.#shared ??= this.lists.flatMap(({ paths, bucketing }) =>
      bucketing.count > 1 ? [] : paths(0),
    );
    return this.#shared;
  }

  /** The others, always in the same order. Callers must not change the array. */
  of(task: number): NamedPath[] {
    this.#varying ??= varyingPaths(this.lists, this.#size);
    return this.#varying(task);
  }
}

function varyingPaths(lists: NamedPathList[], size: number): PerTask<NamedPath[]> {
  const varying = lists.filter(({ bucketing }) => bucketing.count > 1);
  if (varying.length <= 1) return varying[0]?.paths ?? (() => NONE);
  const bucketing = jointBucketing(varying.map((list) => list.bucketing));
  // Status asks this of every task, and `flatMap` would take a tenth of its time.
  return memoizeByBucket(bucketing, size, (task) => {
    const all: NamedPath[] = [];
    for (const { paths } of varying) for (const path of paths(task)) all.push(path);
    return all;
  });
}

class PathFinder {
  readonly #values: JobValues;
  readonly #scripts: JobScript[];
  readonly #lists: Lists = { namedPaths: [], writtenPaths: [], scriptGlobs: [], rowPaths: [] };
  /** The scripts' own variables. One that has no single value has no word. */
  readonly #assigned = new Map<string, Word | undefined>();
  /** Those that only loop over an `all_` list, with its name. */
  readonly #loops = new Map<string, string | undefined>();
  #assignmentsLeft = 0;

  constructor(values: JobValues) {
    this.#values = values;
    this.#scripts = bashScriptsOf(values.job);
    for (const { text, script } of this.#scripts) {
      for (const { name, at, value } of script.assignments) {
        const list = LOOP.exec(text.slice(at, at + 200))?.[1];
        const isOnly = !this.#assigned.has(name) || this.#loops.get(name) === list;
        this.#loops.set(name, isOnly ? list : undefined);
        this.#assigned.set(name, this.#assigned.has(name) ? undefined : value);
      }
    }
  }

  find(): Lists {
    const { job, exported, lists, pathColumns } = this.#values;
    const at = job.run.at;
    for (const name of [...exported, ...lists]) {
      this.#addValue({ at, literals: ["", ""], names: [name] }, `$${name}`);
    }
    for (const name of pathColumns) {
      this.#addValue({ at, literals: ["", ""], names: [`all_${name}`] }, "$FLOW_ROWS", "rowPaths");
    }
    for (const [name, varText] of job.env) this.#addValue(varText, `$${name}`);
    if (job.container) this.#addValue(job.container, "container");
    for (const script of this.#scripts) {
      const places = new Map<Word, [Command, number]>();
      for (const command of script.script.commands) {
        for (const [n, word] of command.words.entries()) places.set(word, [command, n]);
      }
      for (const word of script.script.words) this.#addWord(script, word, places.get(word));
    }
    return this.#lists;
  }

  #addValue(varText: VarText, via: string, kind: keyof Lists = "namedPaths"): void {
    const { scope } = this.#values;
    const texts = scope.list([varText]);
    const list = { at: varText.at, bucketing: scope.bucketing(varText.names), varText };
    this.#add(kind, list, (task) =>
      texts(task)
        .filter(mayBePath)
        .map((text) => ({ path: normalized(text), via })),
    );
  }

  #add(kind: keyof Lists, list: Omit<NamedPathList, "paths">, paths: PerTask<NamedPath[]>): void {
    this.#lists[kind].push({
      ...list,
      paths: memoizeByBucket(list.bucketing, this.#values.size, paths),
    });
  }

  #addWord({ key, at }: JobScript, word: Word, place: [Command, number] | undefined): void {
    if (word.role === "message" || word.role === "text" || this.#isListedFile(word)) return;
    const pieces = this.#piecesOfWord(word);
    if (!pieces) return;
    const before = place && place[1] > 1 ? place[0].words[place[1] - 1]!.literal : undefined;
    const joinedKey = /^(-*[\w.-]+)=/.exec(pieces[0]?.literal ?? "")?.[1];
    const named: Omit<NamedPath, "path"> = { via: key };
    if (word.role === "command" || word.role === "read") {
      named.command = word.role === "read" ? "<" : "";
    } else if (word.role === "test") named.command = "[";
    else if (place?.[0].name !== undefined) named.command = place[0].name;
    const option = [joinedKey, before].find((text) => /^-[^=]+$/.test(text ?? ""));
    if (option) named.option = option;
    if (word.chooses) named.isOptional = true;
    if (word.guards) named.guards = true;

    const candidates = [pieces];
    if (joinedKey && word.role === "argument") {
      const rest = pieces[0]!.literal!.slice(joinedKey.length + 1);
      candidates.push([...(rest ? [fixed(rest)] : []), ...pieces.slice(1)]);
    }
    // Some programs take several files as `a.fq,b.fq`.
    const items = word.role === "argument" ? splitAtCommas(candidates.at(-1)!) : [];
    if (items.length > 1) candidates.push(...items);
    for (const candidate of candidates) {
      if (candidate.length === 0 || candidate[0]!.literal?.startsWith("-")) continue;
      this.#addCandidate(at, word, candidate, named);
    }
  }

  #addCandidate(at: Offset, word: Word, pieces: Piece[], named: Omit<NamedPath, "path">): void {
    const isPattern = pieces.some((piece) => piece.isPattern);
    const isGlob = pieces.some((piece) => piece.isPattern && /[*?[]/.test(piece.literal!));
    const folder = this.#folderOf(word.folders);
    const plain = isGlob ? "scriptGlobs" : "namedPaths";
    const bucketing = jointBucketing([folder, ...pieces].map((piece) => piece.bucketing));
    const varTexts = pieces.flatMap((piece) => piece.varText ?? []);
    const isPlain = !isPattern && varTexts.length === pieces.length;
    const varText = isPlain ? varTexts.reduce(concat) : undefined;
    const { scope } = this.#values;
    if (varText && scope.countOf(varText, MAX_IN_LOOPS) > MAX_IN_LOOPS) return;
    const texts: PerTask<string[]> = varText
      ? scope.list([varText])
      : (task) => [textOf(pieces, task, isPattern) ?? ""];
    function pathsOf(text: string, task: number): string[] {
      // The shell looks for any other command on the PATH.
      if (!mayBePath(text) || (word.role === "command" && !text.includes("/"))) return [];
      const start = text[0] === "/" || pieces[0]!.isAnchored ? "" : folder.text(task);
      if (start === undefined) return [];
      if (!isPattern) return [normalized(start + text)];
      return pathsOfPattern(normalized(escapeInWord(start) + text), isGlob);
    }
    const list = { at, bucketing, varText: word.folders.length === 0 ? varText : undefined };
    this.#add(word.role === "written" ? "writtenPaths" : plain, list, (task) => {
      const paths: NamedPath[] = [];
      for (const text of texts(task)) {
        for (const path of pathsOf(text, task)) paths.push({ path, ...named });
      }
      return paths;
    });
  }

  /** The folder that some `cd`s lead to. Its text is empty or ends with a slash. */
  #folderOf(folders: readonly Word[]): Piece {
    const steps = folders.map((word) => this.#piecesOfWord(word));
    return {
      bucketing: jointBucketing(
        steps.flatMap((step) => step?.map(({ bucketing }) => bucketing) ?? []),
      ),
      text(task: number): string | undefined {
        let folder: string | undefined = "";
        for (const step of steps) {
          const isKnown = step?.every(({ isPattern }) => !isPattern);
          const text = step && isKnown ? textOf(step, task, false) : undefined;
          if (text === undefined) folder = undefined;
          else if (text[0] === "/" || step![0]?.isAnchored) folder = `${text}/`;
          else if (folder !== undefined && text !== "") folder += `${text}/`;
        }
        return folder;
      },
    };
  }

  #isListedFile({ parts, folders }: Word): boolean {
    const [part, other] = parts.filter((each) => each.kind !== "text" || each.text !== "");
    if (other || part?.kind !== "variable" || folders.length > 0) return false;
    const { name, operator = "" } = part.use;
    if (/[%#]/.test(operator)) return false;
    return !this.#assigned.has(name) && this.#values.namedFiles.some((file) => file.name === name);
  }

  #piecesOfWord(word: Word): Piece[] | undefined {
    this.#assignmentsLeft = MAX_ASSIGNMENTS;
    return this.#piecesOf(word);
  }

  /** Undefined if only running the script gives the word. */
  #piecesOf({ parts }: Word): Piece[] | undefined {
    const [first] = parts;
    // The home folder may be another on the node, and is another for a colleague.
    if (first?.kind === "text" && first.quote === "none" && first.text[0] === "~") return undefined;
    const pieces: Piece[] = [];
    for (const part of parts) {
      if (part.kind === "computed" && !/^(\$\(pwd\)|`pwd`)$/.test(part.text)) return undefined;
      if (part.kind === "pattern" && /\(|\$/.test(part.text)) return undefined;
      if (part.kind === "computed") pieces.push(fixed("."));
      else if (part.kind === "variable") {
        const value = this.#expansionOf(part.use);
        if (!value) return undefined;
        pieces.push(...value);
      } else if (part.text !== "") {
        pieces.push({ ...fixed(part.text), isPattern: part.kind === "pattern" });
      }
    }
    return pieces;
  }

  #expansionOf(use: VariableUse): Piece[] | undefined {
    const { name, form, prefix, operator = "-", at, end } = use;
    if (form !== "value" || prefix) return undefined;
    const pieces = this.#valueOf(name);
    if (!pieces || /^:?[-?]$/.test(operator)) return pieces;
    const { text } = this.#scripts.find(({ script }) => script.uses.includes(use))!;
    const trim = trimmerOf(text.slice(at, end));
    if (!trim || pieces.some(({ isPattern, isAnchored }) => isPattern || isAnchored))
      return undefined;
    const trimmed = (task: number): string | undefined => {
      const value = textOf(pieces, task, false);
      return value === undefined ? undefined : trim(value);
    };
    return [{ text: trimmed, bucketing: jointBucketing(pieces.map(({ bucketing }) => bucketing)) }];
  }

  #valueOf(name: string): Piece[] | undefined {
    const { job, scope, exported, lists, namedFiles, folder } = this.#values;
    const ofVarText = (varText: VarText): Piece[] => [
      { text: scope.text(varText), bucketing: scope.bucketing(varText.names), varText },
    ];
    const list = this.#loops.get(name);
    if (list !== undefined && lists.includes(list)) {
      const varText = { at: 0, literals: ["", ""], names: [list] };
      return [{ text: () => undefined, bucketing: scope.bucketing([list]), varText }];
    }
    if (this.#assigned.has(name)) {
      const word = this.#assigned.get(name);
      return word && this.#assignmentsLeft-- > 0 ? this.#piecesOf(word) : undefined;
    }
    if (name === "FLOW_PIPELINE_DIR") {
      return [{ text: () => folder, bucketing: SAME_IN_ALL, isAnchored: true }];
    }
    if (name === "PWD") return [fixed(".")];
    const env = job.env.find(([key]) => key === name);
    if (env) return ofVarText(env[1]);
    if (exported.includes(name)) return ofVarText({ at: 0, literals: ["", ""], names: [name] });
    const file = namedFiles.find((each) => each.name === name && !each.isArray);
    if (!file) return undefined;
    const [only, other] = file.choices.flatMap(({ parts }) => parts);
    if (only && !other && !isReference(only.written)) return ofVarText(only.written);
    const text = (task: number): string | undefined => {
      const [chosen] = file.choices.flatMap(({ files }) => files(task));
      return chosen && isCertain(chosen) ? chosen.path : undefined;
    };
    return [{ text, bucketing: jointBucketing(file.choices.map(({ bucketing }) => bucketing)) }];
  }
}

function fixed(literal: string): Piece {
  const varText = { at: 0, literals: [literal], names: [] };
  return { text: () => literal, bucketing: SAME_IN_ALL, literal, varText };
}

/** What `${x%.bam}` or `${x##*.}` does to a value, if its pattern is text and stars. */
function trimmerOf(expansion: string): ((value: string) => string) | undefined {
  const [, operator, pattern] = /^\$\{\w+(%%?|##?)([\w./*-]+)\}$/.exec(expansion) ?? [];
  if (!operator || pattern!.split("*").length > 3) return undefined;
  const cut = (star: string): string => pattern!.replaceAll(".", "\\.").replaceAll("*", star);
  const source = {
    "%": `^(.*)${cut(".*")}$`,
    "%%": `^(.*?)${cut(".*")}$`,
    "#": `^${cut(".*?")}(.*)$`,
    "##": `^${cut(".*")}(.*)$`,
  }[operator];
  const expression = new RegExp(source!, "s");
  return (value) => expression.exec(value)?.[1] ?? value;
}

function textOf(pieces: Piece[], task: number, asPattern: boolean): string | undefined {
  let text = "";
  for (const piece of pieces) {
    const own = piece.text(task);
    if (own === undefined) return undefined;
    text += asPattern && !piece.isPattern ? escapeInWord(own) : own;
  }
  return text;
}

function escapeInWord(text: string): string {
  return escapeValue(text).replaceAll(",", "\\,");
}

/** A glob stays one pattern, and braces alone give plain paths. */
function pathsOfPattern(pattern: string, isGlob: boolean): string[] {
  try {
    return isGlob ? [compilePattern(pattern)] : alternativesOf(pattern).map(withoutEscapes);
  } catch (error) {
    // A range past the limit, as in `for i in {1..100000}`, counts and names no files.
    if (error instanceof InputError) return [];
    throw error;
  }
}

function splitAtCommas(pieces: Piece[]): Piece[][] {
  const items: Piece[][] = [[]];
  for (const piece of pieces) {
    if (piece.isPattern || !piece.literal?.includes(",")) {
      items.at(-1)!.push(piece);
      continue;
    }
    for (const [n, text] of piece.literal.split(",").entries()) {
      if (n > 0) items.push([]);
      if (text !== "") items.at(-1)!.push(fixed(text));
    }
  }
  return items;
}

/** A plain word or a number is hardly ever a file. */
export function looksLikePath(text: string): boolean {
  return /[./]/.test(text) && Number.isNaN(Number(text));
}

function mayBePath(text: string): boolean {
  return text !== "" && text.length <= MAX_PATH && !/^-|\n|:\/\//.test(text);
}

function normalized(path: string): string {
  return /(^|\/)\.\.?(\/|$)|\/\//.test(path) ? posix.normalize(path) : path;
}
