// What a task is given, and how it is judged.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { conform, flowScript, generic, ids, on, states, until } from "./rig/index.js";
import { drained, killSilently } from "./rig/machine.js";

const awkward = [
  "two  words",
  `it's "quoted"`,
  "$(touch pwned) `touch pwned` ${out} $HOME",
  "100% %a %j %J %I",
  "../../up",
  "line one\nline two",
  "-n",
  "é ü 日本語",
  "a,b[c]\\n\t*;&|",
  "010",
];

conform(
  "values arrive byte for byte, in a work directory with a space and a % in its name",
  async (p) => {
    p.dir = join(p.root, "my 100%j work");
    const rows = awkward.map((value, index) => `${index},"${value.replaceAll('"', '""')}"\n`);
    p.write("values.csv", `n,value\n${rows.join("")}`);
    p.write("in/$(touch pwned) 'x'.txt", "");
    p.pipeline(`
    vars:
      values: { sheet: values.csv }
      file: { glob: "in/*" }
      given: unset
    jobs:
      one:
        each: value
        env: { COPY: "\${value}" }
        run: printf '%s\\0' "$value" "$COPY" > "$n.got"
      all:
        needs: one
        run: printf '%s\\0' "\${all_value[@]}" "$given" "$file" > all.got
  `);
    const given = `${awkward.join(" ")}\n`;
    const status = await p.run("--set", `given=${given}`);
    expect(status.counts).toEqual({ done: awkward.length + 1 });
    expect(status.tasks.flatMap((task) => task.vars.value ?? [])).toEqual(awkward);
    expect(awkward.map((_, index) => p.read(`${index}.got`))).toEqual(
      awkward.map((value) => `${value}\0${value}\0`),
    );
    expect(p.read("all.got").split("\0")).toEqual([
      ...awkward,
      given,
      "in/$(touch pwned) 'x'.txt",
      "",
    ]);
    expect(
      readdirSync(p.root, { recursive: true }).filter((path) =>
        /(^|\/)(pwned|up)$/.test(`${path}`),
      ),
    ).toEqual([]);
    expect(readdirSync(p.root).sort()).toEqual(["my 100%j work", "rig", "work"]);
  },
);

conform("a script is bash, and directives in its here-documents change nothing", async (p) => {
  p.pipeline(`
    jobs:
      a:
        run: |
          #!/bin/sh
          : <<END
          #SBATCH --array=1-5 --partition=nowhere
          #PBS -q nowhere
          #BSUB -q nowhere
          #$ -q nowhere
          END
          words=(a b); [[ \${#words[@]} == 2 ]]
          cat > here.txt <<END
          #PBS -t 1-5
          END
          work
      strict: { run: "false | true; work" }
      unset: { run: 'echo "$NEVER_SET"; work' }
      lenient: { setup: 'greeting="hello$NEVER_SET"', run: 'echo "$greeting" > setup.txt' }
      unready: { setup: "false", run: work }
  `);
  const failed = "failed: exit";
  expect(states(await p.run())).toEqual({
    a: "done",
    strict: failed,
    unset: failed,
    lenient: "done",
    unready: failed,
  });
  expect(p.trace.started).toEqual(["a"]);
  expect([p.read("here.txt"), p.read("setup.txt")]).toEqual(["#PBS -t 1-5\n", "hello\n"]);
});

conform(
  "a task gets the submitter's environment, with its functions and without an enclosing job's",
  async (p) => {
    const long = "x".repeat(20_000);
    Object.assign(p.env, {
      PLAIN: "a, b\n'c' $d",
      LONG: long,
      BEATEN: "inherited",
      "BASH_FUNC_greet%%": '() { echo "hello $1"; }',
      MAKEFLAGS: "-j64",
      SLURM_ARRAY_TASK_ID: "77",
      SGE_TASK_ID: "77",
      LSB_JOBINDEX: "77",
    });
    p.pipeline(`
    vars:
      n: [7]
      unnamed: text
    jobs:
      a:
        each: n
        env: { BEATEN: own }
        resources: { cpus: 2, memory: 300M, time: 10m }
        run: |
          env -0 > env.got
          greet you > greeting.got
          bash -c 'greet child' >> greeting.got
          pwd > pwd.got
          date +%s > now.got
  `);
    const submitted = Math.floor(Date.now() / 1000);
    expect((await p.run()).counts).toEqual({ done: 1 });
    const env = Object.fromEntries(
      p
        .read("env.got")
        .split("\0")
        .map((entry) => entry.split(/=(.*)/s)),
    );
    expect(env).toMatchObject({ PLAIN: p.env.PLAIN, LONG: long, BEATEN: "own", n: "7" });
    expect(env).toMatchObject({
      FLOW_TASK: "a[7]",
      FLOW_JOB: "a",
      FLOW_ATTEMPT: "1",
      FLOW_CPUS: "2",
      FLOW_MEMORY_MB: "300",
    });
    expect([env.MAKEFLAGS, env.unnamed]).toEqual([undefined, undefined]);
    expect([env.SLURM_ARRAY_TASK_ID, env.SGE_TASK_ID, env.LSB_JOBINDEX]).not.toContain("77");
    expect(Number(env.FLOW_DEADLINE) - 600).toBeGreaterThanOrEqual(submitted);
    expect(Number(env.FLOW_DEADLINE) - 600).toBeLessThanOrEqual(Number(p.read("now.got")));
    expect([p.read("greeting.got"), p.read("pwd.got")]).toEqual([
      "hello you\nhello child\n",
      `${p.dir}\n`,
    ]);

    // It may hold secrets.
    const state = readdirSync(p.path(".flow"), { recursive: true }).map((name) =>
      p.path(`.flow/${name}`),
    );
    const holders = state.filter(
      (path) => statSync(path).isFile() && readFileSync(path, "utf8").includes(long),
    );
    expect(holders).toEqual([]);
  },
);

