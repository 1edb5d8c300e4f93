// Slurm as some sites have it. Each of these clusters is started for this file alone.
import { expect } from "vitest";
import { ids, on, queued, range, size, states, until } from "./rig/index.js";
import { disown, drained, flowProcesses, notRoot, runAs, shell } from "./rig/machine.js";
import { ownSlurm } from "./rig/own-slurm.js";
import { Shims } from "./rig/shims.js";
import { aFifthOfTheSamplesFail, expectThreeJobs, threeJobs } from "./stories.js";

const asRoot = { unless: notRoot, needs: ["own Slurm" as const] };

const capped = ownSlurm(["AccountingStorageEnforce=associations,limits"], { accounting: true });

on(
  "slurm",
  "150 tasks finish under MaxSubmitJobs=20, beside five unrelated jobs",
  asRoot,
  async (p) => {
    await capped.serve(p);
    await shell(p, "sacctmgr", "-i", "add", "account", "lab");
    await shell(p, "sacctmgr", "-i", "add", "user", "nobody", "account=lab", "MaxSubmitJobs=20");
    p.pipeline(`
    vars:
      n: { from: 1, to: 74 }
    jobs:
      first: { run: work }
      a: { needs: first, each: n, run: work }
      b: { needs: a, each: n, run: work }
      last: { needs: b, run: work }
  `);
    await disown(p);
    const [setpriv, ...nobody] = runAs("nobody");
    const unrelated = () =>
      shell(
        p,
        setpriv!,
        ...nobody,
        "sbatch",
        "--hold",
        "--array=1-5",
        "-J",
        "other",
        "--wrap=true",
      );
    await until("the controller to know the user", () => unrelated().catch(() => false), 1000);

    p.hold("first");
    const { tasks, waiting } = await p.submit();
    expect(tasks).toHaveLength(150);
    expect(waiting).toBeGreaterThanOrEqual(135);
    expect((await p.flow("status")).stdout).toMatch(/queue limit/);
    expect(flowProcesses(p)).toEqual([]);
    p.release();
    // Not `flow wait`, which could take the steps itself.
    await until("the last task", () => p.trace.ended.includes("last"), 1000);
    await drained(p);
    expect((await p.status()).counts).toEqual({ done: 150 });
    expect(p.trace.started).toEqual([...ids(["a", "b"], range(74)), "first", "last"]);
    expect((await shell(p, "squeue", "-h", "-r", "-o", "%j")).stdout).toBe(
      "other\nother\nother\nother\nother",
    );
  },
);

const forgetful = ownSlurm(["MinJobAge=2", `MaxArraySize=${size(1001, 61)}`]);

on(
  "slurm",
  "failed samples block only their own with MinJobAge=2 and accounting off",
  asRoot,
  async (p) => {
    await forgetful.serve(p);
    await aFifthOfTheSamplesFail(p, 60);
  },
);

on("slurm", "more samples than MaxArraySize allows are split over arrays", asRoot, async (p) => {
  await forgetful.serve(p);
  const samples = size(2500, 62);
  p.pipeline(threeJobs(samples));
  expect((await p.submit()).submissions).toHaveLength(size(10, 7));
  await p.wait();
  expectThreeJobs(p, samples);
});

on("slurm", "a task killed by hand is still noticed with accounting off", asRoot, async (p) => {
  await forgetful.serve(p);
  p.pipeline(threeJobs(1));
  p.hold("a");
  await p.submit();
  await p.untilStarted("a[1]");
  await shell(p, "scancel", (await p.task("a[1]")).schedulerId!);
  await drained(p);
  expect(states(await p.wait())).toEqual({
    "a[1]": "cancelled",
    "b[1]": "blocked",
    "c[1]": "blocked",
    gather: "blocked",
  });
});

const frail = ownSlurm(["MessageTimeout=3"]);

// One case, since the two outages would disturb each other.
on(
  "slurm",
  "a frozen controller makes no duplicate, and a stopped one loses nothing",
  asRoot,
  async (p) => {
    await frail.serve(p);
    const controller = frail.controllerPid();
    const shims = new Shims(p);
    p.pipeline(threeJobs(2));
    p.hold("b");
    shims.intercept(`
    if [[ $command == sbatch && $(ticket sbatch) == 2 ]]; then
      kill -STOP ${controller}; real 2> '${p.path("said")}'; code=$?; kill -CONT ${controller}
      cat '${p.path("said")}' >&2; exit $code
    fi
    real`);
    expect([0, 3]).toContain((await p.trySubmit()).exitCode);
    expect(p.read("said")).toContain("Socket timed out");
    await p.submit();
    await p.untilStarted("b[1]", "b[2]");
    const names = (
      await shell(p, "squeue", "-h", "-r", "-t", "PENDING,RUNNING", "-o", "%j")
    ).stdout.split("\n");
    expect(names.map((name) => name.split(".")[0]).sort()).toEqual(["b", "b", "c", "c", "gather"]);

    process.kill(controller, "SIGTERM");
    await until("the controller to stop", () =>
      shell(p, "scontrol", "ping").then(
        ({ stdout }) => stdout.includes("DOWN"),
        () => true,
      ),
    );
    shims.intercept("real");
    const status = await p.status();
    expect(status.counts).toEqual({ done: 2, unknown: 5 });
    expect(status.notes.join()).toContain("Unable to contact slurm controller");
    expect((await p.trySubmit("--set", "sample=1..3")).exitCode).toBe(3);
    expect(shims.submits).toBe(0);

    await frail.startController();
    await until("the controller to answer", () => shell(p, "squeue").catch(() => false), 500);
    expect(queued(await p.submit())).toEqual([]);
    p.release();
    await p.wait();
    await drained(p);
    expectThreeJobs(p, 2);
  },
);
