// The page's timeline.
import type { AttemptRecord, History, TaskHistory } from "../../../api/history.js";
import { caption, sharedPrefix } from "../../graph/shape.js";
import { escaped } from "../../markup.js";
import { clock, date, showTime, timeZone } from "../../quantities.js";
import { groupBy, number } from "../../text.js";
import { scrollingCard, section, wrappable } from "./elements.js";

/**
 * Running tasks are drawn up from the baseline and queued ones down, so neither hides the other.
 */
const BASELINE = 17;
const HEIGHT = 28;
/** The least width in pixels at which style.css shows each set of labels. */
const AXIS_WIDTHS = { narrow: 260, wide: 640 };

export function timelineSection(history: History, now: number): string[] {
  const timeline = timelineOf(history, now);
  if (!timeline) return [];
  const { status } = history;
  const prefix = sharedPrefix(status.jobs);
  const lanes = timeline.lanes.map((lane, i) => {
    const [running, queued] = [Math.max(...lane.running), Math.max(...lane.queued)];
    const name = `<b>${wrappable(lane.job.slice(prefix.length))}</b>`;
    if (running + queued === 0)
      return `<div class="lane">${name}<small>${caption(status.jobs[i]!, status)}</small></div>`;
    const label = `${escaped(lane.job)}: at most ${running} running and ${queued} queued`;
    const peaks = `<small class="peaks">${number(running)} / ${number(queued)}</small>`;
    return `<div class="lane">${name}${chart(lane, timeline.pauses, label)}${peaks}</div>`;
  });
  const start = timeline.scale.stretches[0]![0];
  const key = [
    '<span class="dot running">running</span>',
    '<span class="dot queued">queued</span>',
    '<span class="dot failed">an attempt failed</span>',
    `From ${date(start)}, in ${timeZone(start)}.`,
    timeline.pauses.length > 0 ? "A dashed line stands for a pause." : "",
  ];
  return section(
    "Timeline",
    key.join(" "),
    scrollingCard("Timeline", [axis(timeline.scale), ...lanes]),
  );
}

function axis(scale: Scale): string {
  const labels = Object.entries(AXIS_WIDTHS).flatMap(([width, pixels]) =>
    axisLabels(scale, pixels).map(({ x, text }) => {
      const left = ((100 * x) / COLUMNS).toFixed(1);
      return `<small class="${width}" style="left:${left}%">${text}</small>`;
    }),
  );
  const peaks = '<small class="peaks">most running / queued</small>';
  return `<div class="lane axis"><b></b><div>${labels.join("")}</div>${peaks}</div>`;
}

function chart({ queued, running, failures }: Lane, pauses: number[], label: string): string {
  const paths = {
    pause: pauses.map((x) => `M${x} 0v${HEIGHT}`).join(""),
    queued: area(queued, HEIGHT - BASELINE - 2),
    running: area(running, 4 - BASELINE),
    failed: failures.map((x) => `M${Math.min(x, COLUMNS - 2)} 0v8`).join(""),
  };
  const drawn = Object.entries(paths).map(([kind, d]) => d && `<path class="${kind}" d="${d}"/>`);
  const shape = `viewBox="0 0 ${COLUMNS} ${HEIGHT}" preserveAspectRatio="none"`;
  return `<svg ${shape} role="img" aria-label="${label}">${drawn.join("")}</svg>`;
}

/** The path of a step chart whose largest count lies `reach` below the baseline. */
function area(counts: Uint32Array, reach: number): string {
  const most = Math.max(...counts);
  if (most === 0) return "";
  let path = `M0 ${BASELINE}`;
  let previous = 0;
  for (const [x, tasks] of counts.entries()) {
    // One task among thousands must still show.
    const size = tasks === 0 ? 0 : Math.max(2, Math.round((tasks / most) * Math.abs(reach)));
    if (size !== previous) path += `H${x}V${BASELINE + Math.sign(reach) * size}`;
    previous = size;
  }
  return `${path}H${COLUMNS}V${BASELINE}z`;
}

