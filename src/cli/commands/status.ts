import * as flow from "../../index.js";
import { number } from "../../render/text.js";
import { onInterrupt } from "../interrupt.js";
import { printJson } from "../output/json.js";
import { listen } from "../output/progress.js";
import { statusLines } from "../output/status-text.js";
import { isScreen, paintFor, print, write } from "../output/terminal.js";
import { type JsonOption, type RunOptions, targetOf } from "../target.js";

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
