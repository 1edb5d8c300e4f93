// Text that is valid but surely not meant is refused, and the nearest correct text passes in silence.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { Diagnostics } from "../../src/pipeline/diagnostics.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { refuseSlips } from "../../src/pipeline/slips/slips.js";
import { readDocument } from "../../src/pipeline/yaml/document.js";
import { expandText } from "../tasks/expanding.js";
import { outcome } from "../tasks/sheets/outcome.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Each problem as `line:column message | hint`. Every one must be an error. */
async function errorsOf(text, files = { "t.csv": "fastq_1,name\na,b\n" }) {
  const problems = await expandText(text, { files }).then(
    ({ warnings }) => warnings,
    (error) => error.problems ?? Promise.reject(error),
  );
  expect(problems.filter(({ severity }) => severity !== "error")).toEqual([]);
  return problems.map(
    ({ place, message, hint }) => `${place.line}:${place.column} ${message} | ${hint}`,
  );
}

/** The text starts on line 2, in column 3. */
const indented = (text, spaces) => text.replace(/^/gm, " ".repeat(spaces));
const withVars = (text) =>
  `vars:\n${indented(text, 2)}\njobs: { a: { ${/^s:(?! \[\{)/.test(text) ? "each: s, " : ""}run: x } }\n`;
/** The keys start on line 3, in column 5. */
const withKeys = (text) =>
  `jobs:\n  a:\n${indented(text, 4)}\n${/^run:/m.test(text) ? "" : "    run: x\n"}vars: { s: [1], t: { sheet: t.csv } }\n`;
/** The script starts on line 4, in column 7. */
const withScript = (text, style = "|") => withKeys(`run: ${style}\n${indented(text, 2)}`);

async function expectOne(text, start) {
  const errors = await errorsOf(text);
  expect(errors.map((error) => error.slice(0, start.length))).toEqual([start]);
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
  ])("%s", (keys, error) => expectOne(withKeys(keys), error));

  test.each([
    ["s: [--k=21,33, --fast]", '2:7 YAML splits "--k=21,33"'],
    ["s: [1,000, 20]", '2:7 YAML splits "1,000"'],
    ["s: [{ t: a, cols: x,y }]", '2:21 YAML splits "x,y"'],
  ])("%s", (vars, error) => expectOne(withVars(vars), error));

  test("decimal commas", async () => {
    expect(await errorsOf(withVars("s: [0,5, 1,5]"))).toEqual([
      expect.stringContaining('2:7 YAML splits "0,5"'),
      expect.stringContaining('2:12 YAML splits "1,5"'),
    ]);
  });
});

describe("lines of a script that YAML joins", () => {
  test("the error is on the line that is joined", async () => {
    expect(await errorsOf(withScript("mkdir -p res\ntouch res/ok", ">"))).toEqual([
      '5:7 YAML joins this line to the one above: "mkdir -p res touch res/ok" | write the script below "run: |", which keeps its lines apart; there, a \\ at the end of a line continues a command',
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
    'echo sorting\nsort in.txt > "$out"',
    "conda activate rna\nsalmon quant",
    "tool a > b.txt\ngzip b.txt",
    "python fit.py\nRscript plot.R",
    "./a.sh\n./b.sh",
    "tool --in a # why\n--out b",
  ])("%j", (script) => expectOne(withScript(script, ">-"), "5:7 YAML joins this line"));

  test("below a bare run:, any line that could be a command is one", async () => {
    await expectOne(
      withScript("bwa index ref.fa\nsamtools faidx ref.fa", ""),
      "5:7 YAML joins this line",
    );
    expect(await errorsOf(withScript("bwa mem\n-t 4\nref.fa", ""))).toEqual([]);
    expect(await errorsOf(withKeys("run: aws --profile lab\n  s3 cp a b"))).toEqual([]);
  });

  test("the lines of another language are never joined", () =>
    expectOne(withScript("#!/usr/bin/env python3\nprint(1)", ">"), "5:7 YAML joins this line"));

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
    "aws --profile lab\ns3 cp a b",
    "aws s3\ncp a b",
    "samtools\nsort -o a.bam b.bam",
    "conda env\nexport > env.yaml",
    "srun -n 1\necho hello",
    "nsys profile -o trace\npython fit.py",
    "echo The results are\nin out.txt",
    "cat a.txt\n./b.txt c.txt\n> d.txt",
    "module load\nbwa/0.7\nsamtools",
    "files=(\ncat.txt\nsort\n)",
  ])("%j is meant that way", async (script) => {
    expect(await errorsOf(withScript(script, ">"))).toEqual([]);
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
    ["s: [a1;a2]", '2:7 "a1;a2" is one value'],
    ["s: S1 S2", '2:6 "S1 S2" is one value'],
    ["s: 1..3", "2:6 1..3 is one value here, not a range | write { from: 1, to: 3 }"],
    ["s: a,b", '2:6 "a,b" is one value'],
    ["other: a.txt, b.txt", '2:10 "a.txt, b.txt" is one value'],
    ["other: S1, S2", '2:10 "S1, S2" is one value'],
  ])("%j", (vars, error) => expectOne(withVars(vars), error));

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
  ])("%j", (keys, error) => expectOne(withKeys(keys), error));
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
  ])("in the script %j", (script, error) => expectOne(withScript(script), error));

  test.each([
    [withKeys("slurm: [–-exclusive]"), "3:13 U+2013 is a dash"],
    [withKeys('env: { OPTS: "-a —b" }'), "3:22 U+2014 is a dash"],
    [withVars("s: [−1]"), "2:7 U+2212 is a dash"],
    [withVars("s: [a，b]"), "2:8 U+FF0C is a full-width mark"],
    [withVars("other: --name “x”"), "2:17 U+201C is a curly quote"],
    [
      withVars("s: A1\u00a0"),
      "2:8 U+00A0 is a no-break or wide space, and is part of the value | type an ordinary space; if it is meant, put the value in straight quotes",
    ],
  ])("in the value of %j", expectOne);
});

