// Why a task's latest attempt no longer gives what the pipeline asks for. This file looks at the
// task alone: at its fingerprint, and at the changes that src/files/compare.ts finds in its files.
// reasons.ts adds the reasons that come from its dependencies.
import { compare, describeChange } from "../files/compare.js";
import { isWithin } from "../files/disk.js";
import { type FileContext, type TaskAttempt, wroteBy } from "../files/manifest.js";
import { hasSucceeded, lastSuccess } from "../status/attempt-state.js";
import type { TaskStates } from "../status/task-states.js";
import { type Attempt, columnValue, isFromEarlierRelease, slotOf } from "../store/model.js";
import { FingerprintDiff, type JobFingerprint } from "../tasks/fingerprint.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { changedHandling } from "./handling.js";
import { finalTaskTest } from "./intermediates.js";
import { type RunReason, reason } from "./policy.js";

const NEVER_STARTS = reason(
  "resources",
  "could never start, and its resources changed",
  "resources",
);
const OVERWRITTEN = reason("overwritten", "another task has since written its output");

export class OutdatedCheck {
  readonly #states: TaskStates & FileContext;
  readonly #isFinal: (job: JobTasks, task: number) => boolean;
  /** By an object that one job's arrays share once they are compacted. */
  readonly #diffs = new Map<JobFingerprint, FingerprintDiff>();
  /** By task number, since thousands of readers may ask about one folder. */
  readonly #removed = new Map<number, string[] | undefined>();

  constructor(states: TaskStates & FileContext) {
    this.#states = states;
    this.#isFinal = finalTaskTest(states.tasks);
  }

