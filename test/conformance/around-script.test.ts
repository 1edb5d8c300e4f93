// The keys of docs/running.md.
import { existsSync } from "node:fs";
import { expect } from "vitest";
import { conform, on, queued, states } from "./rig/index.js";

conform(
  "scratch, versions, warn and grace act around the script, and outdate nothing",
  async (p) => {
    // Each script is ready for its signal long before that comes, even on a busy machine.
    p.pipeline(`
    defaults:
      scratch: true
      setup: 'tool() { echo "tool 1.$FLOW_JOB"; }; echo "$TMPDIR" > "$FLOW_JOB.tmp"'
      versions: tool; exit 1
    jobs:
      warned:
        resources: { time: 1m }
        warn: { signal: USR2, before: 56s, exit-0: done }
        run: |
          touch "$TMPDIR/left"
          bash -c 'trap "echo saved > warned.txt; exit 0" USR2; while :; do sleep 0.1; done'
          test -e warned.txt
      stopped:
        resources: { time: 3s }
        grace: 1m
        run: |
          mkdir -m 500 "$TMPDIR/locked"
          trap 'sleep 7; echo saved > stopped.txt; exit' TERM
          while :; do sleep 0.1 || :; done
  `);
    expect(states(await p.run())).toEqual({ warned: "done", stopped: "failed: timeout" });
    expect([p.read("warned.txt"), p.read("stopped.txt")]).toEqual(["saved\n", "saved\n"]);
    const folders = ["warned", "stopped"].map((job) => p.read(`${job}.tmp`).trim());
    expect(folders[0]).toMatch(/\/flow\.\w{8}$/);
    expect([new Set(folders).size, folders.filter(existsSync)]).toEqual([2, []]);
    expect((await p.flow("report", "--format", "methods")).stdout).toContain("tool 1.warned");

    p.edit("pipeline.yaml", "scratch: true", "grace: 9s");
    p.edit("pipeline.yaml", "tool; exit 1", "date");
    p.edit("pipeline.yaml", "before: 56s", "before: 5s");
    expect(queued(await p.submit("--dry-run"))).toEqual(["stopped"]);
  },
);

on("slurm", "warn and grace reach a program under srun", async (p) => {
  p.write(
    "save.sh",
    `trap 'sleep 1; echo saved >"$FLOW_TASK"; exit' "$1"; kill -CONT "$2"
     while :; do sleep 0.1 || :; done`,
  );
  // The wrapper is held until the program is ready for its signal.
  p.pipeline(`
    vars: { i: [1, 2] }
    defaults: { setup: kill -STOP $PPID }
    jobs:
      warned:
        each: i
        resources: { time: 2m }
        warn: { signal: INT, before: 119s }
        run: srun bash save.sh INT $PPID | cat
      stopped:
        resources: { time: 1s }
        grace: 2m
        run: srun bash save.sh TERM $PPID
  `);
  const ended = states(await p.run());
  expect(Object.values(ended)).toEqual(Array(3).fill("failed: timeout"));
  expect(Object.keys(ended).map((id) => p.read(id))).toEqual(Array(3).fill("saved\n"));
});

conform("a cancelled task of a pack leaves no process, in any group", async (p) => {
  p.pipeline(`
    vars: { i: [1, 2] }
    jobs:
      a:
        each: i
        pack: 2
        run: |
          if ((i == 2)); then ! grep -s ') [RS]' "/proc/$(<pid)/stat"; exit; fi
          timeout 600 sh -c 'echo $$ >pid; exec work'
  `);
  p.hold("a[1]");
  await p.submit();
  await p.untilStarted("a[1]");
  await p.flow("cancel", "a[1]");
  expect(states(await p.wait())).toEqual({ "a[1]": "cancelled", "a[2]": "done" });
});
