// `notify` on the scheduler double. Its follow-up jobs are run by the test, one at a time.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { RunPaths } from "../../src/store/paths.js";
import { cancel, clean, followUp, status, submit, wait } from "../model/api.js";
import { queued } from "../model/queued.js";

/** Each notification adds a line: the state, and how many tasks had run by then. */
const NOTIFY = `notify: { run: 'echo "$FLOW_STATE $(cat ran | wc -l)" >> told' }`;
const WORK = "echo >> ran";
const ONE = `${NOTIFY}\njobs: { a: { run: ${WORK} } }`;
const told = (p) => (existsSync(join(p.workdir, "told")) ? p.read("told").trim().split("\n") : []);
const notifiers = (p) => p.double.live.filter(({ job }) => job.job === "(follow-up)");

test.each([
  ["a chain", `jobs: { a: { run: ${WORK} }, b: { needs: a, run: ${WORK} } }`, {}, "done 2"],
  [
    "a retry after a kill",
    `jobs:
  a: { retry: 2, run: '${WORK}; [[ $FLOW_ATTEMPT == 3 ]] || kill -KILL $PPID' }
  b: { needs: a, run: ${WORK} }`,
    { accounting: true },
    "done 4",
  ],
  ...[
    { cap: 3, tellsCap: true },
    { cap: 5, tellsCap: false },
  ].map((quirks) => [
    `waves (${JSON.stringify(quirks)})`,
    `vars: { i: { from: 1, to: 5 } }\njobs: { a: { each: i, run: ${WORK} } }`,
    quirks,
    "done 5",
  ]),
  [
    "waves of which the last is blocked",
    `vars: { i: { from: 1, to: 5 } }
jobs: { a: { run: ${WORK}; false }, b: { needs: a, each: i, run: ${WORK} } }`,
    { cap: 3, tellsCap: true },
    "failed 1",
  ],
  [
    "a fan-out",
    `vars: { part: { lines: parts, after: split } }
jobs: { split: { run: ${WORK}; seq 2 > parts }, use: { each: part, run: ${WORK} } }`,
    {},
    "done 3",
  ],
  [
    "a fan-out whose file is missing",
    `vars: { part: { lines: parts, after: split } }
jobs: { split: { run: ${WORK} }, use: { each: part, run: ${WORK} } }`,
    {},
    "failed 1",
  ],
  ["a killed last task", `jobs: { a: { run: '${WORK}; kill -KILL $PPID' } }`, {}, "failed 1"],
  [
    "a blocked last task",
    `jobs: { a: { run: ${WORK}; false }, b: { needs: a, run: ${WORK} } }`,
    { cancelsOrphans: true },
    "failed 1",
  ],
  [
    "more jobs than one dependency list holds",
    `defaults: { run: ${WORK} }\njobs: { a: , b: , c: , d: , e: }`,
    { maxDependencies: 2 },
    "done 5",
  ],
])("runs once, at the end of %s", async (_, text, quirks, line) => {
  const p = await queued(`${NOTIFY}\n${text}`, { quirks });
  await p.drain();
  expect([told(p), p.double.live]).toEqual([[line], []]);
  await wait(p.target);
  expect(told(p)).toEqual([line]);
});

test("runs once for submits during a run, not for an idle one, and again after more", async () => {
  const p = await queued(`${NOTIFY}\nvars: { i: [1] }\njobs: { a: { each: i, run: ${WORK} } }`);
  await submit(p.target, { set: { i: "1,2" } });
  await submit(p.target);
  expect(notifiers(p)).toHaveLength(1);
  await p.drain();
  expect((await submit(p.target)).submissions).toEqual([]);
  await submit(p.target, { from: ["a[1]"] });
  await p.drain();
  await clean(p.target);
  await wait(p.target);
  expect(told(p)).toEqual(["done 2", "done 3"]);
});

