// What runs, and after what.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import {
  before,
  conform,
  generic,
  ids,
  on,
  pairs,
  range,
  size,
  states,
  until,
} from "./rig/index.js";
import { drained, flowProcesses } from "./rig/machine.js";
import { facts } from "./rig/schedulers.js";
import { Shims } from "./rig/shims.js";
import { aFifthOfTheSamplesFail, expectThreeJobs, threeJobs } from "./stories.js";

interface Graph {
  nodes: string[];
  edges: [string, string][];
}

/** A graph shaped like an RNA-seq pipeline: 197 jobs on ten levels, most with two parents and one with 92. `thinning` divides each level. */
function generatedGraph(thinning: number): Graph {
  let seed = 1;
  const pick = (from: string[]) => {
    seed = (seed * 48271) % 2147483647;
    return from[seed % from.length]!;
  };
  const levels = [15, 6, 6, 5, 10, 11, 12, 86, 35, 10].map((width, level) =>
    range(Math.ceil(width / thinning)).map((n) => `l${level}.${n}`),
  );
  const edges = levels.slice(1).flatMap((level, above) =>
    level.flatMap((child) => {
      const parents = new Set([pick(levels[above]!), pick(levels.slice(0, above + 1).flat())]);
      return before([...parents], child);
    }),
  );
  return {
    nodes: [...levels.flat(), "report"],
    edges: [...edges, ...before(levels.flat().slice(-92), "report")],
  };
}

conform("a graph of many jobs runs each once, and none before its parents", async (p) => {
  const file = process.env.FLOW_TEST_GRAPH;
  const { nodes, edges }: Graph = file
    ? JSON.parse(readFileSync(file, "utf8"))
    : generatedGraph(size(1, p.scheduler === "slurm" ? 2 : 5));
  const needs = (node: string) =>
    edges.flatMap(([parent, child]) => (child === node ? [parent] : []));
  const jobs = nodes.map((node) => [
    node,
    { needs: needs(node).length > 0 ? needs(node) : undefined, run: "work" },
  ]);
  p.pipeline(JSON.stringify({ jobs: Object.fromEntries(jobs) }));

  await p.submit();
  if (p.scheduler !== "local") expect(flowProcesses(p)).toEqual([]);
  expect((await p.wait()).counts).toEqual({ done: nodes.length });
  expect(p.trace.started).toEqual(nodes.toSorted());
  expect(p.trace.outOfOrder(edges)).toEqual([]);
});

conform(
  "failed samples block their own descendants and no others, and resubmit runs exactly those",
  // special-slurm.test.ts always has the 60 that fill Slurm's window for `aftercorr`.
  (p) => aFifthOfTheSamplesFail(p, size(60, 20)),
);

conform(
  "a pipeline runs to its end with no flow process left after submit",
  { needs: ["no process"] },
  async (p) => {
    p.pipeline(threeJobs(2));
    p.hold("a");
    await p.submit();
    expect(flowProcesses(p)).toEqual([]);
    p.release();
    await drained(p);
    expectThreeJobs(p, 2);
  },
);

conform("status tells new, running, queued and done apart", async (p) => {
  p.pipeline(`
    jobs:
      a: { run: work }
      b: { needs: a, run: work }
      c: { needs: b, run: work }
  `);
  expect(states(await p.status())).toEqual({ a: "new", b: "new", c: "new" });
  p.hold("b");
  await p.submit();
  await p.untilStarted("b");
  const status = await p.status();
  expect(status).toMatchObject({
    pipeline: "pipeline",
    state: "running",
    counts: { done: 1, running: 1, queued: 1 },
  });
  expect(status.tasks).toMatchObject([
    { id: "a", job: "a", vars: {}, state: "done", reason: null, exitCode: 0, attempt: 1 },
    {
      id: "b",
      state: "running",
      exitCode: null,
      attempt: 1,
      schedulerId: expect.any(String),
      log: expect.any(String),
    },
    {
      id: "c",
      state: "queued",
      exitCode: null,
      attempt: 1,
      schedulerId: expect.any(String),
      log: null,
    },
  ]);
  p.release();
  expect((await p.wait()).state).toBe("done");
});

