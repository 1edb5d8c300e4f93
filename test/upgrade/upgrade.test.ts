// The last release and this one, on the same run. The old one's wrappers, follow-up jobs and local
// runner are still at work when the user starts to use the new one.
import { expect } from "vitest";
import { ids, on, type Project, queued, states, until } from "../conformance/rig/index.js";
import { withOldFlow } from "./release.js";

const MID_RUN = `
  vars:
    sample: [A, B]
    part: { lines: parts.txt, after: split }
  jobs:
    split: { outputs: parts.txt, run: 'work; printf "x\\ny\\n" > parts.txt' }
    count: { each: part, run: work }
    total: { needs: count, run: work }
    align: { each: sample, run: work }
    call: { each: sample, needs: align, run: work }
`;

const format = (project: Project): number =>
  JSON.parse(project.read(".flow/pipeline/run.json")).format;

/** `flow wait` would do a follow-up job's work for it, so this looks only at the trace. */
const untilEnded = (project: Project, id: string) =>
  until(`${id} to end`, () => project.trace.ended.includes(id));

for (const cluster of ["local", "slurm"] as const) {
  on(cluster, "the new flow takes over a run that the old one has under way", async (project) => {
    project.pipeline(MID_RUN);
    project.hold("split");
    project.fail(3, "align[B]");
    const before = await withOldFlow(project, async () => {
      await project.submit();
      await project.untilStarted("split");
      await project.untilState("call[A]", "done");
      await project.untilState("call[B]", "blocked");
      return project.status();
    });
    expect(states(await project.status())).toEqual(states(before));
    expect(format(project)).toBe(1);

    project.mend();
    expect(queued(await project.resubmit())).toEqual(["align[B]", "call[B]"]);
    expect(format(project)).toBe(2);
    project.edit("pipeline.yaml", "[A, B]", "[A, B, C]");
    expect(queued(await project.submit())).toEqual(["align[C]", "call[C]"]);
    const refused = await withOldFlow(project, () => project.trySubmit());
    expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("format 2") });

    project.release();
    await untilEnded(project, "total");
    expect((await project.wait()).counts).toEqual({ done: 10 });
    const once = [...ids(["align", "call"], ["A", "B", "C"]), ...ids("count", ["x", "y"])];
    expect(project.trace.started).toEqual([...once, "align[B]", "split", "total"].sort());
  });

  on(
    cluster,
    "the new flow replaces tasks that the old one runs or has queued",
    async (project) => {
      project.pipeline(`
      jobs:
        first: { run: work }
        second: { needs: first, run: 'work; echo old >> said' }
    `);
      project.hold("first");
      await withOldFlow(project, () => project.submit());
      await project.untilStarted("first");
      expect(queued(await project.submit())).toEqual([]);
      project.edit("pipeline.yaml", "echo old", "echo new");
      expect(queued(await project.submit("--from", "first"))).toEqual(["first", "second"]);

      project.release();
      expect((await project.wait()).counts).toEqual({ done: 2 });
      expect(project.trace.started).toEqual(["first", "first", "second"]);
      expect(project.trace.peak("first")).toBe(1);
      expect(project.read("said")).toBe("new\n");
    },
  );

  on(
    cluster,
    "a run that the old flow finished opens whole, and reruns nothing",
    async (project) => {
      project.pipeline(`
      vars:
        ref: one
        samples: { sheet: samples.csv }
        part: { glob: "parts/*", after: split }
      jobs:
        align:
          each: sample
          inputs: ["\${reads}", lib]
          outputs: "\${sample}.bam"
          retry: 1
          run: work; bash tool.sh "$ref" > "$sample.bam"; [[ $FLOW_ATTEMPT == 2 ]]
        split: { needs: align, outputs: parts, run: "work; mkdir -p parts; touch parts/x" }
        count: { each: part, pack: 2, run: work }
    `);
      project.write("samples.csv", "sample,reads\nA,a.fq\nB,b.fq\n");
      for (const file of ["a.fq", "b.fq", "lib/index", "tool.sh"]) project.write(file, "echo $1\n");
      const before = await withOldFlow(project, () => project.run("--set", "ref=two"));
      expect(before.counts).toEqual({ done: 4 });
      expect((await project.status()).tasks).toMatchObject(before.tasks);
      expect((await project.flow("logs", "align[A]")).exitCode).toBe(0);
      expect(queued(await project.submit())).toEqual([]);
      expect(queued(await project.resubmit())).toEqual([]);

      project.forget();
      await project.run("--from", "count");
      expect(format(project)).toBe(2);
      expect(project.trace.started).toEqual(["count[parts/x]"]);
      project.write("b.fq", "longer than it was\n");
      expect(queued(await project.submit("--dry-run"))).toEqual(["align[B]", "split"]);
    },
  );
}
