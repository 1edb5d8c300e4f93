// What a command says on stderr while it works: progress, notes, warnings and errors.
import { describeCounts } from "../../render/states.js";
import { number, type Paint, printable, printableLines, widthOf } from "../../render/text.js";
import type { Problem } from "../../system/errors.js";
import type { FlowEvent, Listener } from "../../types.js";
import { isScreen, paintFor, say, showProgress } from "./terminal.js";

/**
 * Without a screen every line stays, so a submit gets one this often, and a wait less and less
 * often.
 */
const QUIET_MS = 5000;
const QUIETEST_MS = 60_000;

/** Shows a command's events on stderr. */
export function listen(signal?: AbortSignal): Listener {
  const started = Date.now();
  const warned = new Set<string>();
  let lastSubmitted = started;
  let nextCounts = started;
  let held: NodeJS.Timeout | undefined;

  function onEvent(event: FlowEvent): void {
    switch (event.type) {
      case "warning": {
        // Waiting and watching load the pipeline again.
        const lines = problemLines(event.problem, paintFor(process.stderr));
        if (!warned.has(lines.join())) say(lines);
        warned.add(lines.join());
        break;
      }
      case "note":
        say(printableLines(event.message));
        break;
      case "building":
        if (isScreen(process.stderr)) showProgress(printable(`${event.file}: ${event.line}`));
        break;
      case "submitted": {
        const line = `Submitting: ${number(event.sent)} of ${number(event.total)}, ${event.job}`;
        if (isScreen(process.stderr)) showProgress(line);
        else if (Date.now() - lastSubmitted >= QUIET_MS) {
          say([line]);
          lastSubmitted = Date.now();
        }
        break;
      }
      case "progress": {
        const line = `Waiting: ${describeCounts(event.counts)}`;
        clearTimeout(held);
        if (isScreen(process.stderr)) showProgress(line);
        else if (Date.now() >= nextCounts) sayCounts(line);
        else held = setTimeout(sayCounts, nextCounts - Date.now(), line).unref();
        break;
      }
    }
  }

  function sayCounts(line: string): void {
    say([line]);
    nextCounts = Date.now() + Math.min(QUIETEST_MS, Math.max(QUIET_MS, (Date.now() - started) / 4));
  }

  return { onEvent, signal };
}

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
