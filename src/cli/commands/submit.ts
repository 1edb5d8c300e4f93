// `flow submit` and `flow resubmit`: pass the flags to the library, and print what was queued.
import * as flow from "../../index.js";
import { activeCount } from "../../render/states.js";
import { listen } from "../output/progress.js";
import { paragraphs, statusLines, suggestions } from "../output/status-text.js";
import { plannedTasks, submitSections } from "../output/submit-text.js";
import { onInterrupt, paintFor, print, printJson } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, selection, targetOf } from "../target.js";

type Flags = RunOptions & JsonOption & { wait?: boolean; commands?: boolean };

export async function submit(
  file: string | undefined,
  flags: Flags & flow.SubmitOptions,
): Promise<number> {
  const { scheduler, set, unset, until, only, from, accept, acceptExisting, skipFailed, dryRun } =
    flags;
  const target = targetOf(file, flags);
  const listener = listen(onInterrupt());
  const result = await flow.submit(target, {
    scheduler,
    set,
    unset,
    until,
    only,
    from,
    accept,
    acceptExisting,
    adopt: flags.adopt,
    overwrite: flags.overwrite,
    skipFailed,
    dryRun,
    ...listener,
  });
  return present("submit", result, target, flags, listener);
}

export async function resubmit(
  words: string[],
  flags: Flags & flow.ResubmitOptions,
): Promise<number> {
  const { scheduler, memory, time, set, dryRun } = flags;
  const { target, selectors } = selection(words, flags);
  const listener = listen(onInterrupt());
  const result = await flow.resubmit(target, {
    scheduler,
    selectors,
    memory,
    time,
    set,
    overwrite: flags.overwrite,
    dryRun,
    ...listener,
  });
  return present("resubmit", result, target, flags, listener);
}

async function present(
  verb: "submit" | "resubmit",
  result: flow.SubmitResult,
  target: flow.Target,
  { json, wait, commands }: Flags,
  listener: flow.Listener,
): Promise<number> {
  const paint = paintFor(process.stdout);
  if (!json)
    await print(
      paragraphs([
        ...submitSections(result, verb, paint, commands),
        wait ? [] : next(verb, result, target),
      ]),
    );
  const ended = wait ? await flow.wait(target, listener) : undefined;
  if (json) await printJson({ ...result, ...(ended && outcome(ended)) });
  else if (ended) await print(["", ...statusLines(ended.status, target, paint)]);
  return ended?.succeeded === false ? 1 : 0;
}

function outcome({ succeeded, status }: flow.WaitResult): object {
  return { succeeded, state: status.state, counts: status.counts };
}

function next(verb: string, result: flow.SubmitResult, target: flow.Target): string[] {
  if (result.dryRun) return ["This was a dry run: nothing was submitted."];
  if (plannedTasks(result) + result.later.length + activeCount(result.untouched) > 0) {
    return suggestions([["See how it goes:", commandFor("status", target)]]);
  }
  const left = verb === "resubmit" && (result.untouched.new || result.untouched.outdated);
  return left ? suggestions([["Run what is new or outdated:", commandFor("submit", target)]]) : [];
}
