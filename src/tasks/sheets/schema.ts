// Checks a sheet against a JSON Schema, and fills in its defaults. The schema is for one row, as
// Snakemake's are, or for the list of rows, as nf-core's are. As in both, an empty cell counts as
// absent. Nothing is ever fetched.
import {
  Ajv2020,
  type ErrorObject,
  MissingRefError,
  type ValidateFunction,
} from "ajv/dist/2020.js";
import { isMisspelling, quoted } from "../../pipeline/diagnostics.js";
import { InputError, type Problem } from "../../system/errors.js";
import { problemOnLine } from "./grid.js";
import { nameColumns, variableName } from "./header.js";
import { headerHint } from "./origin.js";
import { repeatFinder, type Sheet } from "./table.js";

export interface SchemaSource {
  /** The schema's file, or "the schema", for messages. */
  name: string;
  json: string;
}

type Schema = Record<string, unknown>;
type Row = Record<string, unknown>;

const MAX_SHOWN = 20;

/** Gives the sheet with the defaults filled in. Throws InputError. */
export function applySchema(given: Sheet, file: string, source: SchemaSource): Sheet {
  const schema = new SheetSchema(JSON.parse(source.json), source.name);
  const sheet = withDefaults(given, schema);
  const keys = sheet.columns.map((_, column) =>
    schema.keyFor(sheet.written[column] || sheet.columns[column]!),
  );
  const readers = keys.map((key) => schema.readerFor(key));
  const recordOf = (cells: string[]): Row => {
    const record: Row = {};
    for (let column = 0; column < keys.length; column++) {
      if (cells[column] !== "") record[keys[column]!] = readers[column]!(cells[column]!);
    }
    return record;
  };

  const findings = new Findings(sheet, file, keys, schema);
  const { checkRow, checkList } = schema;
  for (const [row, cells] of sheet.rows.entries()) {
    if (!checkRow(recordOf(cells))) findings.addErrors(row, checkRow.errors!);
  }
  for (const unique of schema.uniqueKeys()) findings.addRepeats(unique);
  if (checkList && !checkList(sheet.rows.map(recordOf)))
    findings.addListError(checkList.errors!.at(-1)!);
  findings.throwIfAny();
  return sheet;
}

function withDefaults(sheet: Sheet, schema: SheetSchema): Sheet {
  const [columns, written] = [[...sheet.columns], [...sheet.written]];
  for (const [key, text] of schema.defaults()) {
    let column = written.findIndex((name, index) => schema.keyFor(name || columns[index]!) === key);
    if (column < 0) {
      let name = nameColumns([...columns.map(() => ""), key]).columns.at(-1)!;
      while (columns.includes(name)) name += "_";
      column = columns.push(name) - 1;
      written.push(key);
    }
    for (const row of sheet.rows) row[column] ||= text;
  }
  return { ...sheet, columns, written };
}

const ONE_SCHEMA = ["items", "if", "then", "else", "not", "contains", "additionalProperties"];
const CHOICES = ["allOf", "anyOf", "oneOf"];
const BY_NAME = [
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
  "definitions",
  "$defs",
];
/** A misspelling of one of these would be ignored, and the sheet would pass unchecked. */
const CHECKING = [
  "properties",
  "required",
  "type",
  "enum",
  "pattern",
  "minimum",
  "maximum",
  "default",
];
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
const LIST_KEYWORDS = ["minItems", "maxItems", "contains", ...CHOICES, "if", "not"];
/** A schema with none of these at its top would let every sheet pass. */
const RULES_FOR_ROWS = [
  ...LIST_KEYWORDS,
  ...["properties", "patternProperties", "additionalProperties", "required", "$ref"],
  ...["dependencies", "dependentRequired", "dependentSchemas", "uniqueEntries"],
];
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

