// From the words on a command line to the run that they mean, and back.
import { readFileSync, statSync } from "node:fs";
import { commandLine } from "../system/quote.js";
import type { Target } from "../types.js";

const TASK_OR_FILTER = /^[\w.-]+(\[.*\]$|:[a-z]\w*=)/s;
const JOB = /^[\w.-]+$/;
const LARGEST_PEEK = 1 << 24;

export type RunOptions = Pick<Target, "workdir" | "name" | "site">;
export interface JsonOption {
  json?: boolean;
}

export function targetOf(file: string | undefined, { workdir, name, site }: RunOptions): Target {
  return { file, workdir, name, site };
}

/** Splits `[FILE] [SELECTOR...]`. */
export function selection(
  words: string[],
  options: RunOptions,
): { target: Target; selectors: string[] | undefined } {
  const file = words[0] !== undefined && namesFile(words[0]) ? words[0] : undefined;
  const selectors = words.slice(file === undefined ? 0 : 1);
  return {
    target: targetOf(file, options),
    selectors: selectors.length > 0 ? selectors : undefined,
  };
}

function namesFile(word: string): boolean {
  if (TASK_OR_FILTER.test(word)) return false;
  if (/\.ya?ml$/i.test(word) || word.includes("/")) return true;
  const found = statSync(word, { throwIfNoEntry: false });
  if (!found?.isFile()) return false;
  // A job often shares its name with its script or its output.
  return (
    !JOB.test(word) ||
    (found.size < LARGEST_PEEK && /(^|[{,])\s*"?jobs"?\s*:/m.test(readFileSync(word, "utf8")))
  );
}

/** A command for the same run, ready to paste. */
export function commandFor(verb: string, target: Target, ...more: string[]): string {
  const flags = (["workdir", "name", "site"] as const).flatMap((key) => {
    const value = target[key];
    return value === undefined ? [] : [`--${key}`, value];
  });
  const file = target.file === undefined ? [] : [target.file.replace(/^-/, "./-")];
  return commandLine(["flow", verb, ...file, ...more, ...flags]);
}
