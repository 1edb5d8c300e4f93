// Retries that are queued while the rest of their array is still to run.
import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { RunPaths } from "../../src/store/paths.js";
import { followUp, status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

/** Exit 137 may be a kill for memory, so the wrapper does not retry it in place. */
const pipeline = (count: number, keys = "retry: 1") => `
vars: { i: { from: 1, to: ${count} } }
jobs:
  a: { each: i, ${keys}, run: '((FLOW_ATTEMPT > 1 || i == ${count})) || exit 137' }
  b: { each: i, needs: a, run: 'echo $i >> ran' }`;
const quirks = { startsEarly: true, accounting: true, knowsElements: true };

const followUps = (p) => p.double.jobs.filter(({ job }) => job === "(follow-up)");

async function runEarlyFollowUp(p): Promise<void> {
  const element = p.double.startable.find(({ job }) => job.job === "(follow-up)");
  await p.double.start(element);
  await followUp(new RunPaths(p.workdir, "p"), element.job.token, {});
  await p.double.finish(element, 0);
}

test("twenty failures make one call, and share one follow-up job and one array", async () => {
  const p = await queued(pipeline(21), { quirks });
  const { wrapper, id } = followUps(p).at(-1);
  for (let element = 1; element <= 20; element++) p.run("a", element);
  expect(readFileSync(`${wrapper[0]}.start-${id}`, "utf8")).toBe("\n");

  const before = p.double.jobs.length;
  await runEarlyFollowUp(p);
  const added = p.double.jobs.slice(before).map(({ job, size }) => `${job} ${size}`);
  expect(added).toEqual(["a 20", "b 20", "(follow-up) 1"]);
  expect((await p.task("a[21]")).state).toBe("queued");
});

test("a failure that finds the command taken starts the next early follow-up job", async () => {
  const p = await queued(pipeline(4), { quirks });
  const first = p.latest("a");
  p.run("a", 1);
  p.double.around = async (point) => {
    // The follow-up job has read the queue, and has not yet written its successor's command.
    if (point === "before release") await p.double.start(first.elements[1]);
  };
  await runEarlyFollowUp(p);
  p.double.around = async () => {};
  await runEarlyFollowUp(p);
  expect(await p.task("a[2]")).toMatchObject({ state: "queued", attempt: 2 });
  await p.drain();
  expect(p.read("ran").split("\n").sort().join("")).toBe("1234");
});

test("without the command, the retry comes at the end of the array", async () => {
  const p = await queued(pipeline(3), { quirks });
  rmSync(new RunPaths(p.workdir, "p").earlyFollowUp);
  await p.drain();
  expect(await status(p.target)).toMatchObject({ counts: { done: 6 }, notes: [] });
});

test("a second submit queues no second early follow-up job", async () => {
  const p = await queued(pipeline(3), { quirks });
  expect((await submit(p.target)).submissions).toEqual([]);
});

test.each([
  ["several tasks", pipeline(3), Infinity, 2],
  ["one task", pipeline(1), Infinity, 1],
  ["a limit", pipeline(3, "retry: 1, limit: 2"), Infinity, 1],
  ["retries in place only", pipeline(3, "retry: { times: 1, for: [3] }"), Infinity, 0],
  ["no place to spare", pipeline(3), 7, 1],
])("the number of follow-up jobs with %s", async (_, text, cap, count) => {
  const p = await queued(text, { quirks: { ...quirks, cap, tellsCap: true } });
  expect(followUps(p)).toHaveLength(count);
});
