// Missing, old, shared and temporary outputs.
import { expect, test } from "vitest";
import { verify } from "../../src/api/verify.js";
import { clean, schedulers, status, submit, wait } from "../model/api.js";
import { finished, PAUSE, project, said } from "./project.js";

const COHORT = `
vars: { s: [A, B] }
jobs:
  align:
    each: s
    outputs: { bam: "\${s}.bam", metrics: "\${s}.metrics" }
    run: touch "$bam" "$metrics"
  call: { each: s, inputs: ["\${align.bam}"], outputs: ["\${s}.vcf"], run: 'touch "$s.vcf"' }
  qc: { inputs: ["\${align.metrics}"], outputs: [qc.txt], run: touch qc.txt }
`;
const WITH_TEMP = COHORT.replace("    run: touch", '    temp: ["${bam}"]\n    run: touch');

test.each([
  ["references", '["${align.metrics}"]'],
  ["paths", '["${all_s}.metrics"], needs: align'],
  ["a pattern", '["*.metrics"], needs: align'],
])("a gather that lists its inputs as %s does not remake other outputs", async (_, inputs) => {
  const p = await finished(COHORT.replace('["${align.metrics}"]', inputs));
  p.remove("A.bam");
  p.edit("[A, B]", "[A, B, C]");
  expect(await p.finish()).toEqual(["align[C]", "call[C]", "qc"]);
  p.remove("B.metrics");
  expect(await p.finish({ from: ["qc"] })).toEqual(["align[B]", "call[B]", "qc"]);
});

test("a task that lists none of a parent's outputs reads them all", async () => {
  const p = await finished(COHORT.replace('inputs: ["${align.metrics}"]', "needs: align"));
  p.remove("A.bam");
  expect(await p.finish({ from: ["qc"] })).toEqual(["align[A]", "call[A]", "qc"]);
});

test("the output of a grandparent is made again for a task that lists it", async () => {
  const p = await finished(`jobs:
    a: { outputs: [a.out], run: touch a.out }
    b: { needs: a, run: "true" }
    c: { needs: b, inputs: [a.out], run: cat a.out }`);
  p.remove("a.out");
  expect(await p.wouldRun()).toEqual([]);
  expect(await p.finish({ from: ["c"] })).toEqual(["a", "b", "c"]);
});

test("--until makes a deleted result again", async () => {
  const p = await finished(COHORT);
  p.remove("A.bam");
  p.remove("B.bam");
  expect(await p.wouldRun({ until: ["align[A]"] })).toEqual(["align[A]: output A.bam is missing"]);
  expect(await p.finish({ until: ["align"] })).toEqual(["align[A]", "align[B]"]);
});

test("temp files go once their readers are done, and come back when one must run again", async () => {
  const p = await finished(WITH_TEMP, {}, { until: ["align"] });
  expect([p.has("A.bam"), p.has("B.bam")]).toEqual([true, true]);
  await p.finish();
  expect([p.has("A.bam"), p.has("B.bam"), p.has("A.metrics")]).toEqual([false, false, true]);
  expect(await p.wouldRun()).toEqual([]);
  expect(await p.finish({ from: ["call[A]"] })).toEqual(["align[A]", "call[A]", "qc"]);
  expect([p.has("A.bam"), (await status(p.target)).state]).toEqual([false, "done"]);
});

test("a temp file stays for a reader that failed, and wait removes the others", async () => {
  const p = await project(WITH_TEMP.replace(`'touch "$s.vcf"'`, `'[[ $s = A ]]; touch "$s.vcf"'`));
  for (const job of ["align", "call"]) for (const element of [1, 2]) p.run(job, element);
  p.run("qc");
  await wait(p.target);
  expect([p.has("A.bam"), p.has("B.bam")]).toEqual([false, true]);
});

