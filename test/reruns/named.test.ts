// The files and variables that a task names without listing them: which are watched, and which not.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { resubmit, submit } from "../model/api.js";
import { finished, PAUSE, project } from "./project.js";

afterEach(() => void vi.unstubAllEnvs());

const running = (run, more = "") => `jobs: { a: { run: ${JSON.stringify(run)}, ${more} } }`;
const SHEET = { "s.csv": "id,fastq\nx,x.fq\ny,y.fq\n", "x.fq": "x", "y.fq": "y" };
const eachRow = (run) =>
  `vars: { rows: { sheet: s.csv } }\njobs: { a: { each: id, run: ${JSON.stringify(run)} } }`;

/** Runs the first task that can start, and calls `meanwhile` at its pause. */
async function during(p, meanwhile) {
  const [element] = p.double.startable;
  await p.double.start(element);
  await meanwhile();
  await p.double.finish(element, 0);
}

test.each([
  ["cat ref.fa", "ref.fa", "file ref.fa changed (named in run)"],
  ["cat < Makefile", "Makefile", "file Makefile changed (named in run)"],
  ["true --config=cfg.yaml", "cfg.yaml", "file cfg.yaml changed (named in run)"],
  ["cd sub && cat in.txt", "sub/in.txt", "file sub/in.txt changed (named in run)"],
  ['cat "$ref"', "ref.fa", "file ref.fa changed (named by $ref)"],
  ['cat "$ref.fai"', "ref.fa.fai", "file ref.fa.fai changed (named in run)"],
  ['bash "$tool"', "tool.sh", "script tool.sh changed (named by $tool)"],
  ['bash "$tool"', "lib.sh", "script lib.sh changed (sourced by tool.sh)"],
  ["true train.py", "model.py", "script model.py changed (imported by train.py)"],
])("`%s` is outdated by an edit to %s, and not by a touch", async (run, path, why) => {
  const files = { [path]: "# one\n", "tool.sh": ". ./lib.sh\n", "train.py": "import model\n" };
  const vars = "vars: { ref: ref.fa, tool: tool.sh }\n";
  const p = await finished(vars + running(run), { "lib.sh": "", ...files });
  p.touch(path, 1_000_000);
  expect([await p.states(), await p.wouldRun()]).toEqual([{ a: "done" }, []]);
  p.write(path, "# two\n");
  expect(await p.wouldRun()).toEqual([`a: ${why}`]);
  p.edit("run:", `ignore: [${path}], run:`);
  expect(await p.wouldRun()).toEqual([]);
  p.remove(path);
  p.edit(`ignore: [${path}], `, "");
  expect(await p.wouldRun()).toEqual([]);
});

test("a script in another language names files and variables by its strings", async () => {
  vi.stubEnv("GENOME", "hg19");
  const run = `#!/bin/cat\n# open("old.txt")\nopen('ref.fa', os.environ["GENOME"])`;
  const p = await finished(running(run), { "ref.fa": "", "old.txt": "" });
  p.write("old.txt", "other");
  expect([await p.states(), await p.wouldRun()]).toEqual([{ a: "done" }, []]);
  vi.stubEnv("GENOME", "hg38");
  expect(await p.wouldRun()).toEqual(["a: inherited variable $GENOME changed"]);
  p.write("ref.fa", "other");
  expect(await p.wouldRun()).toEqual(["a: file ref.fa changed (named in run)"]);
});

test("a file in a cell outdates only the task of its row", async () => {
  const p = await finished(eachRow('cat "$fastq"'), SHEET);
  p.write("y.fq", "other");
  expect(await p.wouldRun()).toEqual(["a[y]: file y.fq changed (named by $fastq)"]);
  await p.finish();
  expect(await p.wouldRun()).toEqual([]);
});

test.each([
  'echo "next: run plot.R" # was: old.sh',
  "echo $$ >> run.log",
  "echo $$ | tee -a run.log; cat run.log",
  "true /etc/hostname /proc/uptime /bin/sh",
])("`%s` watches nothing", async (run) => {
  const files = { "plot.R": "", "old.sh": "", "run.log": "old\n" };
  const p = await finished(running(run), files);
  for (const path of Object.keys(files)) p.write(path, "other\n");
  expect([await p.states(), await p.wouldRun()]).toEqual([{ a: "done" }, []]);
});

const APPEND = { "add.sh": 'echo $$ >> "${@: -1}"\n' };

