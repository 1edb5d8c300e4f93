// The checks that need both the sheets and the jobs.
import type { Job } from "../../pipeline/model.js";
import { quoted } from "../../pipeline/place.js";
import { usesOf, withoutAllPrefix } from "../../pipeline/references.js";
import type { Problem } from "../../system/errors.js";
import type { ExpandContext } from "../job-tasks.js";
import type { ReadContext } from "../variables.js";
import { headerHint } from "./header-hint.js";
import { warnOfEmptyJobs, warnOfLeftOutRows } from "./left-out.js";
import { explainRepeated, type SheetOrigin } from "./origin.js";

/** Problems in the pipeline are reported through the context, and those in a sheet are returned. */
export function checkSheets(jobs: Job[], context: ExpandContext, read: ReadContext): Problem[] {
  const { sheets } = read.reader;
  checkRepeatedInScripts(jobs, context, sheets);
  checkNumberedColumns(jobs, context, sheets);
  checkTildes(jobs, context, sheets);
  warnOfEmptyJobs(jobs, context, read.ended);
  warnOfLeftOutRows(jobs, context, sheets);
  return sheets.flatMap(({ warnings }) => warnings);
}

/** Other keys report an unknown name themselves, but in a script it may be the script's own. */
function checkRepeatedInScripts(jobs: Job[], context: ExpandContext, sheets: SheetOrigin[]): void {
  const repeated = new Set(sheets.flatMap((sheet) => [...sheet.repeated.keys()]));
  for (const job of repeated.size > 0 ? jobs : []) {
    for (const { name: written, at, kind } of usesOf(job)) {
      const name = withoutAllPrefix(written);
      if (kind !== "script" || !repeated.has(name) || context.variables.knows(name)) continue;
      const assignment = new RegExp(
        `\\b${written}\\+?=|\\b(for|read|mapfile)\\b[^\\n;$]* ${written}\\b`,
      );
      const isOwn =
        job.env.some(([key]) => key === written) ||
        assignment.test(`${job.setup?.text ?? ""}\n${job.run.text}`);
      if (!isOwn) context.report(at, ...explainRepeated(name, sheets)!);
    }
  }
}

/** If a file has no header and its first row holds a 2, `column_2` exists, but the row is lost. */
function checkNumberedColumns(jobs: Job[], context: ExpandContext, sheets: SheetOrigin[]): void {
  const numbered = jobs.flatMap(({ each }) => each).filter(({ name }) => /^column_\d+$/.test(name));
  for (const { name, at } of numbered) {
    const number = name.slice("column_".length);
    const sheet = sheets.find(
      ({ columns, reading: { header } }) =>
        header.isGuess && Number(number) <= columns.length && header.cells.includes(number),
    );
    if (!sheet) continue;
    const message = `${name} is the column whose header is "${number}", and that row gets no task`;
    context.report(at, message, headerHint(sheet.file, sheet.reading, name), "warning");
  }
}

/** A cell reaches the task as it is, and bash does not expand a `~` in a variable. */
function checkTildes(jobs: Job[], context: ExpandContext, sheets: SheetOrigin[]): void {
  const unchecked = new Set(sheets.flatMap(({ columns }) => columns));
  for (const { name: written, at } of unchecked.size > 0 ? jobs.flatMap(usesOf) : []) {
    const name = withoutAllPrefix(written);
    if (!unchecked.delete(name)) continue;
    const cells = context.variables.tables.get(name)?.column(name) ?? [];
    const row = cells.findIndex((cell) => cell.startsWith("~/"));
    if (row < 0) continue;
    const { file } = sheets.find(({ columns }) => columns.includes(name))!;
    const cell = `${quoted(cells[row]!)}, in the column ${name} of ${file}`;
    context.report(
      at,
      `"~" is not expanded in ${cell}`,
      "write the full path in the sheet",
      "warning",
    );
  }
}
