// Every attempt is a transaction: it starts with nothing at its outputs, and no user's file is lost.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { setAsideVersions } from "../../src/files/set-aside.js";
import { RunPaths } from "../../src/store/paths.js";
import { cancel, clean, resubmit, status, submit } from "../model/api.js";
import { finished, PAUSE, project, said } from "./project.js";

/** Each set-aside file of a task, as `VERSION PATH: CONTENTS`. */
function aside(p, id = "a") {
  return setAsideVersions(new RunPaths(p.workdir, "p"), id).flatMap(({ kind, attempt, files }) =>
    files.flatMap(({ path, location }) => {
      const found = execFileSync("find", [location, "-type", "f"], { cwd: p.workdir }).toString();
      return found
        .split("\n")
        .filter(Boolean)
        .sort()
        .map(
          (file) =>
            `${kind}-${attempt} ${path}${file.slice(location.length)}: ${p.read(file).trim()}`,
        );
    }),
  );
}

const refusal = (promise) =>
  promise.then(
    () => "not refused",
    ({ problems }) => problems.map(({ message, hint }) => `${message}\n${hint}`).join("\n"),
  );
const job = (run, more = "") =>
  `jobs: { a: { inputs: [in], outputs: [out], run: '${run}'${more} } }`;
const APPENDS = job("cat in >> out; ! grep -q bad in || exit 1");
const KILLS = job("cat in >> out; ! grep -q bad in || kill -KILL $PPID $$");

test.each([
  ["appends", "cat in >> out"],
  ["skips what exists", "test -e out || cp in out"],
])("a script that %s gives what it would in an empty folder", async (_, run) => {
  const p = await finished(job(run), { in: "1\n" });
  p.write("in", "2\n");
  await p.finish();
  expect([p.read("out"), readdirSync(join(p.workdir, ".flow/.set-aside/p"))]).toEqual(["2\n", []]);
});

test("the last good result and every failed one stay until an attempt succeeds", async () => {
  const p = await finished(APPENDS, { in: "good\n" });
  p.write("in", "bad\n");
  await p.finish();
  await p.finish();
  expect([p.has("out"), aside(p)]).toEqual([
    false,
    ["before-2 out: good", "failed-2 out: bad", "failed-3 out: bad"],
  ]);
  p.write(".flow/.set-aside/p/a/failed-3/out", "mended by hand");
  p.write("in", "better\n");
  await p.finish();
  expect([p.read("out"), aside(p)]).toEqual(["better\n", ["failed-3 out: mended by hand"]]);
});

test("the next submit sets aside what a killed attempt left, once, and keeps it", async () => {
  const p = await finished(KILLS, { in: "good\n" });
  p.write("in", "bad\n");
  await p.finish();
  await submit(p.target, { skipFailed: true, dryRun: true });
  expect(p.read("out")).toBe("bad\n");
  await submit(p.target, { skipFailed: true });
  expect([p.has("out"), aside(p)]).toEqual([false, ["before-2 out: good", "killed-2 out: bad"]]);
  p.write("out", "mine");
  p.write("in", "better\n");
  expect(await refusal(submit(p.target))).toContain("out has changed since a made it");
  p.remove("out");
  await p.finish();
  expect([p.read("out"), aside(p)]).toEqual(["better\n", ["killed-2 out: bad"]]);
});

