// What is decided after `flow submit` has returned: retries, waves and run-time fan-out. Also `pack` and `serial`.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import type { Status } from "../../src/types.js";
import {
  before,
  conform,
  generic,
  ids,
  type Project,
  pairs,
  queued,
  range,
  size,
  states,
  until,
} from "./rig/index.js";
import { disown, drained, flowProcesses, killSilently, shell } from "./rig/machine.js";
import { facts } from "./rig/schedulers.js";
import { Shims } from "./rig/shims.js";
import { expectThreeJobs, threeJobs } from "./stories.js";

/** Submits as an ordinary user where the cluster has those, and gives the result. */
async function submitAsUser(p: Project) {
  if (p.scheduler === "slurm" || p.scheduler === "sge") await disown(p);
  return p.submit();
}

/** Sees the run through with no `flow wait`, which could take the follow-ups' steps itself. */
async function leftAlone(p: Project, lastTask: string): Promise<Status> {
  await until(`${lastTask} to end`, () => p.trace.ended.includes(lastTask));
  await drained(p);
  return p.status();
}

const splitter = `
  vars:
    count: 3
    part: { glob: "parts/*", after: split }
  jobs:
    split:
      run: work; mkdir -p parts; for n in $(seq "$count"); do echo "$n" > "parts/$n"; done
    handle:
      each: part
      run: work; echo "as submitted" >> "$part"
    gather:
      needs: handle
      run: work; echo "\${#all_part[@]}" > gathered.txt
`;
const parts = ids("handle", ["parts/1", "parts/2", "parts/3"]);

conform(
  "out of memory and out of time are each retried with more of that alone",
  { needs: ["memory limit"] },
  async (p) => {
    p.pipeline(`
    vars:
      kind: [fine, greedy, slow]
    jobs:
      a:
        each: kind
        resources: { memory: 100M, time: 30s }
        retry: { times: 1, memory: 3, time: 20 }
        run: |
          echo "$FLOW_MEMORY_MB MB, more time: $((FLOW_DEADLINE - $(date +%s) > 30))" >> "$kind.txt"
          if [[ $kind.$FLOW_ATTEMPT == greedy.1 ]]; then dd if=/dev/zero bs=400M count=1 | sleep 300; fi
          if [[ $kind.$FLOW_ATTEMPT == slow.1 ]]; then sleep 300; fi
          work
      b: { each: kind, needs: a, run: work }
      summary: { needs: { job: b, when: always }, run: work }
  `);
    await submitAsUser(p);
    const status = await leftAlone(p, "summary");
    expect(p.read("fine.txt")).toBe("100 MB, more time: 0\n");
    expect(p.read("greedy.txt")).toBe("100 MB, more time: 0\n300 MB, more time: 0\n");
    expect(p.read("slow.txt")).toBe("100 MB, more time: 0\n100 MB, more time: 1\n");
    const kinds = ["fine", "greedy", "slow"];
    expect(p.trace.started).toEqual([...ids(["a", "b"], kinds), "summary"]);
    expect(
      p.trace.outOfOrder([...pairs("a", "b", kinds), ...before(ids("b", kinds), "summary")]),
    ).toEqual([]);
    expect(status.counts).toEqual({ done: 7 });
    expect(status.tasks.slice(0, 3).map(({ attempt }) => attempt)).toEqual([1, 2, 2]);
  },
);

generic("more time is given up to the site's maximum, and then the task has failed", async (p) => {
  p.site({ "max-time": "4s" });
  p.pipeline(`
    jobs:
      a:
        resources: { time: 2s }
        retry: { times: 1, time: 500 }
        run: sleep 600
      b: { needs: a, run: work }
      summary: { needs: { job: b, when: always }, run: work }
  `);
  await submitAsUser(p);
  const status = await leftAlone(p, "summary");
  expect(states(status)).toEqual({ a: "failed: timeout", b: "blocked", summary: "done" });
  expect([status.tasks[0]!.attempt, p.trace.started]).toEqual([2, ["summary"]]);
});

generic(
  "an ordinary failure is retried in place, as often as asked and for the causes named",
  async (p) => {
    p.pipeline(`
    jobs:
      flaky: { retry: { times: 5, for: [exit] }, run: "work; ((FLOW_ATTEMPT == 3))" }
      hopeless: { retry: { times: 1, for: [75] }, run: "work; exit 75" }
      other: { retry: { times: 1, for: [75] }, run: "work; exit 1" }
      child: { needs: flaky, run: work }
  `);
    expect((await p.submit()).submissions.map(({ job }) => job)).not.toContain("(follow-up)");
    const { tasks } = await p.wait();
    expect(tasks.map(({ id, state, attempt }) => `${id} ${state} ${attempt}`).sort()).toEqual([
      "child done 1",
      "flaky done 3",
      "hopeless failed 2",
      "other failed 1",
    ]);
    expect(p.trace.started).toEqual([
      "child",
      "flaky",
      "flaky",
      "flaky",
      "hopeless",
      "hopeless",
      "other",
    ]);
    expect(p.trace.outOfOrder([["flaky", "child"]])).toEqual([]);
  },
);

