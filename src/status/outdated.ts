// Why a task's latest attempt no longer gives what the pipeline asks for. This file looks at the
// task alone; run-reasons.ts adds the reasons that come from its dependencies.
import { type Attempt, type CalledScript, columnValue, slotOf } from "../store/model.js";
import { FingerprintDiff, type JobFingerprint } from "../tasks/fingerprint.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { ownFilesOf, stampsOf } from "./attempt-files.js";
import { changedScript } from "./called-scripts.js";
import { changedInput, type InputContext } from "./changed-inputs.js";
import { finalTaskTest } from "./final-tasks.js";
import { type RunReason, userReason } from "./request.js";
import type { TaskStates } from "./task-states.js";

const NEVER_STARTS = userReason("could never start, and its resources changed", "resources");
const OVERWRITTEN = userReason("another task has since written its output");

export class OutdatedCheck {
  readonly #states: TaskStates & InputContext;
  readonly #isFinal: (job: JobTasks, task: number) => boolean;
  /** Both caches are by an object that one job's arrays share once they are compacted. */
  readonly #diffs = new Map<JobFingerprint, FingerprintDiff>();
  readonly #scriptReasons = new Map<CalledScript[], RunReason | undefined>();

  constructor(states: TaskStates & InputContext) {
    this.#states = states;
    this.#isFinal = finalTaskTest(states.tasks);
  }

  /** `isGoal` says that the user has named the task, so that none of its outputs may be missing. */
  ofDoneTask(job: JobTasks, task: number, isGoal: boolean): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const reason =
      this.changedDefinition(job, task, attempt) ??
      overwritten(attempt) ??
      this.#changedFilesOfDone(job, task, attempt);
    if (reason || !job.hasOutputs) return reason;
    if (isGoal) return this.missingOutput(job, task, job.outputs(task));
    // An intermediate file may be deleted. It is made again only when a task that reads it runs.
    if (!this.#isFinal(job, task)) return undefined;
    return this.missingOutput(job, task, lastingOutputs(this.#states, job, task));
  }

  ofTaskInQueue(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const reason = this.ofUnfinishedTask(job, task) ?? overwritten(attempt);
    if (reason) return reason;
    // New resources alone replace nothing, unless the scheduler can never grant the old ones.
    if (this.#states.queue.pendingReason(attempt) === undefined) return undefined;
    const before = JSON.stringify(attempt.array.resources);
    return before === JSON.stringify(job.request(task).resources) ? undefined : NEVER_STARTS;
  }

  /** For an attempt that is queued, is running or has failed. */
  ofUnfinishedTask(job: JobTasks, task: number): RunReason | undefined {
    const attempt = this.#states.latest.of(job.offset + task)!;
    const edit = this.changedDefinition(job, task, attempt);
    if (edit || (!job.hasInputs && !attempt.array.calledScripts?.length)) return edit;
    return this.#changedFiles(job, task, attempt, false);
  }

  /** `outputs` are some of a done task's outputs, or files inside them. */
  missingOutput(job: JobTasks, task: number, outputs: string[]): RunReason | undefined {
    const { array, index } = this.#states.latest.of(job.offset + task)!;
    if (array.kind === "accepted" && !columnValue(array.hadOutputs ?? 0, index)) return undefined;
    const output = this.#states.files.missing(outputs);
    if (output === undefined) return undefined;
    const isTemp = job.temp(task).includes(output);
    const why = isTemp ? `temp file ${output} is needed again` : `output ${output} is missing`;
    return { ...userReason(why, "output"), isMissingOutput: true };
  }

  /** Compares the script, the values and the rest of the fingerprint. */
  changedDefinition(job: JobTasks, task: number, attempt: Attempt): RunReason | undefined {
    const { array, index } = attempt;
    let diff = this.#diffs.get(array.fingerprint!);
    if (!diff) {
      diff = new FingerprintDiff(array.fingerprint!, job.fingerprint.recipe);
      this.#diffs.set(array.fingerprint!, diff);
    }
    const valuesThen = columnValue(array.fingerprintValues!, index);
    const why = diff.change(valuesThen, job.fingerprint.values(task));
    return why === undefined ? undefined : userReason(why);
  }

  /** The claim's name usually shows that nothing has changed, and then no record is opened. */
  #changedFilesOfDone(job: JobTasks, task: number, attempt: Attempt): RunReason | undefined {
    const { run, files } = this.#states;
    const { array } = attempt;
    if (!job.hasInputs && !array.calledScripts?.length) return undefined;
    let nameIsEnough = array.kind !== "accepted" && !run.records.hasDetails(attempt);
    if (nameIsEnough && job.hasInputs) {
      const digest = files.inputDigest(job.inputs(task));
      const recorded = run.records.inputDigest(attempt);
      nameIsEnough = recorded !== undefined && (digest === undefined || digest === recorded);
    }
    if (!nameIsEnough) return this.#changedFiles(job, task, attempt, true);
    const scripts = array.calledScripts;
    if (!scripts?.length) return undefined;
    if (!this.#scriptReasons.has(scripts)) {
      const script = changedScript(job, scripts, undefined, files);
      this.#scriptReasons.set(scripts, scriptReason(script));
    }
    return this.#scriptReasons.get(scripts);
  }

  #changedFiles(
    job: JobTasks,
    task: number,
    attempt: Attempt,
    succeeded: boolean,
  ): RunReason | undefined {
    const { run, files } = this.#states;
    const stamps = stampsOf(attempt, run.records);
    // An attempt that has not started will read the files as they are when it does.
    if (!stamps) return undefined;
    const script = changedScript(job, attempt.array.calledScripts ?? [], stamps, files);
    if (script !== undefined || !job.hasInputs) return scriptReason(script);
    const ownFiles = ownFilesOf(attempt, stamps, run.records);
    const change = changedInput(this.#states, { job, task, attempt, stamps, ownFiles, succeeded });
    return change === undefined ? undefined : userReason(`input ${change}`, "input");
  }
}

function scriptReason(script: string | undefined): RunReason | undefined {
  return script === undefined ? undefined : userReason(`script ${script} changed`);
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
  const temp = job.temp(task).map((path) => `${tasks.outputIndex.canonical(path)}/`);
  return outputs.filter((output) => {
    const path = `${tasks.outputIndex.canonical(output)}/`;
    return !temp.some((removed) => path.startsWith(removed));
  });
}
