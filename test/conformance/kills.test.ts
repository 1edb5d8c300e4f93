// Never twice, never lost: flow is killed at every point of a submit, and run again.
import { pathToFileURL } from "node:url";
import { expect } from "vitest";
import type { Status } from "../../src/types.js";
import {
  conform,
  generic,
  on,
  type Project,
  readableCopy,
  size,
  states,
  until,
} from "./rig/index.js";
import { drained, flowProcesses, processes } from "./rig/machine.js";
import { Shims } from "./rig/shims.js";
import { expectThreeJobs, threeJobs } from "./stories.js";

/** Two roots, a one-to-one edge, a gather and an always task. */
const pipeline = `
  vars:
    n: [1, 2]
  jobs:
    index: { run: work }
    a: { each: n, run: work }
    b: { each: n, needs: a, run: work }
    gather: { needs: [index, b], run: work }
    tidy: { needs: { job: gather, when: always }, run: "work # old" }
`;
const tasks = ["a[1]", "a[2]", "b[1]", "b[2]", "gather", "index", "tidy"];

interface Scene {
  /** Brings the project to where the submit that is killed begins. */
  prepare(p: Project): Promise<void>;
  /** What must have run in the end. */
  runs: string[];
}

const scenes: Record<string, Scene> = {
  "a first submit": { prepare: async () => {}, runs: tasks },
  "a submit after a failure": {
    async prepare(p) {
      p.fail(1, "a[2]");
      expect((await p.trySubmit("--wait", "--until", "a")).exitCode).toBe(1);
      p.mend();
    },
    runs: [...tasks, "a[2]"].sort(),
  },
  "a submit that replaces queued tasks": {
    async prepare(p) {
      p.hold("index", "a");
      await p.submit();
      p.edit("pipeline.yaml", "needs: a, run: work", "needs: a, run: work again");
    },
    runs: tasks,
  },
};

/** Plays a scene in a project of its own. `arm` sets the trap and gives the way to remove it. False if it never sprang. */
async function play(
  p: Project,
  scene: Scene,
  point: string,
  arm: (p: Project) => () => void,
): Promise<boolean> {
  const own = p.another();
  let failed = true;
  try {
    own.pipeline(pipeline);
    await scene.prepare(own);
    const disarm = arm(own);
    const { signal, exitCode, message } = await own.trySubmit();
    if (signal !== "SIGKILL") expect(exitCode, message).toBe(0);
    await until(
      "flow's calls to end",
      () => !processes(own).some(({ argv }) => /\/rig\/bin\/(?!work)/.test(argv[1] ?? "")),
    );
    disarm();

    await own.submit();
    own.release();
    expect((await own.json<Status>("wait")).counts, point).toEqual({ done: tasks.length });
    await drained(own);
    expect(own.trace.started, point).toEqual(scene.runs);
    failed = false;
    return signal === "SIGKILL";
  } finally {
    await own.close(failed);
  }
}

/**
 * Plays every `stride`th point of each scene, from 0, until flow outlives one. The scenes start at different points, so
 * that a sample covers more. Gives the number of kills.
 */
async function sweep(
  stride: number,
  playAt: (name: string, point: number) => Promise<boolean>,
): Promise<number> {
  let kills = 0;
  const lanes = Object.keys(scenes).map(async (name, index, { length }) => {
    for (
      let point = Math.floor((index * stride) / length);
      await playAt(name, point);
      point += stride
    )
      kills++;
  });
  await Promise.all(lanes);
  return kills;
}

/**
 * A kill beside a call that only reads leaves the same queue as a kill before the next call that
 * changes it. So only these calls count, unless all is asked for.
 */
const countedCalls = process.env.FLOW_TEST_FULL
  ? "."
  : "^(sbatch|scancel|scontrol release|qsub|qdel|qrls|bsub|bkill|bresume) ";