// For each job, how many of its tasks were queued and running over time. Time is divided into a
// fixed number of columns, so the result does not grow with the number of tasks.

export const COLUMNS = 1000;
/** A pause in which nothing was queued or running is cut out, and takes this many columns. */
const PAUSE_COLUMNS = 14;
const MAX_PAUSES = 8;
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];
/** No character of an axis label is wider than this. */
const CHARACTER_PIXELS = 8;

type Span = [from: number, to: number];

export interface Scale {
  /** The stretches of time that are drawn, with a pause between each two. */
  stretches: Span[];
  /** The column of a time, with its fraction. */
  x(time: number): number;
}

export interface Lane {
  job: string;
  /** The most tasks in that state at once, in each column. */
  queued: Uint32Array;
  running: Uint32Array;
  /** The columns in which an attempt failed. */
  failures: number[];
}

export interface Timeline {
  scale: Scale;
  /** The column in the middle of each pause. */
  pauses: number[];
  /** One for every job, whether or not its tasks have started. */
  lanes: Lane[];
}

/** Undefined if no task has been queued. */
export function timelineOf({ tasks, status }: History, now: number): Timeline | undefined {
  const tasksByJob = groupBy(tasks, (task) => task.job);
  const failed = tasks.filter(({ state }) => state === "failed" || state === "cancelled");
  const ends = new Map(failed.map(({ id, attempts }) => [id, attempts.at(-1)?.endedAt]));
  // A task that was blocked had waited until the end of the task that blocked it.
  const waitedUntil = ({ state, blockedBy }: TaskHistory): number | null | undefined =>
    state === "queued" ? now : blockedBy && ends.get(blockedBy.id);
  const jobs = status.jobs.map(({ job }) => ({
    job,
    ...spansOf(tasksByJob.get(job) ?? [], now, waitedUntil),
  }));
  const busy = jobs.flatMap(({ queued, running }) => queued.concat(running));
  if (busy.length === 0) return undefined;
  const scale = scaleOf(busy);
  return {
    scale,
    pauses: scale.stretches.slice(1).map(([from]) => Math.round(scale.x(from) - PAUSE_COLUMNS / 2)),
    lanes: jobs.map(({ job, queued, running, failedAt }) => ({
      job,
      queued: mostAtOnce(queued, scale),
      running: mostAtOnce(running, scale),
      failures: [...new Set(failedAt.map((time) => columnOf(time, scale)))],
    })),
  };
}

function spansOf(
  tasks: TaskHistory[],
  now: number,
  waitedUntil: (task: TaskHistory) => number | null | undefined,
): { queued: Span[]; running: Span[]; failedAt: number[] } {
  const queued: Span[] = [];
  const running: Span[] = [];
  const failedAt: number[] = [];
  for (const task of tasks) {
    const until = waitedUntil(task);
    if (task.queuedAt !== null && until) queued.push(spanFrom(task.queuedAt, until));
    for (const attempt of task.attempts) {
      if (attempt.startedAt === null) continue;
      // The node's clock may be behind the submitter's.
      if (attempt.queuedAt < attempt.startedAt) queued.push([attempt.queuedAt, attempt.startedAt]);
      const span = spanFrom(attempt.startedAt, endOf(attempt, now));
      running.push(span);
      if (attempt.state === "failed") failedAt.push(span[1]);
    }
  }
  return { queued, running, failedAt };
}

function endOf({ startedAt, endedAt, state }: AttemptRecord, now: number): number {
  return endedAt ?? (state === "running" ? now : startedAt!);
}

/** A span is never empty, so that an instant attempt is counted. */
function spanFrom(start: number, end: number): Span {
  return [start, Math.max(end, start + 0.001)];
}

function lengthOf([from, to]: Span): number {
  return to - from;
}

