// Files that come, go or change where a script's patterns and tests look: by a user, or by a task.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { submit } from "../model/api.js";
import { finished, PAUSE, project } from "./project.js";

const running = (run) => `jobs: { a: { run: ${JSON.stringify(run)} } }`;
const DATA = { "data/a.txt": "a", "data/b.txt": "b" };
const MANY = Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`data/${n}.txt`, ""]));

/** Nothing is left to run, and what changes from here on is clearly later than the tasks. */
async function expectSettled(p) {
  expect(await p.wouldRun()).toEqual([]);
  await sleep(80);
}

test.each([
  ["cat data/*.txt > o", DATA],
  ['for f in data/*.txt; do read -r t < "$f" || printf %s "$t"; done > o', { ...DATA, ...MANY }],
])(
  "`%s` is outdated when a match changes, comes or goes",
  async (run, files) => {
    const p = await finished(running(run), files);
    for (const [change, why, result] of [
      [() => p.write("data/a.txt", "A"), "data/a.txt changed", "Ab"],
      [() => p.write("data/c.txt", "c"), "data/c.txt was added", "Abc"],
      [() => p.remove("data/b.txt"), "data/b.txt was removed", "Ac"],
    ]) {
      await expectSettled(p);
      change();
      expect(await p.wouldRun()).toEqual([`a: file ${why} (matched in run)`]);
      await p.finish();
      expect(p.read("o")).toBe(result);
    }
    p.touch("data/a.txt", 1_000_000);
    p.write("data/other.csv", "");
    await expectSettled(p);
    p.remove("data");
    await expectSettled(p);
  },
  30_000,
);

test("a pattern with a task's value outdates only that task", async () => {
  const text = "vars: { s: [a, b] }\njobs: { j: { each: s, run: cat data/$s*.txt } }";
  const p = await finished(text, DATA);
  await expectSettled(p);
  p.write("data/b2.txt", "");
  expect(await p.wouldRun()).toEqual(["j[b]: file data/b2.txt was added (matched in run)"]);
});

test("a match that the user adds while a later task runs counts", async () => {
  const text = `jobs: { a: { run: cat data/*.txt }, b: { needs: a, run: "${PAUSE}" } }`;
  const p = await project(text, DATA);
  await p.double.start(p.double.startable[0]);
  const [element] = p.double.startable;
  await p.double.start(element);
  await sleep(80);
  p.write("data/c.txt", "");
  await p.double.finish(element, 0);
  expect((await p.wouldRun())[0]).toBe("a: file data/c.txt was added (matched in run)");
});

/** Does something while the only task that can start is running. */
async function whileRunning(p, act) {
  const [element] = p.double.startable;
  await p.double.start(element);
  await sleep(80);
  act();
  await p.double.finish(element, 0);
}

test("data that keeps arriving while its reader runs outdates it each time", async () => {
  const p = await project(running(`cat data/*.txt > o; ${PAUSE}`), DATA);
  for (const name of ["c", "d"]) {
    await whileRunning(p, () => p.write(`data/${name}.txt`, name));
    expect(await p.wouldRun()).toEqual([`a: file data/${name}.txt was added (matched in run)`]);
    await submit(p.target);
  }
  await whileRunning(p, () => {});
  expect([p.read("o"), await p.wouldRun()]).toEqual(["abcd", []]);
});

test("a match that the user removes while its reader runs counts", async () => {
  const p = await project(running(`cat data/*.txt > t; mv t o; ${PAUSE}`), DATA);
  await whileRunning(p, () => p.remove("data/b.txt"));
  expect(await p.wouldRun()).toEqual(["a: file data/b.txt was removed (matched in run)"]);
});

test("a match that the user removes while a later task runs counts", async () => {
  const text = `jobs: { a: { run: cat data/*.txt }, b: { needs: a, run: "${PAUSE}" } }`;
  const p = await project(text, DATA);
  await p.double.start(p.double.startable[0]);
  await whileRunning(p, () => p.remove("data/b.txt"));
  expect((await p.wouldRun())[0]).toBe("a: file data/b.txt was removed (matched in run)");
});