describe("a ~ that nothing expands", () => {
  const withValue = (value, keys) => `vars: { d: ${value} }\njobs:\n  a:\n${indented(keys, 4)}\n`;

  test.each([
    [
      withValue("~/res", 'run: ls "$d"'),
      '4:14 d is "~/res", whose "~" is not expanded, and names a folder called ~ | write the full path as the value of d',
    ],
    [withValue("~/res", "outputs: ${d}/x\nrun: x"), '4:14 d is "~/res"'],
    [withValue("~/res", "env: { A: '${d}' }\nrun: x"), '4:15 d is "~/res"'],
    [withValue("[a, ~ann/b]", 'run: tool --in="${all_d[@]}"'), '4:21 d is "~ann/b"'],
    [withValue("~/res", 'run: ln "${d##*/}" "$d"'), '4:25 d is "~/res"'],
    [withValue("--ref ~/g.fa", "run: tool $d"), '4:15 d is "--ref ~/g.fa"'],
    [withKeys("env: { LIB: /lib:~/lib }"), '3:22 "~" is not expanded'],
    [withKeys("slurm: [--container=~/c]"), '3:25 "~" is not expanded'],
  ])("in %j", expectOne);

  test.each([
    withValue("~/in", 'run: scp x "archive:$d"'),
    withValue("~/in", 'run: ssh archive ls "$d"'),
    withValue("~/in", 'run: ls "${d/#\\~/$HOME}"'),
    withValue("~/in", 'run: echo "$d"'),
    withValue("[/a, ~/b]", 'each: d\nexcept: { d: ~/b }\nrun: ls "$d"'),
    withKeys("env: { REMOTE: '~/in' }"),
  ])("%j is meant that way", async (text) => {
    expect(await errorsOf(text)).toEqual([]);
  });

  test("in a column that a job uses", async () => {
    const run = (script) => outcome({ s: "id,fq\nA,~/a.fq\n" }, "sheet: s", "each: id", script);
    expect((await run("cat $fq"))[0]).toMatch(/^error p.yaml:4:28 fq is "~\/a.fq"/);
    expect(await run("true")).toEqual(["a[A]"]);
  });
});

describe("a key of a table that is nearly another", () => {
  const table = (...keys) =>
    withVars(`t:\n${keys.map((key, i) => `  - { id: r${i}, ${key} }`).join("\n")}`);

  test.each([
    [
      table("options: a", "optoins: b"),
      '4:17 this row has "optoins" and no "options", which would be empty | write options; if both columns are meant, add options: "" to this row',
    ],
    [table("strnd: a", "strand: b", "strand: c"), '3:17 this row has "strnd"'],
    [table("option: a", "options: b"), '4:17 this row has "options"'],
  ])("%j", expectOne);

  test.each([
    table("options: a", 'optoins: b, options: ""'),
    table("fastq1: a", "fastq2: b", "fastq: c"),
    table("read_a: a", "read_b: b"),
    table("bam: a", "sam: b"),
    table("label: a", "xlabel: b"),
  ])("%j is meant that way", async (text) => {
    expect(await errorsOf(text)).toEqual([]);
  });
});