conform(
  "killed before or after any scheduler call, a submit is completed by the next",
  { needs: ["commands"] },
  async (p) => {
    // Slurm gets every point. The submit loop is the same for the others, which get a sample unless all is asked for.
    const stride = p.scheduler === "slurm" ? 1 : size(1, 7);
    const kills = await sweep(stride, (name, point) => {
      const [call, after] = [Math.floor(point / 2) + 1, point % 2 === 1];
      return play(
        p,
        scenes[name]!,
        `${name}, ${after ? "after" : "before"} call ${call}`,
        (own) => {
          const shims = new Shims(own);
          shims.intercept(
            `counted='${countedCalls}'
            if [[ "$command $* " =~ $counted ]] && (($(ticket call) == ${call})); then
              ${after ? "real;" : ""} kill -KILL $flow
            else real; fi`,
          );
          return () => shims.intercept("real");
        },
      );
    });
    expect(kills).toBeGreaterThanOrEqual(stride === 1 ? size(50, 30) : 4);
  },
);

generic("killed before any of its writes, a submit is completed by the next", async (p) => {
  const stride = size(1, p.scheduler === "local" ? 4 : 17);
  const kills = await sweep(stride, (name, point) =>
    play(p, scenes[name]!, `${name}, write ${point + 1}`, (own) => {
      const plain = own.command;
      own.command = plain.toSpliced(
        -1,
        0,
        `--import=${pathToFileURL(readableCopy)}/test/conformance/rig/die-at.mjs?n=${point + 1}`,
      );
      return () => (own.command = plain);
    }),
  );
  expect(kills).toBeGreaterThanOrEqual(Math.floor(50 / stride));
});

conform(
  "a call that lands after flow was killed and run again makes no duplicate",
  { needs: ["commands"] },
  async (p) => {
    const shims = new Shims(p);
    p.pipeline(threeJobs(2));
    p.hold("a");
    shims.intercept(`
    if [[ $command == ${shims.submit} && $(ticket submit) == 1 ]]; then
      kill -KILL $flow
      until [[ -e '${p.path("go")}' ]]; do sleep 0.2; done
      real > '${p.path("late")}'
    else real; fi`);
    await new Promise((resolve) => p.trySubmit().once("exit", resolve));
    await p.submit();
    p.write("go", "");
    await until("the late call", () => p.has("late") && p.read("late"));
    p.release();
    await p.wait();
    expect((await p.submit()).tasks).toEqual([]);
    await drained(p);
    expectThreeJobs(p, 2);
  },
);

conform("Ctrl-C says what was queued and how to go on", { needs: ["commands"] }, async (p) => {
  const shims = new Shims(p);
  p.pipeline(threeJobs(2));
  shims.intercept(
    `if [[ $command == ${shims.submit} && $(ticket submit) == 2 ]]; then kill -INT $flow; fi; real`,
  );
  const { exitCode, stderr } = await p.trySubmit();
  expect(exitCode).toBe(130);
  expect(stderr).toMatch(/queued/);
  expect(stderr).toContain("flow submit");
  await p.run();
  await drained(p);
  expectThreeJobs(p, 2);
});

on("local", "a runner that is killed leaves tasks that resubmit recovers", async (p) => {
  p.pipeline(threeJobs(2));
  p.hold("b");
  await p.submit();
  await p.untilStarted("b[1]", "b[2]");
  const [runner, ...others] = flowProcesses(p);
  expect(others).toEqual([]);
  process.kill(runner!.pid, "SIGKILL");
  p.release();
  expect(states(await p.wait())).toMatchObject({
    "a[1]": "done",
    "c[1]": expect.stringMatching(/lost|blocked/),
  });

  await p.resubmit();
  expect((await p.wait()).counts).toEqual({ done: 7 });
  await drained(p);
  expect(p.trace.started.filter((task) => !task.startsWith("b"))).toEqual([
    "a[1]",
    "a[2]",
    "c[1]",
    "c[2]",
    "gather",
  ]);
  expect(p.trace.peak("b")).toBe(2);
});
