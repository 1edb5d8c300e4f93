// Reads a job's `inputs`, `outputs`, `keep`, `temp` and `ignore`.
import { type Diagnostics, quoted } from "./diagnostics.js";
import type { InputEntry, InputPath, Job, NamedOutput, VarText } from "./model.js";
import { hasWildcard, isReference, splitAtReference } from "./references.js";
import {
  entriesOf,
  field,
  itemsOf,
  type Node,
  type Text,
  textsOf,
  varText,
} from "./yaml/document.js";

/** Names that use names can double a path at each level, so the result has a limit. */
const MAX_INLINED_LENGTH = 100_000;

export function readInputs(
  diagnostics: Diagnostics,
  node: Node | undefined,
): Pick<Job, "inputs" | "inputEntries"> {
  const isLoneFirst = entriesOf(node).length === 1 && field(node, "first")?.kind === "list";
  const isNamed = node?.kind === "mapping" && !isLoneFirst;
  const entries: InputEntry[] = isNamed
    ? entriesOf(node).map(([name, { at }]) => ({
        // `inputs: { optional: PATH }` reads as a name too, and is taken both ways.
        ...readInputEntry(diagnostics, field(node, name), name === "optional"),
        at,
        name,
      }))
    : itemsOf(node).map((item) => readInputEntry(diagnostics, item));
  const paths = entries.flatMap(({ choices }) => choices.flat());
  const inputs = paths.flatMap((path) => (isReference(path) ? [] : [path]));
  const isPlainList =
    !isNamed && inputs.length === paths.length && entries.every((e) => e.choices.length === 1);
  return { inputs, inputEntries: isPlainList ? undefined : entries };
}

function readInputEntry(
  diagnostics: Diagnostics,
  node: Node | undefined,
  isOptional = false,
): InputEntry {
  const first = field(node, "first");
  const choices = first ? itemsOf(first) : [node];
  return {
    at: node?.at ?? 0,
    isList: choices.some((choice) => (field(choice, "optional") ?? choice)?.kind === "list"),
    choices: choices.map((choice) => readInputPaths(diagnostics, choice, isOptional)),
  };
}

function readInputPaths(
  diagnostics: Diagnostics,
  node: Node | undefined,
  isOptional: boolean,
): InputPath[] {
  return itemsOf(node).flatMap((item): InputPath[] => {
    if (item.kind !== "text") return readInputPaths(diagnostics, field(item, "optional"), true);
    const path = readInputPath(diagnostics, item);
    return [isOptional ? { ...path, optional: true } : path];
  });
}

function readInputPath(diagnostics: Diagnostics, text: Text): InputPath {
  const parts = splitAtReference(text.text);
  if (!parts) return varText(diagnostics, text);
  const read = (part: string): VarText => {
    const twice = splitAtReference(part) !== undefined;
    if (twice) diagnostics.error(text.at, "a path can name only one output of another job");
    const parsed = varText(diagnostics, { ...text, text: twice ? "" : part });
    const list = parsed.names.find((name) => name.startsWith("all_"));
    if (list) diagnostics.error(text.at, `\${${list}} cannot go with another job's output`);
    return parsed;
  };
  const { job, output } = parts;
  return { at: text.at, job, output, before: read(parts.before), after: read(parts.after) };
}

export function readOutputs(
  diagnostics: Diagnostics,
  node: Node | undefined,
): Pick<Job, "outputs" | "namedOutputs"> {
  if (node?.kind !== "mapping") {
    return { outputs: readPaths(diagnostics, node), namedOutputs: undefined };
  }
  const namedOutputs = entriesOf(node).map(([name, { at, value }]): NamedOutput => {
    const paths = readPaths(diagnostics, field(node, name));
    return { at, name, isList: value.kind === "list", paths };
  });
  return { outputs: namedOutputs.flatMap(({ paths }) => paths), namedOutputs };
}

export function readPaths(diagnostics: Diagnostics, node: Node | undefined): VarText[] {
  return textsOf(node).map((text) => varText(diagnostics, text));
}

/** `$NAME`, or `${NAME}` where that cannot be a variable of the pipeline. */
const INHERITED_VARIABLE = /^\$(?:([A-Za-z_]\w*)|\{(_\w*|\w*[A-Z]\w*)\})$/;

