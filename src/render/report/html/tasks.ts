// The task table. The page holds every task as data, and its script shows a hundred at a time.
import type { History, TaskHistory } from "../../../api/history-types.js";
import { escaped } from "../../markup.js";
import { cause, STATES } from "../../states.js";
import { printable, printableLines } from "../../text.js";
import { COLUMNS, type TaskRow } from "../page/task-row.js";
import { cpuEfficiency, duration, peakMemory, usesLauncher } from "../usage.js";
import { scrollingCard, section } from "./elements.js";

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
    return [id, task.state, null, since(task.queuedAt), null, null, null, "", detail];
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
