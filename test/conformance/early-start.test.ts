// A slow sample delays its own descendants, and nothing else.
import { expect } from "vitest";
import { before, conform, ids, on, type Project, range } from "./rig/index.js";
import { Shims } from "./rig/shims.js";

function scatterAndGather(p: Project) {
  p.pipeline(`
    vars: { sample: [fast, slow], chrom: [1, 2] }
    jobs:
      index: { run: work }
      trim: { each: sample, run: work }
      call: { each: [sample, chrom], needs: [trim, index], run: work }
      merge: { each: sample, needs: call, run: work }
  `);
  p.hold("trim[slow]");
}

async function finish(p: Project) {
  p.release();
  expect((await p.wait()).counts).toEqual({ done: 9 });
  expect(p.trace.started).toHaveLength(9);
  const edges = ["fast", "slow"].flatMap((sample) =>
    ids("call", [`${sample},1`, `${sample},2`]).flatMap((call) => [
      ...before(["index", `trim[${sample}]`], call),
      ...before([call], `merge[${sample}]`),
    ]),
  );
  expect(p.trace.outOfOrder(edges)).toEqual([]);
}

conform(
  "a sample goes through a scatter and a gather while another is at its first step",
  { severalNodes: true },
  async (p) => {
    scatterAndGather(p);
    await p.submit();
    await p.untilStarted("merge[fast]");
    await finish(p);
  },
);

on("slurm", "where nodes cannot lift a dependency, tasks start after whole arrays", async (p) => {
  const shims = new Shims(p);
  scatterAndGather(p);
  p.hold("index");
  await p.submit();
  shims.intercept("[[ $command != scontrol || $1 != update ]] || exit 1; real");
  p.release("index");
  for (const id of ["index", "trim[fast]"]) await p.untilState(id, "done");
  expect((await p.task("call[fast,1]")).state).toBe("queued");
  await finish(p);
  expect(shims.calls).toContain("scontrol");
});

on("slurm", "with early-start off, no task calls the scheduler", async (p) => {
  const shims = new Shims(p);
  p.site({ "early-start": false });
  scatterAndGather(p);
  p.hold("index");
  await p.submit();
  shims.intercept('[[ -z $SLURM_JOB_ID ]] || echo from-a-node >>"$shims/calls"; real');
  await finish(p);
  expect(shims.calls).not.toContain("from-a-node");
});

on(
  "slurm",
  "the last of many partners, and a resubmitted one, start their children early",
  async (p) => {
    p.pipeline(`
    vars: { n: { from: 1, to: 13 } }
    jobs:
      a: { each: n, run: work }
      b: { each: n, needs: a, run: work }
  `);
    // Slurm itself pairs off only the first ten waiting elements.
    p.hold(...ids("a", range(11)));
    p.fail(1, "a[12]");
    await p.submit();
    await p.untilStarted("b[13]");
    await p.untilState("a[12]", "failed");
    p.mend();
    await p.resubmit();
    await p.untilStarted("b[12]");
    p.release();
    expect((await p.wait()).counts).toEqual({ done: 26 });
  },
);
