// Reasons about all the paths that one VarText gives, without making them. A pipeline of a million
// tasks has only a few VarTexts, and most of them plainly have nothing to do with each other.
import type { VarText } from "../pipeline/model.js";
import { escapeValue, Part } from "./patterns.js";
import type { Scope } from "./scope.js";
import type { JobTasks } from "./task-graph.js";

/** With fewer tasks than this, it is as quick to look at each path. */
export const MANY_TASKS = 200;
/** Longer names than this are for the checks of each path to refuse. */
const MAX_NAME = 255;
/** A column is searched for this many names. Past that, a name counts as one of its values. */
const MAX_SEARCHES = 20;

/** The paths of a VarText whose values are all plain names, such as `bam/${sample}.bam`. */
export interface Family {
  /** Equal for two VarTexts that give the same path for the same values. */
  key: string;
  /** The folder before the first variable, in canonical form. It is empty or ends with a slash. */
  folder: string;
  /** What follows the folder, with a `*` for each variable. */
  parts: Part[];
  /** Whether different values of these variables are sure to give different paths. */
  separates(names: string[]): boolean;
  /** False only if no path of the family has this name after its folder. */
  mayHaveName(name: string): boolean;
}

/** What an OutputIndex knows of how paths are spelt. */
interface Spelling {
  workdir: string;
  canonical(path: string): string;
}

const plainColumns = new WeakMap<string[], boolean>();

function isPlain(cells: string[]): boolean {
  if (!plainColumns.has(cells)) {
    const isName = (cell: string): boolean =>
      cell !== "" && cell.length <= MAX_NAME && cell[0] !== "." && !cell.includes("/");
    plainColumns.set(cells, cells.every(isName));
  }
  return plainColumns.get(cells)!;
}

/** Undefined for a constant path, and where only the paths themselves can tell. */
export function familyOf(varText: VarText, scope: Scope, index: Spelling): Family | undefined {
  const literals = [varText.literals[0]!];
  const names: string[] = [];
  for (const [n, name] of varText.names.entries()) {
    const next = varText.literals[n + 1]!;
    if (!name.startsWith("all_") && scope.isConstant(name)) {
      literals.push(literals.pop()! + scope.value(name)(0) + next);
    } else if (isPlain(scope.column(name))) {
      names.push(name);
      literals.push(next);
    } else return undefined;
  }
  const start = literals[0]!.slice(0, literals[0]!.lastIndexOf("/") + 1);
  literals[0] = literals[0]!.slice(start.length);
  const texts = literals.map(escapeValue).join("\0").replace(/\/$/, "").split("/");
  const isOdd = (text: string): boolean => text === "" || text[0] === "." || text.length > MAX_NAME;
  if (names.length === 0 || names.length > 8 || texts.length > 8 || texts.some(isOdd))
    return undefined;
  const base = index.canonical(start || ".");
  // From a folder that holds the work directory, a path may lead into it and change its spelling.
  if (`${index.workdir}/`.startsWith(base.replace(/\/?$/, "/"))) return undefined;
  const folder = base === "." ? "" : base.replace(/\/?$/, "/");
  const parts = texts.map((text) => new Part(text.replace(/\0+/g, "*")));

  let searches = 0;
  return {
    key: JSON.stringify([folder, texts, names]),
    folder,
    parts,
    separates: (wanted) =>
      wanted.every((name) => names.includes(name)) &&
      names.slice(0, -1).every((name, n) => {
        const mark = literals[n + 1]![0];
        return mark !== undefined && !scope.column(name).some((cell) => cell.includes(mark));
      }),
    mayHaveName(name: string): boolean {
      if (!parts[0]!.matches(name)) return false;
      if (texts[0]!.split("\0").length > 2 || ++searches > MAX_SEARCHES) return true;
      const after = literals[1]!.split("/")[0]!;
      const value = name.slice(literals[0]!.length, name.length - after.length);
      return scope.column(names[0]!).includes(value);
    },
  };
}

/** The families of a job's outputs, if it has many tasks and no two of them can share an output. */
export function outputFamilies(
  { job, scope, taskIndex }: JobTasks,
  index: Spelling,
): Family[] | undefined {
  if (taskIndex.size < MANY_TASKS) return undefined;
  const families = job.outputs.map((path) => familyOf(path, scope, index));
  const isSound = (family: Family | undefined): family is Family =>
    family?.separates(taskIndex.each) ?? false;
  return families.every(isSound) ? families : undefined;
}

/** Whether one of the family's paths may be this canonical path, or a folder that holds it. */
export function mayHold({ folder, parts, mayHaveName }: Family, path: string): boolean {
  if (!path.startsWith(folder)) return false;
  const names = path.slice(folder.length).split("/");
  if (names.length < parts.length || !parts.every((part, n) => part.matches(names[n]!)))
    return false;
  return mayHaveName(names[0]!);
}

/** Whether one of the family's paths may be this canonical path, or lie inside it. */
export function mayLieIn({ folder, parts, mayHaveName }: Family, path: string): boolean {
  if (path === "." || path === "/" || folder.startsWith(`${path}/`)) return true;
  if (!path.startsWith(folder)) return false;
  const names = path.slice(folder.length).split("/");
  if (names.length > parts.length || !names.every((name, n) => parts[n]!.matches(name)))
    return false;
  return mayHaveName(names[0]!);
}

/** Whether a path of `outer` may be a path of `inner`, or a folder that holds one. */
export function mayHoldFamily(outer: Family, inner: Family): boolean {
  const [above, below] = [outer, inner].map(({ folder, parts }) => [
    ...folder
      .split("/")
      .slice(0, -1)
      .map((name) => new Part(escapeValue(name))),
    ...parts,
  ]) as [Part[], Part[]];
  return above.length <= below.length && above.every((part, n) => mayBothMatch(part, below[n]!));
}

/** Of two parts with wildcards, only the text at their ends is compared. */
export function mayBothMatch(a: Part, b: Part): boolean {
  if (!a.hasWildcard) return b.matches(a.literal);
  if (!b.hasWildcard) return a.matches(b.literal);
  const textsAt = (index: number): string[] =>
    [a, b]
      .map(({ tokens }) => tokens.at(index)!)
      .map((end) => (end.kind === "text" ? end.text : ""));
  const [[start, otherStart], [end, otherEnd]] = [textsAt(0), textsAt(-1)] as [string[], string[]];
  return (
    (start!.startsWith(otherStart!) || otherStart!.startsWith(start!)) &&
    (end!.endsWith(otherEnd!) || otherEnd!.endsWith(end!))
  );
}
