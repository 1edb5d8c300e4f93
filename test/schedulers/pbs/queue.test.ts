import { describe, expect, onTestFinished, test, vi } from "vitest";
import { timeLeft } from "../../../src/schedulers/pbs/qstat.js";
import { ended, replay } from "../replay.js";
import { answer, open } from "./records.js";

/** The queue, when the user has these jobs and qstat gives these answers. */
async function queue(ids: string[], answers) {
  const { scheduler, limits } = await open({ qselect: ids.join("\n"), ...answers });
  return { ...(await scheduler.query([])), limits };
}

const begun = {
  "qstat -E -f": answer("no-history", "-E -f -w '1[].head'"),
  "qstat -E -t": answer("no-history", "-t -E"),
};

describe("the queue", () => {
  test("a held root has a hold, and the array that waits for it has none", async () => {
    const { entries, used } = await queue(["0[].head", "1[].head"], {
      "qstat -E -f": answer("no-history", "'0[].head' '1[].head'"),
    });
    const hold = { by: "user", releaseCommand: "qrls '0[].head'" };
    expect(entries).toMatchObject([
      { token: "r1-1-1", id: "0[].head", elements: [[1, 1]], state: "held", hold },
      { token: "r1-1-2", id: "1[].head", elements: [[1, 6]], state: "pending", limitSeconds: 600 },
    ]);
    expect([entries[1].hold, entries[1].waiting]).toEqual([
      undefined,
      { code: "H", meaning: "it waits for another job" },
    ]);
    expect(used).toBe(7);
  });

  test("an array that has begun is listed subjob by subjob", async () => {
    expect(await queue(["1[].head"], begun)).toMatchObject({
      entries: [
        { state: "running", elements: [[2, 3]] },
        { state: "pending", elements: [[6, 6]] },
      ],
      used: 3,
    });
  });

  test("a held array keeps its running subjobs", async () => {
    const held = { ...begun, "qstat -E -f": answer("no-history", "-f -w -E") };
    const { entries } = await queue(["1[].head"], held);
    expect(entries.map(({ state }) => state)).toEqual(["running", "held"]);
  });

  test.each([
    [
      "no-history",
      "3[].head",
      {
        state: "pending",
        pendingReason: "Insufficient amount of resource: ncpus (R: 99 A: 48 T: 48)",
      },
    ],
    [
      "faults",
      "12[].head",
      { state: "error", pendingReason: "PBS aborted job 11[].head, which it waits for" },
    ],
    [
      "faults",
      "13[].head",
      { state: "error", pendingReason: expect.stringContaining("too many failed attempts") },
    ],
    // This job's environment holds lines that imitate another job.
    [
      "faults",
      "14[].head",
      { state: "held", hold: { by: "administrator", releaseCommand: "qrls -h o '14[].head'" } },
    ],
  ])("in %s, %s does not start by itself", async (file, id, entry) => {
    const { entries } = await queue([id], {
      "qstat -E -f -w 11": answer("faults", "-w '11[].head'"),
      "qstat -E -f": answer(file, `-w '${id}'`),
      "qstat -E -t": answer("faults", "-t '13"),
    });
    expect(entries).toMatchObject([{ id, ...entry }]);
  });

  test("a parent that is a colleague's job is not taken for aborted", async () => {
    const { entries } = await queue(["12[].head"], {
      "qstat -E -f -w 11": "Job Id: 11[].head\n    job_state = B\n",
      "qstat -E -f": answer("faults", "-w '12[].head'"),
    });
    expect(entries).toMatchObject([{ state: "pending" }]);
  });

  test.each([answer("no-history", "-w '2[].head'"), answer("history", "-f -w '5[].head'")])(
    "a job that ends between two calls has left the queue",
    async (gone) => {
      const answers = { qselect: "2[].head\n", "qstat -E": gone };
      const { scheduler } = await open(answers, {}, "no-history");
      expect((await scheduler.query([])).entries).toEqual([]);
    },
  );

  test.each([
    { qselect: answer("faults", "15999 qselect") },
    { "qstat -E": answer("faults", "15999 qstat") },
    { ...begun, "qstat -E -t": answer("faults", "15999 qstat") },
  ])("a server that is down never gives an empty queue", async (answers) => {
    await expect(queue(["1[].head"], answers)).rejects.toMatchObject({ kind: "unreachable" });
  });

  test("a colleague's jobs that the server hides have not left the queue", async () => {
    const sent = [{ token: "r1-1-1", id: "0[].head", size: 1 }];
    await expect((await open({ qselect: "" })).scheduler.query(sent)).rejects.toThrow(
      "PBS does not show the jobs of a-colleague to others",
    );
    const { scheduler } = await open({ qselect: "" }, {}, "no-history");
    expect(await scheduler.query(sent)).toEqual({ entries: [], used: 0 });
  });
});

describe("limits", () => {
  test("a new server limits only the size of an array", async () => {
    const { scheduler, limits } = await open({}, {}, "no-history");
    expect(limits).toMatchObject({ maxArray: 10_000, maxDependencies: 133, maxQueued: undefined });
    expect(limits.queueLimits({ resources: {}, raw: [] })).toEqual([]);
    expect(await scheduler.cluster()).toBe("head");
  });

  test("a queue's limits count only the jobs in that queue", async () => {
    const listing = begun["qstat -E -f"].stdout;
    const { limits } = await queue(["1[].head"], {
      ...begun,
      "qstat -E -f": listing + listing.replace("queue = workq", "queue = small"),
    });
    expect(limits).toMatchObject({ maxArray: 500, maxQueued: 200 });
    expect(limits.queueLimits({ resources: {}, raw: ["-q", "small"] })).toEqual([
      { name: "queue small", max: 5, used: 3 },
      { name: "the queued_jobs_threshold of queue small", max: 4, used: 1 },
    ]);
  });

  test.each([
    [{}, { memoryMb: 24_102, seconds: 48 * 3600 }],
    [{ queue: "small" }, { memoryMb: 1024, seconds: 3600 }],
    [
      { queue: "route", nodes: 4 },
      { memoryMb: 256, seconds: 3600 },
    ],
  ])("the most that %j can have", async (resources, most) => {
    expect((await open()).limits.ceiling(resources)).toEqual({ ...most, cpus: 48, gpus: 2 });
  });
});

