// The outputs of tasks that have left the pipeline, or are not done, reach no result.
import { expect, test } from "vitest";
import { clean, submit } from "../model/api.js";
import { finished, PAUSE, project, said } from "./project.js";

const counts = (gather, more = "") => `vars: { s: [A, B] }
jobs:
  check: { each: s, inputs: ["\${s}.in"], run: 'grep -q good "$s.in"' }
  count: { each: s, needs: check, outputs: { out: "counts/\${s}" }, run: echo "$s" > "$out"${more} }
  table: { outputs: [table], ${gather} }`;
const FILES = { "A.in": "good", "B.in": "good" };
const BY_PATTERN = `inputs: { all: "counts/*" }, run: 'cat "\${all[@]}" > table'`;
const BY_GLOB = "run: cat counts/* > table";
const BY_FOLDER = "run: grep -rh . counts | sort > table";

test("a pattern leaves out the output of a removed row, which stays where it is", async () => {
  const p = await finished(counts(BY_PATTERN), FILES);
  p.edit("[A, B]", "[A]");
  await p.finish();
  expect([p.read("table"), p.has("counts/B"), await p.wouldRun()]).toEqual(["A\n", true, []]);
  p.edit("[A]", "[A, B]");
  expect(await p.finish()).toEqual(["table"]);
});

test("a pattern leaves out what a removed row writes after the submit", async () => {
  const p = await project(counts(BY_PATTERN), FILES);
  p.edit("[A, B]", "[A]");
  await submit(p.target);
  await p.drain();
  expect([p.read("table"), p.has("counts/B")]).toEqual(["A\n", true]);
});

test("a pattern leaves out an output whose path has changed", async () => {
  const p = await finished(counts(BY_PATTERN), FILES);
  p.edit('counts/${s}"', 'counts/${s}.txt"');
  await p.finish();
  await clean(p.target);
  await p.finish({ from: ["table"] });
  expect([p.read("table"), await p.wouldRun()]).toEqual(["A\nB\n", []]);
});

test.each([
  ["the job has fresh: false", ", fresh: false", () => {}, "A\nB\n"],
  ["the user has put another file there", "", (p) => p.write("counts/B", "mine\n"), "A\nmine\n"],
])("nothing is left out if %s", async (_, more, change, table) => {
  const p = await finished(counts(`needs: count, ${BY_GLOB}`, more), FILES);
  p.edit("[A, B]", "[A]");
  change(p);
  await p.finish();
  expect(p.read("table")).toBe(table);
});

test.each([
  [BY_GLOB, "counts/*"],
  [BY_FOLDER, "counts"],
])(
  "a script that would find a leftover is refused until it is set aside: %s",
  async (run, word) => {
    const p = await finished(counts(`needs: count, ${run}`), FILES);
    const set = { s: "A" };
    const { problems } = await submit(p.target, { set }).catch((error) => error);
    expect(problems).toMatchObject([
      {
        message: `table would read counts/B through ${word}, and it is left over from count[B], which no longer makes it`,
        hint: `Set such files aside with: flow clean --workdir ${p.workdir} --set s=A --leftovers`,
      },
    ]);
    const location = ".flow/.set-aside/p/count[B]/leftover-1/counts/B";
    expect((await clean(p.target, { leftovers: true, set })).leftovers).toEqual([
      { path: "counts/B", location },
    ]);
    await p.finish({ set });
    expect([p.read("table"), p.read(location)]).toEqual(["A\n", "B\n"]);
    await p.finish({ unset: ["s"] });
    expect(p.read("table")).toBe("A\nB\n");
  },
);

test.each([
  ["makes the folder", 'needs: count, run: "mkdir -p counts; touch table"'],
  ["writes to the folder", 'needs: count, run: "true --outdir counts; touch table"'],
  ["never waited for the task", "run: ls counts . > table"],
])("a script that only %s is not refused", async (_, gather) => {
  const p = await finished(counts(gather), FILES);
  p.edit("[A, B]", "[A]");
  expect(await p.finish({ from: ["table"] })).toEqual(["table"]);
});

