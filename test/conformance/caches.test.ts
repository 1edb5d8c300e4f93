// A host has cached a file as missing, empty or unchanged, and another host then changes it.
import { existsSync, readdirSync, renameSync } from "node:fs";
import { expect } from "vitest";
import { ids, on, type Project, queued, range, states } from "./rig/index.js";
import { drained } from "./rig/machine.js";

const parts = (folder: string) =>
  ids(
    "count",
    ["aa", "ab", "ac"].map((name) => `${folder}/${name}`),
  );

const fanOut = `
  vars:
    part: { glob: "parts/*", after: split }
  jobs:
    split:
      slurm: [--nodelist=node3]
      run: work; mkdir -p parts; seq 3 | split -l 1 - parts/
    count:
      each: part
      outputs: n/\${part_name}
      run: work; wc -l <$part >n/$part_name
`;

async function expectNothingToDo(p: Project): Promise<void> {
  expect((await p.status()).state).toBe("done");
  expect(queued(await p.submit())).toEqual([]);
}

/**
 * Runs the pipeline with its follow-ups on node1, and without `flow wait`, which could do their
 * work.
 */
async function leftToNode1(p: Project): Promise<void> {
  p.site({ slurm: { args: ["--nodelist=node1"] } });
  await p.submit();
  await drained(p);
}

on(
  "slurm-nodes",
  "no task runs twice when the login side looked for a step's journal too early",
  async (p) => {
    p.pipeline(fanOut);
    await p.submit();
    await drained(p);
    // This leaves the cache as a look between the making of the folder and of the file would.
    const journal = p.path(".flow/pipeline/steps/2/journal.jsonl");
    const [onServer, aside] = [p.uncached(journal), `${p.rig}/journal`];
    renameSync(onServer, aside);
    readdirSync(p.path(".flow/pipeline/steps"));
    expect(existsSync(journal)).toBe(false);
    renameSync(aside, onServer);
    expect(existsSync(journal)).toBe(false);
    expect((await p.wait()).counts).toEqual({ done: 4 });
    expect(p.trace.started).toEqual([...parts("parts"), "split"]);
  },
);

on(
  "slurm-nodes",
  "a glob finds a folder that the follow-up's node has cached as missing",
  async (p) => {
    p.pipeline(`
    vars:
      part: { glob: "work/parts/*", after: split }
    jobs:
      prepare: { run: "mkdir -p work; rm -rf work/parts" }
      split:
        needs: prepare
        slurm: [--nodelist=node2]
        run: mkdir work/parts; seq 3 | split -l 1 - work/parts/
      count: { each: part, run: "work; wc -l $part" }
      sum: { needs: count, run: work }
  `);
    await leftToNode1(p);
    expect(p.trace.started).toEqual([...parts("work/parts"), "sum"]);
  },
);

for (const [how, prepare] of [
  ["missing", "rm -f list.txt"],
  ["empty", "true >list.txt; test -e list.txt"],
]) {
  on(
    "slurm-nodes",
    `lines are read from a file that the follow-up's node has cached as ${how}`,
    async (p) => {
      p.pipeline(`
      vars:
        line: { lines: list.txt, after: list }
      jobs:
        prepare: { run: "${prepare}" }
        list: { needs: prepare, slurm: [--nodelist=node2], outputs: list.txt, run: seq 3 >>list.txt }
        each: { each: line, run: work }
        sum: { needs: each, run: work }
    `);
      await leftToNode1(p);
      expect(p.trace.started).toEqual([...ids("each", range(3)), "sum"]);
    },
  );
}

on("slurm-nodes", "a task sees an input that its node has cached as missing", async (p) => {
  p.pipeline(`
    jobs:
      prepare: { slurm: [--nodelist=node1], run: rm -f data }
      make: { needs: prepare, slurm: [--nodelist=node2], outputs: data, run: echo made >data }
      use: { needs: make, slurm: [--nodelist=node1], inputs: data, run: cat data >copy }
  `);
  expect(states(await p.run())).toEqual({ prepare: "done", make: "done", use: "done" });
  expect(p.read("copy")).toBe("made\n");
});

on("slurm-nodes", "a task sees what it names, and what its parents declared", async (p) => {
  p.pipeline(`
    jobs:
      prepare:
        slurm: [--nodelist=node1]
        run: mkdir a b; for x in a b; do rm -f $x/data; done
      make:
        needs: prepare
        slurm: [--nodelist=node2]
        outputs: b/data
        run: echo named >a/data; echo declared >b/data
      use:
        needs: make
        slurm: [--nodelist=node1]
        run: cat a/data "$(echo b)/data" >copy
  `);
  expect(states(await p.run())).toEqual({ prepare: "done", make: "done", use: "done" });
  expect(p.read("copy")).toBe("named\ndeclared\n");
});

on(
  "slurm-nodes",
  "a folder of outputs that was deleted on the login side is made again",
  async (p) => {
    p.pipeline(`
    vars: { node: [1, 2, 3] }
    jobs:
      a:
        each: node
        slurm: ["--nodelist=node\${node}"]
        outputs: out/\${node}
        run: work; echo >out/$node
  `);
    await p.run();
    p.remove("out");
    expect((await p.run()).counts).toEqual({ done: 3 });
    expect(p.trace.started).toEqual(ids(["a", "a"], range(3)));
  },
);

on(
  "slurm-nodes",
  "a fan-out's folders that were deleted on the login side are made again",
  async (p) => {
    p.pipeline(fanOut);
    await p.run();
    for (const folder of ["parts", "n"]) p.remove(folder);
    p.forget();
    expect((await p.run("--from", "split")).counts).toEqual({ done: 4 });
    await expectNothingToDo(p);
    expect(p.trace.started).toEqual([...parts("parts"), "split"]);
  },
);

on(
  "slurm-nodes",
  "an input that was edited after a node had read it runs its task once",
  async (p) => {
    p.write("ref", "old\n");
    p.pipeline(
      "jobs: { a: { slurm: [--nodelist=node1], inputs: ref, run: 'work; cat ref >copy' } }",
    );
    await p.run();
    p.write("ref", "newer\n");
    await p.run();
    await expectNothingToDo(p);
    expect([p.trace.started, p.read("copy")]).toEqual([["a", "a"], "newer\n"]);
  },
);

on(
  "slurm-nodes",
  "a script finds undeclared files that its node has cached as missing",
  async (p) => {
    p.pipeline(`
    vars:
      part: { glob: "work/parts/*", after: split }
    jobs:
      prepare:
        slurm: [--nodelist=node1]
        run: mkdir work; test ! -e work/parts; test ! -e index
      split:
        needs: prepare
        slurm: [--nodelist=node2]
        run: mkdir work/parts; echo part >work/parts/a; echo index >index
      use: { each: part, slurm: [--nodelist=node1], run: "cat $part index >copy" }
  `);
    // The follow-up's glob would refresh node1's cache. Jobs' own arguments win over the site's.
    p.site({ slurm: { args: ["--nodelist=node3"] } });
    await p.run();
    expect(p.read("copy")).toBe("part\nindex\n");
  },
);
