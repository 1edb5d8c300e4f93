import { type Paint, printable, printableLines } from "../../render/text.js";
import { widthOf } from "../../render/width.js";
import type { Problem } from "../../system/errors.js";

/** Characters shown on each side of the caret, since a generated file may be one long line. */
const BEFORE = 100;
const AFTER = 60;

/** The place and the message, the source line with a caret, then the hint. */
export function problemLines({ severity, message, place, hint }: Problem, paint: Paint): string[] {
  const where = [place?.file, place?.line, place?.column]
    .filter((part) => part !== undefined)
    .join(":");
  const [first, ...rest] = printableLines(message);
  const warning = severity === "warning" ? `${paint("yellow", "warning:")} ` : "";
  const lines = [`${paint("bold", printable(where) || "flow:")} ${warning}${first}`, ...rest];
  if (place?.source !== undefined) {
    const caret = paint(severity === "warning" ? "yellow" : "red", "^");
    lines.push(...excerpt(place.source, place.line, place.column, caret));
  }
  if (hint) lines.push(...printableLines(hint).map((line) => `  ${line}`.trimEnd()));
  return lines;
}

function excerpt(
  source: string,
  line: number | undefined,
  column: number | undefined,
  caret: string,
): string[] {
  const at = (column ?? 1) - 1;
  const before = printable((at > BEFORE ? "..." : "") + source.slice(Math.max(0, at - BEFORE), at));
  const end = Math.max(at + AFTER, BEFORE + AFTER);
  const after = printable(source.slice(at, end).trimEnd() + (source.length > end ? "..." : ""));
  const gutter = String(line ?? "");
  const lines = [`  ${gutter} | ${before}${after}`.trimEnd()];
  if (column !== undefined)
    lines.push(`  ${" ".repeat(gutter.length)} | ${" ".repeat(widthOf(before))}${caret}`);
  return lines;
}
