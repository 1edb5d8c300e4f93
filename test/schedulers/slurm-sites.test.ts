// Slurm as real sites set it up. What the test clusters cannot do is written as Slurm's source words it.
import { userInfo } from "node:os";
import { describe, expect, test } from "vitest";
import type { Resources } from "../../src/pipeline/model.js";
import { slurm } from "../../src/schedulers/slurm/slurm.js";
import { context, ended, pretendToBe, recorded, replay, submission } from "./replay.js";
import { down, noAccounting, open } from "./slurm-rig.js";

const job = (raw: string[] = [], resources: Resources = {}) => ({ raw, resources });
const config = (from: string | RegExp, to: string) => ({
  "scontrol show config": recorded("slurm/config.txt").replace(from, to),
});

describe("limits on queued jobs", () => {
  // batch is the default partition, and has the QOS debug.
  const site = {
    "scontrol .*partition": recorded("slurm/partitions.txt").replace("QoS=N/A", "QoS=debug"),
    "sacctmgr .*user": "5000|||lab|lab||normal|normal,urgent,shared\n7|||other|lab|||normal\n",
    "sacctmgr .*qos":
      "|||normal||\n5|||debug||\n2|||urgent||DenyOnLimit,OverPartQOS\n|40||shared|9|\n",
    squeue: [
      "1_[1-3]|PENDING|Priority|batch|normal|lab|||||mine",
      "2_[1-10]|PENDING|Priority|gpu|normal|lab|||||mine",
      "3|RUNNING|None|gpu|urgent|lab|||||mine",
      "4|RUNNING|None|gpu|shared|other|||||mine",
      "5|COMPLETED|None|batch|normal|lab|||||mine",
    ].join("\n"),
  };
  const debug = { name: "QOS debug", max: 5, used: 3 };
  const lab = { name: "account lab", max: 5000, used: 14 };
  const urgent = { name: "QOS urgent", max: 2, used: 1 };
  const other = { name: "account other", max: 7, used: 1 };

  test.each([
    ["the default partition's QOS", job(), [debug]],
    ["the association, in another partition", job([], { queue: "gpu" }), [lab]],
    ["a raw -p, over the job's queue", job(["-p", "gpu"], { queue: "batch" }), [lab]],
    ["an abbreviated --partition", job(["--part=gpu"]), [lab]],
    ["a raw -A", job(["-pgpu", "-AOTHER"]), [other]],
    ["a raw --qos", job(["--qos", "urgent"], { queue: "gpu" }), [urgent]],
    ["a QOS that overrides the partition's", job(["-q", "urgent"]), [urgent]],
    ["each of several partitions", job([], { queue: "batch,gpu" }), [debug, lab]],
    [
      "a QOS's limits for a group and for an account",
      job(["--qos=shared"], { queue: "gpu" }),
      [
        { name: "QOS shared", max: 40, used: 1 },
        { name: "QOS shared for account lab", max: 9, used: 0 },
      ],
    ],
  ])("are those of %s, and count only the jobs that they cover", async (_, request, expected) => {
    const { dialect, limits } = await open(site);
    await dialect.query([]);
    expect(limits.queueLimits!(request)).toEqual(expected);
  });

  test("follow the site's raw arguments and SBATCH_PARTITION", async () => {
    const sections = { slurm: { args: ["--account=other"] } };
    const { limits } = await open(site, { sections }, { env: { SBATCH_PARTITION: "gpu" } });
    expect(limits.queueLimits!(job())).toEqual([{ ...other, used: 0 }]);
  });

  test("a raw --qos also bounds the time of a retry", async () => {
    expect((await open()).limits.ceiling({}, ["--qos=short"]).seconds).toBe(7200);
  });
});

