// The pieces that the page's sections share. A parameter called `html` is not escaped again.
import { escaped } from "../../markup.js";

const MAX_UNBROKEN_NAME = 32;

/** Empty if the section has no content. */
export function section(title: string, helpHtml: string, html: string[]): string[] {
  if (html.length === 0) return [];
  const help = helpHtml && `<p>${helpHtml}</p>`;
  return [`<section id="${title.toLowerCase()}"><h2>${title}</h2>${help}`, ...html, "</section>"];
}

/** A card whose content may scroll. It takes the focus, so that the arrow keys can scroll it. */
export function scrollingCard(label: string, html: string[]): string[] {
  return [`<div class="card" tabindex="0" role="group" aria-label="${label}">`, ...html, "</div>"];
}

/** A name that is too long for a phone's line may wrap after its punctuation. */
export function wrappable(name: string): string {
  if (name.length <= MAX_UNBROKEN_NAME) return escaped(name);
  return escaped(name).replace(/[._]/g, "$&<wbr>");
}

/** Text with its lines and tabs. A browser drops the first newline of a `<pre>`. */
export function preformatted(text: string): string {
  return `<pre>\n${text.replace(/[^\t\n]+/g, escaped)}</pre>`;
}

/** A line of code with a Copy button, which stays hidden unless the page's script runs. */
export function copyable(text: string, label: string): string {
  const button = `<button class="copy" aria-label="Copy ${escaped(label)}" hidden>Copy</button>`;
  return `<span class="copyable"><code>${escaped(text)}</code>${button}</span>`;
}

/** A link that sets the task table's filters. */
export function tasksLink(
  { job = "", state = "", search = "" }: { job?: string; state?: string; search?: string },
  html: string,
): string {
  const filter = escaped(JSON.stringify({ job, state, search }));
  return `<a href="#tasks" data-filter="${filter}">${html}</a>`;
}
