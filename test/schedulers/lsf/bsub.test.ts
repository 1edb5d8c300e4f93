import { afterEach, describe, expect, test, vi } from "vitest";
import type { Resources, Site } from "../../../src/pipeline/model.js";
import { lsf } from "../../../src/schedulers/lsf/lsf.js";
import type { Dependency } from "../../../src/schedulers/scheduler.js";
import {
  context,
  folderWith,
  ibm,
  now,
  open,
  playback,
  recorded,
  submission,
  volclava,
} from "./rig.js";

const section = (lsf: Record<string, unknown>): Partial<Site> => ({ sections: { lsf } });

/** The options between the name and `-o`. */
async function asks(resources: Resources, ...cluster: Parameters<typeof open>) {
  const argv = (await open(...cluster)).dialect.command(submission({ resources }), now);
  return argv.slice(3, argv.indexOf("-o")).join(" ");
}

function option(argv: string[], flag: string) {
  return argv.filter((_, i) => argv[i - 1] === flag).join(" AND ");
}

afterEach(() => vi.useRealTimers());

describe("the command", () => {
  test("a held array with every resource", async () => {
    const { dialect } = await open(volclava);
    const resources = {
      cpus: 4,
      memoryMb: 2048,
      seconds: 3601,
      queue: "twolim",
      account: "lab",
      priority: 10,
    };
    expect(
      dialect.command(submission({ size: 20, limit: 5, resources }), { hold: true, after: [] }),
    ).toEqual([
      ...[
        "bsub",
        "-H",
        "-J",
        "align.r7-1-1[1-20]%5",
        "-q",
        "twolim",
        "-P",
        "lab",
        "-n",
        "4",
        "-M",
        "2048",
      ],
      ...[
        "-W",
        "61",
        "-sp",
        "60",
        "-R",
        "select[mem>=2048] rusage[mem=2048] span[hosts=1]",
        "-o",
        "/dev/null",
      ],
      "env -u LSB_NTRIES bash /w/wrapper.sh 1 >>/w/logs/align.${LSB_JOBINDEX}.log 2>&1",
    ]);
  });

  test("a single task is an array of one", async () => {
    const { dialect } = await open(volclava);
    expect(dialect.command(submission({ limit: 3 }), now).slice(0, -1)).toEqual([
      ...["bsub", "-J", "align.r7-1-1[1]", "-o", "/dev/null"],
    ]);
  });

  test("LSF meets no odd character of a path", async () => {
    const { dialect } = await open(volclava);
    const argv = dialect.command(submission({ wrapper: ["/a b/%J'é\n/wrapper.sh"] }), now);
    expect(argv.at(-1)).toContain(
      String.raw`bash "$(printf '/a\040b/\045J\047\303\251\012/wrapper.sh')" >>`,
    );
  });

  test.each([
    ["volclava, no unit", volclava, {}, "", "-M 1536 -R select[mem>=1536] rusage[mem=1536]"],
    [
      "IBM, no unit",
      ibm,
      {},
      "# LSF_UNIT_FOR_LIMITS=GB",
      "-M 1572864 -R select[mem>=1536] rusage[mem=1536]",
    ],
    [
      "GB, rounded up",
      ibm,
      {},
      'LSF_UNIT_FOR_LIMITS="GB" # why',
      "-M 2 -R select[mem>=2] rusage[mem=2]",
    ],
    [
      "the site's",
      ibm,
      { "memory-unit": "MB" },
      "LSF_UNIT_FOR_LIMITS=GB",
      "-M 1536 -R select[mem>=1536] rusage[mem=1536]",
    ],
  ])("memory: %s", async (_, answers, own, conf, expected) => {
    expect(await asks({ memoryMb: 1536 }, answers, section(own), conf)).toBe(expected);
  });

  test("what LSF multiplies by the slots is divided by them", async () => {
    const perTask = { ...ibm, "bparams -a": "RESOURCE_RESERVE_PER_TASK = Y" };
    const resources = { cpus: 4, memoryMb: 1000, gpus: { count: 2 } };
    expect(
      await asks(resources, perTask, section({ "limit-per-slot": true }), "LSF_UNIT_FOR_LIMITS=MB"),
    ).toBe(
      "-n 4 -M 250 -gpu num=2/host:j_exclusive=yes -R select[mem>=1000] rusage[mem=250] span[hosts=1]",
    );
  });

  test("several nodes get the same slots and memory each", async () => {
    expect(await asks({ nodes: 3, ranks: 8, memoryMb: 100 }, volclava)).toBe(
      "-n 24 -M 300 -R select[mem>=100] rusage[mem=100] span[ptile=8]",
    );
  });

  test("GPUs go to the queue called gpu, by IBM's option or by a resource", async () => {
    const queue = { "bqueues -l": "QUEUE: gpu\n" };
    expect(await asks({ gpus: { count: 1, type: "A100" } }, { ...ibm, ...queue })).toBe(
      "-q gpu -gpu num=1:gmodel=A100:j_exclusive=yes",
    );
    const counted = { ...volclava, "lsinfo -r": "ngpus         Numeric   Dec   GPUs\n" };
    expect(await asks({ gpus: { count: 2 } }, counted, { gpuQueue: "cards" })).toBe(
      "-q cards -R rusage[ngpus=2]",
    );
    expect(await asks({ gpus: { count: 2 } }, ibm, section({ gpu: "cards" }))).toBe(
      "-R rusage[cards=2]",
    );
  });

  test("priority stays within the site's range, and is left out where the site has none", async () => {
    expect([await asks({ priority: 500 }, ibm), await asks({ priority: -500 }, ibm)]).toEqual([
      "-sp 100",
      "-sp 1",
    ]);
    expect(await asks({ priority: 5 }, { ...ibm, "bparams -a": "MAX_USER_PRIORITY = -1" })).toBe(
      "",
    );
  });

  test("a faster host does not shorten the time, unless limits are absolute anyway", async () => {
    const lshosts = `${volclava.lshosts.stdout}n2 linux HugeModel 40.0 2 1T - Yes ()\nc1 linux Big 90.0 - - - No ()\n`;
    expect(await asks({ seconds: 600 }, { ...ibm, lshosts })).toBe("-W 10/n2");
    expect(
      await asks({ seconds: 600 }, { ...ibm, "bparams -a": "DEFAULT_HOST_SPEC = RefModel" }),
    ).toBe("-W 10/n1");
    expect(
      await asks({ seconds: 600 }, { ...ibm, lshosts, "bparams -a": "ABS_RUNLIMIT = Y" }),
    ).toBe("-W 10");
  });

  test("a delay is a start time, or a sleep if it is under a minute", async () => {
    const { dialect } = await open(volclava);
    vi.useFakeTimers({ now: new Date(2026, 11, 31, 23, 58, 30) });
    expect(option(dialect.command(submission(), { ...now, delaySeconds: 120 }), "-b")).toBe(
      "1:1:0:1",
    );
    const soon = dialect.command(submission({ resources: { seconds: 60 } }), {
      ...now,
      delaySeconds: 5,
    });
    expect([option(soon, "-b"), option(soon, "-W"), soon.at(-1)!.slice(0, 12)]).toEqual([
      "",
      "2",
      "sleep 5; env",
    ]);
  });
});

