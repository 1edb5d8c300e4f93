// The attempts of a run's tasks, for `flow logs` and `flow report`.
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { stateOfExecution } from "../status/attempt-state.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { Execution } from "../store/claim.js";
import { type Attempt, attemptNumberOf, wasCancelled } from "../store/model.js";
import { select } from "../tasks/selector.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Target, TaskStatus } from "../types.js";
import type { AttemptRecord, History, HistoryOptions } from "./history-types.js";
import { describeRun } from "./status.js";

/** The status, and the attempts of the selected tasks. This opens a file for each attempt. */
export async function history(
  target: Target,
  options: HistoryOptions = {},
  schedulers?: SchedulerProvider,
): Promise<History> {
  const monitor = await RunMonitor.open(target, { ...options, pipeline: "current", schedulers });
  const builder = await describeRun(monitor);
  const { snapshot } = builder;
  const { tasks, client, queue } = snapshot;
  const selected = options.selectors?.length ? select(tasks, options.selectors).tasks : undefined;
  const found: { status: TaskStatus; attempts: Attempt[]; latest: Attempt | undefined }[] = [];
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      if (selected && !selected[job.offset + task]) return;
      const latest = snapshot.latest.of(job.offset + task);
      found.push({
        status: builder.task(job, task),
        attempts: keptAttempts(latest, snapshot),
        latest,
      });
    });
  }
  const attempts = found.flatMap((each) => each.attempts);
  await client.fetchExitCauses(
    queue,
    attempts.filter((attempt) => needsExitCause(attempt, snapshot)),
  );
  // The scheduler measures an allocation, which says little of one task in a pack.
  const measured = options.usage ? attempts.filter(({ array }) => array.pack === 1) : [];
  const usage = await client.accounting(measured);
  const peakMemory = new Map(measured.map((attempt, nth) => [attempt, usage[nth]!.peakMemoryMb]));
  return {
    status: builder.status(),
    tasks: found.map(({ status, attempts: own, latest }) => ({
      ...status,
      attempts: own.flatMap((attempt) => {
        const records = recordsOf(attempt, snapshot, attempt === latest ? status : undefined);
        const last = records.at(-1);
        if (last) last.used.memoryMb = peakMemory.get(attempt) ?? null;
        return records;
      }),
    })),
  };
}

/** A task's attempts that started and whose logs have not been deleted, oldest first. */
function keptAttempts(latest: Attempt | undefined, { run }: RunSnapshot): Attempt[] {
  const attempts: Attempt[] = [];
  for (let attempt = latest; attempt; attempt = attempt.previous) {
    if (run.records.keptExecutions(attempt) > 0) attempts.unshift(attempt);
  }
  return attempts;
}

function needsExitCause(attempt: Attempt, { run, queue }: RunSnapshot): boolean {
  const last = run.records.claim(attempt).executions.at(-1);
  if (last?.outcome === "done" || wasCancelled(attempt)) return false;
  if (!last?.outcome && queue.isPendingOrRunning(attempt)) return false;
  return stateOfExecution(last, queue.exitCause(attempt)).needsExitCause ?? false;
}

/** One record for each run of the script. `status` is given for a task's latest attempt. */
function recordsOf(
  attempt: Attempt,
  snapshot: RunSnapshot,
  status: TaskStatus | undefined,
): AttemptRecord[] {
  const { records } = snapshot.run;
  const { array } = attempt;
  const { executions } = records.claim(attempt);
  const earlierLogs = records.earlierLogs(attempt);
  const { cpus = 1, memoryMb = null, seconds = null } = array.resources;
  return executions.flatMap((execution, nth) => {
    const isLast = nth === executions.length - 1;
    const log = records.log(attempt, nth);
    if (!isLast && !earlierLogs.includes(log)) return [];
    const end = isLast ? endOfLast(attempt, execution, snapshot, status) : endOf(execution);
    return {
      attempt: attemptNumberOf(attempt) + nth,
      ...end,
      exitCode: execution.exitCode ?? null,
      log,
      host: execution.host,
      queuedAt: nth === 0 ? array.step.header.startedAt : execution.startedAt,
      startedAt: execution.startedAt,
      endedAt: execution.endedAt ?? null,
      asked: { cpus, memoryMb, seconds },
      used: { cpuSeconds: execution.cpuSeconds ?? null, memoryMb: null },
    };
  });
}

type End = Pick<AttemptRecord, "state" | "reason">;

/** Only an attempt's last execution can be running, or have been ended by the scheduler. */
function endOfLast(
  attempt: Attempt,
  execution: Execution,
  { queue }: RunSnapshot,
  status: TaskStatus | undefined,
): End {
  if (execution.outcome === "done") return { state: "done", reason: null };
  if (status && ["running", "unknown", "cancelled"].includes(status.state)) {
    return { state: status.state, reason: null };
  }
  if (!execution.outcome && queue.isPendingOrRunning(attempt)) {
    return { state: "running", reason: null };
  }
  if (wasCancelled(attempt)) return { state: "cancelled", reason: null };
  return endOf(execution, queue.exitCause(attempt));
}

function endOf(execution: Execution, exitCause?: Parameters<typeof stateOfExecution>[1]): End {
  const { state, reason } = stateOfExecution(execution, exitCause);
  return { state: state === "cancelled" ? "cancelled" : "failed", reason: reason ?? null };
}
