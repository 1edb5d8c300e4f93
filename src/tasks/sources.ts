// Gives each entry of `vars` its values, once for each row of the table that it extends.

import { createHash } from "node:crypto";
import { didYouMean } from "../pipeline/diagnostics.js";
import { JobGraph } from "../pipeline/job-graph.js";
import type { Pipeline, VarSource, VarText } from "../pipeline/model.js";
import { eachOf, namesOf, varTextsOf, withoutAllPrefix } from "../pipeline/references.js";
import { InputError } from "../system/errors.js";
import type { Columns, ProducerResult, SourceReader } from "./file-cache.js";
import { escapeFor } from "./patterns.js";
import { BadValue, firstRow, product, refuseAbove, rowsOf, Table } from "./table.js";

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
  /** Whether a glob is to leave out this match. */
  isLeftOut(match: string): boolean;
}

export function fill({ literals, names }: VarText, lookUp: (name: string) => string): string {
  let text = literals[0]!;
  for (let i = 0; i < names.length; i++) text += lookUp(names[i]!) + literals[i + 1]!;
  return text;
}

/** A source's values for one row of the table that it extends. Throws BadValue or InputError. */
export async function evaluate(source: VarSource, evaluation: Evaluation): Promise<Columns> {
  const { reader, producerResult, lookUp, isCell, origin } = evaluation;
  const text = (varText: VarText): string => fill(varText, lookUp);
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
  const blank = (varText: VarText): boolean =>
    varText.names.some(isCell) && varText.names.filter(isCell).every((n) => lookUp(n) === "");
  if (varTextsOf(source).some(blank) || eachOf(source)?.some((n) => lookUp(n.name) === "")) {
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
      const escaped = escapeFor(source.pattern, escapeInGlob);
      const pattern = fill(source.pattern, (used) => escaped(lookUp(used)));
      return reader.read(source, pattern, producerResult, evaluation.isLeftOut);
    }
    default: {
      evaluation.onRead(text(source.file));
      const given = source.kind === "sheet" ? source.schema : undefined;
      if (given && "file" in given) evaluation.onRead(text(given.file));
      const schema =
        given &&
        ("file" in given
          ? await reader.readSchema(text(given.file))
          : { name: "the schema", json: given.json });
      return reader.read(source, text(source.file), producerResult, evaluation.isLeftOut, schema);
    }
  }
}

