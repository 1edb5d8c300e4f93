// What submit, resubmit and a follow-up job ask the engine to do.
import type { SchedulerName } from "../pipeline/model.js";
import type { Overrides } from "../plan/input.js";
import type { TaskRequest } from "../rerun/policy.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { Lock } from "../system/lock.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";
import type { Params, PipelineSource } from "./source.js";

export interface ReconcileRequest extends Listener {
  command: "submit" | "resubmit" | "follow-up";
  runId: string;
  source: PipelineSource;
  params: Params;
  scheduler: SchedulerName;
  /** The scheduler is this machine only because no other was found. */
  isFallback?: boolean;
  schedulers: SchedulerProvider;
  /** Looks the command's selectors up. It is called again whenever more jobs have been expanded. */
  select?(tasks: TaskGraph): Omit<TaskRequest, "command">;
  overrides?: Overrides;
  /** Throw AccountingPendingError, and do not retry, while the cause of a kill is unknown. */
  waitForAccounting?: boolean;
  /** The run's lock. A dry run has none, and writes nothing. */
  lock: Lock | undefined;
}
