// The paths that code spells out: the quoted strings of Python or R, and the words of a shell script.
// Most are no file, and only looking tells.
import { posix } from "node:path";
import { type Command, fillWord, type Script, type Word } from "../pipeline/script.js";
import { groupBy } from "../system/collections.js";
import { type Code, quotedIn, withoutComments } from "./imports.js";

/**
 * What the code does with a path in one place. A `tested` file is asked for, and the code goes on
 * without an `optional` one.
 */
export type Use = "read" | "tested" | "optional" | "written" | "unknown";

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
const OUTPUT_NAME = /(^|[_.-])(out|log(?![a-z])|logfile|save|dest|cache|ckpt|checkpoint)/i;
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

/** Code that asks where it lies may count its paths from there, or from the folder above. */
export function ownFoldersOf({ path, text = "" }: Code & { path?: string }): string[] {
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
const PATH_CALL = /^(|(Pure)?Path|str|join|joinpath|path|here|abspath|expanduser|normalizePath)$/;
const COMMAND_CALL = /^(system2?|run|call|[pP]open|check_\w+)$/;
const READING_CALL = /^(f?read|load|from_)/i;
const TESTING_CALL = /^(exists|isfile|is_file)$/;
const WRITING_CALL =
  /write|save|dump|export|^to_|^(pdf|png|svg|jpeg|tiff|sink|connect|touch|remove|unlink|FileHandler)$/i;
const COPYING_CALL = /^(copy\w*|move|rename|replace)$/;
const WRITING_MODE = /^[^)]*["'](r[bt]?\+|[wax][bt+]*)[bt]?["']/;
const NO_WRITING_MODE = /^\s*(\)|,\s*(["']r[bt]?["']|encoding\b|newline\b))/;
/** A test like `if not exists(FILE)` leads to an error, or to making the file. */
const INSISTS = /(\bnot|!|\bassert|\bstopifnot\()\s*[\w.]*$/;

/** The code around a path, once the calls that only wrap it are left out. */
interface Place {
  /** The function that gets the path, or the method that is called on it. */
  call: string | undefined;
  /** What stands before the path, before the call, and after the path. */
  before: string;
  beforeCall: string;
  after: string;
}

function stringsOf(code: string): Mention[] {
  const usesOfName = nameUses(code);
  const mentions: Mention[] = [];
  let previous = { joined: "", end: 0, isTail: false };
  for (const { value, at, end } of quotedIn(code)) {
    const before = near(code, at);
    const sign = before.trimEnd().at(-1);
    const goesOn = sign === "/" || (sign === "," && PATH_CALL.test(openCall(before)?.name || "-"));
    const follows = /^\s*\)?\s*[,/]\s*$/.test(code.slice(previous.end, at));
    previous =
      goesOn && follows && previous.joined.length < NEAR
        ? { ...previous, joined: `${previous.joined}/${value}`, end }
        : { joined: value, end, isTail: goesOn };

    const place = placeOf(code, at, end);
    const paths = new Set([previous.joined]);
    if (COMMAND_CALL.test(place.call ?? "")) for (const word of value.split(" ")) paths.add(word);
    const name = nameGivenAt(place);
    for (const use of new Set(name ? usesOfName(name) : [useAt(place)])) {
      for (const path of paths) mentions.push({ path, use: previous.isTail ? ofTail(use) : use });
    }
  }
  return mentions;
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
  return /^(read|write)\./.test(dotted) ? dotted : dotted.split(".").at(-1)!;
}

function useAt({ call = "", before, beforeCall, after }: Place): Use {
  if (call === "open" && WRITING_MODE.test(after)) return "written";
  if (READING_CALL.test(call) || (call === "open" && NO_WRITING_MODE.test(after))) return "read";
  if (TESTING_CALL.test(call)) return INSISTS.test(beforeCall) ? "tested" : "optional";
  const isTarget = COPYING_CALL.test(call) && after.trimStart()[0] === ")";
  const keyword = /[(,]\s*([\w.]+)\s*=\s*$/.exec(before)?.[1] ?? "";
  return WRITING_CALL.test(call) || isTarget || OUTPUT_NAME.test(keyword) ? "written" : "unknown";
}

/** `CONFIG` for `CONFIG = PATH`, and `.config` for the default of an option `--config`. */
function nameGivenAt({ call, before }: Place): string | undefined {
  if (call === undefined) return /(?:^|\n)\s*(?:\w+\.)?(\w+)\s*(?:=|<-)[^=\n]*$/.exec(before)?.[1];
  const option = /["']--([\w-]+)["'][^()]*\bdefault\s*=\s*$/.exec(before)?.[1];
  return option && `.${option.replaceAll("-", "_")}`;
}

/** Gives what the code does with a name, wherever it stands. */
function nameUses(code: string): (name: string) => Use[] {
  let places: Map<string, RegExpExecArray[]> | undefined;
  const uses = new Map<string, Use[]>();
  function find(name: string): Use[] {
    places ??= groupBy(code.matchAll(/[A-Za-z_]\w*/g), ([word]) => word);
    const isOption = name[0] === ".";
    const found = (places.get(isOption ? name.slice(1) : name) ?? [])
      .filter(({ index }) => !isOption || code[index - 1] === ".")
      .map(({ 0: word, index }) => useAt(placeOf(code, index, index + word.length)));
    return [...new Set<Use>([OUTPUT_NAME.test(name) ? "written" : "unknown", ...found])];
  }
  return (name) => {
    if (!uses.has(name)) uses.set(name, find(name));
    return uses.get(name)!;
  };
}

// Shell scripts

function wordsOf({ words, commands, assignments }: Script, text: string): Mention[] {
  const asksForOwnFolder = OWN_FOLDER.test(text);
  const commandOf = new Map(commands.flatMap((each) => each.words.map((word) => [word, each])));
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
    const use = isOutput ? "written" : useOfWord(word, commandOf.get(word));
    const path = fill(word);
    if (path !== undefined) return { path, use };
    const tail = asksForOwnFolder ? fill({ ...word, parts: word.parts.slice(1) }) : undefined;
    return tail?.[0] === "/" ? { path: tail.slice(1), use: ofTail(use) } : [];
  });
}

function useOfWord(word: Word, command: Command | undefined): Use {
  const { name = "", words = [] } = command ?? {};
  if (word.role === "test") return word.chooses ? "optional" : "tested";
  if (word.role === "read" || (word.role === "argument" && ONLY_READS.test(name))) return "read";
  const isTarget = /^(cp|mv|ln|rsync)$/.test(name) && word === words.at(-1);
  const followsOption = OUTPUT_OPTION.test(words[words.indexOf(word) - 1]?.literal ?? "");
  const isWritten = word.role === "written" || WRITER.test(name) || name === "tee";
  return isWritten || isTarget || followsOption ? "written" : "unknown";
}
