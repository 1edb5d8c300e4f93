import { execaSync } from "execa";
import { describe, expect, test } from "vitest";
import type { Dependency } from "../../src/schedulers/scheduler.js";
import { timeLeft } from "../../src/schedulers/slurm/squeue.js";
import { ended, free, recorded, replay, submission } from "./replay.js";
import { down, noAccounting, open } from "./slurm-rig.js";

describe("the sbatch command", () => {
  test("a single task is a plain job", async () => {
    const { dialect } = await open();
    expect(dialect.command(submission(), { hold: true, after: [] })).toEqual([
      "sbatch",
      "--parsable",
      "--job-name=align.r1-1-1",
      "--hold",
      "--nodes=1",
      "--chdir=/lab",
      "--output=/lab/.flow/p/logs/a.1.log",
      "--open-mode=append",
      "--no-requeue",
      "--ignore-pbs",
      "--wrap=exec bash /lab/.flow/p/wrapper.sh 1",
    ]);
  });

  test("an array has a log for each element, in a folder whose % is no pattern", async () => {
    const { options } = await open();
    const output = { folder: "/100%j", prefix: "", suffix: ".log" };
    expect(options({ size: 9, limit: 2, output }, /^--(array|output)/)).toEqual([
      "--array=1-9%2",
      "--output=/100%%j/%a.log",
    ]);
  });

  test("the wrapper's path reaches bash unchanged through sh", async () => {
    const { options } = await open();
    const path = "/a b/$HOME/`id`/\"'\\/é\n#SBATCH -x/wrapper.sh";
    const script = options({ wrapper: [path] }, /^--wrap/)[0]!.replace(
      "--wrap=exec bash",
      "printf %s",
    );
    expect(execaSync("sh", ["-c", script]).stdout).toBe(path);
  });

  test("cores are shared among a node's ranks, and time is rounded up to minutes", async () => {
    const { options } = await open();
    const resources = {
      nodes: 2,
      ranks: 4,
      cpus: 8,
      memoryMb: 1536,
      seconds: 61,
      account: "lab",
      priority: -5,
    };
    expect(options({ resources }, /^--(nodes|ntasks|cpus|mem|time|account|nice)/)).toEqual([
      "--nodes=2",
      "--ntasks-per-node=4",
      "--cpus-per-task=2",
      "--mem=1536M",
      "--time=2",
      "--account=lab",
      "--nice=5",
    ]);
  });

  test("only root's priority goes above the default, since Slurm refuses anyone else's", async () => {
    const raised = { resources: { priority: 5 } };
    expect((await open()).options(raised, /^--nice/)).toEqual([]);
    expect((await open({}, {}, { user: "root" })).options(raised, /^--nice/)).toEqual([
      "--nice=-5",
    ]);
  });

  test("GPUs go to the job's queue, else the site's, else the partition called gpu if there is one", async () => {
    const gpus = { count: 2, type: "a100" };
    const asked = async (queue: string | undefined, ...setting: Parameters<typeof open>) =>
      (await open(...setting))
        .options({ resources: { gpus, queue } }, /^--(gres|partition)/)
        .join(" ");
    expect(await asked("mine", {}, { gpuQueue: "fast" })).toBe(
      "--gres=gpu:a100:2 --partition=mine",
    );
    expect(await asked(undefined, {}, { gpuQueue: "fast" })).toBe(
      "--gres=gpu:a100:2 --partition=fast",
    );
    expect(await asked(undefined)).toBe("--gres=gpu:a100:2 --partition=gpu");
    const batchOnly = recorded("slurm/partitions.txt").split("\n")[0]!;
    expect(await asked(undefined, { "scontrol .*partition": batchOnly })).toBe("--gres=gpu:a100:2");
  });

  test("the job's raw arguments follow the site's, and --mem gives way to --mem-per-cpu", async () => {
    const { options } = await open({}, { sections: { slurm: { args: ["--qos=short"] } } });
    const job = { raw: ["--mem-per-cpu=1G"], resources: { memoryMb: 100 } };
    expect(options(job, /^--(qos|mem)/)).toEqual(["--qos=short", "--mem-per-cpu=1G"]);
  });

  test.each(["--array=1-3", "-Jname", "--quiet", "--dependency=afterok:3", "--clusters=far"])(
    "the raw argument %s is refused",
    async (argument) => {
      const { dialect } = await open();
      expect(() => dialect.check(submission({ raw: [argument] }))).toThrow(
        `job "align" passes sbatch "${argument}"`,
      );
    },
  );
});

