import type { History } from "../../../api/history-types.js";
import type { JobMethods, Variant } from "../../../api/methods-types.js";
import { escaped } from "../../markup.js";
import { count, printableLines, some } from "../../text.js";
import { describeDifferences, SCRIPT_REMOVED, variantBlocks } from "../variants.js";
import { preformatted, section, wrappable } from "./elements.js";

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