generic("--workdir moves the tasks, their relative paths and the state", async (p) => {
  p.write("elsewhere/names.txt", "x\n");
  p.pipeline(`
    vars:
      name: { lines: names.txt }
    jobs:
      a: { each: name, run: 'pwd > "$name.txt"' }
  `);
  expect((await p.trySubmit("pipeline.yaml", "--workdir", "elsewhere", "--wait")).exitCode).toBe(0);
  expect(p.read("elsewhere/x.txt")).toBe(`${p.path("elsewhere")}\n`);
  expect([p.has("elsewhere/.flow/pipeline"), p.has(".flow")]).toEqual([true, false]);
});

generic("resources may come from a column, and an empty cell takes the default", async (p) => {
  p.write("samples.csv", "sample,ram\nS1,200M\nS2,\nS3,200M\nS4,0.5G\n");
  p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
    defaults:
      resources: { memory: 300M }
    jobs:
      a:
        each: sample
        resources: { memory: "\${ram}" }
        run: echo "$FLOW_MEMORY_MB" > "$sample"
  `);
  await p.run();
  expect(["S1", "S2", "S3", "S4"].map((name) => Number(p.read(name)))).toEqual([
    200, 300, 200, 512,
  ]);
});

conform("every exit code is an ordinary failure, 99 and 100 too", async (p) => {
  const codes = [1, 99, 100, 137, 255];
  p.pipeline(`
    vars:
      code: [${codes}]
    jobs:
      a: { each: code, run: 'work; exit "$code"' }
      b: { each: code, needs: a, run: work }
  `);
  const { tasks, counts } = await p.run();
  await drained(p);
  expect(tasks.slice(0, 5).map((task) => [task.reason, task.exitCode])).toEqual(
    codes.map((code) => ["exit", code]),
  );
  expect(counts).toEqual({ failed: 5, blocked: 5 });
  expect(p.trace.started).toEqual(ids("a", codes));
  const { stdout } = await p.flow("status");
  expect(stdout).toMatch(/a\[99\].*99/);
  expect(stdout).toContain(tasks[1]!.log!.slice(p.dir.length + 1));
});

generic("output folders are made first, and a missing output fails the task", async (p) => {
  p.pipeline(`
    jobs:
      makes: { outputs: [deep/er/made.txt], run: echo > deep/er/made.txt }
      forgets: { outputs: [forgotten.txt], run: work }
      child: { needs: forgets, run: work }
  `);
  const status = await p.run();
  expect(states(status)).toEqual({ makes: "done", forgets: "failed: output", child: "blocked" });
  expect(status.tasks[1]!.detail).toContain("forgotten.txt");
});

conform(
  "pass and fail patterns judge the output, and not the script in the log's header",
  async (p) => {
    p.pipeline(`
    defaults:
      pass: "^(PASS|OK)$$"
      fail: "ERROR [0-9]+"
    jobs:
      good: { run: "echo PASS # ERROR 1" }
      silent: { run: "true" }
      noisy: { run: "echo PASS; echo fine; echo an ERROR 42 here >&2" }
      crashes: { run: "echo PASS; exit 3" }
  `);
    const status = await p.run();
    const pattern = "failed: pattern";
    expect(states(status)).toEqual({
      good: "done",
      silent: pattern,
      noisy: pattern,
      crashes: "failed: exit",
    });
    const { log, detail } = status.tasks[2]!;
    const line = readFileSync(log!, "utf8").split("\n").indexOf("an ERROR 42 here") + 1;
    expect(detail).toContain("an ERROR 42 here");
    expect(detail).toMatch(new RegExp(`\\b${line}\\b`));
    expect((await p.flow("status")).stdout).toContain("an ERROR 42 here");
  },
);

conform("a task past its time is ended, even one that ignores TERM", async (p) => {
  p.pipeline(`
    jobs:
      slow: { resources: { time: 2s }, run: "trap '' TERM; work" }
      child: { needs: slow, run: work }
  `);
  p.hold("slow");
  expect(states(await p.run())).toEqual({ slow: "failed: timeout", child: "blocked" });
  await drained(p);
  expect(p.trace.ended).toEqual([]);
});

conform(
  "a task past its memory is reported so, and resubmit --memory cures it",
  { needs: ["memory limit"] },
  async (p) => {
    p.pipeline(`
    jobs:
      greedy:
        resources: { memory: 100M }
        run: |
          if ((FLOW_MEMORY_MB < 200)); then dd if=/dev/zero bs=400M count=1 | sleep 300; fi
          echo "$FLOW_MEMORY_MB" > greedy.txt
      child: { needs: greedy, resources: { memory: 150M }, run: 'echo "$FLOW_MEMORY_MB" > child.txt' }
  `);
    expect(states(await p.run())).toEqual({ greedy: "failed: memory", child: "blocked" });
    await p.resubmit("--memory", "400M");
    await p.wait();
    expect([p.read("greedy.txt"), p.read("child.txt")]).toEqual(["400\n", "150\n"]);
  },
);

conform("a task whose wrapper is killed without a word is failed, and no child runs", async (p) => {
  p.pipeline(`
    jobs:
      a: { run: work }
      b: { needs: a, run: work }
  `);
  p.hold("a");
  await p.submit();
  await p.untilStarted("a");
  await killSilently(p);
  expect(states(await p.wait())).toEqual({ a: "failed: lost", b: "blocked" });

  p.release();
  await p.resubmit();
  expect((await p.wait()).counts).toEqual({ done: 2 });
  expect(p.trace.started).toEqual(["a", "a", "b"]);
});

conform("time-left in a task counts down to its deadline", async (p) => {
  p.env.FLOW = [process.execPath, flowScript].join("\n");
  p.pipeline(`
    jobs:
      a:
        resources: { time: 20m }
        run: |
          mapfile -t flow <<< "$FLOW"
          echo "$FLOW_DEADLINE" "$(date +%s)" "$("\${flow[@]}" time-left)" "$(date +%s)" > times.txt
  `);
  await p.run();
  const [deadline, earlier, left, later] = p.read("times.txt").split(" ").map(Number) as [
    number,
    number,
    number,
    number,
  ];
  expect(left).toBeLessThanOrEqual(deadline - earlier + 10);
  expect(left).toBeGreaterThanOrEqual(deadline - later - 10);
});

conform(
  "logs shows the script, the host, the values and the output, and follows a running task",
  async (p) => {
    p.pipeline(`
    vars:
      sample: [S1, S2]
    jobs:
      a:
        each: sample
        run: echo "first of $sample"; echo "$HOSTNAME" > $sample; work; echo "last of $sample" >&2
  `);
    p.hold("a[S1]");
    p.fail(1, "a[S2]");
    await p.submit();
    await p.untilStarted("a[S1]");
    const follow = p.flow("logs", "pipeline.yaml", "a:sample=S1", "--follow");
    let seen = "";
    follow.stdout.on("data", (chunk) => (seen += chunk));
    await until("the first line", () => seen.includes("first of S1"));
    p.release();
    expect((await follow).stdout).toMatch(/first of S1\nlast of S1/);

    const { tasks } = await p.wait();
    const [header, output] = readFileSync(tasks[0]!.log!, "utf8").split("# ---\n");
    expect(output).toBe("first of S1\nlast of S1\n");
    const host = p.read("S1").trim();
    for (const part of ["a[S1]", `host: ${host}\n`, 'echo "first of $sample"'])
      expect(header).toContain(part);
    expect(header).toMatch(/sample.*S1/);
    const failed = (await p.flow("logs", "pipeline.yaml", "a", "--failed")).stdout;
    expect([failed.includes("first of S2"), failed.includes("first of S1")]).toEqual([true, false]);
  },
);

on("slurm", "a job that asks for GPUs gets them, in the gpu partition", async (p) => {
  p.pipeline(`
    jobs:
      a:
        resources: { gpus: 2 }
        slurm: ["--comment=raw words"]
        run: |
          echo "$SLURM_JOB_PARTITION $SLURM_GPUS_ON_NODE $(squeue -h -j "$SLURM_JOB_ID" -o %k)" > got.txt
  `);
  await p.run();
  expect(p.read("got.txt")).toBe("gpu 2 raw words\n");
});

on("slurm", "status points out a job that can never start", async (p) => {
  p.pipeline("jobs: { endless: { resources: { time: 30d }, run: work } }");
  await p.submit();
  const notes = await until("a note", async () => (await p.status()).notes.join("\n"), 1000);
  expect(notes).toMatch(/endless.*time/is);
  await p.json("cancel");
  await drained(p);
});

on("sge", "a job in Eqw is reported with its reason, and resubmit recovers it", async (p) => {
  p.pipeline(`
    jobs:
      a: { sge: [-i, "${p.path("missing/input")}"], run: work }
      b: { needs: a, run: work }
  `);
  await p.submit();
  const status = await p.wait();
  expect(states(status)).toEqual({ a: "failed: lost", b: "blocked" });
  expect(status.tasks[0]!.detail).toContain("missing/input");

  p.write("missing/input", "");
  await p.resubmit();
  expect((await p.wait()).counts).toEqual({ done: 2 });
  await drained(p);
  expect(p.trace.started).toEqual(["a", "b"]);
});
