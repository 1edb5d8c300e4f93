// Text that is valid but unlikely to be meant gets a warning, and ordinary text gets none.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { Diagnostics } from "../../src/pipeline/diagnostics.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { warnOfSlips } from "../../src/pipeline/slips/slips.js";
import { readDocument } from "../../src/pipeline/yaml/document.js";
import { outcome } from "../tasks/sheets/outcome.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Each warning as `line:column message | hint`. An error fails the test. */
async function warningsOf(text) {
  const { problems } = await loadPipeline("p.yaml", text);
  expect(problems.filter(({ severity }) => severity === "error")).toEqual([]);
  return problems.map(
    ({ place, message, hint }) => `${place.line}:${place.column} ${message} | ${hint}`,
  );
}

/** The text starts on line 2, in column 3. */
const indented = (text, spaces) => text.replace(/^/gm, " ".repeat(spaces));
const withVars = (text) => `vars:\n${indented(text, 2)}\njobs: { a: { each: s, run: x } }\n`;
/** The keys start on line 3, in column 5. */
const withKeys = (text) =>
  `jobs:\n  a:\n${indented(text, 4)}\n${/^run:/m.test(text) ? "" : "    run: x\n"}vars: { s: [1], t: { sheet: t.csv } }\n`;
/** The script starts on line 4, in column 7. */
const withScript = (text, style = "|") => withKeys(`run: ${style}\n${indented(text, 2)}`);

async function expectOne(text, start) {
  const warnings = await warningsOf(text);
  expect(warnings.map((warning) => warning.slice(0, start.length))).toEqual([start]);
}

describe("a value that YAML splits at a comma", () => {
  test.each([
    [
      "slurm: [--mail-type=BEGIN,END, --exclusive]",
      '3:13 YAML splits "--mail-type=BEGIN,END" at the comma, so "END" is an entry of its own | put the value in quotes: "--mail-type=BEGIN,END"',
    ],
    ["slurm: [--exclude, n1, n2]", '3:24 YAML splits "n1,n2"'],
    ["sge: [-pe, smp, 4, -l, a=1,b=2]", '3:28 YAML splits "a=1,b=2"'],
    ["env: { MODE: a,x, B: c }", '3:18 YAML splits "a,x"'],
  ])("%s", (keys, warning) => expectOne(withKeys(keys), warning));

  test.each([
    ["s: [--k=21,33, --fast]", '2:7 YAML splits "--k=21,33"'],
    ["s: [1,000, 20]", '2:7 YAML splits "1,000"'],
    ["s: [{ t: a, cols: x,y }]", '2:21 YAML splits "x,y"'],
  ])("%s", (vars, warning) => expectOne(withVars(vars), warning));

  test("decimal commas", async () => {
    expect(await warningsOf(withVars("s: [0,5, 1,5]"))).toEqual([
      expect.stringContaining('2:7 YAML splits "0,5"'),
      expect.stringContaining('2:12 YAML splits "1,5"'),
    ]);
  });
});

describe("lines of a script that YAML joins", () => {
  test("the warning is on the line that is joined", async () => {
    expect(await warningsOf(withScript("mkdir -p res\ntouch res/ok", ">"))).toEqual([
      '5:7 YAML joins this line to the one above: "mkdir -p res touch res/ok" | write the script below "run: |", which keeps its lines apart',
    ]);
  });

  test.each([
    "module load bwa\nbwa mem ref.fa r.fq",
    "module load python\npython fit.py",
    "set -e\n./step.sh",
    "srun ./solve\necho finished",
    "samtools sort a.bam\nsamtools index a.bam",
    "cd work\nn=4",
    "tool --in a \\\n--out b",
    "# align\ntool",
    "for i in 1 2\ndo x; done",
    "cat <<END\ntext\nEND",
  ])("%j", (script) => expectOne(withScript(script, ">-"), "5:7 YAML joins this line"));

  test.each(['"', "'"])("inside %s", (quote) =>
    expectOne(withKeys(`setup: ${quote}cd work\n  make all${quote}`), "4:7 YAML joins this line"),
  );

  test.each([
    "gatk\nHaplotypeCaller -R ref.fa\n-I a.bam",
    "bwa mem\n-t 4\nref.fa a.fq\n| samtools sort\n> a.bam",
    "cd work &&\nmake all;\necho ok",
    "apptainer exec tools.sif\npython fit.py",
    "N=4\nMODE=fast\n./solve",
    "apt-get install\nmake\ntar",
    "echo 'one\necho two'",
    "mkdir res\n\ntouch res/ok",
    "if x; then\n  y\nfi",
  ])("%j is meant that way", async (script) => {
    expect(await warningsOf(withScript(script, ">"))).toEqual([]);
  });
});

