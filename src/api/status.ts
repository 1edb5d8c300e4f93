import { RunMonitor } from "../engine/monitor.js";
import { PollBackoff } from "../engine/poll.js";
import { runHealth } from "../engine/run-health.js";
import type { Listener, Status, Target } from "../types.js";
import { StatusBuilder } from "./describe.js";

/** Where a run stands. It makes at most one query, writes nothing, and reports even when the scheduler does not answer. */
export async function status(target: Target, listener: Listener = {}): Promise<Status> {
  return (await look(await RunMonitor.open(target, listener, "current"))).builder.status();
}

/** A first view of a run. One that seems stalled may only have been overtaken by a follow-up, so that is checked. */
export async function look(
  monitor: RunMonitor,
): Promise<{ builder: StatusBuilder; snapshot: Awaited<ReturnType<RunMonitor["snapshot"]>> }> {
  let snapshot = await monitor.snapshot({ query: true, outdated: true });
  let health = runHealth(snapshot);
  if (health.stalled && snapshot.scene.history.isStale()) {
    snapshot = await monitor.snapshot({ query: false, outdated: true });
    health = runHealth(snapshot);
  }
  return { builder: await StatusBuilder.of(snapshot, health), snapshot };
}

/** The status, again whenever it changes, until nothing is on its way. */
export async function* watch(target: Target, listener: Listener = {}): AsyncGenerator<Status> {
  const monitor = await RunMonitor.open(target, listener, "current");
  const poll = new PollBackoff(listener.signal);
  let shown = "";
  for (let outdated = true; ; outdated = false) {
    const { snapshot, asked } = await poll.snapshot(monitor, outdated);
    const health = runHealth(snapshot);
    const over =
      !snapshot.scene.queue.lockedByOther &&
      (health.stalled
        ? asked && !snapshot.scene.history.isStale() && !health.progressing
        : !health.queued && !health.owed);
    // Inputs and outputs are looked at only for the first and last picture.
    const last =
      over && !outdated ? await monitor.snapshot({ query: false, outdated: true }) : snapshot;
    const now = (await StatusBuilder.of(last, health)).status();
    const picture = JSON.stringify([now.jobs, now.notes]);
    if (picture !== shown) yield now;
    if (over) return;
    await poll.pause(picture !== shown);
    shown = picture;
  }
}
