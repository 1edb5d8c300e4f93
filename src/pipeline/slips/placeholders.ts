// Snakemake writes a variable as {name}, and Jinja as {{ name }}. flow leaves both as they are.
import type { Text } from "../yaml/document.js";
import { PART } from "./bash-text.js";
import { lineAround, MAX_PER_VALUE, offsetOf, type SlipContext } from "./context.js";

/** The braces of `${x}`, and of git's `@{u}` and `^{tree}`, are not placeholders. */
const PLACEHOLDER =
  /(?<![$@^%\\{])(?:\{\{ ?([a-z][\w.]*) ?\}\}|\{([a-z][\w.]*)(?:\[\d+\])?(?::q)?\})/g;
const SNAKEMAKE = /^((input|output|log|threads)$|(input|output|wildcards|params|resources)\.\w+$)/;
/** Python and jq have braces of their own inside double quotes. */
const OTHER_LANGUAGE = /\bf\\?['"]|\.format\(|\b(jq|yq|[gm]?awk|perl)\b/;

export function checkPlaceholdersInScript(
  context: SlipContext,
  script: Text,
  parts: Uint8Array,
): void {
  const { text } = script;
  const replaced = text.matchAll(/(?:-[Ii]|--replace=?) ?['"]?(\{\w+\})/g);
  // The text that xargs or parallel is told to replace is no slip, and one warning does for a name.
  const skipped = new Set(Array.from(replaced, ([, written]) => written));
  let reported = 0;
  for (const { 0: written, 1: inDouble, 2: inSingle, index } of text.matchAll(PLACEHOLDER)) {
    const name = (inDouble ?? inSingle)!;
    const isCode = parts[index] === PART.code;
    if (skipped.has(written) || !(isCode || parts[index] === PART.doubleQuoted)) continue;
    // Any name may be a sheet's column, but cutadapt takes {name} in its own arguments.
    const mayBeColumn = isCode && context.hasSheet && /^(?!name\d?$)[a-z][a-z0-9_]+$/.test(name);
    if (!context.variables.has(name) && !SNAKEMAKE.test(name) && !mayBeColumn) continue;
    const { before, after } = lineAround(text, index);
    // Bash itself reads {fd}>file, which opens a file.
    const isRedirection = /(^|\s)$/.test(before) && /^\{\w+\}[<>]/.test(after);
    if (isRedirection || (!isCode && OTHER_LANGUAGE.test(before))) continue;
    context.diagnostics.warn(
      offsetOf(context, script, index, written),
      `${written} is not replaced, and stays as it is`,
      `${scriptAdvice(context, name)}; put it in single quotes if the braces are meant`,
    );
    skipped.add(written);
    if (++reported === MAX_PER_VALUE) return;
  }
}

function scriptAdvice({ variables }: SlipContext, name: string): string {
  const last = name.split(".").at(-1)!;
  if (variables.has(last)) return `write \${${last}}`;
  if (name === "threads") return "write $FLOW_CPUS";
  const key = /^(input|output)\b/.exec(name)?.[0];
  if (key) return `name the file, as in ${key}s: { ${last}: PATH }, and write \${${last}}`;
  return `write \${${last}} for a variable`;
}

export function checkPlaceholdersInValue(context: SlipContext, value: Text): void {
  if (!value.text.includes("{")) return;
  for (const { 0: written, 1: inDouble, 2: inSingle, index } of value.text.matchAll(PLACEHOLDER)) {
    const name = (inDouble ?? inSingle)!;
    if (!context.variables.has(name)) continue;
    context.diagnostics.warn(
      offsetOf(context, value, index, written),
      `${written} is not replaced, and stays as it is`,
      `write \${${name}}`,
    );
    return;
  }
}
