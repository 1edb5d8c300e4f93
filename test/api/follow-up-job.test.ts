// A follow-up job under a queue limit that is unreported, or that other jobs have used up.
import { expect, test } from "vitest";
import { runFollowUpJob } from "../../src/api/follow-up.js";
import { RunPaths } from "../../src/store/paths.js";
import { status, wait } from "../model/api.js";
import { queued } from "../model/queued.js";

const tasks = (count: number, keys = "") =>
  `vars: { i: { from: 1, to: ${count} } }\njobs: { a: { each: i, ${keys} run: "echo $i >> ran" } }`;
const oneTo = (count: number) => Array.from({ length: count }, (_, n) => `${n + 1}\n`).join("");

test.each([
  [3, 4, ""],
  [3, 5, ""],
  [4, 5, ""],
  [4, 5, "retry: 1,"],
  [4, 6, "retry: 1,"],
  [5, 6, "retry: 1,"],
])("an unreported limit of %i is enough for %i tasks (%s)", async (cap, count, keys) => {
  const p = await queued(tasks(count, keys), { quirks: { cap } });
  await p.drain();
  expect(p.read("ran")).toBe(oneTo(count));
});

/** Runs the first wave, and starts the follow-up job that is to submit the second. */
async function beforeSecondWave(cap: number) {
  const p = await queued(tasks(6), { quirks: { cap } });
  for (const task of p.double.startable) await p.double.start(task);
  const [element] = p.latest("(follow-up)").elements;
  await p.double.start(element);
  const run = (extras = {}, pause = async () => {}) =>
    runFollowUpJob(new RunPaths(p.workdir, "p"), element.job.token, {
      log() {},
      pause,
      schedulers: {
        open: async () => ({ ...p.double.scheduler(), ...extras }),
        detect: async () => "slurm",
      },
    });
  return { p, element, run };
}

test.each([1, 2])("a follow-up job is requeued for as long as the limit is %i", async (cap) => {
  const { p, element, run } = await beforeSecondWave(4);
  const requeued: string[] = [];
  const requeue = async (id: string) => void requeued.push(id);
  p.double.quirks.cap = cap;
  for (let times = 1; times <= 3; times++) {
    expect(await run({ requeue })).toBe(75);
    await p.double.finish(element, 75);
    element.state = "pending";
    expect((await status(p.target)).notes.join()).toContain("a follow-up job will submit them");
    await p.double.start(element);
  }
  expect(requeued).toEqual(Array(3).fill(element.job.id));

  p.double.quirks.cap = 4;
  expect(await run({ requeue })).toBe(0);
  await p.double.finish(element, 0);
  await p.drain();
  expect(p.read("ran")).toBe(oneTo(6));
});

test("where there is no requeue, a follow-up job submits its own replacement", async () => {
  const { p, element, run } = await beforeSecondWave(4);
  p.double.quirks.cap = 2;
  expect(await run()).toBe(75);
  await p.double.finish(element, 75);
  expect(p.double.live.map(({ job }) => job.token)).toEqual([element.job.token]);

  p.double.quirks.cap = 4;
  await p.drain();
  expect(p.read("ran")).toBe(oneTo(6));
  expect(await status(p.target)).toMatchObject({ counts: { done: 6 }, notes: [] });
});

test("a follow-up job outlasts a scheduler that is down for many tries", async () => {
  const { p, element, run } = await beforeSecondWave(4);
  let pauses = 0;
  p.double.down = true;
  const pause = async () => {
    p.double.down = ++pauses < 12;
  };
  expect([await run({}, pause), pauses]).toEqual([0, 12]);
  await p.double.finish(element, 0);
  await p.drain();
  expect(p.read("ran")).toBe(oneTo(6));
});

test("wait submits the next wave while a follow-up job is back in the queue", async () => {
  const { p, element, run } = await beforeSecondWave(4);
  p.double.quirks.cap = 2;
  await p.double.finish(element, await run({ requeue: async () => {} }));
  element.state = "pending";
  const stop = new AbortController();
  const onEvent = ({ message }) => message?.includes("flow wait has queued") && stop.abort();
  await expect(wait(p.target, { signal: stop.signal, onEvent })).rejects.toThrow();
  expect(p.double.live.map(({ job }) => job.job)).toEqual(["(follow-up)", "a"]);
});
