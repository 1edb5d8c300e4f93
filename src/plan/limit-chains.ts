// Keeps a job to its `limit` across arrays. Slurm's %N limits one array, so the arrays of such a
// job run one after another. Each waits for all the earlier ones, because the one just before it
// may be cancelled.
import { addTo, groupBy } from "../system/collections.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  isPlanned,
  type PlannedArray,
  partsOf,
  submissionsOf,
} from "./planned-array.js";
import { tasksWhere } from "./task-lists.js";

export class LimitChains {
  readonly #input: PlanInput;
  /** By job: the arrays that a further array must wait for. */
  readonly #chains: Map<string, ArrayRef[]>;
  readonly #maxParallelism = new Map<JobTasks, number>();

  constructor(input: PlanInput) {
    this.#input = input;
    const queued = input.queuedArrays.filter(({ kind }) => kind === "tasks");
    this.#chains = groupBy(queued, (array) => array.job);
  }

  /** What a new submission must wait for. */
  arraysBefore(array: PlannedArray): ArrayRef[] {
    const limited = partsOf(array).filter(({ settings }) => settings.limit !== undefined);
    const chain = submissionsOf(limited.flatMap(({ job }) => this.#chains.get(job!.name) ?? []));
    // A scheduler that takes the graph counts a job's elements across its arrays by itself.
    if (!this.#input.limits.takesGraph || !countsAsOneTask(array)) return chain;
    return chain.filter((earlier) => !countsAsOneTask(earlier));
  }

  add(array: PlannedArray): void {
    for (const { job, settings } of partsOf(array)) {
      if (settings.limit && settings.limit < this.#maxParallelismOf(job!)) {
        addTo(this.#chains, job!.name, array);
      }
    }
  }

  /** How many of this step's tasks of a job could run at once if the job had no `limit`. */
  #maxParallelismOf(job: JobTasks): number {
    if (!this.#maxParallelism.has(job)) {
      const startsChain = (number: number): boolean =>
        (job.serialPosition?.[number - job.offset] ?? 0) === 0;
      const chains = tasksWhere(job, startsChain).length;
      this.#maxParallelism.set(job, Math.min(this.#input.reasons.countByJob.get(job)!, chains));
    }
    return this.#maxParallelism.get(job)!;
  }
}

/** Whether a running element is one running task of the job that it is named after. */
function countsAsOneTask(array: ArrayRef): boolean {
  const { allocation, group } = (isPlanned(array) ? array.pack : array) ?? {};
  return group === undefined && (allocation?.parallel ?? 1) === 1;
}
