// Why a task's latest attempt no longer gives what the pipeline asks for. This file looks at the
// task alone; run-reasons.ts adds the reasons that come from its dependencies.
import { type Attempt, columnValue, type JobArray } from "../store/model.js";
import { FingerprintDiff } from "../tasks/fingerprint.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { FileStats } from "./file-stats.js";
import { finalTaskTest } from "./final-tasks.js";
import { type RunReason, userReason } from "./request.js";
import type { TaskStates } from "./task-states.js";

const NEVER_STARTS = userReason("could never start, and its resources changed", "resources");

export class OutdatedCheck {
  readonly #states: TaskStates;
  readonly #files: FileStats;
  readonly #isFinal: (job: JobTasks, task: number) => boolean;
  readonly #diffs = new Map<JobArray, FingerprintDiff>();

  constructor(states: TaskStates, files: FileStats) {
    this.#states = states;
    this.#files = files;
    this.#isFinal = finalTaskTest(states.tasks);
  }

  ofDoneTask(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const edit = this.#changedDefinition(job, task, attempt);
    if (edit) return edit;
    if (job.hasInputs) {
      const input = this.#files.changed(attempt, job.inputs(task));
      if (input !== undefined) return userReason(`input ${input} changed`, "input");
    }
    // An intermediate file may be deleted. It is made again only when a task that reads it runs.
    if (!job.hasOutputs || !this.#isFinal(job, task)) return undefined;
    return this.missingOutput(job, task);
  }

  ofTaskInQueue(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const edit = this.#changedDefinition(job, task, attempt);
    if (edit) return edit;
    // New resources alone replace nothing, unless the scheduler can never grant the old ones.
    if (this.#states.queue.pendingReason(attempt) === undefined) return undefined;
    const before = JSON.stringify(attempt.array.resources);
    return before === JSON.stringify(job.request(task).resources) ? undefined : NEVER_STARTS;
  }

  missingOutput(job: JobTasks, task: number): RunReason | undefined {
    const { array, index } = this.#states.latest.of(job.offset + task)!;
    if (array.kind === "accepted" && !columnValue(array.hadOutputs ?? 0, index)) return undefined;
    const output = this.#files.missing(job.outputs(task));
    if (output === undefined) return undefined;
    return { ...userReason(`output ${output} is missing`, "output"), isMissingOutput: true };
  }

  /** Compares the script, the values and the rest of the fingerprint. */
  #changedDefinition(job: JobTasks, task: number, attempt: Attempt): RunReason | undefined {
    const { array, index } = attempt;
    let diff = this.#diffs.get(array);
    if (!diff) {
      diff = new FingerprintDiff(array.fingerprint!, job.fingerprint.recipe);
      this.#diffs.set(array, diff);
    }
    const valuesThen = columnValue(array.fingerprintValues!, index);
    const why = diff.change(valuesThen, job.fingerprint.values(task));
    return why === undefined ? undefined : userReason(why);
  }
}
