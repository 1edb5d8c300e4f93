// Problems in the user's files: their places, their wording, and the list that gathers them.

import { closestMatch } from "leven";
import { headline, type Problem } from "../system/errors.js";
import type { ExtraFile, Offset } from "./model.js";

const MAX_SHOWN = 1000;
/**
 * Each suggestion looks at every candidate, so a file with thousands of jobs and of typos gets only
 * the first few.
 */
const MAX_COMPARED = 500_000;

/**
 * The problems found in a file and in those added to it. What an alias or `defaults` repeats is
 * reported once.
 */
export class Diagnostics {
  readonly file: string;
  readonly text: string;
  readonly files: ExtraFile[] = [];
  /** The number of errors so far, with repeats. A part is valid if reading it adds none. */
  errors = 0;
  readonly #found = new Map<string, { at: Offset; problem: Problem }>();
  #compared = 0;

  constructor(file: string, text: string) {
    this.file = file;
    this.text = text;
  }

  error(at: Offset, message: string, hint?: string): undefined {
    this.errors++;
    this.#add(at, message, hint);
  }

  /** Takes another file and the problems found in it. Its offsets then start at `file.start`. */
  addFile(file: ExtraFile, found: Diagnostics): void {
    this.files.push(file);
    this.errors += found.errors;
    for (const [key, { at, problem }] of found.#found) {
      this.#found.set(`${file.start} ${key}`, { at: file.start + at, problem });
    }
  }

  /** Takes errors that were thrown. One that has no place of its own is put at `at`. */
  addProblems(at: Offset, problems: Problem[]): void {
    for (const problem of problems) {
      this.errors++;
      if (problem.place) this.#found.set(headline(problem), { at, problem });
      else this.#add(at, problem.message, problem.hint);
    }
  }

  /** Gives `didYouMean`, or nothing once the limit on comparisons has been reached. */
  suggest(word: string, candidates: ReadonlyMap<string, unknown>): string {
    this.#compared += candidates.size;
    return this.#compared > MAX_COMPARED ? "" : didYouMean(word, candidates.keys());
  }

  /** The problems are in the order of their places. */
  problems(): Problem[] {
    const all = [...this.#found.values()].sort((a, b) => a.at - b.at).map(({ problem }) => problem);
    if (all.length <= MAX_SHOWN) return all;
    const message = `and ${all.length - MAX_SHOWN} more problems`;
    return [...all.slice(0, MAX_SHOWN), { severity: "error", message, place: { file: this.file } }];
  }

  #add(at: Offset, message: string, hint: string | undefined): void {
    const key = `${at} ${message}`;
    if (this.#found.has(key)) return;
    const problem = problemAt(this, at, message, hint);
    // A no-break space cannot be seen, and the errors that it causes make no sense without a hint.
    const [before] =
      /^ *(?:- ?|[\w.-]+:)?(?=[\u00a0\u202f\u3000])/.exec(problem.place!.source!.slice(0, 200)) ??
      [];
    if (before !== undefined) {
      problem.hint =
        `column ${before.length + 1} holds a no-break or wide space, as pasted text may; ` +
        "type ordinary spaces";
    }
    this.#found.set(key, { at, problem });
  }
}

/** Where the lines of the last text that had a problem start. */
let known: { text: string; starts: number[] } | undefined;

/** The included or vars file that holds an offset, or undefined for the pipeline's own file. */
export function fileAt(files: ExtraFile[] | undefined, at: Offset): ExtraFile | undefined {
  return files?.findLast(({ start }) => start <= at);
}

/** A problem at an offset of a file's text, with its line, its column and the line's text. */
export function problemAt(
  main: { file: string; text: string; files?: ExtraFile[] },
  offset: Offset,
  message: string,
  hint?: string,
  severity: Problem["severity"] = "error",
): Problem {
  const extra = fileAt(main.files, offset);
  const { file, text } = extra ?? main;
  const at = offset - (extra?.start ?? 0);
  if (known?.text !== text) known = { text, starts: lineStarts(text) };
  const { starts } = known;
  let line = 0;
  for (let high = starts.length - 1; line < high; ) {
    const middle = (line + high + 1) >> 1;
    if (starts[middle]! <= at) line = middle;
    else high = middle - 1;
  }
  const source = text.slice(starts[line], (starts[line + 1] ?? text.length + 1) - 1);
  const place = { file, line: line + 1, column: at - starts[line]! + 1, source };
  return hint === undefined ? { severity, message, place } : { severity, message, place, hint };
}

/**
 * Where a character of a script or another value is in the pipeline. YAML changes only quotes,
 * escapes and white space, so a character's nth occurrence in the text is its nth in the file.
 */
export function scriptOffset(
  main: { text: string; files?: ExtraFile[] },
  { at, text }: { at: Offset; text: string },
  index: number,
): Offset {
  const extra = fileAt(main.files, at);
  const [source, start] = extra ? [extra.text, extra.start] : [main.text, 0];
  const character = text[index];
  if (character === undefined) return at;
  const isBlock = "|>".includes(source[at - start]!);
  const isQuoted = `"'`.includes(source[at - start]!);
  const from = isBlock ? source.indexOf("\n", at - start) : at - start + Number(isQuoted);
  let inSource = source.indexOf(character, from);
  for (let inText = text.indexOf(character); inText < index && inSource >= 0; ) {
    inText = text.indexOf(character, inText + 1);
    inSource = source.indexOf(character, inSource + 1);
  }
  return inSource < 0 ? at : start + inSource;
}

function lineStarts(text: string): number[] {
  const starts = [0];
  for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1))
    starts.push(end + 1);
  return starts;
}