describe("memory", () => {
  const asked = async (memory: string, resources: Resources, raw: string[] = []) =>
    (await open({}, { sections: { slurm: { memory } } }))
      .options({ resources: { memoryMb: 1000, ...resources }, raw }, /^--mem/)
      .join(" ");

  test("is asked for as the site file says", async () => {
    expect(await asked("per-node", { cpus: 3 })).toBe("--mem=1000M");
    expect(await asked("per-cpu", {})).toBe("--mem-per-cpu=1000M");
    expect(await asked("per-cpu", { cpus: 3 })).toBe("--mem-per-cpu=334M");
    expect(await asked("per-cpu", { nodes: 2, ranks: 4, cpus: 8 })).toBe("--mem-per-cpu=125M");
    expect(await asked("per-cpu", { ranks: 4 })).toBe("--mem-per-cpu=250M");
    expect(await asked("per-cpu", { cpus: 2 }, ["-c", "10"])).toBe("--mem-per-cpu=100M");
    expect(await asked("none", { cpus: 3 })).toBe("");
  });

  test("is never asked for in two ways, which sbatch refuses", async () => {
    expect(await asked("per-cpu", {}, ["--mem=0"])).toBe("--mem=0");
  });
});

test("a raw argument that overrides a resource is pointed out, once", async () => {
  const notes: string[] = [];
  const site = { file: "site.yaml", sections: { slurm: { args: ["--mem-per-cpu=1G"] } } };
  const { dialect } = await open({}, site, { note: (text) => notes.push(text) });
  const raw = ["-t", "90", "--cpus-per-task=2", "--mem-bind=local"];
  for (const name of ["align", "align", "(follow-up)"])
    dialect.check(submission({ job: name, raw, resources: { memoryMb: 100, seconds: 60 } }));
  expect(notes).toEqual([
    'the site file site.yaml passes sbatch --mem-per-cpu=1G, which overrides "memory" under "resources"',
    'job "align" passes sbatch -t 90, which overrides "time" under "resources"',
  ]);
});

test.each([
  [{ cpus: 4 }, [], true],
  [{ cpus: 4 }, ["--exclusive", "--nodelist=node1"], true],
  [{}, ["-c4"], true],
  [{}, ["--exclusive"], false],
  [{ cpus: 4, ranks: 2 }, [], false],
  [{ cpus: 4, nodes: 2 }, [], false],
  [{ cpus: 4 }, ["-n", "8"], false],
  [{ cpus: 4 }, ["-N2"], false],
  [{ cpus: 4 }, ["--ntasks-per-gpu=1"], false],
  [{ cpus: 4 }, ["-w", "node[1-2]"], false],
])("a job with %j and %j has --ntasks=1: %s", async (resources, raw, has) => {
  const { options } = await open();
  expect(options({ resources, raw }, /^--ntasks=1$/)).toHaveLength(Number(has));
});

test.each([
  [[], ["--nodes=1"]],
  [["--exclusive"], ["--nodes=1"]],
  [["-n", "64"], []],
  [["--gpus=16"], []],
  [["-N2"], []],
  [["-F", "hosts.txt"], []],
  [["-C", "[big*2&small*4]"], []],
])("a job with %j says that it has one node, unless it may have more", async (raw, expected) => {
  expect((await open()).options({ raw }, /^--nodes/)).toEqual(expected);
});

test("a job is not held to one node in a partition whose jobs have several", async () => {
  const partitions = recorded("slurm/partitions.txt").replace(/MinNodes=\d+/, "MinNodes=2");
  const { options } = await open({ "scontrol .*partition": partitions });
  expect([options({}, /^--nodes/), options({ raw: ["-pgpu"] }, /^--nodes/)]).toEqual([
    [],
    ["--nodes=1"],
  ]);
});

test.each([
  ["gres", ["--gres=gpu:a100:2"]],
  ["gpus-per-node", ["--gpus-per-node=a100:2"]],
  ["none", []],
])("with gpus: %s, a job asks for %j, and still goes to the GPUs", async (gpus, expected) => {
  const { options } = await open({}, { sections: { slurm: { gpus } } });
  const resources = { gpus: { count: 2, type: "a100" } };
  expect(options({ resources }, /^--(gres|gpus|part)/)).toEqual([...expected, "--partition=gpu"]);
});

