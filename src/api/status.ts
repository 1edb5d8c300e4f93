// `flow status`, once or with `--watch`. Nothing here writes.
import { PollBackoff, RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import type { Note } from "../engine/notes.js";
import { type RunHealth, runHealth } from "../status/health.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { Status, StatusOptions, Target } from "../types.js";
import { StatusBuilder } from "./describe.js";

/** Makes at most one query, and reports even if the scheduler does not answer. */
export async function status(
  target: Target,
  options: StatusOptions = {},
  schedulers?: SchedulerProvider,
): Promise<Status> {
  const monitor = await RunMonitor.open(target, { ...options, pipeline: "current", schedulers });
  return (await describeRun(monitor)).fullStatus(options);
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

export interface WatchOptions extends StatusOptions {
  /** Give the status at every look, since its times move even while no task's state does. */
  everyLook?: boolean;
}

/** Gives the status, and again whenever it changes, until nothing more is going to happen. */
export async function* watch(target: Target, options: WatchOptions = {}): AsyncGenerator<Status> {
  for await (const change of watchWithNotes(target, options)) yield change.status;
}

export async function* watchWithNotes(
  target: Target,
  options: WatchOptions,
): AsyncGenerator<{ status: Status; notes: Note[] }> {
  const monitor = await RunMonitor.open(target, { ...options, pipeline: "current" });
  const poll = new PollBackoff(options.signal);
  let shown = "";
  for (let isFirst = true; ; isFirst = false) {
    // Looking at inputs and outputs is costly, so only the first and the last status do it.
    let { snapshot, queried } = await poll.snapshot(monitor, isFirst);
    const health = runHealth(snapshot);
    const isLast = hasStopped(snapshot, health, queried);
    if (isLast && !isFirst) snapshot = await monitor.snapshot({ query: false, outdated: true });
    const builder = await StatusBuilder.of(snapshot, health);
    const status = builder.fullStatus(options);
    const summary = JSON.stringify([status.jobs, status.notes]);
    if (summary !== shown || options.everyLook) yield { status, notes: builder.notes };
    if (isLast) return;
    await poll.pause(summary !== shown);
    shown = summary;
  }
}

function hasStopped({ run }: RunSnapshot, health: RunHealth, queried: boolean): boolean {
  if (!health.stalled) return health.atRest;
  return queried && !health.progressing && !run.history.isStale();
}
