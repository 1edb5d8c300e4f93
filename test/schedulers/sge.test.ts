import { afterEach, describe, expect, test, vi } from "vitest";
import type { Dependency } from "../../src/schedulers/scheduler.js";
import { timeLeft } from "../../src/schedulers/sge/qstat.js";
import { sge } from "../../src/schedulers/sge/sge.js";
import { type Answers, context, ended, free, recorded, replay, submission } from "./replay.js";
import { down, open } from "./sge-rig.js";

/** The cell's resources, with one made consumable. */
function consumable(name: string, how: string): Answers {
  return {
    "qconf -sc$": recorded("sge/sc.txt").replace(
      new RegExp(`^(${name} .* YES +)\\w+`, "m"),
      `$1${how}`,
    ),
  };
}

afterEach(() => void vi.useRealTimers());

describe("the qsub command", () => {
  test("runs bash directly, whatever the queue's shell is", async () => {
    const { dialect } = await open();
    expect(dialect.command(submission(), { hold: true, after: [] }).join(" ")).toBe(
      "qsub -terse -N align.r1-1-1 -t 1-1 -h -wd /lab -j y -o .flow/p/logs/a.$TASK_ID.log -r n -notify " +
        "-b y -shell n /bin/bash /lab/.flow/p/wrapper.sh 1",
    );
  });

  test("a stock cell needs no settings", async () => {
    const resources = {
      cpus: 3,
      memoryMb: 1000,
      seconds: 90,
      gpus: { count: 1 },
      queue: "all.q",
      account: "lab",
    };
    expect((await open()).asked({ resources })).toBe(
      "-pe smp 3 -l h_rt=90,mem_free=1000M,gpu=0.333333 -q all.q -A lab",
    );
  });

  test.each([
    ["h_vmem", "YES", "h_vmem=334M"],
    ["mem_free", "YES", "mem_free=334M"],
    ["virtual_free", "JOB", "virtual_free=1000M"],
  ])("memory is asked for as %s where its column consumable is %s", async (name, how, request) => {
    const { asked } = await open(consumable(name, how));
    expect(asked({ resources: { cpus: 3, memoryMb: 1000 } })).toBe(`-pe smp 3 -l ${request}`);
  });

  test("the site's names win", async () => {
    const section = {
      pe: "omp",
      memory: "h_vmem",
      gpu: "cuda",
      "gpu-per-slot": false,
      "gpu-type": "model",
    };
    const { asked } = await open({}, { gpuQueue: "gpu.q", sections: { sge: section } });
    expect(
      asked({ resources: { cpus: 4, memoryMb: 1024, gpus: { count: 2, type: "a100" } } }),
    ).toBe("-pe omp 4 -l h_vmem=256M,cuda=2,model=a100 -q gpu.q");
  });

  test("several nodes get the parallel environment that places their slots exactly, if there is one", async () => {
    const { asked } = await open();
    expect(asked({ resources: { nodes: 3, ranks: 4 } })).toBe("-pe mpi4 12");
    expect(asked({ resources: { nodes: 3, ranks: 2 } })).toBe("-pe orte 6");
    expect(asked({ resources: { nodes: 1, ranks: 2 } })).toBe("-pe smp 2");
  });

  test("a raw -pe replaces flow's, and memory is shared among its slots", async () => {
    const { asked } = await open(consumable("h_vmem", "YES"));
    expect(asked({ raw: ["-pe", "omp", "8"], resources: { cpus: 2, memoryMb: 800 } })).toBe(
      "-l h_vmem=100M",
    );
  });

  test("a higher priority is a job share, since only operators may raise -p", async () => {
    const { asked } = await open();
    expect([5, -5, -5000].map((priority) => asked({ resources: { priority } }))).toEqual([
      "-js 5",
      "-p -5",
      "-p -1023",
    ]);
  });

  test("what the cell has no name for is refused, with the setting that cures it", async () => {
    const { dialect } = await open({
      "qconf -spl": { status: 1, stderr: "no parallel environment defined" },
    });
    const problem = {
      message:
        'job "align" asks for 2 cores, but flow found no parallel environment for one host in this Grid Engine',
      hint: 'name one as "pe" under "sge" in the site file',
    };
    const check = (fields: Partial<Submission>) => () => dialect.check(submission(fields));
    expect(check({ resources: { cpus: 2 } })).toThrow(
      expect.objectContaining({ problems: [expect.objectContaining(problem)] }),
    );
    expect(check({ resources: { gpus: { count: 1, type: "a100" } } })).toThrow(
      "asks for a type of GPU",
    );
    expect(check({ raw: ["-sync", "y"] })).toThrow('job "align" passes qsub "-sync"');
  });

  test("one to one is given up under a limit, which 8.1.9 would overrun", async () => {
    const { asked } = await open();
    const pair: Dependency[] = [{ id: "7", kind: "pair" }];
    expect(asked({ size: 9 }, pair)).toBe("-hold_jid_ad 7");
    expect(asked({ size: 9, limit: 2 }, pair)).toBe("-tc 2 -hold_jid 7");
  });

  test("a follow-up gets room for Node's address space where that is what is limited", async () => {
    const followUp = { job: "(follow-up)", resources: { memoryMb: 512 } };
    expect((await open()).asked(followUp)).toBe("-l mem_free=512M");
    expect((await open(consumable("h_vmem", "YES"))).asked(followUp)).toBe("-l h_vmem=2560M");
  });

  test("a dry run assumes the usual names of a cell that does not answer", () => {
    const argv = sge(context(), replay({}).client).command(
      submission({ resources: { cpus: 2 } }),
      free,
    );
    expect(argv.slice(6, 9)).toEqual(["-pe", "smp", "2"]);
  });

  test("a delay is a time of day", async () => {
    const { dialect } = await open();
    vi.setSystemTime(new Date(2026, 11, 31, 23, 59, 40));
    expect(dialect.command(submission(), { ...free, delaySeconds: 30 }).slice(6, 8)).toEqual([
      "-a",
      "202701010000.10",
    ]);
  });
});

