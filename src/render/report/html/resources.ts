import type { History } from "../../../api/history-types.js";
import { sharedPrefix } from "../../graph/shape.js";
import { escaped } from "../../markup.js";
import { number } from "../../text.js";
import { betterRequest } from "../better-request.js";
import { type ShownMeasure, showEfficiency, shownMeasures, type Usage, usageOf } from "../usage.js";
import { copyable, scrollingCard, section, wrappable } from "./elements.js";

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
    `<tr><th scope="row">${wrappable(usage.job.name.slice(prefix.length))}</th>`,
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
