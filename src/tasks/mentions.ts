// The paths that code spells out: the quoted strings of Python or R, and the literal words of a shell
// script. Most are no file, and only looking tells.
import { posix } from "node:path";
import { fillWord, type Script } from "../pipeline/script.js";
import { type Code, quotedIn } from "./imports.js";

export interface Mention {
  /** As the code has it, so it starts at the folder where the code runs. */
  path: string;
  /** The code plainly reads it here. Any other use may write it. */
  isRead: boolean;
}

/** These commands never change a file that they are given. */
export const ONLY_READS =
  /^(<|\[|\.|source|z?cat|[efz]?grep|head|tail|wc|cut|paste|join|diff|cmp|jq)$/;

const READING_CALL = /(?<!\w)(f?read[\w.]*|load\w*)\(\s*$/i;
const OPEN_CALL = /\bopen\(\s*$/;
const NO_WRITING_MODE = /^\s*(\)|,\s*(["']r[bt]?["']|encoding\b|newline\b))/;
const MAY_BE_PATH = /^[^\s\0-][^\n\0]{0,1000}$/;

const known = new WeakMap<Code, Mention[]>();

export function mentionsIn(code: Code): Mention[] {
  if (!known.has(code)) {
    const all = code.script ? wordsOf(code.script) : stringsOf(code.text ?? "");
    const paths = all.filter(({ path }) => MAY_BE_PATH.test(path) && !path.includes("://"));
    known.set(
      code,
      paths.map(({ path, isRead }) => ({ path: posix.normalize(path), isRead })),
    );
  }
  return known.get(code)!;
}

function stringsOf(text: string): Mention[] {
  return quotedIn(text).map(({ value, before, after }) => ({
    path: value,
    isRead: READING_CALL.test(before) || (OPEN_CALL.test(before) && NO_WRITING_MODE.test(after)),
  }));
}

function wordsOf({ words, commands }: Script): Mention[] {
  const readers = commands.filter(({ name = "" }) => ONLY_READS.test(name));
  const read = new Set(readers.flatMap((command) => command.words));
  return words.flatMap((word) => {
    const { role, folders } = word;
    const path = fillWord(word, () => undefined);
    if (!path || !/^(argument|read|value|test)$/.test(role) || folders.length > 0) return [];
    return { path, isRead: role === "read" || read.has(word) };
  });
}