describe("several values that are read as one", () => {
  test.each([
    [
      "s:\n  - A1\n   - A2\n  - A3",
      '4:6 YAML reads "A1 - A2" as one value, not as items of a list | start each item with "- ", all in the same column',
    ],
    ["s:\n  – A1\n  – A2", '3:5 YAML reads "– A1 – A2" as one value'],
    ["s:\n  • A1\n  • A2", '3:5 YAML reads "• A1 • A2" as one value'],
    ["s:\n  -A1\n  -A2", '3:5 YAML reads "-A1 -A2" as one value'],
    ["s:\n  liver\n  lung", '3:5 YAML reads "liver lung" as one value'],
    [
      "s: [S1 S2]",
      '2:7 "S1 S2" is one value, not a list | write [S1, S2]; if one value is meant, put it in quotes',
    ],
    ["s: [S1, S2 S3]", '2:11 "S2 S3" is one value'],
    ["s: [a;b]", '2:7 "a;b" is one value'],
    ["s: liver lung", '2:6 "liver lung" is one value'],
    ["s: a,b", '2:6 "a,b" is one value'],
    ["other: a.txt, b.txt", '2:10 "a.txt, b.txt" is one value'],
    ["other: S1, S2", '2:10 "S1, S2" is one value'],
  ])("%j", (vars, warning) => expectOne(withVars(vars), warning));

  test.each([
    [
      "outputs: a.txt, b.txt",
      '3:14 "a.txt, b.txt" is one value, not a list | write [a.txt, b.txt]',
    ],
    [
      "inputs: ${s}.fq ${s}.bam",
      '3:13 "${s}.fq ${s}.bam" is one value, not a list | write ["${s}.fq", "${s}.bam"]',
    ],
    ["inputs: [a.txt b.txt]", '3:14 "a.txt b.txt" is one value'],
    ["outputs:\n  - a\n    - b", '5:9 YAML reads "a - b" as one value'],
  ])("%j", (keys, warning) => expectOne(withKeys(keys), warning));
});

describe("pasted punctuation", () => {
  test.each([
    [
      "sort\ntool –-fast x",
      "5:12 U+2013 is a dash that is not a hyphen, which bash takes for part of a word | type - or --; if it is meant, put it in straight quotes",
    ],
    ['echo "“"\ncat “$s”', "5:11 U+201C is a curly quote"],
    ["awk ‘NR>1’ x", "4:11 U+2018 is a curly quote"],
    ["cut\u00a0-f1", "4:10 U+00A0 is a no-break or wide space"],
    ["ls\u200b", "4:9 U+200B is an invisible character"],
    ['x="$(tool −v)"', "4:17 U+2212 is a dash"],
    ["tool --min–len 3", "4:17 U+2013 is a dash"],
    ["cat a ｜ wc", "4:13 U+FF5C is a full-width mark"],
    ["cat ﬁle", "4:11 U+FB01 is a ligature"],
  ])("in the script %j", (script, warning) => expectOne(withScript(script), warning));

  test.each([
    [withKeys("slurm: [–-exclusive]"), "3:13 U+2013 is a dash"],
    [withKeys('env: { OPTS: "-a —b" }'), "3:22 U+2014 is a dash"],
    [withVars("s: [−1]"), "2:7 U+2212 is a dash"],
    [withVars("s: [a，b]"), "2:8 U+FF0C is a full-width mark"],
    [withVars("other: --name “x”"), "2:17 U+201C is a curly quote"],
    [
      withVars("s: A1\u00a0"),
      "2:8 U+00A0 is a no-break or wide space, and is part of the value | type an ordinary space; if it is meant, write \\u00a0 in double quotes",
    ],
  ])("in the value of %j", expectOne);
});

describe("a ~ that nothing expands", () => {
  test.each([
    [
      withVars("out: ~/res"),
      '2:8 "~" is not expanded in "~/res", so it names a folder called ~ | write the full path, or use $HOME in the script',
    ],
    [withVars("s: [a, ~ann/b]"), '2:10 "~" is not expanded'],
    [withVars("opts: --ref ~/g.fa"), '2:15 "~" is not expanded'],
    [withKeys("env: { LIB: /lib:~/lib }"), '3:22 "~" is not expanded'],
    [withKeys("slurm: [--container=~/c]"), '3:25 "~" is not expanded'],
  ])("in %j", expectOne);

  test("in a column that a job uses", async () => {
    const run = (script) => outcome({ s: "id,fq\nA,~/a.fq\n" }, "sheet: s", "each: id", script);
    expect(await run("cat $fq")).toEqual([
      "a[A]",
      'warning p.yaml:4:23 "~" is not expanded in "~/a.fq", in the column fq of s',
      "write the full path in the sheet",
    ]);
    expect(await run("true")).toEqual(["a[A]"]);
  });
});