describe("dependencies", () => {
  const edges = /^--(dependency|kill)/;
  const kill = "--kill-on-invalid-dep=yes";
  const mixed: Dependency[] = [
    { id: "1", kind: "ok" },
    { id: "2", kind: "any" },
    { id: "3", kind: "ok" },
  ];

  test("all of them must be met", async () => {
    expect((await open()).options({}, edges, mixed)).toEqual([
      "--dependency=afterok:1:3,afterany:2",
      kill,
    ]);
  });

  test("without the kill flag nothing is afterok, which would stay queued for ever", async () => {
    const { options } = await open({}, { sections: { slurm: { "kill-on-invalid-dep": false } } });
    expect(options({}, edges, mixed)).toEqual(["--dependency=afterany:1:2:3"]);
  });

  test("one to one is for arrays only", async () => {
    const { options } = await open();
    const pair: Dependency[] = [{ id: "7", kind: "pair" }];
    expect(options({ size: 2 }, edges, pair)).toEqual([
      "--dependency=aftercorr:7?afterany:7",
      kill,
    ]);
    expect(options({ size: 1 }, edges, pair)).toEqual(["--dependency=afterany:7", kill]);
  });

  test("an early follow-up job waits for any one failure, among at most 1,000 elements", async () => {
    const { dialect } = await open();
    const dependency = (...orFailureOf) => {
      const after = orFailureOf.map(({ id }) => ({ id, kind: "any" }));
      const argv = dialect.command(submission(), { hold: false, after, orFailureOf });
      return argv.find((word) => word.startsWith("--dependency"))!;
    };
    expect(
      dependency({ id: "7", size: 9, elements: [2, 5] }, { id: "8", size: 1, elements: [1] }),
    ).toBe("--dependency=afternotok:7_2:7_5:8?afterany:7");
    const elements = Array.from({ length: 10_000 }, (_, n) => n + 1);
    expect(dependency({ id: "7", size: 10_000, elements })).toMatch(/:7_1000\?afterany:7$/);
  });

  test("elements are named only in arrays, and only while the argument fits", async () => {
    const { dialect, options } = await open();
    await dialect.query([]);
    const on = (id: string, elements: number[]) =>
      options({}, /^--dependency/, [{ id, kind: "any", elements }]);
    expect(on("57", [1, 3])).toEqual(["--dependency=afterany:57_1:57_3"]);
    expect(on("60", [1])).toEqual(["--dependency=afterany:60"]);
    expect(on("57", [...Array(20_000).keys()])).toEqual(["--dependency=afterany:57"]);
  });
});

describe("limits", () => {
  test("come from the controller and the user's default account", async () => {
    const { limits } = await open();
    expect(limits).toMatchObject({ maxArray: 500, maxQueued: 9000, counts: "elements" });
    expect(limits.queueLimits!({ resources: {}, raw: [] })).toMatchObject([{ max: 20 }]);
    const node = { cpus: 32, gpus: 4, memoryMb: 65536 };
    expect(limits.ceiling({})).toEqual({ ...node, seconds: 7 * 86400 });
    expect(limits.ceiling({ gpus: { count: 1 } })).toEqual({ ...node, seconds: 86400 });
  });

  test("another account brings its own QOS", async () => {
    const { limits } = await open();
    expect(limits.queueLimits!({ resources: { account: "other" }, raw: [] })).toEqual([
      { name: "QOS short", max: 30, used: 0 },
    ]);
    expect(limits.ceiling({ account: "other" }).seconds).toBe(7200);
  });

  test("without max_array_tasks, an array is one short of MaxArraySize", async () => {
    const config = recorded("slurm/config.txt").replace(",max_array_tasks=500", "");
    expect((await open({ "scontrol show config": config })).limits.maxArray).toBe(1000);
  });

  test("with the database down, the only cap is most of the controller's job table", async () => {
    const { limits } = await open({
      "sacctmgr .*user": noAccounting,
      "sacctmgr .*qos": noAccounting,
    });
    expect(limits.maxQueued).toBe(9000);
    expect(limits.queueLimits!({ resources: {}, raw: [] })).toEqual([]);
  });

  test("the database is not asked where it enforces nothing", async () => {
    const config = recorded("slurm/config.txt").replace("associations,limits,qos", "none");
    const { calls } = await open({ "scontrol show config": config });
    expect(calls.map((call) => call.split(" ")[0])).toEqual(["scontrol", "scontrol", "sinfo"]);
  });
});

