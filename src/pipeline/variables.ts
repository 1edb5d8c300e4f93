// Reads the entries of `vars`, each into a source of values.
import { normalizeEncoding } from "@exodus/bytes/encoding-lite.js";
import { type Diagnostics, quoted } from "./diagnostics.js";
import { concat } from "./files.js";
import type { Job, Name, Offset, SheetSchema, Unmatched, VarSource, VarText } from "./model.js";
import { findOutput } from "./needs.js";
import { splitAtReference } from "./references.js";
import { readSheetLayout } from "./sheet-layout.js";
import {
  type Entry,
  entriesOf,
  field,
  isValid,
  type List,
  type Node,
  type Text,
  textField,
  textsOf,
  typedData,
  variableNames,
  varText,
  varTextField,
} from "./yaml/document.js";

/**
 * Rows times columns of a table written in place, where a few keys in each row can make very many
 * empty cells.
 */
const MAX_CELLS = 5_000_000;

/** One entry of `vars`; undefined if it has a mistake. */
export function readSource(
  diagnostics: Diagnostics,
  name: string,
  { at, value, bad }: Entry,
): VarSource | undefined {
  if (bad || !isValid(value)) return undefined;
  const errors = diagnostics.errors;
  let source: VarSource | undefined;
  if (value.kind === "text")
    source = { at, name, kind: "value", value: varText(diagnostics, value) };
  else if (value.kind === "list") source = readList(diagnostics, { at, name }, value);
  else source = readMapping(diagnostics, { at, name }, value);
  if (source && textField(value, "optional")?.text.toLowerCase() === "true") source.optional = true;
  return diagnostics.errors === errors ? source : undefined;
}

function readList(diagnostics: Diagnostics, name: Name, { items }: List): VarSource | undefined {
  const odd = items.find((item) => item.kind !== items[0]!.kind);
  if (odd) {
    const hint = 'give every row as { key: value }, or put a value that holds ": " in quotes';
    return diagnostics.error(odd.at, `${name.name} mixes single values and rows of a table`, hint);
  }
  if (items.length === 0 || items[0]!.kind === "text") {
    return {
      ...name,
      kind: "list",
      values: items.map((item) => varText(diagnostics, item as Text)),
    };
  }
  const columns = [...new Set(items.flatMap((row) => entriesOf(row).map(([key]) => key)))];
  if (columns.length * items.length > MAX_CELLS) {
    return diagnostics.error(
      name.at,
      `${name.name} has more than the limit of ${MAX_CELLS.toLocaleString("en")} cells`,
    );
  }
  const rows = items.map((row) => {
    const cells = new Map(
      entriesOf(row).map(([key, { value }]) => [key, varText(diagnostics, value as Text)]),
    );
    return columns.map(
      (column): VarText => cells.get(column) ?? { at: row.at, literals: [""], names: [] },
    );
  });
  return { ...name, kind: "table", columns, rows };
}

function readMapping(diagnostics: Diagnostics, name: Name, node: Node): VarSource {
  const madeAs = sourceOutputIn(node);
  const get = (key: string): VarText | undefined => {
    if (key === madeAs?.key) return varText(diagnostics, madeAs.rest);
    const text = textField(node, key);
    if (text?.text === "") diagnostics.error(text.at, `${key} is empty`);
    return varTextField(diagnostics, node, key);
  };
  const [after, encoding, section] = ["after", "encoding", "section"].map((key) =>
    textField(node, key),
  );
  if (after && madeAs && after.text !== madeAs.job) {
    const message = `this is read after "${madeAs.job}", whose output it names`;
    diagnostics.error(after.at, message, "leave out after");
  }
  if (encoding && (normalizeEncoding(encoding.text) ?? "replacement") === "replacement") {
    const hint = "use a name such as utf-8, utf-16le, windows-1252, macintosh, shift_jis or gbk";
    diagnostics.error(encoding.at, `unknown encoding ${quoted(encoding.text)}`, hint);
  }
  const options = {
    ...(after && { after: after.text }),
    ...(madeAs && { after: madeAs.job }),
    ...(encoding && { encoding: encoding.text }),
    ...(section && { section: section.text }),
  };
  const [sheet, glob, lines, from, total] = ["sheet", "glob", "lines", "from", "total"].map(get);
  if (sheet) {
    const join = variableNames(diagnostics, field(node, "join"), "join");
    const layout = readSheetLayout(diagnostics, node);
    return {
      ...name,
      kind: "sheet",
      file: sheet,
      join,
      ...options,
      ...layout,
      ...readUnmatched(diagnostics, node),
      ...readSchema(diagnostics, field(node, "schema")),
    };
  }
  if (glob) return { ...name, kind: "glob", pattern: glob, ...options };
  if (lines) return { ...name, kind: "lines", file: lines, ...options };
  if (total) return { ...name, kind: "blocks", total, size: get("size")! };
  const required = textField(node, "required");
  if (required) return { ...name, kind: "required", description: required.text };
  const count = get("random");
  if (count) {
    const log = textField(node, "scale")?.text === "log";
    const range = from && { range: { from, to: get("to")!, log } };
    const each = variableNames(diagnostics, field(node, "each"), "each");
    return { ...name, kind: "random", count, ...range, ...(each.length > 0 && { each }) };
  }
  const step = get("step");
  return { ...name, kind: "range", from: from!, to: get("to")!, ...(step && { step }) };
}

function readSchema(diagnostics: Diagnostics, node: Node | undefined): { schema?: SheetSchema } {
  if (!node) return {};
  const { at } = node;
  if (node.kind !== "text") return { schema: { at, json: JSON.stringify(typedData(node)) } };
  if (node.text === "") diagnostics.error(at, "schema is empty");
  return { schema: { at, file: varText(diagnostics, node) } };
}

function readUnmatched(diagnostics: Diagnostics, node: Node): { unmatched?: Unmatched } {
  const unmatched = textField(node, "unmatched");
  if (!unmatched) return {};
  if (textsOf(field(node, "join")).length === 0) {
    diagnostics.error(unmatched.at, "unmatched goes only with join");
  } else if (unmatched.text === "drop" && (field(node, "after") || sourceOutputIn(node))) {
    // The rows would be taken from the jobs that have run already, and those would be outdated.
    const hint =
      "keep the rows: one without a match makes no task where each has this sheet's column";
    diagnostics.error(unmatched.at, "unmatched: drop does not go with after", hint);
  }
  return { unmatched: unmatched.text as Unmatched };
}

/**
 * A `sheet`, `lines` or `glob` whose path starts with `${JOB.NAME}`. Loading turns it into the same
 * source with the output's path written out, and `after: JOB`.
 */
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
function asPlainText(path: VarText): VarText {
  const literals = path.literals.map((text) => text.replace(/[\\*?[\](){}!+@|]/g, "\\$&"));
  return { ...path, literals };
}
