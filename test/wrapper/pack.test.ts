import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const PATH = process.env.PATH;
const tasks = (count: number): string => `vars: { i: { from: 1, to: ${count} } }\n`;
const untilExists = (file: string): string => `until [[ -e ${file} ]]; do sleep 0.02; done`;

test("a free worker takes the next task, while another is still busy", async () => {
  const p = await queued(`${tasks(4)}jobs:
  a:
    each: i
    pack: { tasks: 4, parallel: 2 }
    run: 'if ((i == 1)); then ${untilExists("ran4")}; fi; touch ran$i; echo $i >>order; ((i != 2))'`);
  expect(p.run("a")).toBe(1);
  expect(p.read("order")).toMatch(/^2\n3\n/);
  expect(Object.values(await p.states())).toEqual(["done", "failed", "done", "done"]);
});

test.each([
  [{ CUDA_VISIBLE_DEVICES: "4,5,GPU-a,GPU-b" }, ["4,5", "GPU-a,GPU-b"]],
  [{}, ["0,1", "2,3"]],
])("each task has its own cores and GPUs, given %j", async (env, shares) => {
  const p = await queued(`${tasks(2)}jobs:
  a:
    each: i
    pack: { parallel: 2 }
    resources: { cpus: 3, gpus: 2 }
    run: echo $FLOW_CPUS $NCPUS $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES >$i`);
  expect(p.run("a", 1, { PATH, NCPUS: "6", OMP_NUM_THREADS: "6", ...env })).toBe(0);
  expect([p.read("1"), p.read("2")]).toEqual(shares.map((gpus) => `3 3 3 ${gpus}\n`));
});

test("srun and Intel's GPUs are told of a task's share too", async () => {
  const run = "echo ${SLURM_TRES_PER_TASK-none} $ZE_AFFINITY_MASK >$i";
  const job = { each: "i", pack: { parallel: 2 }, resources: { gpus: 1 }, run };
  const p = await queued(`${tasks(2)}jobs: { a: ${JSON.stringify(job)} }`);
  p.run("a", 1, { PATH, SLURM_TRES_PER_TASK: "cpu=2", ZE_AFFINITY_MASK: "4,5" });
  expect([p.read("1"), p.read("2")]).toEqual(["none 4\n", "none 5\n"]);
});

test("a task in a pack ignores the same signals as one that runs alone", async () => {
  const run = "run: grep SigIgn /proc/self/status >$FLOW_JOB";
  const p = await queued(`${tasks(2)}jobs: { a: { each: i, pack: 2, ${run} }, b: { ${run} } }`);
  await p.drain();
  expect(p.read("a")).toBe(p.read("b"));
});

test("a task that uses too much memory is stopped, and only it is retried with more", async () => {
  const p = await queued(`${tasks(2)}jobs:
  a:
    each: i
    pack: { parallel: 2 }
    resources: { memory: 20M }
    retry: { times: 1, for: memory }
    run: |
      echo $i $FLOW_MEMORY_MB >>runs
      if ((i == 1 && FLOW_ATTEMPT == 1)); then printf -v text '%30000000s' ''; sleep 20; fi`);
  p.run("a");
  await p.drain();
  expect(await p.states()).toEqual({ "a[1]": "done", "a[2]": "done" });
  expect(p.read("runs").split("\n").sort()).toEqual(["", "1 20", "1 40", "2 20"]);
});

test("a worker that is killed takes no other task with it", async () => {
  const p = await queued(
    `${tasks(2)}jobs: { a: { each: i, pack: 2, run: '((i == 2)) || kill -KILL $PPID' } }`,
  );
  expect(p.run("a")).toBe(1);
  expect(await p.states()).toEqual({ "a[1]": "failed", "a[2]": "done" });
});

test("a group runs each task after those it needs, and only what failed runs again", async () => {
  const p = await queued(`${tasks(3)}
defaults: { group: g, run: 'echo $FLOW_TASK >>order; [[ $FLOW_TASK != "a[2]" || -e mended ]]' }
jobs:
  a: { each: i }
  b: { each: i, needs: a }
  all: { needs: b }
  last: { needs: { job: all, when: always } }`);
  const order = (): string => p.read("order").trim().replaceAll("\n", " ");
  expect(p.run("g")).toBe(1);
  expect(order()).toBe("a[1] b[1] a[2] a[3] b[3] last");
  expect(await p.states()).toMatchObject({ "a[2]": "failed", "b[2]": "blocked", all: "blocked" });
  expect(readFileSync((await p.task("b[3]")).log!, "utf8")).toContain("# task: b[3], attempt 1");

  p.write("order", "");
  p.write("mended", "");
  await submit(p.target);
  expect(p.run("g")).toBe(0);
  expect(order()).toBe("a[2] b[2] all last");
});

test("tasks that all need the same tasks wait for the last of them", async () => {
  const p = await queued(`${tasks(9)}
defaults: { group: g, pack: { parallel: 4 }, each: i }
jobs:
  a: { run: 'if ((i == 1)); then sleep 0.3; fi' }
  b: { needs: { job: a, all: true }, run: "true" }`);
  expect(p.run("g")).toBe(0);
  expect(new Set(Object.values(await p.states()))).toEqual(new Set(["done"]));
});
