// The login side has looked at a file, another host changes it, and flow runs again at once.
import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { acquire } from "../../src/system/lock.js";
import { ids, on, type Project, queued, range, states } from "./rig/index.js";
import { runAs, shell } from "./rig/machine.js";
import { filesThroughTwoJobs } from "./stories.js";

/** Runs a script in the work directory on the file server, so that no cache learns of it. */
async function onAnotherHost(p: Project, script: string): Promise<void> {
  const [program, ...words] = [...(p.owner ? runAs(p.owner) : []), "bash", "-ec"];
  await shell(p, program!, ...words, `cd "$0"; ${script}`, p.uncached(p.dir));
}

/** Submits and waits, and gives the tasks that ran. They must be the ones that flow announced. */
async function ranAgain(p: Project, ...args: string[]): Promise<string[]> {
  p.forget();
  const announced = queued(await p.submit("--wait", ...args));
  expect(p.trace.started).toEqual(announced);
  return announced;
}

on("slurm-nodes", "files that the nodes rewrite leave a finished run finished", async (p) => {
  const everyTask = [...ids(["a", "b"], range(3)), "sum"];
  p.pipeline(filesThroughTwoJobs(3));
  expect(await ranAgain(p)).toEqual(everyTask);
  expect(await ranAgain(p)).toEqual([]);
  expect(await ranAgain(p, "--from", "a")).toEqual(everyTask);
  expect(p.read("sum")).toBe("1 2\n2 2\n3 2\n");
  expect((await p.status()).counts).toEqual({ done: 7 });
  expect(await ranAgain(p)).toEqual([]);
});

on("slurm-nodes", "a result is made once more, whichever host deleted it", async (p) => {
  p.pipeline("jobs: { a: { outputs: out/result, run: 'work; echo >out/result' } }");
  await p.run();
  for (const remove of [() => p.remove("out/result"), () => onAnotherHost(p, "rm out/result")]) {
    await remove();
    expect(await ranAgain(p)).toEqual(["a"]);
    expect(await ranAgain(p)).toEqual([]);
  }
});

on("slurm-nodes", "a run whose state was cleaned away runs each task once more", async (p) => {
  p.pipeline(filesThroughTwoJobs(2));
  await p.run();
  await p.json("clean", "--all");
  expect(await ranAgain(p, "--overwrite")).toEqual([...ids(["a", "b"], range(2)), "sum"]);
});

on("slurm-nodes", "an input that another host edits or replaces runs its task", async (p) => {
  for (const name of ["edited", "replaced", "target", "same"]) p.write(`in/${name}`, "old\n");
  await shell(p, "ln", "-s", "target", "in/linked");
  p.pipeline(`
    vars: { name: [edited, replaced, linked, same] }
    jobs:
      a:
        each: name
        slurm: [--nodelist=node1]
        inputs: in/\${name}
        run: work; cat in/$name >$name.copy
  `);
  await p.run();
  await onAnotherHost(
    p,
    "cd in; echo new >edited; echo new >draft; mv draft replaced; echo new >target",
  );
  const changed = ["edited", "linked", "replaced"];
  expect(await ranAgain(p)).toEqual(ids("a", changed));
  expect(changed.map((name) => p.read(`${name}.copy`))).toEqual(["new\n", "new\n", "new\n"]);
  expect(await ranAgain(p)).toEqual([]);
});