conform("a task that is lost is retried unchanged, and its child runs once", async (p) => {
  p.pipeline(`
    jobs:
      a: { retry: { times: 1, for: [lost] }, run: work }
      b: { needs: a, run: work }
  `);
  p.hold("a");
  await submitAsUser(p);
  await p.untilStarted("a");
  await killSilently(p);
  p.release();
  expect((await leftAlone(p, "b")).counts).toEqual({ done: 2 });
  expect(p.trace.started).toEqual(["a", "a", "b"]);
});

conform(
  "a pipeline larger than max-queued goes in waves, each task once",
  { needs: ["own queue"] },
  async (p) => {
    // Grid Engine counts an array once.
    p.site({ "max-queued": p.scheduler === "sge" ? 3 : 6 });
    p.pipeline(threeJobs(4));
    // An account that no other case uses, since all of a user's jobs count.
    if (["slurm", "sge", "pbs"].includes(p.scheduler)) await disown(p, "daemon");
    expect((await p.submit()).waiting).toBeGreaterThan(0);
    expect((await leftAlone(p, "gather")).counts).toEqual({ done: 13 });
    expectThreeJobs(p, 4);
  },
);

conform(
  "instant tasks with pack take one allocation a pack, and each has its result and log",
  async (p) => {
    const [count, pack] = [size(1000, 100), size(100, 10)];
    p.pipeline(`
    vars:
      n: { from: 1, to: ${count} }
    jobs:
      a: { each: n, pack: ${pack}, run: 'echo "output of $n"; work' }
  `);
    p.fail(1, "a[12]");
    await submitAsUser(p);
    const { tasks, counts } = await p.wait();
    expect(counts).toEqual({ done: count - 1, failed: 1 });
    expect(p.trace.started).toEqual(ids("a", range(count)));
    expect(new Set(tasks.map(({ schedulerId }) => schedulerId)).size).toBe(10);
    const firstLines = tasks.map(
      ({ log }) => readFileSync(log!, "utf8").split("# ---\n")[1]!.split("\n")[0],
    );
    expect(firstLines).toEqual(range(count).map((n) => `output of ${n}`));

    p.mend();
    p.forget();
    expect(queued(await p.resubmit())).toEqual(["a[12]"]);
    expect((await p.wait()).counts).toEqual({ done: count });
    expect(p.trace.started).toEqual(["a[12]"]);
  },
);

generic("each member of a pack has its own time, and its own children", async (p) => {
  p.pipeline(`
    vars:
      n: [1, 2, 3]
    jobs:
      a: { each: n, pack: 3, resources: { time: 10s }, run: work }
      b: { each: n, pack: 2, needs: a, run: work }
  `);
  p.hold("a[1]");
  const status = await p.run();
  expect(states(status)).toMatchObject({ "a[1]": "failed: timeout", "b[1]": "blocked" });
  expect(p.trace.ended).toEqual(ids(["a", "b"], [2, 3]));
});

conform(
  "parts found at run time are handled and gathered, from the pipeline as it was submitted",
  async (p) => {
    p.pipeline(splitter);
    expect(await p.submit("--dry-run")).toMatchObject({
      tasks: [{ id: "split" }],
      later: [{ job: "handle" }, { job: "gather" }],
    });
    p.hold("split");
    await submitAsUser(p);
    if (p.scheduler !== "local") expect(flowProcesses(p)).toEqual([]);
    p.pipeline("this is: [not even YAML");
    p.release();
    await until("the gather", () => p.has("gathered.txt"));
    await drained(p);
    expect(p.trace.started).toEqual(["gather", ...parts, "split"]);
    expect(p.trace.outOfOrder(before(parts, "gather"))).toEqual([]);
    expect([p.read("parts/2"), p.read("gathered.txt")]).toEqual(["2\nas submitted\n", "3\n"]);

    p.pipeline(splitter);
    expect((await p.status()).counts).toEqual({ done: 5 });
    expect(queued(await p.submit())).toEqual([]);
  },
);

generic("when no parts are found, the gather still runs", async (p) => {
  p.pipeline(
    splitter.replace("count: 3", "count: 0").replace("after: split", "$&, optional: true"),
  );
  await submitAsUser(p);
  expect(states(await leftAlone(p, "gather"))).toEqual({ split: "done", gather: "done" });
  expect(p.read("gathered.txt")).toBe("0\n");
});