function scaleOf(busy: Span[]): Scale {
  busy.sort((a, b) => a[0] - b[0]);
  const start = busy[0]![0];
  let end = start;
  const gaps: Span[] = [];
  for (const [from, to] of busy) {
    if (from > end) gaps.push([end, from]);
    end = Math.max(end, to);
  }
  const busySeconds = gaps.reduce((rest, gap) => rest - lengthOf(gap), end - start);
  const pauses = gaps
    .filter((gap) => lengthOf(gap) > Math.max(60, busySeconds / 5))
    .sort((a, b) => lengthOf(b) - lengthOf(a))
    .slice(0, MAX_PAUSES)
    .sort((a, b) => a[0] - b[0]);
  const stretches = [...pauses, undefined].map(
    (pause, i): Span => [pauses[i - 1]?.[1] ?? start, pause?.[0] ?? end],
  );
  const drawnSeconds = stretches.reduce((sum, stretch) => sum + lengthOf(stretch), 0);
  const perSecond = (COLUMNS - pauses.length * PAUSE_COLUMNS) / drawnSeconds;
  const x = (time: number): number => {
    let column = (time - start) * perSecond;
    for (const pause of pauses)
      if (time >= pause[1]) column += PAUSE_COLUMNS - lengthOf(pause) * perSecond;
    return column;
  };
  return { stretches, x };
}

function columnOf(time: number, scale: Scale): number {
  return Math.max(0, Math.min(COLUMNS - 1, Math.floor(scale.x(time))));
}

/** The most spans open at once, in each column. */
function mostAtOnce(spans: Span[], scale: Scale): Uint32Array {
  const starts = Float64Array.from(spans, ([from]) => from).sort();
  const ends = Float64Array.from(spans, ([, to]) => to).sort();
  const counts = new Uint32Array(COLUMNS);
  let previous = 0;
  for (let started = 0, ended = 0; ended < ends.length; ) {
    const open = started - ended;
    const isStart = started < starts.length && starts[started]! < ends[ended]!;
    const column = columnOf(isStart ? starts[started++]! : ends[ended++]!, scale);
    for (let x = previous; x <= column; x++) counts[x] = Math.max(counts[x]!, open);
    previous = column;
  }
  return counts;
}

/**
 * Labels that do not overlap on an axis of at least `pixels`. Each stretch is labelled with its
 * start, and then with the time since. A start has its date only if that is not the first day.
 */
export function axisLabels({ stretches, x }: Scale, pixels: number): { x: number; text: string }[] {
  const drawnSeconds = stretches.reduce((sum, stretch) => sum + lengthOf(stretch), 0);
  const wanted = drawnSeconds / (pixels / 70);
  const step = TICK_SECONDS.find((tick) => tick >= wanted) ?? 86400 * Math.ceil(wanted / 86400);
  const firstDay = `${date(stretches[0]![0])} `;
  const labels: { x: number; right: number; text: string }[] = [];
  function place(time: number, text: string, limit: number): boolean {
    const left = x(time);
    const right = left + ((text.length + 1) * CHARACTER_PIXELS * COLUMNS) / pixels;
    const fits = right <= limit && labels.every((other) => right <= other.x || left >= other.right);
    if (fits) labels.push({ x: left, right, text });
    return fits;
  }

  // Where two starts would overlap, the longer stretch gets its label. A start may reach over the
  // next stretch, but the labels after it may not.
  const longestFirst = stretches.toSorted((a, b) => lengthOf(b) - lengthOf(a));
  const labelled = longestFirst.filter(([from]) =>
    place(from, clock(from).replace(firstDay, ""), COLUMNS),
  );
  for (const stretch of labelled) {
    const [from, to] = stretch;
    const next = stretches[stretches.indexOf(stretch) + 1];
    for (let since = step; from + since <= to; since += step) {
      place(from + since, `+${showTime(since)}`, next ? x(next[0]) : COLUMNS);
    }
  }
  return labels.sort((a, b) => a.x - b.x);
}