test("a kill after any move or removal loses nothing, and the next submit finishes", async () => {
  const run = "mkdir out; cat in >> out/x; test -e tried || { : > tried; exit 1; }";
  const p = await finished(job(run, ", retry: 1, ignore: [tried]"), { in: "0\n" });
  let calls = 0;
  for (let wasKilled = true; wasKilled; ) {
    calls++;
    p.remove("tried");
    p.write("calls", "");
    p.write("out/notes", `mine ${calls}`);
    p.write("in", `${calls}\n`);
    await submit(p.target);
    // These doubles do the work, and then kill the wrapper at the nth call.
    for (const name of ["mv", "rm"]) {
      const kill = `[ "$(wc -l < calls)" != ${calls} ] || kill -KILL $PPID`;
      p.write(
        `bin/${name}`,
        `#!/bin/sh\n/bin/${name} "$@"; code=$?; echo >> calls; ${kill}; exit $code`,
      );
    }
    wasKilled = p.run("a", 1, { PATH: `${p.workdir}/bin:/usr/bin:/bin` }) === null;
    p.write("tried", "");
    await p.finish();
    expect([p.read("out/x"), p.has("out/notes")]).toEqual([`${calls}\n`, false]);
  }
  // Only the half output of a killed try may be left beside the user's files.
  const kept = aside(p).filter((line) => !/^(killed|failed)-\d+ out\/x/.test(line));
  const notes = Array.from({ length: calls }, (_, n) => `out/notes: mine ${n + 1}`);
  expect(kept.map((line) => line.replace(/^before-\d+ /, ""))).toEqual(notes);
  expect(calls).toBeGreaterThan(6);
});

test("a result that comes after its task was replaced is deleted like any other", async () => {
  const p = await project(job(`[[ -e out.ran ]] || { ${PAUSE}; }; touch out.ran; echo 1 >> out`), {
    in: "",
  });
  const [element] = p.double.startable;
  await p.double.start(element);
  p.edit("echo 1", "echo 2");
  await submit(p.target);
  await p.double.finish(element, 0);
  await p.drain();
  expect([p.read("out"), aside(p)]).toEqual(["2\n", []]);
});

test("a large write-protected folder is replaced, and nothing is deleted through a link", async () => {
  const run = "mkdir -p out/a out/b; touch out/a/{1..30} out/b/x; chmod a-w out out/a";
  const p = await finished(job(run), { in: "" });
  execFileSync("sh", ["-c", "chmod u+w out"], { cwd: p.workdir });
  await submit(p.target, { from: ["a"] });
  execFileSync("sh", ["-c", "mv out/b moved; ln -s $PWD/moved out/b; chmod u-w out"], {
    cwd: p.workdir,
  });
  await p.drain();
  expect([
    p.has("moved/x"),
    readdirSync(join(p.workdir, ".flow/.set-aside/p/a/before-2/out")),
  ]).toEqual([true, ["b"]]);
  execFileSync("chmod", ["-R", "u+w", p.workdir]);
});

test("a foreign file refuses the submit, which names each way out and changes nothing", async () => {
  const p = await finished("vars: { k: 1 }\njobs: { z: { run: ls } }", {
    in: "new\n",
    out: "mine",
  });
  p.edit("z: { run: ls }", "a: { outputs: [out, empty], run: cp in out; touch empty }");
  execFileSync("mkdir", ["-p", join(p.workdir, "empty/deep")]);
  const before = readdirSync(join(p.workdir, ".flow/p/steps"));
  const same = `--workdir ${p.workdir} --set k=2`;
  expect(await refusal(submit(p.target, { set: { k: "2" } }))).toBe(
    "a would write over out, which this run has no record of making\n" +
      `Take it as the result: flow submit ${same} --accept-existing\n` +
      `Set it aside and run:  flow submit ${same} --overwrite`,
  );
  expect(readdirSync(join(p.workdir, ".flow/p/steps"))).toEqual(before);
  await p.finish({ overwrite: true });
  await p.finish({ from: ["a"] });
  expect([p.read("out"), aside(p)]).toEqual(["new\n", ["before-1 out: mine"]]);
});

test.each([{}, { acceptExisting: true }])(
  "a folder that only git keeps is empty: %j",
  async (flags) => {
    const p = await finished(job("mkdir out; cp in out/x"), { in: "1", "out/.gitkeep": "" }, flags);
    expect([p.read("out/x"), aside(p)]).toEqual(["1", ["before-1 out/.gitkeep: "]]);
  },
);

