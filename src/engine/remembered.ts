// What a submit takes over from earlier ones: the scheduler, and the values of `--set`. Neither may
// silently go against what the pipeline says now.

import { didYouMean, problemAt } from "../pipeline/diagnostics.js";
import type { Job, Pipeline, SchedulerName, VarSource } from "../pipeline/model.js";
import type { RunHistory } from "../store/history.js";
import { InputError, type Problem } from "../system/errors.js";
import { commandLine } from "../system/quote.js";
import { applySet } from "../tasks/sources.js";
import type { SubmitOptions } from "../types.js";
import type { PipelineSource } from "./source.js";

export interface SchedulerChoice {
  scheduler: SchedulerName;
  /** It is this machine only because no scheduler was found, so the next submit looks again. */
  isFallback?: boolean;
}

/** Throws InputError rather than run a job that is meant for a cluster on a login node. */
export async function chooseScheduler(
  { pipeline, site }: PipelineSource,
  history: RunHistory | undefined,
  given: SchedulerName | undefined,
  detect: () => Promise<SchedulerName>,
): Promise<SchedulerChoice> {
  const header = history?.header;
  const named = given ?? (header?.isFallback ? undefined : header?.scheduler) ?? site.scheduler;
  if (named) return { scheduler: named };
  const scheduler = await detect();
  if (scheduler !== "local") return { scheduler };
  for (const job of pipeline.jobs) {
    const [key, at] = clusterSetting(job) ?? [];
    if (key === undefined) continue;
    const message = `no scheduler was found, and the "${key}" of "${job.name}" is meant for one`;
    const hint =
      "Put the scheduler's commands on the PATH. To run on this machine, add: --scheduler local";
    throw new InputError([problemAt(pipeline, at!, message, hint)]);
  }
  return { scheduler, isFallback: true };
}

function clusterSetting({ resources, raw }: Job): [key: string, at: number] | undefined {
  const { queue, account, nodes } = resources;
  for (const [key, values] of Object.entries({ queue, account, nodes, ...raw })) {
    if (key !== "local" && values?.[0]) return [key, values[0].at];
  }
  return undefined;
}

/** The `--set` values of earlier submits, changed by this command's `--set` and `--unset`. */
export async function currentSet(
  source: PipelineSource,
  history: RunHistory | undefined,
  options: SubmitOptions,
): Promise<Record<string, string>> {
  const remembered = source.savedSet(history);
  const set = { ...remembered, ...options.set };
  const names = source.pipeline.sources.map(({ name }) => name);
  for (const name of options.unset ?? []) {
    if (!names.includes(name) && !Object.hasOwn(history?.header?.set ?? {}, name)) {
      throw new InputError(`--unset ${name}: "vars" has no such entry${didYouMean(name, names)}`);
    }
    delete set[name];
  }
  for (const name of [...Object.keys(options.set ?? {}), ...(options.unset ?? [])]) {
    delete remembered[name];
  }
  if (Object.keys(remembered).length === 0) return set;
  const problems = await editedSince(history!.frozen()!.pipeline, source.pipeline, remembered);
  if (problems.length > 0) throw new InputError(problems);
  return set;
}

/** The remembered values that would hide an edit. One that equals the edited value hides nothing. */
async function editedSince(
  then: Pipeline,
  now: Pipeline,
  remembered: Record<string, string>,
): Promise<Problem[]> {
  const withSet = await applySet(now, remembered);
  return Object.entries(remembered).flatMap(([name, text]) => {
    const sourceIn = ({ sources }: Pipeline): VarSource | undefined =>
      sources.find((each) => each.name === name);
    const source = sourceIn(now)!;
    const isHidden = [then, withSet].every((other) => valueIn(sourceIn(other)) !== valueIn(source));
    if (!isHidden || source.kind === "required") return [];
    const flag = commandLine(["--set", `${name}=${text}`]);
    const message = `"${name}" has been edited, and ${flag} of an earlier submit would hide that`;
    const hint = `For the edit: flow submit --unset ${name}. For the old value: flow submit ${flag}`;
    return problemAt(now, source.at, message, hint);
  });
}

/** The parts of a variable that `--set` replaces, without their places in the file. */
function valueIn(source: VarSource | undefined): string {
  const replaced = ["value", "values", "file", "pattern", "count", "from", "to"];
  return JSON.stringify(source, [...replaced, "literals", "names", "name"]);
}
