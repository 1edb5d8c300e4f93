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
