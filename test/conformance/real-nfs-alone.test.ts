// Cases that need the real NFS to themselves: they stop a part of it, or count its requests. Each
// has a block of its own, since blocks run in turn.
import { describe, expect } from "vitest";
import { ids, onNfs, queued, range, until } from "./rig/index.js";
import { drained } from "./rig/machine.js";
import { nfsFolder, realNfs } from "./rig/real-nfs.js";

const samples = range(3);

/** Each script appends, so a file that was left over or written twice would show in `sum`. */
const pipeline = (node: string) => `
  vars: { s: [${samples}] }
  jobs:
    a:
      each: s
      retry: 1
      slurm: [--nodelist=${node}]
      outputs: { file: "a/\${s}" }
      run: echo "begun $s" >>"$file"; work; echo "ended $s" >>"$file"
    sum:
      inputs: { files: "\${a.file}" }
      outputs: { sum: sum }
      run: work; cat "\${files[@]}" >>sum
`;
const sum = samples.map((s) => `begun ${s}\nended ${s}\n`).join("");

describe("requests", () => {
  /** What node1 has asked of the server through its version 4 mount. */
  async function requests(): Promise<number> {
    const mounts = (await realNfs("root", "node1", "cat /proc/self/mountstats")).split("device ");
    const mount = mounts.find((text) => text.includes(` on ${nfsFolder}/nfs4 `))!;
    // An idle client too renews its lease, and gives back the delegations of earlier cases.
    const counts = [...mount.matchAll(/^\s+(?!SEQUENCE|DELEGRETURN)[A-Z_]+: (\d+)/gm)];
    return counts.reduce((total, [, count]) => total + Number(count), 0);
  }

  async function allowDelegations(allowed: boolean): Promise<void> {
    await realNfs("root", "server", `echo ${Number(allowed)} >/proc/sys/fs/leases-enable`);
  }

  onNfs(["nfs4"], "a task with an input and an output makes few requests", async (p) => {
    p.pipeline(`
      vars: { n: { from: 1, to: 20 } }
      jobs:
        a:
          each: n
          limit: 1
          slurm: [--nodelist=node1]
          inputs: [pipeline.yaml]
          outputs: { file: "a/\${n}" }
          run: echo "$n" >"$file"
    `);
    // A delegation spares requests, and so does a file that two tasks have open at once. Both come
    // by chance, so this counts the worst case, which is the same each time.
    const before = await requests();
    await allowDelegations(false);
    try {
      await p.submit();
      await drained(p);
    } finally {
      await allowDelegations(true);
    }
    const perTask = ((await requests()) - before) / 20;
    console.log(`${perTask} NFS requests a task`);
    expect((await p.status()).counts).toEqual({ done: 20 });
    // One more opening of a file costs two requests, and would exceed this bound.
    expect(perTask).toBeLessThanOrEqual(57);
  });
});

describe("the server", () => {
  onNfs(
    ["nfs4"],
    "tasks that end while the server is down run once, on both versions",
    async (p) => {
      const both = [p, p.another("nfs3")];
      for (const each of both) {
        each.pipeline(pipeline("node1"));
        each.hold("a");
        await each.submit();
      }
      const waits = both.map((each) => each.flow("wait"));
      for (const each of both) await each.untilStarted(...ids("a", samples));
      await realNfs("stop-nfs");
      try {
        for (const each of both) each.release();
        await until("the scripts to end", () =>
          both.every(({ trace }) => trace.ended.length === 3),
        );
      } finally {
        await realNfs("start-nfs");
      }
      expect(await Promise.all(waits)).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
      for (const each of both) {
        expect([each.trace.started, each.read("sum")]).toEqual([
          [...ids("a", samples), "sum"],
          sum,
        ]);
        expect(queued(await each.submit())).toEqual([]);
      }
    },
  );
});

describe("a node", () => {
  onNfs(
    ["nfs4"],
    "the tasks of a node that crashes are retried once, on both versions",
    async (p) => {
      const both = [p, p.another("nfs3")];
      for (const each of both) {
        each.pipeline(pipeline("node3"));
        each.hold("a");
        await each.submit();
      }
      for (const each of both) await each.untilStarted(...ids("a", samples));
      await realNfs("crash", "node3");
      for (const each of both) each.release();
      await realNfs("revive", "node3");
      for (const each of both) {
        expect((await each.wait()).counts).toEqual({ done: 4 });
        expect(each.trace.started).toEqual([...ids(["a", "a"], samples), "sum"]);
        expect([each.trace.ended, each.read("sum")]).toEqual([[...ids("a", samples), "sum"], sum]);
      }
    },
  );
});