test("temp spares keep paths, added files and what a link points to", async () => {
  const p = await finished(
    `jobs:
      a:
        outputs: [work, link]
        temp: [work/, link/]
        keep: [work/sub/checkpoint]
        run: mkdir -p work/sub; touch work/x work/sub/{y,checkpoint}; ln -s ../real work/in; ln -s real link
      b: { needs: a, run: "true" }`,
    { "real/file": "mine" },
    { until: ["a"] },
  );
  p.write("work/notes", "mine");
  await p.finish();
  const stay = ["work/sub/checkpoint", "work/notes", "real/file"];
  expect(["work/x", "work/sub/y", "work/in", "link", ...stay].filter(p.has)).toEqual(stay);
});

const MAKER = "a: { outputs: { mid: mid }, temp: [mid], run: echo data > mid }";
const readBy = (run) => `jobs: { ${MAKER}, b: { inputs: [mid], outputs: [end], run: ${run} } }`;

test("temp deletes once, and only what its task made", async () => {
  const p = await finished(readBy("cp mid end"));
  expect(p.has("mid")).toBe(false);
  p.write("mid", "data\n");
  await p.finish();
  const adopted = await finished(
    readBy("cp mid end"),
    { mid: "", end: "" },
    { acceptExisting: true },
  );
  expect([p.has("mid"), adopted.has("mid")]).toEqual([true, true]);
});

test.each([
  ["an output links to it", readBy("ln -s mid end"), "mid"],
  ["a link inside an output folder leads to it", readBy("mkdir end && ln -s ../mid end/in"), "mid"],
  [
    "an output lies inside it",
    "jobs: { a: { outputs: [dir, dir/x], temp: [dir], run: touch dir/x dir/y }, b: { needs: a, run: ls } }",
    "dir/y",
  ],
])("a temp file stays while %s", async (_, text, path) => {
  const p = await finished(text);
  expect([p.has(path), await p.wouldRun()]).toEqual([true, []]);
});

test("a temp file waits for a task that lists another output, and names it in its script", async () => {
  const p = await finished(WITH_TEMP.replace("run: touch qc.txt", "run: cat A.bam; exit 1"));
  expect([p.has("A.bam"), p.has("B.bam")]).toEqual([true, false]);
});

test("a temp file waits for a task further down that names its folder", async () => {
  const p = await finished(`jobs:
    a: { outputs: [t/a], temp: [t/a], run: touch t/a }
    b: { inputs: [t/a], run: "true" }
    c: { needs: b, run: ls t; exit 1 }`);
  expect(p.has("t/a")).toBe(true);
});

test("a temp file with an old time, as a download has, is deleted", async () => {
  const p = await finished(
    readBy("cp mid end").replace("echo data > mid", "touch -d 2001-01-01 mid"),
  );
  expect([p.has("end"), p.has("mid")]).toEqual([true, false]);
});

test("a temp file does not wait for a reader of another output", async () => {
  const p = await finished(WITH_TEMP.replace("run: touch qc.txt", "run: exit 1"));
  expect([(await p.states()).qc, p.has("A.bam"), p.has("A.metrics")]).toEqual([
    "failed",
    false,
    true,
  ]);
});

test("a temp file stays until the jobs that are found at run time have read it", async () => {
  const p = await finished(`
    vars: { part: { lines: parts.txt, after: split } }
    jobs:
      make: { outputs: { big: big }, temp: [big], run: touch big }
      split: { run: "printf 'x\\\\ny\\\\n' > parts.txt" }
      use: { each: part, inputs: ["\${make.big}"], run: cat big }`);
  expect([(await status(p.target)).counts, p.has("big")]).toEqual([{ done: 4 }, false]);
  p.edit("ny", "nz");
  await p.finish();
  expect([(await status(p.target)).counts, p.has("big")]).toEqual([{ done: 4 }, false]);
});

