// The report as one page that needs no other file, with its header, failures and graph. All but the
// task table is plain HTML, which reads without scripts too.

import { createHash } from "node:crypto";
import type { History } from "../../../api/history.js";
import type { JobStatus } from "../../../types.js";
import { caption } from "../../graph/shape.js";
import { svgGraph } from "../../graph/svg.js";
import { escaped, STATE_INKS } from "../../markup.js";
import { STATES, total } from "../../states.js";
import { count, number, printableLines, some } from "../../text.js";
import {
  blockedJobs,
  type Example,
  type FailureGroup,
  failureGroups,
  logRemark,
  type ReportContext,
  runFacts,
  runState,
} from "../overview.js";
import script from "../page/main.ts?page";
import {
  copyable,
  preformatted,
  scrollingCard,
  section,
  tasksLink,
  wrappable,
} from "./elements.js";
import style from "./style.css?raw";
import { resourcesSection, scriptsSection, taskData, tasksSection } from "./tables.js";
import { timelineSection } from "./timeline.js";

export function* htmlReport(history: History, context: ReportContext): Generator<string> {
  const hash = createHash("sha256").update(script).digest("base64");
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${hash}'`;
  const stateStyles = STATES.map((state) => {
    const [strong, pale] = STATE_INKS[state];
    return `.${state} { --strong: ${strong}; --pale: ${pale}; }`;
  });
  const styles = [style, ...stateStyles];
  yield `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${escaped(history.status.pipeline)}: flow report</title>
<style>${styles.join("\n")}</style>`;
  yield* header(history, context);
  yield "<main>";
  yield* graphSection(history);
  yield* failuresSection(history);
  yield* timelineSection(history, context.now);
  yield* resourcesSection(history);
  yield* scriptsSection(history);
  yield* tasksSection(history);
  yield "</main>";
  yield* taskData(history, context.now);
  yield `<script>${script}</script>\n</html>`;
}

export function header(history: History, context: ReportContext): string[] {
  const { pipeline, scheduler, counts, jobs, notes } = history.status;
  const state = runState(history);
  const badge = `<span class="badge ${state === "stalled" ? "blocked" : state}">${state}</span>`;
  const where = scheduler === null ? "not submitted yet" : `on ${scheduler}`;
  const present = STATES.filter((one) => counts[one]);
  const shares = present.map((one) => `<i class="${one}" style="flex-grow:${counts[one]}"></i>`);
  const links = present.map((one) =>
    tasksLink(
      { state: one },
      `<span class="dot ${one}"><b>${number(counts[one]!)}</b> ${one}</span>`,
    ),
  );
  const facts = runFacts(history, context.now).map(
    ([label, value]) => `<div><dt>${label}</dt><dd>${escaped(value)}</dd></div>`,
  );
  return [
    `<header><h1>${escaped(pipeline)} ${badge}</h1>`,
    `<p>${count(total(counts), "task")} in ${count(jobs.length, "job")}, ${where}</p>`,
    `<div class="shares">${shares.join("")}</div>`,
    `<nav aria-label="Tasks by state">${links.join(" ")}</nav>`,
    `<dl>${facts.join("")}</dl>`,
    ...notes.map((note) => `<p class="note">${printableLines(note).map(escaped).join("<br>")}</p>`),
    ...nextSteps(context),
    "</header>",
  ];
}

function nextSteps({ nextSteps, folder }: ReportContext): string[] {
  if (nextSteps.length === 0) return [];
  return [
    '<div class="card" id="next-steps">',
    ...nextSteps.map(([purpose, command]) => `<b>${purpose}</b>${copyable(command, command)}`),
    `<small>Type in ${escaped(folder)}</small></div>`,
  ];
}

/** The graph, and under it a panel for each job. The page's script shows the chosen job's. */
export function graphSection(history: History): string[] {
  const { status } = history;
  const blocked = blockedJobs(status.jobs);
  const first =
    status.jobs.find(({ counts }) => counts.failed) ??
    status.jobs.find(({ counts }) => counts.cancelled);
  const fit = '<label hidden><input type="checkbox" id="fit"> Fit to width</label>';
  return section("Graph", `Choose a job to see more of it. ${fit}`, [
    ...scrollingCard("Graph of jobs", svgGraph(status)),
    '<div aria-live="polite">',
    ...status.jobs.map((job) => panel(history, job, blocked.get(job.job) ?? [], job === first)),
    "</div>",
  ]);
}

function panel(history: History, job: JobStatus, blocked: string[], isOpen: boolean): string {
  const name = escaped(job.job);
  const links = [
    job.counts.failed && `<a href="#failures-${name}">Failures</a>`,
    history.methods?.jobs.has(job.job) && `<a href="#script-${name}">Script</a>`,
    total(job.counts) > 0 && tasksLink({ job: job.job }, "Tasks"),
  ];
  return [
    `<p class="panel" data-panel="${name}" data-blocked="${escaped(blocked.join(" "))}"`,
    isOpen ? ">" : " hidden>",
    `<b>${wrappable(job.job)}</b>: ${caption(job, history.status)}. `,
    blocked.length > 0 ? `Blocked after it: ${wrappable(some(blocked, 8))}. ` : "",
    links.filter(Boolean).join(" "),
    "</p>",
  ].join("");
}

const OPEN_GROUPS = 3;

export function failuresSection(history: History): string[] {
  const linked = new Set<string>();
  const cards = failureGroups(history).map((group, place) => {
    // The graph links to the first of a job's groups.
    const id = linked.has(group.job) ? "" : ` id="failures-${escaped(group.job)}"`;
    linked.add(group.job);
    const open = place < OPEN_GROUPS ? " open" : "";
    return `<details class="card"${id}${open}>${card(group)}</details>`;
  });
  return section("Failures", "", cards);
}

function card(group: FailureGroup): string {
  const { job, state, cause, explanation, examples } = group;
  const hidden = group.count - examples.length;
  const filter = { job, state, search: state === "failed" ? `"${cause}"` : "" };
  return [
    `<summary><b>${wrappable(job)}</b> <b class="cause">${cause}</b> `,
    `<small>${count(group.count, "task")}</small></summary>`,
    explanation ? `<p>${escaped(explanation)}</p>` : "",
    ...examples.map((one, place) => example(one, place === 0)),
    hidden > 0 ? `<p>${number(hidden)} more. ${tasksLink(filter, "List them all")}</p>` : "",
  ].join("");
}

function example(one: Example, isOpen: boolean): string {
  const { task, where, detail, log } = one;
  const remark = logRemark(one);
  return [
    `<details${isOpen ? " open" : ""}>`,
    `<summary><code>${escaped(task.id)}</code> <small>${escaped(where)}</small>`,
    `<samp>${escaped((log.lines.at(-1) ?? "").slice(0, 200))}</samp></summary>`,
    detail.length > 0 ? `<p>${detail.map(escaped).join("<br>")}</p>` : "",
    remark ? `<p>${remark}</p>` : "",
    log.lines.length > 0 ? preformatted(log.lines.join("\n")) : "",
    task.log === null ? "" : `<p><small>Log: <code>${escaped(task.log)}</code></small></p>`,
    "</details>",
  ].join("");
}