test.each([
  ["is new", "result.txt", {}],
  ["is a log", "logs/all.txt", { "logs/all.txt": "old\n" }],
  ["follows -o", "-o result.txt", { "result.txt": "old\n" }],
  ["every task changes", "state.json", { "state.json": "old\n" }],
])("a named file that the tasks write does not outdate them, if it %s", async (_, words, old) => {
  const p = await finished(eachRow(`bash add.sh ${words}`), { ...SHEET, ...APPEND, ...old });
  expect(await p.wouldRun()).toEqual([]);
  expect(await p.finish({ from: ["a[x]"] })).toEqual(["a[x]"]);
  expect(await p.wouldRun()).toEqual([]);
});

test("a job that reads a shared log is not outdated by the job that writes it", async () => {
  const text = `jobs:
    read: { run: cat notes.txt }
    write: { needs: read, run: echo more >> notes.txt }`;
  expect(await (await finished(text, { "notes.txt": "old\n" })).wouldRun()).toEqual([]);
});

test("with no sign of who changed a file during a task, one more run settles it", async () => {
  const p = await finished(running("bash add.sh state.json"), { ...APPEND, "state.json": "old" });
  const why = "a: file state.json changed while the task ran (named in run)";
  expect(await p.wouldRun()).toEqual([why]);
  await p.finish();
  expect(await p.wouldRun()).toEqual([]);
});

test.each(["in place", "by resubmit"])(
  "a file of a try that failed is its own, %s",
  async (how) => {
    const run = "bash add.sh result.txt; test $FLOW_ATTEMPT = 2";
    const p = await finished(running(run, how === "in place" ? "retry: 1" : ""), APPEND);
    await resubmit(p.target);
    await p.drain();
    expect([await p.states(), await p.wouldRun()]).toEqual([{ a: "done" }, []]);
  },
);

test("an edit to a named file while the tasks run outdates those that saw the old one", async () => {
  const p = await project(eachRow(`cat cfg.yaml; ${PAUSE}`), { ...SHEET, "cfg.yaml": "one" });
  await during(p, () => p.write("cfg.yaml", "two"));
  await during(p, () => {});
  const why = "a[x]: file cfg.yaml changed while the task ran (named in run)";
  expect(await p.wouldRun()).toEqual([why]);
});

test.each([
  ["cat params.txt", "params.txt", (n) => "x".repeat(n)],
  ["true params.txt", "params.txt", (n) => `lr=${n}`],
  ["true log_counts.tsv", "log_counts.tsv", (n) => `${n}`],
  ["true train.py", "params.txt", (n) => `lr=${n}`],
  ["true option.py", "params.txt", (n) => `lr=${n}`],
  ["bash train.sh", "params.txt", (n) => `lr=${n}`],
])("`%s` is outdated by an edit to %s during each of its runs", async (run, path, text) => {
  const files = {
    [path]: "",
    "train.py": 'open("params.txt")',
    "option.py": 'parser.add_argument("--config", default="params.txt")',
    "train.sh": 'CONFIG=params.txt; true "$CONFIG"',
  };
  const p = await project(running(`${run}; ${PAUSE}`), files);
  for (const round of [1, 2, 3]) {
    await during(p, () => p.write(path, text(round)));
    expect((await p.wouldRun()).join()).toContain(`${path} changed while the task ran`);
    await submit(p.target);
  }
  await during(p, () => {});
  expect(await p.wouldRun()).toEqual([]);
});

test("two edits during two tasks of a job outdate both", async () => {
  const p = await project(eachRow(`true cfg.yaml; ${PAUSE}`), { ...SHEET, "cfg.yaml": "1" });
  for (const text of ["2", "3"]) await during(p, () => p.write("cfg.yaml", text));
  expect(await p.wouldRun()).toHaveLength(2);
});

test("a file that a task has made stays its own, after a run that made it the same", async () => {
  const p = await finished(running('bash put.sh "$N" result.txt', "env: { N: v1 }"), {
    "put.sh": 'echo "$1" > "$2"',
  });
  await p.finish({ from: ["a"] });
  p.edit("v1", "v2");
  await p.finish();
  expect([p.read("result.txt"), await p.wouldRun()]).toEqual(["v2\n", []]);
});