test("a task of another row may name the folder", async () => {
  const p = await finished(`vars: { s: [A, B] }
jobs:
  count: { each: s, outputs: ["counts/\${s}"], run: touch "counts/$s" }
  look: { each: s, needs: count, run: ls counts }`);
  p.edit("[A, B]", "[A, C]");
  expect(await p.finish()).toEqual(["count[C]", "look[C]"]);
});

const ALWAYS = "needs: { job: count, when: always }";

test("a pattern leaves out the old output of a task that is blocked", async () => {
  const p = await finished(counts(`${ALWAYS}, ${BY_PATTERN}`), FILES);
  p.write("B.in", "bad");
  await p.finish();
  expect([p.read("table"), (await p.states()).table]).toEqual(["A\n", "done"]);
});

test("a script that would find the old output of a blocked task does not start", async () => {
  const p = await finished(counts(`${ALWAYS}, ${BY_GLOB}`), FILES);
  p.write("B.in", "bad");
  await p.finish();
  expect(await p.task("table")).toMatchObject({
    reason: "input",
    detail: "it would read counts/B, which is left over from count[B]",
  });
  await clean(p.target, { leftovers: true });
  await p.finish();
  expect(p.read("table")).toBe("A\n");
});

test.each([BY_GLOB, BY_FOLDER])(
  "the maker may lie above the job that need not succeed: %s",
  async (run) => {
    const text = counts(`needs: { job: qc, when: always }, ${run}`);
    const p = await finished(`${text}\n  qc: { each: s, needs: count, run: test $s = A }`, FILES);
    expect(p.read("table")).toBe("A\nB\n");
    p.write("B.in", "bad");
    await p.finish();
    expect((await p.task("table")).detail).toContain("left over from count[B]");
  },
);

test("a file that a task only found in its output folder is no leftover", async () => {
  const text = `jobs:
    a: { fresh: false, outputs: [data], run: touch data/made }
    b: { needs: a, inputs: { all: "data/*" }, outputs: [list], run: 'echo "\${all[@]}" > list' }`;
  const p = await finished(text, { "data/raw": "" });
  // An earlier release had no `stay`, and moved nothing by default.
  p.write(
    ".flow/p/steps/1/outputs.jsonl",
    p.read(".flow/p/steps/1/outputs.jsonl").replace(',"stay":true', ""),
  );
  p.edit(
    "fresh: false, outputs: [data], run: touch data/made",
    "outputs: [data/new], run: touch data/new",
  );
  await p.finish();
  expect(p.read("list")).toBe("data/new data/raw\n");
});

test("the output of a removed job is data once the pipeline lists it", async () => {
  const p = await finished(`jobs:
    get: { outputs: [ref.fa, other], run: touch ref.fa other }
    use: { inputs: [ref.fa], run: cat *.fa }`);
  p.edit("get: { outputs: [ref.fa, other], run: touch ref.fa other }", "");
  const { leftovers } = await clean(p.target, { leftovers: true });
  expect([leftovers.map(({ path }) => path), await p.finish()]).toEqual([["other"], ["use"]]);
});

test("a glob does not take the output of a removed row for data", async () => {
  const p = await finished(
    `vars: { fq: { glob: "reads/*.fq" } }
jobs: { trim: { each: fq_stem, outputs: { out: "reads/\${fq_stem}.trimmed.fq" }, run: touch "$out" } }`,
    { "reads/a.fq": "", "reads/b.fq": "" },
  );
  p.remove("reads/b.fq");
  expect([await p.finish(), await p.states()]).toEqual([[], { "trim[a]": "done" }]);
});

test.each([
  ["", ["use[new]"]],
  [", fresh: false", ["use[new]", "use[old]"]],
])("a glob that is read after a job gives what that job left this time%s", async (more, ids) => {
  const p = await finished(
    `vars: { part: { glob: "parts/*", after: split } }
jobs: { split: { run: cp -p flow.site.yaml parts/new${more} }, use: { each: part_name, run: ls } }`,
    { "parts/old": "" },
  );
  expect(Object.keys(await p.states())).toEqual(["split", ...ids]);
});