test("a task that was killed does not hide what the user does afterwards", async () => {
  const text = `jobs: { a: { run: cat data/*.txt }, b: { needs: a, run: "${PAUSE}" } }`;
  const p = await project(text, DATA);
  await p.double.start(p.double.startable[0]);
  const [element] = p.double.startable;
  await p.double.start(element);
  await p.double.kill(element, "lost");
  await sleep(80);
  p.remove("data/b.txt");
  expect((await p.wouldRun())[0]).toBe("a: file data/b.txt was removed (matched in run)");
});

test.each([
  ["echo $$ | split -b 1 - part.; cat part.* > o", "true"],
  ["cat data/*.txt > data/all.txt || true", "true"],
  ["cat data/*", 'for f in data/?.txt; do echo > "$f.idx"; done'],
  ["cat data/*.txt", "rm -f data/a.txt"],
  ["mktemp data/XXXXXX.part; cat data/*.part", "true"],
  ["rm -f *.tmp later.txt", "echo $$ > x.tmp; cp x.tmp later.txt"],
  ["cp data/a.txt result; cp /bin/true prog; ./prog", "cat result"],
  ["[ -e DONE ] || [ -e b.done ] || true", "touch DONE b.done"],
  ["[ -e cfg ] || echo d > cfg; cat cfg", "cat cfg"],
])("`%s` and then `%s` do not outdate themselves", async (a, b) => {
  const jobs = { a: { run: a }, b: { needs: "a", run: b } };
  const p = await project(JSON.stringify({ jobs }), DATA);
  await p.drain();
  await expectSettled(p);
  expect(await p.finish({ from: ["a"] })).toEqual(["a", "b"]);
  await expectSettled(p);
});

test.each([
  ["if [ -e extra.txt ]; then cat extra.txt; fi > o", "extra.txt"],
  ["if [[ -f EXTRA ]]; then cat EXTRA; fi > o", "EXTRA"],
  ["cat data/a.txt more/x.txt > o || true", "more/x.txt"],
])("`%s` is outdated when the user creates the file", async (run, path) => {
  const p = await finished(running(run), { "data/a.txt": "" });
  await expectSettled(p);
  p.write(path, "new");
  expect(await p.wouldRun()).toEqual([`a: file ${path} was added (named in run)`]);
  await p.finish();
  expect([p.read("o"), await p.wouldRun()]).toEqual(["new", []]);
});

test.each([
  ["cfg", {}],
  ["cfg.txt", {}],
  ["cfg", { cfg: "mine" }],
])("an edit of %s counts, although the script writes it if it is missing", async (cfg, files) => {
  const p = await finished(running(`[ -e ${cfg} ] || echo d > ${cfg}; cat ${cfg} > o`), files);
  await expectSettled(p);
  p.write(cfg, "edited");
  expect(await p.finish()).toEqual(["a"]);
  expect([p.read("o"), await p.wouldRun()]).toEqual(["edited", []]);
});

test("an edit of an unlisted result outdates its reader, and not its writer", async () => {
  const p = await finished(`jobs:
    a: { run: echo made > mid.txt; cat mid.txt }
    b: { needs: a, run: cat mid.txt > o }`);
  await expectSettled(p);
  p.write("mid.txt", "edited");
  expect(await p.finish()).toEqual(["b"]);
  expect([p.read("o"), await p.wouldRun()]).toEqual(["edited", []]);
});

test.each([
  ["if [ -f skip.txt ]; then cat skip.txt; fi; cat raw.txt", ["skip.txt"], true],
  ["[[ -s skip.txt ]] && cat skip.txt; cat raw.txt", ["skip.txt"], true],
  ["if [ -f skip.txt ]; then cat skip.txt; fi; cat raw.txt", ["skip.txt", "raw.txt"], false],
  ["[ -f skip.txt ] || exit 1; cat skip.txt", ["skip.txt"], false],
  ["test -f skip.txt; cat skip.txt", ["skip.txt"], false],
])("with `%s`, deleting %j counts: %s", async (run, paths, counts) => {
  const p = await finished(running(run), { "skip.txt": "x", "raw.txt": "y" });
  await expectSettled(p);
  for (const path of paths) p.remove(path);
  expect(await p.wouldRun()).toEqual(counts ? ["a: file skip.txt was removed (named in run)"] : []);
  await p.finish();
  await expectSettled(p);
});