describe("submitting", () => {
  test("the id is found among a site's greetings, and without the cluster's name", async () => {
    const { dialect } = await open({ sbatch: "You have 12 hours left\n299;flow\n" });
    expect(await dialect.submit(submission(), free)).toBe("299");
  });

  const failed = "sbatch: error: Batch job submission failed:";
  const policy = `${failed} Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)`;
  test.each([
    ["refused", `${failed} Invalid partition name specified`],
    ["refused", `sbatch: error: QOSMaxWallDurationPerJobLimit\n${policy}`],
    ["full", `sbatch: error: AssocMaxSubmitJobLimit\n${policy}`],
    ["full", `sbatch: error: QOSMaxSubmitJobPerUserLimit\n${policy}`],
    ["full", `${failed} Resource temporarily unavailable`],
    ["stale", `${failed} Job dependency problem`],
    ["unreachable", `${failed} Socket timed out on send/recv operation`],
    ["unreachable", `${failed} Unable to contact slurm controller (connect failure)`],
  ])("a failure is %s: %s", async (kind, stderr) => {
    const { dialect } = await open({ sbatch: { status: 1, stderr } });
    const message = expect.stringMatching(
      /job "align"\n {2}\$ sbatch --parsable .*\n {2}sbatch: error/,
    );
    await expect(dialect.submit(submission(), free)).rejects.toMatchObject({ kind, message });
  });

  test("success with no id may have made a job", async () => {
    const { dialect } = await open({ sbatch: "" });
    await expect(dialect.submit(submission(), free)).rejects.toMatchObject({ kind: "unreachable" });
  });

  test("releasing jobs that have moved on is no error, but a silent controller is", async () => {
    const stderr =
      "Invalid job id specified for job 9999\n2_1,3-4,7-8: No error\n2_2: Job has already finished";
    await (await open({ "scontrol release": { status: 1, stderr } })).dialect.release([
      "9999",
      "2",
    ]);
    const { dialect } = await open({ "scontrol release": down });
    await expect(dialect.release(["2"])).rejects.toMatchObject({ kind: "unreachable" });
  });

  test("one scancel takes jobs and elements in the order given", async () => {
    const { dialect, calls } = await open({ scancel: "" });
    await dialect.cancel([
      { token: "c", id: "60", size: 1, elements: [1] },
      { token: "b", id: "57", size: 9, elements: [8, 1, 7] },
      { token: "a", id: "50", size: 9 },
    ]);
    expect(calls.at(-1)).toBe("scancel 60 57_[1,7-8] 50");
  });
});

describe("the queue", () => {
  test("holds this run's live elements, and counts all of the user's", async () => {
    const { entries, used } = await (await open()).dialect.query([]);
    expect(
      entries.map(({ token, id, elements, state, pendingReason, hold }) =>
        [token, id, elements, state, pendingReason ?? hold]
          .filter(Boolean)
          .map((value) => JSON.stringify(value))
          .join(" "),
      ),
    ).toEqual([
      '"r1-1-4" "57" [[4,4],[7,9]] "pending"',
      '"r1-1-8" "61" [[1,1]] "pending" "it asks for more time than its QOS or account allows (QOSMaxWallDurationPerJobLimit)"',
      '"r1-1-9" "62" [[1,1]] "pending" "it asks for more than its partition has (PartitionConfig)"',
      '"r1-1-7" "60" [[1,1]] "held" {"by":"user","releaseCommand":"scontrol release 60"}',
      '"r1-1-4" "57" [[3,3]] "running"',
      '"r1-1-4" "57" [[1,1]] "running"',
    ]);
    expect(used).toBe(13);
  });

  test("says why an element waits, and where and since when one runs", async () => {
    const squeue = [
      "15_1|RUNNING|None|batch|normal|lab|node[1-2]|1798719389|0:09|4:00:00|trim.r1-1-2",
      "15_[2-3]|PENDING|Priority|batch|normal|lab||1798733789|0:00|4:00:00|trim.r1-1-2",
      "16|PENDING|QOSMaxCpuPerUserLimit|batch|normal|lab||N/A|0:00|UNLIMITED|sum.r1-1-3",
      "17|PENDING|SomethingNew|batch|normal|lab||N/A|0:00|UNLIMITED|sum.r1-1-4",
    ].join("\n");
    const { entries } = await (await open({ squeue })).dialect.query([]);
    expect(entries.map(({ token, id, elements, state, ...rest }) => rest)).toEqual([
      { node: "node[1-2]", startedAt: 1798719389, limitSeconds: 14400 },
      {
        waiting: { code: "Priority", meaning: "jobs of higher priority are ahead of it" },
        expectedStartAt: 1798733789,
        limitSeconds: 14400,
      },
      {
        waiting: {
          code: "QOSMaxCpuPerUserLimit",
          meaning: "you are using as much as its QOS allows at once",
        },
      },
      { waiting: { code: "SomethingNew" } },
    ]);
  });

  test("a failed query is not an empty queue", async () => {
    await expect((await open({ squeue: down })).dialect.query([])).rejects.toMatchObject({
      kind: "unreachable",
    });
  });
});

