// Variables in a pipeline's text: how `${name}` is written, which variables a source gives, and
// where sources and jobs name them.

import { quoted } from "./diagnostics.js";
import type {
  Clause,
  InputPath,
  Job,
  Name,
  Offset,
  OutputReference,
  VarSource,
  VarText,
} from "./model.js";

const NAME = /^[a-z][a-z0-9_]*$/;
/** A job's name may hold dots, and an output's name may not. */
const REFERENCE = /^([\w.-]+)\.([a-z][a-z0-9_]*)$/;

/**
 * `${name}` is a variable, `$$` is a dollar sign, and any other `$` is itself. Returns a message if
 * the text is bad.
 */
export function parseVarText(text: string, at: Offset): VarText | string {
  if (!text.includes("$")) return { at, literals: [text], names: [] };
  const literals: string[] = [];
  const names: string[] = [];
  let literal = "";
  let from = 0;
  for (const { 0: whole, 1: name, 2: closed, index } of text.matchAll(/\$\$|\$\{([^}]*)(\})?/g)) {
    literal += text.slice(from, index);
    from = index + whole.length;
    if (name === undefined) {
      literal += "$";
      continue;
    }
    if (!closed) return `${quoted(whole)} has no closing }; write $$ for a dollar sign`;
    if (!NAME.test(name)) return notAName(whole, name);
    literals.push(literal);
    names.push(name);
    literal = "";
  }
  literals.push(literal + text.slice(from));
  return { at, literals, names };
}

/**
 * A VarText as a user would write it. With `values`, it is text to read instead: the variables
 * given there are replaced, and a dollar sign is not doubled.
 */
export function writtenText(
  { literals, names }: VarText,
  values?: ReadonlyMap<string, string>,
): string {
  const parts = values ? literals : literals.map((literal) => literal.replaceAll("$", "$$$$"));
  const rest = names.map((name, i) => (values?.get(name) ?? `\${${name}}`) + parts[i + 1]);
  return parts[0] + rest.join("");
}