test.each([
  ["true main.py", { "main.py": 'json.load(open("cfg.json"))' }, "main.py"],
  ["true main.py", { "main.py": "import lib", "lib.py": 'PATH = "cfg.json"' }, "lib.py"],
  ["true main.R", { "main.R": 'x <- read.csv("./cfg.json")' }, "main.R"],
  ["bash main.sh", { "main.sh": "cat cfg.json" }, "main.sh"],
  [`true python3 -c 'open("cfg.json")'`, {}, "run"],
])("`%s` is outdated by a file that its code spells out", async (run, files, where) => {
  const p = await finished(running(run), { ...files, "cfg.json": "1" });
  expect(await p.wouldRun()).toEqual([]);
  p.write("cfg.json", "2");
  expect(await p.wouldRun()).toEqual([`a: file cfg.json changed (named in ${where})`]);
});

test.each([
  ["bin/main.py", 'os.path.join("conf", "a.json")', "conf/a.json"],
  ["bin/main.py", '(Path(__file__).parent / "a.json").read_text()', "bin/a.json"],
  [
    "bin/main.py",
    'ROOT = Path(__file__).parents[1]\nload(ROOT / "conf" / "a.json")',
    "conf/a.json",
  ],
  ["bin/main.py", 'subprocess.run(f"bash lib/step.sh {x}", shell=True)', "lib/step.sh"],
  ["bin/main.R", 'read.csv(file.path("conf", "a.csv"))', "conf/a.csv"],
  ["bin/main.sh", 'cat "$(dirname "$0")/a.json"', "bin/a.json"],
  ["bin/main.sh", 'DIR=conf; cat "$DIR/a.json"', "conf/a.json"],
])("%s with `%s` is outdated by %s", async (script, code, path) => {
  const p = await finished(running(`true ${script}`), { [script]: code, [path]: "1" });
  expect(await p.wouldRun()).toEqual([]);
  p.write(path, "2");
  expect(await p.wouldRun()).toEqual([`a: file ${path} changed (named in ${script})`]);
});

test.each([
  ["export PATH=$PWD/bin:$PATH; tool", "bin/tool", "script bin/tool changed (called by run)"],
  ["true $python -m pkg.train", "pkg/train.py", "script pkg/train.py changed (imported by run)"],
])("`%s` is outdated by %s", async (run, path, why) => {
  const files = { [path]: "#!/bin/sh\n" };
  const p = await finished(`vars: { python: python3 }\n${running(run)}`, files);
  expect([await p.states(), await p.wouldRun()]).toEqual([{ a: "done" }, []]);
  p.write(path, "#!/bin/sh\n# two\n");
  expect(await p.wouldRun()).toEqual([`a: ${why}`]);
});

test("a variable that called code reads is watched, unless the job sets it", async () => {
  for (const name of ["RATE", "MINE"]) vi.stubEnv(name, "1");
  const files = { "train.py": 'os.environ["RATE"], os.getenv("MINE")' };
  const p = await finished(running("MINE=3 true train.py"), files);
  vi.stubEnv("MINE", "2");
  expect(await p.wouldRun()).toEqual([]);
  vi.stubEnv("RATE", "2");
  expect(await p.wouldRun()).toEqual(["a: inherited variable $RATE changed"]);
});

test("a module that becomes a package outdates its task, and stays watched", async () => {
  const p = await finished(running("true train.py"), {
    "train.py": "import model",
    "model.py": "",
  });
  p.write("model/__init__.py", "");
  p.touch("model/__init__.py", 1_000_000);
  p.remove("model.py");
  const why = "a: script model/__init__.py changed (imported by train.py)";
  expect(await p.wouldRun()).toEqual([why]);
  await p.finish();
  expect(await p.wouldRun()).toEqual([]);
  p.write("model/__init__.py", "x = 1");
  expect(await p.wouldRun()).toEqual([why]);
});

test("a module that the task generates does not outdate it, and an edit of that does", async () => {
  const files = { "train.py": "import made", "put.sh": 'echo > "$1.py"' };
  const p = await finished(running("sleep 0.05; bash put.sh made; true train.py"), files);
  expect(await p.wouldRun()).toEqual([]);
  p.write("made.py", "x = 1");
  expect(await p.wouldRun()).toEqual(["a: script made.py changed (imported by train.py)"]);
});

test.each([{}, { "m.json": "from a run by hand" }])(
  "a result that called code spells out never outdates its task: %j",
  async (old) => {
    const files = { ...old, "main.sh": "echo $$ $RANDOM > t; cp t m.json" };
    const p = await finished(running("bash main.sh"), files);
    expect(await p.wouldRun()).toEqual([]);
    await p.finish({ from: ["a"] });
    expect(await p.wouldRun()).toEqual([]);
  },
);

