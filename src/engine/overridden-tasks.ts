import { InputError } from "../system/errors.js";
import { indexIds } from "../tasks/selector.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import type { Analysis, Scene } from "./analyze.js";

type Values = Record<string, string>;

/** The same tasks under the values of `resubmit --set`, which retries of those attempts keep. */
export class OverriddenTasks {
  readonly #tasks = new Map<string, TaskGraph>();
  readonly #indexes = new Map<JobTasks, Map<string, number>>();

  static async expand(
    { source, settings }: Scene,
    { taskStates, reasons, ended }: Analysis,
    given: Values | undefined,
  ): Promise<OverriddenTasks> {
    const sets = new Set(given && [given]);
    for (const job of reasons.counts.keys()) {
      forEachTask(job, (task) => {
        const set = taskStates.evidence.latest.arrayOf(job.offset + task)?.set;
        const from = reasons.of[job.offset + task]?.source;
        if (set && (from === "owed" || from === "retry")) sets.add(set);
      });
    }
    const variants = new OverriddenTasks();
    for (const set of sets) {
      variants.#tasks.set(
        JSON.stringify(set),
        await source.tasks({ ...settings, set: { ...settings.set, ...set } }, ended),
      );
    }
    return variants;
  }

  of(set: Values | undefined, job: JobTasks): { job: JobTasks; task(task: number): number } {
    const other = set && this.#tasks.get(JSON.stringify(set))!.byName.get(job.name);
    if (!other) return { job, task: (task) => task };
    if (!this.#indexes.has(other)) this.#indexes.set(other, indexIds(other));
    return {
      job: other,
      task: (task) => {
        const found = this.#indexes.get(other)!.get(job.taskIndex.id(task));
        if (found !== undefined) return found;
        const message = `with these --set values there is no task ${job.taskIndex.id(task)}`;
        throw new InputError(message, "To change which tasks there are, use: flow submit --set");
      },
    };
  }
}
