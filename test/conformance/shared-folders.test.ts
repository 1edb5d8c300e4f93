// A work directory that is copied, moved, emptied of its state, or used by two people or clusters.
import { chmodSync, chownSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { accounts } from "./rig/clusters.js";
import { flowScript, generic, on, type Project, queued, states, until } from "./rig/index.js";
import { disown, drained, notRoot, shell } from "./rig/machine.js";
import { onSmallDisk, withOwnDisk } from "./rig/small-disk.js";

const CHAIN = `
  vars: { label: one }
  jobs:
    a: { run: 'work; echo "a $label" >> ledger' }
    b: { needs: a, run: 'work; echo "b $label" >> ledger' }
`;

/** Runs another program as the account that runs flow. */
function asOwner(p: Project, ...words: string[]) {
  const [program, ...rest] = [...p.command.slice(0, -2), ...words];
  return shell(p, program!, ...rest);
}

async function submitAndHold(p: Project): Promise<void> {
  p.pipeline(CHAIN);
  p.hold("a");
  await p.submit();
  await p.untilStarted("a");
}

generic(
  "a copy of a running folder neither cancels nor waits for the original's jobs",
  async (p) => {
    await submitAndHold(p);
    const [original, copy] = [p.dir, join(p.root, "copy")];
    await asOwner(p, "cp", "-r", original, copy);

    p.dir = copy;
    const status = await p.status();
    expect(states(status)).toEqual({ a: "cancelled", b: "blocked" });
    expect(status.notes.join()).toContain(`this folder was copied from ${original}`);
    await p.json("cancel");
    expect(queued(await p.submit("--set", "label=two"))).toEqual(["a", "b"]);

    p.dir = original;
    expect(queued(await p.submit())).toEqual([]);
    p.release();
    expect((await p.wait()).counts).toEqual({ done: 2 });
    expect(p.read("ledger")).toBe("a one\nb one\n");
    p.dir = copy;
    expect((await p.wait()).counts).toEqual({ done: 2 });
    expect(p.read("ledger")).toBe("a two\nb two\n");
  },
);

on(
  "slurm",
  "a task keeps its result when the folder is moved under it",
  { needs: ["file handles"] },
  async (p) => {
    await submitAndHold(p);
    const before = p.dir;
    p.dir = join(p.root, "moved");
    renameSync(before, p.dir);
    p.release();
    await drained(p);
    expect((await p.status()).notes.join()).toContain(`this folder was moved from ${before}`);
    expect((await p.run()).counts).toEqual({ done: 2 });
    expect([p.read("ledger"), p.trace.started]).toEqual(["a one\nb one\n", ["a", "b"]]);
  },
);

on("slurm", "jobs of a run whose state was deleted give the next run no result", async (p) => {
  await submitAndHold(p);
  const { id } = JSON.parse(p.read(".flow/pipeline/run.json"));
  p.remove(".flow");
  p.edit("pipeline.yaml", `'work; echo "a $label" >> ledger'`, "FLOW_TASK=new FLOW_JOB=new work");
  p.hold("new");
  p.fail(3, "new");
  await p.submit();
  await p.untilStarted("new");

  p.release("a");
  const oldJobsHaveLeft = async () =>
    !(await shell(p, "squeue", "-h", "-o", "%j")).stdout.includes(id);
  await until("the old run's jobs to end", oldJobsHaveLeft, 1000);
  expect(states(await p.status())).toEqual({ a: "running", b: "queued" });
  p.release();
  expect(states(await p.wait())).toEqual({ a: "failed: exit", b: "blocked" });
  expect(p.trace.started).toEqual(["a", "new"]);
});

/** Debian's group "users". */
const GROUP = 100;

function switchUser(p: Project, account: "games" | "nobody"): void {
  p.become(account);
  const ids = [`--reuid=${accounts[account]}`, `--regid=${GROUP}`, "--clear-groups"];
  p.command = ["setpriv", ...ids, process.execPath, flowScript];
}

/** Neither user owns the folder, and both keep the usual umask, which denies the group. */
function shareWithGroup(p: Project): void {
  p.owner = undefined;
  chownSync(p.dir, 0, GROUP);
  chmodSync(p.dir, 0o775);
  writeFileSync(join(p.rig, "trace"), "");
  chmodSync(join(p.rig, "trace"), 0o666);
}

on(
  "slurm",
  "two users submit, resubmit and clean in one folder",
  { unless: notRoot },
  async (p) => {
    shareWithGroup(p);
    p.pipeline(`
    vars: { name: [x], part: { lines: parts, after: split } }
    jobs:
      split: { run: "work; echo 1 > parts" }
      handle: { each: part, run: "work; id -un > handled" }
      other: { each: name, run: work }
  `);
    p.hold("split");
    p.fail(3, "other[x]");
    switchUser(p, "games");
    await p.submit("--until", "split", "--until", "handle");
    await p.untilStarted("split");

    switchUser(p, "nobody");
    const refused = await p.flow("cancel");
    expect(refused.exitCode).toBe(3);
    expect(refused.stderr).toContain("The jobs of games go on");
    expect((await p.task("split")).state).toBe("running");
    expect(queued(await p.submit())).toEqual(["other[x]"]);
    p.release();
    await drained(p);
    expect(p.read("handled")).toBe("games\n");

    switchUser(p, "games");
    p.mend();
    expect(queued(await p.resubmit())).toEqual(["other[x]"]);
    await drained(p);
    expect((await p.status()).counts).toEqual({ done: 3 });
    expect(await p.json("clean")).toMatchObject({ attempts: 1 });
    switchUser(p, "nobody");
    await p.json("clean", "--all");
    expect(p.has(".flow/pipeline")).toBe(false);
    expect(p.trace.started).toEqual(["handle[1]", "other[x]", "other[x]", "split"]);
  },
);

on(
  "local",
  "a second user takes over once the first has finished",
  { unless: notRoot },
  async (p) => {
    shareWithGroup(p);
    p.pipeline("jobs: { a: { run: work } }");
    p.hold("a");
    switchUser(p, "games");
    await p.submit();
    await p.untilStarted("a");

    switchUser(p, "nobody");
    expect((await p.flow("cancel")).stderr).toContain("The jobs of games go on");
    expect((await p.trySubmit("--from", "a")).stderr).toContain("another user's tasks are running");
    p.release();
    await drained(p);
    expect((await p.task("a")).state).toBe("done");
    expect((await p.run("--from", "a")).counts).toEqual({ done: 1 });
    expect(p.trace.started).toEqual(["a", "a"]);
  },
);

generic("cancel and clean work on a full disk", withOwnDisk, (p) =>
  onSmallDisk(p, async (fill) => {
    await submitAndHold(p);
    fill();
    const { exitCode, stderr } = await p.flow("cancel");
    expect([exitCode, stderr]).toEqual([0, expect.stringContaining("the disk is full")]);
    await drained(p);
    expect([p.trace.started, p.trace.ended]).toEqual([["a"], []]);
    await p.json("clean", "--all");
    expect(p.has(".flow/pipeline")).toBe(false);
  }),
);

for (const [cluster, hold, release] of [
  ["slurm", ["scontrol", "hold"], "scontrol release"],
  ["sge", ["qhold"], "qrls"],
] as const) {
  on(cluster, "status names a held job, and the command that releases it", async (p) => {
    await disown(p);
    await submitAndHold(p);
    const id = (await p.task("b")).schedulerId!.split(".")[0]!;
    await asOwner(p, ...hold, id);
    p.release();
    await p.untilState("a", "done");
    const [note] = (await p.status()).notes;
    expect(note).toMatch(`b is held by its owner. Release it with: ${release} ${id}`);
    await asOwner(p, ...note!.split(": ")[1]!.split(" "));
    expect(await p.wait()).toMatchObject({ counts: { done: 2 }, notes: [] });
  });
}
