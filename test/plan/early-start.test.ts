// The planner says which elements can start early, and the wrapper's bash acts on its tables.
// `scontrol` here is a TEST DOUBLE that only notes its arguments.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { arrangeEarlyStarts } from "../../src/engine/submit-arrays.js";
import { planSubmissions } from "../../src/plan/plan.js";
import { RunPaths } from "../../src/store/paths.js";
import { expand, parseRanges } from "../../src/system/collections.js";
import { forEachTask } from "../../src/tasks/task-graph.js";
import { linesOf, planInput } from "./plan-input.js";

const wrapper = (name) => join(import.meta.dirname, "../../src/wrapper", name);

/** Plans a pipeline as for Slurm, where each array's job id is its number. */
async function planned(text, past = {}) {
  const input = await planInput(text, { past, limits: { earlyStart: "lift" } });
  const plan = planSubmissions(input);
  const folder = mkdtempSync(join(tmpdir(), "flow-early-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const paths = new RunPaths(folder, "p");
  for (const shard of ["1/0", "2/0", "2/1"])
    mkdirSync(join(paths.steps, shard), { recursive: true });
  writeFileSync(join(folder, "scontrol"), 'echo "${2#JobId=}" >>calls', { mode: 0o755 });

  const namesIn = (id, elements) => {
    const array = plan.arrays[id - 1];
    const inElement = (_, index) => elements.includes(Math.floor(index / array.settings.pack) + 1);
    return array.tasks.filter(inElement).map((task) => array.job.taskIndex.id(task));
  };
  const atSubmit = [];
  const startEarly = async (targets) =>
    void atSubmit.push(...targets.flatMap(({ id, elements }) => namesIn(id, elements)));
  const ids = new Map(plan.arrays.map((array) => [array, String(array.number)]));
  await arrangeEarlyStarts(paths, { takes: "submissions", startEarly }, plan, ids)();

  const records = new Map();
  for (const job of input.tasks.jobs) {
    forEachTask(job, (task) => records.set(job.taskIndex.id(task), plan.recordOf(job, task)));
  }

  /** Ends these tasks in turn. Gives the calls that each made, as the tasks that they started. */
  function end(tasks, result = "done") {
    const script = `
      STATE_FOLDER=.flow/p SHARD_SIZE=1000 TABLE_SIZE=200; set -f
      . ${wrapper("files.sh")}; . ${wrapper("early-start.sh")}
      read_clock() { run_now=0; }; load_environment() { PATH=$PWD:$PATH; }
      for record; do
        STEP_FOLDER=$STATE_FOLDER/steps/\${record%%/*} run_slot=\${record##*/} run_started=0
        : >$STATE_FOLDER/steps/$record.${result}
        start_ready_children
        echo end >>calls
      done`;
    writeFileSync(join(folder, "calls"), "");
    execFileSync("bash", ["-c", script, "-", ...tasks.map((id) => records.get(id))], {
      cwd: folder,
    });
    const byTask = readFileSync(join(folder, "calls"), "utf8").split("end\n").slice(0, -1);
    return byTask.map((calls) =>
      [...calls.matchAll(/(\d+)(?:_\[(.*?)\])?/g)]
        .flatMap(([, id, ranges = "1"]) => namesIn(id, expand(parseRanges(ranges))))
        .sort(),
    );
  }
  return { input, plan, atSubmit, end };
}

const SCATTER = `vars: { s: [a, b], c: [x, y] }
jobs:
  index: {}
  trim: { each: s }
  call: { each: [s, c], needs: [trim, index] }
  merge: { each: s, needs: call }
  all: { needs: merge }`;

test("an element starts when the last of its own parents is done", async () => {
  const { plan, end } = await planned(SCATTER);
  expect(plan.submissions).toHaveLength(5);
  expect(end(["trim[a]", "index", "call[a,y]", "call[a,x]", "merge[a]", "trim[b]"])).toEqual([
    [],
    ["call[a,x]", "call[a,y]"],
    [],
    ["merge[a]"],
    [],
    ["call[b,x]", "call[b,y]"],
  ]);
});

test("a failure starts only a task that tolerates it, and only if no retry can follow", async () => {
  const text = (retry) => `vars: { s: [a, b] }
jobs:
  other: {}
  one: { each: s, retry: ${retry} }
  strict: { each: s, needs: [one, other] }
  always: { each: s, needs: [{ job: one, when: always }, other] }`;
  for (const [retry, started] of [
    [0, ["always[a]"]],
    [1, []],
  ]) {
    const { end } = await planned(text(retry));
    end(["other"]);
    expect(end(["one[a]"], "failed")).toEqual([started]);
    expect(end(["one[b]"])).toEqual([["always[b]", "strict[b]"]]);
  }
});

test("after a resubmit, earlier parents start their children, and the submit those with none", async () => {
  const { atSubmit, end } = await planned(
    "vars: { s: [a, b, c, d] }\njobs: { one: { each: s }, two: { each: s, needs: one } }",
    {
      "one[a]": { state: "done" },
      "one[b]": { state: "running" },
      "one[d]": { state: "done" },
      "two[d]": { state: "running", trigger: "user" },
    },
  );
  expect(atSubmit).toEqual(["two[a]"]);
  expect(end(["one[b]", "one[c]"])).toEqual([["two[b]"], ["two[c]"]]);
});

test("an array that waits its turn under a limit is not started early", async () => {
  const { end } = await planned(`vars: { s: [a, b, c], t: [1m, 2m] }
jobs:
  other: {}
  one: { each: s }
  two: { each: [s, t], needs: [one, other], limit: 2, resources: { time: "\${t}" } }`);
  end(["other"]);
  expect(end(["one[a]"])).toEqual([["two[a,1m]"]]);
});

test("a child does not count on the order of a parent that may start early", async () => {
  const { plan } = await planned(`vars: { s: [a, b] }
jobs:
  other: {}
  one: { each: s }
  two: { each: s, needs: [one, other] }
  three: { each: s, needs: [two, { job: one, all: true }] }`);
  expect(linesOf(plan).at(-1)).toBe("4 three[a] three[b] afterany:3 afterok:2");
});

test("the short tasks of a large job make few calls, which start every child", async () => {
  const { end } = await planned(
    "vars: { s: { from: 1, to: 600 } }\njobs: { one: { each: s }, two: { each: s, needs: one } }",
  );
  const calls = end(Array.from({ length: 600 }, (_, n) => `one[${n + 1}]`));
  expect(calls.filter((started) => started.length > 0).length).toBeLessThanOrEqual(64);
  expect(new Set(calls.flat()).size).toBe(600);
});

test("in any order of ends, each element is started by its last parent and no sooner", async () => {
  const text = `vars: { s: { from: 1, to: 12 }, c: [x, y, z] }
jobs:
  index: { each: c }
  trim: { each: s }
  call: { each: [s, c], needs: [trim, index] }
  merge: { each: s, needs: call }
  joint: { each: c, needs: call }
  check: { each: s, needs: [trim, { job: call, all: true }, merge], pack: 5 }`;
  const property = fc.asyncProperty(fc.infiniteStream(fc.nat()), async (random) => {
    const { input, end } = await planned(text);
    const parentsOf = new Map();
    for (const job of input.tasks.jobs) {
      forEachTask(job, (task) => {
        const inElement = job.name === "check" ? expand([[0, 11]]) : [task];
        const parents = inElement
          .filter((other) => Math.floor(other / 5) === Math.floor(task / 5))
          .flatMap((other) => job.dependencies(other))
          .flatMap((each) => each.tasks.map((parent) => each.job.taskIndex.id(parent)));
        parentsOf.set(job.taskIndex.id(task), parents);
      });
    }
    const order = [];
    const readyAfter = (ended) =>
      [...parentsOf.keys()].filter((id) => parentsOf.get(id).every((one) => ended.includes(one)));
    while (order.length < parentsOf.size) {
      const ready = readyAfter(order).filter((id) => !order.includes(id));
      order.push(ready[random.next().value % ready.length]);
    }
    const expected = order.map((_, index) => {
      const before = readyAfter(order.slice(0, index));
      return readyAfter(order.slice(0, index + 1)).filter((id) => !before.includes(id));
    });
    expect(end(order).map((ids) => [...new Set(ids)])).toEqual(expected.map((ids) => ids.sort()));
  });
  await fc.assert(property, { seed: 1, numRuns: 4 });
});
