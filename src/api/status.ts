// `flow status`, once or with `--watch`. Nothing here writes.
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import type { Note } from "../engine/notes.js";
import { PollBackoff } from "../engine/poll.js";
import type { SchedulerProvider } from "../status/queue.js";
import { type RunHealth, runHealth } from "../status/run-health.js";
import type { Listener, Status, Target } from "../types.js";
import { StatusBuilder } from "./describe.js";

/** Makes at most one query, and reports even if the scheduler does not answer. */
export async function status(
  target: Target,
  listener: Listener = {},
  schedulers?: SchedulerProvider,
): Promise<Status> {
  const monitor = await RunMonitor.open(target, { ...listener, pipeline: "current", schedulers });
  return (await describeRun(monitor)).status();
}

export async function describeRun(monitor: RunMonitor): Promise<StatusBuilder> {
  const snapshot = await monitor.snapshot({ query: true, outdated: true });
  const health = runHealth(snapshot);
  // A run can seem stalled only because a follow-up job wrote its step during the query.
  if (health.stalled && snapshot.run.history.isStale()) {
    const newer = await monitor.snapshot({ query: false, outdated: true });
    return StatusBuilder.of(newer, runHealth(newer));
  }
  return StatusBuilder.of(snapshot, health);
}

/** Gives the status, and again whenever it changes, until nothing more is going to happen. */
export async function* watch(target: Target, listener: Listener = {}): AsyncGenerator<Status> {
  for await (const change of watchWithNotes(target, listener)) yield change.status;
}

export async function* watchWithNotes(
  target: Target,
  listener: Listener,
): AsyncGenerator<{ status: Status; notes: Note[] }> {
  const monitor = await RunMonitor.open(target, { ...listener, pipeline: "current" });
  const poll = new PollBackoff(listener.signal);
  let shown = "";
  for (let isFirst = true; ; isFirst = false) {
    // Looking at inputs and outputs is costly, so only the first and the last status do it.
    let { snapshot, queried } = await poll.snapshot(monitor, isFirst);
    const health = runHealth(snapshot);
    const isLast = hasStopped(snapshot, health, queried);
    if (isLast && !isFirst) snapshot = await monitor.snapshot({ query: false, outdated: true });
    const builder = await StatusBuilder.of(snapshot, health);
    const status = builder.status();
    const summary = JSON.stringify([status.jobs, status.notes]);
    if (summary !== shown) yield { status, notes: builder.notes };
    if (isLast) return;
    await poll.pause(summary !== shown);
    shown = summary;
  }
}

function hasStopped({ run }: RunSnapshot, health: RunHealth, queried: boolean): boolean {
  if (!health.stalled) return health.atRest;
  return queried && !health.progressing && !run.history.isStale();
}
