// Named files, set-aside outputs, `keep`, `temp` and what counts as a change, over the life of one project.
import { existsSync, readFileSync, truncateSync, utimesSync } from "node:fs";
import { expect } from "vitest";
import { setAsideVersions } from "../../src/files/set-aside.js";
import { RunPaths } from "../../src/store/paths.js";
import { conform, generic, type Project, queued, until } from "./rig/index.js";
import { onSmallDisk, withOwnDisk } from "./rig/small-disk.js";

/** Submits and waits. What really ran must be what the submit announced. */
async function run(p: Project, ...args: string[]): Promise<string[]> {
  p.forget();
  const result = await p.submit("--wait", ...args);
  expect(p.trace.started).toEqual(queued(result));
  return result.tasks.map(({ id }) => id);
}

generic(
  "a project with named and temporary files reruns only what a change needs",
  { severalNodes: true },
  async (p) => {
    p.write("samples.csv", "sample,fastq,clean\nA,a 1.fq,no\nB,b.fq,yes\n");
    p.write("a 1.fq", "a\n");
    p.write("b.fq", "b\n");
    p.write("c.fq", "c\n");
    p.write("total.sh", 'cat "$@"\n');
    p.pipeline(`
    vars:
      samples: { sheet: samples.csv }
    jobs:
      trim:
        each: sample
        only: { clean: "no" }
        inputs: { raw: "\${fastq}" }
        outputs: { fq: "trimmed/\${sample}" }
        temp: ["\${fq}"]
        run: work; tr a-z A-Z < "$raw" >> "$fq"
      align:
        each: sample
        inputs: { fq: { first: ["\${trim.fq}", "\${fastq}"] } }
        outputs: { bam: "bam/\${sample}" }
        run: work; cat "$fq" >> "$bam"
      total:
        inputs: { bams: "\${align.bam}" }
        outputs: { all: all.txt }
        run: work; { bash total.sh "\${bams[@]}"; cut -f1 "$FLOW_ROWS"; } >> "$all"
  `);
    expect(await run(p, "--only", "sample=A")).toEqual(["trim[A]", "align[A]"]);
    expect([p.read("bam/A"), p.has("trimmed/A"), p.has("all.txt")]).toEqual(["A\n", false, false]);
    expect(await run(p)).toEqual(["align[B]", "total"]);
    expect(p.read("all.txt")).toBe("A\nb\nsample\nA\nB\n");

    utimesSync(p.path("a 1.fq"), 1e9, 1e9);
    p.write("total.sh", 'cat "$@" | sort -r\n');
    p.edit("samples.csv", "B,b.fq", "B,c.fq");
    expect(await run(p)).toEqual(["align[B]", "total"]);
    expect(p.read("all.txt")).toBe("c\nA\nsample\nA\nB\n");

    expect((await p.flow("verify")).exitCode).toBe(0);
    p.write("all.txt", "edited\n");
    expect(await p.flow("verify")).toMatchObject({
      exitCode: 1,
      stdout: expect.stringMatching(/^total +changed +all\.txt$/m),
    });
  },
);

conform("every attempt is a transaction", { severalNodes: true }, async (p) => {
  p.write("in", "old\n");
  p.pipeline(`
    vars: { n: [1, 2] }
    jobs:
      train:
        each: n
        inputs: [in]
        outputs: { model: "model\${n}" }
        keep: ["\${model}/checkpoint"]
        retry: 1
        run: |
          mkdir -p "$model"
          cat in | tee -a "$model/checkpoint" >> "$model/weights"
          ((FLOW_ATTEMPT > 1))
          work
  `);
  await p.run();
  expect([p.read("model1/checkpoint"), p.read("model1/weights")]).toEqual(["old\nold\n", "old\n"]);

  // One task is stopped half-way, and the other replaces a result to which a file was added.
  p.write("in", "new\n");
  p.write("model2/notes", "mine");
  p.forget();
  p.hold("train[1]");
  await p.submit();
  await p.untilStarted("train[1]");
  await p.untilState("train[2]", "done");
  await p.flow("cancel");
  await until("the half output is gone", async () => {
    await p.submit("--until", "train[2]");
    return !existsSync(p.uncached(p.path("model1/weights")));
  });
  const aside = (id: string): string[] =>
    setAsideVersions(new RunPaths(p.uncached(p.dir), "pipeline"), id)
      .flatMap(({ files }) => files)
      .filter(({ path }) => !path.endsWith("checkpoint"))
      .map(({ location }) => readFileSync(p.uncached(p.path(location)), "utf8"));
  expect(aside("train[1]")).toEqual(["old\n", "new\n"]);

  p.release("train[1]");
  await p.run();
  expect([p.read("model1/checkpoint"), p.read("model1/weights")]).toEqual(["new\nnew\n", "new\n"]);
  expect([p.read("model2/weights"), p.has("model2/notes")]).toEqual(["new\n", false]);
  expect(aside("train[1]")).not.toContain("old\n");
  expect(aside("train[2]")).toEqual(["mine"]);
});

generic("a script that fills the disk fails, and the last good result is kept", withOwnDisk, (p) =>
  onSmallDisk(p, async () => {
    p.write("size", "4");
    p.pipeline(
      `jobs: { a: { inputs: [size], outputs: [out], run: 'head -c "$(< size)" /dev/zero > out' } }`,
    );
    await p.run();
    p.write("size", "3000000");
    await p.submit();
    await until("the job to end", async () => (await p.task("a")).state === "failed", 500);
    const [good] = setAsideVersions(new RunPaths(p.dir, "pipeline"), "a");
    expect(p.read(good!.files[0]!.location)).toHaveLength(4);

    // The half output may have had no room to be moved. It is the task's own, and refuses nothing.
    truncateSync(p.has("out") ? p.path("out") : p.path(".flow/.set-aside/pipeline/a/failed-2/out"));
    p.write("size", "5");
    await p.run();
    expect([p.read("out").length, p.has(good!.files[0]!.location)]).toEqual([5, false]);
  }),
);
