// `why`, on runs of the real wrapper under the scheduler double.
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { why as realWhy } from "../../src/api/why.js";
import { whyLines } from "../../src/cli/commands/why.js";
import { unpainted } from "../../src/render/text.js";
import { clean, schedulers, status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const why = (target, word) => realWhy(target, word, {}, schedulers);
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

const PIPELINE = `
vars: { sample: [A, B], depth: 3, api_token: made-up-token }
jobs:
  trim:
    each: sample
    inputs: { raw: "\${sample}.fq" }
    outputs: { fq: "trimmed/\${sample}.fq" }
    run: bash trim.sh "$raw" > "$fq"
  merge:
    inputs: { parts: "\${trim.fq}" }
    outputs: { all: all.txt }
    versions: echo cat 9
    env: { URL: "https://\${api_token}@host" }
    run: cat "\${parts[@]}" > "$all"; test "$depth" -gt 0 -a -n "$api_token"
`;

async function finished() {
  const run = await queued(PIPELINE, {
    prepare(workdir) {
      const files = { "A.fq": "a\n", "B.fq": "b\n", "trim.sh": 'cat "$1"\n', "notes.txt": "" };
      for (const [name, text] of Object.entries(files)) writeFileSync(join(workdir, name), text);
    },
  });
  await run.drain();
  return run;
}

test("a file is traced to its task, and through the chain to the raw data", async () => {
  const { target, workdir } = await finished();
  const result = await why(target, "all.txt");
  expect(result.task).toMatchObject({ id: "merge", state: "done", runsAgain: null });
  expect(sha256("a\nb\n").startsWith(result.run.wrote[0].checksum)).toBe(true);
  expect(await why(target, "merge")).toEqual({ ...result, path: null });
  const text = whyLines(result, unpainted)
    .join("\n")
    .replaceAll(`${relative(".", workdir)}/`, "")
    .replaceAll(`${workdir}/`, "")
    .replace(/\d{4}-\d\d-\d\d \d\d:\d\d( UTC.*?, for [\d.]+s)?/g, "TIME")
    .replace(/Where: .* as (.*), submitted.*/, "Where: $1");
  expect(text).toMatchInlineSnapshot(`
    "all.txt was made by merge.
    Ran:    TIME, attempt 1
    Where: slurm job 1_1
    Log:    .flow/p/logs/1/merge.2.1.log
    Now:    done. A submit would not queue it again.

    Values:
      api_token='********'
      depth=3
      URL='https://********@host'

    Script:
      cat "\${parts[@]}" > "$all"; test "$depth" -gt 0 -a -n "$api_token"

    Software:
      cat 9

    Read:
      trimmed/A.fq  2 B  sha256:87428fc522803d31065e7bce3cf03fe4  from trim[A]
      trimmed/B.fq  2 B  sha256:0263829989b6fd954f72baaf2fc64bc2  from trim[B]

    Wrote:
      all.txt  4 B  sha256:911169ddaaf146aff539f58c26c489af

    Comes from:
      trim[A], trim[B]  TIME

    Which started from:
      trim.sh  9 B  sha256:7d9dc6e4632d8e1120a11ea68878391a  read by trim[A]
      A.fq     2 B  sha256:87428fc522803d31065e7bce3cf03fe4  read by trim[A]
      B.fq     2 B  sha256:0263829989b6fd954f72baaf2fc64bc2  read by trim[B]"
  `);
});

test("the answer stays true after edits, a failed rerun and a clean", async () => {
  const { target, write, drain, workdir } = await finished();
  const { run, chain, sources } = await why(target, "all.txt");
  Object.assign(target.definition.vars, { depth: 0, sample: ["A"] });
  target.definition.jobs.merge.run += " # edited";
  expect(await why(target, "all.txt")).toMatchObject({
    ...{ run, chain, sources },
    task: { state: "outdated", runsAgain: expect.stringContaining("changed") },
  });
  expect((await why(target, "trimmed/B.fq")).task).toMatchObject({ id: "trim[B]", state: null });

  write("A.fq", "other\n");
  await submit(target);
  await drain();
  await clean(target);
  const after = await why(target, "all.txt");
  expect(after.task).toMatchObject({ state: "failed", runsAgain: "failed (exit 1)" });
  expect(after.run).toMatchObject({ outcome: "done", script: run.script, values: run.values });
  expect(after.chain).toMatchObject([{ tasks: ["trim[A]", "trim[B]"], ranAgain: ["trim[A]"] }]);
  const contents = after.setAside.map(({ kind, files }) => [
    kind,
    readFileSync(files[0].location, "utf8"),
  ]);
  expect(contents).toEqual([
    ["before", "a\nb\n"],
    ["failed", "other\n"],
  ]);
  const { failures } = await status(target);
  expect(failures[0].setAside).toEqual(after.setAside);
  expect(after.setAside[0].files[0].location).toContain(workdir);
});

test("the answer is the same once the history has been compacted", async () => {
  const { target, drain, workdir } = await finished();
  const before = await why(target, "all.txt");
  for (let n = 0; !existsSync(join(workdir, ".flow/p/compacted.jsonl")); n++) {
    expect(n).toBeLessThan(40);
    target.definition.jobs.other = { run: `echo ${n}` };
    await submit(target);
    await drain();
  }
  expect(await why(target, "all.txt")).toEqual(before);
});

test("a file that no task made has its readers", async () => {
  const { target } = await finished();
  const readers = async (path) => (await why(target, path)).readBy;
  expect(await readers("A.fq")).toEqual(["trim[A]"]);
  expect(await readers("./trim.sh")).toEqual(["trim[A]", "trim[B]"]);
  expect(await why(target, "notes.txt")).toMatchObject({ task: null, readBy: [] });
  await expect(why(target, "none.txt")).rejects.toThrow("there is no file none.txt");
  await expect(why(target, "mrege")).rejects.toThrow('did you mean "merge"');
  await expect(why(target, "trim")).rejects.toThrow("trim is 2 tasks");
  await expect(why(target, "trimmed")).rejects.toThrow("is a folder that holds tasks' outputs");
});

test("why agrees with status on a task that is made again for another's sake", async () => {
  const { target, workdir, task } = await finished();
  rmSync(join(workdir, "trimmed/A.fq"));
  expect((await why(target, "trimmed/A.fq")).task.state).toBe("done");
  target.definition.vars.depth = 4;
  const { state, detail } = await task("trim[A]");
  expect(state).toBe("outdated");
  expect((await why(target, "trimmed/A.fq")).task).toMatchObject({ state, runsAgain: detail });
});

test("a task found at run time has its values and chain after the pipeline was edited", async () => {
  const { target, drain, write } = await queued(`
vars: { part: { lines: parts/list, after: split } }
jobs:
  split: { outputs: parts, run: mkdir -p parts; echo x > parts/list }
  use: { each: part, outputs: "\${part}.out", run: echo "$part" > "$part.out" }
`);
  await drain();
  target.definition.jobs.use.run = "false";
  expect(await why(target, "x.out")).toMatchObject({
    run: { values: { part: "x" } },
    chain: [{ tasks: ["split"] }],
  });
  write("parts/mine", "");
  expect((await why(target, "parts/list")).task.id).toBe("split");
  expect((await why(target, "parts/mine")).task).toBeNull();
});

test("an accepted task has the run that made its files, until they are changed", async () => {
  const { target, write } = await finished();
  target.definition.vars.depth = 4;
  await submit(target, { accept: ["merge"] });
  expect((await why(target, "all.txt")).run).toMatchObject({
    outcome: "done",
    values: { depth: "3" },
  });
  write("all.txt", "by hand");
  await submit(target, { accept: ["all.txt"] });
  expect((await why(target, "all.txt")).run).toMatchObject({ outcome: "accepted", script: null });
});

test("a file is known by any path that leads to it", async () => {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "flow-scratch-")));
  onTestFinished(() => rmSync(scratch, { recursive: true }));
  const { target, drain, workdir } = await queued(
    `jobs:\n  a: { outputs: [big/x, y], run: touch big/x y }`,
    { prepare: (folder) => symlinkSync(scratch, join(folder, "big")) },
  );
  await drain();
  symlinkSync(workdir, join(scratch, "home"));
  symlinkSync("y", join(workdir, "latest"));
  for (const path of ["big/x", `${scratch}/x`, `${scratch}/home/y`, "latest"]) {
    expect((await why(target, path)).task?.id, path).toBe("a");
  }
});

test("a link, a sourced script and an inherited variable are shown for what they are", async () => {
  vi.stubEnv("GENOME", "hg38");
  onTestFinished(() => vi.unstubAllEnvs());
  const { target, drain } = await queued(
    `jobs:\n  a: { outputs: latest, run: 'bash main.sh "$GENOME"; ln -s main.sh latest' }`,
    {
      prepare(folder) {
        writeFileSync(join(folder, "main.sh"), ". ./lib.sh\n");
        writeFileSync(join(folder, "lib.sh"), "true\n");
      },
    },
  );
  await drain();
  const { run } = await why(target, "a");
  expect(run.inherited).toEqual(["GENOME"]);
  expect(run.read.find(({ path }) => path.endsWith("lib.sh")).via).toContain("main.sh");
  expect(run.wrote).toEqual([
    { path: "latest", link: "main.sh", size: null, modifiedAt: null, checksum: null, now: "same" },
  ]);
});
