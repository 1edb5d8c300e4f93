// A scheduler that refuses or is silent, and a disk that is full or not ours.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { execa } from "execa";
import { expect } from "vitest";
import { conform, generic, queued, states, until } from "./rig/index.js";
import { become, drained, inQueue, notRoot } from "./rig/machine.js";
import { facts } from "./rig/schedulers.js";
import { Shims } from "./rig/shims.js";
import { onSmallDisk, withOwnDisk } from "./rig/small-disk.js";
import { expectThreeJobs, threeJobs } from "./stories.js";

const stackTrace = /^\s+at .*:\d+:\d+/m;

conform(
  "a refusal shows the job, the command and the answer, and leaves nothing half queued",
  { needs: ["commands"] },
  async (p) => {
    p.pipeline(threeJobs(2).replace("c: {", "c: { resources: { queue: nowhere },"));
    const { exitCode, stderr } = await p.trySubmit();
    expect(exitCode).toBe(3);
    for (const part of [
      /\bc\b/,
      facts[p.scheduler].commands[0]!,
      /nowhere/,
      /invalid partition|unknown queue|no such queue/i,
    ]) {
      expect(stderr).toMatch(part);
    }
    await drained(p);
    expect((await p.status()).counts).toEqual({ new: 7 });

    p.pipeline(threeJobs(2));
    await p.run();
    expectThreeJobs(p, 2);
  },
);

conform(
  "a job whose id was lost on the way is found again, not made twice",
  { needs: ["commands"] },
  async (p) => {
    const shims = new Shims(p);
    p.pipeline(threeJobs(2));
    shims.intercept(
      `if [[ $command == ${shims.submit} && $(ticket submit) == 2 ]]; then real >/dev/null; kill -KILL $$; fi; real`,
    );
    expect([0, 3]).toContain((await p.trySubmit()).exitCode);
    await p.run();
    await drained(p);
    expectThreeJobs(p, 2);
  },
);

conform(
  "a scheduler that cannot be asked has not lost the jobs",
  { needs: ["commands"] },
  async (p) => {
    const shims = new Shims(p);
    p.pipeline(threeJobs(1));
    p.hold("b");
    await p.submit();
    await p.untilStarted("b[1]");

    shims.intercept(`echo '${facts[p.scheduler].down}' >&2; exit 1`);
    const status = await p.status();
    expect(states(status)).toEqual({
      "a[1]": "done",
      "b[1]": "unknown",
      "c[1]": "unknown",
      gather: "unknown",
    });
    expect(status.notes.join()).toContain(facts[p.scheduler].down!.split("\n")[0]);
    for (const command of ["submit", "resubmit"]) expect((await p.flow(command)).exitCode).toBe(3);
    expect(shims.submits).toBe(0);

    shims.intercept("real");
    expect(queued(await p.submit())).toEqual([]);
    p.release();
    await p.wait();
    expectThreeJobs(p, 1);
  },
);

conform(
  "cancel --forget abandons a cluster that cannot be reached",
  { needs: ["commands"] },
  async (p) => {
    const shims = new Shims(p);
    p.pipeline(threeJobs(1));
    p.hold("b");
    await p.submit();
    await p.untilStarted("b[1]");

    shims.intercept(`echo '${facts[p.scheduler].down}' >&2; exit 1`);
    expect(await p.flow("cancel")).toMatchObject({
      exitCode: 3,
      stderr: expect.stringContaining("--forget"),
    });
    await p.json("cancel", "--forget");
    expect((await p.status()).counts).toEqual({ done: 1, cancelled: 3 });

    // The cluster goes on by itself, and what was cancelled still does not run.
    p.release();
    await drained(p);
    expect(p.trace.started).toEqual(["a[1]", "b[1]"]);
  },
);

generic("a submit on a full disk is a clear error, and loses nothing", withOwnDisk, (p) =>
  onSmallDisk(p, async (fill) => {
    p.pipeline(threeJobs(1));
    fill();
    const { exitCode, stderr } = await p.trySubmit();
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/no space left|is full/i);
    expect(stderr).not.toMatch(stackTrace);

    p.remove("ballast");
    await p.run();
    await drained(p);
    expectThreeJobs(p, 1);
  }),
);

generic("a disk that fills during a run gives no false done", withOwnDisk, (p) =>
  onSmallDisk(p, async (fill) => {
    p.pipeline(`
      jobs:
        a: { outputs: [a.txt], run: "work; echo whole > a.txt" }
        b: { needs: a, run: work }
    `);
    p.hold("a");
    await p.submit();
    await p.untilStarted("a");
    fill();
    p.release();
    await until("the jobs to end", async () => !(await inQueue(p)), 1000);
    expect(states(await p.wait())).toEqual({ a: expect.stringMatching(/^failed/), b: "blocked" });

    p.remove("ballast");
    expect((await p.run()).counts).toEqual({ done: 2 });
    expect([p.read("a.txt"), p.trace.started]).toEqual(["whole\n", ["a", "a", "b"]]);
  }),
);

conform(
  "a colleague who can only read sees the status and logs, and cannot submit",
  { unless: notRoot, needs: ["another user"] },
  async (p) => {
    p.pipeline(threeJobs(2));
    p.fail(4, "a[1]");
    p.hold("b[2]");
    await p.submit();
    await p.untilStarted("b[2]");
    await p.untilState("a[1]", "failed");
    const owner = { command: p.command, env: { ...p.env }, sees: states(await p.status()) };

    become(p, "nobody");
    expect(states(await p.status())).toEqual(owner.sees);
    expect(owner.sees).toMatchObject({ "b[2]": "running", "c[2]": "queued" });
    expect((await p.flow("logs", "pipeline.yaml", "a[1]")).stdout).toContain("told to fail");
    const { exitCode, stderr } = await p.trySubmit();
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/permission denied|belongs to/i);
    expect(stderr).not.toMatch(stackTrace);

    p.command = owner.command;
    Object.assign(p.env, { USER: owner.env.USER, LOGNAME: owner.env.LOGNAME });
    p.release();
    await p.wait();
    expect(p.trace.started).toEqual(["a[1]", "a[2]", "b[2]", "c[2]"]);
  },
);

generic("a read-only state folder is a clear error, and status still works", withOwnDisk, (p) =>
  onSmallDisk(p, async () => {
    p.pipeline(threeJobs(1));
    await p.run("--until", "a");
    await drained(p);
    await execa("mount", ["-o", "remount,ro", p.dir]);
    const { exitCode, stderr } = await p.trySubmit();
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/read-only/i);
    expect(stderr).not.toMatch(stackTrace);
    expect((await p.status()).counts).toEqual({ done: 1, new: 3 });
  }),
);

generic("state from a newer flow is refused by name, and left untouched", async (p) => {
  p.pipeline(threeJobs(1));
  await p.run("--until", "a");
  await drained(p);
  const run = JSON.parse(p.read(".flow/pipeline/run.json"));
  p.write(".flow/pipeline/run.json", JSON.stringify({ ...run, format: 99 }));
  const snapshot = () =>
    readdirSync(p.path(".flow"), { recursive: true })
      .map((name) => p.path(`.flow/${name}`))
      .map((path) => [path, statSync(path).isFile() && readFileSync(path, "utf8")]);
  const before = snapshot();
  for (const command of ["status", "submit", "cancel", "clean"]) {
    expect(await p.flow(command)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("99"),
    });
  }
  expect(snapshot()).toEqual(before);
});