test.each([
  ["main.py", 'if os.path.exists("skip.txt"): skip()', true],
  ["main.py", 'SKIP = Path("skip.txt")\nif SKIP.is_file(): skip()', true],
  ["main.R", 'if (file.exists("skip.txt")) skip()', true],
  ["main.sh", "if [ -f skip.txt ]; then skip; fi", true],
  ["main.py", 'if not os.path.exists("skip.txt"): build()', false],
])("with %s as `%s`, creating the file counts, and deleting it: %s", async (name, code, counts) => {
  const p = await finished(running(`true ${name}`), { [name]: code });
  await expectSettled(p);
  p.write("skip.txt", "x");
  expect(await p.wouldRun()).toEqual([`a: file skip.txt was added (named in ${name})`]);
  await p.finish();
  await expectSettled(p);
  p.remove("skip.txt");
  expect(await p.wouldRun()).toEqual(
    counts ? [`a: file skip.txt was removed (named in ${name})`] : [],
  );
  await p.finish();
  await expectSettled(p);
});

test("a file that called code makes if it is missing outdates its tasks only once it is edited", async () => {
  const p = await finished("vars: { n: [1, 2] }\njobs: { a: { each: n, run: bash main.sh } }", {
    "main.sh": "[ -f cfg.json ] || { cp main.sh cfg.json || exit 1; }",
  });
  await expectSettled(p);
  p.write("cfg.json", "edited");
  expect(await p.finish()).toEqual(["a[1]", "a[2]"]);
  await expectSettled(p);
});

test("a table that a later job writes outdates no job that only has its name", async () => {
  const p = await finished(
    `vars: { s: [A] }
jobs:
  align: { each: s, run: . ./names.sh }
  report: { needs: align, run: 'bash report.sh "\${all_s[@]}"' }`,
    { "names.sh": "TABLE=table.tsv", "report.sh": '. ./names.sh; echo "$@" > $TABLE' },
  );
  await expectSettled(p);
  p.edit("[A]", "[B]");
  await p.finish();
  await p.finish({ from: ["report"] });
  await expectSettled(p);
});

const GUARDS = [
  "test $s != B || test -e mended",
  "[[ $s != B || -e mended.txt ]]",
  "[ $s != B ] || [ -e mended ] || { echo broken >&2; exit 3; }",
  "if [ $s = B ] && [ ! -e mended ]; then echo half > $s.txt; exit 1; fi",
  "if [ $s = B ]; then test -e mended; fi; echo ok",
  "case $s in B) [ -e mended ] || false ;; esac",
  "[ $s != B ] || [ ! -e broken ]",
];

test.each(
  GUARDS.flatMap((guard) => [
    [guard, guard],
    [guard, "bash -e main.sh"],
  ]),
)("the file that mends `%s` outdates no task that got past it, in `%s`", async (guard, run) => {
  const jobs = { a: { each: "s", run } };
  const p = await finished(JSON.stringify({ vars: { s: ["A", "B"] }, jobs }), {
    "main.sh": guard,
    broken: "",
  });
  await sleep(80);
  for (const path of ["mended", "mended.txt"]) p.write(path, "");
  p.remove("broken");
  expect(await p.finish()).toEqual(["a[B]"]);
  expect(await p.states()).toEqual({ "a[A]": "done", "a[B]": "done" });
});

test.each([
  "[ -e flag ] && exit 0; echo > o",
  "if [ -e flag ]; then echo > o || exit 1; fi",
  "has() { [ -e flag ]; }; if has; then echo > o; fi",
  "[ ! -e flag ] || : > o",
  "[ -e flag ] && ((n += 1)) || true",
  "true || test -e flag; cat flag || true",
])("in `%s`, creating the file may change the result", async (run) => {
  const p = await finished(running(run));
  await expectSettled(p);
  p.write("flag", "");
  expect(await p.wouldRun()).toEqual(["a: file flag was added (named in run)"]);
});

