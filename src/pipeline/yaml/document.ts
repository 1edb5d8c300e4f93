// YAML as flow reads it: every scalar is the text that was written, and every value knows where it
// is. The functions below the reader take values out of a document that has been checked.
import { isAlias, isMap, isScalar, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import { type Diagnostics, quoted } from "../diagnostics.js";
import type { Name, Offset, VarText } from "../model.js";
import { parseVarText } from "../references.js";
import { parseYaml } from "./parse.js";

interface Value {
  at: Offset;
  /** The value as plain data, for the schema. */
  data: unknown;
  /** Roughly the characters that it would take with its aliases written out. */
  size: number;
  /** Set when the value does not fit the schema. */
  bad?: boolean;
}

export interface Text extends Value {
  kind: "text";
  text: string;
  /** Whether the text is written with no quotes and no `|` or `>`. */
  plain: boolean;
  end: Offset;
}

export interface List extends Value {
  kind: "list";
  items: Node[];
}

export interface Mapping extends Value {
  kind: "mapping";
  entries: Map<string, Entry>;
}

export interface Entry {
  at: Offset;
  value: Node;
  /** Set when the schema does not allow the key. */
  bad?: boolean;
}

export type Node = Text | List | Mapping;

/** What a value costs beyond its characters. */
const VALUE_SIZE = 16;
const MAX_REPEATED = 2_000_000;

class TooManyAliases extends Error {}

/** Undefined if the text cannot be read as YAML; `diagnostics` then says why. */
export function readDocument(diagnostics: Diagnostics): Node | undefined {
  const parsed = parseYaml(diagnostics);
  if (!parsed) return undefined;
  try {
    return new Converter(diagnostics, parsed.covered).convert(parsed.document.contents, 0);
  } catch (error) {
    if (error instanceof TooManyAliases) return undefined;
    throw error;
  }
}

class Converter {
  readonly #diagnostics: Diagnostics;
  readonly #covered: Set<Offset>;
  readonly #anchors = new Map<string, Node>();
  #repeated = 0;

  constructor(diagnostics: Diagnostics, covered: Set<Offset>) {
    this.#covered = covered;
    this.#diagnostics = diagnostics;
  }

  /** `near` is the place of a value that is left out. */
  convert(node: ParsedNode | null, near: Offset): Node {
    if (node === null) return blank(near);
    const at = node.range[0];
    if (this.#covered.has(at)) return { ...blank(at), bad: true };
    if (isAlias(node)) return this.#resolve(node.source, at);
    let value: Node;
    if (isScalar(node)) value = this.#text(node, near);
    else if (isMap(node)) value = this.#mapping(node);
    else {
      const items = node.items.map((item) => this.convert(item, at));
      const size = items.reduce((sum, item) => sum + item.size, VALUE_SIZE);
      value = { kind: "list", at, items, size, data: items.map((item) => item.data) };
    }
    // `! grep -q x log` and `&>log make` are good YAML, and would lose their first word.
    if (node.tag !== undefined && !node.tag.startsWith("tag:yaml.org,2002:"))
      this.#refuseMark(node.tag, "a tag", at);
    if (node.anchor?.startsWith(">")) this.#refuseMark(`&${node.anchor}`, "an anchor", at);
    if (node.anchor !== undefined) this.#anchors.set(node.anchor, value);
    return value;
  }

  #refuseMark(mark: string, kind: string, before: Offset): void {
    const at = this.#diagnostics.text.lastIndexOf(mark[0]!, before - 1);
    this.#diagnostics.error(
      at,
      `YAML reads ${quoted(mark)} as ${kind}, and leaves it out of the value`,
      "put the value in quotes",
    );
  }

  #text(node: Scalar.Parsed, near: Offset): Text {
    const text = node.source;
    const plain = node.type === "PLAIN";
    if (plain && text === "") return blank(near);
    const [at, end] = node.range;
    if (text.includes("\0")) this.#diagnostics.error(at, "a value cannot hold a NUL character");
    if (plain && (text === "null" || text === "~")) return { ...blank(at), end };
    return { kind: "text", at, end, text, plain, data: text, size: VALUE_SIZE + text.length };
  }

  /** `null` is an empty value, but an ordinary key. */
  #key(node: ParsedNode | null, near: Offset): Node {
    const key = this.convert(node, near);
    return key.kind === "text" && !key.bad && isScalar(node) ? { ...key, text: node.source } : key;
  }

  #mapping(node: YAMLMap.Parsed): Mapping {
    const entries = new Map<string, Entry>();
    const merged: Node[] = [];
    for (const pair of node.items) {
      const key = this.#key(pair.key, node.range[0]);
      const value = this.convert(pair.value, key.at);
      if (key.kind !== "text") {
        this.#diagnostics.error(
          key.at,
          "a key must be plain text",
          'a variable is written "${name}", in quotes',
        );
      } else if (key.text === "<<" && key.plain) merged.push(value);
      else if (entries.has(key.text))
        this.#diagnostics.error(key.at, `${quoted(key.text)} is given twice`, "keep one");
      else entries.set(key.text, { at: key.at, value });
    }
    for (const other of merged.flatMap((value) =>
      value.kind === "list" ? value.items : [value],
    )) {
      if (other.kind === "mapping") {
        for (const [key, entry] of other.entries)
          if (!entries.has(key)) entries.set(key, { ...entry });
      } else if (!other.bad)
        this.#diagnostics.error(other.at, "<< takes an alias of a mapping, such as *common");
    }
    const data: Record<string, unknown> = Object.create(null);
    let size = VALUE_SIZE;
    for (const [key, { value }] of entries) {
      data[key] = value.data;
      size += key.length + value.size;
    }
    return { kind: "mapping", at: node.range[0], entries, size, data };
  }

  #resolve(anchor: string, at: Offset): Node {
    const value = this.#anchors.get(anchor);
    if (!value) {
      const message =
        `YAML reads ${quoted(`*${anchor}`)} as an alias, ` +
        `and nothing before it is marked &${anchor}`;
      this.#diagnostics.error(
        at,
        message,
        `put a value that starts with * in quotes: "*${anchor}"`,
      );
      return { ...blank(at), bad: true };
    }
    this.#repeated += value.size;
    if (this.#repeated <= MAX_REPEATED * VALUE_SIZE) return value;
    const message =
      `with *${anchor}, aliases repeat more than ` +
      `the limit of ${MAX_REPEATED.toLocaleString("en")} values`;
    this.#diagnostics.error(
      at,
      message,
      "put what jobs share in defaults, and long lists in a sheet",
    );
    throw new TooManyAliases();
  }
}