export function readIgnore(
  diagnostics: Diagnostics,
  node: Node | undefined,
): Pick<Job, "ignore" | "ignoreVariables"> {
  const paths: VarText[] = [];
  const variables: string[] = [];
  for (const text of textsOf(node)) {
    const [, bare, braced] = INHERITED_VARIABLE.exec(text.text) ?? [];
    const variable = bare ?? braced;
    if (variable) variables.push(variable);
    else paths.push(varText(diagnostics, text));
  }
  return {
    ignore: paths.length > 0 ? paths : undefined,
    ignoreVariables: variables.length > 0 ? variables : undefined,
  };
}

/**
 * Writes out the job's own file names where `outputs`, `keep`, `temp` and `ignore` use them, so that those
 * keys hold only the pipeline's variables. An output can use the names that come before it.
 */
export function inlineFileNames(diagnostics: Diagnostics, job: Job): void {
  /** A name's paths, or undefined if they depend on another job or on which files exist. */
  const known = new Map<string, VarText[] | undefined>();
  const lists = new Set<string>();
  for (const { name, choices, isList } of job.inputEntries ?? []) {
    if (name !== undefined) {
      const paths = choices.flat();
      const plain = paths.flatMap((path) => (isReference(path) || hasWildcard(path) ? [] : [path]));
      known.set(name, choices.length === 1 && plain.length === paths.length ? plain : undefined);
      if (isList) lists.add(name);
    }
  }
  const inline = (paths: VarText[]): VarText[] =>
    paths.flatMap((path) => inlineInto(diagnostics, path, known));

  if (job.namedOutputs) {
    job.namedOutputs = job.namedOutputs.map((output) => {
      if (known.has(output.name)) {
        diagnostics.error(output.at, `"${output.name}" names both an input and an output`);
      }
      const isList =
        output.isList || output.paths.some(({ names }) => names.some((name) => lists.has(name)));
      const paths = inline(output.paths);
      known.set(output.name, paths);
      if (isList) lists.add(output.name);
      return { ...output, isList, paths };
    });
    job.outputs = job.namedOutputs.flatMap(({ paths }) => paths);
  } else if (known.size > 0) {
    job.outputs = inline(job.outputs);
  }
  for (const path of job.keep ?? []) {
    // Taken as a plain name, a pattern would keep nothing, and the files would be lost.
    if (/[*?]/.test(path.literals.join(""))) {
      diagnostics.error(path.at, "keep takes no patterns", "keep the folder that holds the files");
    }
  }
  if (job.keep) job.keep = inline(job.keep);
  if (job.temp) job.temp = inline(job.temp);
  if (job.ignore) job.ignore = inline(job.ignore);
}

function inlineInto(
  diagnostics: Diagnostics,
  path: VarText,
  known: ReadonlyMap<string, VarText[] | undefined>,
): VarText[] {
  if (!path.names.some((name) => known.has(name))) return [path];
  const { at } = path;
  let results: VarText[] = [{ at, literals: [path.literals[0]!], names: [] }];
  for (const [index, name] of path.names.entries()) {
    const values = known.has(name) ? known.get(name) : [{ at, literals: ["", ""], names: [name] }];
    if (!values) {
      const message = `the input ${quoted(name)} can be used only in run and setup`;
      diagnostics.error(at, message, "it has a pattern, a choice or another job's output");
      return [];
    }
    const size = lengthOf(results) * values.length + lengthOf(values) * results.length;
    if (size > MAX_INLINED_LENGTH) {
      const limit = MAX_INLINED_LENGTH.toLocaleString("en");
      diagnostics.error(at, `with its names written out, this is over ${limit} characters long`);
      return [];
    }
    const rest: VarText = { at, literals: [path.literals[index + 1]!], names: [] };
    results = results.flatMap((head) => values.map((value) => concat(concat(head, value), rest)));
  }
  return results;
}

function lengthOf(varTexts: VarText[]): number {
  return varTexts.reduce((sum, { literals }) => sum + literals.join(" ").length + 1, 0);
}

export function concat(a: VarText, b: VarText): VarText {
  const [first, ...others] = b.literals;
  return {
    at: a.at,
    literals: [...a.literals.slice(0, -1), a.literals.at(-1)! + first!, ...others],
    names: [...a.names, ...b.names],
  };
}
