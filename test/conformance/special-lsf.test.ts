// LSF's own ways. The cases that need special settings start a TEST DOUBLE of their own, whatever LSF is on PATH.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { ids, on, type Project, queued, range, repository, size, until } from "./rig/index.js";
import { drained, flowProcesses, shell } from "./rig/machine.js";
import { Shims } from "./rig/shims.js";
import { aFifthOfTheSamplesFail, expectThreeJobs, threeJobs } from "./stories.js";

function onDouble(
  name: string,
  settings: Record<string, string>,
  story: (p: Project) => Promise<void>,
): void {
  on("lsf", `${name} (on the double)`, async (p) => {
    const script = join(repository, "test/clusters/lsf-double.sh");
    const env = { FLOW_CLUSTER_DIR: mkdtempSync(join(tmpdir(), "flow-lsf-")), ...settings };
    const state = join(env.FLOW_CLUSTER_DIR, "lsf-double");
    await execa(script, ["up"], { env });
    Object.assign(p.env, { LSF_ENVDIR: state, PATH: `${state}/bin:${p.env.PATH}` });
    try {
      await story(p);
    } finally {
      await execa(script, ["down"], { env });
      rmSync(env.FLOW_CLUSTER_DIR, { recursive: true });
    }
  });
}

on("lsf", "a bsub that makes two jobs runs each task once, and leaves nothing held", async (p) => {
  const shims = new Shims(p);
  p.pipeline(threeJobs(2));
  shims.intercept("if [[ $command == bsub ]]; then real >/dev/null; fi; real");
  await p.run();
  await drained(p);
  expectThreeJobs(p, 2);
});

on("lsf", "a job whose release is in progress is called held only minutes later", async (p) => {
  const shims = new Shims(p);
  p.pipeline("jobs: { a: { run: work } }");
  shims.intercept(`
    if [[ $command != bresume ]]; then real; exit; fi
    echo "Job <$1>: Operation is in progress" >&2
    exit 255`);
  await p.submit();
  expect(await p.status()).toMatchObject({ counts: { queued: 1 }, notes: [] });

  const journal = ".flow/pipeline/steps/1/journal.jsonl";
  const backdated = p.read(journal).replace(/"at":(\d+)/, (_, at) => `"at":${at - 121}`);
  p.write(journal, backdated);
  const id = Number.parseInt((await p.task("a")).schedulerId!, 10);
  expect((await p.status()).notes).toEqual([
    `a is held by its owner. Release it with: bresume ${id}`,
  ]);

  shims.intercept("real");
  // volclava exits 255 when it resumes a whole array.
  await shell(p, "bresume", `${id}[1]`);
  expect((await p.wait()).counts).toEqual({ done: 1 });
});

on("lsf", "time-left answers in a job that is not flow's", async (p) => {
  p.write("job.sh", `${p.command.join(" ")} time-left --json > draft; mv draft left.json`);
  await shell(p, "bsub", "-o", "/dev/null", "-W", "10", "bash", "job.sh");
  await until("the job to end", () => p.has("left.json"));
  const { secondsLeft, wall } = JSON.parse(p.read("left.json"));
  expect([wall.allowed, secondsLeft + wall.used]).toEqual([600, 600]);
});

onDouble(
  "a pipeline finishes under a pending threshold of 20",
  { LSF_DOUBLE_MAX_PEND: "20" },
  async (p) => {
    const width = size(74, 19);
    p.pipeline(`
    vars:
      n: { from: 1, to: ${width} }
    jobs:
      first: { run: work }
      a: { needs: first, each: n, run: work }
      b: { needs: a, each: n, run: work }
      last: { needs: b, run: work }
  `);
    await shell(p, "bsub", "-H", "-J", "other[1-5]", "true");
    p.hold("first");
    expect((await p.submit()).waiting).toBeGreaterThanOrEqual(2 * width + 2 - 15);
    expect(flowProcesses(p)).toEqual([]);
    p.release();
    // Not `flow wait`, which could take the steps itself.
    await until("the last task", () => p.trace.ended.includes("last"), 500);
    await until("its result", async () => (await p.status()).counts.done === 2 * width + 2, 500);
    expect(p.trace.started).toEqual([...ids(["a", "b"], range(width)), "first", "last"]);
  },
);

const forgetful = {
  LSF_DOUBLE_DIALECT: "volclava",
  LSF_DOUBLE_CLEAN_PERIOD: "0",
  LSF_DOUBLE_MAX_ARRAY: "8",
};

onDouble(
  "failed samples block only their own, with split arrays that are forgotten at once",
  forgetful,
  (p) => aFifthOfTheSamplesFail(p, size(60, 20)),
);

onDouble("new work waits for an array whose other elements are forgotten", forgetful, async (p) => {
  p.pipeline(threeJobs(3));
  p.hold("a[2]");
  await p.submit("--until", "a");
  await p.untilState("a[1]", "done");
  await p.untilState("a[3]", "done");
  expect(queued(await p.submit())).toEqual([...ids(["b", "c"], range(3)), "gather"]);
  p.release();
  await p.wait();
  expectThreeJobs(p, 3);
});
