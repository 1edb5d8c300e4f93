import { headline, type Problem } from "../system/errors.js";
import type { ExtraFile, Offset } from "./model.js";
import { didYouMean, problemAt } from "./place.js";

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
    this.#add(at, message, hint, "error");
  }

  warn(at: Offset, message: string, hint?: string): void {
    this.#add(at, message, hint, "warning");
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
      else this.#add(at, problem.message, problem.hint, "error");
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
    const errors = all.filter(({ severity }) => severity === "error");
    const shown = (errors.length > 0 ? errors : all).slice(0, MAX_SHOWN);
    const message = `and ${all.length - shown.length} more problems`;
    return [...shown, { severity: shown[0]!.severity, message, place: { file: this.file } }];
  }

  #add(at: Offset, message: string, hint: string | undefined, severity: Problem["severity"]): void {
    const key = `${at} ${message}`;
    if (this.#found.has(key)) return;
    const problem = problemAt(this, at, message, hint, severity);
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
