// One page that needs no other file. All but the task table is plain HTML, which reads without scripts too.
import { createHash } from "node:crypto";
import type { History } from "../../api/history-types.js";
import type { Status } from "../../types.js";
import { sharedPrefix } from "../graph/shape.js";
import { svgGraph } from "../graph/svg.js";
import { escaped, STATE_INKS } from "../markup.js";
import { cause, STATES, total } from "../states.js";
import { count, number, printable, printableLines } from "../text.js";
import { lastLines } from "./log-tail.js";
import script from "./page/main.js?raw";
import style from "./page.css?raw";
import { clock, timeline } from "./timeline.js";
import { duration, measures, peakMemory, type Usage, usageOf } from "./usage.js";

const MAX_FAILURES = 200;
const OPEN_FAILURES = 3;
const TASK_COLUMNS = [
  "Task",
  "State",
  "Attempt",
  "Queued for",
  "Ran for",
  "Memory",
  "Host",
  "Detail",
];

type Task = History["tasks"][number];

/** `now` is in seconds since the epoch. */
export function* htmlReport(history: History, now: number): Generator<string> {
  const { status, tasks } = history;
  const failed = tasks.filter((task) => task.state === "failed");
  const prefix = sharedPrefix(status.jobs);
  const longest = status.jobs.reduce(
    (most, { job }) => Math.max(most, job.length - prefix.length),
    0,
  );
  const hash = createHash("sha256").update(script).digest("base64");
  const inks = STATES.map((state) => `.${state} { --ink: ${STATE_INKS[state][0]}; }`);
  yield `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${hash}'">
<title>${escaped(status.pipeline)}: flow report</title>
<style>${style}${inks.join("\n")}
.lane { --names: ${Math.min(40, longest) * 1.2}ch; }</style>`;
  yield* heading(status, now);
  const zoom =
    status.jobs.length > 8 ? ' <label><input type="checkbox" id="zoom"> Actual size</label>' : "";
  yield* section("Graph", `Choose a job to list its tasks.${zoom}`, card(svgGraph(status)));
  yield* section(
    "Failures",
    failuresHelp(failed.length),
    failed.slice(0, MAX_FAILURES).map(failure),
  );
  const key =
    '<span class="dot queued">queued</span> <span class="dot running">running</span> <span class="dot failed">an attempt failed</span> A dashed line stands for a pause.';
  yield* section("Timeline", key, card(timeline(history, now, prefix)));
  const help =
    "The most that any of a job's tasks used, against what it asked for. A dash is not measured.";
  yield* section("Resources", help, card(usageTable(usageOf(history), prefix)));
  yield* section("Tasks", "", taskTable(status));
  yield* taskData(history);
  yield `<script>${script}</script>\n</html>`;
}

function section(title: string, help: string, body: string[]): string[] {
  if (body.length === 0) return [];
  return [
    `<section id="${title.toLowerCase()}"><h2>${title}</h2>${help && `<p>${help}</p>`}`,
    ...body,
    "</section>",
  ];
}

function card(body: string[]): string[] {
  return body.length === 0 ? [] : ['<div class="card scroll">', ...body, "</div>"];
}

function heading(
  { pipeline, state, scheduler, workdir, counts, jobs, notes }: Status,
  now: number,
): string[] {
  const present = STATES.filter((one) => counts[one]);
  const where = scheduler === null ? "not submitted yet" : `on ${scheduler}`;
  return [
    `<header><h1>${escaped(pipeline)} <span class="badge ${state}">${state}</span></h1>`,
    `<p>${count(total(counts), "task")} in ${count(jobs.length, "job")}, ${where}, in <code>${escaped(workdir)}</code>. As of ${clock(now)}.</p>`,
    `<div class="shares">${present.map((one) => `<i class="${one}" style="flex-grow:${counts[one]}"></i>`).join("")}</div>`,
    `<nav>${present.map((one) => `<a href="#tasks" class="dot ${one}" data-state="${one}"><b>${number(counts[one]!)}</b> ${one}</a>`).join(" ")}</nav>`,
    ...notes.map((note) => `<p class="note">${printableLines(note).map(escaped).join("<br>")}</p>`),
    "</header>",
  ];
}

function failuresHelp(failures: number): string {
  if (failures <= MAX_FAILURES) return "";
  return `The first ${MAX_FAILURES} of ${number(failures)}. <a href="#tasks" data-state="failed">The task table</a> lists them all.`;
}

