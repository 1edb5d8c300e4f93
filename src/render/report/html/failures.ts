import type { History } from "../../../api/history-types.js";
import { escaped } from "../../markup.js";
import { count, number } from "../../text.js";
import { type Example, type FailureGroup, failureGroups, logRemark } from "../failures.js";
import { preformatted, section, tasksLink, wrappable } from "./elements.js";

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