describe("why an element ended", () => {
  const said = (line: string) => ({
    output: () => `some output\nslurmstepd-node1: error: ${line}\n`,
  });
  const cancelled = "*** JOB 56 ON node1 CANCELLED AT 2026-12-25T12:56:02";
  const elements = {
    nodeFailed: ended("54", "r1-1-1"),
    outOfTime: ended("55", "r1-1-2"),
    outOfMemory: ended(
      "56",
      "r1-1-3",
      said(`Exceeded job memory limit\nslurmstepd-node1: error: ${cancelled} ***`),
    ),
    cancelledRunning: ended("57", "r1-1-4", { size: 9, element: 2 }),
    // This one is struck from its array, and leaves no trace anywhere.
    cancelledWaiting: ended("57", "r1-1-4", { size: 9, element: 5 }),
    failed: ended("58", "r1-1-5"),
    parentFailed: ended("59", "r1-1-6", { size: 3, element: 2 }),
  };
  const causes = ["lost", "timeout", "memory", "cancelled", undefined, undefined, undefined];

  test.each([
    ["accounting alone", { squeue: "" }],
    ["the controller alone", { "sacct ": noAccounting }],
  ])("is told by %s", async (_, answers) => {
    const { dialect } = await open(answers);
    await dialect.query([]);
    const accounts = await dialect.accounting(Object.values(elements));
    expect(accounts.map(({ cause }) => cause)).toEqual(causes);
    expect(accounts[1]!.runSeconds).toBe(67);
    expect(accounts.filter(({ dependencyFailed }) => dependencyFailed)).toEqual([accounts.at(-1)]);
  });

  test.each([
    ["timeout", `${cancelled} DUE TO TIME LIMIT ***`],
    ["lost", `${cancelled} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***`],
    ["cancelled", `${cancelled} ***`],
    // These two are as Slurm's source words them: the test cluster has neither pre-emption nor cgroups.
    ["lost", `${cancelled} DUE TO PREEMPTION ***`],
    [
      "memory",
      "Detected 1 oom_kill event in StepId=56.batch. Some of the step tasks have been OOM Killed.",
    ],
  ])("is told by the output alone: %s", async (cause, line) => {
    const { dialect } = await open({ "sacct ": noAccounting });
    expect(await dialect.accounting([ended("56", "r1-1-3", said(line))])).toMatchObject([
      { cause },
    ]);
  });

  test("a kill by polling has its figures in units", async () => {
    const { dialect } = await open({ "sacct ": noAccounting });
    const line = "StepId=56.batch exceeded memory limit (186568704 > 104857600), being killed";
    const [{ detail }] = await dialect.accounting([ended("56", "r1-1-3", said(line))]);
    expect(detail).toContain("memory limit (178M used, 100M allowed)");
  });

  test("accounting gives the peak memory, but not of another job that had the same id", async () => {
    const { dialect } = await open();
    expect(await dialect.accounting([ended("64", "r1-1-10"), ended("55", "r1-9-9")])).toEqual([
      { peakMemoryMb: 3, runSeconds: 4 },
      {},
    ]);
  });

  test("1,200 jobs take three calls", async () => {
    const { dialect, calls } = await open();
    await dialect.accounting(
      Array.from({ length: 1200 }, (_, index) => ended(`${1000 + index}`, `r1-1-${index}`)),
    );
    expect(calls.filter((call) => call.startsWith("sacct "))).toHaveLength(3);
  });
});

describe("time left", () => {
  const sstat = "14.batch|cpu=00:01:01,energy=0,fs/disk=36114,mem=6196K,pages=1,vmem=75436K\n";

  test("an element asks about itself, not its array", async () => {
    const { client } = replay({ "squeue .*--jobs=14_3 ": "1:02:03|1-00:00:00\n", sstat });
    expect(
      await timeLeft(
        { SLURM_JOB_ID: "14", SLURM_ARRAY_JOB_ID: "14", SLURM_ARRAY_TASK_ID: "3" },
        client,
      ),
    ).toEqual({
      secondsLeft: 86400 - 3723,
      wall: { used: 3723, allowed: 86400 },
      cpu: { used: 61, allowed: null },
    });
  });

  test("is unknown without a limit, and undefined outside a job", async () => {
    const { client } = replay({ squeue: "0:02|UNLIMITED\n", sstat });
    expect(await timeLeft({ SLURM_JOB_ID: "14" }, client)).toMatchObject({
      secondsLeft: null,
      wall: { used: 2 },
    });
    expect(await timeLeft({}, client)).toBeUndefined();
  });

  test("falls back on the times that the job was told when it started", async () => {
    const env = { SLURM_JOB_ID: "14", SLURM_JOB_START_TIME: "1000", SLURM_JOB_END_TIME: "1600" };
    const { client } = replay({ squeue: down, sstat: down });
    expect(await timeLeft(env, client)).toMatchObject({ secondsLeft: 0, wall: { allowed: 600 } });
  });
});
