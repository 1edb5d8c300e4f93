// PBS as large sites set it up: routing queues, no select statement, and no arrays.
import { describe, expect, test } from "vitest";
import { ended, free, submission } from "../replay.js";
import { answer, open } from "./records.js";

const job = (resources: object, raw: string[] = []) => ({ resources, raw });

describe("behind a routing queue", () => {
  test.each([
    [600, { name: "queue short", max: 10, used: 7 }, 6],
    [7200, { name: "queue long", max: 20, used: 0 }, 10_000],
  ])(
    "a job of %i s has the limits of the queue that will take it",
    async (seconds, limit, most) => {
      // A held array of 3 is still in the routing queue, and its child of 4 has gone on to short.
      const qstat = answer("routes", "-w '20[].head'");
      const answers = { qselect: "20[].head\n21[].head\n", "qstat -E -f": qstat };
      const { scheduler, limits } = await open(answers, {}, "routes");
      await scheduler.query([]);
      const request = job({ queue: "prod", seconds });
      expect(limits.queueLimits(request)).toEqual([
        { name: "queue prod", max: 100, used: 3 },
        limit,
      ]);
      expect(limits.maxArrayOf(request)).toBe(most);
    },
  );

  test("a job in another queue has none of them", async () => {
    const { limits } = await open({}, {}, "routes");
    expect([limits.queueLimits(job({})), limits.maxArrayOf(job({}))]).toEqual([[], 10_000]);
  });
});

test.each([
  [{ cpus: 1, memoryMb: 512, seconds: 600 }, "ncpus=1 mem=512mb walltime=00:10:00"],
  [
    { nodes: 2, cpus: 48, ranks: 4, memoryMb: 1000, gpus: { count: 4 } },
    "ncpus=96 mem=2000mb ngpus=8",
  ],
  [{}, ""],
])("without select, %j is asked for as totals", async (resources, expected) => {
  const { scheduler } = await open({}, { sections: { pbs: { resources: "job-wide" } } });
  const argv = scheduler.command(submission({ resources }), free);
  expect(argv.filter((_, index) => argv[index - 1] === "-l").join(" ")).toBe(expected);
});

test("a follow-up job in a queue of its own still names the job's file systems", async () => {
  const { scheduler } = await open({}, { followUp: { resources: { queue: "copy" } } });
  const raw = ["-l", "storage=scratch/a1+gdata/a1,model=rome", "-l", "filesystems=home:eagle"];
  expect(scheduler.helperRequest([job({}, raw)]).raw.join(" ")).toBe(
    "-l storage=scratch/a1+gdata/a1 -l filesystems=home:eagle",
  );
});

describe("without arrays", () => {
  const listings = Object.fromEntries(
    [22, 23, 24].map((n) => [n, answer("routes", `-E -f -w ${n}.head`).stdout]),
  );
  const plain = (answers: object) => open({ ...answers }, { maxArray: 1 }, "routes");

  test("a task is a plain job", async () => {
    const { scheduler, calls } = await plain({ qsub: "Balance:\n12.5\n22.head\n" });
    expect(await scheduler.submit(submission(), free)).toBe("22.head");
    expect(calls[0]).toMatch(/^qsub -f -N align.r1-1-1 -r y /);
  });

  test("the queue has each job's one element", async () => {
    const qstat = Object.values(listings).join("");
    const { scheduler } = await plain({
      qselect: "22.head\n23.head\n24.head",
      "qstat -E -f": qstat,
    });
    const elements = [[1, 1]];
    expect(await scheduler.query([])).toMatchObject({
      used: 3,
      entries: [
        { id: "22.head", elements, state: "running", node: "node", startedAt: expect.any(Number) },
        { id: "23.head", elements, state: "held" },
        { id: "24.head", elements, state: "pending" },
      ],
    });
  });

  test("a job stops waiting for one that is deleted unstarted, or PBS would hold it for ever", async () => {
    const { scheduler, calls } = await plain({
      "qstat -E -f -w 23": listings[23],
      "qstat -E -f -w 24": listings[24],
      "q(alter|del)": "",
    });
    await scheduler.cancel([{ token: "r1-2-2", id: "23.head", size: 1 }]);
    expect(calls.slice(2)).toEqual(["qalter -W depend=afterany:22.head 24.head", "qdel 23.head"]);
  });

  test("a deleted job was cancelled, whether it ran or not", async () => {
    const { scheduler } = await plain({ "qstat -E -x": answer("routes", "-x -f -w 22.head") });
    const jobs = [ended("22.head", "r1-2-1"), ended("23.head", "r1-2-2")];
    expect(await scheduler.accounting(jobs)).toMatchObject([
      { cause: "cancelled", detail: "terminated by bin@head", runSeconds: expect.any(Number) },
      { cause: "cancelled", detail: "it was deleted from the queue" },
    ]);
  });
});

test("doctor finds what a site's hook insists on, and deletes the jobs that it accepted", async () => {
  const says = (text: string) => ({ status: 32, stderr: `qsub: ${text}` });
  const { scheduler, calls } = await open({
    "qsub .* -J": says("job arrays are not supported"),
    "qsub .*select=": says("this site does not support -l select"),
    "qsub (?!.*filesystems=\\S*:lab )": says("filesystems is required"),
    "qsub .* -h ": "7.head",
    qdel: "",
  });
  const { text, fix } = await scheduler.findRefusal();
  expect(text).toMatch(/^PBS refuses a plain job\n.*\n {2}qsub: job arrays are not supported$/);
  expect(fix).toEqual({
    "max-array": 1,
    pbs: { resources: "job-wide", args: ["-l", expect.stringMatching(/^filesystems=\w+:lab$/)] },
  });
  const accepted = calls.filter((call) => /^qsub (?!.*( -J|select=)).*:lab /.test(call));
  expect(calls.filter((call) => call === "qdel 7.head")).toHaveLength(accepted.length);
});
