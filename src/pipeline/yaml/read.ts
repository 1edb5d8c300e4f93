// Reads a user's file as bytes or as text, with a message for each way in which that fails.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { errorCode, InputError } from "../../system/errors.js";
import { SharedFiles } from "../../system/shared-files.js";
import { problemAt } from "../diagnostics.js";

const WHY_UNREADABLE: Record<string, string> = {
  ENOENT: "there is no such file",
  ENOTDIR: "there is no such file",
  EACCES: "permission denied",
};

/**
 * A whole file of at most `limitMb`. `what` is its kind, for messages: "a sheet". Throws
 * InputError.
 */
export function readBytes(path: string, shownAs: string, what: string, limitMb: number): Buffer {
  const refuse = (why: string): InputError => new InputError(`cannot read ${shownAs}: ${why}`);
  try {
    // Another host may just have made the file. Without it, `statSync` throws the reason.
    const stats = new SharedFiles().stat(resolve(path)) ?? statSync(path);
    if (stats.isDirectory()) throw refuse(`it is a folder, not ${what}`);
    // A pipe or a device may never end, and could not be read again by the next command.
    if (!stats.isFile()) throw refuse("it is not an ordinary file");
    if (stats.size > limitMb * 2 ** 20) throw refuse(`${what} may be at most ${limitMb} MB`);
    return readFileSync(path);
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw refuse(WHY_UNREADABLE[errorCode(error) ?? ""] ?? (error as Error).message);
  }
}

/** The text of a pipeline, a site file or a schema. Throws InputError. */
export function readYamlText(
  path: string,
  what: string,
  limitMb: number,
  shownAs: string = path,
): string {
  const text = withPlainLines(legacyHookDecode(readBytes(path, shownAs, what, limitMb)));
  requireText(text, shownAs, "UTF-8", "save the file as UTF-8");
  return text;
}

/** With the line ends of Windows, or of old Macs, made `\n`. */
export function withPlainLines(text: string): string {
  if (!text.includes("\r")) return text;
  return text.includes("\n") ? text.replace(/\r\r?\n/g, "\n") : text.replaceAll("\r", "\n");
}

/**
 * Throws at the first NUL, or the first character that stands for bytes which could not be decoded.
 */
export function requireText(text: string, file: string, encoding: string, hint: string): void {
  const found = [text.indexOf("\ufffd"), text.indexOf("\0")].filter((at) => at >= 0);
  if (found.length === 0) return;
  const at = Math.min(...found);
  const message =
    text[at] === "\0"
      ? `a NUL byte: this is not ${encoding} text`
      : `bytes that are not ${encoding} text`;
  const problem = problemAt({ file, text: text.slice(0, at + 200) }, at, message, hint);
  if (text.includes("\0")) delete problem.place?.source;
  throw new InputError([problem]);
}