conform(
  "1,000 samples through three jobs and a gather take few calls",
  { needs: ["commands"] },
  async (p) => {
    const shims = new Shims(p);
    // The limit and the hold keep 3,001 tasks from running, or from filling a cluster that other cases share.
    p.pipeline(threeJobs(1000).replace("a: {", "a: { limit: 1,"));
    p.hold("a");
    const { tasks, submissions } = await p.submit();
    expect(tasks).toHaveLength(3001);
    // PBS cannot pair off elements, so it gets an array for each lane of the jobs without a limit.
    const arrays = (job) => Array(p.scheduler === "pbs" ? 16 : 1).fill(job);
    const expected = ["a", ...arrays("b"), ...arrays("c"), "gather"];
    expect(submissions.map(({ job }) => job)).toEqual(expected);
    expect(shims.submits).toBe(expected.length);

    // While nothing runs, LSF's module makes one more call, for the pending reasons.
    await until("a task to start", () => p.trace.started.length > 0);
    shims.intercept("real");
    expect((await p.status()).tasks).toHaveLength(3001);
    expect(shims.calls).not.toEqual([]);
    expect(shims.calls.length).toBeLessThanOrEqual(facts[p.scheduler].queryCalls ?? 1);

    await p.json("cancel");
    expect((await p.wait()).counts).toEqual({ cancelled: 3001 });
    await drained(p);
  },
);

conform("arrays are split at the site's limit, and partners stay together", async (p) => {
  p.site({ "max-array": 3 });
  p.pipeline(threeJobs(7));
  const { submissions } = await p.submit();
  if (p.scheduler !== "local" && p.scheduler !== "yarn") expect(submissions).toHaveLength(10);
  await p.wait();
  expectThreeJobs(p, 7);
});

conform("tasks wait for the tasks that share a row with them", async (p) => {
  p.write("samples.csv", "sample,lane\nS1,L1\nS1,L2\nS2,L1\nS2,L3\n");
  p.pipeline(`
    vars:
      reads: { sheet: samples.csv }
      chrom: [x, y]
    jobs:
      align: { each: [sample, lane], run: work }
      merge:
        needs: align
        each: sample
        run: work; echo "\${all_lane[*]}" > "$sample.lanes"
      call: { needs: merge, each: [sample, chrom], run: work }
      joint: { needs: call, each: chrom, run: work }
  `);
  p.fail(1, "align[S2,L3]");
  expect(states(await p.run())).toMatchObject({
    "call[S1,x]": "done",
    "call[S1,y]": "done",
    "merge[S2]": "blocked",
  });

  p.mend();
  p.fail(1, "call[S2,y]");
  expect(states(await p.run())).toMatchObject({ "joint[x]": "done", "joint[y]": "blocked" });
  expect([p.read("S1.lanes"), p.read("S2.lanes")]).toEqual(["L1 L2\n", "L1 L3\n"]);
  const edges = [
    ...before(ids("align", ["S1,L1", "S1,L2"]), "merge[S1]"),
    ...before(ids("align", ["S2,L1", "S2,L3"]), "merge[S2]"),
    ...before(ids("call", ["S1,x", "S2,x"]), "joint[x]"),
  ];
  expect(p.trace.outOfOrder(edges)).toEqual([]);
});

conform("always, at-least and all judge a partly failed job each in its own way", async (p) => {
  p.pipeline(`
    vars:
      n: [1, 2, 3, 4]
    jobs:
      a: { each: n, run: work }
      b: { each: n, needs: a, run: work }
      summary:
        needs: { job: b, when: always }
        run: work; cp "$FLOW_UPSTREAM" upstream.tsv
      enough: { needs: { job: b, at-least: 50% }, run: work }
      short: { needs: { job: b, at-least: 3 }, run: work }
      whole: { each: n, needs: { job: a, all: true }, run: work }
  `);
  p.fail(1, "a[2]", "b[3]");
  const status = await p.run();
  expect(p.trace.started).toEqual([
    ...ids("a", [1, 2, 3, 4]),
    ...ids("b", [1, 3, 4]),
    "enough",
    "summary",
  ]);
  expect(status.counts).toEqual({ done: 7, failed: 2, blocked: 6 });
  expect(p.read("upstream.tsv")).toBe(
    "id\tstate\tn\nb[1]\tdone\t1\nb[2]\tblocked\t2\nb[3]\tfailed\t3\nb[4]\tdone\t4\n",
  );
  const ran = ids("b", [1, 3, 4]);
  expect(p.trace.outOfOrder([...before(ran, "summary"), ...before(ran, "enough")])).toEqual([]);
});