test("another run in the same folder is refused, and leaves no state", async () => {
  const p = await finished(job("cp in out"), { in: "" });
  expect(await refusal(submit({ ...p.target, name: "trial" }))).toContain("no record of making");
  expect(readdirSync(join(p.workdir, ".flow"))).toEqual(["p"]);
});

test("another run is refused while the first has yet to write, but not once that is cancelled", async () => {
  const p = await project(job("cp in out"), { in: "" });
  const trial = { ...p.target, name: "trial" };
  expect(await refusal(submit(trial))).toContain('a would write out, as the run "p" is about to');
  await cancel(p.target);
  expect(await refusal(submit(trial))).toBe("not refused");
});

test("a file that a script only moved is kept, and a copy that the new result has too is not", async () => {
  const run =
    "mkdir out; touch out/made; cp -p in out; mv raw$FLOW_ATTEMPT out; ((FLOW_ATTEMPT > 1))";
  const files = { in: "", raw1: "1", raw2: "2", raw3: "3" };
  const p = await project(job(run), files);
  for (const name of Object.keys(files)) p.touch(name, 1_000_000);
  await p.drain();
  await p.finish();
  await p.finish({ from: ["a"] });
  expect(aside(p)).toEqual(["failed-1 out/raw1: 1", "before-3 out/raw2: 2"]);
});

test.each([
  ["failed", finished],
  ["is queued", project],
])("a task that %s has no claim to the file at a new output", async (_, start) => {
  const p = await start("jobs: { a: { fresh: false, outputs: [x], run: exit 1 } }", {
    notes: "mine",
  });
  p.edit("[x]", "[notes]");
  expect(await refusal(submit(p.target))).toContain("a would write over notes");
});

test("an adopted file is kept when its task runs after all", async () => {
  const p = await finished(
    job("cp in out"),
    { in: "new\n", out: "mine" },
    { acceptExisting: true },
  );
  expect(await p.finish({ from: ["a"] })).toEqual(["a"]);
  expect(aside(p)).toEqual(["before-1 out: mine"]);
});

const CHAIN = `jobs:
  a: { outputs: [out], run: echo 1 > out }
  b: { needs: a, outputs: [copy], run: 'cat ou? > copy' }`;

test.each([
  [{ overwrite: true }, "1\n", ["before-2 out: edited"]],
  [{ accept: ["a"] }, "edited", []],
])(
  "a changed output outdates its task and refuses the submit, until %j",
  async (way, copy, kept) => {
    const p = await finished(CHAIN);
    p.write("out", "edited");
    expect((await p.states()).a).toBe("outdated");
    expect(await refusal(submit(p.target))).toMatch(
      /^out has changed since a made it\n.* --accept a\n/,
    );
    await p.finish(way);
    expect([p.read("copy"), aside(p), await p.wouldRun()]).toEqual([copy, kept, []]);
  },
);

test("a link is not changed by a change of its target", async () => {
  const p = await finished(
    "jobs: { a: { inputs: [in], outputs: [soft, hard], run: ln -s in soft; ln in hard } }",
    { in: "1" },
  );
  p.write("in", "22");
  expect(await p.finish()).toEqual(["a"]);
});

test("a file that was added to an output folder outdates nothing, and is kept", async () => {
  const p = await finished(job("mkdir out; cp in out/x"), { in: "1" });
  p.write("out/sub/figure", "mine");
  expect(await p.wouldRun()).toEqual([]);
  p.write("in", "2");
  expect(await said((listener) => submit(p.target, listener))).toEqual([
    '"a" will set aside out/sub/figure, and flow keeps it until: flow clean --set-aside',
  ]);
  await p.drain();
  expect(aside(p)).toEqual(["before-2 out/sub/figure: mine"]);
});

test("a file that comes while the task is queued is kept too", async () => {
  const p = await finished(job("cp in out"), { in: "1" });
  await submit(p.target, { from: ["a"] });
  p.write("out", "2");
  await p.drain();
  expect([p.read("out"), aside(p)]).toEqual(["1", ["before-2 out: 2"]]);
});

