import * as flow from "../../index.js";
import { columns } from "../../render/columns.js";
import { count, groupBy, number, printable, some } from "../../render/text.js";
import { onInterrupt } from "../interrupt.js";
import { printJson } from "../output/json.js";
import { listen } from "../output/progress.js";
import { paragraphs, suggestions } from "../output/status-text.js";
import { paintFor, print } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, selection } from "../target.js";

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
