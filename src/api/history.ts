import { ofTry } from "../status/attempt-state.js";
import { type Attempt, type Batch, elementOf, numberOf } from "../store/history.js";
import type { Records } from "../store/records.js";
import { forEachTask } from "../tasks/task-graph.js";
import { select } from "../tasks/selector.js";
import type { Observer } from "../status/queue.js";
import { look } from "./status.js";
import type { AttemptRecord, History, HistoryOptions, Target, TaskStatus } from "../types.js";
import { Viewer } from "../engine/monitor.js";

/** The status, and the attempts of the selected tasks. This opens a file for each attempt. */
export async function history(target: Target, options: HistoryOptions = {}): Promise<History> {
  const { description, view } = await look(await Viewer.open(target, options, "current"));
  const { observer, records } = view.scene;
  const { tasks, latest } = view.assessment.survey.evidence;
  const selected = options.selectors?.length ? select(tasks, options.selectors).tasks : undefined;
  const measured: [AttemptRecord, Batch, number][] = [];
  const gather = (): History["tasks"] => {
    const found: History["tasks"] = [];
    measured.length = 0;
    for (const job of tasks.jobs) {
      forEachTask(job, (task) => {
        if (selected && !selected[job.offset + task]) return;
        const status = description.task(job, task);
        const attempts: AttemptRecord[] = [];
        for (let attempt = latest.of(job.offset + task); attempt; attempt = attempt.previous) {
          const isLatest = attempt.batch === latest.batchOf(job.offset + task);
          const own = recordsOf(attempt, records, observer, isLatest ? status : undefined);
          attempts.unshift(...own);
          // The scheduler measures an allocation, which says little of one task in a pack.
          if (own.length > 0 && !attempt.batch.pack) measured.push([own.at(-1)!, attempt.batch, elementOf(attempt)]);
        }
        found.push({ ...status, attempts });
      });
    }
    return found;
  };
  let found = gather();
  if (await observer.findCauses()) found = gather();
  if (options.usage) {
    const accounts = await observer.accounts(measured.map(([, batch, element]) => [batch, element]));
    for (const [n, [record]] of measured.entries()) record.used.memoryMb = accounts[n]!.peakMemoryMb ?? null;
  }
  return { status: description.status(), tasks: found };
}

function recordsOf(
  attempt: Attempt,
  records: Records,
  observer: Observer,
  status: TaskStatus | undefined,
): AttemptRecord[] {
  if (records.kept(attempt) === 0) return [];
  const { batch } = attempt;
  const element = elementOf(attempt);
  const { tries } = records.claim(attempt);
  const earlier = records.earlierLogs(attempt);
  return tries.flatMap((each, nth) => {
    const last = nth === tries.length - 1;
    if (!last && !earlier.includes(records.log(attempt, nth))) return [];
    let end: Pick<AttemptRecord, "state"> & { reason?: AttemptRecord["reason"] } = { state: "done" };
    if (each.outcome !== "done") {
      const presence = observer.presence(batch, element);
      if (last && status && ["running", "unknown", "cancelled"].includes(status.state)) end = { state: status.state };
      else if (last && !each.outcome && (presence === "running" || presence === "pending")) end = { state: "running" };
      else if (last && batch.step.cancelled.has(batch.first + attempt.index)) end = { state: "cancelled" };
      else {
        const { phase, reason } = ofTry(each, () => (last ? observer.cause(batch, element) : undefined));
        end = { state: phase === "cancelled" ? "cancelled" : "failed", reason };
      }
    }
    const { cpus = 1, memoryMb = null, seconds = null } = batch.resources;
    return {
      attempt: numberOf(attempt) + nth,
      state: end.state,
      reason: end.reason ?? null,
      exitCode: each.exitCode ?? null,
      log: records.log(attempt, nth),
      host: each.host,
      queuedAt: nth === 0 ? batch.step.header.at : each.startedAt,
      startedAt: each.startedAt,
      endedAt: each.endedAt ?? null,
      asked: { cpus, memoryMb, seconds },
      used: { cpuSeconds: each.cpuSeconds ?? null, memoryMb: null },
    };
  });
}