test("the run still knows its own files after many attempts that never ran, and a clean", async () => {
  const p = await finished(
    `jobs:
    first: { inputs: [in], run: grep good in }
    a: { needs: first, outputs: [out], run: echo 1 >> out }`,
    { in: "good" },
  );
  p.write("in", "bad");
  await p.finish();
  await clean(p.target);
  p.write("in", "good");
  await p.finish();
  expect([p.read("out"), aside(p)]).toEqual(["1\n", []]);
});

test("outputs under an earlier value stay, and are the task's own when that value returns", async () => {
  const p = await finished(
    'vars: { k: 1 }\njobs: { a: { outputs: ["out.${k}"], run: echo x >> "out.$k" } }',
  );
  for (const k of ["2", "3"]) await p.finish({ set: { k } });
  await clean(p.target);
  await p.finish({ set: { k: "1" } });
  expect([p.read("out.1"), p.read("out.2"), aside(p)]).toEqual(["x\n", "x\n", []]);
});

test("fresh: false moves nothing, and a file that it changes in place is no obstacle", async () => {
  const text =
    "jobs: { a: { fresh: false, inputs: [db], outputs: [db, dir], run: echo 1 >> db; exit 1 } }";
  const p = await finished(text, { db: "0\n", "dir/mine": "" });
  await resubmit(p.target);
  await p.drain();
  expect([p.read("db"), p.has("dir/mine"), p.has(".flow/.set-aside")]).toEqual([
    "0\n1\n1\n",
    true,
    false,
  ]);
});

test("a file that a task found under fresh: false does not become its own", async () => {
  const p = await finished(job("mkdir -p out; cp in out/x", ", fresh: false"), {
    in: "1",
    "out/mine": "mine",
  });
  p.edit(", fresh: false", "");
  await p.finish({ from: ["a"] });
  expect(aside(p)).toEqual(["before-2 out/mine: mine"]);
});

test("a change of fresh reaches a task that is queued", async () => {
  const p = await finished(job("echo 1 >> out"), { in: "" });
  await submit(p.target, { from: ["a"] });
  p.edit("outputs:", "fresh: false, outputs:");
  await p.finish();
  expect([p.read("out"), await p.wouldRun()]).toEqual(["1\n1\n", []]);
});

const TRAINS = `vars: { rate: 1 }
jobs:
  a:
    inputs: [in]
    outputs: [model]
    keep: [model/checkpoint]
    run: mkdir -p model; echo "$rate $(< in)" >> model/checkpoint; touch model/half; test -e finish`;

test.each([
  ["nothing", () => {}, "1 x\n1 x\n"],
  ["a value", (p) => p.edit("rate: 1", "rate: 2"), "2 x\n"],
  ["the script", (p) => p.edit("touch", "touch -m"), "1 x\n"],
  ["an input", (p) => p.write("in", "y"), "1 y\n"],
])(
  "a checkpoint is resumed from only if nothing has changed: %s",
  async (_, change, checkpoint) => {
    const p = await finished(TRAINS.replace("test -e finish", "((FLOW_ATTEMPT > 1))"), { in: "x" });
    expect([p.has("model/checkpoint"), p.has("model/half")]).toEqual([true, false]);
    change(p);
    await p.finish();
    expect(p.read("model/checkpoint")).toBe(checkpoint);
  },
);

test("a checkpoint outlasts what its task writes beside it, but not an edit of a file that it names", async () => {
  const run = "cat ref >> checkpoint; echo 1 | tee -a progress; exit 1";
  const p = await finished(`jobs: { a: { keep: [checkpoint], run: ${run} } }`, { ref: "x" });
  await p.finish();
  await p.finish();
  expect(p.read("checkpoint")).toBe("xxx");
  p.write("ref", "y");
  await p.finish();
  expect(p.read("checkpoint")).toBe("y");
});

