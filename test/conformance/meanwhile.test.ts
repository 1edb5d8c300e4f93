// Commands given while a run is on its way.
import { expect } from "vitest";
import type { CancelResult } from "../../src/types.js";
import { before, conform, generic, ids, pairs, queued, range, states, until } from "./rig/index.js";
import { drained, shell } from "./rig/machine.js";
import { facts } from "./rig/schedulers.js";
import { expectThreeJobs, threeJobs } from "./stories.js";

generic("five submits started at once queue each task once", async (p) => {
  p.pipeline(threeJobs(3));
  const results = await Promise.all(range(5).map(() => p.submit()));
  expect(results.flatMap(queued).sort()).toEqual([...ids(["a", "b", "c"], [1, 2, 3]), "gather"]);
  await p.wait();
  expectThreeJobs(p, 3);
});

conform("a row added meanwhile joins the run, and the gather runs once, after all", async (p) => {
  p.pipeline(threeJobs(2));
  p.hold("a[1]");
  await p.submit();
  await p.untilStarted("a[1]");
  expect(queued(await p.submit())).toEqual([]);
  expect(queued(await p.submit("--set", "sample=1..3"))).toEqual([
    "a[3]",
    "b[3]",
    "c[3]",
    "gather",
  ]);
  await p.untilStarted("c[3]");
  p.release();
  expect((await p.wait()).counts).toEqual({ done: 10 });
  await drained(p);
  expectThreeJobs(p, 3);
});

const twoScripts = `
  jobs:
    a: { run: "work; echo old a >> ran.txt" }
    b: { needs: a, run: "work; echo old b >> ran.txt" }
`;

generic("what is queued runs as it was submitted, whatever is edited", async (p) => {
  p.pipeline(twoScripts);
  p.hold("a");
  await p.submit();
  p.edit("pipeline.yaml", "old b", "new b");
  p.release();
  expect(states(await p.wait())).toEqual({ a: "done", b: "outdated" });
  expect(p.read("ran.txt")).toBe("old a\nold b\n");
});

conform("a later submit replaces what is queued, and goes behind what is running", async (p) => {
  p.pipeline(twoScripts);
  p.hold("a");
  await p.submit();
  await p.untilStarted("a");
  p.pipeline(twoScripts.replaceAll("old", "new"));
  expect(queued(await p.submit())).toEqual(["a", "b"]);
  p.release();
  expect((await p.wait()).counts).toEqual({ done: 2 });
  await drained(p);
  expect(p.read("ran.txt")).toBe("old a\nnew a\nnew b\n");
  expect(p.trace.peak("a")).toBe(1);
});

conform(
  "resubmit of one element while its siblings run: all runs once, and limit holds",
  async (p) => {
    p.pipeline(`
    vars:
      n: [1, 2, 3, 4]
    jobs:
      a: { each: n, limit: 2, run: work }
      b: { each: n, needs: a, run: work }
      summary:
        needs: { job: b, when: always }
        run: work; cut -f 2 "$FLOW_UPSTREAM" > seen.txt
  `);
    p.fail(1, "a[1]");
    p.hold("a[2]", "a[3]", "a[4]");
    await p.submit();
    await until("two siblings to run", () => p.trace.started.length === 3);
    await p.untilState("a[1]", "failed");

    p.mend();
    expect(queued(await p.resubmit("pipeline.yaml", "a[1]"))).toEqual(["a[1]", "b[1]", "summary"]);
    expect((await p.task("a[1]")).state).toBe("queued");
    p.release();
    expect((await p.wait()).counts).toEqual({ done: 9 });
    await drained(p);
    expect(p.trace.started).toEqual([
      ...ids("a", [1, 1, 2, 3, 4]),
      ...ids("b", range(4)),
      "summary",
    ]);
    expect(
      p.trace.outOfOrder([...pairs("a", "b", range(4)), ...before(ids("b", range(4)), "summary")]),
    ).toEqual([]);
    expect(p.trace.peak("a")).toBe(2);
    expect(p.read("seen.txt")).toBe("state\ndone\ndone\ndone\ndone\n");
  },
);

generic(
  "resubmit takes only the selected failures, and its --set and --time are for those attempts",
  async (p) => {
    p.pipeline(`
    vars:
      n: [1, 2]
      debug: "no"
    jobs:
      a:
        each: n
        resources: { time: 5m }
        run: echo "$debug $((FLOW_DEADLINE - $(date +%s) > 300))" >> "$n.txt"; work
  `);
    p.fail(1, "a");
    await p.run();
    p.mend();
    expect(
      queued(await p.resubmit("pipeline.yaml", "a:n=2", "--set", "debug=yes", "--time", "2h")),
    ).toEqual(["a[2]"]);
    expect(states(await p.wait())).toEqual({ "a[1]": "failed: exit", "a[2]": "outdated" });
    await p.run("--accept", "a[2]");
    expect([p.read("1.txt"), p.read("2.txt")]).toEqual(["no 0\nno 0\n", "no 0\nyes 1\n"]);
  },
);