on(
  "slurm-nodes",
  "a sheet, a glob and a pipeline that another host changes are seen",
  async (p) => {
    p.write("samples.csv", "sample\nS1\n");
    for (const lane of ["L1", "L2"]) p.write(`reads/${lane}/r.fq`, "");
    p.write("reads/L3/other", "");
    p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
      file: { glob: "reads/*/r.fq" }
    jobs:
      row: { each: sample, run: work }
      read: { each: file, run: work }
  `);
    await p.run();
    await onAnotherHost(
      p,
      `echo S2 >>samples.csv; rm reads/L2/r.fq; mkdir reads/L4; touch reads/L{3,4}/r.fq
     echo '  added: { run: work }' >>pipeline.yaml`,
    );
    const reads = (...lanes: number[]) => lanes.map((lane) => `read[reads/L${lane}/r.fq]`);
    expect(Object.keys(states(await p.status())).sort()).toEqual([
      "added",
      ...reads(1, 3, 4),
      ...ids("row", ["S1", "S2"]),
    ]);
    expect(await ranAgain(p)).toEqual(["added", ...reads(3, 4), "row[S2]"]);
  },
);

on("slurm-nodes", "files that another host supplies after a complaint are found", async (p) => {
  p.pipeline("jobs: { a: { inputs: data/ref, run: work } }");
  await p.trySubmit("--dry-run");
  expect(["data", "flow.site.yaml"].some((name) => existsSync(p.path(name)))).toBe(false);
  await onAnotherHost(p, "echo 'resources: { queue: gpu }' >flow.site.yaml; mkdir data; >data/ref");
  delete p.env.FLOW_SITE;
  const { stdout, stderr } = await p.trySubmit("--dry-run", "--json");
  expect(stderr).not.toContain("data/ref");
  expect(JSON.parse(stdout).submissions[0].argv).toContain("--partition=gpu");
});

on("slurm-nodes", "a lock whose owner is remembered as missing is still held", async (p) => {
  const [lock, owner] = [p.path("lock"), p.path("lock/1/owner")];
  mkdirSync(`${lock}/1`, { recursive: true });
  expect(existsSync(owner)).toBe(false);
  writeFileSync(p.uncached(owner), JSON.stringify({ host: "node2", pid: 1, started: "1" }));
  expect(statSync(owner, { throwIfNoEntry: false })).toBeUndefined();
  const stop = new AbortController();
  await expect(
    acquire(lock, { signal: stop.signal, onWait: (holder) => stop.abort(holder) }),
  ).rejects.toMatchObject({ state: "remote", process: { host: "node2" } });
});

on("slurm-nodes", "input folders, patterns and verify see another host's changes", async (p) => {
  for (const folder of ["edited", "added", "removed", "same"]) {
    for (const name of ["a", "b"]) p.write(`${folder}/deep/${name}`, "old\n");
  }
  p.pipeline(`
    vars: { name: [edited, added, removed, same] }
    defaults: { slurm: [--nodelist=node1] }
    jobs:
      folder: { each: name, inputs: "\${name}", run: work }
      pattern: { inputs: "added/deep/*", run: work }
      maker: { outputs: [made/x, made/y], run: "work; echo old | tee made/x >made/y" }
  `);
  await p.run();
  expect((await p.flow("verify")).exitCode).toBe(0);

  await onAnotherHost(p, "echo new >edited/deep/a; echo >added/deep/c; rm removed/deep/a");
  expect(await ranAgain(p)).toEqual([...ids("folder", ["added", "edited", "removed"]), "pattern"]);
  expect(await ranAgain(p)).toEqual([]);

  await onAnotherHost(p, "echo new >made/x; rm made/y");
  const { stdout } = await p.flow("verify");
  expect(stdout).toMatch(/^maker +changed +made\/x$/m);
  expect(stdout).toMatch(/^maker +missing +made\/y$/m);
});

on(
  "slurm-nodes",
  "a kept file that is remembered as missing outlives its temp folder",
  async (p) => {
    p.pipeline(`
      jobs:
        a: { outputs: [scratch], temp: [scratch], keep: [scratch/checkpoint], run: mkdir scratch; touch scratch/junk }
        b: { needs: a, run: ls scratch }
    `);
    await p.run("--until", "a");
    expect(existsSync(p.path("scratch/checkpoint"))).toBe(false);
    writeFileSync(p.uncached(p.path("scratch/checkpoint")), "");
    await p.run();
    expect([p.has("scratch/junk"), p.has("scratch/checkpoint")]).toEqual([false, true]);
  },
);
