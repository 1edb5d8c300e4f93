// Applies a job's `only` and `except` to its tasks and their rows, and leaves out empty cells.

import { quoted } from "../pipeline/diagnostics.js";
import type { Clause, Job, VarText } from "../pipeline/model.js";
import { namesOf } from "../pipeline/references.js";
import type { ExpandContext } from "./job-tasks.js";
import { fill } from "./sources.js";
import { describeRow, firstRow, listRows, rowsOf, type Table } from "./table.js";
import type { TaskIndex } from "./task-index.js";

/** One entry of `only` or `except`: it holds where each variable has one of its values. */
export interface Rule {
  keep: boolean;
  tests: { table: Table; name: string; values: Set<string> }[];
}

/**
 * Applies `only` and `except`. A rule may span tables, so a row is kept if it is part of some
 * combination of the task's rows that is kept. Rows that pass the same tests have one match
 * pattern, and are judged together.
 */
export function applyRules(taskIndex: TaskIndex, rules: Rule[]): void {
  const tables = [...new Set(rules.flatMap((rule) => rule.tests.map((test) => test.table)))];
  const tableFilters = tables.map((table) => new TableFilter(taskIndex, table, rules));
  const keptByPatterns = new Map<string, string[][]>();
  for (let task = 0; task < taskIndex.size; task++) {
    const patterns = tableFilters.map((tableFilter) => tableFilter.patternsIn(task));
    const key = patterns.map(({ id }) => id).join();
    let kept = keptByPatterns.get(key);
    if (!kept) {
      kept = keptPatterns(
        patterns.map(({ list }) => list),
        rules,
      );
      keptByPatterns.set(key, kept);
    }
    if (kept[0]!.length === 0) taskIndex.exclude(task);
    for (const [s, tableFilter] of tableFilters.entries()) tableFilter.keepRows(task, kept[s]!);
  }
  for (const tableFilter of tableFilters) tableFilter.finish();
}

function keptPatterns(patterns: string[][], rules: Rule[]): string[][] {
  const kept = patterns.map(() => new Set<string>());
  const combinations = patterns.reduce<string[][]>(
    (heads, list) => heads.flatMap((head) => list.map((pattern) => [...head, pattern])),
    [[]],
  );
  for (const combination of combinations) {
    const met = rules.filter((_, r) => combination.every((pattern) => pattern[r] === "1"));
    if (met.some((rule) => !rule.keep) || (met.length === 0 && rules.some((rule) => rule.keep)))
      continue;
    for (const [s, pattern] of combination.entries()) kept[s]!.add(pattern);
  }
  return kept.map((set) => [...set]);
}

/**
 * One table's part in the rules. A row's match pattern has a digit for each rule: 1 where this
 * table's tests pass.
 */
class TableFilter {
  readonly #taskIndex: TaskIndex;
  readonly #table: Table;
  readonly #view: ReturnType<TaskIndex["view"]>;
  readonly #patternOf: string[];
  readonly #patternsOfBucket: { id: number; list: string[] }[] = [];
  readonly #filteredRows = new Map<string, number>();
  readonly #start = [0];
  readonly #rows: number[] = [];
  readonly #bucketOfTask: Int32Array;

