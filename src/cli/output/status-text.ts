// The text of `flow status`.
import type { Reason } from "../../pipeline/model.js";
import {
  activeCount,
  cause,
  describeCounts,
  explainExit,
  STATE_COLOURS,
  total,
} from "../../render/states.js";
import {
  columns,
  count,
  groupBy,
  number,
  type Paint,
  printable,
  printableLines,
  shortPath,
  some,
} from "../../render/text.js";
import type { JobStatus, Status, Target, TaskStatus } from "../../types.js";
import { commandFor } from "../target.js";

const MAX_FAILURES = 100;
const MAX_GROUPS = 20;

/** A plain resubmit would fail in the same way. */
const MORE_RESOURCES: Partial<Record<Reason, string>> = {
  memory: 'raise "memory" and submit, or for this once add --memory SIZE to resubmit',
  timeout: 'raise "time" and submit, or for this once add --time LIMIT to resubmit',
};

/** A line a job, then the failures, the notes, and what to type next. */
export function statusLines(status: Status, target: Target, paint: Paint): string[] {
  const sections = [
    [summary(status, paint)],
    columns(
      [
        ["JOB", "STATE", "DONE"].map((title) => paint("dim", title)),
        ...status.jobs.map((job) => jobRow(job, paint)),
      ],
      [2],
    ),
    // Listing tasks is costly, so the counts are asked first.
    status.counts.failed
      ? failures(
          status.tasks.filter((task) => task.state === "failed"),
          paint,
        )
      : [],
    status.notes.flatMap((note) => noteLines(note, paint)),
    suggestions(nextSteps(status, target)),
  ];
  return paragraphs(sections);
}

/** Sections with an empty line between them. */
export function paragraphs(sections: string[][]): string[] {
  return sections
    .filter((lines) => lines.length > 0)
    .flatMap((lines, i) => (i === 0 ? lines : ["", ...lines]));
}

export function summary({ pipeline, state, scheduler, counts }: Status, paint: Paint): string {
  const name = paint("bold", printable(pipeline));
  if (scheduler === null) return `${name}: not submitted yet, ${count(total(counts), "task")}`;
  const done = `${number(counts.done ?? 0)} of ${count(total(counts), "task")} done`;
  return `${name}: ${paint(STATE_COLOURS[state], state)} on ${scheduler}, ${done}`;
}

function jobRow(status: JobStatus, paint: Paint): string[] {
  const { job, state, counts, retried, after } = status;
  if (status.skipped) return [job, paint("dim", "skipped"), "0/0", ""];
  const rest = { ...counts, done: 0 };
  const remarks = [
    counts[state] === total(counts) ? "" : describeCounts(rest, paint),
    retried > 0 ? `${number(retried)} retried` : "",
    after.length > 0
      ? `tasks not known until ${some(after, 3)} ${after.length > 1 ? "end" : "ends"}`
      : "",
  ];
  const done = `${number(counts.done ?? 0)}/${after.length > 0 ? "?" : number(total(counts))}`;
  return [job, paint(STATE_COLOURS[state], state), done, remarks.filter(Boolean).join(", ")];
}

function failures(tasks: TaskStatus[], paint: Paint): string[] {
  const listed = tasks.slice(0, MAX_FAILURES);
  const rows = columns(
    listed.map((task) => [
      printable(task.id),
      paint("red", cause(task)),
      task.attempt > 1 ? `attempt ${task.attempt}` : "",
      task.log === null ? "no log" : printable(shortPath(task.log)),
    ]),
  );
  const lines = listed.flatMap((task, i) => [
    `  ${rows[i]}`,
    ...detailLines(task).map((line) => `    ${line}`),
  ]);
  const explanations = new Set(
    listed.flatMap((task) => {
      const explanation = explainExit(task) ?? MORE_RESOURCES[task.reason ?? "exit"];
      return explanation ? [`  ${cause(task)}: ${explanation}`] : [];
    }),
  );
  return [
    paint("bold", "Failed:"),
    ...lines,
    ...grouped(tasks.slice(MAX_FAILURES), paint),
    ...explanations,
  ];
}

function detailLines(task: TaskStatus): string[] {
  if (task.detail === null || task.detail === cause(task)) return [];
  return printableLines(task.detail).map((line) =>
    line.length > 300 ? `${line.slice(0, 300)}...` : line,
  );
}

function grouped(tasks: TaskStatus[], paint: Paint): string[] {
  if (tasks.length === 0) return [];
  const groups = [...groupBy(tasks, (task) => `${task.job} ${cause(task)}`).values()];
  groups.sort((a, b) => b.length - a.length);
  const rows = groups.slice(0, MAX_GROUPS).map((group) => {
    const first = group[0]!;
    return [
      number(group.length),
      first.job,
      paint("red", cause(first)),
      `such as ${printable(first.id)}`,
    ];
  });
  const others = groups.slice(MAX_GROUPS).flat().length;
  if (others > 0) rows.push([number(others), "others"]);
  return [
    `  and ${number(tasks.length)} more (--json lists them all):`,
    ...columns(rows, [0]).map((row) => `    ${row}`),
  ];
}

function noteLines(note: string, paint: Paint): string[] {
  return printableLines(note).map((line, i) =>
    i === 0 ? `${paint("yellow", "Note:")} ${line}` : `      ${line}`,
  );
}

/** What to type next. The report shows the same commands. */
export function nextSteps(
  { counts, scheduler }: Status,
  target: Target,
): [purpose: string, command: string][] {
  const steps: [string, string][] = [];
  if (counts.failed) steps.push(["Read the logs:", commandFor("logs", target, "--failed")]);
  if (counts.failed || counts.cancelled)
    steps.push(["Run them again:", commandFor("resubmit", target)]);
  if (counts.outdated) steps.push(["See what changed:", commandFor("submit", target, "--dry-run")]);
  const stranded = counts.blocked && steps.length === 0 && activeCount(counts) === 0;
  if (counts.new || counts.outdated || stranded) {
    steps.push([scheduler === null ? "Run it:" : "Run the rest:", commandFor("submit", target)]);
  }
  return steps;
}

/** Commands to type, each after what it is for. */
export function suggestions(steps: [purpose: string, command: string][]): string[] {
  const widest = Math.max(...steps.map(([purpose]) => purpose.length));
  return steps.map(([purpose, command]) => `${purpose.padEnd(widest)} ${printable(command)}`);
}
