// The YAML library describes what its parser met. These say what the user wrote, and how to write it instead.
import type { YAMLError } from "yaml";
import type { Findings } from "./findings.js";

interface Mistake {
  /** In the line; default: where the parser stopped. */
  column?: number;
  message: string;
  hint?: string;
}

/** One mistake puts the parser out of step, so errors beyond the first few are its echoes. */
const MOST_EXPLAINED = 200;

/** Reports one problem for each line with a known mistake. Other errors count only before the first of those. */
export function explainSyntax(findings: Findings, errors: YAMLError[]): void {
  const { text } = findings;
  const explained = new Set<number>();
  for (const error of errors.toSorted((a, b) => a.pos[0] - b.pos[0]).slice(0, MOST_EXPLAINED)) {
    const at = Math.min(error.pos[0], text.trimEnd().length);
    const start = at === 0 ? 0 : text.lastIndexOf("\n", at - 1) + 1;
    if (explained.has(start)) continue;
    const line = text.slice(start, start + 2000).split("\n", 1)[0]!;
    const mistake = recognise(line, error) ?? (explained.size === 0 ? describe(error) : undefined);
    if (!mistake) continue;
    explained.add(start);
    findings.error(mistake.column === undefined ? at : start + mistake.column, mistake.message, mistake.hint);
  }
}

function recognise(line: string, error: YAMLError): Mistake | undefined {
  const tab = /^ *\t/.exec(line);
  if (tab) {
    return { column: tab[0].length - 1, message: "YAML cannot be indented with tabs", hint: "indent with spaces" };
  }
  const [, lead = "", key, value = ""] = /^(\s*(?:- +)?([\w.-]+): +)(\S.*)$/.exec(line) ?? [];
  const isScript = key === "run" || key === "setup";
  const asBlock = `write the script below a |, where nothing needs quoting:\n${key}: |\n  ${value}`;
  const inQuotes = `put the value in quotes: ${key}: '${value.replaceAll("'", "''")}'`;

  const bare = /^[[{]/.test(value || line.trim()) && !isScript ? unquotedVariable(line) : undefined;
  if (bare) {
    const message = "inside [ ] or { }, a value with ${…} needs quotes";
    return { column: bare.index, message, hint: `write "${bare[0]}"` };
  }
  const colon = /^[^"'[{|>&*]/.test(value) ? /:(\s|$)/.exec(value) : null;
  if (colon && error.code === "BLOCK_AS_IMPLICIT_KEY") {
    const message = 'YAML reads ": " in a value as the start of a mapping';
    return { column: lead.length + colon.index, message, hint: isScript ? asBlock : inQuotes };
  }
  if (error.code === "BAD_DQ_ESCAPE") {
    const hint = "put the value in single quotes, where a backslash is itself";
    return { message: "in double quotes, YAML reads a backslash as an escape", hint };
  }
  if (/^[@`%]/.test(value) || (isScript && /^["'[{*]|^[|>].*\w{2}/.test(value))) {
    const message = `YAML gives a meaning of its own to ${value[0]} at the start of a value`;
    return { column: lead.length, message, hint: isScript ? asBlock : inQuotes };
  }
  return undefined;
}

/** The first entry of a `[…]` or `{…}` that holds `${` outside quotes. */
function unquotedVariable(line: string): RegExpExecArray | undefined {
  const pieces = line.matchAll(/"[^"]*"|'[^']*'|[\w.-]+: |(?:\$\{[^}]*\}|[^\s,[\]{}"'])(?:\$\{[^}]*\}|[^,[\]{}])*/g);
  return [...pieces].find(([piece]) => !/^["']/.test(piece) && piece.includes("${"));
}

function describe({ code, message }: YAMLError): Mistake {
  if (code === "MULTIPLE_DOCS") return { message: "a second YAML document starts here", hint: "remove the ---" };
  if (code === "RESOURCE_EXHAUSTION") return { message: "lists and mappings are nested too deeply" };
  const indentation = 'check that the keys of a mapping line up, and that each ends with ": "';
  const hint = /INDENT|IMPLICIT_KEY/.test(code) && !message.startsWith("Flow") ? indentation : undefined;
  return { message: `not valid YAML: ${message[0]!.toLowerCase()}${message.slice(1)}`, hint };
}
