// The commands for a run that is under way: `flow status`, `flow wait` and `flow cancel`.
import * as flow from "../../index.js";
import { columns, count, groupBy, number, printable, some } from "../../render/text.js";
import { listen } from "../output/progress.js";
import { paragraphs, statusLines, suggestions, taskLines } from "../output/status-text.js";
import {
  isScreen,
  jsonLine,
  onInterrupt,
  paintFor,
  print,
  printJson,
  write,
} from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, selection, targetOf } from "../target.js";

type StatusFlags = RunOptions & JsonOption & { watch?: boolean; tasks?: boolean };

export async function status(words: string[], flags: StatusFlags): Promise<number> {
  const { target, selectors } = selection(words, flags);
  const options = { selectors, tasks: flags.tasks || selectors !== undefined };
  const paint = paintFor(process.stdout);
  const linesOf = (found: flow.Status): string[] =>
    options.tasks
      ? taskLines(found as flow.Status<flow.TaskProgress>, paint)
      : statusLines(found, target, paint, flags.watch && isScreen(process.stdout));
  if (!flags.watch) {
    const found = await flow.status(target, { ...options, ...listen() });
    await (flags.json ? printJson(found) : print(linesOf(found)));
  } else if (flags.json || !isScreen(process.stdout)) {
    const changes = flow.watch(target, { ...options, ...listen(onInterrupt()) });
    await printEach(changes, flags.json ? (found) => [jsonLine(found)] : linesOf, !flags.json);
  } else {
    const { watch } = await import("../../api/status.js");
    await redraw(watch(target, { ...options, everyLook: true, signal: onInterrupt() }), linesOf);
  }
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

type LinesOf = (status: flow.Status) => string[];

async function printEach(
  changes: AsyncIterable<flow.Status>,
  linesOf: LinesOf,
  hasGaps: boolean,
): Promise<void> {
  let last: string | undefined;
  for await (const found of changes) {
    const text = linesOf(found).join("\n");
    if (text !== last && !(await print(last !== undefined && hasGaps ? ["", text] : [text])))
      return;
    last = text;
  }
}

/** Redraws a screen in place, and leaves it with the whole of the last status. */
async function redraw(changes: AsyncIterable<flow.Status>, linesOf: LinesOf): Promise<void> {
  let last: flow.Status | undefined;
  let [drawn, nextDrawAt] = [0, 0];
  const toTop = (): string => (drawn > 0 ? `\r\x1b[${drawn}A` : "");
  try {
    for await (last of changes) {
      const startedAt = Date.now();
      if (startedAt < nextDrawAt) continue;
      const frame = fit(linesOf(last), (process.stdout.rows || 24) - 1);
      // With wrapping off, a line is one row, and the frame's height is known. Each row is erased
      // by itself, since tmux would keep a copy of a screen that is erased whole.
      const rows = frame.map((line) => `\x1b[2K${line}\n`).join("");
      await write(`${toTop()}\x1b[?7l${rows}\x1b[?7h\x1b[J`);
      drawn = frame.length;
      // A line for each of 100,000 tasks is slow to make.
      nextDrawAt = Date.now() + 4 * (Date.now() - startedAt);
    }
  } finally {
    if (last && (await write(`${toTop()}\x1b[J`))) await print(linesOf(last));
  }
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