describe("what another tool would have read", () => {
  test.each([
    [
      "echo ${s}\ncat in/{s}.fq",
      "5:14 {s} is not replaced, and stays as it is | write ${s}; put it in single quotes if the braces are meant",
    ],
    ['cat "{{ s }}.fq"', "4:12 {{ s }} is not replaced"],
    ["cat {fastq_1}", "4:11 {fastq_1} is not replaced"],
    ["tool -t {threads}", "4:15 {threads} is not replaced, and stays as it is | write $FLOW_CPUS"],
    ["cat {wildcards.s}", "4:11 {wildcards.s} is not replaced, and stays as it is | write ${s}"],
    [
      "#!/bin/bash\n#SBATCH --mem=4G\n#SBATCH -c 2\nx",
      "5:7 #SBATCH lines are only comments here, and do not reach the scheduler | write resources: { cpus: 4, memory: 8G, time: 2h }, and list other options under slurm:",
    ],
    ["#$ -cwd\nx", "4:7 #$ lines are only comments"],
    ["#BSUB -n 2\nx", "4:7 #BSUB lines are only comments"],
    [
      "#!/usr/bin/env python3\nprint(1)",
      `4:7 run is always run by bash, so this line does not start "python3" | put the code in a file and call that, or between the lines python3 - <<'END' and END`,
    ],
    ["#!/bin/tcsh -f\nx", '4:7 run is always run by bash, so this line does not start "tcsh"'],
  ])("%j", (script, warning) => expectOne(withScript(script), warning));

  test("{name} in a path", () =>
    expectOne(
      withKeys("outputs: out/{s}.bam"),
      "3:18 {s} is not replaced, and stays as it is | write ${s}",
    ));

  test.each([
    ["scheduler: slurm\njobs: { a: { run: x } }", "slurm"],
    ["jobs: { a: { run: x, executor: cloud } }", "NAME"],
  ])("%j points to the flag and the site file", async (text, name) => {
    const { problems } = await loadPipeline("p.yaml", text);
    expect(problems.map(({ hint }) => hint)).toEqual([
      `a pipeline runs on any scheduler: pass --scheduler ${name}, or put "scheduler: ${name}" in the site file`,
    ]);
  });
});

test.each([
  "#!/usr/bin/env -S bash -l\necho ${s} {a,b} {1..3} ${x:-y}; { a; }; find . -exec rm {} +",
  "awk '{s}' x | jq \"{s}\"; git log @{u}; exec {log}>x; ls | xargs -I{s} cp {s} y",
  "python - <<'END'\nprint(f\"{s} “–x”\")\n#SBATCH -c 2\nEND\ncat <<-A <<B\n\t{s}\n\tA\n{s}\nB",
  'python -c "print(f\'{s}\')"; echo "it’s “–1” $(echo "“") ‘" # don\'t –x {s}',
  "echo it’s 10–20 – done; echo 完成，谢谢; cutadapt -o {name}.fq",
  "sbatch <<END\n#!/usr/bin/perl\n#SBATCH -c 2\nEND",
])("ordinary bash gets no warning: %j", async (script) => {
  expect(await warningsOf(withScript(script))).toEqual([]);
});

test("a shift is not taken for a here-document", () =>
  expectOne(withScript("n=$((1 << 2))\ncat {s}"), "5:11 {s} is not replaced"));

test.each([
  withVars(
    's: ["S1 S2"]\nb: [New York, Paris]\nc: [-O2 -g]\nd: [1,2,3]\ne: [1,2, 3]\nf: [10,100, 5]',
  ),
  withVars("s: x\nchroms: chr1 chr2\ntitle: Cats, dogs – and Ann’s mice\nbams: a.bam,b.bam"),
  withVars('s: x\nmodel: ~ a + b\nto: host:~/x\nq: "“a”"\nn: "a\\u00a0b"\nflags:\n  -O2\n  -Wall'),
  withKeys('slurm: ["--mail-type=END,FAIL", -p,long]\nsge: [-pe, smp, 4, -l, "a=1,b=2"]'),
  withKeys(
    "inputs: my data/a.txt\noutputs: x.{bam,bai}\npass: [all tests passed]\nenv: { A: b, C: }",
  ),
])("an ordinary value gets no warning: %j", async (text) => {
  expect(await warningsOf(text)).toEqual([]);
});

test("the examples and the manual's pipelines have no slips", () => {
  const filesIn = (folder, ending) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(ending) && !name.includes(".flow"))
      .map((name) => readFileSync(join(ROOT, folder, name), "utf8"));
  const pages = [readFileSync(join(ROOT, "README.md"), "utf8"), ...filesIn("docs", ".md")];
  const blocks = pages.flatMap((page) => [...page.matchAll(/^```yaml\n(.*?)^```/gms)]);
  const texts = [...filesIn("workflows", ".yaml"), ...blocks.map(([, block]) => block)];
  expect(texts.length).toBeGreaterThan(15);
  for (const text of texts) {
    // The manual also shows single jobs and single keys.
    for (const parents of ["", "jobs:\n", "jobs:\n a:\n"]) {
      const diagnostics = new Diagnostics("p.yaml", parents + indented(text, 2));
      const root = readDocument(diagnostics);
      if (root?.kind === "mapping") warnOfSlips(diagnostics, root);
      expect(diagnostics.problems().filter(({ severity }) => severity === "warning")).toEqual([]);
    }
  }
});