conform("an always task waits for the slow branch when the other fails at once", async (p) => {
  p.pipeline(`
    jobs:
      quick: { run: work }
      slow: { run: work }
      both: { needs: [quick, slow], run: work }
      tidy: { needs: [{ job: both, when: always }, { job: slow, when: always }], run: work }
  `);
  p.fail(1, "quick");
  p.hold("slow");
  await p.submit();
  await p.untilStarted("slow");
  await p.untilState("both", "blocked");
  p.release();
  expect(states(await p.wait())).toEqual({
    quick: "failed: exit",
    slow: "done",
    both: "blocked",
    tidy: "done",
  });
  expect(p.trace.outOfOrder([["slow", "tidy"]])).toEqual([]);
});

generic(
  "a tumour and normal pair waits for its two samples, and an unrelated failure blocks no pair",
  async (p) => {
    p.write("samples.csv", "sample\nT1\nN1\nT2\nT3\nN3\nstray\n");
    p.write("pairs.csv", "tumour,normal\nT1,N1\nT2,N1\nT3,N3\n");
    p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
      pairs: { sheet: pairs.csv }
    jobs:
      align: { each: sample, run: work }
      somatic:
        each: [tumour, normal]
        needs: { job: align, only: { sample: ["\${tumour}", "\${normal}"] } }
        run: work; tail -n +2 "$FLOW_UPSTREAM" | cut -f 1 | sort > "$tumour.waited"
  `);
    p.fail(1, "align[stray]");
    expect((await p.run()).counts).toEqual({ done: 8, failed: 1 });
    expect(p.read("T2.waited")).toBe("align[N1]\nalign[T2]\n");
    expect(p.trace.outOfOrder(before(ids("align", ["T3", "N3"]), "somatic[T3,N3]"))).toEqual([]);

    p.mend();
    p.fail(1, "align[N1]");
    expect(states(await p.run("--from", "align[N1]"))).toMatchObject({
      "somatic[T1,N1]": "blocked",
      "somatic[T2,N1]": "blocked",
      "somatic[T3,N3]": "done",
    });
  },
);

generic(
  "where a task is left out, what needs it waits for what it would have waited for",
  async (p) => {
    p.write("samples.csv", "sample,kind\nS1,raw\nS2,clean\nS3,clean\n");
    p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
    jobs:
      fetch: { each: sample, run: work }
      trim: { each: sample, needs: fetch, only: { kind: raw }, run: work }
      align: { each: sample, needs: trim, run: work }
      plot: { each: sample, needs: align, except: { sample: [S1, S3] }, run: work }
  `);
    p.fail(1, "fetch[S3]");
    expect(states(await p.run())).toMatchObject({ "align[S3]": "blocked" });
    expect(p.trace.started).toEqual([
      ...ids("align", ["S1", "S2"]),
      ...ids("fetch", ["S1", "S2", "S3"]),
      "plot[S2]",
      "trim[S1]",
    ]);
    expect(
      p.trace.outOfOrder([...pairs("trim", "align", ["S1"]), ...pairs("fetch", "align", ["S2"])]),
    ).toEqual([]);
  },
);

conform("limit holds across split arrays", async (p) => {
  p.site({ "max-array": 3 });
  p.pipeline(`
    vars:
      n: { from: 1, to: 7 }
    jobs:
      a: { each: n, limit: 2, run: work }
      witness: { run: work }
      later: { needs: witness, run: work }
  `);
  p.hold("a");
  await p.submit();
  // By now the scheduler has had the chance to start too many.
  await p.untilStarted("later");
  p.release();
  expect((await p.wait()).counts).toEqual({ done: 9 });
  expect(p.trace.peak("a")).toBeLessThanOrEqual(2);
});

on("local", "no more run at once than the machine's cores and memory allow", async (p) => {
  p.site({ local: { cpus: 4, memory: "1G" } });
  p.pipeline(`
    vars:
      n: [1, 2, 3]
    jobs:
      wide: { each: n, resources: { cpus: 2, memory: 10M }, run: work }
      big: { each: n, needs: { job: wide, all: true }, resources: { cpus: 1, memory: 400M }, run: work }
  `);
  p.hold("wide", "big");
  await p.submit();
  for (const job of ["wide", "big"]) {
    await p.untilStarted(`${job}[1]`, `${job}[2]`);
    expect((await p.task(`${job}[3]`)).state).toBe("queued");
    p.release(job);
  }
  await p.wait();
  expect([p.trace.peak("wide"), p.trace.peak("big")]).toEqual([2, 2]);
  await drained(p);
});
