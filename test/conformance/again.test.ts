// Submitting again: exactly what is needed runs, and flow says why.
import { existsSync, readdirSync } from "node:fs";
import { expect } from "vitest";
import type { SubmitResult } from "../../src/types.js";
import { conform, generic, ids, type Project, queued, states } from "./rig/index.js";

function study(p: Project): void {
  p.write("samples.csv", "sample,depth,note\nS1,10,old\nS2,20,old\n");
  for (const sample of ["S1", "S2", "S3"]) p.write(`reads/${sample}`, "ACGT\n");
  p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
      title: first
    jobs:
      align:
        each: sample
        resources: { memory: 100M }
        inputs: ["reads/\${sample}"]
        outputs: ["bam/\${sample}"]
        run: work; echo "$depth" > "bam/$sample"
      call:
        needs: align
        each: sample
        outputs: ["vcf/\${sample}"]
        run: work; cp "bam/$sample" vcf/
      report:
        needs: call
        outputs: [report.txt]
        run: work; echo "$title" > report.txt
  `);
}

const everything = [...ids(["align", "call"], ["S1", "S2"]), "report"];

/** The study, run to its end. */
async function finishedStudy(p: Project): Promise<void> {
  study(p);
  expect((await p.run()).counts).toEqual({ done: 5 });
}

/** Submits and waits. What really ran must be what the submit announced; gives the reasons. */
async function again(p: Project, ...args: string[]): Promise<Record<string, string>> {
  p.forget();
  const result = await p.submit("--wait", ...args);
  expect(p.trace.started).toEqual(queued(result));
  return reasons(result);
}

function reasons(result: SubmitResult): Record<string, string> {
  return Object.fromEntries(result.tasks.map(({ id, why }) => [id, why]));
}

conform("a dry run shows what a submit would do, and writes nothing", async (p) => {
  study(p);
  const files = readdirSync(p.dir, { recursive: true });
  const dry = await p.submit("--dry-run");
  expect(readdirSync(p.dir, { recursive: true })).toEqual(files);
  expect(queued(dry)).toEqual(everything);
  expect(dry.tasks[0]).toEqual({
    id: "align[S1]",
    job: "align",
    vars: { sample: "S1" },
    why: "new",
  });
  expect(dry.submissions).toMatchObject(
    ["align", "call", "report"].map((job) => ({ job, schedulerId: null })),
  );

  const real = await p.submit();
  expect(real.tasks).toEqual(dry.tasks);
  expect(real.submissions.map(({ argv }) => argv.length)).toEqual(
    dry.submissions.map(({ argv }) => argv.length),
  );
  await p.wait();
  expect(p.trace.started).toEqual(everything);
});

generic("adding a row runs that row and the gather", async (p) => {
  await finishedStudy(p);
  p.edit("samples.csv", "S1,", "S3,30,new\nS1,");
  expect(Object.keys(await again(p))).toEqual(["align[S3]", "call[S3]", "report"]);
});

generic(
  "sorting the sheet, resources, unused columns and the environment run nothing",
  async (p) => {
    await finishedStudy(p);
    p.write("samples.csv", "note,sample,depth\nedited,S2,20\nedited,S1,10\n");
    p.edit(
      "pipeline.yaml",
      "resources: { memory: 100M }",
      "resources: { memory: 2G }\n    retry: 2\n    limit: 1",
    );
    p.env.SOMETHING_NEW = "1";
    expect(await again(p)).toEqual({});
    expect((await p.status()).counts).toEqual({ done: 5 });
  },
);

conform("editing a script runs that job and its descendants", async (p) => {
  await finishedStudy(p);
  p.edit("pipeline.yaml", "cp ", "cp -f ");
  expect((await p.status()).counts).toEqual({ done: 2, outdated: 3 });
  expect(await again(p)).toEqual({
    "call[S1]": "script changed",
    "call[S2]": "script changed",
    report: "call[S1] runs again",
  });
});

generic(
  "a changed value or input runs its own row, and an input that is gone runs nothing",
  async (p) => {
    await finishedStudy(p);
    p.edit("samples.csv", "S1,10", "S1,11");
    expect(Object.keys(await again(p))).toEqual(["align[S1]", "call[S1]", "report"]);
    expect(p.read("vcf/S1")).toBe("11\n");

    p.remove("reads/S1");
    p.write("reads/S2", "TGCA\n");
    expect(await again(p)).toEqual({
      "align[S2]": "input reads/S2 changed",
      "call[S2]": "align[S2] runs again",
      report: "call[S2] runs again",
    });
  },
);

generic("a deleted intermediate is made again only when a task that runs needs it", async (p) => {
  await finishedStudy(p);
  p.remove("bam");
  expect(await again(p)).toEqual({});
  p.remove("report.txt");
  p.remove("vcf/S2");
  expect(Object.keys(await again(p))).toEqual(["align[S2]", "call[S2]", "report"]);
});

generic("removing a row runs the gather, which now waits for other tasks", async (p) => {
  await finishedStudy(p);
  p.edit("samples.csv", "S2,20,old\n", "");
  expect(Object.keys(await again(p))).toEqual(["report"]);
});

generic("--until stops early, and --from starts again", async (p) => {
  study(p);
  expect(Object.keys(await again(p, "--until", "align"))).toEqual(["align[S1]", "align[S2]"]);
  expect((await p.status()).counts).toEqual({ done: 2, new: 3 });
  expect(Object.keys(await again(p))).toEqual(["call[S1]", "call[S2]", "report"]);
  expect(Object.keys(await again(p, "--from", "call:sample=S2"))).toEqual(["call[S2]", "report"]);
});

generic("--accept counts an edited job, or a failed task, as done", async (p) => {
  study(p);
  p.fail(1, "call[S2]");
  await p.run();
  p.write("vcf/S2", "mended by hand\n");
  p.edit("pipeline.yaml", 'work; echo "$depth"', 'work;  echo "$depth"');
  expect(Object.keys(await again(p, "--accept", "align", "--accept", "call[S2]"))).toEqual([
    "report",
  ]);
  expect((await p.status()).counts).toEqual({ done: 5 });
});

generic("--set is remembered until --unset", async (p) => {
  study(p);
  await p.run("--set", "title=second");
  expect(p.read("report.txt")).toBe("second\n");
  const { stdout, stderr } = await p.trySubmit();
  expect(stdout + stderr).toMatch(/title.*second/);
  expect((await p.status()).counts).toEqual({ done: 5 });
  expect(Object.keys(await again(p, "--unset", "title"))).toEqual(["report"]);
  expect(p.read("report.txt")).toBe("first\n");
});

generic("--name is a run of its own, and another file of the same name is refused", async (p) => {
  p.pipeline("jobs: { a: { run: work } }");
  await p.run();
  p.fail(1, "a");
  expect((await p.trySubmit("pipeline.yaml", "--name", "night", "--wait")).exitCode).toBe(1);
  expect(states(await p.status("pipeline.yaml", "--name", "night"))).toEqual({ a: "failed: exit" });
  expect(states(await p.status("pipeline.yaml"))).toEqual({ a: "done" });

  p.write("other.yaml", "{ name: pipeline, jobs: { b: { run: work } } }");
  expect(await p.trySubmit("other.yaml")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("--name"),
  });
  expect(p.trace.started).toEqual(["a", "a"]);
});

generic(
  "each of the last five attempts keeps its log, and clean removes state but no output",
  async (p) => {
    p.pipeline(`
    jobs:
      a:
        retry: 6
        outputs: [made.txt]
        run: echo "this is try $FLOW_ATTEMPT"; ((FLOW_ATTEMPT >= 7)); touch made.txt
      b: { needs: a, run: work }
  `);
    p.hold("b");
    await p.submit();
    await p.untilStarted("b");
    expect((await p.flow("clean", "--all")).exitCode).toBe(2);
    p.release();
    expect((await p.wait()).tasks[0]).toMatchObject({ state: "done", attempt: 7 });

    const log = (attempt: number) =>
      p.flow("logs", "pipeline.yaml", "a", "--attempt", `${attempt}`);
    for (const attempt of [3, 7])
      expect((await log(attempt)).stdout).toContain(`this is try ${attempt}`);
    await p.json("clean");
    expect((await log(3)).exitCode).toBe(2);
    expect((await log(7)).stdout).toContain("this is try 7");
    expect(queued(await p.submit())).toEqual([]);

    await p.json("clean", "--all");
    expect([p.has(".flow/pipeline"), p.has("made.txt")]).toEqual([false, true]);
    expect((await p.status()).counts).toEqual({ new: 2 });
  },
);

generic("attempts before the last five are dropped", async (p) => {
  p.pipeline("jobs: { a: { run: work } }");
  const logs: string[] = [];
  for (let round = 0; round < 7; round++) logs.push((await p.run("--from", "a")).tasks[0]!.log!);
  expect(logs.map(existsSync)).toEqual([false, false, true, true, true, true, true]);
});

generic(
  "a mistake in the pipeline is exit 2, with its place, and nothing is submitted",
  async (p) => {
    p.pipeline(`
    jobs:
      align: { run: work }
      call: { needs: algin, run: work }
  `);
    const { exitCode, stderr } = await p.trySubmit();
    expect(exitCode).toBe(2);
    expect(stderr).toContain('pipeline.yaml:3:18 no job named "algin"; did you mean "align"?');
    expect(readdirSync(p.dir)).toEqual(["pipeline.yaml"]);
  },
);
