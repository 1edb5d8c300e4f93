import { loadSite } from "../pipeline/site.js";
import { missingInputs } from "../status/missing-inputs.js";
import { Ledger } from "../store/history.js";
import { locate } from "../engine/locate.js";
import { Source } from "../engine/source.js";
import type { LoadedPipeline, Target } from "../types.js";

/** Checks a pipeline, from a file or an object, and its site file. Throws InputError with every problem. */
export async function load(
  source: string | object | undefined,
  options: Target & { set?: Record<string, string> } = {},
): Promise<LoadedPipeline> {
  const { set: given, ...rest } = options;
  const target: Target = {
    ...rest,
    ...(typeof source === "string" ? { file: source } : source && { definition: source }),
  };
  const located = await locate(target, false);
  const { layout, run, file } = located;
  const site = await loadSite(target.site, layout.workdir, process.env);
  const ledger = run && new Ledger(layout);
  const current = Source.current(located, site, () => ledger, true);
  const set = { ...current.remembered(ledger), ...given };
  const tasks = await current.tasks({ set, salt: run?.salt ?? "" });
  return {
    ...target,
    file,
    name: layout.name,
    workdir: layout.workdir,
    jobs: tasks.order.map(({ name, needs }) => ({
      name,
      needs: [...new Set(needs.map(({ job }) => job))],
      tasks: tasks.byName.get(name)?.count ?? null,
    })),
    warnings: [...tasks.warnings, ...(run ? [] : missingInputs(tasks, layout.workdir, () => true))],
  };
}
