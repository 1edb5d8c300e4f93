// `flow why`: says what made a task's result or a file, and from what.
import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, normalize, relative, resolve } from "node:path";
import * as flow from "../../index.js";
import { clock, clockWithZone, showSize, showTime } from "../../render/quantities.js";
import { STATE_COLOURS } from "../../render/states.js";
import {
  columns,
  count,
  number,
  type Paint,
  printable,
  printableLines,
  shortPath,
  some,
} from "../../render/text.js";
import { ENTRIES } from "../../schedulers/registry.js";
import { InputError } from "../../system/errors.js";
import { quote } from "../../system/quote.js";
import { listen } from "../output/progress.js";
import { noteLines, paragraphs, setAsideLines } from "../output/status-text.js";
import { paintFor, print, printJson } from "../output/terminal.js";
import { type JsonOption, type RunOptions, targetOf } from "../target.js";

const MAX_FILES = 20;
const MAX_LINE = 300;
const MAX_PACKAGES = 10;

export async function why(words: string[], flags: RunOptions & JsonOption): Promise<number> {
  const [subject, file, ...rest] = words.toReversed();
  if (!subject || rest.length > 0) {
    throw new InputError("name one task or one file", "Such as: flow why results/all.tsv");
  }
  const target = targetOf(file, flags);
  if (file === undefined) target.workdir ??= workdirAbove(subject);
  const result = await flow.why(target, subject, listen());
  await (flags.json ? printJson(result) : print(whyLines(result, paintFor(process.stdout))));
  return 0;
}

/** Someone who asks about a result is often in its folder, and not in the pipeline's. */
function workdirAbove(path: string): string | undefined {
  if (existsSync(".flow")) return undefined;
  for (let folder = dirname(resolve(path)); folder !== dirname(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, ".flow"))) return relative(".", folder);
  }
  return undefined;
}

export function whyLines(result: flow.WhyResult, paint: Paint): string[] {
  const { task, run, chain, sources, unopened, setAside, readBy } = result;
  const local = (path: string): string =>
    printable(isAbsolute(path) ? shortPath(path) : relative(".", resolve(result.workdir, path)));
  const file = result.path === null ? undefined : paint("bold", local(result.path));
  if (!task) {
    const readers =
      readBy.length > 0
        ? `It is read by ${printable(some(readBy, 10))}.`
        : "No task lists or names it.";
    return [`${file} was not made by a task of ${printable(result.pipeline)}.`, readers];
  }
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0
      ? [paint("bold", `${title}:`), ...lines.map((line) => `  ${line}`.trimEnd())]
      : [];
  function fileTable<File extends flow.RecordedFile>(
    files: File[],
    remark: (file: File) => string,
  ): string[] {
    // The files that have changed must not be among those that are left out.
    const shown =
      files.length <= MAX_FILES
        ? files
        : files.toSorted((a, b) => Number(a.now === "same") - Number(b.now === "same"));
    const rows = shown
      .slice(0, MAX_FILES)
      .map((one) => [
        local(one.path),
        one.size === null ? "" : showSize(one.size),
        contentOf(one),
        printable(remark(one)),
        one.now === "same" ? "" : paint("yellow", `${one.now} now`),
      ]);
    const more = files.length - rows.length;
    return [
      ...columns(rows, [1]),
      ...(more > 0 ? [`and ${number(more)} more (--json lists them)`] : []),
    ];
  }

  const above = sources.filter((source) => source.readBy !== task.id);
  return paragraphs([
    [
      headline(result, file, paint("bold", printable(task.id))),
      ...columns(facts(task, run, paint)),
    ],
    section("Values", [
      ...assignments({ ...run?.values, ...run?.env }),
      ...(run?.inherited ?? []).map((name) => `${name}, from the submitter's environment`),
    ]),
    section("Setup", run?.setup ? printableLines(run.setup) : []),
    section("Script", run?.script ? printableLines(run.script) : []),
    section("Software", run ? software(run) : []),
    section(
      "Read",
      fileTable(run?.read ?? [], ({ madeBy, via }) => (madeBy ? `from ${madeBy}` : (via ?? ""))),
    ),
    section(
      "Wrote",
      fileTable(run?.wrote ?? [], () => ""),
    ),
    section("Comes from", columns(chain.map(chainRow))),
    section("Which started from", [
      ...fileTable(above, (source) => `read by ${source.readBy}`),
      ...(unopened > 0 ? [`The records of ${count(unopened, "more task")} were not opened.`] : []),
    ]),
    setAsideLines(setAside, 5),
    result.notes.flatMap((note) => noteLines(note, paint)),
  ]);
}