test.each([
  [`run: "true python3 -c 'glob(\\"counts/*\\")'; touch table"`, true],
  ["run: true sum.py; touch table", true],
  [`run: "#!/bin/cat\\nPath('counts').glob('*')"`, true],
  ["run: true other.py; touch table", false],
  ["run: true keys.py; touch table", false],
])("code that spells out a leftover's folder is refused too: %s", async (run, isRefused) => {
  const code = { "sum.py": 'os.listdir("counts")', "other.py": 'name.split("."); glob("*")' };
  const keys = 'row = {"counts": 1}; print(row["counts"]); os.makedirs("counts")';
  const p = await finished(counts(`needs: count, ${run}`), { ...FILES, ...code, "keys.py": keys });
  p.edit("[A, B]", "[A]");
  const result = await submit(p.target).catch((error) => error);
  expect(/table would read counts\/B/.test(result.message)).toBe(isRefused);
});

test("a file that a removed row only redirected to is a leftover, and a shared one is not", async () => {
  const p = await finished(`vars: { s: [A, B] }
jobs:
  count: { each: s, run: 'mkdir -p out; echo $s > out/$s.txt; echo >> out/zero.txt' }
  table: { needs: count, outputs: [table], run: cat out/*.txt > table }`);
  p.edit("[A, B]", "[A]");
  await expect(submit(p.target)).rejects.toThrow("table would read out/B.txt");
  const { leftovers } = await clean(p.target, { leftovers: true });
  expect(leftovers.map(({ path }) => path)).toEqual(["out/B.txt"]);
  await p.finish();
  expect([p.read("table"), await p.wouldRun()]).toEqual(["A\n\n\n", []]);
  p.edit("  count:", "  tally:");
  p.edit("needs: count", "needs: tally");
  expect(await p.finish()).toEqual(["tally[A]", "table"]);
});

const READS_LATER = `vars: { s: [A, B] }
jobs:
  count: { each: s, outputs: { out: "res/\${s}.tsv" }, run: echo $s > "$out" }
  merge: { needs: count, outputs: [merged], run: cat res/*.tsv > merged }
  top: { inputs: [merged], outputs: [res/top.tsv], run: head -1 merged > res/top.tsv }`;

test("a glob does not find the old output of a later job", async () => {
  const p = await finished(READS_LATER);
  p.edit("[A, B]", "[A, B, C]");
  expect(await said((events) => submit(p.target, { ...events, dryRun: true }))).toEqual([
    '"merge" would read the old res/top.tsv through res/*.tsv, so the submit sets it aside',
  ]);
  expect(p.has("res/top.tsv")).toBe(true);
  await submit(p.target);
  expect(p.read(".flow/.set-aside/p/top/before-2/res/top.tsv")).toBe("A\n");
  await p.drain();
  expect([p.read("merged"), p.read("res/top.tsv")]).toEqual(["A\nB\nC\n", "A\n"]);
  expect([p.has(".flow/.set-aside/p/top"), await p.wouldRun()]).toEqual([false, []]);
});

test("nor if that job might have been spared", async () => {
  const p = await finished(READS_LATER);
  p.remove("merged");
  await p.finish({ until: ["merge", "top"] });
  expect([p.read("merged"), p.read("res/top.tsv"), await p.wouldRun()]).toEqual([
    "A\nB\n",
    "A\n",
    [],
  ]);
});

test.each([
  ["leaves out", { until: ["merge"] }],
  ["accepts", { accept: ["top"] }],
])("a submit that %s that job is refused, and moves nothing", async (_, options) => {
  const p = await finished(READS_LATER);
  p.write("res/top.tsv", "mine");
  await expect(submit(p.target, { from: ["count"], ...options })).rejects.toThrow(
    "merge would read res/top.tsv through res/*.tsv, though top makes that file after it",
  );
  expect(p.read("res/top.tsv")).toBe("mine");
});

