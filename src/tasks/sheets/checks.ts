// The checks that need both the sheets and the jobs.

import { problemAt, quoted } from "../../pipeline/diagnostics.js";
import type { Job } from "../../pipeline/model.js";
import { namedBySource, usesOf, withoutAllPrefix, writtenText } from "../../pipeline/references.js";
import { bashScriptsOf } from "../../pipeline/script.js";
import type { Problem } from "../../system/errors.js";
import type { ExpandContext } from "../job-tasks.js";
import { checkSlips, findValue } from "../slips.js";
import type { ReadContext } from "../variables.js";
import { isFailedFormula, problemOnLine } from "./grid.js";
import { explainRepeated, headerHint, type SheetOrigin } from "./origin.js";

/** Problems in the pipeline are reported through the context, and those in a sheet are returned. */
export function checkSheets(jobs: Job[], context: ExpandContext, read: ReadContext): Problem[] {
  const { sheets } = read.reader;
  checkRepeatedInScripts(jobs, context, sheets);
  if (read.skipsRefusals) return [];
  checkNumberedColumns(jobs, context, sheets);
  checkSlips(jobs, context);
  return failedFormulasIn(sheets, context).flatMap((column) =>
    checkFailedFormulas(jobs, context, column),
  );
}

/** Other keys report an unknown name themselves, but in a script it may be the script's own. */
function checkRepeatedInScripts(jobs: Job[], context: ExpandContext, sheets: SheetOrigin[]): void {
  const repeated = new Set(sheets.flatMap((sheet) => [...sheet.repeated.keys()]));
  for (const job of repeated.size > 0 ? jobs : []) {
    const scripts = bashScriptsOf(job);
    for (const { at, script } of scripts) {
      for (const written of new Set(script.uses.map(({ name }) => name))) {
        const name = withoutAllPrefix(written);
        if (!repeated.has(name) || context.variables.knows(name)) continue;
        const isOwn =
          job.env.some(([key]) => key === written) ||
          scripts.some((other) => other.script.assigned.has(written));
        if (!isOwn) context.report(at, ...explainRepeated(name, sheets)!);
      }
    }
  }
}

/** If a file has no header and its first row holds a 2, `column_2` exists, but the row is lost. */
function checkNumberedColumns(jobs: Job[], context: ExpandContext, sheets: SheetOrigin[]): void {
  const suspects = sheets.filter(
    ({ reading: { header } }) => header.isGuess && header.cells.some((cell) => /^\d+$/.test(cell)),
  );
  const reported = new Set<string>();
  for (const { name: written, at } of suspects.length > 0 ? jobs.flatMap(usesOf) : []) {
    const name = withoutAllPrefix(written);
    const number = /^column_([1-9]\d*)$/.exec(name)?.[1] ?? "";
    const sheet = suspects.find(
      ({ columns, written }) => Number(number) <= columns.length && written.includes(number),
    );
    if (!number || !sheet || reported.has(name)) continue;
    reported.add(name);
    const ifHeader = `if it is right, add header: ${sheet.reading.header.line}`;
    context.report(
      at,
      `${name} is the column whose header is "${number}", and that row would get no task`,
      `${headerHint(sheet.file, sheet.reading, name)}\n${ifHeader}`,
    );
  }
}

/** A column's failed formulas, each with the first line that holds it, if that is known. */
interface FailedColumn {
  name: string;
  file?: string;
  failed: ReadonlyMap<string, number | undefined>;
}

function failedFormulasIn(sheets: SheetOrigin[], { variables }: ExpandContext): FailedColumn[] {
  const columns: FailedColumn[] = sheets.flatMap(({ file, failedFormulas }) =>
    [...failedFormulas].map(([name, failed]) => ({ name, file, failed })),
  );
  // A sheet that a job wrote is read once, and a job that uses one of its columns may come later.
  for (const name of variables.producedBy.keys()) {
    const cells = variables.tables.get(name)?.column(name).filter(isFailedFormula) ?? [];
    if (cells.length === 0 || columns.some((column) => column.name === name)) continue;
    columns.push({ name, failed: new Map(cells.map((cell) => [cell, undefined])) });
  }
  return columns.filter(({ name }) => variables.tables.has(name));
}

/** A cell such as #REF! is refused where it would reach a task, or decide which rows get one. */
function checkFailedFormulas(
  jobs: Job[],
  { pipeline, made }: ExpandContext,
  { name, file, failed }: FailedColumn,
): Problem[] {
  const isUse = (use: { name: string }): boolean => withoutAllPrefix(use.name) === name;
  const cellFor = (job: Job): string | undefined => {
    const tests = [...job.only, ...job.except].flat().filter(isUse);
    const named = tests.flatMap(({ values }) => values.map((value) => writtenText(value)));
    const isRefused = (cell: string): boolean => failed.has(cell) && !named.includes(cell);
    if (tests.length > 0) return [...failed.keys()].find(isRefused);
    const tasks = made.get(job.name);
    // A task also gets the variables that a script which it calls names.
    const isUsed = tasks && (tasks.exported.includes(name) || usesOf(job).some(isUse));
    return isUsed ? findValue(tasks, name, isRefused) : undefined;
  };
  const job = jobs.find(cellFor);
  const user = job ?? pipeline.sources.find((source) => namedBySource(source).some(isUse));
  if (!user) return [];
  const cell = job ? cellFor(job)! : [...failed.keys()][0]!;
  const message = `${name} is ${cell}, a formula that failed, and ${job ? "job" : "the variable"} "${user.name}" uses that column`;
  const toSkip = `; to leave such rows out, give the job except: { ${name}: ${quoted(cell)} }`;
  const hint = `mend or empty the cell${job ? toSkip : ""}`;
  return [
    file
      ? problemOnLine(file, failed.get(cell), message, hint)
      : problemAt(pipeline, user.at, message, hint),
  ];
}
