// What is particular to PBS. The cases that need special settings start a TEST DOUBLE of their own,
// whatever PBS the suite runs on.
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { ids, on, type Project, range, repository, states, until } from "./rig/index.js";
import { drained, shell } from "./rig/machine.js";
import { Shims } from "./rig/shims.js";
import { expectThreeJobs, threeJobs } from "./stories.js";

function onDouble(name: string, settings: object, story: (p: Project) => Promise<void>): void {
  on("pbs", `${name} (on the double)`, async (p) => {
    const script = join(repository, "test/clusters/pbs-double.sh");
    const folder = mkdtempSync(join(tmpdir(), "flow-pbs-"));
    const env = { FLOW_CLUSTER_DIR: folder, ...settings };
    await execa(script, ["up"], { env });
    // The double belongs to this account, whichever the suite uses for a real PBS.
    p.command = p.command.slice(-2);
    p.owner = undefined;
    Object.assign(p.env, { USER: process.env.USER, LOGNAME: process.env.LOGNAME });
    p.env.PATH = `${folder}/pbs-double/bin:${p.env.PATH}`;
    try {
      await story(p);
    } finally {
      await execa(script, ["down"], { env });
      rmSync(folder, { recursive: true });
    }
  });
}

on("pbs", "a parent that is deleted while it waits releases an always job", async (p) => {
  p.pipeline(`
    jobs:
      first: { run: work }
      middle: { needs: first, run: work }
      last: { needs: { job: middle, when: always }, run: work }
  `);
  p.hold("first");
  await p.submit();
  await p.untilStarted("first");
  await p.json("cancel", "pipeline.yaml", "middle");
  p.release();
  expect(states(await p.wait())).toEqual({ first: "done", middle: "cancelled", last: "done" });
  await drained(p);
});

on("pbs", "scattered tasks of one array are all cancelled", async (p) => {
  p.pipeline(`
    vars:
      n: { from: 1, to: 8 }
    jobs:
      a: { each: n, limit: 1, run: work }
  `);
  p.hold("a");
  const { submissions } = await p.submit();
  await p.untilStarted("a[1]");
  await p.json("cancel", "pipeline.yaml", ...ids("a", [3, 5, 6, 8]));
  const { stdout } = await shell(p, "qstat", "-t", submissions[0]!.schedulerId!);
  expect(stdout.match(/(?<=\[)\d+(?=\].* X )/g)).toEqual(["3", "5", "6", "8"]);
  p.release();
  await p.wait();
  expect(p.trace.started).toEqual(ids("a", [1, 2, 4, 7]));
});

on("pbs", "a task has the submitter's umask, its own job's variables and its time", async (p) => {
  p.pipeline(`
    jobs:
      a:
        resources: { cpus: 2, time: 10m }
        run: |
          echo "$NCPUS $PBS_ARRAY_INDEX \${PBS_JOBNAME%%.*}" > seen.txt
          env -u FLOW_DEADLINE ${p.command.slice(-2).join(" ")} time-left --json > left.json
  `);
  // flow is run from inside another PBS job.
  Object.assign(p.env, { PBS_JOBCOOKIE: "1", PBS_JOBNAME: "outer", NCPUS: "9" });
  await p.run();
  expect(p.read("seen.txt")).toBe("2 1 a\n");
  expect(statSync(p.path("seen.txt")).mode & 0o777).toBe(0o666 & ~process.umask());
  const { secondsLeft, wall } = JSON.parse(p.read("left.json"));
  expect([wall.allowed, secondsLeft + wall.used]).toEqual([600, 600]);
});

on("pbs", "a kill at a walltime that flow did not set is in the log and the status", async (p) => {
  p.pipeline("jobs: { slow: { pbs: [-l, walltime=5], run: sleep 300 } }");
  expect(states(await p.run())).toEqual({ slow: "failed: timeout" });
  const { stdout } = await p.flow("logs", "pipeline.yaml", "slow");
  expect(stdout).toMatch(/^# task: slow.*=>> PBS: job killed: walltime/s);
});

on("pbs", "a parent that ends during a submit does not take its new children along", async (p) => {
  const shims = new Shims(p);
  p.pipeline(threeJobs(2));
  p.hold("a");
  await p.submit("--until", "a");
  await p.untilStarted("a[1]", "a[2]");
  shims.intercept(`
    if [[ $command == qsub && $(ticket submit) == 1 ]]; then
      parent=$(grep -o '[0-9]*\\[\\][^ ]*' <<<"\${args[*]}")
      rm '${p.rig}/hold/a'
      while (command=qstat args=("$parent") && real &>/dev/null); do sleep 0.2; done
      # The server forgets the parent, as it does at once where it keeps no history.
      args=("\${args[@]/"$parent"/9999999[]}")
    fi
    real`);
  await p.run();
  await drained(p);
  expectThreeJobs(p, 2);
});

onDouble(
  "a pipeline finishes under max_queued, with no job history",
  { PBS_DOUBLE_MAX_QUEUED: "8", PBS_DOUBLE_HISTORY: "False" },
  async (p) => {
    p.pipeline(`
      vars:
        n: { from: 1, to: 8 }
      jobs:
        a: { each: n, run: work }
        last: { needs: a, run: work }
    `);
    await shell(p, "qsub", "-h", "-J", "1-2", "--", "/bin/true");
    expect((await p.submit()).waiting).toBeGreaterThanOrEqual(4);
    // flow wait is not used, since it could submit the rest by itself.
    await until("the last task", () => p.trace.ended.includes("last"), 500);
    expect(p.trace.started).toEqual([...ids("a", range(8)), "last"]);
  },
);