describe("a dollar sign outside a script", () => {
  test.each([
    [
      withKeys("outputs: $s.txt"),
      "3:14 $s is not replaced here, and stays as it is | write ${s} for the variable; write $$s if that is meant",
    ],
    [withKeys("env: { A: chr$s }"), "3:18 $s is not replaced"],
    [withKeys("env: { A: $fastq_1 }"), "3:15 $fastq_1 is not replaced"],
    [withKeys("env: { A: --in $fastq_1 }"), "3:20 $fastq_1 is not replaced"],
    [withVars("x: $HOME/a"), "2:6 $HOME is not replaced"],
    [withKeys("env: { PATH: /x:$PATH }"), "3:21 $PATH is not replaced"],
  ])("%j", expectOne);

  test.each([
    withVars("a: '{ print $NF, $1 }'\nb: table$x\nc: '.[] as $row | $row.a'\nd: $$HOME"),
    withKeys("ignore: [$GENOME, '${THREADS}', logs]\npass: done$x"),
  ])("%j is meant that way", async (text) => {
    expect(await errorsOf(text)).toEqual([]);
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
      '5:7 #SBATCH lines are only comments here, and do not reach the scheduler | write resources: { cpus: 4, memory: 8G, time: 2h }, and list other options under "slurm"',
    ],
    ["#$ -cwd\nx", "4:7 #$ lines are only comments"],
    ["x\n#$ -cwd", "5:7 #$ lines are only comments"],
    ["# A job\n\n  #PBS -l mem=1gb\nx", "6:9 #PBS lines are only comments"],
    ["#BSUB -n 2\nx", "4:7 #BSUB lines are only comments"],
    ["#!/usr/bin/env python3\n#SBATCH -c 2\nprint(1)", "5:7 #SBATCH lines are only comments"],
    [
      "\n#!/usr/bin/env python3\nprint(1)",
      '5:7 bash would run this script, not "/usr/bin/env python3"',
    ],
    ['python fit.py "{s}.csv"', "4:22 {s} is not replaced"],
  ])("%j", (script, error) => expectOne(withScript(script), error));

  test("setup is always bash", () =>
    expectOne(
      withKeys("setup: |\n  #!/bin/tcsh\n  x"),
      '4:7 bash would run this script, not "/bin/tcsh"',
    ));

  test("{name} in a value, unless that is in single quotes", async () => {
    await expectOne(withVars('s: [1]\nlabel: "run-{s}"'), "3:15 {s} is not replaced");
    await expectOne(withKeys('env: { A: "${s}-{fastq_1}" }'), "3:21 {fastq_1} is not replaced");
    expect(await errorsOf(withVars("s: [1]\nlabel: 'run-{s}'\nother: a{x}"))).toEqual([]);
  });

  test("a value of --set is never a slip", async () => {
    const { warnings } = await expandText(withVars("s: [1]\nlabel: a"), {
      set: { label: "{s} $s" },
    });
    expect(warnings).toEqual([]);
  });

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
  "sed \"s/{s}/$s/\" in > out; text=${text//{s}/$s}; tool {unknown}; cat '{s}'",
  "#!/bin/bash\nx\n#SBATCH -c 2\n#PBS -l mem=1gb",
  "##SBATCH -c 2\n# SBATCH -c 2\nx #SBATCH -c 2",
  '#!/usr/bin/env python3\nprint(f"{s}", {s}) # “–x”',
  "sbatch <<END\n#!/usr/bin/perl\n#SBATCH -c 2\nEND",
])("ordinary bash passes: %j", async (script) => {
  expect(await errorsOf(withScript(script))).toEqual([]);
});

test("a shift is not taken for a here-document", () =>
  expectOne(withScript("n=$((1 << 2))\ncat {s}"), "5:11 {s} is not replaced"));

test.each([
  withVars(
    's: ["S1 S2"]\nb: [New York, Paris]\nc: [-O2 -g]\nd: [1,2,3]\ne: [1,2, 3]\nf: [10,100, 5]',
  ),
  withVars("s: x\nchroms: chr1 chr2\ntitle: Cats, dogs – and Ann’s mice\nbams: a.bam,b.bam"),
  withVars('s: x\nmodel: ~ a + b\nto: host:~/x\nq: "“a”"\nn: "a\\u00a0b"\nflags:\n  -O2\n  -Wall'),
  withVars("s: [Homo sapiens]\nlayers: [64, 64 64]\npairs: [a.fq b.fq, c.fq d.fq]\nshape: 3, 4"),
  withVars(
    's: Homo sapiens\ncall: fit.py data.csv\nr: "1..3"\ntitle: The “best” model\nt: "−80 °C"',
  ),
  withVars("s: x\nchroms:\n  chr1\n  chr2"),
  withKeys('slurm: ["--mail-type=END,FAIL", -p,long]\nsge: [-pe, smp, 4, -l, "a=1,b=2"]'),
  withKeys(
    "inputs: my data/a.txt\noutputs: x.{bam,bai}\npass: [all tests passed]\nenv: { A: b, C: }",
  ),
])("an ordinary value passes: %j", async (text) => {
  expect(await errorsOf(text)).toEqual([]);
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
    const isWhole = /^(jobs|vars|templates|defaults):/m.test(text);
    for (const parents of isWhole ? [""] : ["", "jobs:\n", "jobs:\n a:\n"]) {
      const diagnostics = new Diagnostics("p.yaml", parents + indented(text, 2));
      const root = readDocument(diagnostics);
      const before = diagnostics.errors;
      if (root?.kind === "mapping") refuseSlips(diagnostics, root);
      expect(diagnostics.problems().slice(before)).toEqual([]);
    }
  }
});