  constructor(taskIndex: TaskIndex, table: Table, rules: Rule[]) {
    this.#taskIndex = taskIndex;
    this.#table = table;
    this.#view = taskIndex.view(table);
    this.#bucketOfTask = new Int32Array(taskIndex.size);
    const tests = rules.map((rule) => rule.tests.filter((test) => test.table === table));
    this.#patternOf = Array.from({ length: table.size }, (_, row) =>
      tests
        .map((own) => Number(own.every(({ name, values }) => values.has(table.column(name)[row]!))))
        .join(""),
    );
    const known = new Map<string, { id: number; list: string[] }>();
    for (let bucket = 0; bucket < this.#view.buckets.count; bucket++) {
      const list = [
        ...new Set(Array.from(rowsOf(this.#view.buckets, bucket), (row) => this.#patternOf[row]!)),
      ];
      if (!known.has(list.join())) known.set(list.join(), { id: known.size, list });
      this.#patternsOfBucket.push(known.get(list.join())!);
    }
  }

  patternsIn(task: number): { id: number; list: string[] } {
    return this.#patternsOfBucket[this.#view.at(task)]!;
  }

  /** A task that is left out keeps all its rows. */
  keepRows(task: number, patterns: string[]): void {
    const bucket = this.#view.at(task);
    const key = `${bucket} ${patterns}`;
    if (!this.#filteredRows.has(key)) {
      this.#filteredRows.set(key, this.#filteredRows.size);
      for (const row of rowsOf(this.#view.buckets, bucket)) {
        if (patterns.length === 0 || patterns.includes(this.#patternOf[row]!)) this.#rows.push(row);
      }
      this.#start.push(this.#rows.length);
    }
    this.#bucketOfTask[task] = this.#filteredRows.get(key)!;
  }

  finish(): void {
    const buckets = {
      count: this.#filteredRows.size,
      start: Int32Array.from(this.#start),
      rows: Int32Array.from(this.#rows),
    };
    const bucketOfTask = this.#bucketOfTask;
    this.#taskIndex.filteredRows.set(this.#table, { buckets, at: (task) => bucketOfTask[task]! });
  }
}

/** Undefined after an error. */
export function rulesOf(job: Job, context: ExpandContext): Rule[] | undefined {
  const { variables, report } = context;
  let valid = true;
  const textOf = (varText: VarText): string =>
    fill(varText, (used) => {
      const source = variables.tables.get(used);
      if (source?.scalar) return source.column(used)[0]!;
      const message = `"only" and "except" take variables with one value, and "${used}" is a list`;
      report(varText.at, message);
      valid = false;
      return "";
    });
  const rule = (clause: Clause, keep: boolean): Rule => ({
    keep,
    tests: clause.map(({ name, values: varTexts }) => {
      const values = varTexts.map(textOf);
      if (valid) checkValues(name, varTexts, values, context);
      return { table: variables.tables.get(name)!, name, values: new Set(values) };
    }),
  });
  const rules = [
    ...job.only.map((clause) => rule(clause, true)),
    ...job.except.map((clause) => rule(clause, false)),
  ];
  return valid ? rules.filter(({ tests }) => tests.length > 0) : undefined;
}

/** YAML and people take these words for one value, but flow compares them as text. */
const SYNONYMS = new Map([
  ...["y", "true", "on"].map((word) => [word, "yes"] as const),
  ...["n", "false", "off"].map((word) => [word, "no"] as const),
]);

function withoutCase(value: string): string {
  const lower = value.trim().toLowerCase();
  return SYNONYMS.get(lower) ?? lower;
}

/** Also drops leading zeros, and the punctuation between words. `1.5` and `CD4-` keep theirs. */
function withoutSpelling(value: string): string {
  return withoutCase(value)
    .replace(/(?<![\d.])0+(?=\d)/g, "")
    .replace(/(?<=\d)[ _-]+(?=\d)/g, "\0")
    .replace(/(?<=[^ _.-])(?!\.\d(?<=\d..))[ _.-]+(?=[^ _.-])/g, "");
}

/** Refuses a value that misses some rows only through its spelling. */
function checkValues(
  name: string,
  varTexts: VarText[],
  values: string[],
  { pipeline, variables, refuse }: ExpandContext,
): void {
  const table = variables.tables.get(name)!;
  const cells = new Set(table.column(name));
  const wanted = new Set(values);
  const spellings = (fold: (value: string) => string): Map<string, string> =>
    new Map([...cells].filter((cell) => !wanted.has(cell)).map((cell) => [fold(cell), cell]));
  const byCase = spellings(withoutCase);
  const bySpelling = values.every((value) => cells.has(value))
    ? byCase
    : spellings(withoutSpelling);
  // Two values that differ only in case are meant to differ if the pipeline names both.
  const isNamed = (cell: string): boolean =>
    pipeline.jobs
      .flatMap(({ only, except }) => [...only, ...except].flat())
      .some((test) => test.name === name && test.values.some((v) => v.literals.join() === cell));

  for (const [n, value] of values.entries()) {
    const fits = cells.has(value);
    const near = fits ? byCase.get(withoutCase(value)) : bySpelling.get(withoutSpelling(value));
    if (near === undefined || value === "" || (fits && isNamed(near))) continue;
    const has = table.scalar ? `${name} is` : `a row has ${name}`;
    const message = `${has} ${quoted(near)}, which does not match ${quoted(value)}`;
    const ifMeant = `\nIf they are meant to differ, name ${quoted(near)} in the other of "only" and "except".`;
    const hint = "Values are compared as text. Spell them alike, or list both.";
    refuse(varTexts[n]!.at, message, hint + (fits ? ifMeant : ""));
  }
}

/**
 * An empty cell makes no task. That is an error, unless the job's rules have left the row out or the
 * cell's source may be empty.
 */
export function excludeEmptyCells(job: Job, taskIndex: TaskIndex, context: ExpandContext): void {
  const { variables, refuse } = context;
  for (const { name, at } of job.each) {
    const table = variables.tables.get(name)!;
    const [cells, axis] = [table.column(name), taskIndex.axisOf(table)!];
    if (!cells.includes("")) continue;
    const lost = new Set<number>();
    for (let task = 0; task < taskIndex.size; task++) {
      const row = firstRow(axis.buckets, axis.at(task));
      if (cells[row] !== "" || !taskIndex.has(task)) continue;
      taskIndex.exclude(task);
      const isExpected = job.each.some((each) => variables.isEmptyOnPurpose(each.name, table, row));
      if (!isExpected) lost.add(row);
    }
    if (lost.size === 0) continue;
    const rows = lost.size === 1 ? "1 row" : `${lost.size.toLocaleString("en")} rows`;
    const advice =
      `Fill it in, or take ${name} out of "each". ` +
      `To leave such rows out, write except: { ${name}: "" }` +
      (isFromSheet(name, context)
        ? ""
        : '\nA bare null or ~ is empty. For that text, write "null".');
    const shown = listRows(
      [...lost],
      (row) => variables.placeOf(table, row) + describeRow(table, row),
    );
    const message = `${name} is empty in ${rows}, which would get no task of "${job.name}"`;
    refuse(at, message, [...shown.filter(Boolean), advice].join("\n"));
  }
}

function isFromSheet(name: string, { pipeline }: ExpandContext): boolean {
  return !pipeline.sources.some((source) => !("file" in source) && namesOf(source).includes(name));
}