test("limits come from the cell and its queues", async () => {
  const { limits } = await open();
  expect(limits).toMatchObject({ maxArray: 75_000, maxQueued: 12, counts: "submissions" });
  expect(limits.ceiling({})).toEqual({ cpus: 64, memoryMb: 24102, seconds: 48 * 3600 });
  expect(limits.ceiling({ queue: "short.q" }).seconds).toBe(3600);
});

describe("submitting", () => {
  test("gives the id without the range", async () => {
    expect(await (await open({ qsub: "81.1-9:1\n" })).dialect.submit(submission(), free)).toBe(
      "81",
    );
  });

  test.each([
    ["refused", 1, 'Unable to run job: Job was rejected because job requests unknown queue "nope"'],
    [
      "full",
      25,
      "Unable to run job: job rejected: only 12 jobs are allowed per user (current job count: 12)",
    ],
    ["unreachable", 1, down.stderr],
  ])("a failure is %s", async (kind, status, stderr) => {
    const { dialect } = await open({ qsub: { status, stderr } });
    const message = expect.stringContaining(stderr);
    await expect(dialect.submit(submission(), free)).rejects.toMatchObject({ kind, message });
  });

  test("deleting jobs that are gone is no error, but a silent qmaster is", async () => {
    const stdout =
      'nobody has deleted job-array tasks 3,4 of job 4\ndenied: job "999" does not exist';
    const targets = [
      { token: "b", id: "4", size: 6, elements: [4, 3, 6] },
      { token: "a", id: "999", size: 1 },
    ];
    const { dialect, calls } = await open({ qdel: { status: 1, stdout } });
    await dialect.cancel(targets);
    expect(calls.at(-1)).toBe("qdel 4.3-4 4.6 999");
    await expect((await open({ qdel: down })).dialect.cancel(targets)).rejects.toMatchObject({
      kind: "unreachable",
    });
  });

  test("no gap is cut among the waiting elements of an array under a limit", async () => {
    const queue = recorded("sge/qstat.xml").replace("<tasks>4</tasks>", "<tasks>10-20:1</tasks>");
    const { dialect, calls } = await open({ "qstat -xml -u": queue, qdel: "" });
    await dialect.query([]);
    await dialect.cancel([{ token: "r1-1-1", id: "13", size: 20, elements: [3, 15] }]);
    expect(calls.at(-1)).toBe("qdel 13.3");
    await dialect.cancel([{ token: "r1-1-1", id: "13", size: 20, elements: [3, 20] }]);
    expect(calls.at(-1)).toBe("qdel 13.3 13.20");
  });
});

