// The one pattern language, for `inputs`, `glob` and `ignore`. It is bash's, with `**` and braces.
// src/wrapper/matches.sh is the same in bash, and test/tasks/patterns.test.ts runs both.
//
// Glob libraries lose links to folders, and misread ranges and parentheses. So a library expands
// the braces, and the rest of a pattern is matched here, one part of the path at a time.
import { lstatSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { expand as expandBraces } from "brace-expansion";
import type { VarText } from "../pipeline/model.js";
import { InputError } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";

/** Stands between the alternatives of a compiled pattern, in which every other `|` is escaped. */
const OR = " | ";
const MAX_ALTERNATIVES = 10_000;
/** The state folder, and the folders in which files are set aside. No wildcard matches them. */
const FLOWS_OWN = /^\.flow($|-)/;

/** Makes text stand for itself in a pattern. Stored fingerprints hold this exact spelling. */
export function escapeValue(value: string): string {
  return value.replace(/[\\*?[\](){}!+@|]/g, "\\$&");
}

/** The escape for the values of a VarText. Between braces, `,` and `..` are special too. */
export function escapeFor(
  { literals }: VarText,
  escapeText: (value: string) => string = escapeValue,
): (value: string) => string {
  if (!literals.some((literal) => literal.includes("{"))) return escapeText;
  return (value) => escapeText(value).replace(/[,.]/g, "\\$&");
}

/** The patterns without braces that a pattern stands for, in bash's order. Throws InputError. */
export function alternativesOf(pattern: string): string[] {
  if (!pattern.includes("{")) return [pattern];
  // The library would drop backslashes, and takes `${` for a variable of the shell.
  const hidden: string[] = [];
  const plain = pattern.replace(/\\.|\$|\{\w*\}/gs, (text) => `\0_${hidden.push(text) - 1}_\0`);
  const alternatives = expandBraces(plain, { max: MAX_ALTERNATIVES + 1, maxLength: Infinity });
  if (alternatives.length > MAX_ALTERNATIVES) {
    const limit = MAX_ALTERNATIVES.toLocaleString("en");
    const message = `the braces of ${pattern} give more than the limit of ${limit} patterns`;
    throw new InputError(message, "Use a wildcard, or a variable with from and to.");
  }
  const restore = (_: string, n: string): string => hidden[Number(n)]!.replace(/^\\([,.])/, "$1");
  return [...new Set(alternatives.map((text) => text.replace(/\0_(\d+)_\0/g, restore)))];
}

/** The form of a pattern that the functions below and the wrapper take. It has no braces left. */
export function compilePattern(pattern: string): string {
  const escapeRest = (text: string): string =>
    text.replace(/\\.|[\\(){}+@|]/gs, (found) => (found.length === 1 ? `\\${found}` : found));
  return alternativesOf(pattern).map(escapeRest).join(OR);
}

export function alternativesOfCompiled(compiled: string): string[] {
  return compiled.split(OR);
}

export function withoutEscapes(text: string): string {
  return text.includes("\\") ? text.replace(/\\(.)/gs, "$1") : text;
}

export type Token =
  | { kind: "text"; text: string }
  /** `?` or `[…]`, as a regular expression for one character. */
  | { kind: "character"; source: string }
  | { kind: "star" }
  /** The `{name}` of a glob, which matches one character or more. */
  | { kind: "capture"; name: string };

const TOKEN =
  /(\*+)|(\?)|\[([!^]?)((?:\]|\[:\w+:\]|\\.|[^\]])(?:\[:\w+:\]|\\.|[^\]\\])*)\]|\{([a-z][a-z0-9_]*)\}|\\(.)|([^*?[{\\]+|.)/gsu;

const CHARACTER_CLASSES = new Map(
  Object.entries({
    alnum: "\\p{L}0-9",
    alpha: "\\p{L}",
    blank: " \\t",
    digit: "0-9",
    lower: "\\p{Ll}",
    punct: "\\p{P}\\p{S}",
    space: "\\s",
    upper: "\\p{Lu}",
    word: "\\p{L}0-9_",
    xdigit: "0-9A-Fa-f",
  }),
);

function tokensOf(part: string): Token[] {
  if (!/[*?[{\\]/.test(part)) return part === "" ? [] : [{ kind: "text", text: part }];
  const tokens: Token[] = [];
  for (const [, star, any, negation, set, name, escaped, plain] of part.matchAll(TOKEN)) {
    const last = tokens.at(-1);
    if (star) tokens.push({ kind: "star" });
    else if (any) tokens.push({ kind: "character", source: "." });
    else if (set) tokens.push({ kind: "character", source: setSource(set, negation !== "") });
    else if (name) tokens.push({ kind: "capture", name });
    else if (last?.kind === "text") last.text += escaped ?? plain!;
    else tokens.push({ kind: "text", text: escaped ?? plain! });
  }
  return tokens;
}

function setSource(set: string, isNegated: boolean): string {
  const code = (character: string): string => `\\u{${character.codePointAt(0)!.toString(16)}}`;
  const items = Array.from(
    set.matchAll(/\[:(\w+):\]|\\?(.)(?:-\\?(.))?/gsu),
    ([, name, from, to = from]) => {
      if (name) return CHARACTER_CLASSES.get(name) ?? "";
      return from!.codePointAt(0)! <= to!.codePointAt(0)! ? `${code(from!)}-${code(to!)}` : "";
    },
  );
  return `[${isNegated ? "^" : ""}${items.join("")}]`;
}

/** What a pattern has between two slashes. */
export class Part {
  readonly tokens: Token[];
  /** The name that the part spells, if it is taken as plain text. */
  readonly literal: string;
  readonly hasWildcard: boolean;
  /** Whether this is `**`, which stands for any number of folders. */
  readonly isAnyDepth: boolean;
  readonly #hasOnlyStars: boolean;
  #expression: RegExp | undefined;

  constructor(text: string) {
    this.tokens = tokensOf(text);
    this.literal = withoutEscapes(text);
    this.hasWildcard = this.tokens.some(({ kind }) => kind !== "text");
    this.isAnyDepth = text === "**";
    this.#hasOnlyStars = this.tokens.every(({ kind }) => kind === "text" || kind === "star");
  }

  matches(name: string): boolean {
    if (!this.hasWildcard) return name === this.literal;
    if (name[0] === "." && (this.literal[0] !== "." || FLOWS_OWN.test(name))) return false;
    if (this.#hasOnlyStars) return this.#matchesBetweenStars(name);
    this.#expression ??= new RegExp(`^${this.tokens.map(sourceOf).join("")}$`, "su");
    return this.#expression.test(name);
  }

  /** With a pattern for each row, this saves compiling a regular expression for each. */
  #matchesBetweenStars(name: string): boolean {
    let at = 0;
    for (const [n, token] of this.tokens.entries()) {
      if (token.kind !== "text") continue;
      const { text } = token;
      if (n === this.tokens.length - 1)
        return name.endsWith(text) && name.length - text.length >= at;
      at = n === 0 ? (name.startsWith(text) ? 0 : -1) : name.indexOf(text, at);
      if (at < 0) return false;
      at += text.length;
    }
    return true;
  }
}

function sourceOf(token: Token): string {
  if (token.kind === "text") return token.text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  if (token.kind === "character") return token.source;
  return token.kind === "star" ? ".*" : ".+";
}

/** An absolute pattern starts with an empty part, and one for folders only ends with one. */
export function partsOf(alternative: string): Part[] {
  const texts = alternative.split("/");
  if (texts.at(-1) === "**") texts.push("*");
  return texts.map((text) => new Part(text));
}

/**
 * Tests paths against a compiled pattern, with no look at the disk. With `inside`, what lies in a
 * matching folder passes too. A `./` or a doubled slash makes no difference on either side.
 */
export function matcher(compiled: string, { inside = false } = {}): (path: string) => boolean {
  const counts = (name: string, index: number): boolean => name !== "." && (!!name || index === 0);
  const alternatives = alternativesOfCompiled(compiled).map((alternative) =>
    partsOf(alternative).filter(({ literal }, index) => counts(literal, index)),
  );
  function fits(parts: Part[], p: number, names: string[], n: number): boolean {
    const [part, name] = [parts[p], names[n]];
    if (!part) return inside || name === undefined;
    if (part.isAnyDepth && fits(parts, p + 1, names, n)) return true;
    if (name === undefined) return false;
    if (name !== part.literal && (name === "" || !part.matches(name))) return false;
    return fits(parts, part.isAnyDepth ? p : p + 1, names, n + 1);
  }
  return (path) => {
    const names = path.split("/").filter(counts);
    return alternatives.some((parts) => fits(parts, 0, names, 0));
  };
}

/** Below either number, it is quicker to test every name than to sort them. */
const INDEX_FROM_NAMES = 64;
const INDEX_FROM_SEARCHES = 8;

interface Tail {
  text: string;
  name: string;
}

/**
 * The names in one folder. With a pattern for each of 100,000 rows, such as `*_${sample}.fq`, to
 * test every name for every row would take hours. So names are looked up by the pattern's text.
 */
export class NameIndex {
  readonly #names: string[];
  /** For a character: the rest of each name from each place where it has that character, sorted. */
  readonly #tails = new Map<string, Tail[]>();
  #searches = 0;

  constructor(names: string[]) {
    this.#names = names;
  }

  /** In no particular order. */
  matching(part: Part): string[] {
    return this.#candidates(part).filter((name) => part.matches(name));
  }

  #candidates({ tokens }: Part): string[] {
    if (this.#names.length < INDEX_FROM_NAMES || ++this.#searches < INDEX_FROM_SEARCHES) {
      return this.#names;
    }
    let best: { tails: Tail[]; from: number; to: number } | undefined;
    for (const [n, token] of tokens.entries()) {
      if (token.kind !== "text") continue;
      // A slash marks the start and the end of a name.
      const text = `${n === 0 ? "/" : ""}${token.text}${n === tokens.length - 1 ? "/" : ""}`;
      const tails = this.#tailsFrom(text[0]!);
      const from = firstIndex(tails.length, (i) => tails[i]!.text >= text);
      const to = firstIndex(tails.length, (i) => i >= from && !tails[i]!.text.startsWith(text));
      if (!best || to - from < best.to - best.from) best = { tails, from, to };
      if (to - from < INDEX_FROM_NAMES) break;
    }
    if (!best) return this.#names;
    return [...new Set(best.tails.slice(best.from, best.to).map(({ name }) => name))];
  }

  #tailsFrom(character: string): Tail[] {
    let tails = this.#tails.get(character);
    if (tails) return tails;
    tails = [];
    for (const name of this.#names) {
      const marked = `/${name}/`;
      let at = marked.indexOf(character);
      for (; at >= 0 && at <= name.length; at = marked.indexOf(character, at + 1)) {
        tails.push({ text: marked.slice(at), name });
      }
    }
    tails.sort((a, b) => (a.text < b.text ? -1 : Number(a.text > b.text)));
    this.#tails.set(character, tails);
    return tails;
  }
}

/** A binary search for the first index that passes a test, or `length` if none does. */
export function firstIndex(length: number, passes: (index: number) => boolean): number {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

interface Listing {
  names: NameIndex;
  folders: Set<string>;
  links: Set<string>;
}

/** Finds the matches of patterns on the disk. It lists each folder once, so make one per command. */
export class PatternLister {
  readonly #workdir: string;
  readonly #isLeftOut: ((path: string) => boolean) | undefined;
  readonly #listings = new Map<string, Listing>();
  readonly #disk = new SharedFiles();

  constructor(workdir: string, isLeftOut?: (path: string) => boolean) {
    this.#workdir = workdir;
    this.#isLeftOut = isLeftOut;
  }

  /** The matches of a compiled pattern, spelt as it is. Each alternative's matches are sorted. */
  expand(compiled: string): string[] {
    const lists = alternativesOfCompiled(compiled).map((text) => this.matchesOf(text));
    return lists.length === 1 ? lists[0]! : [...new Set(lists.flat())];
  }

  /** The matches of one pattern without braces. A broken link matches, as it does in bash. */
  matchesOf(alternative: string): string[] {
    const parts = partsOf(alternative);
    let paths = [""];
    for (const [index, part] of parts.entries()) {
      const isLast = index === parts.length - 1;
      if (part.isAnyDepth) paths = this.#withSubfolders(paths);
      else if (part.literal !== "") paths = paths.flatMap((path) => this.#in(path, part, isLast));
      else if (!isLast) paths = paths.map((path) => `${path}/`);
    }
    return paths.filter((path) => path !== "" && !this.#isLeftOut?.(path)).sort();
  }

  /** `folder` is empty or ends with a slash, and so do the results of all but the last part. */
  #in(folder: string, part: Part, isLast: boolean): string[] {
    let paths: string[] = [];
    if (part.hasWildcard) {
      const { names, folders } = this.#list(folder);
      const found = names.matching(part);
      paths = isLast
        ? found.map((name) => folder + name)
        : found.filter((name) => folders.has(name)).map((name) => `${folder}${name}/`);
    }
    if (paths.length > 0) return paths;
    // A part that matches nothing may be a name as it stands, such as `data[1].txt`.
    const path = `${folder}${part.literal}${isLast ? "" : "/"}`;
    return this.#exists(path) ? [path] : [];
  }

  #withSubfolders(roots: string[]): string[] {
    const found = new Set(roots);
    for (const folder of found) {
      const { folders, links } = this.#list(folder);
      for (const name of folders) {
        const path = `${folder}${name}/`;
        if (name[0] !== "." && !(links.has(name) && this.#leadsBack(path))) found.add(path);
      }
    }
    return [...found];
  }

  /** Whether a link leads to a folder on the way to it, so that following it would never end. */
  #leadsBack(link: string): boolean {
    const real = (path: string): string => realpathSync.native(this.#full(path));
    const target = real(link);
    const names = link.split("/").slice(0, -2);
    const above = names.map((_, n) => `${names.slice(0, n + 1).join("/")}/`);
    return ["", ...above].some((folder) => real(folder) === target);
  }

  #list(folder: string): Listing {
    let listing = this.#listings.get(folder);
    if (listing) return listing;
    const entries = unlessOutOfReach(() => this.#disk.list(this.#full(folder)));
    const names: string[] = [];
    listing = { names: new NameIndex(names), folders: new Set(), links: new Set() };
    for (const entry of entries ?? []) {
      names.push(entry.name);
      if (entry.isSymbolicLink()) listing.links.add(entry.name);
      const info = entry.isSymbolicLink()
        ? unlessOutOfReach(() => statSync(this.#full(folder + entry.name)))
        : entry;
      if (info?.isDirectory()) listing.folders.add(entry.name);
    }
    this.#listings.set(folder, listing);
    return listing;
  }

  #exists(path: string): boolean {
    const full = this.#full(path);
    const isThere = (): boolean =>
      unlessOutOfReach(() => lstatSync(full, { throwIfNoEntry: false })) !== undefined;
    if (isThere()) return true;
    // Listings are current, but an NFS client may remember a name as missing.
    this.#disk.refresh(resolve(full));
    return isThere();
  }

  /** `resolve` would not do, since a `..` after a link must be left to the kernel. */
  #full(path: string): string {
    return path[0] === "/" ? path : `${this.#workdir}/${path}`;
  }
}

/** Bash finds nothing in a folder that it cannot read, and the two must agree. */
function unlessOutOfReach<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
