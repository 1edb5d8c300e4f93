// What `logs` and `report` read about a run's attempts.
import type { Reason } from "../pipeline/model.js";
import type { Listener, State, Status, TaskStatus } from "../types.js";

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
  asked: { cpus: number; memoryMb: number | null; seconds: number | null };
  used: { cpuSeconds: number | null; memoryMb: number | null };
}

export interface HistoryOptions extends Listener {
  /** Default: every task. */
  selectors?: string[];
  /** Ask the scheduler's accounting for the memory that was used. */
  usage?: boolean;
}

export interface History {
  status: Status;
  /** The selected tasks, each with the attempts that started and are still kept, oldest first. */
  tasks: (TaskStatus & { attempts: AttemptRecord[] })[];
}
