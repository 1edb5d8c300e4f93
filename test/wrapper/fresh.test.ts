// What `fresh` removes on the node. The links are made after the submit, whose checks they escape.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { queued } from "../model/queued.js";

async function fresh(job, files) {
  const p = await queued(JSON.stringify({ jobs: { a: { fresh: true, ...job } } }));
  const shell = (script) => execFileSync("sh", ["-ec", script], { cwd: p.workdir }).toString();
  shell(files);
  const code = p.run("a");
  const tree = (...folders) => shell(`find ${folders.join(" ")} | LC_ALL=C sort | xargs`).trim();
  return { ...p, code, tree, log: async () => readFileSync((await p.task("a")).log, "utf8") };
}

test("outputs are removed before every execution", async () => {
  const p = await fresh(
    {
      outputs: ["-f", "out/"],
      retry: 1,
      run: 'echo "$FLOW_ATTEMPT" >> -f; mkdir out; ((FLOW_ATTEMPT == 2))',
    },
    "echo old > ./-f; mkdir -p out/deep; touch out/deep/old",
  );
  expect([p.code, p.read("-f"), p.tree("out")]).toEqual([0, "2\n", "out"]);
});

test("a link is removed, and never its target", async () => {
  const p = await fresh(
    { outputs: ["folder/", "file", "broken", "hard"], run: "mkdir folder; touch file broken hard" },
    "mkdir data; echo x > data/x; ln -s data folder; ln -s data/x file; ln -s data/y broken; ln data/x hard",
  );
  expect([p.code, p.tree("data", "folder"), p.read("data/x"), p.read("file")]).toEqual([
    0,
    "data data/x folder",
    "x\n",
    "",
  ]);
});

test("kept paths stay, however they are spelt, with what they point to", async () => {
  const p = await fresh(
    {
      outputs: ["out", "saved/x", "linked"],
      keep: ["./out/a//model/", "out/last", "saved", "linked/model", "out/absent/file"],
      run: "true",
    },
    `mkdir -p out/a/model out/b out/absent saved real; ln -s b/7 out/last; ln -s real linked
     touch out/a/model/w out/a/.old out/..old out/b/6 out/b/7 saved/x real/model real/other`,
  );
  expect(p.code).toBe(0);
  expect(p.tree("out", "saved", "linked/")).toBe(
    "linked/ linked/model linked/other out out/a out/a/model out/a/model/w out/b out/b/7 out/last saved saved/x",
  );
});

test.each([
  ["flow's state", "up/.flow", "ln -s . up"],
  ["flow's state", "up/steps", "ln -s .flow/p up"],
  ["the input in/x", "up/x", "ln -s in up"],
  ["the input in/x", "up/in", "ln -s . up"],
  ["the input in/x", "out", "mv in out; ln -s out in"],
  ["the input in/x", "out", "mv in real; ln -s real out; ln -s out in"],
])("nothing is removed if an output has come to hold %s (%s)", async (what, output, links) => {
  const p = await fresh(
    { inputs: "in/x", outputs: ["first", output], run: "touch ran" },
    `mkdir in; echo x > in/x; touch first; ${links}`,
  );
  expect(p.code).toBe(1);
  const log = await p.log();
  expect(log).toContain(`cannot remove the output ${output}: that would remove ${what}\n`);
  expect([p.read("in/x"), p.read("first")]).toEqual(["x\n", ""]);
});

test("nothing is removed if an output has come to be the work directory", async () => {
  const top = mkdtempSync(join(tmpdir(), "flow-fresh-"));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const p = await queued("jobs: { a: { fresh: true, outputs: up/work, run: touch ran } }");
  // The wrapper is started by its old path, which now leads to TOP/work.
  renameSync(p.workdir, join(top, "work"));
  symlinkSync(join(top, "work"), p.workdir);
  symlinkSync("..", join(p.workdir, "up"));
  expect(p.run("a")).toBe(1);
  expect(p.read(".flow/p/logs/1/a.1.1.log")).toContain("that would remove the work directory\n");
});
