// An empty cell makes no task. That is how a step is left out for some rows, so it gets a warning
// only where a whole job has no task, or a row has no task in any job.
import type { Clause, Job, Name } from "../../pipeline/model.js";
import { quoted } from "../../pipeline/place.js";
import { addTo } from "../../system/collections.js";
import type { ProducerResult } from "../file-cache.js";
import type { ExpandContext } from "../job-tasks.js";
import { fill } from "../sources.js";
import type { Table } from "../table.js";
import type { Variables } from "../variables.js";
import type { SheetOrigin } from "./origin.js";

const MAX_ROWS_SHOWN = 5;

export function warnOfEmptyJobs(
  jobs: Job[],
  { made, variables, report }: ExpandContext,
  ended: ReadonlyMap<string, ProducerResult>,
): void {
  for (const job of jobs.filter(({ name }) => made.get(name)?.count === 0)) {
    for (const table of tablesOf(job, variables)) {
      const names = job.each.filter(({ name }) => table.columns.has(name));
      const producers = names.flatMap(({ name }) => variables.producedBy.get(name) ?? []);
      // The failure of the job that was to make the values is reported already.
      if (producers.some((producer) => ended.get(producer)?.succeeded === false)) continue;
      const isWanted = rowFilter(job, table, variables);
      const wanted = allRows(table).filter(isWanted);
      if (wanted.length === 0 || wanted.some((row) => !emptyIn(table, row, names))) continue;

      const empty = names.find(({ name }) => wanted.every((row) => table.column(name)[row] === ""));
      const which =
        wanted.length < table.size ? "every row that only and except keep" : "every row";
      const producer = empty && variables.producedBy.get(empty.name);
      let cause = `${which} lacks one of ${names.map(({ name }) => name).join(", ")}`;
      if (producer) cause = `job "${producer}" gave no value of ${empty.name}`;
      else if (empty && table.columns.size === 1) cause = `${empty.name} has no values`;
      else if (empty) cause = `${empty.name} is empty in ${which}`;
      const hint = producer || table.columns.size === 1 ? undefined : advice(empty ?? names[0]!);
      report((empty ?? names[0]!).at, `job "${job.name}" has no tasks: ${cause}`, hint, "warning");
      break;
    }
  }
}

export function warnOfLeftOutRows(
  jobs: Job[],
  context: ExpandContext,
  sheets: SheetOrigin[],
): void {
  const { made, variables, report } = context;
  const jobsByTable = new Map<Table, Job[]>();
  for (const job of jobs) {
    for (const table of tablesOf(job, variables)) addTo(jobsByTable, table, job);
  }
  for (const [table, users] of jobsByTable) {
    // A job that is not expanded yet may still take any row.
    if (users.some(({ name }) => !made.has(name))) continue;
    // A job with no tasks at all has a warning of its own.
    const running = users.filter(({ name }) => made.get(name)!.count > 0);
    if (running.some(({ name }) => !made.get(name)!.taskIndex.excluded)) continue;
    for (const [name, rows] of leftOutRows(table, running, variables)) {
      const shown = rows.slice(0, MAX_ROWS_SHOWN).map((row) => describeRow(table, row, sheets));
      if (rows.length > shown.length) shown.push(`and ${rows.length - shown.length} more`);
      const subject = rows.length === 1 ? "1 row gets" : `${rows.length} rows get`;
      const message = `${subject} no task in any job, since ${name.name} is empty there`;
      report(name.at, message, [...shown, advice(name)].join("\n"), "warning");
    }
  }
}

function advice({ name }: Name): string {
  return (
    `an empty cell makes no task: fill it in, take ${name} out of each ` +
    `(a script can still use it), or write except: { ${name}: "" }`
  );
}

/** The rows that some job would take but for an empty cell, and that none takes, by that cell. */
function leftOutRows(table: Table, jobs: Job[], variables: Variables): Map<Name, number[]> {
  const tests = jobs.map((job) => ({
    // A value that a job finds at run time may well be missing for some rows.
    names: job.each.filter(
      ({ name }) => table.columns.has(name) && !variables.producedBy.has(name),
    ),
    isWanted: rowFilter(job, table, variables),
  }));
  const found = new Map<Name, number[]>();
  if (!tests.some(({ names }) => names.some(({ name }) => table.column(name).includes(""))))
    return found;
  const columns = [...table.columns.values()];
  for (let row = 0; row < table.size; row++) {
    if (tests.some(({ names, isWanted }) => !emptyIn(table, row, names) && isWanted(row))) continue;
    const wanting = tests.find(({ isWanted }) => isWanted(row));
    if (!wanting || columns.every((cells) => cells[row] === "")) continue;
    addTo(found, emptyIn(table, row, wanting.names)!, row);
  }
  return found;
}

function tablesOf({ each }: Job, { tables }: Variables): Set<Table> {
  return new Set(each.flatMap(({ name }) => tables.get(name) ?? []));
}

function allRows({ size }: Table): number[] {
  return Array.from({ length: size }, (_, row) => row);
}

/** The first of these variables that is empty in the row. */
function emptyIn(table: Table, row: number, names: Name[]): Name | undefined {
  return names.find(({ name }) => table.column(name)[row] === "");
}

/** Returns a test of whether `only` and `except` keep a row, with some row of any other table. */
function rowFilter(job: Job, table: Table, { tables }: Variables): (row: number) => boolean {
  const compile = (clause: Clause, mustHoldElsewhere: "some" | "every") => {
    const tests = clause.map(({ name, values }) => {
      const cells = tables.get(name)!.column(name);
      const wanted = new Set(
        values.map((value) => fill(value, (used) => tables.get(used)!.column(used)[0]!)),
      );
      if (table.columns.has(name)) return (row: number) => wanted.has(cells[row]!);
      const holds = cells[mustHoldElsewhere]((cell) => wanted.has(cell));
      return () => holds;
    });
    return (row: number): boolean => tests.every((test) => test(row));
  };
  const only = job.only.filter(({ length }) => length > 0).map((clause) => compile(clause, "some"));
  const except = job.except
    .filter(({ length }) => length > 0)
    .map((clause) => compile(clause, "every"));
  return (row) =>
    (only.length === 0 || only.some((holds) => holds(row))) && !except.some((holds) => holds(row));
}

/** `samples.csv:3 sample "B", lane "1"`. A table that was joined or extended has no lines. */
function describeRow(table: Table, row: number, sheets: SheetOrigin[]): string {
  const [first] = table.columns.values();
  const sheet = sheets.find(({ firstColumn }) => firstColumn === first);
  const values = [...table.columns]
    .filter(([, cells]) => cells[row] !== "")
    .slice(0, 3)
    .map(([name, cells]) => `${name} ${quoted(cells[row]!)}`);
  return `${sheet ? `${sheet.file}:${sheet.lines[row]} ` : ""}${values.join(", ")}`;
}
