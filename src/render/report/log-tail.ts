import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { errorCode } from "../../system/errors.js";
import { printableLines } from "../text.js";

const BYTES = 8192;
const LINES = 20;
const HEADER_END = "\n# ---\n";
/** A carriage return, or the code that moves the cursor to the first column. */
const LINE_RESTART = /\r|\x1b\[[01]?G/;

export interface LogTail {
  /** Printable. A log that cannot be read gives one line that says so. */
  lines: string[];
  /** The task printed more than these lines. */
  isCut: boolean;
}

/** The last lines that a task printed, as a terminal would have shown them. */
export function logTail(path: string | null): LogTail {
  if (path === null) return { lines: [], isCut: false };
  try {
    const { output, isCut } = readOutput(path);
    const lines = printableLines(output.split("\n").map(lastRedraw).join("\n"));
    if (lines.join("") === "") return { lines: [], isCut };
    return { lines: lines.slice(-LINES), isCut: isCut || lines.length > LINES };
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    return { lines: [`(the log could not be read: ${errorCode(error)})`], isCut: false };
  }
}

/** A progress bar draws its line many times, and only the last drawing is wanted. */
function lastRedraw(line: string): string {
  const last = line.split(LINE_RESTART).findLast((part) => printableLines(part)[0] !== "") ?? "";
  if (!last.includes("\b")) return last;
  const kept: string[] = [];
  for (const character of last) {
    if (character === "\b") kept.pop();
    else kept.push(character);
  }
  return kept.join("");
}

/** The end of a log, without the header that the wrapper wrote. */
function readOutput(path: string): { output: string; isCut: boolean } {
  const { text, isWhole } = readEnd(path);
  const header = text.indexOf(HEADER_END);
  // In part of a log, the marker closes the header only if nothing but header comes before it.
  if (header >= 0 && (isWhole || !/\n(?!#)/.test(text.slice(0, header))))
    return { output: text.slice(header + HEADER_END.length), isCut: false };
  if (isWhole) return { output: text, isCut: false };
  return { output: text.replace(/^[^\n]*\n(?=.)/s, ""), isCut: true };
}

function readEnd(path: string): { text: string; isWhole: boolean } {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(BYTES);
    const position = Math.max(0, fstatSync(file).size - BYTES);
    return {
      text: buffer.toString("utf8", 0, readSync(file, buffer, { position })),
      isWhole: position === 0,
    };
  } finally {
    closeSync(file);
  }
}