function notAName(whole: string, name: string): string {
  const inner = name.replace(/^\{/, "").trim();
  if (NAME.test(inner)) return `${quoted(whole)} must be written "\${${inner}}"`;
  if (REFERENCE.test(name)) {
    return (
      `${quoted(whole)} names another job's output, which only inputs can do, ` +
      "and the start of a sheet, lines or glob"
    );
  }
  if (/^\w+$/.test(name) && /[A-Z]/.test(name)) {
    return (
      `${quoted(whole)} is not a variable of the pipeline: ` +
      "their names are lower case, and only run and setup see the environment"
    );
  }
  return (
    `${quoted(whole)} is not \${name}: shell syntax works only in run and setup; ` +
    "write $$ for a dollar sign"
  );
}

/** The names that a script mentions as `$name`, `${name`, `${#name` or `${!name`, each once. */
export function namesIn(script: string): string[] {
  if (!script.includes("$")) return [];
  const names = new Set<string>();
  for (const [, name] of script.matchAll(/\$(?:\{[#!]?)?([a-z][a-z0-9_]*)\b/g)) names.add(name!);
  return [...names];
}

/** Cuts a text at its first `${JOB.NAME}`, if it has one. */
export function splitAtReference(
  text: string,
): { before: string; job: string; output: string; after: string } | undefined {
  for (const { 0: whole, 1: inner, index } of text.matchAll(/\$\$|\$\{([\w.-]+)\}/g)) {
    const [, job, output] = REFERENCE.exec(inner ?? "") ?? [];
    if (job === undefined || output === undefined) continue;
    return { before: text.slice(0, index), job, output, after: text.slice(index + whole.length) };
  }
  return undefined;
}

/** Whether the pipeline's own text makes a path a pattern. Values never do, and a URL is none. */
export function hasWildcard({ literals }: VarText): boolean {
  const text = literals.join("x");
  if (!/[*?[{]/.test(text)) return false;
  if (/^[a-z][a-z0-9+.-]*:\/\//.test(text)) return false;
  const bracket = text.indexOf("[");
  const hasChoices = (text.match(/\{[^{}]*\}/g) ?? []).some((braces) => /,|\.\./.test(braces));
  return hasChoices || /[*?]/.test(text) || (bracket >= 0 && text.includes("]", bracket + 2));
}

/** The variables that a source gives. A sheet's are not known until it is read. */
export function namesOf(source: VarSource): string[] {
  const { name } = source;
  if (source.kind === "sheet") return [];
  if (source.kind === "table") return source.columns;
  if (source.kind === "glob") {
    return [name, `${name}_name`, `${name}_stem`, ...capturesOf(source.pattern)];
  }
  return source.kind === "blocks" ? [name, `${name}_start`, `${name}_size`] : [name];
}

/** The names of each `{name}` in a glob, once each. A backslash makes a brace plain text. */
export function capturesOf({ literals }: VarText): string[] {
  const found = literals.flatMap((text) => [...text.matchAll(/\\.|\{([a-z][a-z0-9_]*)\}/gs)]);
  return [...new Set(found.flatMap(([, name]) => name ?? []))];
}

export function varTextsOf(source: VarSource): VarText[] {
  if (source.kind === "value") return [source.value];
  if (source.kind === "list") return source.values;
  if (source.kind === "table") return source.rows.flat();
  if (source.kind === "glob") return [source.pattern];
  if (source.kind === "blocks") return [source.total, source.size];
  if (source.kind === "required") return [];
  if (source.kind === "random") {
    return source.range ? [source.count, source.range.from, source.range.to] : [source.count];
  }
  if (source.kind === "sheet" && source.schema && "file" in source.schema) {
    return [source.file, source.schema.file];
  }
  return source.kind === "range"
    ? [source.from, source.to, source.step ?? []].flat()
    : [source.file];
}

/** Turns `all_photo` into `photo`. */
export function withoutAllPrefix(name: string): string {
  return name.startsWith("all_") ? name.slice(4) : name;
}

/** The variables that a source uses. Like the others here, it gives `all_NAME` as written. */
export function namedBySource(source: VarSource): Name[] {
  const join = source.kind === "sheet" ? source.join : [];
  return [...named(varTextsOf(source)), ...join, ...(eachOf(source) ?? [])];
}

/** The `each` of a random source, if it has one. */
export function eachOf(source: VarSource): Name[] | undefined {
  return source.kind === "random" ? source.each : undefined;
}

/** One place where a job names a variable. */
export interface VarReference extends Name {
  /**
   * - `script`: may be the script's own variable.
   * - `text`, `paths`: part of what the task does. Only `paths` takes `all_`.
   * - `request`, `needsFilter` (in `needs.only`): the task gets it, but a change outdates nothing.
   * - `removal`: in `keep`, `temp` or `ignore`. The task does not get it, and a change outdates nothing.
   * - `rows`: chooses rows. `filter`: a value of `only` or `except`.
   */
  kind: "script" | "text" | "paths" | "request" | "needsFilter" | "removal" | "rows" | "filter";
}

/** This runs several times for each of thousands of jobs, so it makes no lists on the way. */
export function usesOf(job: Job): VarReference[] {
  const uses: VarReference[] = [];
  const add = (kind: VarReference["kind"], varTexts: VarText[] = NONE): void => {
    for (const { at, names } of varTexts) for (const name of names) uses.push({ name, at, kind });
  };
  const filters: Clause = [];
  const needsFilters: Clause = [];
  for (const clause of job.only) filters.push(...clause);
  for (const clause of job.except) filters.push(...clause);
  for (const { only } of job.needs) if (only) needsFilters.push(...only);
  for (const names of [job.each, filters, needsFilters]) {
    for (const { name, at } of names) uses.push({ name, at, kind: "rows" });
  }
  for (const { values } of filters) add("filter", values);
  for (const { values } of needsFilters) add("needsFilter", values);
  add("paths", job.inputs);
  add("paths", job.outputs);
  for (const { before, after } of referencesOf(job)) add("paths", [before, after]);
  add("removal", job.keep);
  add("removal", job.temp);
  add("removal", job.ignore);
  for (const [, value] of job.env) add("text", [value]);
  add("text", job.pass);
  add("text", job.fail);
  if (job.container) add("text", [job.container]);
  if (job.conda) add("text", [job.conda]);
  add("request", requestTexts(job));
  const files = new Set(fileNamesOf(job).map(({ name }) => name));
  for (const script of job.setup ? [job.setup, job.run] : [job.run]) {
    for (const name of namesIn(script.text)) {
      if (!files.has(name)) uses.push({ name, at: script.at, kind: "script" });
    }
  }
  return uses;
}

const NONE: VarText[] = [];

export function namesInScripts({ setup, run }: Job): Set<string> {
  return new Set([...namesIn(setup?.text ?? ""), ...namesIn(run.text)]);
}

/** The names that a job gives to its inputs and outputs. */
export function fileNamesOf({ inputEntries = [], namedOutputs = [] }: Job): Name[] {
  const names: Name[] = [];
  for (const { at, name } of inputEntries) if (name) names.push({ at, name });
  for (const { at, name } of namedOutputs) names.push({ at, name });
  return names;
}

export function isReference(path: InputPath): path is OutputReference {
  return "job" in path;
}

/** Every `${JOB.NAME}` in a job's inputs. */
export function referencesOf({ inputEntries }: Job): OutputReference[] {
  return inputEntries?.flatMap(({ choices }) => choices.flat().filter(isReference)) ?? [];
}

/** The VarTexts of what a task asks of the scheduler. These never make it outdated. */
export function requestTexts(job: Job): VarText[] {
  const varTexts: VarText[] = [];
  for (const values of Object.values(job.resources)) varTexts.push(...values);
  for (const values of Object.values(job.raw)) for (const value of values) varTexts.push(value);
  for (const value of [job.limit, job.pack, job.parallel]) if (value) varTexts.push(value);
  return varTexts;
}

function named(varTexts: VarText[]): Name[] {
  return varTexts.flatMap((varText) => varText.names.map((name) => ({ at: varText.at, name })));
}