test.each([
  ["python3 t.py", "t.py", 'import glob; print(glob.glob("data/*.txt"))'],
  ["python3 t.py", "t.py", 'import pathlib; print(list(pathlib.Path("data").glob("*.txt")))'],
  ["python3 t.py", "t.py", 'from pathlib import Path\nD = Path("data")\nlist(D.rglob("*.txt"))'],
  ["python3 t.py", "t.py", 'import os; [n for n in os.listdir("data") if n.endswith(".txt")]'],
  ["true t.R", "t.R", 'list.files("data", pattern = "txt$")'],
  ["bash t.sh", "t.sh", "cat data/*.txt"],
])("a pattern in called code is watched as one in run is: %s, %s, %s", async (run, name, code) => {
  const p = await finished(running(run), { ...DATA, [name]: code });
  for (const [change, why] of [
    [() => p.write("data/a.txt", "A"), "data/a.txt changed"],
    [() => p.write("data/c.txt", "c"), "data/c.txt was added"],
    [() => p.remove("data/b.txt"), "data/b.txt was removed"],
  ]) {
    await expectSettled(p);
    change();
    expect(await p.wouldRun()).toEqual([`a: file ${why} (matched in ${name})`]);
    await p.finish();
  }
  p.write("data/other.csv", "");
  await expectSettled(p);
});

test("a pattern in called code does not watch the files that the code makes or clears away", async () => {
  const code = "rm -f old/*.txt; mkdir -p parts; date +%N > parts/$((1)).txt; cat parts/*.txt";
  const p = await finished(running("bash t.sh"), { "t.sh": code, "old/a.txt": "" });
  await expectSettled(p);
  await p.finish({ from: ["a"] });
  p.write("old/b.txt", "");
  await expectSettled(p);
});

test("code that lists a folder of its own files stays done", async () => {
  const code = `import os, time
os.makedirs("saved", exist_ok=True)
open("saved/%d" % len(os.listdir("saved")), "w").write(str(time.time()))`;
  const p = await finished(running("python3 t.py"), { "t.py": code });
  await expectSettled(p);
  await p.finish({ from: ["a"] });
  await expectSettled(p);
});

test("the .Rprofile of the work directory is watched for R alone", async () => {
  const p = await finished("jobs: { a: { run: true t.R }, b: { run: true t.py } }", {
    "t.R": "",
    "t.py": "",
    ".Rprofile": "options(digits = 3)",
  });
  await expectSettled(p);
  p.write(".Rprofile", "options(digits = 4)");
  expect(await p.wouldRun()).toEqual(["a: script .Rprofile changed (sourced by t.R)"]);
});

test("the imports of a script that Python starts are watched", async () => {
  const p = await finished(running("python3 -B a.py"), {
    "a.py": 'import subprocess; subprocess.run(["python3", "-B", "b.py"], check=True)',
    "b.py": "import helper",
    "helper.py": "",
  });
  await expectSettled(p);
  p.write("helper.py", "x = 1");
  expect(await p.wouldRun()).toEqual(["a: script helper.py changed (imported by b.py)"]);
});

test("a file that a cell of $FLOW_ROWS names is watched", async () => {
  const p = await finished(
    `vars: { rows: [{ s: a, fq: data/a.txt }, { s: b, fq: data/b.txt }] }
jobs: { j: { each: s, run: cut -f 2 "$FLOW_ROWS" | tail -n +2 | xargs cat } }`,
    DATA,
  );
  await expectSettled(p);
  p.write("data/b.txt", "B");
  expect(await p.wouldRun()).toEqual(["j[b]: file data/b.txt changed (named by $FLOW_ROWS)"]);
});

test("the outputs that cells of $FLOW_ROWS name imply no need, and stay final", async () => {
  const p = await finished(`vars: { rows: [{ s: a, bam: a.bam, vcf: a.vcf }] }
jobs:
  align: { each: s, outputs: ["\${bam}"], run: cat "$FLOW_ROWS" > "$bam" }
  call: { each: s, outputs: ["\${vcf}"], run: cat "$bam" > "$vcf" }
  names: { run: cut -f 1 "$FLOW_ROWS" }`);
  p.remove("a.vcf");
  expect(await p.wouldRun()).toEqual(["call[a]: output a.vcf is missing"]);
});

const afterCounts = (reader, more = "") => `vars: { s: [a, b] }
jobs:
  table: { ${reader}, outputs: table }
  count: { each: s, outputs: "mid/\${s}.txt", run: 'echo $s > mid/$s.txt' }
  ${more}`;
