import type { Offset, Template } from "./model.js";
import { quoted } from "./place.js";

const NAME = /^[a-z][a-z0-9_]*$/;
/** A job's name may hold dots, and an output's name may not. */
const REFERENCE = /^([\w.-]+)\.([a-z][a-z0-9_]*)$/;

/**
 * `${name}` is a variable, `$$` is a dollar sign, and any other `$` is itself. Returns a message if
 * the text is bad.
 */
export function parseTemplate(text: string, at: Offset): Template | string {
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
 * A template as a user would write it. With `values`, it is text to read instead: the variables
 * given there are replaced, and a dollar sign is not doubled.
 */
export function templateText(
  { literals, names }: Template,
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
export function hasWildcard({ literals }: Template): boolean {
  const text = literals.join("x");
  if (/^[a-z][a-z0-9+.-]*:\/\//.test(text)) return false;
  const bracket = text.indexOf("[");
  const hasChoices = (text.match(/\{[^{}]*\}/g) ?? []).some((braces) => /,|\.\./.test(braces));
  return hasChoices || /[*?]/.test(text) || (bracket >= 0 && text.includes("]", bracket + 2));
}
