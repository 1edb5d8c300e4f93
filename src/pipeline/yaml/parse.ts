// Runs the YAML library within limits, since it takes about a kilobyte for each value and recurses on
// nested ones. Its errors describe what the parser met, so they are put in the user's words here.
import { Composer, type CST, type Document, Lexer, Parser, visit, type YAMLError } from "yaml";
import type { Diagnostics } from "../diagnostics.js";
import type { Offset } from "../model.js";

const MAX_VALUES = 1_500_000;
const DEEPEST = 100;
/**
 * Characters parsed, over all tries, before the rest of a file's mistakes are left for the next
 * run.
 */
const MAX_PARSED = 1_000_000;

/**
 * Undefined if the text is not one YAML document; `diagnostics` then says why. One mistake puts the
 * parser out of step, so where it lies within one value, that value is covered up and the text
 * parsed again. `covered` holds their places.
 */
export function parseYaml(
  diagnostics: Diagnostics,
): { document: Document.Parsed; covered: Set<Offset> } | undefined {
  if (!requireFewValues(diagnostics)) return undefined;
  const covered = new Set<Offset>();
  for (let text = diagnostics.text; covered.size * text.length < MAX_PARSED; ) {
    const tokens = readTokens(diagnostics, text);
    if (!tokens) return undefined;
    // The library's own check for repeated keys is quadratic.
    const composer = new Composer({ schema: "failsafe", uniqueKeys: false });
    const documents = [...composer.compose(tokens, true, text.length)];
    const failed = documents.find(({ errors }) => errors.length > 0);
    if (!failed) {
      // A --- with nothing after it does no harm.
      const second = documents
        .slice(1)
        .find(({ contents }) => contents && contents.range[1] > contents.range[0]);
      if (second)
        return diagnostics.error(
          second.range[0],
          "a second YAML document starts here",
          "remove the ---",
        );
      return { document: documents[0]!, covered };
    }
    const first = failed.errors.reduce((a, b) => (b.pos[0] < a.pos[0] ? b : a));
    const { at, message, hint, value, known } = explain(text, failed, first);
    if (known || covered.size === 0) diagnostics.error(at, message, hint);
    if (!value || covered.has(value.from)) return undefined;
    covered.add(value.from);
    text = text.slice(0, value.from) + "x".padEnd(value.to - value.from) + text.slice(value.to);
  }
  return undefined;
}

/** Counts the marks that can start a value, since counting the values themselves takes seconds. */
function requireFewValues(diagnostics: Diagnostics): boolean {
  const marks = /[\n,:[{]|[-?] /g;
  for (
    let count = 0;
    diagnostics.text.length > MAX_VALUES && marks.test(diagnostics.text);
    count++
  ) {
    if (count < MAX_VALUES) continue;
    const message = `the file has more than the limit of ${MAX_VALUES.toLocaleString("en")} values`;
    diagnostics.error(
      0,
      message,
      "put long lists in a sheet, and let one job with each stand for many",
    );
    return false;
  }
  return true;
}

function readTokens(diagnostics: Diagnostics, text: string): CST.Token[] | undefined {
  const parser = new Parser();
  const tokens: CST.Token[] = [];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) tokens.push(token);
    if (parser.stack.length > DEEPEST) {
      return diagnostics.error(
        parser.offset - 1,
        `lists and mappings are nested deeper than the limit of ${DEEPEST}`,
      );
    }
  }
  return [...tokens, ...parser.end()];
}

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
