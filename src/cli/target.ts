// Works out which run a command line means, and writes command lines that mean the same run.
import { readFileSync, statSync } from "node:fs";
import { ifExists } from "../system/files.js";
import { commandLine } from "../system/quote.js";
import type { Target } from "../types.js";

const TASK_OR_FILTER = /^[\w.-]+(\[.*\]$|:[a-z]\w*=)/s;
/** A pipeline's text has a `jobs` or an `include` key, whether it is written as YAML or as JSON. */
const JOBS_KEY = /(^[^\w\s#]{0,3}|[{,])[ \t]*["']?(jobs|include)["']?\s*:/m;
/** A file larger than this is taken for data, and is not searched for that key. */
const MAX_SEARCHED_BYTES = 1 << 24;

export type RunOptions = Pick<Target, "workdir" | "name" | "site">;
export interface JsonOption {
  json?: boolean;
}

export function targetOf(
  file: string | undefined,
  { workdir, name, site, vars }: RunOptions & Pick<Target, "vars">,
): Target {
  return { file, workdir, name, site, vars };
}

/** Splits the arguments `[FILE] [SELECTOR...]` into the run and the selectors. */
export function selection(
  words: string[],
  options: RunOptions,
): { target: Target; selectors: string[] | undefined } {
  const file = words[0] !== undefined && isPipelineFile(words[0]) ? words[0] : undefined;
  const selectors = words.slice(file === undefined ? 0 : 1);
  return {
    target: targetOf(file, options),
    selectors: selectors.length > 0 ? selectors : undefined,
  };
}

/** A selector may be a path too, so the file's ending decides, or else what it holds. */
function isPipelineFile(word: string): boolean {
  if (TASK_OR_FILTER.test(word)) return false;
  if (/\.ya?ml$/i.test(word)) return true;
  const stats = ifExists(() => statSync(word));
  if (!stats || stats.isDirectory()) return false;
  if (!stats.isFile()) return true;
  if (stats.size >= MAX_SEARCHED_BYTES) return false;
  // The keys are ASCII, which reads the same in every encoding once UTF-16's zeros are removed.
  return JOBS_KEY.test(readFileSync(word, "latin1").replaceAll("\0", ""));
}

/** Returns a flow command for the same run, which the user can paste into a shell. */
export function commandFor(verb: string, target: Target, ...more: string[]): string {
  const flags = (["workdir", "name", "site"] as const).flatMap((key) => {
    const value = target[key];
    return value === undefined ? [] : [`--${key}`, value];
  });
  const file = target.file === undefined ? [] : [target.file.replace(/^-/, "./-")];
  return commandLine(["flow", verb, ...file, ...more, ...flags]);
}
