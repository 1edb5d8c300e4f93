import { expect, test } from "vitest";
import { AccountingPendingError } from "../../src/engine/errors.js";
import { RunPaths } from "../../src/store/paths.js";
import { followUp, resubmit, status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

/** The script's parent is its worker, whose parent runs the pack. */
const KILL_PACK = "{ read -r _ _ _ pack _ </proc/$PPID/stat; kill -KILL $pack $PPID; }";

test.each([true, false])(
  "members whose pack is killed before their turn use up no retry (accounting: %s)",
  async (accounting) => {
    const p = await queued(
      `
vars: { i: [1, 2, 3] }
jobs: { a: { each: i, pack: 3, retry: 1, run: '[[ $i == 3 || $FLOW_ATTEMPT == 2 ]] || ${KILL_PACK}' } }`,
      { quirks: { accounting } },
    );
    await p.drain();
    expect(
      (await status(p.target)).tasks.map(({ state, attempt }) => `${state} ${attempt}`),
    ).toEqual(["done 2", "done 2", "done 1"]);
  },
);

test("a pack is made smaller when more time for each member would pass the site's maximum", async () => {
  const p = await queued(
    `
vars: { i: [1, 2, 3, 4] }
jobs: { a: { each: i, pack: 4, retry: 1, resources: { time: 10m }, run: 'false' } }`,
    { quirks: { accounting: true, ceiling: { seconds: 3000 } } },
  );
  await p.double.kill(p.latest("a").elements[0], "cancelled");
  await resubmit(p.target, { time: "20m" });
  expect(p.latest("a")).toMatchObject({ size: 2, resources: { seconds: 2402 } });
});

const SHEET = (split) => `
vars: { parts: { sheet: parts.csv, after: split }, seed: { random: "\${runs}" } }
jobs:
  split: { run: '${split}' }
  work: { each: [part, seed], run: "true" }
  gather: { needs: work, run: 'echo \${#all_part[@]} > gathered' }
  summary: { needs: { job: gather, when: always }, run: "true" }`;

test.each(["false", 'printf "part,runs\\n\\"a" > parts.csv; false'])(
  "when the job that writes a sheet fails, the always task runs, and resubmit goes on: %s",
  async (failing) => {
    const p = await queued(SHEET(`[[ ! -e fixed ]] || exec cp fixed parts.csv; ${failing}`));
    await p.drain();
    const { jobs, notes } = await status(p.target);
    expect([...jobs.map(({ job, state }) => `${job} ${state}`), ...notes]).toEqual([
      "split failed",
      "work blocked",
      "gather blocked",
      "summary done",
    ]);
    p.write("fixed", "part,runs\na,1\nb,2\n");
    await resubmit(p.target);
    await p.drain();
    expect([(await status(p.target)).counts, p.read("gathered")]).toEqual([{ done: 6 }, "2\n"]);
  },
);

test("an optional sheet that is an empty file at run time gives no tasks", async () => {
  const p = await queued(SHEET(": > parts.csv").replace("after: split", "$&, optional: true"));
  await p.drain();
  expect(await p.states()).toEqual({ split: "done", gather: "done", summary: "done" });
  expect(p.read("gathered")).toBe("0\n");
});

test("submit --until does not drop a fan-out that its follow-up is about to send", async () => {
  const p = await queued(`
vars: { part: { lines: parts, after: split } }
jobs: { split: { run: echo a > parts }, work: { each: part, run: "true" } }`);
  p.run("split");
  await submit(p.target, { until: ["split"] });
  await p.drain();
  expect(await p.states()).toEqual({ split: "done", "work[a]": "done" });
});

test("a cap with no room beside the follow-ups is an error, not an endless chain of them", async () => {
  const text = "vars: { i: [1, 2, 3, 4] }\njobs: { a: { each: i, retry: 1, run: 'true' } }";
  const p = await queued(text, { quirks: { cap: 3, tellsCap: true } });
  await expect(p.drain()).rejects.toThrow(
    "a queue limit of 3 jobs leaves no place for a task beside flow's follow-up jobs",
  );
});

test("an earlier follow-up that is slow to leave the queue delays the next wave, and does not end the run", async () => {
  const chain =
    "a: { run: 'true' }, b: { needs: a, run: 'true' }, c: { needs: b, run: 'true' }, d: { needs: c, run: 'true' }";
  const p = await queued(`jobs: { ${chain} }`, { quirks: { cap: 3, tellsCap: true } });
  const step = ({ job }) => followUp(new RunPaths(p.workdir, "p"), job.token, {});
  p.run("a");
  const [first] = p.latest("(follow-up)").elements;
  await p.double.start(first);
  await step(first);
  p.run("b");
  const [second] = p.latest("(follow-up)").elements;
  await p.double.start(second);
  // A follow-up job tries again after this kind of error.
  await expect(step(second)).rejects.toMatchObject({ kind: "full" });

  await p.double.finish(first, 0);
  await step(second);
  await p.double.finish(second, 0);
  await p.drain();
  expect((await status(p.target)).counts).toEqual({ done: 4 });
});

test("an always task holds back when the follow-up that would retry its parent did not run", async () => {
  const p = await queued(`
jobs:
  a: { retry: 1, run: "true" }
  last: { needs: { job: a, when: always }, run: 'cut -f2 "$FLOW_UPSTREAM" >> seen' }`);
  await p.double.kill(p.latest("a").elements[0], "lost");
  await p.double.kill(p.latest("(follow-up)").elements[0], "lost");
  expect(p.run("last")).toBe(1);
  await submit(p.target);
  await p.drain();
  expect(p.read("seen")).toBe("state\ndone\n");
});

test("a run-time file that cannot be used stops its own branch alone, and is read again once it is mended", async () => {
  const p = await queued(
    `
vars: { bad: { lines: bad.txt, after: spoil }, good: { lines: good.txt, after: split } }
jobs:
  spoil: { run: echo lots > bad.txt }
  split: { run: echo x > good.txt }
  stuck: { each: bad, resources: { memory: "\${bad}" }, run: "true" }
  work: { each: good, run: "true" }
  shaky: { retry: 1, run: "true" }`,
    { quirks: { accounting: true } },
  );
  p.run("spoil");
  p.run("split");
  await p.double.kill(p.latest("shaky").elements[0], "lost");
  await p.drain();
  const rest = { spoil: "done", split: "done", "work[x]": "done", shaky: "done" };
  expect(await p.states()).toEqual(rest);
  expect((await status(p.target)).notes[0]).toMatch(/^cannot expand .*lots/);
  await expect(submit(p.target)).rejects.toThrow("lots");

  p.write("bad.txt", "1G\n");
  await submit(p.target);
  await p.drain();
  expect(await p.states()).toEqual({ ...rest, "stuck[1G]": "done" });
});

test("--accept of a job that is not expanded yet is refused, unless the job that makes its files is accepted too", async () => {
  const text =
    "vars: { part: { lines: parts, after: split } }\njobs: { split: { run: 'false' }, work: { each: part, run: 'false' } }";
  const p = await queued(text);
  await p.drain();
  await expect(submit(p.target, { accept: ["work"] })).rejects.toThrow(
    'the tasks of "work" are not known until split is done',
  );
  p.write("parts", "a\n");
  await submit(p.target, { accept: ["split", "work"] });
  expect(await p.states()).toEqual({ split: "done", "work[a]": "done" });
});

test("a task that exits 1 where Slurm reports a memory kill is retried with more memory", async () => {
  const p = await queued(
    `jobs: { a: { resources: { memory: 1G }, retry: { times: 1, for: [memory], memory: 2 }, run: 'false' } }`,
    { quirks: { accounting: true } },
  );
  p.run("a");
  expect(await p.task("a")).toMatchObject({ reason: "exit" });
  p.latest("a").elements[0].cause = "memory";
  expect(await p.states()).toEqual({ a: "queued" });
  await p.drain();
  expect(p.latest("a").resources.memoryMb).toBe(2048);
});

test("a retry waits until the failed job has left the queue, when its cause is known", async () => {
  const p = await queued("jobs: { a: { resources: { memory: 1G }, retry: 1, run: 'exit 137' } }", {
    quirks: { accounting: true },
  });
  p.run("a");
  const [element] = p.latest("a").elements;
  element.state = "running";
  const step = () => followUp(new RunPaths(p.workdir, "p"), undefined, { waitForAccounting: true });
  await expect(step()).rejects.toBeInstanceOf(AccountingPendingError);
  Object.assign(element, { state: "ended", cause: "memory" });
  await step();
  expect(p.latest("a").resources.memoryMb).toBe(2048);
});
