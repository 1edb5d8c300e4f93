import { RunMonitor } from "../engine/monitor.js";
import { stateOfExecution } from "../status/attempt-state.js";
import type { QueueClient } from "../status/queue.js";
import { type Attempt, elementOf, type JobArray, numberOf } from "../store/history.js";
import type { Records } from "../store/records.js";
import { select } from "../tasks/selector.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Target, TaskStatus } from "../types.js";
import type { AttemptRecord, History, HistoryOptions } from "./history-types.js";
import { look } from "./status.js";

/** The status, and the attempts of the selected tasks. This opens a file for each attempt. */
export async function history(target: Target, options: HistoryOptions = {}): Promise<History> {
  const { builder, snapshot } = await look(await RunMonitor.open(target, options, "current"));
  const { queue, records } = snapshot.scene;
  const { tasks, latest } = snapshot.analysis.taskStates.evidence;
  const selected = options.selectors?.length ? select(tasks, options.selectors).tasks : undefined;
  const measured: [AttemptRecord, JobArray, number][] = [];
  const gather = (): History["tasks"] => {
    const found: History["tasks"] = [];
    measured.length = 0;
    for (const job of tasks.jobs) {
      forEachTask(job, (task) => {
        if (selected && !selected[job.offset + task]) return;
        const status = builder.task(job, task);
        const attempts: AttemptRecord[] = [];
        for (let attempt = latest.of(job.offset + task); attempt; attempt = attempt.previous) {
          const isLatest = attempt.array === latest.arrayOf(job.offset + task);
          const own = recordsOf(attempt, records, queue, isLatest ? status : undefined);
          attempts.unshift(...own);
          // The scheduler measures an allocation, which says little of one task in a pack.
          if (own.length > 0 && !attempt.array.pack)
            measured.push([own.at(-1)!, attempt.array, elementOf(attempt)]);
        }
        found.push({ ...status, attempts });
      });
    }
    return found;
  };
  let found = gather();
  if (await queue.findCauses()) found = gather();
  if (options.usage) {
    const accounts = await queue.accounts(measured.map(([, array, element]) => [array, element]));
    for (const [n, [record]] of measured.entries())
      record.used.memoryMb = accounts[n]!.peakMemoryMb ?? null;
  }
  return { status: builder.status(), tasks: found };
}

function recordsOf(
  attempt: Attempt,
  records: Records,
  queue: QueueClient,
  status: TaskStatus | undefined,
): AttemptRecord[] {
  if (records.kept(attempt) === 0) return [];
  const { array } = attempt;
  const element = elementOf(attempt);
  const { executions } = records.claim(attempt);
  const earlier = records.earlierLogs(attempt);
  return executions.flatMap((each, nth) => {
    const last = nth === executions.length - 1;
    if (!last && !earlier.includes(records.log(attempt, nth))) return [];
    let end: Pick<AttemptRecord, "state"> & { reason?: AttemptRecord["reason"] } = {
      state: "done",
    };
    if (each.outcome !== "done") {
      const queueState = queue.queueState(array, element);
      if (last && status && ["running", "unknown", "cancelled"].includes(status.state))
        end = { state: status.state };
      else if (last && !each.outcome && (queueState === "running" || queueState === "pending"))
        end = { state: "running" };
      else if (last && array.step.cancelled.has(array.first + attempt.index))
        end = { state: "cancelled" };
      else {
        const { phase, reason } = stateOfExecution(each, () =>
          last ? queue.cause(array, element) : undefined,
        );
        end = { state: phase === "cancelled" ? "cancelled" : "failed", reason };
      }
    }
    const { cpus = 1, memoryMb = null, seconds = null } = array.resources;
    return {
      attempt: numberOf(attempt) + nth,
      state: end.state,
      reason: end.reason ?? null,
      exitCode: each.exitCode ?? null,
      log: records.log(attempt, nth),
      host: each.host,
      queuedAt: nth === 0 ? array.step.header.at : each.startedAt,
      startedAt: each.startedAt,
      endedAt: each.endedAt ?? null,
      asked: { cpus, memoryMb, seconds },
      used: { cpuSeconds: each.cpuSeconds ?? null, memoryMb: null },
    };
  });
}
