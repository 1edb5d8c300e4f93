// Warnings for text that is valid YAML and a valid pipeline, but is unlikely to be what was meant.
import type { Diagnostics } from "../diagnostics.js";
import { quoted } from "../place.js";
import { entriesOf, field, type Mapping, textsOf } from "../yaml/document.js";

/** Call once for each file of a pipeline, after the schema has been checked. */
export function warnOfSlips(diagnostics: Diagnostics, root: Mapping): void {
  for (const [, { value }] of entriesOf(field(root, "vars"))) {
    for (const { at, text } of textsOf(value).filter(({ text }) => text.startsWith("~/")))
      diagnostics.warn(at, `"~" is not expanded in ${quoted(text)}`, "write the full path");
  }
}
