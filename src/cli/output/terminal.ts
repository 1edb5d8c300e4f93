// The command's dealings with its terminal. Results go to stdout, as text or JSON, and everything
// else to stderr, all through this file. It handles Ctrl-C too.

import { writeFile } from "node:fs/promises";
import { type Paint, painted, printable, unpainted } from "../../render/text.js";
import { errorCode } from "../../system/errors.js";

const CHUNK = 1 << 16;
const ERASE_LINE = "\r\x1b[K";

let stdoutFailure: Error | undefined;
let progressShown = false;

// A failed write is seen by its callback. Unheard, its event would end a submit half way.
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

/** Whether the stream is a screen that can be redrawn. */
export function isScreen(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

export function hasColour(stream: NodeJS.WriteStream): boolean {
  return isScreen(stream) && !process.env.NO_COLOR;
}

export function paintFor(stream: NodeJS.WriteStream): Paint {
  return hasColour(stream) ? painted : unpainted;
}

/**
 * Writes to stdout, and waits until it is taken. False once nobody reads, as after `| head`. Never
 * throws.
 */
export async function write(data: string | Uint8Array): Promise<boolean> {
  eraseProgress();
  stdoutFailure ??= await new Promise<Error | undefined>((done) => {
    process.stdout.write(data, (error) => done(error ?? undefined));
  });
  return stdoutFailure === undefined;
}

/** Writes text as it is made, so that its size is no limit. */
export async function writeAll(pieces: Iterable<string>, end: string = ""): Promise<boolean> {
  for (const chunk of chunks(pieces, end)) if (!(await write(chunk))) return false;
  return true;
}

/** Small pieces, each followed by `end`, gathered into few writes. */
export function* chunks(pieces: Iterable<string>, end: string): Generator<string> {
  let chunk = "";
  for (const piece of pieces) {
    chunk += piece + end;
    if (chunk.length < CHUNK) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

export function print(lines: Iterable<string>): Promise<boolean> {
  return writeAll(lines, "\n");
}

/** Waits for stdout. Throws if a result was lost, as on a full disk; a closed pipe is no loss. */
export async function flush(): Promise<void> {
  await write("");
  if (stdoutFailure && errorCode(stdoutFailure) !== "EPIPE") {
    throw Object.assign(stdoutFailure, { path: "standard output" });
  }
}

/** Lines for the person, on stderr. */
export function say(lines: string[]): void {
  eraseProgress();
  process.stderr.write(lines.map((line) => `${line}\n`).join(""));
}

export function flushMessages(): Promise<unknown> {
  return new Promise((done) => process.stderr.write("", done));
}

/** A line on a screen that the next output replaces. */
export function showProgress(line: string): void {
  process.stderr.write(ERASE_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
  progressShown = true;
}

function eraseProgress(): void {
  if (progressShown) process.stderr.write(ERASE_LINE);
  progressShown = false;
}

/** JSON leaves these as they are, and a terminal would obey them. */
const CONTROLS = /[\x7f-\x9f]/g;

let printed = false;

/** Prints the command's one document. A later one, such as an error's, is dropped. */
export async function printJson(document: object): Promise<void> {
  if (printed) return;
  printed = true;
  await writeAll(jsonPieces(document));
}

/**
 * A line for each key, and for each item of a list: a million tasks are more than one string can
 * hold.
 */
export function* jsonPieces(document: object): Generator<string> {
  let opening = "{";
  for (const [key, value] of Object.entries(document)) {
    if (value === undefined) continue;
    yield `${opening}\n  ${JSON.stringify(key)}: `;
    opening = ",";
    if (!Array.isArray(value) || value.length === 0) {
      yield jsonLine(value);
      continue;
    }
    for (const [i, item] of value.entries()) yield `${i === 0 ? "[" : ","}\n    ${jsonLine(item)}`;
    yield "\n  ]";
  }
  yield opening === "{" ? "{}\n" : "\n}\n";
}

/** One line of JSON, which holds nothing that a terminal would obey. */
export function jsonLine(value: unknown): string {
  return JSON.stringify(value).replace(
    CONTROLS,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}

export function isStdout(output: string | undefined): output is undefined | "-" {
  return output === undefined || output === "-";
}

/** Writes lines to where `--output` says. */
export async function writeOutput(
  lines: Iterable<string>,
  output: string | undefined,
): Promise<void> {
  if (isStdout(output)) {
    await print(lines);
    return;
  }
  // A failed write, unlike a failed open, does not say which file it was.
  await writeFile(output, chunks(lines, "\n")).catch((error: Error) => {
    throw Object.assign(error, { path: output });
  });
  await print([`Wrote ${printable(output)}`]);
}

// Handles Ctrl-C for the commands that must not stop half way through a change.

/** A shell reports this exit status for a command that SIGINT ended. */
export const INTERRUPTED: number = 130;

const controller = new AbortController();
let listening = false;

/**
 * Returns a signal that Ctrl-C aborts, so that the command can stop at a safe point. A second
 * Ctrl-C exits at once. A command that can safely die at any moment does not call this.
 */
export function onInterrupt(): AbortSignal {
  if (!listening) {
    process.on("SIGINT", () => {
      if (interrupted()) process.exit(INTERRUPTED);
      controller.abort();
    });
  }
  listening = true;
  return controller.signal;
}

export function interrupted(): boolean {
  return controller.signal.aborted;
}
