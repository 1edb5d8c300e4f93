// Limits on queued jobs that cover one queue each, as a QOS's do.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { submit } from "../model/api.js";
import { SchedulerDouble } from "../model/scheduler-double.js";

/** `queues` gives each limited queue's maximum and its use. `debug` is the default queue. */
class DoubleWithQueues extends SchedulerDouble {
  scheduler() {
    const plain = super.scheduler();
    const queueLimits = ({ resources: { queue = "debug" } }) => {
      const [max, used = 0] = this.quirks.queues[queue] ?? [];
      return max === undefined ? [] : [{ name: queue, max, used }];
    };
    return { ...plain, limits: async () => ({ ...(await plain.limits()), queueLimits }) };
  }
}

/** A line for each submission: `job×size in queue`. */
async function submitted(jobs: string, queues: object, site = "") {
  const workdir = mkdtempSync(join(tmpdir(), "flow-plan-"));
  onTestFinished(() => rmSync(workdir, { recursive: true }));
  writeFileSync(join(workdir, "flow.site.yaml"), site);
  const double = new DoubleWithQueues({ maxArray: 1000, maxDependencies: 100, queues });
  const definition = {
    name: "p",
    vars: { s: { from: 1, to: 100 } },
    defaults: { run: "true" },
    jobs: parse(jobs),
  };
  await submit({ workdir, definition });
  return double.jobs.map(
    ({ job, size, resources }) => `${job}×${size} in ${resources.queue ?? "debug"}`,
  );
}

const wide = "wide: { each: s, resources: { queue: big } }";

test("the default queue's limit does not hold back a job that goes elsewhere", async () => {
  expect(await submitted(wide, { debug: [5, 5], big: [5000] })).toEqual(["wide×100 in big"]);
});

test("each job takes slots of its own queue's limit alone", async () => {
  const jobs = `{ first: {}, ${wide.replace("each: s", "each: s, needs: first")}, last: { needs: wide } }`;
  expect(await submitted(jobs, { debug: [2], big: [100] })).toEqual([
    "first×1 in debug",
    "wide×100 in big",
    "last×1 in debug",
  ]);
});

test("a wave leaves a slot for its follow-up only where the two share a limit", async () => {
  expect(await submitted(wide, { big: [13, 2] })).toEqual([
    "wide×5 in big",
    "wide×5 in big",
    "(follow-up)×1 in big",
  ]);
  const site = "follow-up: { resources: { queue: debug } }";
  expect(await submitted(wide, { debug: [1], big: [12, 2] }, site)).toEqual([
    "wide×5 in big",
    "wide×5 in big",
    "(follow-up)×1 in debug",
  ]);
});

test("nothing is queued if the follow-up's own queue is full", async () => {
  const site = "follow-up: { resources: { queue: debug } }";
  await expect(submitted(wide, { debug: [3, 3], big: [10] }, site)).rejects.toThrow(
    "your queue is full (3 jobs), with no place even for a follow-up job",
  );
});

test("a queue that other jobs fill is waited for", async () => {
  const site = "follow-up: { resources: { queue: debug } }";
  expect(await submitted(wide, { big: [10, 10] }, site)).toEqual(["(follow-up)×1 in debug"]);
});

test("max-queued replaces the limits that the scheduler reports for a queue", async () => {
  expect(await submitted(wide, { big: [5] }, "max-queued: 200")).toEqual(["wide×100 in big"]);
});
