import { type Attempt, elementOf, slotOf, taskIdOf } from "../store/history.js";
import { CLAIMED, ENDED } from "../store/records.js";
import { FlowError } from "../system/errors.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Analysis } from "./analyze.js";

/** The state changed under the step, which must look again. */
export class StaleStateError extends FlowError {
  constructor(attempt: Attempt) {
    super(
      `${taskIdOf(attempt)} has a record that the file system does not show yet; try again in a minute`,
      3,
    );
  }
}

/** Takes the earlier attempts of the tasks that are to run, so that none of them starts beside its successor. */
export class Replacement {
  /** By task number: the attempts that had started, and that the new one has to follow. */
  readonly running = new Map<number, Attempt[]>();
  /** Set while the step that replaces them stands, even if it was cut short. */
  isFinal = false;
  readonly #analysis: Analysis;
  #taken: Attempt[] = [];
  #told: Attempt[] = [];

  constructor(analysis: Analysis) {
    this.#analysis = analysis;
  }

  take(dryRun: boolean): void {
    const { taskStates, reasons, goal } = this.#analysis;
    const { tasks, latest, records } = taskStates.evidence;
    for (const job of goal.accept ? tasks.jobs : [...reasons.counts.keys()]) {
      forEachTask(job, (task) => {
        const number = job.offset + task;
        if (!reasons.of[number] && !goal.accept?.[number]) return;
        for (let attempt = latest.of(number); attempt; attempt = attempt.previous) {
          if (!this.#take(attempt, number, dryRun) && !this.running.get(number)?.push(attempt))
            this.running.set(number, [attempt]);
        }
      });
    }
    this.#told = dryRun ? [] : [...this.running.values()].flat();
    for (const attempt of this.#told) records.setReplaced(attempt, true);
    for (const attempt of [...this.#taken, ...this.#told])
      records.forget(attempt.array.step.number, slotOf(attempt), 1);
  }

  /** After a step that came to nothing. A wrapper that has not yet started will find its attempt free again. */
  undoRevoke(): void {
    const { records } = this.#analysis.taskStates.evidence;
    for (const attempt of this.#taken.splice(0)) records.undoRevoke(attempt);
    for (const attempt of this.#told.splice(0)) records.setReplaced(attempt, false);
  }

  /** False if it is running. */
  #take(attempt: Attempt, number: number, dryRun: boolean): boolean {
    const { taskStates } = this.#analysis;
    const { records, queue, latest } = taskStates.evidence;
    const { array } = attempt;
    if (!array.submitAttempted || array.closed) return true;
    const flags = records.flagsOf(attempt);
    if (flags & ENDED) return true;
    const queueState = queue.queueState(array, elementOf(attempt));
    const live = queueState === "pending" || queueState === "running";
    if (flags & CLAIMED) return !live || records.claim(attempt).withdrawn;
    // One that left the queue with no record and no explanation may have run, on a file system that is slow to show it.
    const explained =
      array !== latest.arrayOf(number) ||
      taskStates.standing[number] === "blocked" ||
      array.step.cancelled.has(slotOf(attempt));
    if (dryRun || (queueState === "gone" && explained)) return true;
    if (records.revoke(attempt)) return this.#taken.push(attempt) > 0;
    if (live) return false;
    throw new StaleStateError(attempt);
  }
}