/** A stored reading is found by its pattern, so this spelling must not change. */
function escapeInGlob(value: string): string {
  return value.replace(/[\\*?[\](){}|]|^!|[!+@](?=\()/g, "\\$&");
}

export interface RowContext
  extends Pick<Evaluation, "reader" | "producerResult" | "onRead" | "isLeftOut"> {
  pipeline: Pipeline;
  tables: ReadonlyMap<string, Table>;
  salt: string;
}

export interface SourceRows {
  /** What the source gave, for each distinct combination of the variables that it uses. */
  results: Columns[];
  /** The variables that it gave. */
  names: string[];
  isEmpty: boolean;
  /** The table that it extends, and one row of that for each combination that gave no values. */
  base: Table;
  emptyRows: number[];
  /** Makes the table that has those variables, and the columns of any table that they extend. */
  table(): Table;
}

/** `parentVars` are the lists and columns that the source uses. Throws BadValue or InputError. */
export async function evaluateRows(
  source: VarSource,
  parentVars: string[],
  context: RowContext,
): Promise<SourceRows> {
  const { tables } = context;
  const base = productOf(parentVars.map((name) => tables.get(name)!));
  const identity = source.kind === "random" ? seedColumns(context.pipeline, source, base) : [];
  const identityColumns = identity.filter((name) => base.columns.has(name));
  const buckets = base.partition([...new Set([...parentVars, ...identityColumns])]);
  const isCell = (name: string): boolean => parentVars.includes(name);
  const results: Columns[] = [];
  let rows = 0;
  for (let bucket = 0; bucket < buckets.count; bucket++) {
    const row = firstRow(buckets, bucket);
    const lookUp = (name: string): string => {
      const column = withoutAllPrefix(name);
      const table = base.columns.has(column) ? base : tables.get(column)!;
      const cells = table.column(column);
      if (name === column) return cells[table === base ? row : 0]!;
      // In `vars`, `all_NAME` stands for the number of NAME's values.
      const values = table === base ? Array.from(rowsOf(buckets, bucket), (r) => cells[r]) : cells;
      return String(new Set(values.filter(Boolean)).size);
    };
    const origin = `${context.salt}\0${source.name}\0${identity.map(lookUp).join("\0")}`;
    try {
      results.push(await evaluate(source, { ...context, lookUp, isCell, origin }));
    } catch (error) {
      if (!(error instanceof BadValue) || parentVars.length === 0) throw error;
      const where = parentVars.map((name) => `${name}=${lookUp(name)}`).join(", ");
      throw new BadValue(`${error.message} (for ${where})`);
    }
    rows += Math.max(1, height(results[bucket]!)) * rowsOf(buckets, bucket).length;
    refuseAbove(rows, "rows or more");
  }

  const names = [...new Set(results.flatMap((columns) => columns.map(([name]) => name)))];
  function table(): Table {
    if (parentVars.length > 0) return extend(base, buckets.bucketOf, results, names);
    const own = newTable(results[0]!, source.kind === "value");
    own.distinct = source.kind === "range";
    return own;
  }
  const emptyRows = results.flatMap((columns, n) =>
    height(columns) > 0 ? [] : firstRow(buckets, n),
  );
  return { results, names, isEmpty: emptyRows.length === results.length, base, emptyRows, table };
}

function productOf(given: Table[]): Table {
  const tables = [...new Set(given)];
  const rows = tables.reduce((count, table) => count * table.size, 1);
  refuseAbove(rows, "rows");
  return tables.length === 0 ? new Table(1, new Map()) : tables.reduce(product);
}

/**
 * The variables that a row's seeds follow from. They are the source's own `each`, or else those in
 * its tasks' ids, so that the row keeps its seeds when the sheet is sorted or edited.
 */
function seedColumns({ jobs, files }: Pipeline, source: VarSource, base: Table): string[] {
  const own = eachOf(source);
  if (own) return own.map(({ name }) => name).sort();
  // Included jobs come first in the list, but moving a job to an include must not change seeds.
  const hasIncludes = files?.some(({ kind }) => kind === "include");
  const each = (hasIncludes ? new JobGraph(jobs).order : jobs)
    .map((job) => job.each.map(({ name }) => name))
    .find((names) => names.includes(source.name));
  const names = each?.filter((name) => base.columns.has(name)).sort() ?? [];
  return names.length > 0 ? names : [...base.columns.keys()].slice(0, 1);
}

function height(columns: Columns): number {
  return columns[0]?.[1].length ?? 0;
}

/** Why a source has no values, if that is in its files. */
export function causeOfEmpty(source: VarSource): string {
  if (source.kind !== "glob" && source.kind !== "sheet" && source.kind !== "lines") return "";
  const path = fill(varTextsOf(source)[0]!, (name) => `\${${name}}`);
  return source.kind === "glob" ? `: nothing matches ${path}` : `: ${path} has no rows`;
}

/**
 * An empty source keeps one row of empty cells, so that what needs its tasks waits for what they
 * would have waited for.
 */
function newTable(columns: Columns, scalar: boolean): Table {
  if (height(columns) > 0) return new Table(height(columns), new Map(columns), scalar);
  return new Table(1, new Map(columns.map(([name]) => [name, [""]])));
}

function extend(base: Table, bucketOf: Int32Array, results: Columns[], names: string[]): Table {
  const from: number[] = [];
  const added: Columns = names.map((name) => [name, []]);
  for (let row = 0; row < base.size; row++) {
    const columns = results[bucketOf[row]!]!;
    const count = Math.max(1, height(columns));
    for (let i = 0; i < count; i++) from.push(row);
    for (const [name, cells] of added) {
      const values = columns.find(([column]) => column === name)?.[1];
      for (let i = 0; i < count; i++) cells.push(values?.[i] ?? "");
    }
  }
  return new Table(from.length, new Map([...base.pick(from), ...added]));
}

// The sources that flow makes up by itself. Each throws BadValue for what it cannot use.

/**
 * A range includes both ends. `001` keeps its width and `0.10` its decimals, as every value is
 * text.
 */
export function range(from: string, to: string, step: string): string[] {
  const texts = [from, to, step].map((text) => text.trim());
  const bad = texts.find((text) => !/^-?\d{1,15}(\.\d{1,9})?$/.test(text));
  if (bad !== undefined) throw new BadValue(`needs numbers, not "${bad}"`);
  const decimals = Math.max(...texts.map((text) => text.split(".")[1]?.length ?? 0));
  const [first, last, stride] = texts.map((text) => Math.round(Number(text) * 10 ** decimals)) as [
    number,
    number,
    number,
  ];
  if (stride === 0) throw new BadValue("has a step of 0");
  const count = Math.max(0, Math.floor((last - first) / stride) + 1);
  refuseAbove(count, "values");
  const width = /^0\d+$/.test(texts[0]!) ? texts[0]!.length : 0;
  const values = new Array<string>(count);
  for (let i = 0; i < count; i++) {
    const value = first + i * stride;
    const text = decimals > 0 ? (value / 10 ** decimals).toFixed(decimals) : `${value}`;
    values[i] = width > 0 && value >= 0 ? text.padStart(width, "0") : text;
  }
  return values;
}

export function blocks(name: string, totalText: string, sizeText: string): Columns {
  const total = wholeNumber(totalText, "total", 0);
  const size = wholeNumber(sizeText, "size", 1);
  const length = Math.ceil(total / size);
  refuseAbove(length, "blocks");
  return [
    [name, Array.from({ length }, (_, i) => `${i}`)],
    [`${name}_start`, Array.from({ length }, (_, i) => `${i * size}`)],
    [`${name}_size`, Array.from({ length }, (_, i) => `${Math.min(size, total - i * size)}`)],
  ];
}

/**
 * Distinct seeds from 1 to 2^31 - 1. They follow from `origin`, which holds the run's random salt,
 * so a larger count keeps the earlier ones. Stored runs rely on this exact sequence.
 */
export function seeds(origin: string, countText: string): string[] {
  const count = wholeNumber(countText, "count", 0);
  refuseAbove(count, "seeds");
  const drawn = new Set<number>();
  for (let round = 0; drawn.size < count; round++) {
    const bytes = createHash("sha512").update(`${origin}\0${round}`).digest();
    for (let at = 0; at < bytes.length && drawn.size < count; at += 4)
      drawn.add(bytes.readUInt32BE(at) >>> 1 || 1);
  }
  return Array.from(drawn, String);
}

/**
 * Distinct numbers from `from` to `to`, spread evenly, or with `log` evenly in their logarithms.
 * Like seeds they follow from `origin`, and stored runs rely on this exact sequence and spelling.
 */
export function randomNumbers(
  origin: string,
  countText: string,
  fromText: string,
  toText: string,
  log: boolean,
): string[] {
  const count = wholeNumber(countText, "count", 0);
  refuseAbove(count, "numbers");
  const [from, to] = [realNumber(fromText), realNumber(toText)];
  if (from >= to) throw new BadValue(`needs "from" below "to", not ${fromText} and ${toText}`);
  if (log && from <= 0) throw new BadValue(`needs "from" above 0 for a log scale, not ${fromText}`);
  // Six digits tell the numbers apart, and a narrow range needs as many more as its ends share.
  const shared = Math.floor(Math.log10(Math.max(Math.abs(from), Math.abs(to)) / (to - from)));
  const digits = Math.min(15, 6 + Math.max(0, shared));
  const drawn = new Set<number>();
  for (let round = 0; drawn.size < count; round++) {
    if (round > count + 100) throw new BadValue(`has too narrow a range for ${count} numbers`);
    const bytes = createHash("sha512").update(`${origin}\0${round}`).digest();
    for (let at = 0; at + 6 <= bytes.length && drawn.size < count; at += 6) {
      const share = bytes.readUIntBE(at, 6) / 2 ** 48;
      const exact = log
        ? Math.exp(Math.log(from) + share * (Math.log(to) - Math.log(from)))
        : from + share * (to - from);
      drawn.add(Math.min(to, Math.max(from, Number(exact.toPrecision(digits)))));
    }
  }
  return Array.from(drawn, String);
}

function realNumber(text: string): number {
  const isNumber = /^\s*[-+]?(\d{1,15}(\.\d{0,15})?|\.\d{1,15})(e[-+]?\d{1,2})?\s*$/i.test(text);
  if (!isNumber) throw new BadValue(`needs numbers, not "${text}"`);
  return Number(text);
}

export function wholeNumber(text: string, what: string, minimum: number): number {
  if (!/^\s*\d{1,15}\s*$/.test(text) || Number(text) < minimum) {
    throw new BadValue(
      `needs a whole number${minimum > 0 ? ` from ${minimum}` : ""} as its ${what}, not "${text}"`,
    );
  }
  return Number(text);
}

/**
 * The pipeline with `--set` values in place of its own. They are text: no `${name}` in them is
 * replaced.
 */
export async function applySet(pipeline: Pipeline, set: Record<string, string>): Promise<Pipeline> {
  const names = pipeline.sources.map((source) => source.name);
  for (const name of Object.keys(set)) {
    if (!names.includes(name))
      throw new InputError(`--set ${name}: "vars" has no such entry${didYouMean(name, names)}`);
  }
  const sources: VarSource[] = [];
  for (const source of pipeline.sources) {
    sources.push(
      Object.hasOwn(set, source.name) ? await override(source, set[source.name]!) : source,
    );
  }
  return { ...pipeline, sources };
}

async function override(source: VarSource, text: string): Promise<VarSource> {
  const literal = (value: string): VarText => ({ at: source.at, literals: [value], names: [] });
  if (text.includes("\0"))
    throw new InputError(`--set ${source.name}: a value cannot hold a NUL character`);
  switch (source.kind) {
    case "value":
      return { ...source, value: literal(text) };
    case "required":
      return { at: source.at, name: source.name, kind: "value", value: literal(text) };
    case "list": {
      // An empty argument is more often an unset shell variable than a wish for no tasks.
      if (text === "" && source.values.length > 0) {
        const hint = `For a list with no values, write "${source.name}: []" in a vars file.`;
        throw new InputError(`--set ${source.name}: the list is empty`, hint);
      }
      const { parseRecord } = await import("./sheets/sheet.js");
      return { ...source, values: (await parseRecord(text)).map(literal) };
    }
    case "sheet":
    case "lines":
      return { ...source, file: literal(text) };
    case "glob":
      return { ...source, pattern: literal(text) };
    case "random":
      return { ...source, count: literal(text) };
    case "range": {
      const ends = /^(-?[\d.]+?)\.\.(-?[\d.]+)$/.exec(text);
      if (!ends)
        throw new InputError(`--set ${source.name}: a range is written like 1..100, not "${text}"`);
      return { ...source, from: literal(ends[1]!), to: literal(ends[2]!) };
    }
    case "table":
      throw new InputError(
        `--set ${source.name}: a table written in place cannot be set`,
        "Move it to a sheet.",
      );
    case "blocks":
      throw new InputError(
        `--set ${source.name}: blocks cannot be set`,
        "Put their total or size in a variable, and set that.",
      );
  }
}
