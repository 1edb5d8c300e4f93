// What only Linux's own NFS client and real cgroups can show.
import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { ids, onNfs, queued, range, states, until } from "./rig/index.js";
import { drained } from "./rig/machine.js";
import { realNfs } from "./rig/real-nfs.js";

onNfs(["nfs4"], "a lock whose holder was killed on another host is taken over", async (p) => {
  p.pipeline("jobs: { a: { run: work }, b: { needs: a, run: work } }");
  // The first submit dies with the lock, after Slurm has taken one job and before it has the id.
  p.stub(
    "sbatch",
    '/usr/bin/sbatch "$@"; read -r _ _ _ flow _ </proc/$PPID/stat; kill -KILL $flow',
  );
  const { PATH, HOME, SLURM_CONF, WORK_TRACE } = p.env;
  const variables = Object.entries({ PATH, HOME, SLURM_CONF, WORK_TRACE }).map(
    (pair) => `'${pair.join("=")}'`,
  );
  const submit = `env ${variables.join(" ")} ${p.command.slice(-2).join(" ")} submit`;
  expect(await realNfs("on", "node1", `cd ${p.dir} && ${submit}; echo $?`)).toBe("137");
  p.stub("sbatch", 'exec /usr/bin/sbatch "$@"');
  const { stderr } = await p.trySubmit();
  expect(stderr).toContain("node1");
  expect((await p.wait()).counts).toEqual({ done: 2 });
  expect(p.trace.started).toEqual(["a", "b"]);
});

onNfs(["nfs4"], "every kill for memory fails its task, which a retry then cures", async (p) => {
  // 150 MB is too much for 100M, and fits in the 200M of a retry.
  p.pipeline(`
    vars: { n: [1, 2, 3] }
    defaults:
      resources: { memory: 100M }
      retry: { times: 1, for: [memory] }
      setup: eat() { dd if=/dev/zero of=/dev/null bs=150M count=1 status=none; }
    jobs:
      masked: { run: "work; eat || exit 1" }
      ignored: { run: "work; eat || true" }
      packed: { each: n, pack: 3, run: "work; ((n != 2)) || eat || true" }
      after: { needs: [masked, ignored, packed], run: work }
  `);
  await p.submit();
  await drained(p);
  expect((await p.status()).counts).toEqual({ done: 6 });
  const twice = ["ignored", "masked", "packed[2]"];
  expect(p.trace.started).toEqual(["after", ...twice, ...twice, "packed[1]", "packed[3]"].sort());
});

onNfs(["nfs4"], "a colleague who cannot see a task's job does not start it again", async (p) => {
  await realNfs("on", "login", `chmod 777 ${p.dir}`);
  p.pipeline("jobs: { a: { run: work } }");
  p.hold("a");
  await p.submit();
  await p.untilStarted("a");
  p.become("games");
  expect(states(await p.status())).toEqual({ a: "unknown" });
  const { exitCode, stderr } = await p.trySubmit();
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining("PrivateData=jobs")]);
  p.become("tester");
  p.release();
  await p.wait();
  expect(p.trace.started).toEqual(["a"]);
});

onNfs(
  ["nfs3"],
  "a file is found that was made in the tick in which its folder was listed",
  async (p) => {
    p.dir = `${p.cluster.shared!.client}/coarse/${p.root.slice(-6)}`;
    p.pipeline(`
    vars: { file: { glob: "in/*/*" } }
    jobs: { a: { each: file, run: work } }
  `);
    mkdirSync(p.path("in"));
    let tries = 0;
    const folder = await until("the login side to miss a file", () => {
      const folder = p.path(`in/${++tries}`);
      mkdirSync(folder);
      readdirSync(folder);
      writeFileSync(p.uncached(`${folder}/late`), "");
      return readdirSync(folder).length === 0 && folder;
    });
    expect(statSync(p.uncached(`${folder}/late`)).isFile()).toBe(true);
    const files = range(tries).map((n) => `in/${n}/late`);
    expect(queued(await p.submit("--dry-run"))).toEqual(ids("a", files));
  },
);

onNfs(
  ["nfs4"],
  "outputs are set aside and replaced across hosts, while files are open",
  async (p) => {
    p.pipeline(`
    vars:
      word: old
      part: { glob: "parts/*", after: split }
    jobs:
      split:
        slurm: [--nodelist=node1]
        outputs: { parts: parts }
        run: mkdir parts; echo $word | tee parts/$word >parts/same; work
      copy:
        each: part
        pack: { tasks: 2, parallel: 2 }
        slurm: [--nodelist=node2]
        outputs: { copy: "copies/\${part_name}" }
        temp: ["\${copy}"]
        run: work; cat "$part" >>"$copy"
      sum:
        slurm: [--nodelist=node3]
        inputs: { copies: "\${copy.copy}" }
        outputs: { sum: sum }
        run: work; cat "\${copies[@]}" >>sum
  `);
    await p.submit();
    await drained(p);
    expect(p.read("sum")).toBe("old\nold\n");

    // As with less or tail -f, node1 holds an old output open, and the login side a log.
    const { log } = await p.task("split");
    const holdOpen = (host: string, file: string) =>
      realNfs(
        "on",
        host,
        `exec 3<${file}; until [[ -e ${p.rig}/close ]]; do sleep 1; done &>/dev/null &`,
      );
    await Promise.all([holdOpen("node1", p.path("parts/old")), holdOpen("login", log!)]);
    p.edit("pipeline.yaml", "word: old", "word: new");
    p.fail(1, "split");
    expect((await p.run()).state).toBe("failed");
    expect(p.has("parts/new")).toBe(false);
    p.mend();
    p.forget();
    expect((await p.run()).state).toBe("done");
    expect(p.trace.started).toEqual([...ids("copy", ["parts/new", "parts/same"]), "split", "sum"]);
    expect([p.read("sum"), p.has("parts/old"), p.has("copies/new")]).toEqual([
      "new\nnew\n",
      false,
      false,
    ]);
    expect(queued(await p.submit())).toEqual([]);
    expect(await p.flow("clean", "--all")).toMatchObject({ exitCode: 0 });
    writeFileSync(`${p.rig}/close`, "");
  },
);
