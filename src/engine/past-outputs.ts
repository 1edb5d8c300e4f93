// Finds the outputs that an earlier attempt had when it was submitted.
import type { OutputsOf } from "../rerun/leftovers.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { Run } from "../store/history.js";
import { recordsOutputs, type Step, taskIdOf } from "../store/model.js";
import { type ArrayOutputs, readOutputs } from "../store/outputs-file.js";
import { InputError } from "../system/errors.js";
import { existsNow } from "../system/shared-files.js";
import { indexIds } from "../tasks/selector.js";
import { PipelineSource } from "./source.js";

const NONE = { paths: [] };

export function pastOutputs({ paths }: Run, salt: string): OutputsOf {
  const recorded = new Map<number, Map<number, ArrayOutputs>>();
  const expanded = new Map<string, Map<string, string[]>>();

  /** The first release wrote no outputs.jsonl, so its step's pipeline is expanded again. */
  async function expandStep({ header }: Step): Promise<Map<string, string[]>> {
    const byId = new Map<string, string[]>();
    if (!existsNow(paths.step(header.frozen.step, "pipeline.json"))) return byId;
    const source = PipelineSource.of(readFrozenPipeline(paths, header.frozen.step), paths.workdir);
    const tasks = await source.tasks({ set: header.set, salt }).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
    });
    for (const job of tasks?.jobs.filter(({ hasOutputs }) => hasOutputs) ?? []) {
      for (const [id, task] of indexIds(job)) byId.set(id, job.outputs(task));
    }
    return byId;
  }

  return async (attempt) => {
    const { step, firstSlot, fingerprint } = attempt.array;
    if (!fingerprint) return NONE;
    if (recordsOutputs(attempt.array)) {
      if (!recorded.has(step.number)) recorded.set(step.number, readOutputs(paths, step.number));
      const array = recorded.get(step.number)!.get(firstSlot);
      if (!array) return NONE;
      const { index } = attempt;
      return {
        paths: array.paths[index] ?? [],
        unlisted: array.unlisted?.[index],
        stay: array.stay,
      };
    }
    if (fingerprint.parts.paths === undefined) return NONE;
    const key = JSON.stringify([step.header.frozen.step, step.header.set]);
    if (!expanded.has(key)) expanded.set(key, await expandStep(step));
    return { paths: expanded.get(key)!.get(taskIdOf(attempt)) ?? [] };
  };
}
