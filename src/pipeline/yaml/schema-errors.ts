// Checks a document against a schema, and puts ajv's errors in the user's words at the user's
// place. A schema's `title` says what is expected there: "limit must be TITLE".
import type { ErrorObject, ValidateFunction } from "ajv";
import { type Diagnostics, didYouMean, quoted } from "../diagnostics.js";
import { type Offset, SCHEDULERS } from "../model.js";
import type { Entry, Mapping, Node } from "./document.js";

interface Schema {
  title?: string;
  type?: string | string[];
  enum?: unknown[];
  properties?: Record<string, Schema>;
}

/** What other tools call flow's keys. */
const OTHER_WORDS: Record<string, string[]> = {
  jobs: ["steps", "tasks", "rules", "stages"],
  vars: ["variables", "params", "parameters", "config"],
  run: ["script", "command", "cmd", "shell"],
  needs: ["depends", "depends-on", "dependencies", "deps", "requires", "after"],
  each: ["foreach", "for-each", "for", "matrix", "array", "scatter"],
  setup: ["module", "modules", "conda", "before-script"],
  env: ["environment"],
  include: ["import", "imports"],
  extends: ["template", "inherits", "use", "uses"],
  retry: ["retries"],
  temp: ["temporary", "tmp"],
  container: ["image", "singularity", "apptainer"],
  cpus: ["cores", "threads", "ncpus", "cpus-per-task"],
  memory: ["mem", "ram", "mem-mb"],
  time: ["walltime", "runtime", "timeout"],
  queue: ["partition"],
  account: ["project"],
  ranks: ["ntasks", "ntasks-per-node"],
  gpus: ["gres"],
  sheet: ["csv", "tsv", "file"],
  delimiter: ["sep", "separator", "delim"],
  section: ["worksheet", "sheet-name"],
};

const SCHEDULER_WORDS = ["scheduler", "executor", "backend", "cluster"];

/** What the entries of these mappings are called in messages. */
const NAMED = new Map([
  ["jobs", "job"],
  ["templates", "template"],
]);

const TYPES: Record<string, string> = {
  object: "a mapping",
  array: "a list",
  string: "one value",
  integer: "a whole number",
  number: "a number",
  boolean: "true or false",
};

/** Reports what does not fit, and marks those values and keys `bad`. */
export function checkSchema(
  diagnostics: Diagnostics,
  root: Node,
  validate: ValidateFunction,
): void {
  if (validate(root.data)) return;
  // Unknown keys go first, since one explains the other errors of its mapping.
  const errors = validate.errors!.filter(({ keyword, schemaPath }) => {
    return (
      keyword !== "if" && keyword !== "propertyNames" && !/\/(anyOf|oneOf)\/\d/.test(schemaPath)
    );
  });
  const misspelt = new Set<Node>();
  for (const error of errors.filter(({ keyword }) => keyword === "additionalProperties")) {
    const { node, label } = locate(root, error.instancePath);
    const key: string = error.params.additionalProperty;
    const entry = (node as Mapping).entries.get(key)!;
    entry.bad = true;
    misspelt.add(node);
    unknownKey(diagnostics, key, entry, label, error.parentSchema as Schema);
  }
  for (const error of errors.filter(({ keyword }) => keyword !== "additionalProperties")) {
    const { node, label, keyAt } = locate(root, error.instancePath);
    const schema = error.parentSchema as Schema;
    if (error.propertyName !== undefined) {
      badName(
        diagnostics,
        error.propertyName,
        (node as Mapping).entries.get(error.propertyName)!,
        schema,
      );
    } else if (!node.bad) {
      if (error.keyword !== "required") {
        if (!misspelt.has(node) || error.keyword === "type")
          badValue(diagnostics, node, label, error);
      } else if (!misspelt.has(node))
        diagnostics.error(keyAt, `${label} has no "${error.params.missingProperty}"`);
      node.bad = node !== root;
    }
  }
}

function locate(root: Node, pointer: string): { node: Node; label: string; keyAt: Offset } {
  let [node, label, keyAt] = [root, "the file", root.at];
  for (const step of pointer.split("/").slice(1)) {
    if (node.kind === "list") {
      node = node.items[Number(step)]!;
      [label, keyAt] = [`an entry of ${label}`, node.at];
    } else {
      const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
      const entry = (node as Mapping).entries.get(key)!;
      [node, label, keyAt] = [
        entry.value,
        NAMED.has(label) ? `${NAMED.get(label)} ${quoted(key)}` : key,
        entry.at,
      ];
    }
  }
  return { node, label, keyAt };
}