test("a follow-up job that starts too early leaves another", async () => {
  const p = await queued(`${NOTIFY}\nvars: { i: [1] }\njobs: { a: { each: i, run: ${WORK} } }`);
  p.run("a");
  await submit(p.target, { set: { i: "1,2" } });
  const [early] = notifiers(p);
  await p.double.start(early);
  await followUp(new RunPaths(p.workdir, "p"), early.job.token);
  await p.double.finish(early, 0);
  expect([told(p), notifiers(p).length]).toEqual([[], 1]);
  await p.drain();
  expect(told(p)).toEqual(["done 2"]);
});

test("flow wait runs it if it is first, and the follow-up job does not repeat it", async () => {
  const p = await queued(ONE);
  p.run("a");
  await Promise.all([wait(p.target), wait(p.target)]);
  expect(told(p)).toEqual(["done 1"]);
  await p.drain();
  expect(told(p)).toEqual(["done 1"]);
});

test("a lost follow-up job is noted, and flow wait makes up for it", async () => {
  const p = await queued(ONE);
  p.run("a");
  await p.double.kill(notifiers(p)[0], "cancelled");
  expect((await status(p.target)).notes).toEqual([
    "notify has not run: its follow-up job left the queue without running\nRun it here with: flow wait",
  ]);
  expect((await wait(p.target)).status.notes).toEqual([]);
  expect(told(p)).toEqual(["done 1"]);
});

test.each([
  [[], []],
  [["b"], ["failed 1"]],
])("after cancelling %j it gives %j", async (selectors, lines) => {
  const p = await queued(`${NOTIFY}\njobs: { a: { run: ${WORK} }, b: { run: ${WORK} } }`);
  p.run("a");
  await cancel(p.target, { selectors });
  await p.drain();
  expect((await wait(p.target)).status.notes).toEqual([]);
  expect(told(p)).toEqual(lines);
});

test("one added during a run counts, and one added after it does not", async () => {
  const [during, after] = [[], []];
  for (const lines of [during, after]) {
    const p = await queued(`jobs: { a: { run: ${WORK} } }`);
    if (lines === after) await p.drain();
    p.target.definition.notify = { run: "echo $FLOW_STATE >> told" };
    await submit(p.target);
    await p.drain();
    await wait(p.target);
    lines.push(...told(p));
  }
  expect([during, after]).toEqual([["done"], []]);
});

test("when chooses the states, and the pipeline's script replaces the site's", async () => {
  const site = { "record-wait": "0s", notify: { when: "failed", run: "echo site >> told" } };
  const lines = [];
  for (const text of ["jobs: { a: { run: 'true' } }", "jobs: { a: { run: 'false' } }", ONE]) {
    const p = await queued(text, { site });
    await p.drain();
    lines.push(told(p));
  }
  expect(lines).toEqual([[], ["site"], ["done 1"]]);
});

test("values stay text, and a failure is shown and fails nothing", async () => {
  const p = await queued(`
vars: { to: "$(touch ran) 'x'", v: ["~!touch ran\\n~!touch ran"] }
notify: { run: 'echo "$to" > to; cp "$FLOW_SUMMARY" summary; echo no mail here; exit 4' }
jobs: { a: { each: v, run: "[[ -e fixed ]] || exit 3" } }`);
  await p.drain();
  expect(p.read("to")).toBe("$(touch ran) 'x'\n");
  expect(p.read("summary").replaceAll(p.workdir, ".")).toBe(`p: failed (1 failed)
in .

  a: 1 failed

Failed:
  a[~!touch ran%0A~!touch ran]: exit 3
    ./.flow/p/logs/1/a.1.1.log
`);
  p.write("fixed", "");
  await submit(p.target);
  await p.drain();
  const { succeeded, status } = await wait(p.target);
  expect([succeeded, existsSync(join(p.workdir, "ran"))]).toEqual([true, false]);
  expect(status.notes).toEqual([
    expect.stringMatching(/^the notify script failed \(exit 4\); its log is .*\n {2}no mail here$/),
  ]);
});
