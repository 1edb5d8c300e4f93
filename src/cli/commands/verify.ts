// `flow verify`: prints the done tasks whose outputs are missing or have changed.
import { verify as verifyOutputs } from "../../api/verify.js";
import { columns, count, number, printable } from "../../render/text.js";
import type { VerifyResult } from "../../types.js";
import { listen } from "../output/progress.js";
import { paragraphs, suggestions } from "../output/status-text.js";
import { print, printJson } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, targetOf } from "../target.js";

const MAX_FILES_OF_TASK = 5;

export async function verify(
  file: string | undefined,
  flags: RunOptions & JsonOption,
): Promise<number> {
  const target = targetOf(file, flags);
  const result = await verifyOutputs(target, listen());
  const [first] = result.tasks;
  if (flags.json) await printJson(result);
  else {
    // A submit refuses to write over a file that has changed, unless it is told to.
    const overwrite = first?.files.some(({ problem }) => problem !== "missing")
      ? ["--overwrite"]
      : [];
    const rerun = first && commandFor("submit", target, "--from", first.id, ...overwrite);
    const next = rerun ? suggestions([["Run a task again:", rerun]]) : [];
    await print(paragraphs([summary(result), problemTable(result), next]));
  }
  return first ? 1 : 0;
}

function summary({ pipeline, checked, unrecorded, tasks }: VerifyResult): string[] {
  const done = count(checked, "done task");
  const what =
    tasks.length === 0
      ? `the outputs of ${done} are as they were left`
      : `the outputs of ${number(tasks.length)} of ${done} are missing or have changed`;
  const lines = [`${printable(pipeline)}: ${what}`];
  if (unrecorded > 0) {
    const old = `${count(unrecorded, "task")} ran before flow recorded outputs`;
    lines.push(`${old}, so only missing files can be found there.`);
  }
  return lines;
}

function problemTable({ tasks }: VerifyResult): string[] {
  const rows = tasks.flatMap(({ id, files }) => {
    const shown = files.slice(0, MAX_FILES_OF_TASK);
    const own = shown.map(({ path, problem }) => [printable(id), problem, printable(path)]);
    const hidden = files.length - shown.length;
    return hidden > 0 ? [...own, [printable(id), "", `and ${number(hidden)} more`]] : own;
  });
  return rows.length > 0 ? columns(rows) : [];
}