test("a submit leaves a running task that writes a named file, and replaces one whose script changes", async () => {
  const files = { ...APPEND, "state.json": "old" };
  const p = await project(running(`bash add.sh state.json; ${PAUSE}`), files);
  await during(p, async () => {
    expect(await p.wouldRun()).toEqual([]);
    p.write("add.sh", "true");
    expect(await p.wouldRun()).toEqual(["a: script add.sh changed"]);
  });
});

test("a module that a queued task's script has come to import is watched", async () => {
  const p = await project(running("true train.py"), { "train.py": "", "model.py": "" });
  p.touch("model.py", 1_000_000);
  p.write("train.py", "import model");
  await p.drain();
  expect(await p.wouldRun()).toEqual([]);
  p.write("model.py", "x = 1");
  p.touch("model.py", Date.now() / 1000 + 1);
  expect(await p.wouldRun()).toEqual(["a: script model.py changed (imported by train.py)"]);
});

test("an accepted task watches what it names", async () => {
  const p = await project(eachRow('cat "$fastq" s.csv'), SHEET, { accept: ["a"] });
  p.write("x.fq", "other");
  expect(await p.wouldRun()).toEqual(["a[x]: file x.fq changed (named by $fastq)"]);
});

test("an inherited variable is watched by a hash, and unset is no change", async () => {
  for (const name of ["GENOME", "LOGNAME", "API_TOKEN", "MINE"]) vi.stubEnv(name, "first-value");
  const p = await finished(
    running('MINE=1; echo "$GENOME $LOGNAME $API_TOKEN $MINE ${DEPTH:-30}"'),
  );
  const plan = readFileSync(join(p.workdir, ".flow/p/steps/1/plan.jsonl"), "utf8");
  expect(plan).not.toContain("first-value");
  for (const name of ["LOGNAME", "API_TOKEN", "MINE"]) vi.stubEnv(name, "other");
  vi.stubEnv("GENOME", undefined);
  expect(await p.wouldRun()).toEqual([]);
  vi.stubEnv("DEPTH", "10");
  expect(await p.wouldRun()).toEqual(["a: inherited variable $DEPTH changed"]);
  vi.stubEnv("GENOME", "hg38");
  p.edit("run:", "ignore: [$DEPTH], run:");
  expect(await p.wouldRun()).toEqual(["a: inherited variable $GENOME changed"]);
});

test("a called shell script gets the variables that it names, and is outdated by them", async () => {
  const files = {
    ...SHEET,
    "call.sh": '#!/bin/bash\n. "$(dirname "$0")/lib.sh"; ref=own; say "$fastq $ref" > "$id.txt"',
    "lib.sh": 'say() { local fastq=$1; echo "$fastq $depth"; }',
  };
  const text = eachRow("./call.sh").replace("vars: {", "vars: { depth: 30, ref: [a, b],");
  const p = await finished(text, files);
  expect(p.read("y.txt")).toBe("y.fq own 30\n");
  p.write("y.fq", "other");
  expect(await p.wouldRun()).toEqual(["a[y]: file y.fq changed (named by $fastq)"]);
  p.write("y.fq", "y");
  p.remove("call.sh");
  expect(await p.wouldRun()).toEqual([]);
  p.edit("30", "40");
  expect(await p.wouldRun()).toEqual(["a[x]: $depth changed", "a[y]: $depth changed"]);
});

test("a variable that only arithmetic names reaches the task, unless the script sets it", async () => {
  const run = "for ((i = 0; i < 2; i++)); do echo $((start + i)); done > o";
  const p = await finished(`vars: { start: 10, i: [a, b] }\n${running(run)}`);
  expect(p.read("o")).toBe("10\n11\n");
  p.edit("10", "20");
  expect(await p.wouldRun()).toEqual(["a: $start changed"]);
});

test("a follow-up's work from another shell records the submit's variables", async () => {
  vi.stubEnv("GENOME", "hg19");
  const p = await project(`
    vars: { part: { lines: parts.txt, after: split } }
    jobs:
      split: { run: echo x > parts.txt }
      count: { each: part, run: echo "$GENOME" > said }`);
  vi.stubEnv("GENOME", "hg38");
  await p.drain();
  expect(p.read("said")).toBe("hg19\n");
  expect(await p.wouldRun()).toEqual(["count[x]: inherited variable $GENOME changed"]);
});

