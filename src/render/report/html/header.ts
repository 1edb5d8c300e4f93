import type { History } from "../../../api/history-types.js";
import { escaped } from "../../markup.js";
import { STATES, total } from "../../states.js";
import { count, number, printableLines } from "../../text.js";
import { type ReportContext, runFacts, runState } from "../overview.js";
import { copyable, tasksLink } from "./elements.js";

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
