import { describeCounts } from "../../render/states.js";
import { number, printableLines } from "../../render/text.js";
import type { FlowEvent, Listener } from "../../types.js";
import { problemLines } from "./problems.js";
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
