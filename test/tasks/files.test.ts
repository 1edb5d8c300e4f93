import { describe, expect, test } from "vitest";
import { FingerprintDiff } from "../../src/tasks/fingerprint.js";
import { refusalOf } from "../pipeline/helpers.js";
import { byId, expandText, waitsIn } from "./expanding.js";

const READS = `vars:
  trimming: "yes"
  reads:
    - { sample: S2, lane: L2, fastq: c.fq }
    - { sample: S1, lane: L1, fastq: a.fq }
    - { sample: S2, lane: L1, fastq: b.fq }
`;

const ALIGN = `${READS}jobs:
  trim:
    each: [sample, lane]
    only: { trimming: "yes" }
    inputs: { raw: "\${fastq}" }
    outputs: { fq: "t/\${sample}.\${lane}.fq" }
    temp: ["\${fq}"]
    run: fastp -i "$raw" -o "$fq"
  align:
    each: [sample, lane]
    inputs: { fq: { first: ["\${trim.fq}", "\${fastq}"] } }
    outputs: { bam: "l/\${sample}.\${lane}.bam", bai: "\${bam}.bai" }
    run: bwa "$fq" > "$bam"
  merge:
    each: sample
    inputs: { bams: "\${align.bam}" }
    outputs: { bam: "\${sample}.bam" }
    run: merge "$bam" "\${bams[@]}"
`;

/** Each name as bash would hold it: `name=(a b | c)`. A `?` marks a file of a task that may fail. */
function named(job, task) {
  const show = ({ path, onlyIfDone }) =>
    path + (onlyIfDone ? `?${onlyIfDone.job.taskIndex.id(onlyIfDone.task)}` : "");
  return job.namedFiles
    .filter(({ name }) => new RegExp(`\\$\\{?${name}\\b`).test(job.job.run.text))
    .map(({ name, isArray, choices }) => {
      const text = choices.map(({ files }) => files(task).map(show).join(" ")).join(" | ");
      return isArray ? `${name}=(${text})` : `${name}=${text}`;
    })
    .join("; ");
}

const inputsOf = (job, task) => job.inputs(task);