describe("dependencies", () => {
  const waits = async (answers: typeof ibm | typeof volclava, ...after: Dependency[]) =>
    option((await open(answers)).dialect.command(submission(), { hold: false, after }), "-w");

  test("every edge waits for an end", async () => {
    expect(await waits(volclava, { id: "3", kind: "ok" }, { id: "4", kind: "any" })).toBe(
      "ended(3) && ended(4)",
    );
    expect(await waits(ibm, { id: "3", kind: "pair" })).toBe("ended(3[*])");
  });

  test("an earlier array is named by its live elements", async () => {
    const earlier: Dependency = { id: "3", kind: "any", elements: [2, 3, 9] };
    expect(await waits(volclava, earlier)).toBe("ended(3[2-3]) && ended(3[9])");
    expect(await waits(ibm, earlier)).toBe("ended(3[2]) && ended(3[3]) && ended(3[9])");
  });

  test("past IBM's length, the longest list gives way to its array", async () => {
    const elements = Array.from({ length: 400 }, (_, i) => i + 1);
    expect(
      await waits(ibm, { id: "3", kind: "any", elements }, { id: "4", kind: "any", elements: [7] }),
    ).toBe("ended(3) && ended(4[7])");
  });
});

describe("raw arguments", () => {
  test("they replace flow's own option, and every -R joins flow's", async () => {
    const { dialect } = await open(volclava, section({ args: ["-G", 12, "-R", "avx || sse"] }));
    const raw = [
      "-W",
      "5",
      "-R",
      "select[tmp>9] rusage[tmp=9:mem=50] span[ptile=1]",
      "-Rorder[ut]",
    ];
    const argv = dialect.command(
      submission({ raw, resources: { cpus: 2, memoryMb: 100, seconds: 60 } }),
      now,
    );
    expect(["-G", "-W", "-R"].map((flag) => option(argv, flag))).toEqual([
      "12",
      "5",
      "select[(mem>=100) && (avx || sse) && (tmp>9)] rusage[mem=50:tmp=9] span[ptile=1] order[ut]",
    ]);
  });

  test.each([
    ["rusage[lic=1:duration=5]", "select[mem>=100] rusage[mem=100,lic=1:duration=5]"],
    ["1*{mem>9} + 3*{span[ptile=1]}", "1*{mem>9} + 3*{span[ptile=1]}"],
  ])("%s keeps its meaning", async (requirement, expected) => {
    const { dialect } = await open(ibm);
    const argv = dialect.command(
      submission({ raw: ["-R", requirement], resources: { memoryMb: 100 } }),
      now,
    );
    expect(option(argv, "-R")).toBe(expected);
  });
});