describe("cancel and release", () => {
  const target = (id: string, elements?: number[]) => ({ token: "r1-1-1", id, size: 9, elements });

  test("qdel gets one id at a time, and goes on after a refusal", async () => {
    const { scheduler, calls } = await open({ "qdel 10": answer("faults", "qdel '10"), qdel: "" });
    await expect(
      scheduler.cancel([target("10[].head"), target("4[].head", [7, 1, 2, 3])]),
    ).rejects.toMatchObject({ kind: "refused" });
    expect(calls).toEqual(["qdel 10[].head", "qdel 4[1-3].head", "qdel 4[7].head"]);
  });

  test.each([
    [answer("no-history", "qdel '2["), answer("no-history", "qrls")],
    [answer("no-history", "qdel '1[1]"), answer("history", "qrls")],
    [answer("history", "qdel '5[]"), answer("history", "qrls")],
  ])("a job that has ended is no error", async (qdel, qrls) => {
    const { scheduler } = await open({ qdel, qrls });
    expect([qdel.status, qrls.status]).not.toContain(0);
    await expect(scheduler.cancel([target("1[].head")])).resolves.toBeUndefined();
    await expect(scheduler.release(["1[].head"])).resolves.toBeUndefined();
  });

  test("a server that is down is an error", async () => {
    const { scheduler } = await open({
      qdel: answer("faults", "15999 qdel"),
      qrls: answer("faults", "15999 qrls"),
    });
    const unreachable = { kind: "unreachable" };
    await expect(scheduler.cancel([target("1[].head")])).rejects.toMatchObject(unreachable);
    await expect(scheduler.release(["1[].head"])).rejects.toMatchObject(unreachable);
  });
});

describe("why a subjob ended", () => {
  async function account(qstat, ...elements) {
    return (await open({ "qstat -E -x": qstat })).scheduler.accounting(elements);
  }

  test("it was deleted, running or queued", async () => {
    const elements = [1, 3].map((element) => ended("5[].head", "r1-1-1", { element }));
    expect(await account(answer("history", "'5[1].head' '5[3]"), ...elements)).toMatchObject([
      { cause: "cancelled", detail: "terminated by alice@head" },
      { cause: "cancelled", detail: "it was deleted from the queue" },
    ]);
  });

  test.each([
    ["history", 7, "r1-2-2", { cause: "timeout" }],
    ["faults", 8, "r1-1-1", { cause: "memory", peakMemoryMb: expect.closeTo(400, -2) }],
    ["faults", 9, "r1-1-2", { cause: "lost", detail: expect.stringContaining("home directory") }],
  ])("in %s, job %i", async (file, number, token, expected) => {
    const qstat = answer(file, `'${number}[1].head'`);
    expect(await account(qstat, ended(`${number}[].head`, token))).toMatchObject([expected]);
    expect(await account(qstat, ended(`${number}[].head`, "r1-9-9"))).toEqual([{}]);
  });

  test("without a history, only the node's message in the log tells", async () => {
    const output = () => answer("faults", "cat greedy.out").stdout;
    const elements = [ended("1[].head", "r1-1-1", { output }), ended("2[].head", "r1-1-2")];
    expect(await account(answer("no-history", "-x"), ...elements)).toEqual([
      {
        cause: "memory",
        detail: expect.stringMatching(/^job killed: mem \d+M exceeded limit 100M$/),
      },
      {},
    ]);
  });
});

describe("time left", () => {
  const env = { PBS_JOBID: "1[2].head", PBS_JOBCOOKIE: "3F" };
  const listing = answer("no-history", "qstat -f -w '1[2]").stdout;

  function after100Seconds(qstat) {
    vi.useFakeTimers({ now: Date.parse(`${/stime = (.*)/.exec(listing)[1]} UTC`) + 100_000 });
    onTestFinished(() => void vi.useRealTimers());
    return timeLeft(env, replay({ qstat }).client);
  }

  test("is counted from the start, since reported usage lags", async () => {
    expect(await after100Seconds(listing)).toEqual({
      secondsLeft: 500,
      wall: { used: 100, allowed: 600 },
      cpu: { used: 0, allowed: null },
    });
  });

  test("passes a site's cache, and is not misled by a start in another time zone", async () => {
    vi.useFakeTimers({ now: Date.parse(`${/stime = (.*)/.exec(listing)[1]} UTC`) + 7 * 3600_000 });
    onTestFinished(() => void vi.useRealTimers());
    const { client } = replay({ "qstat -E": listing });
    expect(await timeLeft(env, client)).toMatchObject({ secondsLeft: 594 });
  });

  test("a limit on CPU time is shared among the cores", async () => {
    const limited = listing.replace(
      "List.ncpus = 1",
      "List.ncpus = 4\n    Resource_List.cput = 8:00",
    );
    expect(await after100Seconds(limited)).toMatchObject({ secondsLeft: 120 });
  });

  test("is not known while the server is down, and is absent outside a job", async () => {
    expect(await after100Seconds(answer("faults", "15999 qstat"))).toMatchObject({
      secondsLeft: null,
    });
    expect(await timeLeft({ PBS_JOBID: "12" })).toBeUndefined();
  });
});