test("SBATCH_PARTITION wins over the partition called gpu, unless it has no GPUs", async () => {
  const partition = async (sinfo: object | string) =>
    (await open({ sinfo }, {}, { env: { SBATCH_PARTITION: "batch" } })).options(
      { resources: { gpus: { count: 1 } } },
      /^--partition/,
    );
  expect(await partition(recorded("slurm/nodes.txt"))).toEqual([]);
  expect(await partition("batch|65536|(null)|(null)\n")).toEqual(["--partition=gpu"]);
  // PrivateData=nodes
  const denied = { status: 1, stderr: "slurm_load_node: Access/permission denied" };
  expect(await partition(denied)).toEqual([]);
});

describe("a follow-up job", () => {
  const placed = ["-A", "lab", "--qos=long", "-Cicelake", "--reservation=class", "-p", "big"];

  test("goes where the one job of a pipeline does, but is not as large", async () => {
    const { dialect } = await open();
    const raw = ["--exclusive", ...placed, "--gpus=4", "--mem-per-cpu", "9G", "--nodelist=n1"];
    expect(dialect.helperRequest!([job(raw, { cpus: 64 })])).toEqual(job(placed));
  });

  test("takes after the job that is most like it", async () => {
    const { dialect } = await open();
    const jobs = [
      job(["--gres=gpu:1", "--qos=gpu"]),
      job(["--qos=huge"], { queue: "bigmem", memoryMb: 900_000 }),
      job(["--qos=normal"], { queue: "cpu", account: "lab", memoryMb: 100 }),
    ];
    expect(dialect.helperRequest!(jobs)).toEqual(
      job(["--qos=normal"], { queue: "cpu", account: "lab" }),
    );
  });

  test("stays out of a GPU partition, unless an inherited argument may need it", async () => {
    const { dialect } = await open();
    const resources = { gpus: { count: 1 }, account: "lab" };
    expect(dialect.helperRequest!([job([], resources)])).toEqual(job([], { account: "lab" }));
    expect(dialect.helperRequest!([job(["-Ca100"], resources)])).toEqual(
      job(["-Ca100"], { account: "lab", queue: "gpu" }),
    );
  });

  test("inherits no argument that would override its own queue in the site file", async () => {
    const { dialect } = await open({}, { followUp: { resources: { queue: "short" } } });
    expect(dialect.helperRequest!([job(placed)]).raw).toEqual(["-A", "lab"]);
  });
});