generic("when the split fails nothing follows, until resubmit", async (p) => {
  p.pipeline(splitter);
  p.fail(1, "split");
  expect(states(await p.run())).toMatchObject({ split: "failed: exit" });
  p.mend();
  await p.resubmit();
  expect((await p.wait()).counts).toEqual({ done: 5 });
  expect(p.trace.started).toEqual(["gather", ...parts, "split", "split"]);
});

generic("blocks, lines and sheets may be counted at run time", async (p) => {
  p.pipeline(`
    vars:
      view: { lines: views.txt, after: scan }
      block: { total: "\${all_view}", size: 2 }
      found: { sheet: found.csv, after: scan }
    jobs:
      scan: { run: "seq 5 > views.txt; printf 'name,size\\\\nx,1\\\\ny,2\\\\n' > found.csv" }
      chunk: { each: block, run: 'echo "$block_start+$block_size" > "block$block"' }
      item: { each: name, run: 'echo "$size" > "$name"' }
  `);
  expect((await p.run()).counts).toEqual({ done: 6 });
  expect(["block0", "block1", "block2", "x", "y"].map((name) => p.read(name)).join("")).toBe(
    "0+2\n2+2\n4+1\n1\n2\n",
  );
});

conform(
  "a serial chain stops at the step that fails, and resubmit goes on from there",
  async (p) => {
    p.pipeline(`
    vars:
      model: [x, y]
      step: { from: 1, to: 5 }
    jobs:
      run: { each: [model, step], serial: step, run: work }
  `);
    const chain = (model: string, steps: number[]) => steps.map((step) => `run[${model},${step}]`);
    p.fail(1, "run[x,3]");
    await submitAsUser(p);
    const status = await p.wait();
    expect(states(status)).toMatchObject({
      "run[x,3]": "failed: exit",
      "run[x,4]": "blocked",
      "run[x,5]": "blocked",
    });
    expect(status.counts.done).toBe(7);

    p.mend();
    expect(queued(await p.resubmit())).toEqual(chain("x", [3, 4, 5]));
    expect((await p.wait()).counts).toEqual({ done: 10 });
    expect(p.trace.started).toEqual([...chain("x", [1, 2, 3, 3, 4, 5]), ...chain("y", range(5))]);
    const links = ["x", "y"].flatMap((model) =>
      range(4).map((step) => chain(model, [step, step + 1]) as [string, string]),
    );
    expect(p.trace.outOfOrder(links.filter(([, child]) => child !== "run[x,3]"))).toEqual([]);
  },
);

conform("cancel stops follow-ups too", async (p) => {
  p.pipeline(splitter);
  p.write("parts/1", "");
  p.hold("split");
  await submitAsUser(p);
  await p.untilStarted("split");
  await p.json("cancel");
  p.release();
  await drained(p);
  await p.wait();
  expect(p.trace.started).toEqual(["split"]);
});

conform(
  "a follow-up that is deleted is pointed out, and wait takes its step",
  { needs: ["commands"] },
  async (p) => {
    p.pipeline(splitter);
    p.hold("split");
    const { submissions } = await submitAsUser(p);
    const followUp = submissions.find(({ job }) => job === "(follow-up)")!.schedulerId!;
    // volclava's bkill exits 255 when it has killed a whole array.
    await shell(p, facts[p.scheduler].kill!, followUp).catch(({ stderr }) =>
      expect(stderr).toContain("in progress"),
    );
    p.release();
    await drained(p);
    expect((await p.status()).notes.join()).toMatch(/follow-up.*flow (wait|submit)/s);
    expect((await p.wait()).counts).toEqual({ done: 5 });
    expect(p.trace.started).toEqual(["gather", ...parts, "split"]);
  },
);

conform(
  "a follow-up that is killed half way through loses nothing",
  { needs: ["commands", "one host"] },
  async (p) => {
    const shims = new Shims(p);
    p.pipeline(splitter);
    p.hold("split");
    await p.submit();
    shims.intercept(
      `if [[ $command == ${shims.submit} && $(ticket submit) == 1 ]]; then real; kill -KILL $flow; else real; fi`,
    );
    p.release();
    await until("the follow-up to submit", () => shims.submits > 0);
    expect((await p.wait()).counts).toEqual({ done: 5 });
    await drained(p);
    expect(p.trace.started).toEqual(["gather", ...parts, "split"]);
  },
);

conform("where compute nodes have no Node, status says so and wait takes the step", async (p) => {
  p.site({ "follow-up": { node: "/no/such/node" } });
  p.pipeline(splitter);
  await p.submit();
  const status = await leftAlone(p, "split");
  expect(status.notes.join()).toMatch(/follow-up.*flow (wait|submit)/s);
  expect((await p.wait()).counts).toEqual({ done: 5 });
  expect(p.trace.started).toEqual(["gather", ...parts, "split"]);
});