test("a checkpoint is set aside if an input changes while the task is queued", async () => {
  const p = await finished(TRAINS, { in: "x" });
  await submit(p.target);
  p.write("in", "y");
  await p.drain();
  expect(p.read("model/checkpoint")).toBe("1 y\n");
});

test.each(["train.sh", "config"])(
  "a checkpoint is set aside if %s is edited while the task is queued",
  async (name) => {
    const text = "jobs: { a: { keep: [ckpt], run: bash train.sh config } }";
    const p = await finished(text, { "train.sh": "echo 1 >> ckpt; exit 1", config: "" });
    await submit(p.target);
    p.write(name, `${p.read(name)}\n`);
    p.touch(name, Date.now() / 1000 + 1);
    await p.drain();
    expect(p.read("ckpt")).toBe("1\n");
  },
);

test("a copy with an old time in a keep folder is the task's own", async () => {
  const run = "test -e work/ref || cp -p ref work/ref; cat work/ref > work/result";
  const p = await project(
    `jobs: { a: { inputs: [ref], keep: [work/], outputs: [work/result], run: ${run} } }`,
    { ref: "1" },
  );
  p.touch("ref", 1_000_000);
  await p.drain();
  p.write("ref", "2");
  await p.finish();
  expect(p.read("work/result")).toBe("2");
});

test("a checkpoint is not resumed from once the state has been removed", async () => {
  const p = await finished(TRAINS, { in: "x" });
  await clean(p.target, { all: true });
  p.edit("rate: 1", "rate: 2");
  await p.finish();
  expect(p.read("model/checkpoint")).toBe("2 x\n");
});

test("a user's file in a keep path stays when the task's own is set aside", async () => {
  const text = TRAINS.replace("[model/checkpoint]", "[model]");
  const p = await project(text, { in: "x", "model/notes": "mine" });
  p.touch("model/notes", 1_000_000);
  await p.drain();
  p.edit("rate: 1", "rate: 2");
  await p.finish();
  expect([p.read("model/checkpoint"), p.read("model/notes")]).toEqual(["2 x\n", "mine"]);
});

test("--overwrite holds for the jobs that a follow-up job expands", async () => {
  const text = `vars: { part: { lines: parts, after: split } }
jobs:
  split: { run: echo x > parts }
  a: { each: part, outputs: ["\${part}.out"], run: echo new > "$part.out" }`;
  const p = await finished(text, { "x.out": "mine" }, { overwrite: true });
  expect([p.read("x.out"), aside(p, "a[x]")]).toEqual(["new\n", ["before-1 x.out: mine"]]);
});

test("only clean --set-aside deletes a kept file, also once the state is gone", async () => {
  const p = await finished(
    job("cp in out"),
    { in: "", "out/x": "mine", "real/y": "" },
    { overwrite: true },
  );
  symlinkSync(join(p.workdir, "real"), join(p.workdir, ".flow/.set-aside/p/a/before-1/out/link"));
  expect((await clean(p.target)).setAside.files).toBe(2);
  await clean(p.target, { all: true });
  expect(aside(p)).toEqual(["before-1 out/x: mine"]);
  const { deleted, setAside } = await clean(p.target, { setAside: true });
  expect([
    deleted.files,
    setAside.files,
    p.has("real/y"),
    existsSync(join(p.workdir, ".flow")),
  ]).toEqual([2, 0, true, false]);
});

const COHORT = `vars: { s: [A, B] }
jobs:
  align: { each: s, outputs: { bam: "\${s}.bam", log: "\${s}.log" }, run: touch "$bam" "$log" }
  call: { each: s, inputs: ["\${align.bam}"], outputs: ["\${s}.vcf"], run: 'touch "$s.vcf"' }
  hello: { run: "true" }`;