describe("named files", () => {
  test("a reference implies the need, and gathers in source order", async () => {
    const tasks = await expandText(ALIGN);
    expect(tasks.warnings).toEqual([]);
    expect(waitsIn(tasks)["merge[S2]"]).toEqual(["align[S2,L1]", "align[S2,L2]"]);
    expect(byId(tasks, "merge", named)).toEqual({
      "merge[S2]": "bams=(l/S2.L2.bam l/S2.L1.bam); bam=S2.bam",
      "merge[S1]": "bams=(l/S1.L1.bam); bam=S1.bam",
    });
    expect(tasks.byName.get("merge").inputs(0)).toEqual(["l/S2.L1.bam", "l/S2.L2.bam"]);
    expect(tasks.byName.get("align").outputs(1)).toEqual(["l/S1.L1.bam", "l/S1.L1.bam.bai"]);
    expect(tasks.byName.get("trim").temp(1)).toEqual(["t/S1.L1.fq"]);
  });

  test("first passes over a job that is switched off", async () => {
    const on = (await expandText(ALIGN)).byName.get("align");
    const off = (await expandText(ALIGN, { set: { trimming: "no" } })).byName.get("align");
    expect([named(on, 1), on.inputs(1)]).toEqual([
      "fq=t/S1.L1.fq | a.fq; bam=l/S1.L1.bam",
      ["t/S1.L1.fq"],
    ]);
    expect([named(off, 1), off.inputs(1)]).toEqual(["fq= | a.fq; bam=l/S1.L1.bam", ["a.fq"]]);
  });

  test("a needs entry refines a reference", async () => {
    const tasks = await expandText(`${ALIGN}
  qc:
    needs: { job: merge, when: always }
    inputs: { all: { first: ["\${merge.bam}", none.txt] } }
    run: qc "\${all[@]}"
  one:
    needs: { job: merge, only: { sample: S1 } }
    inputs: { x: "./\${merge.bam}.bai" }
    run: qc "\${x[@]}"
  unnamed:
    inputs: { first: ["\${merge.bam}", none.txt] }
    run: qc
`);
    expect(byId(tasks, "qc", named).qc).toBe("all=(S2.bam?merge[S2] S1.bam?merge[S1] | none.txt)");
    expect(byId(tasks, "qc", inputsOf).qc).toEqual(["S1.bam", "S2.bam", "none.txt"]);
    expect(byId(tasks, "one", named).one).toBe("x=(./S1.bam.bai)");
    expect(byId(tasks, "unnamed", inputsOf).unnamed).toEqual(["S1.bam", "S2.bam"]);
  });

  test("tasks with one gather share its list", async () => {
    const tasks = await expandText(`vars: { i: { from: 1, to: 3000 }, j: { from: 1, to: 3000 } }
defaults: { fresh: true }
jobs:
  a: { each: i, outputs: { o: "a/\${i}" }, run: x }
  b:
    each: j
    inputs: { all: "\${a.o}", raw: "r/\${all_i}", own: "own/\${j}" }
    outputs: ["b/\${j}"]
    run: x "\${all[@]}" "\${raw[@]}"
  c: { each: j, inputs: ["\${a.o}"], run: x }
`);
    const [b, c] = [tasks.byName.get("b"), tasks.byName.get("c")];
    for (const n of [0, 1]) {
      const { files } = b.namedFiles[n].choices[0];
      expect(files(7)).toBe(files(8));
      expect(b.inputParts(7)[n]).toBe(b.inputParts(8)[n]);
    }
    expect(c.inputs(7)).toBe(c.inputs(8));
    expect(c.inputs(7)).toHaveLength(3000);
  });

  test("only the pipeline's own text makes a pattern", async () => {
    const tasks = await expandText(`vars: { d: "a[1]*" }
jobs:
  j:
    inputs: { r: "\${d}/(x)*.R", plain: "\${d}.txt", url: "https://h/x?y=1", old: "data[1].txt" }
    run: x "\${r[@]}" "$plain"
`);
    const job = tasks.byName.get("j");
    expect(job.inputPatterns(0)).toEqual(["a\\[1\\]\\*/\\(x\\)*.R", "data[1].txt"]);
    expect(job.inputs(0)).toEqual(["a[1]*.txt", "a[1]*/(x)*.R", "data[1].txt", "https://h/x?y=1"]);
    expect(named(job, 0)).toBe("r=(a\\[1\\]\\*/\\(x\\)*.R); plain=a[1]*.txt");
  });

  test.each([
    ['inputs: ["${algin.bam}"]', 'no job named "algin"; did you mean "align"?'],
    ['inputs: ["${align.bma}"]', 'job "align" has no output named "bma"; did you mean "bam"?'],
    ['inputs: ["${x.o}"], outputs: { o: a }', 'job "x" cannot take its own output as an input'],
    ['inputs: ["${align.bam}${align.bai}"]', "a path can name only one output of another job"],
    ['inputs: ["${all_lane}/${align.bam}"]', "${all_lane} cannot go with another job's output"],
    ['outputs: ["${align.bam}.x"]', "names another job's output, which only inputs can do"],
    ["inputs: { sample: a }", '"sample" is already a variable of the pipeline'],
    ["inputs: { a: x }, outputs: { a: y }", '"a" names both an input and an output'],
    ["inputs: { Bam: x }", '"Bam" cannot be a name here'],
    ["inputs: { a: { frist: [x] } }", 'unknown key "frist" in a; did you mean "first"?'],
    ["inputs: { a: { first: [] } }", "first is empty"],
    ['inputs: { a: "${align.bam}" }, keep: "${a}"', 'the input "a" can be used only in run'],
    ['keep: ["out/*.ckpt"]', "keep takes no patterns"],
    ["fresh: yes", 'fresh must be true or false, not "yes"'],
  ])("%s is refused", async (keys, message) => {
    const problems = await refusalOf(expandText(`${ALIGN}  x: { run: x, ${keys} }\n`));
    expect(problems).toEqual([expect.stringContaining(message)]);
    expect(problems[0]).toMatch(/^p.yaml:25:/);
  });

  test("names that double a path at each level are refused quickly", async () => {
    const names = Array.from({ length: 60 }, (_, n) => `n${n + 1}: "\${n${n}}\${n${n}}"`);
    const text = `jobs: { j: { run: x, outputs: { n0: a, ${names.join(", ")} } } }`;
    expect((await refusalOf(expandText(text)))[0]).toContain("over 100,000 characters long");
  });
});

