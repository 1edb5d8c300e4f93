// What `logs` and `report` read about a run's attempts.
import type { Job, Reason, Resources } from "../pipeline/model.js";
import type { Listener, State, Status, TaskStatus } from "../types.js";
import type { Methods } from "./methods-types.js";

/** One run of a task. Times are in seconds since the epoch. */
export interface AttemptRecord {
  attempt: number;
  state: State;
  reason: Reason | null;
  exitCode: number | null;
  log: string;
  host: string | null;
  queuedAt: number;
  startedAt: number | null;
  endedAt: number | null;
  asked: Resources;
  used: { cpuSeconds: number | null; memoryMb: number | null };
}

export interface TaskHistory extends TaskStatus {
  /** The attempts that started and are still kept, oldest first. */
  attempts: AttemptRecord[];
  /** What the pipeline asks for the task. A retry or a resubmit may have asked for more. */
  request: Resources;
  /** When the task was submitted, if it is queued now. */
  queuedAt: number | null;
  /** For a blocked task, the failed or cancelled task at the start of the chain that blocks it. */
  blockedBy: Pick<TaskStatus, "id" | "state"> | null;
}

export interface HistoryOptions extends Listener {
  /** Default: every task. */
  selectors?: string[];
  /** Ask the scheduler's accounting for the memory that was used. */
  usage?: boolean;
  /** Also read the scripts, parameters and sheets that the tasks ran with. */
  methods?: boolean;
  /** List the tasks of the pipeline as it was last submitted, whatever its file holds now. */
  asSubmitted?: boolean;
}

export interface History {
  status: Status;
  /** The selected tasks. */
  tasks: TaskHistory[];
  /** The jobs as the pipeline defines them. */
  jobs: Job[];
  /** The pipeline file, from the work directory. Null for a pipeline given as an object. */
  file: string | null;
  /** When the run was first submitted. */
  submittedAt: number | null;
  /** Some tasks are still to be queued, and nothing is left that would queue them. */
  stalled: boolean;
  /** Present if the `methods` option was given. */
  methods?: Methods;
}
