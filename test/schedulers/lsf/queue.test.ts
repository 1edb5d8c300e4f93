import { describe, expect, test } from "vitest";
import { parseBjobs } from "../../../src/schedulers/lsf/bjobs.js";
import { ibm, open, recorded, volclava } from "./rig.js";

const down = recorded("mbatchd-down", "LSB_NTRIES=1 bjobs");

/** A recorded listing, with the jobs of these names made flow's own. */
function asOurs(answer: { stdout: string }, tokens: Record<string, string>) {
  const rename = (text: string, [name, token]: [string, string]) =>
    text.replaceAll(` ${name}[`, ` ${name}.${token}[`);
  return Object.entries(tokens).reduce(rename, answer.stdout);
}

describe("limits", () => {
  test("volclava's", async () => {
    const { limits } = await open(volclava);
    expect(limits).toMatchObject({ maxArray: 1000, maxQueued: undefined, counts: "elements" });
    expect(
      [{}, { queue: "limited" }, { queue: "twolim" }].map((one) => limits.ceiling(one)),
    ).toEqual([
      { cpus: 64, memoryMb: 24102, seconds: undefined },
      { cpus: 64, memoryMb: 4000, seconds: 14400 },
      { cpus: 64, memoryMb: 24102, seconds: 14400 },
    ]);
  });

  const unlimited = `${volclava.bhosts.stdout}n2 ok - - 0 0 0 0 0\n`;
  const bySlot = "PARALLEL_SCHED_BY_SLOT = Y";
  test.each([
    ["its cores on IBM", ibm, 2],
    ["its slots where IBM is set to go by slots", { ...ibm, "bparams -a": bySlot }, 64],
    ["unknown if one host's slots have no limit", { ...volclava, bhosts: unlimited }, undefined],
    ["unknown if bhosts is refused", { ...volclava, bhosts: { status: 255 } }, undefined],
  ])("the size of a host is %s", async (_, answers, cpus) => {
    expect((await open(answers)).limits.ceiling({}).cpus).toBe(cpus);
  });

  test("the cap is the tightest of the user's and the cluster's", async () => {
    const busers = volclava.busers.stdout.replace("-      99      - ", "800     99    500 ");
    expect((await open({ ...ibm, busers })).limits).toMatchObject({
      maxArray: 5000,
      maxQueued: 500,
    });
    const parameters = "MAX_PEND_JOBS = 100\nMAX_PEND_SLOTS = 2147483647";
    expect((await open({ ...ibm, busers, "bparams -a": parameters })).limits.maxQueued).toBe(100);
  });

  test("a memory limit is found among others on its line", async () => {
    const queue =
      "QUEUE: q\n  -- This is the default queue.\n\n CORELIMIT MEMLIMIT SWAPLIMIT\n      0 M   1.5 G    9 G\n";
    expect((await open({ ...ibm, "bqueues -l": queue })).limits.ceiling({}).memoryMb).toBe(1536);
  });

  test("a silent master is unreachable, and the other commands may be missing", async () => {
    await expect(open({ ...volclava, "bparams -l": down })).rejects.toMatchObject({
      kind: "unreachable",
    });
    const { limits } = await open({ lsid: ibm.lsid, bparams: "" });
    expect([limits.maxArray, limits.ceiling({})]).toEqual([1000, {}]);
  });
});

describe("the queue", () => {
  const header =
    "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n";
  const row = (id: number, stat: string, name: string) =>
    `${id} testuser ${stat} normal n1 - ${name} Dec 25 11:28\n`;

  test("rows with spaces in a name, several slots, and ended elements", () => {
    const rows = (file: string, command: string) =>
      parseBjobs(recorded(file, command).stdout).map(({ id, state, name, element }) => [
        id,
        state,
        name,
        element,
      ]);
    expect(rows("bjobs-lookup", "bjobs -w 273")).toEqual([
      ["273", "running", undefined, undefined],
    ]);
    expect(rows("bjobs-lookup", "bjobs -a -w -P proj1")).toEqual([["272", "running", "env", 3]]);
    expect(rows("bjobs-arrays", "bjobs -a -w")).toEqual([
      ["438", "pending", "same", 2],
      ["441", "pending", "sparse", 5],
    ]);
  });

  test("this run's elements are grouped in one call, and a duplicate job keeps its own id", async () => {
    const listing = [
      ...["RUN", "SSUSP", "PEND", "UNKWN", "ZOMBI"].map((stat, i) =>
        row(5, stat, `a.b.r7-1-1[${5 - i}]`),
      ),
      ...[6, 7].map((id) => row(id, "PSUSP", "c.r7-1-2[1]")),
      row(8, "PEND", "c.r77-1-2[1]"),
      row(9, "RUN", "my own job"),
    ];
    const answers = { ...volclava, bjobs: header + listing.join("") };
    const { dialect, calls } = await open(answers);
    const { entries, used } = await dialect.query([]);
    expect(
      entries.map(
        ({ token, id, state, elements }) => `${token} ${id} ${state} ${elements.join(" ")}`,
      ),
    ).toEqual([
      "r7-1-1 5 running 2,2 4,5",
      "r7-1-1 5 pending 3,3",
      "r7-1-2 6 held 1,1",
      "r7-1-2 7 held 1,1",
    ]);
    expect(calls).toEqual(["bjobs -w -u testuser"]);
    // LSF caps pending jobs, and max-queued running ones too.
    expect([used, (await (await open(answers, { maxQueued: 9 })).dialect.query([])).used]).toEqual([
      4, 8,
    ]);
  });

  test("a job whose dependency can never be met is in error", async () => {
    const tokens = { orphan: "r7-1-1", "grandchild.done": "r7-1-2" };
    const { dialect } = await open({
      ...volclava,
      "bjobs -w -u": asOurs(recorded("bjobs-dependency-states", "bjobs -a"), tokens),
      "bjobs -w -p 299 300": recorded("bjobs-dependency-states", "bjobs -p"),
    });
    expect(
      (await dialect.query([])).entries.map(({ id, state, pendingReason }) => [
        id,
        state,
        pendingReason,
      ]),
    ).toEqual([
      ["299", "error", "Dependency condition invalid or never satisfied"],
      ["300", "pending", undefined],
    ]);
  });

  test.each([0, 254, 255])("an empty queue may exit %i", async (status) => {
    const { dialect } = await open({
      ...volclava,
      bjobs: { stderr: "No unfinished job found\n", status },
    });
    expect(await dialect.query([])).toEqual({ entries: [], used: 0 });
  });

  test.each([
    down,
    { status: 0, stdout: "" },
    { status: 0, stderr: "LSF is down. Please wait ..." },
    { status: 255, stdout: header + row(5, "RUN", "a.r7-1-1[1]"), stderr: "End of file" },
    { status: undefined, stdout: header },
  ])("no answer is not an empty queue: %j", async (bjobs) => {
    const { dialect } = await open({ ...volclava, bjobs });
    await expect(dialect.query([])).rejects.toMatchObject({ kind: "unreachable" });
  });
});

