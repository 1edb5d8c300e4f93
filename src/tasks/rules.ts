// Turns a job's `only` and `except` into rules, and warns of values that look like mistakes.
import leven from "leven";
import type { Clause, Job, Template } from "../pipeline/model.js";
import { didYouMean, quoted } from "../pipeline/place.js";
import type { Rule } from "./filter.js";
import type { ExpandContext } from "./job-tasks.js";
import { fill } from "./sources.js";

/** Undefined after an error. */
export function rulesOf(job: Job, context: ExpandContext): Rule[] | undefined {
  const { variables, report } = context;
  let valid = true;
  const textOf = (template: Template): string =>
    fill(template, (used) => {
      const source = variables.tables.get(used);
      if (source?.scalar) return source.column(used)[0]!;
      const message = `"only" and "except" take variables with one value, and "${used}" is a list`;
      report(template.at, message);
      valid = false;
      return "";
    });
  const rule = (clause: Clause, keep: boolean): Rule => ({
    keep,
    tests: clause.map(({ name, values: templates }) => {
      const values = templates.map(textOf);
      if (valid) warnOfValues(name, templates, values, context);
      return { table: variables.tables.get(name)!, name, values: new Set(values) };
    }),
  });
  const rules = [
    ...job.only.map((clause) => rule(clause, true)),
    ...job.except.map((clause) => rule(clause, false)),
  ];
  return valid ? rules.filter(({ tests }) => tests.length > 0) : undefined;
}

/** YAML and people take each list's words for one value, but flow compares them as text. */
const SYNONYMS = [
  ["yes", "true", "on"],
  ["no", "false", "off"],
];

function warnOfValues(
  name: string,
  templates: Template[],
  values: string[],
  { variables, report }: ExpandContext,
): void {
  const table = variables.tables.get(name)!;
  const cells = new Set(table.column(name));
  const wanted = new Set(values);
  const unwanted = new Map<string, string>();
  for (const cell of cells) if (!wanted.has(cell)) unwanted.set(cell.toLowerCase(), cell);

  for (const [n, { at, names }] of templates.entries()) {
    const value = values[n]!;
    const otherCase = unwanted.get(value.toLowerCase());
    const isFixed = !table.scalar && names.length === 0 && !variables.producedBy.has(name);
    if (isFixed && !cells.has(value)) {
      const suggestion = didYouMean(value, otherCase ? [otherCase] : [...cells].slice(0, 1000));
      report(at, `no row has ${name} "${value}"${suggestion}`, undefined, "warning");
    } else if (otherCase !== undefined) {
      const has = table.scalar ? `${name} is` : `a row has ${name}`;
      const message =
        `${has} ${quoted(otherCase)}, ` + `which differs from ${quoted(value)} only in case`;
      report(at, message, "They do not match. Spell them alike, or list both.", "warning");
    } else if (table.scalar) {
      const words = SYNONYMS.find((list) => list.includes(value.toLowerCase())) ?? [];
      const [actual] = unwanted.values();
      if (words.length === 0 || !actual) continue;
      const lower = actual.toLowerCase();
      const isOpposite = SYNONYMS.some((list) => list !== words && list.includes(lower));
      if (isOpposite || (!words.includes(lower) && leven(lower, value) > 2)) continue;
      const message = `${name} is ${quoted(actual)}, which is text and is not ${quoted(value)}`;
      report(at, message, "They do not match. Spell them alike, or list both.", "warning");
    }
  }
}
