// The report for a terminal: the run's facts, its failures, the resources used, and what to type.
import type { History } from "../../api/history.js";
import { describeCounts, STATE_COLOURS } from "../states.js";
import {
  columns,
  count,
  number,
  type Paint,
  printable,
  printableLines,
  shortPath,
  some,
} from "../text.js";
import {
  type Example,
  failureCards,
  logRemark,
  type ReportContext,
  runFacts,
  runState,
} from "./overview.js";
import { betterRequest, showEfficiency, shownMeasures, type Usage, usageOf } from "./usage.js";

export function textReport(history: History, context: ReportContext, paint: Paint): string[] {
  const usages = usageOf(history);
  const sections = [
    heading(history, context.now, paint),
    history.status.notes.flatMap((note) => printableLines(`Note: ${note}`)),
    ...failures(history, paint),
    usageTable(usages, paint),
    adviceLines(usages, paint),
    columns(context.nextSteps.map((step) => step.map(printable))),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .flatMap((lines, i) => (i === 0 ? lines : ["", ...lines]));
}

function heading(history: History, now: number, paint: Paint): string[] {
  const { pipeline, scheduler, state, counts } = history.status;
  const summary =
    scheduler === null
      ? "not submitted yet"
      : `${paint(STATE_COLOURS[state], runState(history))} on ${scheduler}`;
  const facts = runFacts(history, now).map(([label, value]) => [`${label}:`, printable(value)]);
  const title = [summary, describeCounts(counts, paint)].filter(Boolean).join(", ");
  return [`${paint("bold", printable(pipeline))}: ${title}`, ...columns(facts)];
}

function failures(history: History, paint: Paint): string[][] {
  return failureCards(history).map((group) => {
    const { job, cause, state, explanation, examples } = group;
    const after = history.blockedJobs.get(job) ?? [];
    const hidden = group.count - examples.length;
    const body = [
      ...(explanation ? [explanation] : []),
      ...(after.length > 0 ? [`Blocked after this job: ${some(after, 8)}`] : []),
      ...examples.flatMap((example) => exampleLines(example, paint)),
      ...(hidden > 0 ? [`and ${number(hidden)} more`] : []),
    ];
    const title = `${paint("bold", job)}: ${paint(STATE_COLOURS[state], cause)}`;
    return [`${title}, ${count(group.count, "task")}`, ...body.map((line) => `  ${line}`)];
  });
}

function exampleLines(example: Example, paint: Paint): string[] {
  const { task, where, detail, log } = example;
  const title = [task.id, where, task.log && shortPath(task.log)].filter(Boolean).join("  ");
  const remark = logRemark(example);
  const body = [
    ...detail,
    ...(remark ? [paint("dim", remark)] : []),
    ...log.lines.map((line) => `${paint("dim", "|")} ${line}`.trimEnd()),
  ];
  return [printable(title), ...body.map((line) => `  ${line}`)];
}

function usageTable(usages: Usage[], paint: Paint): string[] {
  if (usages.length === 0) return ["No task has ended yet, so there is no usage to show."];
  const rows = usages.map((usage) => [
    usage.job.name,
    number(usage.ended.length),
    ...shownMeasures(usage).flatMap(({ ranOut, usedText, askedText }) => [
      ranOut ? paint("red", usedText) : usedText,
      askedText,
    ]),
    showEfficiency(usage),
  ]);
  const titles = ["JOB", "ENDED", "MEMORY", "ASKED", "TIME", "ASKED", "CPUS", "ASKED", "CPU EFF."];
  return [
    ...columns([titles.map((title) => paint("dim", title)), ...rows], [1, 2, 3, 4, 5, 6, 7, 8]),
    "",
    "Each figure is the largest among the job's tasks; CPU efficiency is of them all.",
    "A dash means that the figure was not measured, or not asked for.",
  ];
}

function adviceLines(usages: Usage[], paint: Paint): string[] {
  const rows = usages.flatMap((usage) => {
    const { line, remarks } = betterRequest(usage);
    // Remarks are YAML comments, so that they do no harm when pasted with the line.
    const comment = remarks.length > 0 ? paint("dim", printable(`# ${remarks.join("; ")}`)) : "";
    const advice = [printable(line ?? ""), comment].filter(Boolean).join("  ");
    return advice ? [[usage.job.name, advice]] : [];
  });
  if (rows.length === 0) return [];
  return [paint("bold", "Better requests:"), ...columns(rows).map((row) => `  ${row}`)];
}
