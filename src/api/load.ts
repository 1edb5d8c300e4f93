// `flow validate`, and the library's `load`.
import { locate, type ResolvedTarget } from "../engine/locate.js";
import { PipelineSource } from "../engine/source.js";
import { missingInputs } from "../files/missing-inputs.js";
import { loadSite } from "../pipeline/site.js";
import { RunHistory } from "../store/history.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { LoadedPipeline, Target } from "../types.js";

/** Checks a pipeline and its site file. Throws an InputError that lists every problem. */
export async function load(
  source: string | object | undefined,
  options: Target & { set?: Record<string, string> } = {},
): Promise<LoadedPipeline> {
  const { set: given, ...rest } = options;
  const target: Target = {
    ...rest,
    ...(typeof source === "string" ? { file: source } : source && { definition: source }),
  };
  const { located, tasks } = await expandTarget(target, given);
  const { paths, run, file } = located;
  return {
    ...target,
    file,
    name: paths.name,
    workdir: paths.workdir,
    jobs: tasks.order.map(({ name, needs }) => ({
      name,
      needs: [...new Set(needs.map(({ job }) => job))],
      tasks: tasks.byName.get(name)?.count ?? null,
    })),
    warnings: [...tasks.warnings, ...(run ? [] : missingInputs(tasks, paths.workdir, () => true))],
  };
}

/** The variables that `--only` can name, each with its column of values. */
export async function rowVariables(target: Target): Promise<Map<string, string[]>> {
  const { tasks } = await expandTarget(target, undefined);
  const tables = tasks.jobs.flatMap((job) => job.taskIndex.axes.map(({ table }) => table));
  return new Map([...new Set(tables)].flatMap(({ columns }) => [...columns]));
}

async function expandTarget(
  target: Target,
  given: Record<string, string> | undefined,
): Promise<{ located: ResolvedTarget; tasks: TaskGraph }> {
  const located = await locate(target, false);
  const { paths, run } = located;
  const site = await loadSite(target.site, paths.workdir, process.env);
  const history = run && new RunHistory(paths);
  const current = PipelineSource.current(located, site, true);
  if (history) current.useFilesOf(history);
  const set = { ...current.savedSet(history), ...given };
  const tasks = await current.tasks({ set, salt: run?.salt ?? "" });
  return { located, tasks };
}