test("a job found at run time has a removed temp file made again above its producer", async () => {
  const p = await finished(`
    vars: { part: { lines: parts.txt, after: split } }
    jobs:
      make: { outputs: { big: big }, temp: [big], run: touch big }
      between: { needs: make, run: "true" }
      split: { needs: between, run: echo x > parts.txt }
      use: { each: part, inputs: ["\${make.big}"], run: cat big }`);
  p.edit("echo x", "echo y");
  await p.finish();
  expect([await p.states(), p.has("big")]).toEqual([
    { make: "done", between: "done", split: "done", "use[y]": "done" },
    false,
  ]);
});

const BY_RUN = `
vars: { rows: [{ sample: S1, run: r1 }] }
jobs:
  align: { each: [sample, run], outputs: ["\${sample}.bam"], run: 'echo "$run" > "$sample.bam"' }
  merge: { needs: align, outputs: [merged], run: cat S1.bam > merged }
`;

test("a row that is changed back runs again, since another task has written its output", async () => {
  const p = await finished(BY_RUN);
  p.edit("run: r1", "run: r2");
  await p.finish();
  await clean(p.target);
  p.edit("run: r2", "run: r1");
  expect((await p.wouldRun())[0]).toBe("align[S1,r1]: another task has since written its output");
  await p.finish();
  expect([p.read("merged"), await p.wouldRun()]).toEqual(["r1\n", []]);
});

test("a task that has left the pipeline is taken out of the queue for the new writer", async () => {
  const p = await project(BY_RUN);
  const [old] = p.double.startable;
  p.edit("run: r1", "run: r2");
  expect(await said((listener) => submit(p.target, listener))).toContainEqual(
    expect.stringContaining("takes align[S1,r1] out of the queue"),
  );
  expect(old.state).toBe("ended");
  await p.drain();
  expect(p.read("merged")).toBe("r2\n");
});

test("a renamed job waits for its running old self, which has the same output", async () => {
  const p = await project(`jobs: { old: { outputs: [out], run: '${PAUSE}; touch out' } }`);
  const [element] = p.double.startable;
  await p.double.start(element);
  p.edit("old:", "new:");
  await submit(p.target);
  expect(p.double.startable).toEqual([]);
  await p.double.finish(element, 0);
  expect(p.double.startable.map(({ job }) => job.job)).toEqual(["new"]);
});

test("verify lists missing and changed outputs, and not temp files or touched ones", async () => {
  const folder = "  pages: { outputs: [site], run: 'mkdir site; echo 1 | tee site/a > site/b' }\n";
  const p = await finished(WITH_TEMP + folder);
  const check = () => verify(p.target, {}, schedulers);
  p.touch("A.vcf", 1_000_000);
  expect(await check()).toEqual({ pipeline: "p", checked: 6, unrecorded: 0, tasks: [] });
  p.write("B.vcf", "edited");
  p.remove("A.metrics");
  p.remove("site/a");
  p.write("site/b", "2\n");
  p.write("site/c", "");
  const lines = (await check()).tasks.flatMap(({ id, files }) =>
    files.map(({ path, problem }) => `${id} ${path} ${problem}`),
  );
  expect(lines).toEqual([
    "align[A] A.metrics missing",
    "call[B] B.vcf changed",
    "pages site/a missing",
    "pages site/b changed",
    "pages site/c added",
  ]);
});

test("a task that a failed producer once blocked has its deleted input made again", async () => {
  const p = await finished(`vars: { part: { lines: "\${split.list}" } }
jobs:
  split:
    complete-outputs: true
    outputs: { list: list }
    run: test ! -e broken; echo a > list
  work: { each: part, outputs: { out: "\${part}.mid" }, run: echo "$part" > "$out" }
  sum: { needs: split, inputs: { all: "\${work.out}" }, outputs: [sum], run: 'cat "\${all[@]}" > sum' }`);
  p.remove("a.mid");
  p.remove("sum");
  p.write("broken", "");
  await p.finish({ from: ["split"] });
  p.remove("broken");
  await p.finish();
  expect([p.read("sum"), await p.wouldRun()]).toEqual(["a\n", []]);
});