function contentOf({ link, checksum, modifiedAt }: flow.RecordedFile): string {
  if (link !== undefined) return `link to ${link}`;
  if (checksum !== null) return `sha256:${checksum}`;
  return modifiedAt === null ? "" : `of ${clock(modifiedAt)}`;
}

function headline({ run, path }: flow.WhyResult, file: string | undefined, id: string): string {
  if (run?.outcome === "done") {
    const now = run.wrote.find((one) => normalize(one.path) === path)?.now ?? "same";
    const since = { same: "", changed: ", and has been changed since", missing: ", and is gone" }[
      now
    ];
    return file ? `${file} was made by ${id}${since}.` : `${id} has succeeded.`;
  }
  const subject = file ? `${file} is an output of ${id}, which` : id;
  if (run?.outcome === "accepted")
    return `${subject} was accepted as done, so flow does not know what made it.`;
  return `${subject} has ${run ? "not succeeded" : "not run"} yet.`;
}

function facts(
  task: NonNullable<flow.WhyResult["task"]>,
  run: flow.TaskRun | null,
  paint: Paint,
): string[][] {
  const rows: string[][] = [];
  if (run?.outcome === "accepted")
    rows.push(["When:", `${clockWithZone(run.endedAt!)}, by ${printable(run.user)}`]);
  else if (run) {
    const { attempt, startedAt, endedAt, node, scheduler, schedulerId, user, log } = run;
    const length =
      startedAt !== null && endedAt !== null ? `, for ${showTime(endedAt - startedAt)}` : "";
    const job = ENTRIES[scheduler].onThisMachine ? "" : ` as ${scheduler} job ${schedulerId}`;
    if (startedAt !== null)
      rows.push(["Ran:", `${clockWithZone(startedAt)}${length}, attempt ${attempt}`]);
    rows.push(["Where:", printable(`${node ?? "a node"}${job}, submitted by ${user}`)]);
    rows.push(["Log:", log === null ? "no longer kept" : printable(shortPath(log))]);
  }
  const { state, detail, log, runsAgain } = task;
  if (state === null) return [...rows, ["Now:", "the pipeline does not have this task"]];
  let next = `A submit would ${runsAgain === null ? "not " : ""}queue it${run ? " again" : ""}.`;
  if (state === "outdated" && run?.wrote.some(({ now }) => now === "changed")) {
    next = "Submit with --accept to keep the change, or with --overwrite to make it again.";
  }
  const more = [
    ...(detail === null ? [] : printableLines(detail).map((line) => line.slice(0, MAX_LINE))),
    ...(log !== null && log !== run?.log && state !== "done" ? [printable(shortPath(log))] : []),
  ];
  const now = paint(STATE_COLOURS[state], state === "failed" ? runsAgain! : state);
  return [...rows, ["Now:", `${now}. ${next}`], ...more.map((line) => ["", line])];
}

function assignments(values: Record<string, string>): string[] {
  return Object.entries(values).map(([name, value]) => printable(`${name}=${quote(value)}`));
}

function software({ container, versions, packages }: flow.TaskRun): string[] {
  return [
    ...(container === null ? [] : [printable(`container ${container}`)]),
    ...(packages.length > 0 ? [printable(`conda: ${some(packages, MAX_PACKAGES)}`)] : []),
    ...(versions === null ? [] : printableLines(versions)),
  ];
}

function chainRow({ tasks, endedAt, ranAgain, accepted, needs }: flow.ChainLink): string[] {
  const which = (ids: string[]): string => (ids.length === tasks.length ? "" : `${some(ids, 2)} `);
  const remarks = [
    needs.length > 0 && `after ${some(needs, 3)}`,
    accepted.length > 0 && `${which(accepted)}accepted as done`,
    ranAgain.length > 0 && `${which(ranAgain)}ran again since`,
  ];
  return [
    some(tasks, 2),
    endedAt === null ? "" : clock(endedAt),
    remarks.filter(Boolean).join("; "),
  ].map(printable);
}
