// The page's sections that list jobs and tasks: Resources, Scripts and Tasks.
import type { History, TaskHistory } from "../../../api/history.js";
import type { JobMethods, Variant } from "../../../api/methods.js";
import { sharedPrefix } from "../../graph/shape.js";
import { escaped } from "../../markup.js";
import { cause, STATES } from "../../states.js";
import { count, number, printable, printableLines, some } from "../../text.js";
import { describeDifferences, SCRIPT_REMOVED, variantBlocks } from "../methods.js";
import { COLUMNS, type TaskRow } from "../page/task-row.js";
import {
  betterRequest,
  cpuEfficiency,
  duration,
  peakMemory,
  type ShownMeasure,
  showEfficiency,
  shownMeasures,
  type Usage,
  usageOf,
  usesLauncher,
} from "../usage.js";
import { copyable, preformatted, scrollingCard, section, wrappable } from "./elements.js";

const HELP =
  "The most that any of a job's tasks used, against what it asked for. A dash is not measured. " +
  "A better request replaces the job's own line.";
const TITLES = ["Job", "Ended", "Memory", "Time", "CPUs", "CPU efficiency", "Better request"];

export function resourcesSection(history: History): string[] {
  const prefix = sharedPrefix(history.status.jobs);
  const rows = usageOf(history).map((usage) => row(usage, prefix));
  if (rows.length === 0) return [];
  const titles = TITLES.map((title) => `<th>${title}</th>`).join("");
  const table = [`<table><thead><tr>${titles}</tr></thead><tbody>`, ...rows, "</tbody></table>"];
  return section("Resources", HELP, scrollingCard("Resources by job", table));
}

/** On a narrow screen the table has no heading, and each cell shows its `data-label`. */
function row(usage: Usage, prefix: string): string {
  return [
    `<tr id="request-${escaped(usage.job.name)}"><th scope="row">${wrappable(usage.job.name.slice(prefix.length))}</th>`,
    `<td data-label="Ended">${number(usage.ended.length)}</td>`,
    ...shownMeasures(usage).map(measureCell),
    `<td data-label="CPU efficiency">${showEfficiency(usage)}</td>`,
    `<td data-label="Better request" class="long">${advice(usage)}</td></tr>`,
  ].join("");
}

function measureCell({ label, used, asked, ranOut, usedText, askedText }: ShownMeasure): string {
  if (asked === null) return `<td data-label="${label}">${escaped(usedText)}</td>`;
  const percent = ranOut ? 100 : Math.min(100, Math.round((100 * (used ?? 0)) / asked));
  const fill = `<i class="${ranOut ? "failed" : "running"}" style="width:${percent}%"></i>`;
  const meter = `<div class="meter">${ranOut || used !== null ? fill : ""}</div>`;
  const amounts = `${escaped(usedText)} <small>of ${askedText}</small>`;
  return `<td data-label="${label}">${amounts}${meter}</td>`;
}

function advice(usage: Usage): string {
  const { line, remarks } = betterRequest(usage);
  if (!line && remarks.length === 0) return "<small>no change</small>";
  const request = line ? copyable(line, `the request for ${usage.job.name}`) : "";
  return `${request}<small>${escaped(remarks.join("; "))}</small>`;
}

export function scriptsSection({ status, methods }: History): string[] {
  const cards = status.jobs.flatMap(({ job }) => {
    const ran = methods?.jobs.get(job);
    return ran ? [card(job, ran)] : [];
  });
  return section("Scripts", "What the tasks ran, even if the file has been edited since.", cards);
}

function card(job: string, { variants, accepted }: JobMethods): string {
  const isMixed = variants.length > 1;
  const latest = variants.at(-1);
  const [versions] = latest?.versions.keys() ?? [];
  const [preview] = printableLines((versions ?? latest?.script?.run ?? "").trimStart());
  return [
    `<details class="card" id="script-${escaped(job)}"><summary><b>${wrappable(job)}</b> `,
    isMixed ? `<b class="cause">${describeDifferences(variants, escaped)}</b>` : "",
    `<samp>${escaped(preview!.slice(0, 100))}</samp></summary>`,
    ...variants.map((variant) => (isMixed ? tasksLine(variant) : "") + blocks(variant)),
    accepted.length > 0 ? `<p>Accepted as done: ${escaped(some(accepted, 5))}</p>` : "",
    "</details>",
  ].join("");
}

