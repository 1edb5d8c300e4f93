// Parallel packs, groups and whole nodes, on every scheduler.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { before, conform, generic, ids, pairs, queued, range, states, until } from "./rig/index.js";

conform(
  "in a parallel pack, tasks fail, overrun and are cancelled one by one",
  { severalNodes: true },
  async (p) => {
    p.pipeline(`
    vars:
      n: { from: 1, to: 6 }
    jobs:
      a:
        each: n
        pack: { tasks: 6, parallel: 2 }
        resources: { memory: 100M, time: 5m }
        run: 'echo "$n has $FLOW_CPUS"; work'
      slow:
        each: n
        only: { n: [1, 2, 3] }
        pack: { tasks: 3, parallel: 2 }
        resources: { memory: 100M, time: 6s }
        run: work
  `);
    p.hold("a[1]", "a[2]", "a[6]", "slow[1]");
    p.fail(3, "a[3]");
    await p.submit();
    await p.untilStarted("a[1]", "a[2]");
    expect(states(await p.status())).toMatchObject({ "a[2]": "running", "a[3]": "queued" });
    await p.json("cancel", "a[1]", "a[4]");
    await p.untilStarted("a[6]");
    p.release("a[2]", "a[6]");
    const status = await p.wait();
    expect(states(status)).toEqual({
      "a[1]": "cancelled",
      "a[2]": "done",
      "a[3]": "failed: exit",
      "a[4]": "cancelled",
      "a[5]": "done",
      "a[6]": "done",
      "slow[1]": "failed: timeout",
      "slow[2]": "done",
      "slow[3]": "done",
    });
    expect(p.trace.ended).toEqual([...ids("a", [2, 3, 5, 6]), ...ids("slow", [2, 3])]);
    expect(new Set(status.tasks.map(({ schedulerId }) => schedulerId)).size).toBe(2);
    expect(readFileSync(status.tasks[4]!.log!, "utf8")).toMatch(/# ---\n5 has 1\n$/);
  },
);

/** Its parent is the task's worker, whose parent runs the pack. */
const KILL_ALLOCATION = "read -r _ _ _ pack _ </proc/$PPID/stat; kill -KILL $pack $PPID";

conform("after a group's allocation is killed, only its unfinished tasks run again", async (p) => {
  p.pipeline(`
    vars:
      s: [1, 2, 3]
    defaults: { group: g, pack: 3 }
    jobs:
      a: { each: s, run: work }
      b:
        each: s
        needs: a
        run: |
          work
          if ((s == 2 && FLOW_ATTEMPT == 1)); then ${KILL_ALLOCATION}; fi
      all: { needs: b, group: "", run: work }
  `);
  const { submissions } = await p.submit();
  expect(submissions.map(({ job }) => job)).toEqual(["g", "all"]);
  const killed = await p.wait();
  expect(states(killed)).toMatchObject({ "a[2]": "done", "b[1]": "done", "b[2]": "failed: lost" });
  expect(p.trace.started).toEqual(ids(["a", "b"], [1, 2]));

  p.forget();
  const unfinished = ["a[3]", "all", "b[2]", "b[3]"];
  expect(queued(await p.submit())).toEqual(unfinished);
  expect((await p.wait()).counts).toEqual({ done: 7 });
  expect(p.trace.started).toEqual(unfinished);
  const order = [...pairs("a", "b", [3]), ...before(ids("b", [2, 3]), "all")];
  expect(p.trace.outOfOrder(order)).toEqual([]);
});

generic(
  "a task over its memory harms no other in its group, and is retried with more",
  async (p) => {
    p.pipeline(`
    vars:
      s: [1, 2, 3, 4]
    defaults:
      group: g
      pack: { parallel: 4 }
      resources: { memory: 60M }
      retry: { times: 1, for: memory, memory: 4 }
    jobs:
      a:
        each: s
        run: |
          if ((s == 1)); then text=$(head -c 70000000 /dev/zero | tr '\\0' x); fi
          work
      b: { each: s, needs: a, run: work }
  `);
    p.hold("a");
    await p.submit();
    await p.untilStarted("a[2]", "a[3]", "a[4]");
    await until("a[1] to be stopped", () => p.has(".flow/pipeline/steps/1/0/0.failed"));
    p.release();
    const { counts, tasks } = await p.wait();
    expect(counts).toEqual({ done: 8 });
    expect(tasks.filter(({ attempt }) => attempt > 1).map(({ id }) => id)).toEqual(["a[1]"]);
    expect(p.trace.ended).toEqual(ids(["a", "b"], range(4)));
  },
);

generic("whole nodes are filled, and a limit still counts tasks", async (p) => {
  p.site({ "whole-node": { cpus: 4 }, resources: { memory: "50M" } });
  p.pipeline(`
    vars:
      n: { from: 1, to: 8 }
    jobs:
      a: { each: n, run: work }
      b: { each: n, limit: 3, pack: { tasks: 4, parallel: 2 }, run: work }
  `);
  p.hold("b");
  const { submissions } = await p.submit();
  const filled = p.scheduler === "local" ? undefined : 2;
  expect(submissions.map(({ pack }) => pack?.allocations)).toEqual([filled, 2]);
  await p.untilStarted("b[1]", "b[2]");
  await until("a to end", () => p.trace.ended.length === 8);
  p.release();
  expect((await p.wait()).counts).toEqual({ done: 16 });
  expect(p.trace.peak("b")).toBe(2);
});

conform("a pack that no node could hold is refused, or made to fit this machine", async (p) => {
  p.pipeline(`
    vars:
      n: { from: 1, to: 5000 }
    jobs:
      a: { each: n, pack: { parallel: 5000 }, run: work }
  `);
  if (p.scheduler === "local") {
    expect((await p.submit("--dry-run")).submissions[0]!.pack).toMatchObject({ parallel: 8 });
    return;
  }
  const { exitCode, stderr } = await p.trySubmit();
  expect(exitCode).toBe(2);
  expect(stderr).toMatch(/5,?000 (cpus|cores)/);
  expect(p.has(".flow/pipeline/steps/1")).toBe(false);
});
