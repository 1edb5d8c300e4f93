// Results go to stdout and everything else to stderr, all through this file.

import { type Paint, painted, unpainted } from "../../render/text.js";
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
