import type { History } from "../../../api/history-types.js";
import type { JobStatus } from "../../../types.js";
import { caption } from "../../graph/shape.js";
import { svgGraph } from "../../graph/svg.js";
import { escaped } from "../../markup.js";
import { total } from "../../states.js";
import { some } from "../../text.js";
import { blockedJobs } from "../failures.js";
import { scrollingCard, section, tasksLink, wrappable } from "./elements.js";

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