describe("the queue", () => {
  const line = (state: string, reason: string) =>
    `7|${state}|${reason}|batch|normal|lab|||||a.r1-1-1`;
  const entries = async (answers: object) =>
    (await (await open({ ...answers })).dialect.query([])).entries;

  test("is asked for by uid, and a colleague's by name", async () => {
    const { username, uid } = userInfo();
    for (const [user, asked] of [
      [username, uid],
      ["colleague", "colleague"],
    ] as const) {
      const { dialect, calls } = await open({}, {}, { user });
      await dialect.query([]);
      expect(calls.at(-1)).toContain(` --user=${asked} `);
    }
  });

  test("is unknown, not empty, when squeue reports an error and exits 0", async () => {
    const stderr = "squeue: error: Invalid user: nobody\n";
    await expect(entries({ squeue: { stderr } })).rejects.toMatchObject({
      kind: "unreachable",
      message: expect.stringContaining("Invalid user: nobody"),
    });
  });

  test("is empty when squeue only complains of slurm.conf", async () => {
    const stderr = "squeue: error: Ignoring obsolete FastSchedule=1 option.\n";
    expect(await entries({ squeue: { stderr } })).toEqual([]);
  });

  test("holds a job that a federation's sibling runs", async () => {
    expect(await entries({ squeue: line("REVOKED", "None") })).toMatchObject([
      { state: "running" },
    ]);
  });

  test("InvalidAccount is believed only where accounts are enforced", async () => {
    const squeue = line("PENDING", "InvalidAccount");
    expect((await entries({ squeue }))[0]!.pendingReason).toContain("its account is not valid");
    const [entry] = await entries({ squeue, ...config("associations,limits,qos", "none") });
    expect([entry.state, entry.pendingReason]).toEqual(["pending", undefined]);
  });

  test("of a colleague is unknown where jobs are private, unless it lists them all", async () => {
    pretendToBe("ann");
    const sent = [{ token: "r1-1-1", id: "7", size: 1 }];
    const isPrivate = config(/(?<=^PrivateData += ).*/m, "accounts,jobs,usage");
    const ask = async (user: string, answers: object) =>
      (await open({ squeue: "", ...answers }, {}, { user })).dialect.query(sent);
    await expect(ask("bob", isPrivate)).rejects.toThrow(
      "Slurm does not show the jobs of bob to others (PrivateData=jobs)",
    );
    const empty = { entries: [], used: 0 };
    expect(await ask("bob", { ...isPrivate, squeue: line("FAILED", "None") })).toEqual(empty);
    expect(await ask("ann", isPrivate)).toEqual(empty);
    expect(await ask("bob", {})).toEqual(empty);
  });

  test("says who holds a job", async () => {
    expect(await entries({ squeue: line("PENDING", "JobHeldAdmin") })).toMatchObject([
      { hold: { by: "administrator", releaseCommand: "scontrol release 7" } },
    ]);
  });
});

describe("the cluster's name", () => {
  test("costs no call after the limits, and tells two clusters of one name apart", async () => {
    const { dialect, calls } = await open();
    const before = calls.length;
    const name = await dialect.cluster!();
    expect(name).toMatch(/^flow@[\w-]+:\d+$/);
    expect(calls).toHaveLength(before);
    const other = await open(config(/(?<=^SlurmctldHost\[0\] += ).*/m, "head2(10.0.0.2)"));
    expect(await other.dialect.cluster!()).toBe(name.replace(/@.*:/, "@head2:"));
  });

  test("is asked for again after the controller did not answer", async () => {
    const answers: Record<string, object | string> = { scontrol: down };
    const scheduler = slurm(context(), replay(answers).client);
    await expect(scheduler.cluster!()).rejects.toMatchObject({ kind: "unreachable" });
    answers.scontrol = recorded("slurm/config.txt");
    expect(await scheduler.cluster!()).toMatch(/^flow@/);
  });

  test("is passed to sacct, which does not read SLURM_CLUSTERS", async () => {
    const { dialect, calls } = await open({}, {}, { env: { SLURM_CLUSTERS: "far" } });
    await dialect.accounting([ended("55", "r1-1-2")]);
    expect(calls.at(-1)).toMatch(/^sacct .* --clusters=far /);
  });
});

test("with cgroups, a job that exited 1 may have run out of memory", async () => {
  const output = () => "srun: error: node1: task 0: Out Of Memory\n";
  const { dialect } = await open({
    squeue: "7|OUT_OF_MEMORY|OutOfMemory|batch|normal|lab|||||a.r1-1-1",
    "sacct ": noAccounting,
  });
  await dialect.query([]);
  expect(
    await dialect.accounting([ended("7", "r1-1-1"), ended("8", "r1-1-2", { output })]),
  ).toEqual([
    { cause: "memory", detail: "OUT_OF_MEMORY" },
    { cause: "memory", detail: "node1: task 0: Out Of Memory" },
  ]);
});