test.each([
  ["parts/*", true],
  ["parts/*.in", false],
])("`%s` would match the outputs of tasks found at run time: %s", async (glob, isRefused) => {
  const p = await finished(`vars: { part: { lines: list, after: split } }
jobs:
  split: { outputs: [list], run: "mkdir -p parts; touch parts/a.in; ls ${glob} > list" }
  use: { each: part, outputs: ["\${part}.out"], run: touch "$part.out" }`);
  const result = await submit(p.target, { from: ["split"] }).catch((error) => error);
  expect(/split would read parts\/a.in.out/.test(result.message)).toBe(isRefused);
});

test("such an output is put back if the scheduler refuses the submit", async () => {
  const p = await finished(READS_LATER);
  p.double.quirks.cap = 0;
  await expect(submit(p.target, { from: ["merge"] })).rejects.toThrow("the queue is full");
  expect([p.read("res/top.tsv"), await p.wouldRun()]).toEqual(["A\n", []]);
});

test("such an output stays if the glob's job ignores it", async () => {
  const p = await finished(READS_LATER.replace("needs: count,", "$& ignore: [res/top.tsv],"));
  await submit(p.target, { from: ["merge"] });
  expect(p.has("res/top.tsv")).toBe(true);
});

test("a chain that starts again does not find its later links, and a longer one goes on", async () => {
  const p = await finished(`vars: { n: { from: 1, to: 3 }, rate: a }
jobs:
  train:
    each: n
    serial: n
    outputs: { out: "ck/\${n}.txt" }
    run: last=$(ls ck/*.txt | tail -1 || true); echo $(cat \${last:-/dev/null}) $rate$n > "$out"`);
  p.edit("rate: a", "rate: b");
  await p.finish();
  expect(p.read("ck/3.txt")).toBe("b1 b2 b3\n");
  p.edit("to: 3", "to: 4");
  expect(await p.finish()).toEqual(["train[4]"]);
  expect(p.read("ck/4.txt")).toBe("b1 b2 b3 b4\n");
});

test.each([
  ["res/${s}", "res/*.log", ["res/S1.bam", "res/S1.log"]],
  ["res/${s}/out", "res/*/*.log", ["res/S1"]],
])("what a removed row wrote beside %s.bam is a leftover", async (prefix, glob, moved) => {
  const tool = { "tool.sh": 'touch "$1.bam"; echo $2 > "$1.log"' };
  const text = `vars: { s: [S1, S1_b, S10] }
jobs:
  align: { each: s, outputs: ["${prefix}.bam"], run: 'bash tool.sh ${prefix} $s' }
  table: { needs: align, outputs: [table], run: cat ${glob} | LC_ALL=C sort > table }`;
  const p = await finished(text, { ...tool, "res/S1.notes": "mine" });
  p.edit("S1, ", "");
  await expect(submit(p.target)).rejects.toThrow("left over from align[S1]");
  const { leftovers } = await clean(p.target, { leftovers: true });
  expect(leftovers.map(({ path }) => path).sort()).toEqual(moved);
  await p.finish();
  expect([p.read("table"), p.read("res/S1.notes")]).toEqual(["S10\nS1_b\n", "mine"]);
});

test("what the user saved there meanwhile is no leftover, and a number may end the name", async () => {
  const p = await project(
    `vars: { n: [1, 2] }
jobs:
  fit: { each: n, outputs: ["res/seed\${n}.pt"], run: 'bash tool.sh res/seed$n; ${PAUSE}' }
  table: { needs: fit, inputs: { all: "res/*.csv" }, run: 'echo "\${all[@]}" > table' }`,
    { "tool.sh": 'touch "$1.pt" "$1.fold1.csv"' },
  );
  for (const element of p.double.startable) {
    await p.double.start(element);
    if (element.number === 1) p.write("res/seed1.mine.csv", "");
    await p.double.finish(element, 0);
  }
  p.edit("[1, 2]", "[2]");
  await p.finish();
  expect(p.read("table")).toBe("res/seed1.mine.csv res/seed2.fold1.csv\n");
});