describe("what outdates a task", () => {
  async function change(before, after, name = "j") {
    const [a, b] = await Promise.all([before, after].map((text) => expandText(text)));
    const find = (tasks) => {
      const { fingerprint, taskIndex } = tasks.byName.get(name);
      const ids = taskIndex.tasksFrom(0, 99).map((task) => taskIndex.id(task));
      return [fingerprint.recipe, fingerprint.values(Math.max(0, ids.indexOf(`${name}[S2]`)))];
    };
    const [[then, valuesThen], [now, valuesNow]] = [find(a), find(b)];
    return new FingerprintDiff(then, now, false).change(valuesThen, valuesNow);
  }
  const job = (keys) => `${READS}jobs: { j: { each: sample, ${keys} } }`;
  const swapped = (text) => text.replace(/(.*c\.fq.*\n)(.*\n)(.*\n)/, "$3$2$1");

  test("not names that the script does not use, fresh, keep or temp", async () => {
    const list = job('inputs: ["${all_fastq}", r], outputs: ["${sample}.o"], run: x');
    const mapping = job(`inputs: { r2: r, fq: "\${all_fastq}" }, outputs: { o: "\${sample}.o" },
      fresh: true, keep: ["\${trimming}/\${all_fastq}"], temp: "\${o}", run: x`);
    expect(await change(list, swapped(mapping))).toBeUndefined();
  });

  test("two names that swap their files", async () => {
    const [ab, ba] = ["a: x, b: y", "a: y, b: x"].map((s) => job(`inputs: { ${s} }, run: x $a $b`));
    expect(await change(ab, ba)).toBe("named files changed");
  });

  test("two names that swap their files, and that only a called script can read", async () => {
    const text = job("inputs: { a: x, b: y }, run: python3 x.py");
    expect(await change(text, text.replace("a: x, b: y", "a: y, b: x"))).toBe(
      "$FLOW_VALUES changed",
    );
    expect(await change(job("inputs: [x, y], run: python3 x.py"), text)).toBeUndefined();
  });

  test("a value that a gather has for its files", async () => {
    const text = ALIGN.replace('"${bams[@]}"', '"${bams_fastq[@]}"');
    expect(await change(text, text.replace("b.fq", "z.fq"), "merge")).toBe("$bams_fastq changed");
    expect(await change(text, text.replace("a.fq", "z.fq"), "merge")).toBeUndefined();
  });

  test("the order of an array", async () => {
    expect(await change(ALIGN, swapped(ALIGN), "merge")).toBe("$bams changed");
    expect(await change(ALIGN, ALIGN.replace("S1", "S3"), "merge")).toBeUndefined();
    const mixed = ALIGN.replace('bams: "${align.bam}"', 'bams: ["${sample}.old", "${align.bam}"]');
    expect(await change(mixed, swapped(mixed), "merge")).toBe("$bams changed");
  });

  test("the task's own rows, if it names $FLOW_ROWS", async () => {
    const text = job("run: cat $FLOW_ROWS");
    expect(await change(text, text.replace("b.fq", "z.fq"))).toBe("$FLOW_ROWS changed");
    expect(await change(text, text.replace("a.fq", "z.fq"))).toBeUndefined();
  });
});

