// For each job, how many of its tasks were queued and running over time. Its size follows the page's width, not the tasks.
import type { AttemptRecord, History } from "../../api/history-types.js";
import { escaped } from "../markup.js";
import { count, groupBy, number } from "../text.js";
import { showTime } from "./usage.js";

const WIDTH = 1000;
const HEIGHT = 24;
/** A pause in which nothing was queued or running is cut out, and drawn this wide. */
const BREAK = 14;
const MAX_BREAKS = 8;
const TICKS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

type Span = [from: number, to: number];

interface Scale {
  /** The stretches that are drawn. */
  spans: Span[];
  x(time: number): number;
}

/** HTML. Empty if nothing has started. `prefix` is left off the jobs' names. */
export function timeline({ tasks }: History, now: number, prefix: string): string[] {
  const jobs = [...groupBy(tasks, (task) => task.job)]
    .map(([job, own]) => ({
      job,
      attempts: own.flatMap((task) => task.attempts).filter((a) => a.startedAt !== null),
    }))
    .filter(({ attempts }) => attempts.length > 0);
  if (jobs.length === 0) return [];
  const scale = scaleOf(
    jobs.flatMap(({ attempts }) => attempts.map((a): Span => [waiting(a)[0], running(a, now)[1]])),
  );
  const breaks = scale.spans
    .slice(1)
    .map(([from]) => `M${Math.round(scale.x(from) - BREAK / 2)} 0v${HEIGHT}`);

  const rows = jobs.map(({ job, attempts }) => {
    const active = levels(
      attempts.map((a) => running(a, now)),
      scale,
    );
    const queued = levels(
      attempts.map(waiting).filter(([from, to]) => to > from),
      scale,
    );
    const failures = new Set(
      attempts.filter((a) => a.state === "failed").map((a) => column(running(a, now)[1], scale)),
    );
    const peak = Math.max(...active);
    const paths = {
      pause: breaks.join(""),
      queued: outline(queued, HEIGHT),
      running: outline(active, HEIGHT * 0.75),
      failed: [...failures].map((x) => `M${Math.min(x, WIDTH - 3)} 0h3v6h-3z`).join(""),
    };
    const drawn = Object.entries(paths).map(([kind, d]) =>
      d ? `<path class="${kind}" d="${d}"/>` : "",
    );
    const title = `${escaped(job)}: ${count(attempts.length, "attempt")}, at most ${number(peak)} at once`;
    return `<div class="lane" title="${title}"><span><bdi>${escaped(job.slice(prefix.length))}</bdi></span><svg viewBox="0 0 ${WIDTH} ${HEIGHT}" preserveAspectRatio="none">${drawn.join("")}</svg><small>${number(peak)}</small></div>`;
  });
  return [
    `<div class="lane axis"><span></span><div>${axis(scale)}</div><small>at once</small></div>`,
    ...rows,
  ];
}

/** `2026-01-31 14:05`, in the zone of the machine that makes the report. */
export function clock(seconds: number): string {
  const date = new Date(seconds * 1000);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, 16)
    .replace("T", " ");
}

/** The node's clock may be behind the submitter's. */
function waiting({ queuedAt, startedAt }: AttemptRecord): Span {
  return [Math.min(queuedAt, startedAt!), startedAt!];
}

/** Never empty, so that an instant attempt is counted. */
function running({ startedAt, endedAt, state }: AttemptRecord, now: number): Span {
  return [startedAt!, Math.max(endedAt ?? (state === "running" ? now : 0), startedAt! + 0.001)];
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
  const length = ([from, to]: Span): number => to - from;
  const active = gaps.reduce((rest, gap) => rest - length(gap), end - start);
  const cuts = gaps
    .filter((gap) => length(gap) > Math.max(60, active / 5))
    .sort((a, b) => length(b) - length(a))
    .slice(0, MAX_BREAKS)
    .sort((a, b) => a[0] - b[0]);
  const spans = [...cuts, undefined].map(
    (cut, i): Span => [cuts[i - 1]?.[1] ?? start, cut?.[0] ?? end],
  );
  const perSecond =
    (WIDTH - cuts.length * BREAK) / spans.reduce((sum, span) => sum + length(span), 0);
  const x = (time: number): number =>
    cuts.reduce(
      (at, cut) => (time >= cut[1] ? at + BREAK - length(cut) * perSecond : at),
      (time - start) * perSecond,
    );
  return { spans, x };
}

function column(time: number, scale: Scale): number {
  return Math.max(0, Math.min(WIDTH - 1, Math.floor(scale.x(time))));
}

/** The most spans open at once, in each column. */
function levels(spans: Span[], scale: Scale): Uint32Array {
  const starts = Float64Array.from(spans, ([from]) => from).sort();
  const ends = Float64Array.from(spans, ([, to]) => to).sort();
  const result = new Uint32Array(WIDTH);
  let last = 0;
  for (let started = 0, ended = 0; ended < ends.length; ) {
    const open = started - ended;
    const time =
      started < starts.length && starts[started]! < ends[ended]!
        ? starts[started++]!
        : ends[ended++]!;
    const at = column(time, scale);
    for (let x = last; x <= at; x++) result[x] = Math.max(result[x]!, open);
    last = at;
  }
  return result;
}

/** A skyline whose highest point is `tallest`. */
function outline(counts: Uint32Array, tallest: number): string {
  const top = Math.max(...counts);
  let path = `M0 ${HEIGHT}`;
  let last = 0;
  for (const [x, level] of counts.entries()) {
    // One task among thousands must still show.
    const height = level === 0 ? 0 : Math.max(2, Math.round((level / top) * tallest));
    if (height !== last) path += `H${x}V${HEIGHT - height}`;
    last = height;
  }
  return `${path}H${WIDTH}V${HEIGHT}z`;
}

/** Each stretch is labelled with its start, then with the time since. */
function axis({ spans, x }: Scale): string {
  const drawn = spans.reduce((sum, [from, to]) => sum + to - from, 0);
  const step = TICKS.find((tick) => tick >= drawn / 8) ?? 86400 * Math.ceil(drawn / 8 / 86400);
  const labels: string[] = [];
  let free = 0;
  for (const [i, [from, to]] of spans.entries()) {
    const limit = i + 1 < spans.length ? x(spans[i + 1]![0]) : WIDTH;
    for (let since = 0; from + since <= to; since += step) {
      const text = since === 0 ? clock(from) : `+${showTime(since)}`;
      const at = x(from + since);
      const right = at + 11 * text.length + 8;
      if (at < free || right > (since === 0 ? WIDTH + 100 : limit)) continue;
      labels.push(`<small style="left:${((100 * at) / WIDTH).toFixed(1)}%">${text}</small>`);
      free = right;
    }
  }
  return labels.join("");
}