function blank(at: Offset): Text {
  return { kind: "text", at, end: at, text: "", plain: true, data: null, size: VALUE_SIZE };
}

/** The keys of a mapping that the schema allows. Anything else has none. */
export function entriesOf(node: Node | undefined): [key: string, entry: Entry][] {
  return node?.kind === "mapping" ? [...node.entries].filter(([, entry]) => !entry.bad) : [];
}

/** A key's value, unless it is left empty or does not fit the schema. */
export function field(node: Node | undefined, key: string): Node | undefined {
  const entry = node?.kind === "mapping" ? node.entries.get(key) : undefined;
  return entry && !entry.bad && !entry.value.bad && entry.value.data !== null
    ? entry.value
    : undefined;
}

export function textField(node: Node | undefined, key: string): Text | undefined {
  const value = field(node, key);
  return value?.kind === "text" ? value : undefined;
}

/** Gives the items of a list, or a lone value as one item, less those that break the schema. */
export function itemsOf(node: Node | undefined): Node[] {
  return (node?.kind === "list" ? node.items : node ? [node] : []).filter((item) => !item.bad);
}

export function textsOf(node: Node | undefined): Text[] {
  return itemsOf(node).filter((item) => item.kind === "text");
}

/** Whether all of a value fits the schema. */
export function isValid(node: Node): boolean {
  if (node.bad) return false;
  if (node.kind === "list") return node.items.every(isValid);
  return (
    node.kind === "text" ||
    [...node.entries.values()].every(({ bad, value }) => !bad && isValid(value))
  );
}

/** A JSON Schema as JSON has it, where an unquoted `4` is a number and `true` is a boolean. */
export function typedData(node: Node): unknown {
  if (node.kind === "list") return node.items.map(typedData);
  if (node.kind === "mapping") {
    // A schema's default becomes a cell, so it stays the text that was written.
    const isNumeric = /^(integer|number)$/.test(textField(node, "type")?.text ?? "");
    const choice = (item: Node): unknown =>
      item.kind === "text" && /^0\d/.test(item.text) ? item.text : typedData(item);
    const entries = [...node.entries].map(([key, { value }]) => {
      if (key === "default" && value.kind === "text") return [key, value.data];
      // An id such as 007 keeps its zeros too.
      if (key === "enum" && value.kind === "list" && !isNumeric)
        return [key, value.items.map(choice)];
      return [key, typedData(value)];
    });
    return Object.fromEntries(entries);
  }
  if (!node.plain || node.data === null) return node.data;
  if (/^(true|false)$/i.test(node.text)) return node.text.toLowerCase() === "true";
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(node.text) ? Number(node.text) : node.text;
}

/** An empty VarText if the text is bad. */
export function varText(diagnostics: Diagnostics, { text, at }: Text): VarText {
  const parsed = parseVarText(text, at);
  if (typeof parsed !== "string") return parsed;
  diagnostics.error(at, parsed);
  return { at, literals: [""], names: [] };
}

export function varTextField(
  diagnostics: Diagnostics,
  node: Node | undefined,
  key: string,
): VarText | undefined {
  const text = textField(node, key);
  return text && varText(diagnostics, text);
}

/**
 * The variables that `each`, `join` or `serial` names. Whether they exist is known once the sheets
 * are read.
 */
export function variableNames(
  diagnostics: Diagnostics,
  node: Node | undefined,
  key: string,
): Name[] {
  const names = new Map<string, Name>();
  for (const { text, at } of textsOf(node)) {
    const words = text.toLowerCase().match(/[a-z0-9_]+/g) ?? [];
    if (!/^[a-z][a-z0-9_]*$/.test(text)) {
      const meant =
        text.includes(",") && key !== "serial" ? `[${words.join(", ")}]` : words.join("_");
      const hint = /^\[?[a-z]/.test(meant)
        ? `write ${meant}`
        : "define the values under vars, and name that variable";
      diagnostics.error(at, `${key} takes the names of variables, not ${quoted(text)}`, hint);
    } else if (text.startsWith("all_")) {
      diagnostics.error(
        at,
        `${key} cannot take ${text}, which is an array`,
        `write ${text.slice(4)}`,
      );
    } else if (names.has(text)) diagnostics.error(at, `${key} names "${text}" twice`);
    else names.set(text, { at, name: text });
  }
  return [...names.values()];
}