function tasksLine({ tasks }: Variant): string {
  return `<h3>${count(tasks.length, "task")}: ${escaped(some(tasks, 5))}</h3>`;
}

function blocks(variant: Variant): string {
  const shown = variantBlocks(variant).map(
    ({ title, text }) => `<small>${title}</small>${preformatted(text)}`,
  );
  return (variant.script ? "" : `<p>${SCRIPT_REMOVED}</p>`) + shown.join("");
}

// The task table. The page holds every task as data, and its script shows a hundred at a time.

export function tasksSection({ status }: History): string[] {
  const jobs = status.jobs.map(({ job }) => job);
  const states = STATES.filter((state) => status.counts[state]);
  const titles = COLUMNS.map(
    ({ title, show }) => `<th${show ? ' class="figure"' : ""}><button>${title}</button></th>`,
  );
  return section("Tasks", "", [
    '<div class="filters">',
    '<input id="search" type="search" autocomplete="off" aria-label="Filter"',
    '  placeholder="Filter by task, host or detail">',
    select("job", jobs),
    select("state", states),
    '<output id="shown"></output>',
    '<button id="previous">Previous</button><button id="next">Next</button></div>',
    ...scrollingCard("Tasks", [
      `<table><thead><tr>${titles.join("")}</tr></thead><tbody id="rows"></tbody></table>`,
    ]),
    "<noscript><p>The task table needs JavaScript.</p></noscript>",
  ]);
}

function select(name: string, values: string[]): string {
  const options = values.map((value) => `<option>${escaped(value)}</option>`).join("");
  const attributes = `id="${name}" autocomplete="off" aria-label="${name}"`;
  return `<select ${attributes}><option value="">every ${name}</option>${options}</select>`;
}

export function* taskData({ tasks, jobs }: History, now: number): Generator<string> {
  const unmeasured = new Set(jobs.filter(usesLauncher).map(({ name }) => name));
  yield '<script type="application/json" id="data">[';
  for (const [i, task] of tasks.entries()) {
    const row = rowOf(task, now, !unmeasured.has(task.job));
    yield (i > 0 ? "," : "") + JSON.stringify(row).replaceAll("<", "\\u003c");
  }
  yield "]</script>";
}

function rowOf(task: TaskHistory, now: number, hasCpuTime: boolean): TaskRow {
  const [id, detail] = [printable(task.id), detailOf(task)];
  const since = (time: number | null): number | null => time && tenths(Math.max(0, now - time));
  const latest = task.attempts.findLast(({ attempt }) => attempt === task.attempt);
  if (!latest || task.state === "queued")
    return [
      id,
      task.state,
      null,
      task.state === "queued" ? since(task.queuedAt) : null,
      null,
      null,
      null,
      "",
      detail,
    ];
  const { attempt, queuedAt, startedAt, state, host } = latest;
  const efficiency = hasCpuTime ? cpuEfficiency([latest]) : null;
  return [
    id,
    task.state,
    attempt,
    tenths(startedAt && Math.max(0, startedAt - queuedAt)),
    state === "running" ? since(startedAt) : tenths(duration(latest)),
    tenths(peakMemory(latest)),
    efficiency && Math.round(efficiency * 100),
    printable(host ?? ""),
    detail,
  ];
}

function detailOf(task: TaskHistory): string {
  const { state, blockedBy, detail } = task;
  if (blockedBy)
    return printable(
      `${blockedBy.id} ${blockedBy.state === "failed" ? "" : "is "}${blockedBy.state}`,
    );
  const parts = new Set([state === "failed" ? cause(task) : null, detail]);
  return printableLines([...parts].filter(Boolean).join(": ")).join(" ");
}

function tenths(value: number | null): number | null {
  return value === null ? null : Math.round(value * 10) / 10;
}
