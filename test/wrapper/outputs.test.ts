// What the wrapper sets aside. The files are made after the submit, whose checks they escape.
import { execFileSync } from "node:child_process";
import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { setAsideVersions } from "../../src/files/set-aside.js";
import { RunPaths } from "../../src/store/paths.js";
import { queued } from "../model/queued.js";

const ASIDE = ".flow/.set-aside/p/a";

async function runOver(job, files) {
  const p = await queued(JSON.stringify({ jobs: { a: job } }));
  const shell = (script) => execFileSync("sh", ["-ec", script], { cwd: p.workdir }).toString();
  shell(files);
  const code = p.run("a");
  const tree = (...folders) => shell(`find ${folders.join(" ")} | LC_ALL=C sort | xargs`).trim();
  const versions = () => setAsideVersions(new RunPaths(p.workdir, "p"), "a");
  return {
    ...p,
    code,
    shell,
    versions,
    tree,
    log: async () => readFileSync((await p.task("a")).log, "utf8"),
  };
}

test("outputs are set aside before every execution", async () => {
  const p = await runOver(
    {
      outputs: ["-f", "out/"],
      retry: 1,
      run: 'echo "$FLOW_ATTEMPT" >> -f; mkdir out; ((FLOW_ATTEMPT == 2))',
    },
    "echo old > ./-f; mkdir -p out/deep; touch out/deep/old",
  );
  expect([p.code, p.read("-f"), p.tree("out")]).toEqual([0, "2\n", "out"]);
  // What the first try wrote is deleted, and what it found is kept.
  expect(p.tree(ASIDE, "-type f")).toBe(
    `${ASIDE}/before-1.list ${ASIDE}/before-1/-f ${ASIDE}/before-1/out/deep/old`,
  );
});

test("a link is moved, and never its target", async () => {
  const p = await runOver(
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
  const p = await runOver(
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
])("nothing is moved if an output has come to hold %s (%s)", async (what, output, links) => {
  const p = await runOver(
    { inputs: "in/x", outputs: ["first", output], run: "touch ran" },
    `mkdir in; echo x > in/x; touch first; ${links}`,
  );
  expect(p.code).toBe(1);
  const log = await p.log();
  expect(log).toContain(`cannot set aside the output ${output}: that would move ${what}\n`);
  expect([p.read("in/x"), p.read("first")]).toEqual(["x\n", ""]);
});

test("nothing is moved if an output has come to be the work directory", async () => {
  const top = mkdtempSync(join(tmpdir(), "flow-fresh-"));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const p = await queued("jobs: { a: { outputs: up/work, run: touch ran } }");
  // The wrapper is started by its old path, which now leads to TOP/work.
  renameSync(p.workdir, join(top, "work"));
  symlinkSync(join(top, "work"), p.workdir);
  symlinkSync("..", join(p.workdir, "up"));
  expect(p.run("a")).toBe(1);
  expect(p.read(".flow/p/logs/1/a.1.1.log")).toContain("that would move the work directory\n");
});

test("what a failed script wrote loses its name, whatever that name is", async () => {
  const odd = "a b/*\n'$(x)' é ";
  const p = await runOver(
    {
      outputs: { odd, folder: "out", inside: "out/in" },
      run: 'echo 1 | tee "$odd" "$inside"; false',
    },
    ":",
  );
  const [version] = p.versions();
  expect(version).toMatchObject({
    kind: "failed",
    attempt: 1,
    files: [{ path: odd }, { path: "out" }],
  });
  expect([p.read(version.files[0].location), p.read(`${ASIDE}/failed-1/out/in`)]).toEqual([
    "1\n",
    "1\n",
  ]);
  expect(readdirSync(join(p.workdir, "a b"))).toEqual([]);
});

test("a first run that succeeds sets nothing aside", async () => {
  const p = await runOver({ outputs: ["out", "out/in"], run: "touch out/in" }, ":");
  expect([p.code, readdirSync(join(p.workdir, ".flow"))]).toEqual([0, ["p"]]);
});

test("an output that is a broken link is named as one", async () => {
  const p = await runOver({ outputs: "out/b", run: "ln -s nowhere out/b" }, ":");
  expect(await p.task("a")).toMatchObject({
    reason: "output",
    detail: "out/b is a link to nowhere, which does not exist",
  });
});

const OTHER_DISK = "/dev/shm";
const hasOtherDisk =
  statSync(OTHER_DISK, { throwIfNoEntry: false })?.dev !== statSync(tmpdir()).dev;

test.runIf(hasOtherDisk)("on another file system a file is renamed beside itself", async () => {
  const far = mkdtempSync(join(OTHER_DISK, "flow-"));
  onTestFinished(() => rmSync(far, { recursive: true }));
  const p = await runOver(
    {
      outputs: ["far/x", "near"],
      retry: 1,
      run: "echo 1 >> far/x; touch near; ((FLOW_ATTEMPT > 1))",
    },
    `ln -s ${far} far; echo mine > far/x; stat -c %i far/x > inode`,
  );
  const [{ files }, ...others] = p.versions();
  expect([p.read("far/x"), others]).toEqual(["1\n", []]);
  expect(files[0].location).toMatch(new RegExp(`^${far}/\\.flow-set-aside\\.before-1\\.\\d+/x$`));
  expect([`${statSync(files[0].location).ino}\n`, readdirSync(far).length]).toEqual([
    p.read("inode"),
    2,
  ]);
});

test("a file from a private folder is no more readable once it is set aside", async () => {
  const p = await runOver(
    { outputs: "private/x", run: "touch private/x" },
    "mkdir -m 700 private; touch private/x",
  );
  expect(statSync(join(p.workdir, ASIDE, "before-1")).mode & 0o777).toBe(0o700);
});

test("a task whose old output cannot be set aside fails, and the output stays", async () => {
  // The folder cannot be made, as on a full disk.
  const p = await runOver(
    { outputs: "x", run: "echo new > x" },
    "echo old > x; touch .flow/.set-aside",
  );
  expect([p.code, p.read("x")]).toEqual([1, "old\n"]);
  expect(await p.task("a")).toMatchObject({
    reason: "output",
    detail: "its old outputs could not be set aside",
  });
});
