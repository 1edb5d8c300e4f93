// What is particular to Slurm and Grid Engine, and what is asked of them outside a pipeline.
import { expect } from "vitest";
import { flowScript, ids, on, type Project, range, states, until } from "./rig/index.js";
import { drained, shell } from "./rig/machine.js";

const timeLeft = `'${process.execPath}' '${flowScript}' time-left --json`;

for (const [scheduler, submit] of [
  ["slurm", ["sbatch", "--array=1-2", "--time=10", "--output=/dev/null", "job.sh"]],
  [
    "sge",
    [
      "qsub",
      "-t",
      "1-2",
      "-l",
      "h_rt=600",
      "-cwd",
      "-j",
      "y",
      "-o",
      "/dev/null",
      "-S",
      "/bin/bash",
      "job.sh",
    ],
  ],
] as const) {
  on(scheduler, "time-left is within 10 s of the truth in a job that is not flow's", async (p) => {
    // The scheduler's clock starts before the script's, and its answer falls between the script's two readings.
    p.write(
      "job.sh",
      `
      #!/bin/bash
      n=\${SLURM_ARRAY_TASK_ID:-$SGE_TASK_ID}
      sleep $((n == 1 ? 0 : 12))
      echo "[$SECONDS, $(${timeLeft}), $SECONDS]" > draft.$n && mv draft.$n left.$n
      `,
    );
    await shell(p, ...(submit as unknown as [string]));
    for (const file of ["left.1", "left.2"]) {
      await until(file, () => p.has(file));
      const [before, { secondsLeft, wall, cpu }, after] = JSON.parse(p.read(file));
      expect(secondsLeft).toBeLessThanOrEqual(600 - before + 2);
      expect(secondsLeft).toBeGreaterThanOrEqual(600 - after - 10);
      expect({ wall, allowed: cpu.allowed }).toEqual({
        wall: { used: 600 - secondsLeft, allowed: 600 },
        allowed: null,
      });
    }
  });
}

on(
  "slurm",
  "srun starts a task's ranks, each with its share of the cores and the task's values",
  async (p) => {
    p.env.SBATCH_EXPORT = "NONE";
    p.pipeline(`
    vars: { mesh: fine }
    jobs:
      solve:
        resources: { nodes: 1, ranks: 3, cpus: 6, memory: 300M }
        run: srun bash -c 'echo "$SLURM_PROCID $SRUN_CPUS_PER_TASK $mesh"' | sort > ranks.txt
  `);
    await p.run();
    expect(p.read("ranks.txt")).toBe("0 2 fine\n1 2 fine\n2 2 fine\n");
  },
);

on(
  "slurm",
  "the submitter's variables neither reshape a job, hide it, nor pick its GPUs",
  async (p) => {
    Object.assign(p.env, {
      SBATCH_ARRAY_INX: "1-3",
      SQUEUE_PARTITION: "batch",
      CUDA_VISIBLE_DEVICES: "7",
    });
    p.pipeline(`
    jobs:
      a:
        resources: { gpus: 1 }
        run: echo "\${SLURM_ARRAY_TASK_ID:-plain} $CUDA_VISIBLE_DEVICES" > got.txt; work
  `);
    p.hold("a");
    await p.submit();
    await p.untilStarted("a");
    expect(states(await p.status())).toEqual({ a: "running" });
    p.release();
    await p.wait();
    expect(p.read("got.txt")).toMatch(/^plain [0-3]\n$/);
  },
);

on("sge", "a task gets its slots, memory, time, GPU, account and priority", async (p) => {
  p.pipeline(`
    jobs:
      a:
        resources: { cpus: 2, memory: 4G, time: 10m, gpus: 1, account: lab, priority: -5 }
        run: |
          echo "$NSLOTS $PE $SGE_ACCOUNT $(ulimit -v)" > got.txt
          qstat -j "$JOB_ID" | sed -n 's/^\\(hard resource_list\\|priority\\): *//p' >> got.txt
  `);
  p.site({ sge: { memory: "h_vmem" } });
  await p.run();
  expect(p.read("got.txt")).toBe(
    `2 smp lab ${4 * 1024 * 1024}\nh_rt=600,h_vmem=2048M,gpu=0.5\n-5\n`,
  );
});

on("sge", "a kill for h_vmem is reported as out of memory", async (p) => {
  p.pipeline(`
    jobs:
      a:
        resources: { memory: 100M }
        run: for n in 1 2 3; do (head -c 60M /dev/zero | tail | sleep 600) & done; wait
  `);
  p.site({ sge: { memory: "h_vmem" } });
  expect(states(await p.run())).toEqual({ a: "failed: memory" });
});

on("sge", "a suspension stops the task, and it goes on afterwards", async (p) => {
  p.pipeline("jobs: { a: { run: 'echo $$ > pid; work' } }");
  p.hold("a");
  const [{ schedulerId }] = (await p.submit()).submissions;
  await p.untilStarted("a");
  const stopped = async () =>
    (await shell(p, "ps", "-o", "stat=", p.read("pid").trim())).stdout.startsWith("T");
  await shell(p, "qmod", "-sj", schedulerId!);
  await until("the task to stop", stopped, 500);
  await shell(p, "qmod", "-usj", schedulerId!);
  p.release();
  expect(states(await p.wait())).toEqual({ a: "done" });
});

on(
  "sge",
  "limit holds when parents end out of order, and when tasks are cancelled from the middle",
  async (p) => {
    p.pipeline(`
    vars: { n: { from: 1, to: 7 } }
    jobs:
      a: { each: n, run: work }
      b: { each: n, needs: a, limit: 2, run: work }
  `);
    p.hold("a[2]", "b");
    await p.submit();
    await p.untilStarted(...ids("a", range(7)));
    await p.json("cancel", "pipeline.yaml", "b[4]");
    p.release("a[2]");
    await p.untilStarted("b[1]", "b[2]");
    p.release();
    await p.wait();
    expect(p.trace.started).toEqual([...ids("a", range(7)), ...ids("b", [1, 2, 3, 5, 6, 7])]);
    expect(p.trace.peak("b")).toBe(2);
    await drained(p);
  },
);

on("sge", "status points out a job that can never start", async (p) => {
  p.pipeline("jobs: { wide: { resources: { cpus: 999 }, run: work } }");
  await p.submit();
  const notes = await until("a note", async () => (await p.status()).notes.join("\n"), 3000);
  expect(notes).toContain("wide can never start: it asks for more slots than the queues have");
  await p.json("cancel");
  await drained(p);
});

for (const scheduler of ["slurm", "sge"] as const) {
  on(scheduler, "a work directory may hold the scheduler's own syntax", async (p: Project) => {
    p.dir += "/a:b,c $HOME \\ %j";
    p.pipeline("{ vars: { n: [1, 2] }, jobs: { a: { each: n, run: 'pwd > \"where.$n\"' } } }");
    await p.run();
    expect([p.read("where.1"), p.read("where.2")]).toEqual([`${p.dir}\n`, `${p.dir}\n`]);
  });
}
