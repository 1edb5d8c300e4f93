// `flow clean`: says what was removed, and how much is set aside.
import { type CleanOptions, clean as cleanState } from "../../api/clean.js";
import { showSize } from "../../render/quantities.js";
import { count, printable, some } from "../../render/text.js";
import type { CleanResult, Target } from "../../types.js";
import { print, printJson } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, targetOf } from "../target.js";

const MAX_NAMED = 5;

export async function clean(
  file: string | undefined,
  flags: RunOptions & JsonOption & CleanOptions & Pick<Target, "vars">,
): Promise<number> {
  const { all, leftovers, setAside, set, unset } = flags;
  const target = targetOf(file, flags);
  const result = await cleanState(target, { all, leftovers, setAside, set, unset });
  if (flags.json) {
    await printJson(result);
    return 0;
  }
  const lines = outcomes(result, flags).map((text) => printable(`${result.pipeline}: ${text}`));
  if (result.setAside.files > 0) {
    const command = commandFor("clean", target, "--set-aside");
    lines.push(printable(`Set aside: ${amount(result.setAside)}. To delete that: ${command}`));
  }
  await print(lines);
  return 0;
}

function outcomes(result: CleanResult, { leftovers, setAside }: CleanOptions): string[] {
  const { all, attempts, deleted } = result;
  const texts: string[] = [];
  if (leftovers) {
    const paths = result.leftovers.map(({ path }) => path);
    texts.push(paths.length > 0 ? `set aside ${some(paths, MAX_NAMED)}` : "no leftovers");
  }
  if (setAside) {
    texts.push(deleted.files > 0 ? `deleted ${amount(deleted)}` : "nothing is set aside");
  }
  if (all || attempts > 0) {
    const removed = all ? "the run's state and logs" : count(attempts, "old attempt");
    texts.push(`removed ${removed}${leftovers ? "" : "; outputs are untouched"}`);
  }
  return texts.length > 0 ? texts : ["no old attempts to remove"];
}

function amount({ files, bytes }: CleanResult["setAside"]): string {
  return `${count(files, "file")}, ${showSize(bytes)}`;
}