function isSchema(value: unknown): value is Schema {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function schemasIn(value: unknown): Schema[] {
  return [value].flat().filter(isSchema);
}

function propertiesOf({ properties }: Schema): [string, Schema][] {
  const entries = isSchema(properties) ? Object.entries(properties) : [];
  return entries.map(([key, value]) => [key, isSchema(value) ? value : {}]);
}

/** A schema and all those inside it. */
function* everySchema(schema: Schema): Generator<Schema> {
  yield schema;
  const named = BY_NAME.flatMap((key) =>
    schemasIn(schema[key]).flatMap((all) => Object.values(all)),
  );
  for (const inner of [...[...ONE_SCHEMA, ...CHOICES].map((key) => schema[key]), ...named]) {
    for (const each of schemasIn(inner)) yield* everySchema(each);
  }
}

/** Python and Java, for which most schemas are written, allow `\_` and a leading `(?i)`. */
function compilePattern(pattern: string): RegExp {
  const [source, flags] = pattern.startsWith("(?i)") ? [pattern.slice(4), "i"] : [pattern, ""];
  return new RegExp(source, /\\p\{/.test(source) ? `${flags}u` : flags);
}

class SheetSchema {
  readonly name: string;
  readonly checkRow: ValidateFunction;
  readonly checkList: ValidateFunction | undefined;
  readonly #root: Schema;
  readonly #row: Schema;
  /** For each key that the schema names: what it says of that key, in any of its branches. */
  readonly #properties = new Map<string, Schema[]>();

  constructor(root: Schema, name: string) {
    this.name = name;
    this.#root = root;
    this.#row = isSchema(root.items) ? root.items : root;
    for (const schema of everySchema(root)) this.#prepare(schema);
    const hasRule = (schema: Schema): boolean => RULES_FOR_ROWS.some((key) => key in schema);
    if (![root, this.#row].some(hasRule)) {
      const hint =
        "Put the columns below properties, as in: properties: { dose: { type: number } }";
      throw new InputError(`${name} says nothing about any column`, hint);
    }
    const ajv = new Ajv2020({
      allErrors: true,
      ownProperties: true,
      // Schemas have keywords and formats of their own tools, and name any draft.
      strict: false,
      meta: false,
      validateSchema: false,
      validateFormats: false,
      logger: false,
      code: { regExp: Object.assign(compilePattern, { code: "" }), optimize: false },
    });
    ajv.removeKeyword("id");
    try {
      ajv.addSchema({ ...root, $id: undefined }, "sheet");
      this.checkRow = ajv.compile({ $ref: this.#row === root ? "sheet" : "sheet#/items" });
      const hasListRules = this.#row !== root && LIST_KEYWORDS.some((key) => key in root);
      // Rows that repeat are refused already, and ajv would compare each with every other.
      const list = { ...root, $id: undefined, items: true, uniqueItems: false };
      this.checkList = hasListRules ? ajv.compile(list) : undefined;
      // A schema that refers to itself without end overflows the stack, and should do so here.
      this.checkRow({});
    } catch (error) {
      if (!(error instanceof MissingRefError)) {
        throw new InputError(`${name} is not a valid JSON Schema: ${(error as Error).message}`);
      }
      throw new InputError(
        `${name} refers to ${error.missingRef.replace(/^sheet#/, "#")}, which is not a part of it`,
        "flow fetches nothing: copy that part below $defs, and refer to #/$defs/NAME",
      );
    }
  }

  /** The schema's spelling of a column, which may differ as `Sample ID` does from `sample_id`. */
  keyFor(written: string): string {
    if (this.#properties.has(written)) return written;
    const name = variableName(written);
    return (
      (name && [...this.#properties.keys()].find((key) => variableName(key) === name)) || written
    );
  }

  /** Gives a cell as the type that the schema wants, or as text if it cannot be one. */
  readerFor(key: string): (cell: string) => unknown {
    const types = new Set<unknown>();
    for (const schema of this.#about(key)) {
      for (const type of [schema.type].flat()) types.add(type === "integer" ? "number" : type);
      for (const value of [schema.enum, schema.const].flat()) types.add(typeof value);
      if (BOUNDS.some((bound) => bound in schema) && schema.type === undefined) types.add("number");
    }
    const [isText, isNumber, isBoolean, isNull] = ["string", "number", "boolean", "null"].map(
      (type) => types.has(type),
    );
    const wantsInteger = this.#about(key).every(({ type }) => ![type].flat().includes("number"));
    if (!isNumber && !isBoolean) return (cell) => cell;
    return (cell) => {
      if (isNumber && NUMBER.test(cell)) {
        // Where text is allowed too, 007 and 1.5 are not taken for whole numbers.
        const isAmbiguous = isText && wantsInteger && !/^-?(0|[1-9]\d*)$/.test(cell);
        return isAmbiguous ? cell : Number(cell);
      }
      if (isBoolean && /^(true|false)$/i.test(cell)) return cell.toLowerCase() === "true";
      return isNull && !isText && /^(NA|NaN|null)$/.test(cell) ? null : cell;
    };
  }

  /** The defaults that hold for every row, as text. */
  defaults(): Map<string, string> {
    const found = new Map<string, string>();
    for (const [key, property] of this.#together(this.#row, ["allOf"]).flatMap(propertiesOf)) {
      const { default: value } =
        this.#together(property, ["allOf"]).find((part) => "default" in part) ?? {};
      if (value === null || typeof value === "string") found.set(key, value ?? "");
    }
    return found;
  }

  /** The sets of keys that nf-core's `uniqueEntries` and `unique` say no two rows may share. */
  uniqueKeys(): string[][] {
    const parts = new Set(
      [this.#root, this.#row].flatMap((schema) => this.#together(schema, ["allOf"])),
    );
    const entries = [...parts].flatMap(({ uniqueEntries }) =>
      uniqueEntries ? [[uniqueEntries].flat()] : [],
    );
    const unique = propertiesOf(this.#row).flatMap(([key, { unique }]) =>
      unique ? [[key, ...(Array.isArray(unique) ? unique : [])]] : [],
    );
    return [...entries, ...unique].map((keys) => keys.map(String));
  }

  /** What the schema's author says of a key, for a hint. */
  explain(key: string): string | undefined {
    const texts = ["errorMessage", "description"].flatMap((field) =>
      this.#about(key).map((schema) => schema[field]),
    );
    return texts.find((text) => typeof text === "string")?.trim();
  }

  /** Notes a schema's keys, and mends or refuses what ajv would take in another way than was meant. */
  #prepare(schema: Schema): void {
    for (const [key, property] of propertiesOf(schema)) {
      this.#properties.set(key, [...(this.#properties.get(key) ?? []), property]);
    }
    for (const key of Array.isArray(schema.required) ? schema.required.map(String) : []) {
      if (!this.#properties.has(key)) this.#properties.set(key, []);
    }
    for (const key of Object.keys(schema)) {
      const meant = CHECKING.find(
        (known) => !(known in schema) && (isMisspelling(key, known) || `${key}imum` === known),
      );
      if (meant) {
        const message = `${this.name} has the unknown keyword ${quoted(key)}; did you mean "${meant}"?`;
        throw new InputError(message);
      }
      // In YAML, a keyword with nothing after it is null.
      if (schema[key] === null && key !== "default" && key !== "const") delete schema[key];
    }
    if (isSchema(schema.properties)) schema.properties = Object.fromEntries(propertiesOf(schema));
    // Draft 4 marks a bound as exclusive with a flag beside it.
    for (const [flag, bound] of [
      ["exclusiveMinimum", "minimum"],
      ["exclusiveMaximum", "maximum"],
    ] as const) {
      if (typeof schema[flag] === "boolean")
        schema[flag] = schema[flag] ? schema[bound] : undefined;
    }
  }

  #about(key: string): Schema[] {
    return (this.#properties.get(key) ?? []).flatMap((schema) =>
      this.#together(schema, [...CHOICES, "then", "else"]),
    );
  }

  /** A schema with those that it refers to, and those below some of its keywords. */
  #together(start: Schema, keywords: string[]): Schema[] {
    const found = new Set([start]);
    for (const schema of found) {
      const inner = [this.#target(schema.$ref), ...keywords.map((key) => schema[key])];
      for (const each of inner.flatMap(schemasIn)) found.add(each);
    }
    return [...found];
  }

  #target(reference: unknown): unknown {
    if (typeof reference !== "string" || !reference.startsWith("#/")) return undefined;
    const steps = reference.split("/").slice(1);
    return steps.reduce<unknown>((at, step) => (at as Schema | undefined)?.[step], this.#root);
  }
}

/** Turns ajv's errors into problems that give the row and the column. */
class Findings {
  readonly #sheet: Sheet;
  readonly #file: string;
  readonly #keys: string[];
  readonly #schema: SheetSchema;
  readonly #problems: Problem[] = [];
  /** What is wrong with a whole column is said once. */
  readonly #saidOfColumns = new Set<string>();
  #count = 0;

  constructor(sheet: Sheet, file: string, keys: string[], schema: SheetSchema) {
    this.#sheet = sheet;
    this.#file = file;
    this.#keys = keys;
    this.#schema = schema;
  }

  addErrors(row: number, errors: ErrorObject[]): void {
    // ajv lists what is wrong with each choice of an anyOf, and then the anyOf itself.
    const choices = errors.filter(({ keyword }) => keyword === "anyOf" || keyword === "oneOf");
    const isInside = (error: ErrorObject, choice: ErrorObject): boolean =>
      error !== choice &&
      (choice.instancePath === ""
        ? error.schemaPath.startsWith(`${choice.schemaPath}/`)
        : error.instancePath === choice.instancePath &&
          errors.indexOf(error) < errors.indexOf(choice));
    const shown = new Set<string>();
    for (const error of errors) {
      if (error.keyword === "if" || choices.some((choice) => isInside(error, choice))) continue;
      const key = keyOf(error);
      if (key !== undefined && shown.has(key)) continue;
      if (key !== undefined) shown.add(key);
      const parts = errors.filter((other) => isInside(other, error) && !choices.includes(other));
      this.#addError(row, error, choices.includes(error) ? parts : []);
    }
  }

  addRepeats(keys: string[]): void {
    const columns = keys.map((key) => this.#keys.indexOf(key)).filter((column) => column >= 0);
    const names = columns.map((column) => this.#sheet.written[column]).join(" and ");
    const { rows, lines } = this.#sheet;
    const findEarlier = repeatFinder(rows, columns);
    for (let row = 0; row < rows.length; row++) {
      const earlier = findEarlier(row);
      if (earlier < 0 || columns.every((column) => rows[row]![column] === "")) continue;
      const message = `this row has the same ${names} as line ${lines[earlier]}`;
      this.#add(lines[row], message, `${this.#schema.name} wants them to differ`);
    }
  }

  addListError(error: ErrorObject): void {
    this.#add(
      undefined,
      `its list of rows must ${demandOf(error)}`,
      `${this.#schema.name} says so`,
    );
  }

  throwIfAny(): void {
    const more = this.#count - this.#problems.length;
    if (more > 0)
      this.#problems.push(problemOnLine(this.#file, undefined, `has ${more} more such problems`));
    if (this.#count > 0) throw new InputError(this.#problems);
  }

  /** `choices` says how each choice of an anyOf failed. */
  #addError(row: number, error: ErrorObject, choices: ErrorObject[]): void {
    const { rows, lines, written, reading } = this.#sheet;
    const key = keyOf(error);
    const column = key === undefined ? -1 : this.#keys.indexOf(key);
    const name = quoted(written[column] || (key ?? ""));
    const hint = key === undefined ? undefined : this.#schema.explain(key);
    const wanted = [...new Set((choices.length > 0 ? choices : [error]).map(demandOf))].join(
      ", or ",
    );
    if (key === undefined) this.#add(lines[row], `this row must ${wanted}`, undefined);
    else if (error.instancePath !== "") {
      this.#add(lines[row], `${name} is ${quoted(rows[row]![column]!)}, but must ${wanted}`, hint);
    } else if (error.params.missingProperty !== undefined && column >= 0) {
      const reason = error.params.property ? ` where ${quoted(error.params.property)} has one` : "";
      this.#add(lines[row], `${name} is empty, but must have a value${reason}`, hint);
    } else if (!this.#saidOfColumns.has(key)) {
      this.#saidOfColumns.add(key);
      const line = reading.header.line ?? lines[row];
      if (column >= 0) this.#add(line, `${this.#schema.name} allows no column ${name}`, undefined);
      else {
        const message = `there is no column ${name}, which ${this.#schema.name} requires`;
        this.#add(
          line,
          message,
          [hint ?? [], headerHint(this.#file, reading, variableName(key))].flat().join("\n"),
        );
      }
    }
  }

  #add(line: number | undefined, message: string, hint: string | undefined): void {
    if (this.#count++ < MAX_SHOWN)
      this.#problems.push(problemOnLine(this.#file, line, message, hint));
  }
}

/** The key that an error is about, or undefined if it is about the whole row. */
function keyOf({ instancePath, params }: ErrorObject): string | undefined {
  if (instancePath !== "") return instancePath.slice(1).replaceAll("~1", "/").replaceAll("~0", "~");
  return params.missingProperty ?? params.additionalProperty ?? params.unevaluatedProperty;
}

const TYPE_NAMES = new Map([
  ["integer", "a whole number"],
  ["number", "a number"],
  ["boolean", "true or false"],
  ["string", "text"],
  ["null", "empty"],
]);

/** What follows "must". */
function demandOf({ keyword, params, message = "" }: ErrorObject): string {
  const shown = (value: unknown): string => quoted(String(value));
  if (params.missingProperty !== undefined)
    return `have a value for ${shown(params.missingProperty)}`;
  switch (keyword) {
    case "type":
      return `be ${String(params.type)
        .split(",")
        .map((type) => TYPE_NAMES.get(type) ?? type)
        .join(" or ")}`;
    case "enum":
      return `be one of ${params.allowedValues.slice(0, 20).map(shown).join(", ")}`;
    case "const":
      return `be ${shown(params.allowedValue)}`;
    case "pattern":
      return `match ${params.pattern}`;
    case "maxLength":
      if (params.limit === 0) return "be empty";
  }
  return message.replace(/^must /, "").replace("NOT", "not");
}
