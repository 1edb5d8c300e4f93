// The checks that need both the sheets and the jobs.

import { quoted } from "../../pipeline/diagnostics.js";
import type { Job } from "../../pipeline/model.js";
import { namedBySource, usesOf, withoutAllPrefix } from "../../pipeline/references.js";
import { bashScriptsOf } from "../../pipeline/script.js";
import type { Problem } from "../../system/errors.js";
import type { ExpandContext } from "../job-tasks.js";
import { checkSlips, findValue } from "../slips.js";
import type { ReadContext } from "../variables.js";
import { problemOnLine } from "./grid.js";
import { explainRepeated, headerHint, type SheetOrigin } from "./origin.js";

/** Problems in the pipeline are reported through the context, and those in a sheet are returned. */
export function checkSheets(jobs: Job[], context: ExpandContext, read: ReadContext): Problem[] {
  const { sheets } = read.reader;
  checkRepeatedInScripts(jobs, context, sheets);
  if (read.skipsRefusals) return [];
  checkNumberedColumns(jobs, context, sheets);
  checkSlips(jobs, context);
  return sheets.flatMap((sheet) => failedFormulas(jobs, context, sheet));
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

/** A cell such as #REF! is refused where it would reach a task, or decide which rows get one. */
function failedFormulas(jobs: Job[], context: ExpandContext, sheet: SheetOrigin): Problem[] {
  const problems: Problem[] = [];
  for (const [name, failed] of sheet.failedFormulas) {
    if (!context.variables.tables.has(name)) continue;
    const isUse = (use: { name: string }): boolean => withoutAllPrefix(use.name) === name;
    const cellFor = (job: Job): string | undefined => {
      const tests = [...job.only, ...job.except].flat().filter(isUse);
      const named = new Set(
        tests.flatMap(({ values }) => values.map(({ literals }) => literals.join("\0"))),
      );
      const isRefused = (cell: string): boolean => failed.has(cell) && !named.has(cell);
      if (tests.length > 0) return [...failed.keys()].find(isRefused);
      const tasks = context.made.get(job.name);
      return tasks && usesOf(job).some(isUse) ? findValue(tasks, name, isRefused) : undefined;
    };
    const source = context.pipeline.sources.find((each) => namedBySource(each).some(isUse));
    const job = jobs.find(cellFor);
    const cell = job ? cellFor(job)! : source && [...failed.keys()][0];
    if (cell === undefined) continue;
    const user = job ? `job "${job.name}"` : `the variable "${source!.name}"`;
    const toSkip = job
      ? `; to leave such rows out, give the job except: { ${name}: ${quoted(cell)} }`
      : "";
    const message = `${name} is ${cell}, a formula that failed, and ${user} uses that column`;
    problems.push(
      problemOnLine(sheet.file, failed.get(cell), message, `mend or empty the cell${toSkip}`),
    );
  }
  return problems;
}
