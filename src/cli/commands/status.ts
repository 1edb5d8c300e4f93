// The commands for a run that is under way: `flow status`, `flow wait` and `flow cancel`.
import * as flow from "../../index.js";
import { columns, count, groupBy, number, printable, some } from "../../render/text.js";
import { listen } from "../output/progress.js";
import { paragraphs, statusLines, suggestions } from "../output/status-text.js";
import { isScreen, onInterrupt, paintFor, print, printJson, write } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, selection, targetOf } from "../target.js";

export async function status(
  file: string | undefined,
  flags: RunOptions & JsonOption & { watch?: boolean },
): Promise<number> {
  const target = targetOf(file, flags);
  if (flags.watch) return watch(target);
  const found = await flow.status(target, listen());
  if (flags.json) await printJson(found);
  else await print(statusLines(found, target, paintFor(process.stdout)));
  return 0;
}

export async function wait(
  file: string | undefined,
  flags: RunOptions & JsonOption,
): Promise<number> {
  const target = targetOf(file, flags);
  const { succeeded, status } = await flow.wait(target, listen(onInterrupt()));
  if (flags.json) await printJson({ succeeded, ...status });
  else await print(statusLines(status, target, paintFor(process.stdout)));
  return succeeded ? 0 : 1;
}

/**
 * A screen is redrawn in place, and is left with the whole of the last status. Elsewhere each one
 * follows the last.
 */
async function watch(target: flow.Target): Promise<number> {
  const screen = isScreen(process.stdout);
  const changes = (await import("../../api/status.js")).watch(
    target,
    screen ? { signal: onInterrupt() } : listen(onInterrupt()),
  );
  let lines: string[] = [];
  let drawn = 0;
  const erase = (): string => (drawn > 0 ? `\r\x1b[${drawn}A\x1b[J` : "");
  try {
    for await (const found of changes) {
      const last = lines;
      lines = statusLines(found, target, paintFor(process.stdout));
      if (screen) {
        const frame = fit(lines, (process.stdout.rows || 24) - 1);
        // With wrapping off, a line is one row, and the frame's height is known.
        await write(`${erase()}\x1b[?7l${frame.join("\n")}\n\x1b[?7h`);
        drawn = frame.length;
      } else if (
        lines.join("\n") !== last.join("\n") &&
        !(await print(last.length > 0 ? ["", ...lines] : lines))
      )
        break;
    }
  } finally {
    if (screen && (await write(erase()))) await print(lines);
  }
  return 0;
}

function fit(lines: string[], rows: number): string[] {
  return lines.length <= rows
    ? lines
    : [...lines.slice(0, rows - 1), `(${number(lines.length - rows + 1)} more lines)`];
}

export async function cancel(
  words: string[],
  flags: RunOptions & JsonOption & { forget?: boolean },
): Promise<number> {
  const { target, selectors } = selection(words, flags);
  const result = await flow.cancel(target, {
    selectors,
    forget: flags.forget,
    ...listen(onInterrupt()),
  });
  if (flags.json) await printJson(result);
  else await print(cancelLines(result, target));
  return 0;
}

function cancelLines({ pipeline, tasks }: flow.CancelResult, target: flow.Target): string[] {
  const paint = paintFor(process.stdout);
  const name = paint("bold", printable(pipeline));
  if (tasks.length === 0) return [`${name}: nothing to cancel`];
  const rows = [...groupBy(tasks, ({ job }) => job)].map(([job, own]) => {
    const ids = own.map(({ id }) => id).filter((id) => id !== job);
    return [job, number(own.length), printable(some(ids, 3))];
  });
  return paragraphs([
    [`${name}: cancelled ${count(tasks.length, "task")}`],
    columns([["JOB", "TASKS"].map((title) => paint("dim", title)), ...rows], [1]),
    suggestions([["Run them again:", commandFor("resubmit", target)]]),
  ]);
}
