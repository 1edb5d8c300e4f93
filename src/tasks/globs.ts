// Turns the matches of a `glob` into columns: the path, its name, its stem and each `{name}`.
import { lstatSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import { InputError } from "../system/errors.js";
import type { Columns } from "./file-cache.js";
import { alternativesOf, type PatternLister, partsOf, type Token } from "./patterns.js";

export interface GlobReading {
  /** The variable, and the names that its pattern captures. */
  name: string;
  captures: string[];
  workdir: string;
  lister: PatternLister;
  isLeftOut(path: string): boolean;
}

/** Throws InputError. */
export function readGlob(pattern: string, reading: GlobReading): Columns {
  const { name, captures, workdir, lister } = reading;
  const splits = new Map<string, string[]>();
  for (const alternative of alternativesOf(pattern).map(posix.normalize)) {
    const splitter = captures.length > 0 ? new Splitter(alternative, captures) : undefined;
    for (const match of lister.matchesOf(alternative)) {
      const path = match.startsWith("../") ? relative(workdir, resolve(workdir, match)) : match;
      const value = path.length > 1 && path.endsWith("/") ? path.slice(0, -1) : path || ".";
      if (reading.isLeftOut(value)) continue;
      checkEncoding(value, workdir);
      const [first, second = splits.get(value)] = splitter?.splits(match) ?? [captures];
      if (!first) continue;
      if (second && second.join("/") !== first.join("/")) {
        throw ambiguous(value, captures, [first, second]);
      }
      splits.set(value, first);
    }
  }
  const paths = [...splits.keys()];
  // A range keeps its order, so that chr2 comes before chr10.
  if (!/\{-?\w+\.\.[-.\w]+\}/.test(pattern)) paths.sort();
  const names = paths.map((path) => path.slice(path.lastIndexOf("/") + 1));
  return [
    [name, paths],
    [`${name}_name`, names],
    [`${name}_stem`, names.map((file) => file.replace(/(?<=.)\.[^.]*$/s, ""))],
    ...captures.map((capture, n): Columns[0] => [capture, paths.map((p) => splits.get(p)![n]!)]),
  ];
}

/** Node puts U+FFFD for bytes that are not UTF-8, and then the name is no longer the file's. */
function checkEncoding(path: string, workdir: string): void {
  if (!path.includes("\ufffd")) return;
  if (lstatSync(resolve(workdir, path), { throwIfNoEntry: false })) return;
  throw new InputError(`the name of ${path} is not UTF-8, so it cannot be passed on`, "Rename it.");
}

function ambiguous(path: string, captures: string[], splits: string[][]): InputError {
  const lines = splits.map(
    (values) => `  ${captures.map((capture, n) => `${capture}=${values[n]}`).join(", ")}`,
  );
  const advice = "Narrow the pattern, as with L00{lane} for {lane}, or [0-9] for *.";
  return new InputError(`${path} can be split in two ways`, [...lines, advice].join("\n"));
}

/** The tokens of a whole path. `folders` is a `**` with its slash. */
type PathToken = Token | { kind: "folders" };

/** Finds what the captures of one pattern hold in a path, by trying every way to match it. */
class Splitter {
  readonly #tokens: PathToken[] = [];
  readonly #captures: string[];
  readonly #characters = new Map<string, RegExp>();
  #path = "";
  /** What each capture holds in the way that is being tried. */
  readonly #values: string[];
  #found: string[][] = [];

  constructor(alternative: string, captures: string[]) {
    this.#captures = captures;
    this.#values = captures.map(() => "");
    const parts = partsOf(alternative);
    for (const [n, { isAnyDepth, tokens }] of parts.entries()) {
      if (isAnyDepth) this.#tokens.push({ kind: "folders" });
      else this.#tokens.push(...tokens);
      if (!isAnyDepth && n < parts.length - 1) this.#tokens.push({ kind: "text", text: "/" });
    }
  }

  /** The first two different splits. There is none if a repeated name would have two values. */
  splits(path: string): string[][] {
    this.#path = path;
    this.#found = [];
    this.#match(0, 0);
    return this.#found;
  }

  #match(index: number, at: number): void {
    const [token, path] = [this.#tokens[index], this.#path];
    if (this.#found.length > 1) return;
    if (!token) {
      const isNew = this.#found[0]?.some((value, n) => value !== this.#values[n]) ?? true;
      if (at === path.length && isNew) this.#found.push([...this.#values]);
    } else if (token.kind === "text") {
      if (path.startsWith(token.text, at)) this.#match(index + 1, at + token.text.length);
    } else if (token.kind === "folders") {
      for (let end = at; end > 0 || end === at; end = path.indexOf("/", end) + 1 || -1) {
        this.#match(index + 1, end);
      }
    } else if (token.kind === "character") {
      const end = this.#endOfCharacter(token.source, at);
      if (end !== undefined) this.#match(index + 1, end);
    } else {
      this.#matchRun(index, at, token.kind === "star" ? -1 : this.#captures.indexOf(token.name));
    }
  }

  /** Tries each length for a `*`, or for the capture with this number. */
  #matchRun(index: number, at: number, capture: number): void {
    const [next, path, values] = [this.#tokens[index + 1], this.#path, this.#values];
    const earlier = values[capture];
    if (earlier) {
      if (path.startsWith(earlier, at)) this.#match(index + 1, at + earlier.length);
      return;
    }
    const slash = path.indexOf("/", at);
    const last = slash < 0 ? path.length : slash;
    for (let end = capture < 0 ? at : at + 1; end <= last; end++) {
      if (next?.kind === "text") end = path.indexOf(next.text, end);
      if (end < 0 || end > last) break;
      if (capture >= 0) values[capture] = path.slice(at, end);
      this.#match(index + 1, end);
    }
    if (capture >= 0) values[capture] = "";
  }

  #endOfCharacter(source: string, at: number): number | undefined {
    if (!this.#characters.has(source)) {
      this.#characters.set(source, new RegExp(`(?!/)${source}`, "suy"));
    }
    const expression = this.#characters.get(source)!;
    expression.lastIndex = at;
    return expression.test(this.#path) ? expression.lastIndex : undefined;
  }
}