test("--accept-existing takes the tasks whose outputs exist and whose needs are accepted", async () => {
  const old = { "A.bam": "", "A.log": "", "A.vcf": "", "B.bam": "", "B.vcf": "" };
  const p = await project(COHORT, old, { acceptExisting: true });
  expect((await status(p.target)).counts).toEqual({ done: 2, queued: 3 });
  expect(await p.states()).toMatchObject({ "align[A]": "done", "call[A]": "done" });
  await p.drain();
  expect(aside(p, "call[B]")).toEqual(["before-1 B.vcf: "]);
});

test.each([
  [
    "a reader",
    { "A.log": "" },
    ["align[A]"],
    "--accept: align[A] has no A.bam, and call[A] is still to read it",
  ],
  ["the user", { "A.bam": "" }, ["align[A]", "call[A]"], "--accept: call[A] has no A.vcf"],
  ["nobody", { "A.bam": "" }, ["align[A]"], "not refused"],
  ["nobody any more", { "A.vcf": "" }, ["align[A]", "call[A]"], "not refused"],
])("--accept of a task whose missing output is wanted by %s", async (_, files, accept, first) => {
  expect((await refusal(project(COHORT, files, { accept }))).split("\n")[0]).toBe(first);
});

test.each([
  ["echo $scaled", {}, /^--accept-existing: the outputs of "a" were not made with the random/],
  ["echo $scaled", { accept: ["a"] }, /not refused/],
  ["echo", {}, /not refused/],
])("--accept-existing over random values: %s %j", async (run, more, message) => {
  const text = `vars: { seed: { seeds: 1 }, scaled: "\${seed}0" }
jobs: { a: { outputs: [out], run: ${run} > out } }`.replace("seeds", "random");
  expect(await refusal(project(text, { out: "" }, { acceptExisting: true, ...more }))).toMatch(
    message,
  );
});

test("an output that the early stop gave its old time is still the task's own", async () => {
  const p = await finished(
    `jobs:
    a: { complete-outputs: true, inputs: [in], outputs: [out], run: head -c 1 in > out }
    b: { inputs: [out], run: cat out }`,
    { in: "1" },
  );
  await sleep(1100);
  for (const text of ["1x", "2"]) {
    p.write("in", text);
    await p.finish();
  }
  expect([p.read("out"), aside(p)]).toEqual(["2", []]);
});

test("a checkpoint is not resumed from by a job of another name, nor when that is taken back", async () => {
  const run = "[ -e ckpt ] || echo $lr > ckpt; cp ckpt model";
  const p = await finished(`vars: { lr: v1 }\njobs: { train: { keep: [ckpt], run: "${run}" } }`);
  p.edit("v1 }\njobs: { train", "v2 }\njobs: { fit");
  await p.finish();
  expect(p.read("model")).toBe("v2\n");
  p.edit("v2 }\njobs: { fit", "v1 }\njobs: { train");
  await p.finish({ from: ["train"] });
  expect(p.read("model")).toBe("v1\n");
});

test("a file that was saved in an output folder during its task outlives a rerun", async () => {
  const run = `mkdir run; echo > run/epoch$n.pt; ${PAUSE}`;
  const p = await project(`vars: { n: 7 }\njobs: { a: { outputs: [run], run: "${run}" } }`);
  const [element] = p.double.startable;
  await p.double.start(element);
  p.write("run/notes.md", "mine");
  await p.double.finish(element, 0);
  p.edit(`; ${PAUSE}`, "");
  p.edit("n: 7", "n: 12");
  await p.finish();
  const old = ".flow/.set-aside/p/a/before-2/run";
  expect([p.read(`${old}/notes.md`), p.has(`${old}/epoch7.pt`)]).toEqual(["mine", false]);
});

test.each([
  ["cat raw.txt > plain; rm raw.txt", true],
  ["cat raw.txt > plain", false],
])("a temp file stays if it is the only copy of raw data: `%s`", async (run, stays) => {
  const text = `jobs:
    unpack: { outputs: [plain], temp: [plain], run: "${run}" }
    use: { inputs: [plain], outputs: [n], run: wc -c plain > n }`;
  const p = await finished(text, { "raw.txt": "reads" });
  await p.finish();
  expect([await p.states(), p.has("plain")]).toEqual([{ unpack: "done", use: "done" }, stays]);
});

