// A `sheet`, `lines` or `glob` whose path starts with `${JOB.NAME}`. Loading turns it into the same
// source with the output's path written out, and `after: JOB`.
import type { Diagnostics } from "./diagnostics.js";
import { concat } from "./files.js";
import type { Job, Offset, Template, VarSource } from "./model.js";
import { findOutput } from "./needs.js";
import { splitAtReference } from "./template.js";
import { type Node, type Text, textField } from "./yaml/document.js";

export interface SourceOutput {
  at: Offset;
  job: string;
  output: string;
  /** The key that has the path. */
  key: string;
  /** What follows the output in the path. */
  rest: Text;
}

/** The output with which the path in an entry of `vars` starts, if it does. */
export function sourceOutputIn(node: Node): SourceOutput | undefined {
  for (const key of ["sheet", "glob", "lines"]) {
    const path = textField(node, key);
    const parts = path && splitAtReference(path.text);
    if (!path || parts?.before !== "") continue;
    const { job, output, after } = parts;
    return { at: path.at, job, output, key, rest: { ...path, text: after } };
  }
  return undefined;
}

/** Puts the output's path in front of the rest, which is all that `source` has so far. */
export function withOutputPath(
  diagnostics: Diagnostics,
  source: VarSource,
  { at, output: name }: SourceOutput,
  maker: Job,
): VarSource | undefined {
  const output = findOutput(diagnostics, at, maker, name);
  if (!output) return undefined;
  const [path] = output.paths;
  if (!path || output.isList || path.names.some((name) => name.startsWith("all_"))) {
    return diagnostics.error(at, `the output "${name}" of "${maker.name}" is not one path`);
  }
  if (source.kind === "glob")
    return { ...source, pattern: concat(asPlainText(path), source.pattern) };
  return "file" in source ? { ...source, file: concat(path, source.file) } : undefined;
}

/** An output is never a pattern, so none of its characters may be special in a glob. */
function asPlainText(path: Template): Template {
  const literals = path.literals.map((text) => text.replace(/[\\*?[\](){}!+@|]/g, "\\$&"));
  return { ...path, literals };
}