describe("what is refused before anything is submitted", () => {
  test.each([
    [{ raw: ["-J", "mine"] }, 'job "align" passes bsub "-J", an option that flow must control'],
    [{ raw: ["-app", "big"] }, 'job "align" passes bsub "-app", which volclava does not have'],
    [{ raw: ["-G lab"] }, 'job "align" passes bsub "-G lab" as one argument'],
    [
      { raw: ["-m", "n1", "n2"] },
      'job "align" passes bsub "n2", which follows no option and would be run as the command',
    ],
    [{ raw: ["-x", "-G"] }, 'job "align" passes bsub "-G" with no value'],
    [{ size: 1001 }, `job "align" would be an array of 1001, and LSF's MAX_JOB_ARRAY_SIZE is 1000`],
    [
      { resources: { gpus: { count: 1 } } },
      'job "align" asks for GPUs, and volclava has no option for them',
    ],
    [
      { resources: { memoryMb: 32768 } },
      'job "align" asks for 32768M of memory and would never start: the largest host has 24102M',
    ],
  ])("%j", async (changes, message) => {
    const { dialect } = await open(volclava);
    expect(() => dialect.check(submission(changes))).toThrow(
      expect.objectContaining({ message, exitCode: 2 }),
    );
  });

  test("a host that is down, or that the site can add, may be large enough", async () => {
    const large = submission({ resources: { memoryMb: 32768 } });
    const lshosts = `${volclava.lshosts.stdout}n2 UNKNOWN UNKNOWN 1.0 - - - Yes ()\n`;
    const clusters = [
      await open({ ...volclava, lshosts }),
      await open(volclava, { maxMemoryMb: 65536 }),
    ];
    for (const { dialect } of clusters) expect(() => dialect.check(large)).not.toThrow();
  });

  test("memory, where its unit is unknown", async () => {
    const dialect = lsf(context({ LSF_ENVDIR: folderWith() }), playback(ibm).client);
    await dialect.limits();
    expect(() => dialect.check(submission({ resources: { memoryMb: 1 } }))).toThrow(
      "LSF's unit for it is unknown",
    );
  });
});

describe("bsub's answer", () => {
  const submit = async (bsub: object) =>
    (await open({ ...volclava, bsub })).dialect.submit(submission(), now);

  test("the id is found among a site's other lines", async () => {
    expect(await submit(recorded("bsub-accepted", "bsub -o /dev/null true"))).toBe("314");
    expect(await submit(recorded("bsub-esub", "bsub -o /dev/null -J noisy"))).toBe("452");
    expect(
      await submit({
        stdout: "Job is submitted to <p> project.\nJob <9> is submitted to queue <q>.",
      }),
    ).toBe("9");
  });

  test.each([
    ["refused", "bsub-errors", "bsub -q nosuch"],
    ["refused", "bsub-errors", "bsub -q limited -W"],
    ["refused", "bsub-esub", "bsub -o /dev/null -J refused"],
    ["full", "bsub-pending-limit", "LSB_NTRIES=1"],
    ["stale", "cleaned-jobs", "bsub -w 'ended(9)'"],
    ["unreachable", "mbatchd-down", "LSB_NTRIES=1 LSB_API_RECVTIMEOUT=5"],
    ["unreachable", "mbatchd-down", "LSB_NTRIES=1 bsub"],
    ["unreachable", "mbatchd-down", "bsub true"],
  ])("%s: %s, %s", async (kind, file, command) => {
    const answer = recorded(file, command);
    const message = expect.stringContaining(answer.stderr.split("\n")[0]!);
    await expect(submit(answer)).rejects.toMatchObject({ kind, message });
  });

  test.each([
    [
      "full",
      {
        status: 255,
        stderr: "Group <lab>: Pending job slots threshold reached. Job not submitted.",
      },
    ],
    ["unreachable", { status: 0, stdout: "" }],
    ["unreachable", { status: undefined, stderr: "timed out" }],
    ["unreachable", { status: 137, stderr: "" }],
  ])("%s: %j", async (kind, answer) => {
    await expect(submit(answer)).rejects.toMatchObject({ kind });
  });
});
