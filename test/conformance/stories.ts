// Stories that are told both on the common clusters and on a Slurm with special settings.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { before, ids, type Project, pairs, queued, range } from "./rig/index.js";
import { drained } from "./rig/machine.js";

/** Samples through three one-to-one jobs and a gather. */
export function threeJobs(samples: number): string {
  return `
    vars:
      sample: { from: 1, to: ${samples} }
    jobs:
      a: { each: sample, run: work }
      b: { each: sample, needs: a, run: work }
      c: { each: sample, needs: b, run: work }
      gather: { needs: c, run: work }
  `;
}

/** Every task of `threeJobs` ran once, and after what it needs. */
export function expectThreeJobs(p: Project, samples: number): void {
  const all = range(samples);
  expect(p.trace.started).toEqual([...ids(["a", "b", "c"], all), "gather"]);
  const edges = [
    ...pairs("a", "b", all),
    ...pairs("b", "c", all),
    ...before(ids("c", all), "gather"),
  ];
  expect(p.trace.outOfOrder(edges)).toEqual([]);
}

export async function aFifthOfTheSamplesFail(p: Project, samples: number): Promise<void> {
  // Half of them in a row at the start, which fills the window in which Slurm tracks `aftercorr`, and half scattered.
  const bad = range(samples).filter((n) => n <= samples / 10 || (n > samples / 2 && n % 5 === 0));
  const good = range(samples).filter((n) => !bad.includes(n));
  p.pipeline(threeJobs(samples));
  for (const n of bad) p.fail(n + 1, `a[${n}]`);

  const status = await p.run();
  await drained(p);
  expect(p.trace.started).toEqual([...ids("a", bad), ...ids(["a", "b", "c"], good)].sort());
  expect(p.trace.outOfOrder([...pairs("a", "b", good), ...pairs("b", "c", good)])).toEqual([]);
  expect(status.counts).toEqual({
    done: 3 * good.length,
    failed: bad.length,
    blocked: 2 * bad.length + 1,
  });
  const blocked = status.tasks.filter((task) => task.state === "blocked").map((task) => task.id);
  expect(blocked.sort()).toEqual([...ids(["b", "c"], bad), "gather"]);
  for (const n of bad) {
    const task = status.tasks.find((task) => task.id === `a[${n}]`)!;
    expect(task).toMatchObject({ state: "failed", reason: "exit", exitCode: n + 1 });
    expect(readFileSync(task.log!, "utf8")).toContain(`a[${n}] was told to fail`);
  }

  p.mend();
  p.forget();
  const again = [...ids(["a", "b", "c"], bad), "gather"];
  expect(queued(await p.resubmit())).toEqual(again);
  expect((await p.wait()).counts).toEqual({ done: 3 * samples + 1 });
  expect(p.trace.started).toEqual(again);
}

/** Each sample's file passes through `a` and `b` into `sum`. It holds the sample and `a`'s attempt. */
export function filesThroughTwoJobs(samples: number): string {
  return `
    vars:
      s: { from: 1, to: ${samples} }
    jobs:
      a:
        each: s
        outputs: a/\${s}
        run: work; echo "$s $FLOW_ATTEMPT" >a/$s
      b:
        each: s
        needs: a
        inputs: a/\${s}
        outputs: b/\${s}
        run: work; cat a/$s >b/$s
      sum:
        needs: b
        inputs: b/\${all_s}
        outputs: sum
        run: work; for n in "\${all_s[@]}"; do cat b/$n; done >sum
  `;
}
