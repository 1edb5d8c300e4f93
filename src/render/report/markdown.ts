// Markdown in which users' text stays text. It goes in code spans and code blocks, where no
// renderer makes links, emphasis, mentions or HTML of it, and where it reads well unrendered too.
import { printable } from "../text.js";

/** Backticks that no run of backticks in the text can close. */
function fenceFor(text: string, least: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return "`".repeat(Math.max(least, longest + 1));
}

/** One line of users' text. */
export function code(text: string): string {
  if (text === "") return "";
  const line = printable(text);
  const fence = fenceFor(line, 1);
  // Renderers drop one space from each end, unless the span has nothing but spaces.
  const padding = /^[` ]|[` ]$/.test(line) && /[^ ]/.test(line) ? " " : "";
  return fence + padding + line + padding + fence;
}

/** Users' text in a table's cell, where a bar would end the cell even inside a code span. */
export function cell(text: string): string {
  // Renderers disagree on a backslash before an escaped bar, so that text gets no code span.
  if (text.includes("\\|")) return printable(text).replace(/[!-/:-@[-`{-~]/g, "\\$&");
  return code(text).replaceAll("|", "\\|");
}

export function codeBlock(text: string, language: string): string {
  const fence = fenceFor(text, 3);
  return `${fence}${language}\n${text.replace(/[^\t\n]+/g, printable)}\n${fence}`;
}

/** Titles and cells are Markdown already. */
export function table(titles: string[], rows: string[][]): string {
  const lines = [titles, titles.map(() => "---"), ...rows];
  return lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