conform("cancel ends a task's whole process tree, and lets no descendant start", async (p) => {
  p.pipeline(`
    jobs:
      a:
        run: |
          (trap '' TERM; work) &
          bash -c 'bash -c work; true' &
          wait
      b: { needs: a, run: work }
      c: { needs: { job: b, when: always }, run: work }
  `);
  p.hold("a");
  await p.submit();
  await until("both children", () => p.trace.started.length === 2);
  expect((await p.json<CancelResult>("cancel")).tasks.map(({ id }) => id)).toEqual(["a", "b", "c"]);
  expect((await p.wait()).counts).toEqual({ cancelled: 3 });
  await drained(p);
  expect([p.trace.started, p.trace.ended]).toEqual([["a", "a"], []]);

  p.release();
  expect(queued(await p.resubmit())).toEqual(["a", "b", "c"]);
  expect((await p.wait()).counts).toEqual({ done: 3 });
});

conform("cancel of one task takes what can no longer run, and leaves the rest", async (p) => {
  p.pipeline(`${threeJobs(2)}    summary: { needs: { job: c, when: always }, run: work }`);
  p.hold("a");
  await p.submit();
  await p.untilStarted("a[1]", "a[2]");
  const { tasks } = await p.json<CancelResult>("cancel", "pipeline.yaml", "a[1]");
  expect(tasks.map(({ id }) => id)).toEqual(["a[1]", "b[1]", "c[1]", "gather"]);
  p.release("a");
  expect((await p.wait()).counts).toEqual({ cancelled: 4, done: 4 });
  await drained(p);
  expect(p.trace.started).toEqual(["a[1]", "a[2]", "b[2]", "c[2]", "summary"]);
  expect(p.trace.outOfOrder([["c[2]", "summary"]])).toEqual([]);
});

conform(
  "no child of a task that was killed by hand runs, be it running or waiting",
  { needs: ["commands"] },
  async (p) => {
    p.pipeline(threeJobs(3));
    p.hold("a");
    await p.submit();
    await p.untilStarted("a[1]", "a[2]", "a[3]");
    for (const id of ["b[2]", "a[1]"])
      await shell(p, facts[p.scheduler].kill!, (await p.task(id)).schedulerId!);
    await p.untilState("a[1]", "cancelled");
    p.release();
    const found = states(await p.wait());
    expect(found).toMatchObject({
      "a[1]": "cancelled",
      "b[1]": "blocked",
      "c[2]": "blocked",
      "c[3]": "done",
    });
    // No scheduler keeps a record of an element that never started.
    expect(["cancelled", "failed: lost"]).toContain(found["b[2]"]);
    await drained(p);
    expect(p.trace.started).toEqual(["a[1]", "a[2]", "a[3]", "b[3]", "c[3]"]);

    expect(queued(await p.resubmit())).toEqual(["a[1]", ...ids(["b", "c"], [1, 2]), "gather"]);
    expect((await p.wait()).counts).toEqual({ done: 10 });
  },
);

generic(
  "the scheduler cannot change while tasks are on their way, and done tasks carry over",
  async (p) => {
    const other = p.scheduler === "local" ? "slurm" : "local";
    p.pipeline(twoScripts);
    p.hold("b");
    await p.submit();
    await p.untilStarted("b");
    expect((await p.flow("submit", "--scheduler", other)).exitCode).toBe(2);
    p.release();
    await p.wait();

    // With no flag, it is the last submit's.
    expect(await p.json("submit")).toMatchObject({ scheduler: p.scheduler, tasks: [] });
    p.edit("pipeline.yaml", "old b", "new b");
    expect((await p.flow("submit", "--scheduler", "local", "--wait")).exitCode).toBe(0);
    expect(p.trace.started).toEqual(["a", "b", "b"]);
  },
);

generic("status --watch reports changes, and ends with the run", async (p) => {
  p.pipeline(twoScripts);
  p.hold("a");
  await p.submit();
  await p.untilStarted("a");
  const watch = p.flow("status", "--watch");
  let seen = "";
  watch.stdout.on("data", (chunk) => (seen += chunk));
  await until("the first report", () => seen.includes("running"));
  p.release();
  expect((await watch).exitCode).toBe(0);
  expect(p.trace.ended).toEqual(["a", "b"]);
  expect(seen.endsWith(`${(await p.flow("status")).stdout}\n`)).toBe(true);
});