describe("the queue", () => {
  test("holds this run's elements with what ails them, and counts the user's jobs", async () => {
    vi.setSystemTime(new Date(2026, 11, 25, 13));
    const { entries, used } = await (await open()).dialect.query([]);
    const lines = entries.map(({ token, elements, state, pendingReason = "" }) =>
      `${token} ${elements.join(" ")} ${state} ${pendingReason}`.trim(),
    );
    expect(lines).toEqual([
      ...[1, 3, 7, 8, 9].map((element) => `r1-1-1 ${element},${element} running`),
      "r1-1-5 1,1 pending it asks for more slots than the queues have",
      'r1-1-2 1,1 2,2 error can\'t open output file "/tmp/lab/gone/1.log": No such file or directory (Eqw)',
      "r1-1-4 1,1 pending it asks for more time than any queue allows",
      "r1-1-6 1,1 pending it asks for more memory than any host has",
      "r1-1-1 4,4 pending",
      "r1-1-3 1,1 held",
      "r1-1-7 1,1 pending",
    ]);
    expect(used).toBe(8);
  });

  test.each([
    ["failed", down],
    ["was cut short", recorded("sge/qstat.xml").replace(/<\/job_info>\s*$/, "")],
  ])("a query that %s is not an empty queue", async (_, answer) => {
    const { dialect } = await open({ "qstat -xml -u": answer });
    await expect(dialect.query([])).rejects.toMatchObject({ kind: "unreachable" });
  });
});

test("one qacct tells a kill for time from one for memory, though they share a code", async () => {
  const { dialect, calls } = await open();
  const detail = "qmaster enforced h_rt, h_cpu, or h_vmem limit";
  const accounts = await dialect.accounting([
    ended("21", "r1-1-8", { resources: { seconds: 2, memoryMb: 100 } }),
    ended("22", "r1-1-9", { resources: { seconds: 600, memoryMb: 100 } }),
    ended("13", "r1-1-1", { size: 9, element: 2 }),
    ended("23", "r1-1-10"),
    ended("24", "r1-1-11"),
  ]);
  expect(accounts).toEqual([
    { cause: "timeout", detail, peakMemoryMb: 2, runSeconds: 3 },
    { cause: "memory", detail, peakMemoryMb: 208, runSeconds: 1 },
    {
      cause: "lost",
      detail: "ended by a signal, with status 137 (Killed)",
      peakMemoryMb: 2,
      runSeconds: 5,
    },
    { peakMemoryMb: 2, runSeconds: 1 },
    {},
  ]);
  expect(calls.filter((call) => call.startsWith("qacct"))).toEqual(["qacct -j *.r1-*"]);
});

test("a kill that is not yet in the accounting file is waited for, and a heeded qdel is a cancel", async () => {
  const answers: Answers = { qacct: { status: 1, stderr: "error: job id 23 not found" } };
  const { client, calls } = replay(answers);
  const output = () => `\nflow: Grid Engine ended this job at ${new Date().toISOString()}\n`;
  const accounts = sge(context(), client).accounting([ended("23", "r1-1-10", { output })]);
  answers.qacct = recorded("sge/qacct.txt");
  expect(await accounts).toMatchObject([{ cause: "cancelled" }]);
  expect(calls).toEqual(["qacct -j 23", "qacct -j 23"]);
});

describe("time left", () => {
  const env = { JOB_ID: "13", SGE_TASK_ID: "1", SGE_JOB_SPOOL_DIR: "/no/spool", NSLOTS: "2" };
  const running = recorded("sge/running.xml");
  const started = Number(/<JAT_start_time>(\d+)/.exec(running)![1]);
  const after = (seconds: number, job: Answers[string]) => {
    vi.setSystemTime((started + seconds) * 1000);
    return timeLeft(
      env,
      replay({ "qstat -xml -j": job, "qstat -xml -F": recorded("sge/instance.xml") }).client,
    );
  };

  test("is until the first limit, and CPU time is allowed for each slot", async () => {
    expect(await after(300, running)).toEqual({
      secondsLeft: 300,
      wall: { used: 300, allowed: 600 },
      cpu: { used: 0, allowed: 800 },
    });
    expect((await after(10, running))?.secondsLeft).toBe(400);
  });

  test("the queue's limit holds for a job that has none", async () => {
    const unlimited = running.replace(/<JB_hard_resource_list>.*<\/JB_hard_resource_list>/s, "");
    expect((await after(100, unlimited))?.secondsLeft).toBe(48 * 3600 - 100);
  });

  test("is unknown where the job cannot be asked about", async () => {
    expect((await after(100, down))?.secondsLeft).toBeNull();
  });
});