  /** `isGoal` says that the user has named the task, so that none of its outputs may be missing. */
  ofDoneTask(
    job: JobTasks,
    task: number,
    isGoal: boolean,
    attempt: Attempt = this.#states.latest.of(job.offset + task)!,
  ): RunReason | undefined {
    const found =
      this.changedDefinition(job, task, attempt) ??
      overwritten(attempt) ??
      this.#changedInput({ job, task, attempt }) ??
      this.changedOutput({ job, task, attempt });
    if (found || !job.hasOutputs) return found;
    if (isGoal) return this.missingOutput(job, task, job.outputs(task));
    // An intermediate file may be deleted. It is made again only when a task that reads it runs.
    if (!this.#isFinal(job, task)) return undefined;
    return this.missingOutput(job, task, lastingOutputs(this.#states, job, task), job.temp(task));
  }

  ofTaskInQueue(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const found = this.ofUnfinishedTask(job, task) ?? overwritten(attempt);
    if (found) return found;
    const key = changedHandling(this.#states.run, job.job, attempt);
    if (key) return reason("resources", `${key} changed`);
    // New resources alone replace nothing, unless the scheduler can never grant the old ones.
    if (this.#states.queue.pendingReason(attempt) === undefined) return undefined;
    const before = JSON.stringify(attempt.array.resources);
    return before === JSON.stringify(job.request(task).resources) ? undefined : NEVER_STARTS;
  }

  /** For an attempt that is queued, is running or has failed. */
  ofUnfinishedTask(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    return this.changedDefinition(job, task, attempt) ?? this.#changedInput({ job, task, attempt });
  }

  /** `outputs` are some of a done task's outputs, or files inside them. `unwanted` may be gone. */
  missingOutput(
    job: JobTasks,
    task: number,
    outputs: string[],
    unwanted: string[] = [],
  ): RunReason | undefined {
    const { array, index } = this.#states.latest.of(job.offset + task)!;
    // Earlier releases accepted a task whose output was wanted and missing, and never made it.
    const wasLetOff = array.kind === "accepted" && isFromEarlierRelease(array);
    if (wasLetOff && !columnValue(array.hadOutputs ?? 0, index)) return undefined;
    let output: string | undefined;
    for (const path of outputs) output ??= this.#firstMissing(job, task, path, unwanted);
    if (output === undefined) return undefined;
    const isTemp = job.temp(task).some((temp) => this.#isWithin(output, temp));
    const why = isTemp ? `temp file ${output} is needed again` : `output ${output} is missing`;
    return reason("missing-output", why, "output");
  }

  /** Compares the script, the values and the rest of the fingerprint. */
  changedDefinition(job: JobTasks, task: number, attempt: Attempt): RunReason | undefined {
    const { array, index } = attempt;
    let diff = this.#diffs.get(array.fingerprint!);
    if (!diff) {
      diff = new FingerprintDiff(
        array.fingerprint!,
        job.fingerprint.recipe,
        isFromEarlierRelease(array),
      );
      this.#diffs.set(array.fingerprint!, diff);
    }
    const valuesThen = columnValue(array.fingerprintValues!, index);
    const why = diff.change(valuesThen, job.fingerprint.values(task));
    return why === undefined ? undefined : reason("definition", why);
  }

  /**
   * The first of a task's files, at or below this path, that is gone. A folder may remain when
   * `temp` or the user has deleted files in it. A file that the task never made is not missing.
   */
  #firstMissing(job: JobTasks, task: number, path: string, unwanted: string[]): string | undefined {
    const { files, tasks } = this.#states;
    const isThere = files.missing([path]) === undefined;
    if (isThere && !files.isFolder(path)) return undefined;
    const output = isThere ? path : (tasks.outputIndex.ownerOf(path)?.path ?? path);
    if (files.missing([output]) !== undefined) return path;
    const removed = this.#removedFiles(job, task);
    if (!removed) return isThere ? undefined : path;
    const optional = [...job.keep(task), ...unwanted];
    return removed.find(
      (file) => this.#isWithin(file, path) && !optional.some((each) => this.#isWithin(file, each)),
    );
  }

  /** What is gone of all that a task's last success wrote. Undefined if that was not recorded. */
  #removedFiles(job: JobTasks, task: number): string[] | undefined {
    const { latest, run } = this.#states;
    const number = job.offset + task;
    if (!this.#removed.has(number)) {
      const attempt = lastSuccess(latest.of(number), run.records);
      const isRecorded = attempt && wroteBy(attempt, run.records);
      const changes = isRecorded && [...compare(this.#states, { job, task, attempt }, "wrote")];
      const gone = changes?.filter(({ kind }) => kind === "removed").map(({ path }) => path);
      this.#removed.set(number, gone);
    }
    return this.#removed.get(number);
  }

  #changedInput(subject: TaskAttempt): RunReason | undefined {
    const { tasks, states } = this.#states;
    for (const change of compare(this.#states, subject, "read")) {
      // A parent that is running may be half-way through the file. Its result will tell.
      const maker = tasks.outputIndex.ownerOf(change.path);
      const isBeingMade = maker && states[maker.job.offset + maker.task] === "running";
      if (isBeingMade && hasSucceeded(subject.attempt, this.#states.run.records)) continue;
      return reason("input", describeChange(change), change.what ?? "input");
    }
    return undefined;
  }

  #isWithin(path: string, folder: string): boolean {
    const { outputIndex } = this.#states.tasks;
    return isWithin(outputIndex.canonical(path), outputIndex.canonical(folder));
  }

  /** A file that was added to an output folder is no reason, and a checkpoint may be edited. */
  changedOutput(subject: TaskAttempt): RunReason | undefined {
    const { job, task } = subject;
    if (!job.hasOutputs) return undefined;
    for (const change of compare(this.#states, subject, "wrote")) {
      if (change.kind !== "changed") continue;
      // With `fresh: false`, other tasks may write into the same folder.
      const isOutput = (output: string): boolean => this.#isWithin(output, change.path);
      if (job.job.fresh === false && !job.outputs(task).some(isOutput)) continue;
      if (job.keep(task).some((kept) => this.#isWithin(change.path, kept))) continue;
      return reason("changed-output", describeChange(change), "changed output");
    }
    return undefined;
  }
}

function overwritten(attempt: Attempt): RunReason | undefined {
  return attempt.array.step.overwritten.has(slotOf(attempt)) ? OVERWRITTEN : undefined;
}

/** A task's outputs, without those that `temp` removes. */
export function lastingOutputs(
  { tasks }: Pick<TaskStates, "tasks">,
  job: JobTasks,
  task: number,
): string[] {
  const outputs = job.outputs(task);
  if (!job.job.temp?.length) return outputs;
  const temp = job.temp(task).map((path) => tasks.outputIndex.canonical(path));
  return outputs.filter((output) => !temp.includes(tasks.outputIndex.canonical(output)));
}