test.each([
  ["[raeds.fq]", "raeds.fq does not exist"],
  ['["*.fastq"]', "nothing matches *.fastq"],
  ['{ fq: { first: ["*.fastq", raw.fq] } }', "nothing matches *.fastq | raw.fq"],
  ['[{ optional: raeds.fq }, { optional: "*.fastq" }, "s3://bucket/a"]', undefined],
  ['{ fq: { first: ["*.fq", raw.fq] } }', undefined],
])("with the inputs %s, the task fails before its script: %s", async (inputs, detail) => {
  const p = await finished(running("touch ran", `inputs: ${inputs}`), { "reads.fq": "" });
  const ending = detail ? { state: "failed", reason: "input", detail } : { state: "done" };
  expect(await p.task("a")).toMatchObject(ending);
  expect(p.has("ran")).toBe(!detail);
});

test("an optional input that appears outdates its task", async () => {
  const p = await finished(running("true", "inputs: [{ optional: extra.txt }]"));
  p.write("extra.txt", "");
  expect(await p.wouldRun()).toEqual(["a: input extra.txt was added"]);
});

test("caches and swap files never count, and `ignore` takes patterns", async () => {
  const p = await finished(running("true", 'inputs: [lib], ignore: ["lib/**/*.tmp"]'), {
    "lib/a.py": "",
  });
  const names = ["__pycache__/a.pyc", ".nfs0001", ".DS_Store", ".a.py.swp", "a.py~", "x/y/b.tmp"];
  for (const name of names) p.write(`lib/${name}`, "");
  expect(await p.wouldRun()).toEqual([]);
});

test("a new file is seen although as many others have come to be ignored", async () => {
  const p = await finished(running("true", "inputs: [lib]"), { "lib/a": "", "lib/cache/b": "" });
  p.edit("inputs:", "ignore: [lib/cache], inputs:");
  p.write("lib/c", "");
  expect(await p.wouldRun()).toEqual(["a: input lib/c was added"]);
});

test.each([
  ["a list", 'inputs: ["own/${s}", "data/${all_n}"]', "true", "input data/7 changed"],
  ["a folder", 'inputs: ["own/${s}", data]', "true", "input data/7 changed"],
  ["values", "", ': "$s" "${all_f[@]}"', "file data/7 changed (named by $all_f)"],
  ["an accepted folder", "inputs: [data]", "true", "input data/7 changed"],
])("the stamps of %s that tasks share are stored once", async (what, inputs, run, why) => {
  const files = { "own/x": "", "own/y": "" };
  for (let n = 1; n <= 150; n++) files[`data/${n}`] = `${n}`;
  const vars = 'vars: { s: [x, y], n: { from: 1, to: 150 }, f: "data/${n}" }\n';
  const p = await finished(vars + running(run, `each: s, ${inputs}`), files, {
    accept: what.includes("accepted") ? ["a"] : [],
  });
  expect(readdirSync(join(p.workdir, ".flow/p/stamps"))).toHaveLength(1);
  p.touch("data/7", 1_000_000);
  expect(await p.wouldRun()).toEqual([]);
  p.write("data/7", "8");
  expect(await p.wouldRun()).toEqual([`a[x]: ${why}`, `a[y]: ${why}`]);
});

test("a checkpoint outlives what the task writes, and not an edit to what it names", async () => {
  const run = "cat cfg.yaml; echo x >> ckpt; bash add.sh metrics.csv; false";
  const p = await finished(running(run, "outputs: [out], keep: [ckpt]"), {
    ...APPEND,
    "cfg.yaml": "1",
  });
  await p.finish();
  await p.finish();
  expect(p.read("ckpt")).toBe("x\nx\nx\n");
  p.write("cfg.yaml", "2");
  await p.finish();
  expect(p.read("ckpt")).toBe("x\n");
});

test("a checkpoint does not outlive an edit that was made during its attempt, or after the next", async () => {
  const run = `cat cfg.yaml >> ckpt; ${PAUSE}; false`;
  const p = await project(running(run, "keep: [ckpt]"), { "cfg.yaml": "1" });
  const attempt = async (meanwhile = () => {}) => {
    const [element] = p.double.startable;
    await p.double.start(element);
    meanwhile();
    await p.double.finish(element, 0);
    return p.read("ckpt");
  };
  await attempt(() => p.write("cfg.yaml", "2"));
  await submit(p.target);
  expect(await attempt()).toBe("2");
  await sleep(80);
  p.write("cfg.yaml", "3");
  await submit(p.target);
  expect(await attempt()).toBe("3");
  await submit(p.target);
  expect(await attempt()).toBe("33");
});