describe("bkill", () => {
  const sent = (id: string, elements?: number[]) => ({ token: "t", id, size: 9, elements });

  test("gets arrays and elements in order, and never the id 0", async () => {
    const { dialect, calls } = await open({ ...volclava, bkill: "" });
    await dialect.cancel([sent("8"), sent("0"), sent(""), sent("7", [5, 1, 2]), sent("6", [])]);
    await dialect.cancel([]);
    expect(calls).toEqual(["bkill 8 7[1-2,5]"]);
  });

  test.each(["bkill 137", "bkill 135", "bkill 165"])(
    "exits 255 though all is well: %s",
    async (command) => {
      const { dialect } = await open({ ...volclava, bkill: recorded("bkill", command) });
      await expect(dialect.cancel([sent("1")])).resolves.toBeUndefined();
    },
  );

  test.each([
    ["unreachable", down],
    [
      "refused",
      { status: 255, stderr: "Job <1>: No matching job found\nJob <2>: User permission denied" },
    ],
  ])("fails as %s", async (kind, bkill) => {
    await expect(
      (await open({ ...volclava, bkill })).dialect.cancel([sent("1")]),
    ).rejects.toMatchObject({ kind });
  });
});

describe("why an element ended", () => {
  const ended = (id: number, element = 1) => ({
    token: "t",
    id: `${id}`,
    size: 3,
    element,
    resources: {},
    output: () => "",
  });

  test("on volclava it is worked out from the limits and the event log", async () => {
    const history = { bjobs: recorded("causes", "bjobs"), bhist: recorded("causes", "bhist") };
    const { dialect, calls } = await open({ ...volclava, ...history }, {}, "LSB_JOB_MEMLIMIT=y");
    expect(
      await dialect.accounting([
        ended(1),
        ended(2),
        ended(3),
        ended(3, 3),
        ended(5),
        ended(6),
        ended(99),
      ]),
    ).toEqual([
      {
        cause: "memory",
        detail: "used 307M, and MEMLIMIT is 50M",
        peakMemoryMb: 307,
        runSeconds: 40,
      },
      {
        cause: "timeout",
        detail: "ran for 31s, and RUNLIMIT is 30s",
        peakMemoryMb: 9,
        runSeconds: 31,
      },
      { cause: "cancelled", detail: "bkill by root", runSeconds: 3 },
      { cause: "cancelled", detail: "bkill by root" },
      {},
      { cause: "timeout", detail: "exit code 140", peakMemoryMb: 6, runSeconds: 61 },
      {},
    ]);
    // Only the element that neither of the first two calls knows is looked for in older logs.
    expect(calls).toHaveLength(3);
    expect(calls[2]).toMatch(/^bhist -l -n 10 \S+$/);
  });

  test.each([
    ["MEMLIMIT", "memory"],
    ["RUNLIMIT", "timeout"],
    ["FORCE_ADMIN", "cancelled"],
    ["PREEMPT", "lost"],
  ])("on IBM TERM_%s is %s, even when a line breaks within it", async (reason, cause) => {
    const bjobs = [
      "Job <4[1]>, Job Name <a[1]>, Command <echo TERM_OWNER>",
      "Fri Dec 25 11:00:00: Completed <exit>; TE",
      `${" ".repeat(21)}RM_${reason}: job killed.`,
      " MAX MEM: 1.5 Gbytes;  AVG MEM: 1 Gbytes",
    ].join("\n");
    const { dialect, calls } = await open({ ...ibm, bjobs });
    expect(await dialect.accounting([ended(4)])).toEqual([
      { cause, detail: `TERM_${reason}: job killed`, peakMemoryMb: 1536 },
    ]);
    expect(calls).toEqual(["bjobs -l 4[1]"]);
  });

  test("nothing is known when LSF is down", async () => {
    const { dialect } = await open({ ...volclava, bjobs: down, bhist: down });
    expect(await dialect.accounting([ended(1)])).toEqual([{}]);
  });
});
