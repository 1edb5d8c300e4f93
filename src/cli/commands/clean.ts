import { clean as cleanState } from "../../api/clean.js";
import { count, printable } from "../../render/text.js";
import { printJson } from "../output/json.js";
import { print } from "../output/terminal.js";
import { type JsonOption, type RunOptions, targetOf } from "../target.js";

export async function clean(
  file: string | undefined,
  flags: RunOptions & JsonOption & { all?: boolean },
): Promise<number> {
  const result = await cleanState(targetOf(file, flags), { all: flags.all });
  const removed = result.all ? "the run's state and logs" : count(result.attempts, "old attempt");
  const outcome =
    result.all || result.attempts > 0
      ? `removed ${removed}; outputs are untouched`
      : "no old attempts to remove";
  if (flags.json) await printJson(result);
  else await print([`${printable(result.pipeline)}: ${outcome}`]);
  return 0;
}
