// Named files, `fresh`, `keep`, `temp` and what counts as a change, over the life of one project.
import { utimesSync } from "node:fs";
import { expect } from "vitest";
import { generic, type Project, queued } from "./rig/index.js";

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
    defaults: { fresh: true }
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

generic("a retry starts without the half output, but with what keep names", async (p) => {
  p.pipeline(`
    jobs:
      train:
        fresh: true
        outputs: { model: model }
        keep: ["\${model}/checkpoint"]
        retry: 1
        run: |
          mkdir -p "$model"
          echo "$FLOW_ATTEMPT" | tee -a "$model/checkpoint" >> "$model/weights"
          ((FLOW_ATTEMPT > 1))
  `);
  expect((await p.run()).counts).toEqual({ done: 1 });
  expect([p.read("model/checkpoint"), p.read("model/weights")]).toEqual(["1\n2\n", "2\n"]);
});
