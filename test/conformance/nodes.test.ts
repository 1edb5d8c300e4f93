// Ordinary runs on three nodes, where each node and the login side has its own cache of the files.
import { expect } from "vitest";
import { ids, on, type Project, queued, range, states } from "./rig/index.js";
import { disown } from "./rig/machine.js";
import { filesThroughTwoJobs } from "./stories.js";

const everyTask = (samples: number) => [...ids(["a", "b"], range(samples)), "sum"];

/** The run is done, these tasks ran, and another submit has nothing to do. */
async function expectDone(p: Project, started: string[]): Promise<void> {
  expect((await p.wait()).state).toBe("done");
  expect(queued(await p.submit())).toEqual([]);
  expect(p.trace.started).toEqual(started.toSorted());
}

on("slurm-nodes", "one sample fails, and resubmit runs it and what waited for it", async (p) => {
  p.pipeline(filesThroughTwoJobs(4));
  p.fail(1, "a[3]");
  expect((await p.run()).counts).toEqual({ done: 6, failed: 1, blocked: 2 });
  p.mend();
  await p.resubmit();
  await expectDone(p, [...everyTask(4), "a[3]"]);
});

on("slurm-nodes", "tasks are retried in place, and by a follow-up after a kill", async (p) => {
  p.pipeline(`
    vars: { kind: [failing, slow, greedy] }
    jobs:
      a:
        each: kind
        retry: { times: 1, memory: 8, time: 20 }
        resources: { time: 8s, memory: 60M }
        run: |
          work
          case $kind.$FLOW_ATTEMPT in
            failing.1) exit 1 ;;
            slow.1) sleep 600 ;;
            greedy.1) head -c 200M /dev/zero | tail | sleep 600 ;;
          esac
      b: { each: kind, needs: a, run: work }
  `);
  await p.submit();
  await expectDone(p, ids(["a", "a", "b"], ["failing", "slow", "greedy"]));
});

for (const [what, files] of [
  ["no files", false],
  ["declared files", true],
] as const) {
  on("slurm-nodes", `waves under max-queued run each task once, with ${what}`, async (p) => {
    // max-queued counts all of an account's jobs, so each of these cases has an account to itself.
    await disown(p, files ? "sys" : "games");
    p.site({ "max-queued": 6 });
    const pipeline = filesThroughTwoJobs(10);
    p.pipeline(files ? pipeline : pipeline.replace(/^ *(in|out)puts:.*\n|(?<=run: work);.*/gm, ""));
    await p.submit();
    await expectDone(p, everyTask(10));
  });
}

on(
  "slurm-nodes",
  "status --watch lasts until a glob and a file of lines have fanned out",
  async (p) => {
    p.pipeline(`
    vars:
      part: { glob: "parts/*", after: split }
      line: { lines: list.txt, after: split }
    jobs:
      split:
        outputs: list.txt
        run: work; mkdir -p parts; seq 3 | tee list.txt | split -l 1 - parts/
      count: { each: part, outputs: "n/\${part_name}", run: "work; wc -l <$part >n/$part_name" }
      each: { each: line, run: work }
      sum: { needs: [count, each], outputs: sum, run: "work; cat n/* >sum" }
  `);
    await p.submit();
    expect((await p.flow("status", "--watch")).exitCode).toBe(0);
    expect(p.read("sum")).toBe("1\n1\n1\n");
    const parts = ids("count", ["parts/aa", "parts/ab", "parts/ac"]);
    await expectDone(p, ["split", ...parts, ...ids("each", range(3)), "sum"]);
  },
);

on(
  "slurm-nodes",
  "each job of a chain reads the file of the one before, on another node",
  async (p) => {
    const links = range(5).map(
      (n) => `
      j${n}:
        needs: j${n - 1}
        slurm: [--nodelist=node${(n % 3) + 1}]
        inputs: f${n - 1}
        outputs: f${n}
        run: work; cat f${n - 1} >f${n}`,
    );
    p.pipeline(`
    jobs:
      j0: { slurm: [--nodelist=node1], outputs: f0, run: "work; echo first >f0" }${links.join("")}
  `);
    await p.submit();
    await expectDone(p, ["j0", "j1", "j2", "j3", "j4", "j5"]);
    expect(p.read("f5")).toBe("first\n");
  },
);

on("slurm-nodes", "running tasks are cancelled and submitted again at once", async (p) => {
  p.pipeline(filesThroughTwoJobs(3));
  p.hold("a");
  await p.submit();
  await p.untilStarted(...ids("a", range(3)));
  await p.json("cancel");
  expect((await p.status()).counts).toEqual({ cancelled: 7 });
  await p.submit();
  p.release();
  await expectDone(p, [...everyTask(3), ...ids("a", range(3))]);
});

on(
  "slurm-nodes",
  "packs, a limit and needs that tolerate failures agree across nodes",
  async (p) => {
    p.pipeline(`
    vars: { s: { from: 1, to: 24 } }
    jobs:
      a: { each: s, pack: 4, run: "work; ((s % 8))" }
      b: { each: s, needs: a, limit: 6, run: work }
      c: { needs: { job: b, at-least: 80% }, run: "work; grep -c done $FLOW_UPSTREAM >count" }
      d: { needs: { job: c, when: always }, run: "work; grep done $FLOW_UPSTREAM" }
  `);
    expect((await p.run()).counts).toEqual({ done: 44, failed: 3, blocked: 3 });
    expect([p.read("count"), p.trace.started.length]).toEqual(["21\n", 47]);
  },
);

on(
  "slurm-nodes",
  "srun starts a task's ranks on two nodes, and a plain task's program once",
  async (p) => {
    p.pipeline(`
    jobs:
      ranks:
        resources: { nodes: 2, ranks: 2, cpus: 2 }
        run: srun hostname | sort | uniq -c >ranks
      plain:
        resources: { cpus: 2, memory: 100M, time: 5m }
        slurm: [--mincpus=6]
        run: srun echo once >plain
  `);
    expect(states(await p.run())).toEqual({ ranks: "done", plain: "done" });
    expect(p.read("ranks")).toMatch(/^( +2 node\d\n){2}$/);
    expect(p.read("plain")).toBe("once\n");
  },
);
