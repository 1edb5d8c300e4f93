// The errors that the engine acts on. Code tells them apart by class, never by their messages.
import { FlowError, SchedulerError } from "../system/errors.js";

/** The user pressed Ctrl-C, or the caller's signal was aborted. */
export class InterruptedError extends FlowError {
  constructor(what: string) {
    super(`interrupted: ${what}`, 130);
  }
}

/** A wrapper has written a record since the run was analysed, so it must be analysed again. */
export class StaleStateError extends FlowError {
  constructor(taskId: string) {
    const what = `${taskId} has a record that the file system does not show yet`;
    super(`${what}; try again in a minute`, 3);
  }
}

/** The scheduler has a queue limit that it did not report. A plan that keeps to it may fit. */
export class QueueLimitError extends SchedulerError {
  readonly maxQueued: number;

  constructor(message: string, maxQueued: number) {
    super("full", message);
    this.maxQueued = maxQueued;
  }
}

/** A task was killed, and the scheduler's accounting may yet say why. */
export class AccountingPendingError extends Error {}
