import type { Listener, Status, Target } from "../types.js";
import { Description } from "./describe.js";
import { Pace } from "../engine/poll.js";
import { prospectOf } from "../engine/run-health.js";
import { Viewer } from "../engine/monitor.js";

/** Where a run stands. It makes at most one query, writes nothing, and reports even when the scheduler does not answer. */
export async function status(target: Target, listener: Listener = {}): Promise<Status> {
  return (await look(await Viewer.open(target, listener, "current"))).description.status();
}

/** A first view of a run. One that seems stalled may only have been overtaken by a follow-up, so that is checked. */
export async function look(
  viewer: Viewer,
): Promise<{ description: Description; view: Awaited<ReturnType<Viewer["view"]>> }> {
  let view = await viewer.view({ query: true, outdated: true });
  let prospect = prospectOf(view);
  if (prospect.stalled && view.scene.ledger.isBehind()) {
    view = await viewer.view({ query: false, outdated: true });
    prospect = prospectOf(view);
  }
  return { description: await Description.of(view, prospect), view };
}

/** The status, again whenever it changes, until nothing is on its way. */
export async function* watch(target: Target, listener: Listener = {}): AsyncGenerator<Status> {
  const viewer = await Viewer.open(target, listener, "current");
  const pace = new Pace(listener.signal);
  let shown = "";
  for (let outdated = true; ; outdated = false) {
    const { view, asked } = await pace.view(viewer, outdated);
    const prospect = prospectOf(view);
    const over =
      !view.scene.observer.busy &&
      (prospect.stalled
        ? asked && !view.scene.ledger.isBehind() && !prospect.moving
        : !prospect.queued && !prospect.owed);
    // Inputs and outputs are looked at only for the first and last picture.
    const last = over && !outdated ? await viewer.view({ query: false, outdated: true }) : view;
    const now = (await Description.of(last, prospect)).status();
    const picture = JSON.stringify([now.jobs, now.notes]);
    if (picture !== shown) yield now;
    if (over) return;
    await pace.pause(picture !== shown);
    shown = picture;
  }
}
