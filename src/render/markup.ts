// HTML, XML and Markdown in which users' text stays text.
import type { State } from "../types.js";
import { printable } from "./text.js";

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** A strong colour for lines and bars, and a pale one that black text can be read on. */
export const STATE_INKS: Record<State, [strong: string, pale: string]> = {
  done: ["#2da44e", "#dff7e5"],
  running: ["#0b84d8", "#d9efff"],
  queued: ["#8e9fd0", "#eceffa"],
  failed: ["#d1242f", "#ffe5e3"],
  blocked: ["#d08a00", "#fff3cd"],
  cancelled: ["#9a5bd6", "#f3e8ff"],
  unknown: ["#c2489a", "#ffe9f6"],
  outdated: ["#a07850", "#f5ebdf"],
  new: ["#8c959f", "#f6f8fa"],
};

/** One line as text in HTML, SVG or XML, which allows no control characters even as entities. */
export function escaped(text: string): string {
  return printable(text).replace(
    /[&<>"\ufffe\uffff]/g,
    (character) => ENTITIES[character] ?? "\ufffd",
  );
}

/** `a="1" b="2"`, with each value escaped. */
export function attributes(values: Record<string, string | number>): string {
  const pairs = Object.entries(values).map(([name, value]) => `${name}="${escaped(`${value}`)}"`);
  return pairs.join(" ");
}

// Markdown in which users' text stays text. It goes in code spans and code blocks, where no
// renderer makes links, emphasis, mentions or HTML of it, and where it reads well unrendered too.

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