const GLOB =
  'import glob\nprint("".join(open(f).read() for f in sorted(glob.glob("mid/*.txt"))), end="")';

test.each([
  ["run: bash t.sh > table", { "t.sh": "cat mid/*.txt" }],
  ["run: python3 t.py > table", { "t.py": GLOB }],
  [
    "run: python3 t.py > table",
    {
      "t.py":
        'import os\nfor n in sorted(os.listdir("mid")): print(open("mid/" + n).read(), end="")',
    },
  ],
  [
    `run: ${JSON.stringify(`#!/usr/bin/env python3\nimport sys; sys.stdout = open("table", "w")\n${GLOB}`)}`,
    {},
  ],
])("code that globs another job's outputs waits for them: %s", async (run, files) => {
  const p = await finished(afterCounts(run), files);
  expect([p.read("table"), await p.wouldRun()]).toEqual(["a\nb\n", []]);
  p.remove("mid/a.txt");
  p.edit("[a, b]", "[a, b, c]");
  expect(await p.finish()).toEqual(["count[a]", "count[c]", "table"]);
  expect(p.read("table")).toBe("a\nb\nc\n");
});

test.each([
  ["a literal path", "run: bash t.sh > table", "", "cat mid/a.txt", ["count[a]", "table"]],
  [
    "a glob that matches a parent's output too",
    "needs: first, run: bash t.sh > table",
    "first: { outputs: mid/0.txt, run: touch mid/0.txt }",
    "cat mid/*.txt",
    ["count[a]", "table"],
  ],
  ["another row's path", "run: bash t.sh > table", "", "cat mid/b.txt", ["count[a]"]],
  ["an ignored path", "ignore: [mid], run: bash t.sh > table", "", "cat mid/* || :", ["count[a]"]],
  [
    "a script of several jobs",
    "run: bash t.sh > table",
    "other: { run: bash t.sh }",
    "false && cat mid/*.txt; true",
    ["count[a]"],
  ],
])("the needs that code implies: %s", async (_, run, more, code, expected) => {
  const p = await finished(afterCounts(run, more), { "t.sh": code });
  expect(await p.finish({ from: ["count[a]"] })).toEqual(expected);
});

test("a job keeps the needs of its code when a second job comes to use that code", async () => {
  const p = await finished(afterCounts("run: bash t.sh > table"), { "t.sh": "cat mid/*.txt" });
  p.edit("jobs:", "jobs:\n  other: { run: bash t.sh }");
  expect([await p.finish(), await p.wouldRun()]).toEqual([["other"], []]);
});

test("an option's default implies no need", async () => {
  const code = 'p.add_argument("--table", default="mid/a.txt")\nopen(args.table).read()';
  const p = await finished(afterCounts("run: true t.py > table"), { "t.py": code });
  expect(await p.finish({ from: ["count[a]"] })).toEqual(["count[a]"]);
});

test.each(["cat qc/*.txt", "bash t.sh"])("`%s` keeps what `when: always` allows", async (run) => {
  const p = await finished(
    `vars: { s: [a, b] }
jobs:
  align: { each: s, run: test $s = a }
  call: { each: s, needs: align, outputs: "qc/\${s}.txt", run: echo $s > qc/$s.txt }
  report: { needs: { job: align, when: always }, run: ${run} > report }`,
    { "t.sh": "cat qc/*.txt" },
  );
  expect([p.read("report"), (await p.states()).report]).toEqual(["a\n", "done"]);
});

test.each(["ls counts/*.tsv", "bash t.sh"])(
  "the outputs of a job that is expanded later are no raw data to `%s`",
  async (run) => {
    const p = await finished(
      `vars: { n: { lines: list, after: split } }
jobs:
  split: { outputs: list, run: "${run} || :; seq 2 > list; sleep 0.1" }
  count: { each: n, outputs: "counts/\${n}.tsv", run: sleep 0.1; touch counts/$n.tsv }`,
      { "t.sh": "ls counts/*.tsv" },
    );
    expect([p.has("counts/2.tsv"), await p.wouldRun()]).toEqual([true, []]);
  },
);
