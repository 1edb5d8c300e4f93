// Expands the pipeline under the values of `resubmit --set`. Retries of such attempts keep them.
import type { OverriddenJob, PlanInput } from "../plan/input.js";
import type { Analysis } from "../status/analysis.js";
import { isAutomatic } from "../status/request.js";
import { InputError } from "../system/errors.js";
import { indexIds } from "../tasks/selector.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import type { ReconcileRequest } from "./request.js";

type Values = Record<string, string>;

export async function expandOverrides(
  analysis: Analysis,
  { source, params, overrides }: ReconcileRequest,
): Promise<PlanInput["withValues"]> {
  const graphs = new Map<Values, TaskGraph>();
  for (const values of valuesInUse(analysis, overrides?.set)) {
    const set = { ...params.set, ...values };
    graphs.set(values, await source.tasks({ ...params, set }, analysis.producers));
  }
  const known = new Map<JobTasks, OverriddenJob>();
  return (values, job) => {
    const other = values && graphs.get(values)!.byName.get(job.name);
    if (!other) return { job, task: (task) => task };
    if (!known.has(other)) known.set(other, matchById(job, other));
    return known.get(other)!;
  };
}

function valuesInUse({ reasons, latest }: Analysis, given: Values | undefined): Set<Values> {
  const inUse = new Set(given && [given]);
  for (const job of reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const values = latest.arrayOf(job.offset + task)?.varOverrides;
      if (values && isAutomatic(reasons.of[job.offset + task])) inUse.add(values);
    });
  }
  return inUse;
}

function matchById(job: JobTasks, other: JobTasks): OverriddenJob {
  const byId = indexIds(other);
  return {
    job: other,
    task(task) {
      const id = job.taskIndex.id(task);
      const found = byId.get(id);
      if (found !== undefined) return found;
      throw new InputError(
        `with these --set values there is no task ${id}`,
        "To change which tasks there are, use: flow submit --set",
      );
    },
  };
}
