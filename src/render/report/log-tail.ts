import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { errorCode } from "../../system/errors.js";
import { printableLines } from "../text.js";

const BYTES = 8192;
const LINES = 20;
const HEADER_END = "\n# ---\n";

/** The last lines that a task printed, printable. A log that cannot be read gives a line that says so. */
export function lastLines(path: string | null): string[] {
  if (path === null) return [];
  try {
    const { text, whole } = readEnd(path);
    const header = text.indexOf(HEADER_END);
    // In a cut log, the marker closes the header only if nothing but header comes before it.
    const inHeader = header >= 0 && (whole || !/\n(?!#)/.test(text.slice(0, header)));
    const output = inHeader
      ? text.slice(header + HEADER_END.length)
      : whole
        ? text
        : text.replace(/^.*\n(?=.)/, "");
    // Of a line that a progress bar redrew, the last state.
    return output.trim() === ""
      ? []
      : printableLines(output.replace(/(?<=^|\n)[^\n]*\r(?=[^\r\n])/g, "")).slice(-LINES);
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    return [`(the log could not be read: ${errorCode(error)})`];
  }
}

function readEnd(path: string): { text: string; whole: boolean } {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(BYTES);
    const position = Math.max(0, fstatSync(file).size - BYTES);
    return {
      text: buffer.toString("utf8", 0, readSync(file, buffer, { position })),
      whole: position === 0,
    };
  } finally {
    closeSync(file);
  }
}
