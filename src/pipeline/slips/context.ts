import type { Diagnostics } from "../diagnostics.js";
import type { Offset } from "../model.js";
import type { Node, Text } from "../yaml/document.js";

export interface SlipContext {
  diagnostics: Diagnostics;
  /** The variables that this file defines or names. A sheet's columns are not known yet. */
  variables: ReadonlySet<string>;
  hasSheet: boolean;
  /** The values that have been checked, which an alias may repeat. */
  seen: Set<Node>;
}

/** One kind of slip is reported at most this often for one value. */
export const MAX_PER_VALUE = 5;

/** A value as it is written in the file, with its quotes and indentation. */
export function sourceOf({ diagnostics }: SlipContext, { at, end }: Text): string {
  return diagnostics.text.slice(at, end);
}

/**
 * Where a piece of a value's text is in the file. YAML changes only quotes, escapes and white
 * space, so the piece's nth occurrence in the text is its nth in the file.
 */
export function offsetOf(context: SlipContext, node: Text, index: number, piece: string): Offset {
  const source = sourceOf(context, node);
  let inSource = source.indexOf(piece, /^[|>]/.test(source) ? source.indexOf("\n") : 0);
  let inText = node.text.indexOf(piece);
  while (inText >= 0 && inText < index && inSource >= 0) {
    inText = node.text.indexOf(piece, inText + 1);
    inSource = source.indexOf(piece, inSource + 1);
  }
  return node.at + Math.max(inSource, 0);
}

/** Whether a list or mapping is written in `[ ]` or `{ }`, where a comma ends a value. */
export function isInBrackets({ diagnostics }: SlipContext, { at }: Node): boolean {
  return diagnostics.text[at] === "[" || diagnostics.text[at] === "{";
}

/** The line that holds `index`, cut to 200 characters on each side. */
export function lineAround(text: string, index: number): { before: string; after: string } {
  const before = text.slice(Math.max(0, index - 200), index);
  return {
    before: before.slice(before.lastIndexOf("\n") + 1),
    after: text.slice(index, index + 200).split("\n", 1)[0]!,
  };
}
