// The text of `flow status`.
import { formatDuration, formatMemory } from "../../pipeline/amounts.js";
import { clock, date, MEMORY_MARGIN, roundMemory, showTime } from "../../render/quantities.js";
import {
  activeCount,
  cause,
  describeCounts,
  explainFailure,
  STATE_COLOURS,
  STATES,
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
import type {
  Counts,
  Estimate,
  FailureGroup,
  JobStatus,
  SetAside,
  State,
  Status,
  Target,
  TaskProgress,
  Took,
  Waiting,
} from "../../types.js";
import { commandFor } from "../target.js";

const MAX_GROUPS = 20;
const MAX_LINE = 300;
const BAR_WIDTH = 20;
/** The marks differ, so that a bar reads without colours too. Other states are drawn as "x". */
const BAR_MARKS: Partial<Record<State, string>> = {
  done: "#",
  running: ">",
  queued: ".",
  new: ".",
  outdated: ".",
  unknown: "?",
};

/** A line a job, then the failures, the notes, and what to type next. */
export function statusLines(
  status: Status,
  target: Target,
  paint: Paint,
  hasBars: boolean = false,
): string[] {
  const titles = ["JOB", "STATE", "DONE"].map((title) => paint("dim", title));
  return paragraphs([
    [summary(status, paint), ...(status.estimate ? estimateLines(status.estimate) : [])],
    columns(
      [
        [...titles, ...(hasBars ? [""] : [])],
        ...status.jobs.map((job) => jobRow(job, paint, hasBars)),
      ],
      [2],
    ),
    failureLines(status.failures, paint),
    status.notes.flatMap((note) => noteLines(note, paint)),
    suggestions(nextSteps(status, target)),
  ]);
}

/** A line a task, for `flow status --tasks`. */
export function taskLines(status: Status<TaskProgress>, paint: Paint): string[] {
  const rows = status.tasks.map((task) => [
    printable(task.id),
    paint(STATE_COLOURS[task.state], task.state),
    printable(task.schedulerId ?? ""),
    task.runSeconds === null ? "" : showTime(task.runSeconds),
    task.limitSeconds === null ? "" : formatDuration(task.limitSeconds),
    printable(task.node ?? ""),
    remarkOn(task),
  ]);
  const titles = ["TASK", "STATE", "ID", "TIME", "LIMIT", "NODE", "LOG, OR WHY"].map((title, i) =>
    rows.some((row) => row[i] !== "") ? paint("dim", title) : "",
  );
  return paragraphs([
    [summary(status, paint)],
    rows.length > 0 ? columns([titles, ...rows], [3, 4]) : ["There are no such tasks yet."],
    status.notes.flatMap((note) => noteLines(note, paint)),
  ]);
}

function remarkOn(task: TaskProgress): string {
  const { state, waiting, expectedStartAt, log, detail } = task;
  if (state === "queued") {
    const start =
      expectedStartAt && clock(expectedStartAt).replace(`${date(Date.now() / 1000)} `, "");
    return [waiting && describeWait(waiting), start && `expected to start at ${start}`]
      .filter(Boolean)
      .join("; ");
  }
  const why = state === "failed" ? cause(task) : printableLines(detail ?? "")[0];
  // The log of a task that is blocked is an earlier attempt's.
  return [log && state !== "blocked" && printable(shortPath(log)), why].filter(Boolean).join("  ");
}

/** `Priority: jobs of higher priority are ahead of it` */
function describeWait({ code, meaning }: Waiting): string {
  return printable([code, meaning].filter(Boolean).join(": "));
}

function estimateLines({ seconds, tasks, atOnce, without }: Estimate): string[] {
  const basis = `going by ${count(tasks, "done task")} and ${number(atOnce)} running at once`;
  // An estimate to the second would claim too much.
  const unit = [5, 60, 300, 1800].findLast((one) => one * 3 <= seconds) ?? 5;
  const time = showTime(Math.max(1, Math.round(seconds / unit)) * unit);
  if (without.length === 0) return [`About ${time} left, ${basis}.`];
  return [`At least ${time} left, ${basis}. No time is known yet for ${some(without, 3)}.`];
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

function jobRow(status: JobStatus, paint: Paint, hasBar: boolean): string[] {
  const { job, state, counts, retried, after, took, waiting, outdated } = status;
  const bar = hasBar ? [progressBar(counts, paint)] : [];
  if (status.skipped) return [job, paint("dim", "skipped"), "0/0", ...bar, ""];
  const rest = { ...counts, done: 0 };
  const states = [
    counts[state] === total(counts) ? "" : describeCounts(rest, paint),
    retried > 0 ? `${number(retried)} retried` : "",
    after.length > 0
      ? `tasks not known until ${some(after, 3)} ${after.length > 1 ? "end" : "ends"}`
      : "",
  ];
  const remarks = [
    states.filter(Boolean).join(", "),
    outdated && printable(outdated.id === job ? outdated.why : `${outdated.id}: ${outdated.why}`),
    took && took.longestSeconds >= 1 && (counts.running || counts.done) && describeTook(took),
    // A job that has not begun has room on its line, and more need of an explanation.
    waiting &&
      (counts.running
        ? waiting.code && `pending: ${printable(waiting.code)}`
        : describeWait(waiting)),
  ];
  const done = `${number(counts.done ?? 0)}/${after.length > 0 ? "?" : number(total(counts))}`;
  return [
    job,
    paint(STATE_COLOURS[state], state),
    done,
    ...bar,
    remarks.filter(Boolean).join("; "),
  ];
}

function describeTook({ medianSeconds, longestSeconds }: Took): string {
  const [median, longest] = [showTime(medianSeconds), showTime(longestSeconds)];
  return `a task takes ${median}${longestSeconds > 1.2 * medianSeconds + 1 ? `, up to ${longest}` : ""}`;
}

/** Every state that some task is in gets a mark, so that one failure in a thousand shows. */
function progressBar(counts: Counts, paint: Paint): string {
  const present = STATES.filter((state) => counts[state]);
  if (present.length === 0) return "";
  const spare = BAR_WIDTH - present.length;
  let [tasks, drawn] = [0, 0];
  const parts = present.map((state, nth) => {
    tasks += counts[state]!;
    const width = nth + 1 + Math.round((spare * tasks) / total(counts)) - drawn;
    drawn += width;
    return paint(STATE_COLOURS[state], (BAR_MARKS[state] ?? "x").repeat(width));
  });
  return `[${parts.join("")}]`;
}

/** Each group is shown by its first task. */
function failureLines(groups: FailureGroup[], paint: Paint): string[] {
  if (groups.length === 0) return [];
  const listed = groups.slice(0, MAX_GROUPS);
  const rows = columns(
    listed.map((group) => [
      printable(group.tasks[0]!),
      paint("red", cause(group)),
      group.attempt > 1 ? `attempt ${group.attempt}` : "",
      group.log === null ? "no log" : printable(shortPath(group.log)),
    ]),
  );
  const lines = listed.flatMap((group, i) => [
    `  ${rows[i]}`,
    ...groupDetails(group).map((line) => `    ${line}`),
  ]);
  const unlisted = groups.slice(MAX_GROUPS).reduce((sum, { tasks }) => sum + tasks.length, 0);
  const explanations = listed.flatMap((group) => {
    const explanation = explainFailure(group);
    return explanation ? [`  ${cause(group)}: ${explanation}`] : [];
  });
  return [
    paint("bold", "Failed:"),
    ...lines,
    ...(unlisted > 0
      ? [`  and ${number(unlisted)} more, for other causes (--tasks lists them)`]
      : []),
    ...new Set(explanations),
  ];
}

function groupDetails(group: FailureGroup): string[] {
  const { message, tasks, mixed } = group;
  const lines = message === null || message === cause(group) ? [] : printableLines(message);
  const others = tasks.slice(1);
  const how = mixed ? "more, with various messages" : "more like it";
  return [
    ...lines.map((line) => (line.length > MAX_LINE ? `${line.slice(0, MAX_LINE)}...` : line)),
    ...setAsideLines(latestOfEachKind(group.setAside), 2),
    ...(others.length > 0
      ? [`${number(others.length)} ${how}: ${printable(some(others, 3))}`]
      : []),
  ];
}

/** A task with retries has set aside what each of them wrote. */
export function latestOfEachKind(versions: SetAside[]): SetAside[] {
  return [...groupBy(versions, ({ kind }) => kind === "before").values()].map((own) => own.at(-1)!);
}

/** A line for each version, with up to `most` of its files. */
export function setAsideLines(versions: SetAside[], most: number): string[] {
  return versions.map(({ kind, attempt, files }) => {
    const what = {
      before: `what lay there before attempt ${attempt}`,
      failed: `what attempt ${attempt} wrote`,
      killed: `what attempt ${attempt} wrote`,
      leftover: "a leftover",
    }[kind];
    const locations = files.map(({ location }) => shortPath(location));
    return printable(`Set aside, ${what}: ${some(locations, most)}`);
  });
}

export function noteLines(note: string, paint: Paint): string[] {
  return printableLines(note).map((line, i) =>
    i === 0 ? `${paint("yellow", "Note:")} ${line}` : `      ${line}`,
  );
}

/** What to type next. The report shows the same commands. */
export function nextSteps(
  { counts, scheduler, failures }: Status,
  target: Target,
): [purpose: string, command: string][] {
  const steps: [string, string][] = [];
  if (counts.failed) steps.push(["Read the logs:", commandFor("logs", target, "--failed")]);
  const ranOut = failures.filter(({ reason }) => reason === "memory" || reason === "timeout");
  const byJob = groupBy(ranOut, ({ job }) => job);
  for (const [job, groups] of [...byJob].slice(0, 3)) {
    steps.push(["Try with more:", commandFor("resubmit", target, job, ...doubledLimits(groups))]);
  }
  if (counts.cancelled || failures.some(({ job }) => !byJob.has(job))) {
    const purpose = byJob.size > 0 ? "Then the others:" : "Run them again:";
    steps.push([purpose, commandFor("resubmit", target)]);
  }
  if (counts.outdated) steps.push(["See what changed:", commandFor("submit", target, "--dry-run")]);
  const stranded = counts.blocked && steps.length === 0 && activeCount(counts) === 0;
  if (counts.new || counts.outdated || stranded) {
    steps.push([scheduler === null ? "Run it:" : "Run the rest:", commandFor("submit", target)]);
  }
  return steps;
}

/** The flags that at least double what a job's tasks ran out of. A cluster's default limit is not known. */
function doubledLimits(groups: FailureGroup[]): string[] {
  const flags = new Map<string, string>();
  for (const { reason, asked, peakMemoryMb } of groups) {
    const abovePeak = peakMemoryMb ? roundMemory(MEMORY_MARGIN * peakMemoryMb) : 0;
    const memoryMb = Math.max(2 * (asked.memoryMb ?? 0), abovePeak);
    if (reason === "memory") flags.set("--memory", memoryMb ? formatMemory(memoryMb) : "SIZE");
    else flags.set("--time", asked.seconds ? formatDuration(2 * asked.seconds) : "LIMIT");
  }
  return [...flags].flat();
}

/** Commands to type, each after what it is for. */
export function suggestions(steps: [purpose: string, command: string][]): string[] {
  const widest = Math.max(...steps.map(([purpose]) => purpose.length));
  return steps.map(([purpose, command]) => `${purpose.padEnd(widest)} ${printable(command)}`);
}
