// Runs the YAML library within limits. It takes about a kilobyte for each value, and recurses on
// nested ones.
import { Composer, type CST, type Document, Lexer, Parser } from "yaml";
import type { Diagnostics } from "../diagnostics.js";
import type { Offset } from "../model.js";
import { explain } from "./syntax-errors.js";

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
