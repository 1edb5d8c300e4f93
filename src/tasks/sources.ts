import type { Template, VarSource } from "../pipeline/model.js";
import { eachOf, namesOf, templatesOf } from "../pipeline/references.js";
import { InputError } from "../system/errors.js";
import type { Columns, ProducerResult, SourceReader } from "./file-cache.js";
import { blocks, randomNumbers, range, seeds } from "./sequences.js";

export interface Evaluation {
  reader: SourceReader;
  producerResult: ProducerResult | undefined;
  /** The value of a variable in the row being extended. */
  lookUp(name: string): string;
  /** Whether a variable is a cell of that row, rather than a single value. */
  isCell(name: string): boolean;
  /** What this row's seeds follow from. */
  origin: string;
  /** Is told the path of each sheet or file of lines. */
  onRead(path: string): void;
}

export function fill({ literals, names }: Template, lookUp: (name: string) => string): string {
  let text = literals[0]!;
  for (let i = 0; i < names.length; i++) text += lookUp(names[i]!) + literals[i + 1]!;
  return text;
}

/** A source's values for one row of the table that it extends. Throws BadValue or InputError. */
export async function evaluate(source: VarSource, evaluation: Evaluation): Promise<Columns> {
  const { reader, producerResult, lookUp, isCell, origin } = evaluation;
  const text = (template: Template): string => fill(template, lookUp);
  const { name } = source;
  if (source.kind === "required") {
    const hint = `Give it with --set ${name}=VALUE, or in a file of variables with --vars FILE.`;
    throw new InputError(`"${name}" needs a value: ${source.description}`, hint);
  }
  if (source.kind === "value") return [[name, [text(source.value)]]];
  if (source.kind === "list") return [[name, source.values.map(text)]];
  if (source.kind === "table")
    return source.columns.map((column, c) => [column, source.rows.map((row) => text(row[c]!))]);
  // An empty cell gives no values, rather than a pattern like "/*.jpg".
  const blank = (template: Template): boolean =>
    template.names.some(isCell) && template.names.filter(isCell).every((n) => lookUp(n) === "");
  if (templatesOf(source).some(blank) || eachOf(source)?.some((n) => lookUp(n.name) === "")) {
    return namesOf(source).map((column) => [column, []]);
  }
  switch (source.kind) {
    case "range":
      return [
        [name, range(text(source.from), text(source.to), source.step ? text(source.step) : "1")],
      ];
    case "blocks":
      return blocks(name, text(source.total), text(source.size));
    case "random": {
      const count = text(source.count);
      if (!source.range) return [[name, seeds(origin, count)]];
      const { from, to, log } = source.range;
      return [[name, randomNumbers(origin, count, text(from), text(to), log)]];
    }
    case "glob": {
      const { escapePath } = await import("tinyglobby");
      return reader.read(
        source,
        fill(source.pattern, (n) => escapePath(lookUp(n))),
        producerResult,
      );
    }
    default:
      evaluation.onRead(text(source.file));
      return reader.read(source, text(source.file), producerResult);
  }
}