test("a parent whose wrapper died just before its record is done for its children too", async () => {
  const p = await project(
    `jobs:
    a: { run: cat ref.txt }
    b: { needs: { job: a, when: always }, run: cut -f2 "$FLOW_UPSTREAM" > seen }`,
    { "ref.txt": "1" },
  );
  await p.double.start(p.double.startable[0]);
  p.remove(".flow/p/steps/1/0/0.done");
  expect(await p.states()).toEqual({ a: "done", b: "queued" });
  p.write("ref.txt", "2");
  expect((await p.wouldRun())[0]).toBe("a: file ref.txt changed (named in run)");
  await p.drain();
  expect(p.read("seen")).toBe("state\ndone\n");
});

const RESUMES = `vars: { lr: v1 }
jobs:
  train:
    outputs: [model]
    keep: [ckpt]
    run: '[ -e ckpt ] || echo $lr $(cat version) > ckpt; test -e "$(echo go)"; cp ckpt model'`;

test("a checkpoint is not resumed from by a run of another name", async () => {
  const p = await finished(RESUMES, { version: "a" });
  p.write("go", "");
  await submit({ ...p.target, name: "other" }, { set: { lr: "v2" } });
  await p.drain();
  expect(p.read("model")).toBe("v2 a\n");
  await p.finish({ overwrite: true });
  expect(p.read("model")).toBe("v1 a\n");
});

test("--overwrite of a result that the run did not make sets its checkpoint aside too", async () => {
  const files = { version: "a", go: "", model: "old", ckpt: "old" };
  const p = await finished(RESUMES, files, { overwrite: true });
  expect([p.read("model"), aside(p, "train")]).toEqual([
    "v1 a\n",
    ["before-1 model: old", "before-1 ckpt: old"],
  ]);
});

test("--from does not resume from a checkpoint, even if its attempt never starts", async () => {
  const text = RESUMES.replace("cat version", "cat $(echo version)").replace(
    "$(echo v",
    "v$(echo ",
  );
  const p = await finished(text, { version: "a", go: "" });
  p.write("version", "b");
  expect(await p.wouldRun()).toEqual([]);
  await submit(p.target, { from: ["train"] });
  await cancel(p.target);
  await p.finish();
  expect(p.read("model")).toBe("v1 b\n");
});

test.each([
  ["an edit of a file that it names", "config", "2\n"],
  ["the task's own new file", "other", "1\n1\n"],
])("a retry in place resumes from a checkpoint, or not, after %s", async (_, edited, result) => {
  const run = `cat config >> ckpt; bash add.sh metrics.csv; ((FLOW_ATTEMPT > 1)) || { ${PAUSE}; false; }`;
  const job = { keep: ["ckpt"], retry: 1, run };
  const files = { config: "1\n", "add.sh": 'echo $$ >> "$1"' };
  const p = await project(JSON.stringify({ jobs: { a: job } }), files);
  const [element] = p.double.startable;
  await p.double.start(element);
  p.write(edited, "2\n");
  await p.double.finish(element, 0);
  expect([p.read("ckpt"), await p.wouldRun()]).toEqual([result, []]);
});

test("an old file that the script writes costs its retries one checkpoint at most", async () => {
  const run = "echo x >> ckpt; sleep 0.02; bash add.sh metrics.csv; (($(wc -l < ckpt) == 3))";
  const files = { "metrics.csv": "old\n", "add.sh": 'echo $$ >> "$1"' };
  const p = await finished(
    JSON.stringify({ jobs: { a: { keep: ["ckpt"], retry: 3, run } } }),
    files,
  );
  expect(p.read("ckpt")).toBe("x\nx\nx\n");
});
