// Joins the bash files of this folder into the one file that a node reads.
import { MAX_HASHED_BYTES, MAX_HASHED_FILES, MAX_LISTED } from "../files/disk.js";
import { MAX_SHORT_LIST } from "../files/watched.js";
import { SHARD, TABLE } from "../store/paths.js";
import { quote } from "../system/quote.js";
import { MASK } from "../system/secrets.js";
import files from "./wrapper.sh?folder";

/** A follow-up job that exits with this code (EX_TEMPFAIL) leaves no result, and can run again. */
export const TRY_AGAIN_CODE = 75;

/** The values that bash shares with TypeScript. */
const CONSTANTS: Record<string, number | string> = {
  MASK,
  MAX_HASHED_FILE: MAX_HASHED_BYTES,
  MAX_HASHED_FILES,
  MAX_IN_CLAIM: MAX_SHORT_LIST,
  MAX_LISTED,
  SHARD_SIZE: SHARD,
  TABLE_SIZE: TABLE,
  TRY_AGAIN_CODE,
};

/** These have a place of their own. Every other file only defines functions and constants. */
const PLACED = /^(options|wrapper|shell|pack)\.sh$/;

/**
 * Bash takes longer to parse the whole wrapper than to run a short task. So a file with a line such
 * as "# Only for: row_pass row_fail" is left out unless a row sets one of those variables.
 */
const ONLY_FOR = /^# Only for: (.*)$/m;

/** Works out which of the optional files some rows need. */
export class UsedParts {
  readonly #unused = new Map<string, RegExp>();

  constructor() {
    for (const [name, text] of Object.entries(files)) {
      const variables = ONLY_FOR.exec(text)?.[1]?.split(" ");
      if (variables) this.#unused.set(name, new RegExp(`(${variables.join("|")})\\+?=`));
    }
  }

  /** Takes note of bash that sets row variables. */
  add(text: string): void {
    for (const [name, assignment] of this.#unused) {
      if (assignment.test(text)) this.#unused.delete(name);
    }
  }

  has(name: string): boolean {
    return !this.#unused.has(name);
  }
}

/** The functions and constants, followed by the file that uses them. */
function join(last: string, used?: UsedParts): string {
  const constants = Object.entries(CONSTANTS).map(
    ([name, value]) => `${name}=${quote(String(value))}`,
  );
  const parts = Object.keys(files).filter(
    (name) => !PLACED.test(name) && used?.has(name) !== false,
  );
  const texts = [...parts, last].map((name) => files[name]);
  return withoutComments([files["options.sh"], `${constants.join(" ")}\n`, ...texts].join(""));
}

/** Bash reads the wrapper anew for every task, and comments are a third of its text. */
function withoutComments(text: string): string {
  return text.replace(/^ *#.*\n/gm, "");
}

export function wrapperScript(used?: UsedParts): string {
  // Bash parses and matches text faster when it need not look for characters of several bytes.
  const locale = "LC_ALL=C";
  // The local runner has an earlier submit's umask, and some schedulers set one of their own.
  const umask = `umask ${process.umask().toString(8).padStart(3, "0")}`;
  return ["#!/bin/bash", locale, umask, join("wrapper.sh", used)].join("\n");
}

/** What the wrapper reads in addition, to run a pack. */
export function packScript(): string {
  return withoutComments(files["pack.sh"]!);
}

/** A function whose first and last lines alone are not indented. */
const FUNCTION = /^(\w+)\(\) [{(]\n(?:(?: .*)?\n)*[})].*\n+/gm;

/**
 * What the script of `flow shell` needs beside `own`, its own lines. People read that script, so it
 * lacks the functions that nothing in it calls.
 */
export function shellFunctions(own: string): string {
  const used = new UsedParts();
  used.add(own);
  const text = join("shell.sh", used);
  const bodies = new Map([...text.matchAll(FUNCTION)].map(([body, name]) => [name!, body]));
  const words = new Set((own + text.replace(FUNCTION, "")).match(/\w+/g));
  // A set's loop also visits what is added during it.
  for (const word of words)
    for (const next of bodies.get(word)?.match(/\w+/g) ?? []) words.add(next);
  const isCalled = (body: string, name: string): boolean =>
    words.has(name) && bodies.get(name) === body;
  return text.replace(FUNCTION, (body, name: string) => (isCalled(body, name) ? body : ""));
}