function failure(task: Task, place: number): string {
  const lines = lastLines(task.log);
  const facts = [task.attempt > 1 && `attempt ${task.attempt}`, task.attempts.at(-1)?.host]
    .filter(Boolean)
    .join(" on ");
  return [
    `<details class="card"${place < OPEN_FAILURES ? " open" : ""}>`,
    `<summary><code>${escaped(task.id)}</code> <b>${cause(task)}</b> <small>${escaped(facts)}</small></summary>`,
    task.detail && task.detail !== cause(task)
      ? `<p>${printableLines(task.detail).map(escaped).join("<br>")}</p>`
      : "",
    lines.length > 0
      ? `<pre>\n${lines.map(escaped).join("\n")}</pre>`
      : "<p>It printed nothing.</p>",
    task.log === null ? "" : `<p><small>Log: <code>${escaped(task.log)}</code></small></p>`,
    "</details>",
  ].join("");
}

function usageTable(usages: Usage[], prefix: string): string[] {
  const rows = usages.map((usage) => {
    const cells = measures(usage).map(({ used, asked, ranOut, usedText, askedText }) => {
      const share = ranOut
        ? 1
        : used === null || asked === null
          ? undefined
          : Math.min(1, used / asked);
      const fill =
        share === undefined
          ? ""
          : `<i class="${ranOut ? "failed" : "running"}" style="width:${Math.round(share * 100)}%"></i>`;
      const against =
        asked === null ? "" : ` <small>of ${askedText}</small><div class="meter">${fill}</div>`;
      return `<td>${usedText}${against}</td>`;
    });
    const better = usage.better
      ? `<code class="paste">${usage.better}</code>`
      : "<small>no change</small>";
    return `<tr><th>${escaped(usage.job.slice(prefix.length))}</th><td class="figure">${number(usage.tasks)}</td>${cells.join("")}<td>${better}</td></tr>`;
  });
  const head =
    '<th>Job</th><th class="figure">Tasks</th><th>Memory</th><th>CPUs</th><th>Time</th><th>Better request</th>';
  return rows.length === 0
    ? []
    : [`<table><thead><tr>${head}</tr></thead><tbody>`, ...rows, "</tbody></table>"];
}

function taskTable({ jobs, counts }: Status): string[] {
  const options = (values: string[]): string =>
    values.map((value) => `<option>${escaped(value)}</option>`).join("");
  const titles = TASK_COLUMNS.map(
    (title, i) => `<th${i >= 2 && i <= 5 ? ' class="figure"' : ""}><button>${title}</button></th>`,
  );
  return [
    '<div class="filters"><input id="search" type="search" placeholder="Filter by task, host or detail" aria-label="Filter">',
    `<select id="job" aria-label="Job"><option value="">every job</option>${options(jobs.map(({ job }) => job))}</select>`,
    `<select id="state" aria-label="State"><option value="">every state</option>${options(STATES.filter((one) => counts[one]))}</select>`,
    '<output id="shown"></output><button id="previous">Previous</button><button id="next">Next</button></div>',
    `<div class="card"><table><thead><tr>${titles.join("")}</tr></thead><tbody id="rows"></tbody></table></div>`,
    "<noscript><p>The task table needs JavaScript.</p></noscript>",
  ];
}

/** A row for each task, in the order of TASK_COLUMNS. The script puts one page of them on show. */
function* taskData({ tasks }: History): Generator<string> {
  const tenths = (value: number | null | undefined): number | null =>
    value == null ? null : Math.round(value * 10) / 10;
  yield '<script type="application/json" id="data">[';
  for (const [i, task] of tasks.entries()) {
    const last = task.attempts.findLast(({ attempt }) => attempt === task.attempt);
    const what = task.state === "failed" ? cause(task) : null;
    const row = [
      printable(task.id),
      task.state,
      task.attempt || null,
      tenths(last?.startedAt && Math.max(0, last.startedAt - last.queuedAt)),
      tenths(last && duration(last)),
      tenths(last && peakMemory(last)),
      printable(last?.host ?? ""),
      printableLines([...new Set([what, task.detail])].filter(Boolean).join(": ")).join(" "),
    ];
    yield (i > 0 ? "," : "") + JSON.stringify(row).replaceAll("<", "\\u003c");
  }
  yield "]</script>";
}