describe("$FLOW_ROWS", () => {
  const rows = (job, task) => job.rows(task);

  test("has every column of the task's tables, and a gather has those of its needs", async () => {
    const tasks = await expandText(`${READS}  k: ["a\\tb"]
jobs:
  j: { each: [sample, k], except: { lane: L2 }, run: cat $FLOW_ROWS }
  s: { each: sample, run: x }
  g: { needs: s, run: cat $FLOW_ROWS }
`);
    expect(byId(tasks, "j", rows)["j[S2,a%09b]"]).toBe(
      "sample\tlane\tfastq\tk\nS2\tL1\tb.fq\ta\\tb\n",
    );
    expect(byId(tasks, "g", rows).g).toBe(
      "sample\tlane\tfastq\nS2\tL2\tc.fq\nS1\tL1\ta.fq\nS2\tL1\tb.fq\n",
    );
    expect(tasks.byName.get("s").rows).toBeUndefined();
  });

  test("does not change when a later source extends the table", async () => {
    const text = `vars: { s: [a], part: { glob: "\${s}/*", after: split } }
jobs:
  split: { each: s, run: cat $FLOW_ROWS }
  use: { each: part, run: cat $FLOW_ROWS }
`;
    const tasks = await expandText(text, { files: { "a/1": "", "a/2": "" }, ended: ["split"] });
    expect(byId(tasks, "split", rows)).toEqual(byId(await expandText(text), "split", rows));
    expect(byId(tasks, "use", rows)["use[a/2]"]).toBe(
      "s\tpart\tpart_name\tpart_stem\na\ta/2\t2\t2\n",
    );
    expect(tasks.runTimeGlobs).toMatchObject([
      { name: "part", job: "split", matches: ["a/1", "a/2"] },
    ]);
  });
});

test("the output index finds a path's task however the path is spelt", async () => {
  const { outputIndex } = await expandText(`vars: { s: [a, b] }
jobs:
  j: { each: s, outputs: ["./out/\${s}/", "out.\${s}"], run: x }
  k: { outputs: [/elsewhere/k], run: x }
`);
  const show = (owner) => owner && `${owner.job.taskIndex.id(owner.task)} ${owner.path}`;
  const paths = ["out//b", "x/../out/a/deep/file", "/elsewhere/k/1", "out", "out/ab"];
  expect(paths.map((path) => show(outputIndex.ownerOf(path)))).toEqual([
    "j[b] out/b",
    "j[a] out/a",
    "k /elsewhere/k",
    undefined,
    undefined,
  ]);
  expect(outputIndex.ownersUnder("out/").map(show)).toEqual(["j[a] out/a", "j[b] out/b"]);
  expect(outputIndex.ownersUnder(".")).toHaveLength(4);
  expect(outputIndex.ownersUnder("/")).toHaveLength(5);
});

test("a serial job's own output is that of the task before it in the chain", async () => {
  const tasks = await expandText(`vars: { chain: [a, b], round: [1, 2, 3] }
jobs:
  step:
    each: [chain, round]
    serial: round
    except: { chain: b, round: 2 }
    inputs: { before: { first: ["\${step.after}", start] } }
    outputs: { after: "\${chain}\${round}" }
    run: cp "$before" "$after"`);
  expect(byId(tasks, "step", (job, task) => job.inputs(task))).toEqual({
    "step[a,1]": ["start"],
    "step[a,2]": ["a1"],
    "step[a,3]": ["a2"],
    "step[b,1]": ["start"],
    "step[b,3]": ["b1"],
  });
  expect(tasks.byName.get("step").namedFiles[0]).toMatchObject({ isArray: false });
});

test("a script in another language gets the variables that it has as words", async () => {
  const tasks = await expandText(`${READS}  genome: hg38
jobs:
  py: { each: sample, run: "#!/usr/bin/env python3\\nos.environ['genome'], lane, all_lane" }
  jq: { run: jq .vars.genome "$FLOW_VALUES" }
  sh: { run: tool genome }`);
  expect(tasks.jobs.map(({ exported, lists }) => [...exported, ...lists])).toEqual([
    ["sample", "genome", "all_lane"],
    ["genome"],
    [],
  ]);
});