test("a cancel goes on past a refusal, and then reports it", async () => {
  const stderr = "scancel: error: Kill job error on job id 1: Access/permission denied";
  const { dialect, calls } = await open({ "scancel 1 ": { status: 210, stderr }, scancel: "" });
  const jobs = Array.from({ length: 1001 }, (_, n) => ({ token: "t", id: `${n + 1}`, size: 1 }));
  await expect(dialect.cancel(jobs)).rejects.toMatchObject({
    kind: "refused",
    message: expect.stringContaining(stderr),
  });
  expect(calls.at(-1)).toBe("scancel 1001");
});

describe("what a site insists on", () => {
  const refused = { status: 1, stderr: "allocation failure: Job violates site policy" };
  /** `accepted` is a pattern for the commands that the site accepts. */
  const search = async (accepted: string, more = {}) => {
    const { dialect, calls } = await open({ ...more, [`sbatch ${accepted}`]: "", sbatch: refused });
    const refusal = await dialect.findRefusal!();
    const tries = calls.filter((call) => call.startsWith("sbatch"));
    expect(tries.filter((call) => !call.includes(" --test-only "))).toEqual([]);
    return { fix: refusal?.fix, refusal, tries };
  };

  test.each([
    ["(?!.*--mem=)", { slurm: { memory: "per-cpu" } }],
    ["(?!.*--mem)", { slurm: { memory: "none" } }],
    ["(?!.*--array)", { "max-array": 1 }],
    [".*--time", { resources: { time: "1h" } }],
    [".*--mem=.*--account=other", { resources: { memory: "2G", account: "other" } }],
    [
      "(?!.*--mem).*--account=lab .*--qos=short",
      { resources: { account: "lab" }, slurm: { memory: "none", args: ["--qos=short"] } },
    ],
  ])("is found where only %s is accepted", async (accepted, fix) => {
    expect((await search(accepted)).fix).toEqual(fix);
  });

  test("may be a constraint", async () => {
    const { fix } = await search(".*--constraint=cpu", { sinfo: "batch|65536|(null)|milan,cpu\n" });
    expect(fix.slurm).toEqual({ args: ["--constraint=cpu"] });
  });

  test("is found fault by fault, where the site's filter names one at a time", async () => {
    const says = (text: string) => ({ status: 1, stderr: `sbatch: error: ${text}` });
    const { fix, tries } = await search("", {
      "sbatch (?!.*--nodes)": says("the number of nodes is required"),
      "sbatch .*--mem": says("memory cannot be asked for"),
      "sbatch (?!.*--time)": says("a time limit is required"),
      "sbatch (?!.*--partition)": says("a queue is required"),
      "sbatch (?!.*--account=other)": says("you have several projects; choose one"),
      "sbatch .*--array": says("job arrays are not supported"),
      "sbatch .*--(gres|gpus)": says("Invalid generic resource (gres) specification"),
      ...config(/(?<=^GresTypes += ).*/m, "(null)"),
    });
    expect(fix).toEqual({
      "max-array": 1,
      resources: { time: "1h", queue: "batch", account: "other" },
      slurm: { memory: "none", gpus: "none" },
    });
    expect(tries.length).toBeLessThan(100);
  });

  test("is not that a GPU be left out, where the job would then have none", async () => {
    const says = { status: 1, stderr: "sbatch: error: give a type, as in --gres=gpu:a100:1" };
    expect((await search("", { "sbatch .*--(gres|gpus)": says })).refusal).toBeUndefined();
    const { fix } = await search("", { "sbatch .*--gres": says });
    expect(fix).toEqual({ slurm: { gpus: "gpus-per-node" } });
  });

  test("takes four calls where it is nothing, and a bounded number where nothing helps", async () => {
    expect(await search("")).toMatchObject({ refusal: undefined, tries: { length: 4 } });
    const { fix, refusal, tries } = await search("never");
    expect([fix, tries.length]).toEqual([undefined, 151]);
    expect(refusal!.text).toContain("Job violates site policy");
  });
});
