// Which changes to inputs and called scripts make a task outdated, and which do not.
import { execFileSync } from "node:child_process";
import { renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { submit } from "../model/api.js";
import { finished, PAUSE, project } from "./project.js";

const LARGE = "x".repeat(2 ** 20 + 1);
const reading = (inputs, run = "true") => `jobs: { a: { inputs: ${inputs}, run: '${run}' } }`;

test("a small input is compared by its contents", async () => {
  const p = await finished(reading("[in.txt]"), { "in.txt": "one" });
  p.touch("in.txt", 1_000_000);
  expect(await p.wouldRun()).toEqual([]);
  p.write("in.txt", "two");
  expect(await p.wouldRun()).toEqual(["a: input in.txt changed"]);
  p.write("in.txt", "one");
  expect(await p.wouldRun()).toEqual([]);
});

test("a large input is compared by its size and the finest time that both stamps have", async () => {
  const p = await project(reading("[big]"), { big: LARGE });
  p.touch("big", 1_000_000.678);
  await p.drain();
  p.touch("big", 1_000_000);
  expect(await p.wouldRun()).toEqual([]);
  for (const time of [1_000_001, 1_000_000.25]) {
    p.touch("big", time);
    expect(await p.wouldRun()).toEqual(["a: input big changed"]);
  }
});

test("odd characters in a name do not confuse the record of a file", async () => {
  const names = ["a b", "new\nline", "back\\n", "-x", "@", "*", "$(touch ran)", "é]"];
  const files = Object.fromEntries(names.map((name) => [`data/${name}`, name]));
  const p = await finished(reading("[data]"), files);
  for (const name of names) p.touch(`data/${name}`, 1_000_000);
  expect(await p.wouldRun()).toEqual([]);
  p.write("data/new\nline", "new\nLINE");
  expect(await p.wouldRun()).toEqual(["a: input data/new\nline changed"]);
  expect(p.has("ran")).toBe(false);
});

test.each([
  ["[data]", "data/deep/new.R"],
  ["[data/]", "data/deep/new.R"],
  ['["data/*/*.R"]', "data/deep/new.R"],
  ['["d[a]ta/de?p"]', "data/deep/new.R"],
  ["[.]", "./data/deep/new.R"],
])("with the inputs %s, a file may be added, changed or removed", async (inputs, added) => {
  const p = await finished(reading(inputs), { "data/deep/old.R": "old", "data/deep/b.R": "b" });
  expect(await p.wouldRun()).toEqual([]);
  const old = added.replace("new", "old");
  p.write(added, "new");
  expect(await p.wouldRun()).toEqual([`a: input ${added} was added`]);
  p.remove(added);
  p.write(old, "OLD");
  expect(await p.wouldRun()).toEqual([`a: input ${old} changed`]);
  p.remove(old);
  expect(await p.wouldRun()).toEqual([`a: input ${old} was removed`]);
});

test("a pattern leaves out hidden files and other endings, and a deleted folder reruns nothing", async () => {
  const p = await finished(reading('["code/*.R", data]'), { "code/a.R": "", "data/x": "" });
  p.write("code/.hidden.R", "");
  p.write("code/notes.txt", "");
  p.remove("data");
  expect(await p.wouldRun()).toEqual([]);
});

test.each([
  ["echo $$ > data/index", "data/index was added"],
  ["rm data/y", "data/y was removed"],
  ["echo $$ > data/y", "data/y changed"],
])("`%s` in an input folder outdates the task, unless it is ignored", async (run, what) => {
  const p = await finished(reading("[data]", run), { "data/x": "", "data/y": "" });
  expect(await p.wouldRun()).toEqual([`a: input ${what} while the task ran`]);
  p.edit("inputs:", "ignore: [data/index, ./data/y], inputs:");
  expect(await p.wouldRun()).toEqual([]);
});

test("tasks that write their outputs into the folder that they all read stay done", async () => {
  const p = await finished(
    `vars: { s: [x, y] }
jobs: { a: { each: s, inputs: [data], outputs: ["data/\${s}.out"], run: 'echo $$ > data/$s.out' } }`,
    { "data/ref": "1" },
  );
  await p.finish({ from: ["a[y]"] });
  expect([await p.wouldRun(), await p.notes()]).toEqual([[], []]);
});

test("a folder with a loop of links is listed once", async () => {
  const p = await project(reading("[data]"), { "data/sub/x": "" });
  for (const name of ["one", "two"]) symlinkSync("..", join(p.workdir, "data/sub", name));
  await p.drain();
  expect(await p.wouldRun()).toEqual([]);
  p.write("data/sub/x", "more");
  expect(await p.wouldRun()).toEqual(["a: input data/sub/x changed"]);
});

test("an input that changes under a task makes it outdated, even once it is changed back", async () => {
  const p = await project(reading("[in.txt]", PAUSE), { "in.txt": "one" });
  const [element] = p.double.startable;
  await p.double.start(element);
  expect(await p.wouldRun()).toEqual([]);
  p.write("in.txt", "two");
  expect(await p.wouldRun()).toEqual(["a: input in.txt changed"]);
  await p.double.finish(element, 0);
  p.write("in.txt", "one");
  expect(await p.wouldRun()).toEqual(["a: input in.txt changed while the task ran"]);
});

test.each([
  ["[in.txt]", "true", "in.txt", "input in.txt"],
  ["{ table: in.txt }", 'cat "$table"; touch marker', "in.txt", "input in.txt"],
  ["[data]", "ls data", "data/a.txt", "input data/a.txt"],
  ["[]", "true --config cfg.yaml", "cfg.yaml", "file cfg.yaml"],
  ["[]", "sh step.sh", "step.sh", "script step.sh"],
])(
  "with inputs %s, `%s` is outdated by an edit that is taken back while it runs",
  async (inputs, run, path, what) => {
    const p = await project(reading(inputs, `${PAUSE}; ${run}`), { [path]: "true one\n" });
    const [element] = p.double.startable;
    await p.double.start(element);
    p.write(path, "true two\n");
    p.write(path, "true one\n");
    await p.double.finish(element, 0);
    expect(await p.wouldRun()).toEqual([
      expect.stringContaining(`a: ${what} was rewritten while the task ran`),
    ]);
    await submit(p.target);
    const [again] = p.double.startable;
    await p.double.start(again);
    await p.double.finish(again, 0);
    expect(await p.wouldRun()).toEqual([]);
  },
);

test("a submit replaces a running task whose input was rewritten since it started", async () => {
  const p = await project(reading("[in.txt]", `${PAUSE}; sh a.sh`), { "in.txt": "1", "a.sh": "" });
  p.write("a.sh", "");
  await p.double.start(p.double.startable[0]);
  expect(await p.wouldRun()).toEqual([]);
  p.write("in.txt", "1");
  expect(await p.wouldRun()).toEqual([expect.stringContaining("in.txt was rewritten while")]);
  await p.double.finish(p.double.running[0], 0);
});

test.each([
  ["[in.txt]", "touch in.txt"],
  ["{ index: in.txt }", 'touch "$index"'],
  ["[in.txt]", "touch *.txt"],
  ["[in.txt]", "sed -i s/x/y/ in.txt"],
  ["[in.txt]", "chmod +x in.txt; ln in.txt linked"],
  ["[]", "echo one > in.txt; cat in.txt"],
  ["[]", "echo one | sort -o in.txt"],
  ["[]", "echo one | uniq - in.txt"],
])("with inputs %s, `%s` does not outdate itself", async (inputs, run) => {
  const p = await finished(reading(inputs, run), { "in.txt": "one\n" });
  expect(await p.wouldRun()).toEqual([]);
});

test("a program that rewrites its input unseen, with the same contents, costs one more run", async () => {
  const run = "find data -type f | xargs touch";
  const p = await finished(reading("[data]", run), { "data/ref.fai": "one" });
  expect(await p.finish()).toEqual(["a"]);
  expect(await p.wouldRun()).toEqual([]);
  await p.finish({ from: ["a"] });
  expect(await p.wouldRun()).toEqual([]);
});

test.each([
  ["./step.sh > out.txt", "step.sh", "#!/bin/sh\n"],
  ["bash tools/step", "tools/step", "#!/bin/sh\n"],
  ['sh "my step.sh"', "my step.sh", "true\n"],
  ['x=$(sh "$FLOW_PIPELINE_DIR"/lib/step.sh)', "lib/step.sh", "true\n"],
  ["true --script=plot.R", "plot.R", "1\n"],
])("an edit to the script in `%s` counts, and a touch does not", async (run, path, content) => {
  const p = await finished(`jobs: { a: { run: '${run}' } }`, { [path]: content });
  p.touch(path, 2_000_000_000);
  expect(await p.wouldRun()).toEqual([]);
  p.write(path, `${content}# edited\n`);
  expect(await p.wouldRun()).toEqual([`a: script ${path} changed`]);
  await p.finish();
  expect(await p.wouldRun()).toEqual([]);
});

test("a script that a task writes for itself is not watched", async () => {
  const p = await finished("jobs: { a: { run: 'echo true $$ > made.sh; sh made.sh' } }");
  await p.finish({ from: ["a"] });
  expect(await p.wouldRun()).toEqual([]);
});

test("a task is judged by the script that it ran, not by the one at its submit", async () => {
  const p = await project("jobs: { a: { run: sh step.sh } }", { "step.sh": "echo 1" });
  p.write("step.sh", "echo 2");
  expect((await submit(p.target)).tasks).toEqual([]);
  await p.drain();
  expect(await p.wouldRun()).toEqual([]);
  p.write("step.sh", "echo 1");
  expect(await p.wouldRun()).toEqual(["a: script step.sh changed"]);
});

test.each(["cp -r old/. new", "tar -C old -cf - . | tar -C new -xf -"])(
  "a project copied with `%s` has nothing to run",
  async (copy) => {
    const files = { "in.txt": "1", "data/x": "2", "step.sh": "cat in.txt data/x > out" };
    const text = "jobs: { a: { inputs: [in.txt, data], outputs: [out], run: sh step.sh } }";
    const p = await project(text, files);
    for (const path of Object.keys(files)) p.touch(path, 1_000_000.678);
    await p.drain();
    const script = `mkdir new; ln -s "$1" old; ${copy}; rm old; find "$1" -mindepth 1 -delete`;
    const folder = `${p.workdir}.copy`;
    execFileSync("bash", ["-ec", `mkdir "$0"; cd "$0"; ${script}`, folder, p.workdir]);
    renameSync(join(folder, "new"), p.workdir);
    execFileSync("rmdir", [folder]);
    expect(await p.wouldRun()).toEqual([]);
  },
);

test("a file that the user adds after a failure is not taken for the task's own", async () => {
  const p = await finished(reading("[data]", `test -e data/new; ${PAUSE}`), { "data/x": "" });
  p.write("data/new", "one");
  p.touch("data/new", Date.now() / 1000 + 60);
  await submit(p.target);
  const [element] = p.double.startable;
  await p.double.start(element);
  p.write("data/new", "other");
  await p.double.finish(element, 0);
  expect(await p.wouldRun()).toEqual(["a: input data/new changed while the task ran"]);
});

test("nor are the files of an input folder that the failed attempt did not have", async () => {
  const p = await finished(reading("[wrong]", "false"), { "wrong/x": "", "data/x": "one" });
  p.touch("data/x", 1_000_000);
  p.edit("[wrong], run: 'false'", `[data], run: '${PAUSE}'`);
  await submit(p.target);
  const [element] = p.double.startable;
  await p.double.start(element);
  p.write("data/x", "other");
  await p.double.finish(element, 0);
  expect(await p.wouldRun()).toEqual(["a: input data/x changed while the task ran"]);
});