/** `; did you mean "x"?`, or nothing when no candidate is close. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const byFolded = new Map<string, string>();
  for (const candidate of candidates)
    if (candidate !== word) byFolded.set(fold(candidate), candidate);
  const folded = fold(word);
  const others = [...byFolded.keys()];
  const maxDistance = Math.min(Math.floor((folded.length + 1) / 3), 3);
  // The edit distance counts swapped letters as two mistakes, which is too many in a short word.
  const match = [folded, ...swaps(folded)].find((guess) => byFolded.has(guess));
  const closest = match ?? closestMatch(folded, others, { maxDistance });
  return closest === undefined ? "" : `; did you mean "${byFolded.get(closest)}"?`;
}

/**
 * Whether one word is surely a slip for the other: two letters are swapped, or one letter of a
 * longer word is added or left out. One letter in place of another is no sure sign, since `read_a`
 * and `read_b` are both meant.
 */
export function isMisspelling(a: string, b: string): boolean {
  const [short, long] = a.length <= b.length ? [a, b] : [b, a];
  let at = 0;
  while (at < short.length && short[at] === long[at]) at++;
  if (short.length === long.length) {
    const pair = short.slice(at, at + 2);
    const isSwap =
      /^\D\D$/.test(pair) && long === short.slice(0, at) + pair[1] + pair[0] + short.slice(at + 2);
    return isSwap && short.length >= 4;
  }
  const isOneMore = long.slice(0, at) + long.slice(at + 1) === short;
  // A letter at either end makes another word, as with `fastq` and `fastq2`, or `label` and `xlabel`.
  const isInside = at > 0 && (at < short.length || long[at] === "s");
  return isOneMore && isInside && !/\d/.test(long[at]!) && long.length >= 5;
}

function fold(word: string): string {
  return word.slice(0, 256).toLowerCase().replaceAll("_", "-");
}

function swaps(word: string): string[] {
  return Array.from(
    { length: word.length - 1 },
    (_, i) => word.slice(0, i) + word[i + 1] + word[i] + word.slice(i + 2),
  );
}

/** The user's text in a message: quoted, on one line, and not too long. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}
