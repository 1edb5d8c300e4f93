// The YAML library describes what its parser met. These say what the user wrote, and how to write
// it instead.
import { type Document, visit, type YAMLError } from "yaml";
import type { Offset } from "../model.js";

export interface SyntaxProblem {
  at: Offset;
  message: string;
  hint?: string;
  /**
   * The value that holds the mistake, if that is on one line, so that the rest can be read without
   * it.
   */
  value?: { from: Offset; to: Offset };
}

const CLOSERS: Record<string, string> = { '"': '"', "'": "'", "[": "]", "{": "}" };
const LONGEST_LINE = 2000;

/**
 * `known` is false when all there is to say is what the parser said, which may be the echo of an
 * earlier mistake.
 */
export function explain(
  text: string,
  document: Document,
  error: YAMLError,
): SyntaxProblem & { known: boolean } {
  const opener = /^Missing closing|end with a/.test(error.message) || error.code === "BAD_INDENT";
  const open = opener ? unclosed(text, document, error.pos[0]) : undefined;
  const near = open ?? Math.min(error.pos[0], text.trimEnd().length);
  const start = near === 0 ? 0 : text.lastIndexOf("\n", near - 1) + 1;
  const line = text.slice(start, start + LONGEST_LINE).split("\n", 1)[0]!;
  const mistake = recognise(line, start, error);
  if (mistake) return { ...mistake, known: true };
  if (open !== undefined) {
    const hint = `end it with ${CLOSERS[text[open]!]}, and indent any further lines that it takes`;
    return { at: open, message: `this ${text[open]} is not closed`, hint, known: false };
  }
  return { at: Math.max(near, start + line.search(/\S|$/)), ...describe(error), known: false };
}

function recognise(line: string, start: Offset, error: YAMLError): SyntaxProblem | undefined {
  const tab = /^ *\t/.exec(line);
  if (tab) {
    return {
      at: start + tab[0].length - 1,
      message: "YAML cannot be indented with tabs",
      hint: "indent with spaces",
    };
  }
  if (line.startsWith("```"))
    return { at: start, message: "a Markdown fence is not YAML", hint: "remove the ``` lines" };
  const [, lead = "", key, text = ""] = /^(\s*(?:- +)?([\w.-]+): +)(\S.*)$/.exec(line) ?? [];
  const from = start + lead.length;
  const value = key && line.length < LONGEST_LINE ? { from, to: start + line.length } : undefined;
  const isScript = key === "run" || key === "setup";
  const hint = isScript
    ? `write the script below a |, where nothing needs quoting:\n${key}: |\n  ${text}`
    : `put the value in quotes: ${key}: '${text.replaceAll("'", "''")}'`;

  const inBrackets = key ? /^[[{]/.test(text) && !isScript : /^\s*(- +)?[[{]|[\]},]\s*$/.test(line);
  const bare = inBrackets ? unquotedVariable(line) : undefined;
  if (bare) {
    const message = "inside [ ] or { }, a value with ${…} needs quotes";
    return { at: start + bare.index, message, hint: `write "${bare[0].trimEnd()}"`, value };
  }
  const colon = /^[^"'[{|>&*]/.test(text) ? /:(\s|$)/.exec(text) : null;
  if (colon && error.code === "BLOCK_AS_IMPLICIT_KEY") {
    return {
      at: from + colon.index,
      message: 'YAML reads ": " in a value as the start of a mapping',
      hint,
      value,
    };
  }
  if (error.code === "BAD_DQ_ESCAPE") {
    const message = "in double quotes, YAML reads a backslash as an escape";
    return {
      at: error.pos[0],
      message,
      hint: "put the value in single quotes, where a backslash is itself",
      value,
    };
  }
  const goesOn = /^("[^"]*"|'[^']*'|\[[^[\]]*\])\s*[^\s#]/.test(text);
  if (goesOn || /^[@`%]/.test(text) || (isScript && /^[[{*]|^[|>][^#]*[a-z]/.test(text))) {
    return {
      at: from,
      message: `YAML gives a meaning of its own to ${text[0]} at the start of a value`,
      hint,
      value,
    };
  }
  return undefined;
}

/** The first entry of a `[…]` or `{…}` that holds `${` outside quotes. */
function unquotedVariable(line: string): RegExpExecArray | undefined {
  const pieces = line.matchAll(
    /"[^"]*"|'[^']*'|- |[\w.-]+: |(?:\$\{[^}]*\}|[^\s,[\]{}"'])(?:\$\{[^}]*\}|[^,[\]{}])*/g,
  );
  return [...pieces].find(([piece]) => !/^["']/.test(piece) && piece.includes("${"));
}

/** Where the last quote or bracket before `at` that is never closed was opened. */
function unclosed(text: string, document: Document, at: Offset): Offset | undefined {
  let found: Offset | undefined;
  visit(document, {
    Value(_, node) {
      const [from = 0, to = 0] = node.range ?? [];
      const closer = "items" in node && !node.flow ? undefined : CLOSERS[text[from]!];
      if (closer && from < at && to > from && (text[to - 1] !== closer || to === from + 1))
        found = from;
    },
  });
  return found;
}

function describe({ code, message }: YAMLError): { message: string; hint?: string } {
  if (code === "MULTILINE_IMPLICIT_KEY" || message.startsWith("Implicit map keys need")) {
    const hint =
      'a key ends with ":" and a space, ' +
      'and each line of a script is indented further than its "run: |"';
    return { message: 'expected "key: value" here', hint };
  }
  if (code === "BAD_INDENT" || code === "BLOCK_AS_IMPLICIT_KEY") {
    const hint =
      "the keys of one mapping start in the same column, " +
      "and a key with a value has no keys below it";
    return { message: "the indentation is wrong here or on the next line", hint };
  }
  return { message: `not valid YAML: ${message[0]!.toLowerCase()}${message.slice(1)}` };
}
