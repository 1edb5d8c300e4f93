import { expect, test } from "vitest";
import { clock } from "../../src/render/quantities.js";
import { axisLabels, timelineOf } from "../../src/render/report/html/timeline.js";
import { attempt, failed, historyOf, START, task } from "./runs.js";

const ran = (queued: number, from: number, to: number) =>
  attempt({ queuedAt: START + queued, startedAt: START + from, endedAt: START + to });
const timeline = (...tasks) => timelineOf(historyOf(tasks), START + 1000);
/** The columns at which a count changes, with the new count. */
const changes = (counts) =>
  Object.fromEntries([...counts.entries()].filter(([x, count]) => count !== (counts[x - 1] ?? 0)));

test("the timeline counts the tasks that were queued and those that ran", () => {
  const [lane] = timeline(
    task("a[1]", [ran(0, 100, 500)]),
    task("a[2]", [ran(0, 300, 1000)]),
  ).lanes;
  expect(changes(lane.queued)).toEqual({ 0: 2, 101: 1, 301: 0 });
  expect(changes(lane.running)).toEqual({ 100: 1, 300: 2, 501: 1 });
});

test("a task that has not started is queued until now, and every job has a lane", () => {
  const waiting = task("a", [], { state: "queued", queuedAt: START });
  const { lanes } = timeline(waiting, task("b", [], { state: "blocked" }));
  expect(lanes.map(({ job, queued }) => [job, changes(queued)])).toEqual([
    ["a", { 0: 1 }],
    ["b", {}],
  ]);
});

test("the week between two submits is cut out", () => {
  const week = 7 * 86400;
  const { pauses, lanes } = timeline(task("a", [ran(0, 0, 493), ran(week, week, week + 493)]));
  expect(pauses).toEqual([500]);
  expect(changes(lanes[0].running)).toEqual({ 0: 1, 494: 0, 507: 1 });
});

test("a task that was blocked had waited until the failure", () => {
  const blocked = { state: "blocked", queuedAt: START, blockedBy: { id: "a", state: "failed" } };
  const { lanes } = timeline(
    task("a", [failed({ startedAt: START, endedAt: START + 400 })]),
    task("b", [], blocked),
    task("c", [ran(0, 0, 1000)]),
  );
  expect(changes(lanes[1].queued)).toEqual({ 0: 1, 401: 0 });
});

test.each([260, 640])(
  "after a failure at once, the resubmit has the axis's labels (%i px)",
  (pixels) => {
    const { scale } = timeline(task("a", [ran(0, 0, 1), ran(120, 120, 180)]));
    const [first, ...ticks] = axisLabels(scale, pixels).map(({ text }) => text);
    expect(first).toBe(clock(START + 120).slice(11));
    expect(ticks).toContain("+30s");
  },
);