function unknownKey(
  diagnostics: Diagnostics,
  key: string,
  { at, value }: Entry,
  label: string,
  schema: Schema,
): void {
  const properties = schema.properties ?? {};
  const keys = Object.keys(properties);
  const message = `unknown key ${quoted(key)} in ${label}`;
  const meant = (among: string[]): string | undefined => {
    const word = key.toLowerCase().replaceAll("_", "-");
    return among.find((known) => known === word || OTHER_WORDS[known]?.includes(word));
  };
  const synonym = meant(keys);
  const resource = meant(Object.keys(properties.resources?.properties ?? {}));
  if (resource && !synonym) {
    const example = value.kind === "text" ? value.text : "…";
    diagnostics.error(
      at,
      message,
      `it belongs under resources: resources: { ${resource}: ${example} }`,
    );
  } else if (SCHEDULER_WORDS.includes(key) && ("jobs" in properties || "run" in properties)) {
    const name = SCHEDULERS.find((known) => known === value.data) ?? "NAME";
    const hint =
      `a pipeline runs on any scheduler: pass --scheduler ${name}, ` +
      `or put "scheduler: ${name}" in the site file`;
    diagnostics.error(at, message, hint);
  } else if (/^[\w-]+:\S/.test(key)) {
    diagnostics.error(at, message, `put a space after the colon: ${key.replace(":", ": ")}`);
  } else {
    const suggestion = synonym ? `; did you mean "${synonym}"?` : didYouMean(key, keys);
    const list = keys.length > 0 ? `the keys here are ${keys.join(", ")}` : "it takes no keys";
    diagnostics.error(at, message + suggestion, suggestion ? undefined : list);
  }
}

function badName(diagnostics: Diagnostics, key: string, entry: Entry, schema: Schema): void {
  if (entry.bad) return;
  entry.bad = true;
  if (schema.enum)
    diagnostics.error(entry.at, `${quoted(key)} does not go with "${schema.enum[0]}"`);
  else diagnostics.error(entry.at, `${quoted(key)} cannot be a name here`, schema.title);
}

function badValue(diagnostics: Diagnostics, node: Node, label: string, error: ErrorObject): void {
  const schema = error.parentSchema as Schema;
  const expected =
    schema.title ?? schema.enum?.join(", ").replace(/, ([^,]*)$/, " or $1") ?? typeOf(error);
  if (error.keyword === "minItems" || error.keyword === "minProperties")
    diagnostics.error(node.at, `${label} is empty`);
  else if (!expected) diagnostics.error(node.at, `${label} ${error.message}`);
  else if (error.keyword === "not") diagnostics.error(node.at, `${label} must be ${expected}`);
  else if (node.kind === "text") {
    const wrong = node.text === "" ? "but it is empty" : `not ${quoted(node.text)}`;
    const suggestion = didYouMean(node.text, schema.enum?.map(String) ?? []);
    const spaced =
      /^[\w-]+:\S/.test(node.text) && schema.properties ? "put a space after the colon" : undefined;
    diagnostics.error(
      node.at,
      `${label} must be ${expected}, ${wrong}${schema.title ? "" : suggestion}`,
      spaced,
    );
  } else
    diagnostics.error(
      node.at,
      `${label} must be ${expected}, not a ${node.kind}`,
      howToWrite(diagnostics, node, label),
    );
}

function typeOf({ keyword, params }: ErrorObject): string | undefined {
  return keyword === "type" ? TYPES[[params.type].flat()[0]] : undefined;
}

function howToWrite({ text }: Diagnostics, node: Node, label: string): string | undefined {
  if (label === "jobs")
    return "a job's name is its key, with no dash:\njobs:\n  align:\n    run: …";
  if (label === "run" || label === "setup")
    return `write the script below "${label}: |", one command to a line`;
  const inBrackets = text[node.at] === "[" || text[node.at] === "{";
  return inBrackets && /^(an entry|pass|fail|glob)/.test(label)
    ? "if it is meant as text, put it in quotes"
    : undefined;
}
