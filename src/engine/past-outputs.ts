// Finds the outputs that an earlier attempt had when it was submitted.

import type { OutputsOf } from "../status/left-out.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import { type Step, taskIdOf } from "../store/model.js";
import { readOutputs } from "../store/outputs-file.js";
import type { Run } from "../store/run.js";
import { InputError } from "../system/errors.js";
import { existsNow } from "../system/shared-files.js";
import { indexIds } from "../tasks/selector.js";
import { PipelineSource } from "./source.js";

export function pastOutputs({ paths }: Run, salt: string): OutputsOf {
  const recorded = new Map<number, Map<number, string[][]>>();
  const expanded = new Map<string, Map<string, string[]>>();

  /** Format 1 has no outputs.jsonl, so the step's own pipeline is expanded again, if it is kept. */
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
    const { step, firstSlot, calledScripts, fingerprint } = attempt.array;
    if (fingerprint?.parts.paths === undefined) return [];
    if (calledScripts !== undefined) {
      if (!recorded.has(step.number)) recorded.set(step.number, readOutputs(paths, step.number));
      return recorded.get(step.number)!.get(firstSlot)?.[attempt.index] ?? [];
    }
    const key = JSON.stringify([step.header.frozen.step, step.header.set]);
    if (!expanded.has(key)) expanded.set(key, await expandStep(step));
    return expanded.get(key)!.get(taskIdOf(attempt)) ?? [];
  };
}
