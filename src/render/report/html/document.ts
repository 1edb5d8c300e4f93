// The report as one page that needs no other file, with its header, failures and graph. All but the
// task table is plain HTML, which reads without scripts too.

import { createHash } from "node:crypto";
import type { History } from "../../../api/history.js";
import type { JobStatus } from "../../../types.js";
import { caption } from "../../graph/shape.js";
import { svgGraph } from "../../graph/svg.js";
import { escaped, STATE_INKS } from "../../markup.js";
import { activeCount, STATES, total } from "../../states.js";
import { count, number, printableLines, some } from "../../text.js";
import {
  type Example,
  type FailureCard,
  failureCards,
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

const STILL_RUNNING =
  "The run was still going, and this page does not update. Run flow report again.";
const OPEN_CARDS = 3;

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
  const cards = failureCards(history);
  yield* header(history, cards, context);
  yield "<main>";
  yield* graphSection(history, cards);
  yield* failuresSection(cards);
  yield* timelineSection(history, context.now);
  yield* resourcesSection(history);
  yield* scriptsSection(history);
  yield* tasksSection(history);
  yield "</main>";
  yield* taskData(history, context.now);
  yield `<script>${script}</script>\n</html>`;
}

function header(history: History, cards: FailureCard[], context: ReportContext): string[] {
  const { pipeline, scheduler, counts, jobs, notes } = history.status;
  const state = runState(history);
  const badge = `<span class="badge ${state === "stalled" ? "blocked" : state}">${state}</span>`;
  const where = scheduler === null ? "not submitted yet" : `on ${scheduler}`;
  const present = STATES.filter((one) => counts[one]);
  const shares = present.map((one) => `<i class="${one}" style="flex-grow:${counts[one]}"></i>`);
  const links = present.map((one) => {
    const html = `<span class="dot ${one}"><b>${number(counts[one]!)}</b> ${one}</span>`;
    return one === "failed" ? `<a href="#failures">${html}</a>` : tasksLink({ state: one }, html);
  });
  const snapshot = activeCount(counts) > 0 ? [STILL_RUNNING] : [];
  const facts = runFacts(history, context.now).map(
    ([label, value]) => `<div><dt>${label}</dt><dd>${escaped(value)}</dd></div>`,
  );
  return [
    `<header><h1>${escaped(pipeline)} ${badge}</h1>`,
    `<p>${count(total(counts), "task")} in ${count(jobs.length, "job")}, ${where}</p>`,
    `<div class="shares">${shares.join("")}</div>`,
    `<nav aria-label="Tasks by state">${links.join(" ")}</nav>`,
    ...headlines(cards.filter((card) => card.state === "failed")),
    `<dl>${facts.join("")}</dl>`,
    ...[...snapshot, ...notes].map(
      (note) => `<p class="note">${printableLines(note).map(escaped).join("<br>")}</p>`,
    ),
    ...nextSteps(context),
    "</header>",
  ];
}

/** The first screen says what failed and why, however large the graph below it is. */
function headlines(failed: FailureCard[]): string[] {
  if (failed.length === 0) return [];
  const lines = failed
    .slice(0, OPEN_CARDS)
    .map(
      (card, place) =>
        `<li><a href="#failure-${place}">${wrappable(card.job)}</a>${causeAndMessage(card)}</li>`,
    );
  const more = failed.length - lines.length;
  if (more > 0) lines.push(`<li><a href="#failures">${count(more, "more cause")}</a></li>`);
  return [`<ul id="headlines">${lines.join("")}</ul>`];
}

function causeAndMessage({ cause, count: tasks, message }: FailureCard): string {
  const text = escaped((message[0] ?? "").slice(0, 160));
  return ` <b class="cause">${cause}</b> <small>${count(tasks, "task")}</small> <samp>${text}</samp>`;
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
function graphSection(history: History, cards: FailureCard[]): string[] {
  const { status } = history;
  const first =
    status.jobs.find(({ counts }) => counts.failed) ??
    status.jobs.find(({ counts }) => counts.cancelled);
  const fit = '<label hidden><input type="checkbox" id="fit"> Fit to width</label>';
  return section(
    "Graph",
    `Choose a job to see more of it. The arrow keys move between jobs. ${fit}`,
    [
      ...scrollingCard("Graph of jobs", svgGraph(status)),
      '<div aria-live="polite">',
      ...status.jobs.map((job) => panel(history, job, cards, job === first)),
      "</div>",
    ],
  );
}

function panel(history: History, job: JobStatus, cards: FailureCard[], isOpen: boolean): string {
  const blocked = history.blockedJobs.get(job.job) ?? [];
  const card = cards.findIndex((one) => one.job === job.job);
  const name = escaped(job.job);
  const links = [
    card >= 0 && `<a href="#failure-${card}">${job.counts.failed ? "Failures" : "Logs"}</a>`,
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

function failuresSection(cards: FailureCard[]): string[] {
  const html = cards.map((one, place) => {
    const open = place < OPEN_CARDS ? " open" : "";
    const isOnlyOfCause = !cards.some(
      (other) => other !== one && other.job === one.job && other.cause === one.cause,
    );
    return `<details class="card" id="failure-${place}"${open}>${card(one, isOnlyOfCause)}</details>`;
  });
  return section("Failures", "", html);
}

/** The task table can tell tasks apart by job and cause, and not by what their logs say. */
function card(one: FailureCard, isOnlyOfCause: boolean): string {
  const { job, state, cause, explanation, examples, ranOut } = one;
  const hidden = one.count - examples.length;
  const filter = { job, state, search: state === "failed" ? `"${cause}"` : "" };
  const list = tasksLink(filter, isOnlyOfCause ? "List them all" : `List all with ${cause}`);
  const request = ranOut ? ` <a href="#request-${escaped(job)}">See the better request</a>` : "";
  return [
    `<summary><b>${wrappable(job)}</b>${causeAndMessage(one)}</summary>`,
    explanation ? `<p>${escaped(explanation)}${request}</p>` : "",
    ...examples.map((each, place) => example(each, place === 0)),
    hidden > 0 ? `<p>${number(hidden)} more. ${list}</p>` : "",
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
