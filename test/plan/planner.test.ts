// The planner by itself. Its input names a work directory that does not exist.
import { expect, test } from "vitest";
import { checkQueueLimit } from "../../src/plan/check.js";
import { planSubmissions } from "../../src/plan/plan.js";
import { linesOf, planInput } from "./plan-input.js";

const CHAIN =
  "vars: { s: [x, y] }\njobs: { a: { each: s }, b: { each: s, needs: a }, c: { needs: b } }";
const RETRIED = "jobs: { a: { retry: 2, resources: { memory: 4G, time: 1h } } }";

const plan = async (...given: Parameters<typeof planInput>) =>
  planSubmissions(await planInput(...given));

test("only the arrays with no parent in the step are held", async () => {
  const made = await plan(CHAIN);
  expect(linesOf(made)).toEqual(["1 a[x] a[y]", "2 b[x] b[y] aftercorr:1", "3 c afterok:2"]);
  expect(made.submissions.map(({ outline }) => outline.submittedHeld)).toEqual([
    true,
    false,
    false,
  ]);
  expect(made.submissions.map(({ outline }) => outline.token)).toEqual([
    "run-2-1",
    "run-2-2",
    "run-2-3",
  ]);
});

test("the same input gives the same plan, and is left as it was", async () => {
  const past = { "a[x]": { state: "running", trigger: "user" }, "a[y]": { state: "queued" } };
  const input = await planInput(CHAIN, { past });
  const { states, earlier, queuedArrays, settings } = input;
  const before = structuredClone({ states, earlier, queuedArrays, settings });
  expect([...planSubmissions(input).specs()]).toEqual([...planSubmissions(input).specs()]);
  expect({ states, earlier, queuedArrays, settings }).toEqual(before);
});

test("a task waits for a queued parent's job, and not for a done one's", async () => {
  const input = await planInput(CHAIN, {
    past: { "a[x]": { state: "done" }, "a[y]": { state: "queued" } },
  });
  const made = planSubmissions(input);
  expect(linesOf(made)).toEqual(["1 b[x] b[y] afterany:old:a[y]", "2 c afterok:1"]);
  const a = input.tasks.byName.get("a");
  expect([made.recordOf(a, 0), made.recordOf(a, 1)]).toEqual(["=done", "1/0/1"]);
});

test("a new attempt waits for a running one, and takes the number of one that never ran", async () => {
  const made = await plan("jobs: { a: {}, b: { needs: a } }", {
    past: { a: { state: "running", trigger: "user" }, b: { state: "queued", trigger: "user" } },
  });
  expect(linesOf(made)).toEqual(["1 a afterany:old:a", "2 b afterok:1"]);
  expect([...made.specs()].map(({ attemptNumbers }) => attemptNumbers)).toEqual([2, 1]);
  expect(made.toMarkReplaced.map(({ array }) => array.job)).toEqual(["a"]);
  expect(made.toRevoke.map(({ array }) => array.job)).toEqual(["b"]);
});

test.each([
  ["memory", Infinity, { memoryMb: 8192, seconds: 3600 }],
  ["memory", 6000, { memoryMb: 6000, seconds: 3600 }],
  ["memory", 1000, { memoryMb: 4096, seconds: 3600 }],
  ["timeout", Infinity, { memoryMb: 4096, seconds: 7200 }],
  ["lost", Infinity, { memoryMb: 4096, seconds: 3600 }],
])(
  "a retry after %s, where a job may have %d MB, asks for %o",
  async (failure, memoryMb, asked) => {
    const made = await plan(RETRIED, {
      past: { a: { state: "unsubmitted", trigger: "retry", failure } },
      limits: { maxResources: () => ({ memoryMb, seconds: Infinity }) },
    });
    expect([...made.specs()][0]).toMatchObject({ resources: asked, retriesUsed: 1 });
  },
);

test("resubmit starts the retries again, and its memory is for the failed task alone", async () => {
  const made = await plan("jobs: { a: { retry: 1 }, b: { needs: a } }", {
    past: {
      a: { state: "failed", trigger: "resubmit", failure: "memory", array: { retriesUsed: 1 } },
      b: { state: "blocked", trigger: "user" },
    },
    overrides: { resources: { memoryMb: 9000 } },
  });
  const [a, b] = made.specs();
  expect(a).toMatchObject({ retriesUsed: 0, resources: { memoryMb: 9000 } });
  expect(b.resources.memoryMb).toBeUndefined();
});

test("a deferred job gets a follow-up job after its producer", async () => {
  const vars = "vars: { part: { lines: parts, after: split } }";
  const made = await plan(`${vars}\njobs: { other: {}, split: {}, count: { each: part } }`);
  expect(linesOf(made)).toEqual(["1 other", "2 split", "3 (follow-up) afterany:2"]);
});

test.each([
  [0, 1024],
  [1_000_000, 2560],
])("a follow-up job that expanded %i tasks last time asks for %i MB", async (tasks, memoryMb) => {
  const vars = "vars: { part: { lines: parts, after: split } }";
  const input = await planInput(`${vars}\njobs: { split: {}, count: { each: part } }`);
  const { submissions } = planSubmissions({ ...input, formerDeferredTasks: tasks });
  expect(submissions.at(-1)!.submission.resources.memoryMb).toBe(memoryMb);
});

test.each([2, 3, 4])(
  "with %i free places, a plan takes no more and loses no task",
  async (free) => {
    const made = await plan(CHAIN, { limits: { freePlaces: free } });
    const sizes = made.submissions.map(({ submission }) => submission.size);
    expect(sizes.reduce((sum, size) => sum + size)).toBe(free);
    expect(made.heldBack).toBe(5 - (free - 1));
    expect(made.arrays.flatMap(({ tasks }) => tasks)).toHaveLength(5);
    expect(made.arrays.filter(({ submitsNextWave }) => submitsNextWave)).toHaveLength(1);
  },
);

test("a plan for a full queue is refused", async () => {
  const input = await planInput(CHAIN, { limits: { freePlaces: 0, usedPlaces: 7 } });
  expect(() => checkQueueLimit(planSubmissions(input), input)).toThrow("full (7 jobs)");
});

test("a scheduler that takes the graph is given each element's own parents", async () => {
  const { submissions, gates } = (await plan(CHAIN, { limits: { takesGraph: true } })).graph();
  const parents = submissions[1].gates.map((numbers) => numbers.flatMap((gate) => gates[gate]));
  expect(parents).toEqual([[["run-2-1", 1]], [["run-2-1", 2]]]);
});

test("the plan of a chain of always jobs with retry grows in step with the chain", async () => {
  async function linksIn(length: number): Promise<number> {
    const jobs = Array.from({ length }, (_, n) => [
      `j${n}`,
      { retry: 1, needs: n === 0 ? undefined : { job: `j${n - 1}`, when: "always" } },
    ]);
    const { arrays } = await plan(`jobs: ${JSON.stringify(Object.fromEntries(jobs))}`);
    return arrays.flatMap((each) => [...each.after, ...each.waitsForFollowUps, ...each.monitors])
      .length;
  }
  expect(await linksIn(200)).toBeLessThan(2.1 * (await linksIn(100)));
});
