// The real wrapper, started by hand out of turn, twice, or with little on its PATH.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { wrapperScript } from "../../src/wrapper/script.js";
import { queued } from "../model/queued.js";

test("an attempt that is started twice runs once", async () => {
  const p = await queued("jobs: { a: { run: echo ran >> runs, inputs: [/bin/sh] } }");
  expect([p.run("a"), p.run("a")]).toEqual([0, 0]);
  expect(p.read("runs")).toBe("ran\n");
});

test("an index outside the array runs nothing", async () => {
  const p = await queued(
    "vars: { i: [1, 2] }\njobs: { a: { each: i, run: touch ran }, b: { run: touch ran } }",
  );
  expect([p.run("a", 0), p.run("a", 3)]).toEqual([1, 1]);
  expect(existsSync(join(p.workdir, "ran"))).toBe(false);
});

test("a task's variables may have the names that the wrapper uses", async () => {
  const names = [...new Set(wrapperScript().match(/\b[a-z][a-z_]*(?=\+?=)/g))].filter(
    (name) => !name.startsWith("all_"),
  );
  const vars = Object.fromEntries(names.map((name) => [name, `<${name}>`]));
  const p = await queued(
    JSON.stringify({
      vars,
      jobs: { a: { run: `echo ${names.map((name) => `"$${name}"`).join(" ")} > seen` } },
    }),
  );
  expect(p.run("a")).toBe(0);
  expect(p.read("seen")).toBe(`${Object.values(vars).join(" ")}\n`);
});

test("a need that many share is judged once, and gives each the same rows", async () => {
  const p = await queued(`
vars: { i: { from: 1, to: 8 }, j: { from: 1, to: 4 } }
jobs:
  a: { each: i, run: 'test "$i" != 8' }
  own: { each: j, run: "true" }
  b: { each: j, needs: { job: a, at-least: 7 }, run: 'cp "$FLOW_UPSTREAM" "b$j"' }
  c: { each: j, needs: [own, { job: a, when: always }], run: 'cp "$FLOW_UPSTREAM" "c$j"' }
  d: { each: j, needs: a, run: "true" }`);
  for (let i = 1; i <= 8; i++) p.run("a", i);
  expect(["own", "b", "c", "d"].map((job) => [p.run(job, 1), p.run(job, 2)])).toEqual([
    [0, 0],
    [0, 0],
    [0, 0],
    [1, 1],
  ]);
  const rows = (gap) =>
    [1, 2, 3, 4, 5, 6, 7, 8]
      .map((i) => `a[${i}]\t${i < 8 ? "done" : "failed"}\t${gap}${i}\n`)
      .join("");
  expect([p.read("b1"), p.read("b2")]).toEqual([
    `id\tstate\ti\n${rows("")}`,
    `id\tstate\ti\n${rows("")}`,
  ]);
  expect(p.read("c2")).toBe(`id\tstate\tj\ti\nown[2]\tdone\t2\t\n${rows("\t")}`);
  // With the records gone, only the first wrapper's verdict can let this one through.
  rmSync(join(p.workdir, ".flow/p/steps/1/0/0.done"));
  expect(p.run("b", 3)).toBe(0);
});

test("lists and scripts longer than an argument arrive whole", async () => {
  const run = `${"# padding\n".repeat(20_000)}echo "\${#all_i[@]} \${all_i[-1]}" > seen`;
  const p = await queued(
    JSON.stringify({
      vars: { i: { from: 100_001, to: 140_000 } },
      jobs: { a: { setup: "mkdir sub; cd sub", run, inputs: { optional: "in/${all_i}" } } },
    }),
  );
  expect(p.run("a")).toBe(0);
  expect(p.read("sub/seen")).toBe("40000 140000\n");
});

test.each(["with grep", "with coreutils alone"])(
  "a pattern gives its line in the log, %s",
  async (tools) => {
    const p = await queued(
      "vars: { t: a.b }\njobs: { a: { run: 'echo ERROR axb; echo ERROR a.b', fail: '^ERROR ${t}$' } }",
    );
    const bin = join(p.workdir, "bin");
    mkdirSync(bin);
    for (const name of [
      "cat",
      "sleep",
      "rm",
      "mv",
      "tail",
      "head",
      "cut",
      "tr",
      ...(tools === "with grep" ? ["grep"] : []),
    ]) {
      symlinkSync(
        execFileSync("bash", ["-c", `type -P ${name}`], { encoding: "utf8" }).trim(),
        join(bin, name),
      );
    }
    expect(p.run("a", 1, { PATH: bin })).toBe(1);
    const { reason, detail, log } = await p.task("a");
    const line = readFileSync(log, "utf8").split("\n").indexOf("ERROR a.b") + 1;
    expect({ reason, detail }).toEqual({ reason: "pattern", detail: `line ${line}: ERROR a.b` });
  },
);

test("patterns see only the script's output, whatever a site's prolog wrote to the log first", async () => {
  const p = await queued(`
jobs:
  a: { run: 'false && echo PASSED; true', pass: PASSED }
  b: { run: 'false && echo ERROR; true', fail: ERROR }
  c: { run: 'echo ERROR > /dev/stderr', fail: ERROR }`);
  for (const job of ["a", "b", "c"]) {
    const { folder, prefix, suffix } = p.latest(job).output;
    writeFileSync(`${folder}/${prefix}1${suffix}`, "prolog: no ERROR on this node");
    p.run(job);
  }
  expect(await p.states()).toEqual({ a: "failed", b: "done", c: "failed" });
});

test("writing to /dev/stderr or /dev/stdout loses none of the log, and hides no match", async () => {
  const p = await queued(`
jobs:
  plain: { run: 'echo first; echo second > /dev/stderr; seq 100000 | tee /dev/stdout > /dev/fd/2; echo last' }
  hidden: { run: 'echo ERROR; bash tool.sh', fail: ERROR }`);
  p.write("tool.sh", "echo bye > /dev/stderr");
  expect([p.run("plain"), p.run("hidden")]).toEqual([0, 1]);
  const log = readFileSync((await p.task("plain")).log, "utf8");
  expect(log).toMatch(/^# task: plain.*# ---\nfirst\nsecond\n1\n.*\nlast\n$/s);
  expect(await p.task("hidden")).toMatchObject({
    reason: "pattern",
    detail: expect.stringMatching(/: ERROR$/),
  });
});

test("a process that the script leaves running does not keep its result back", async () => {
  const p = await queued("jobs: { a: { run: 'sleep 600 & echo PASS', pass: PASS } }");
  expect(p.run("a")).toBe(0);
});

test("a count of tries is on disk before the result is", async () => {
  const p = await queued(
    "jobs: { a: { retry: { times: 1, for: [exit] }, run: '((FLOW_ATTEMPT == 2))' } }",
  );
  // The wrapper's last step is to remove the claim's old name. Without it, the folder is as a reader may find it.
  for (const name of ["rm", "mv"])
    writeFileSync(join(p.workdir, name), "#!/bin/sh\n", { mode: 0o755 });
  p.run("a", 1, { PATH: `${p.workdir}:${process.env.PATH}` });
  expect(await p.task("a")).toMatchObject({ state: "done", attempt: 2 });
});

test("a pattern from a column that does not compile fails the task", async () => {
  const p = await queued(
    "vars: { bad: ['ERROR ('] }\njobs: { a: { each: bad, run: echo 'ERROR (x', fail: '${bad}' } }",
  );
  p.run("a");
  expect(await p.task("a[ERROR (]")).toMatchObject({
    state: "failed",
    reason: "pattern",
    detail: "ERROR ( is not a POSIX extended pattern",
  });
});

test("an empty list expands to nothing, on a bash before 4.4 too", async () => {
  const p = await queued(`
vars: { rows: [{ s: x, extra: "" }] }
jobs: { a: { run: 'for e in "\${all_extra[@]}"; do exit 1; done' } }`);
  expect(p.run("a")).toBe(0);
});

test("a pack waits for late records once, not once for each member", async () => {
  const text =
    "vars: { i: [1, 2, 3] }\njobs: { a: { each: i, run: 'true' }, b: { each: i, needs: a, pack: 3, run: 'true' } }";
  const p = await queued(text, { site: { "record-wait": "4s" } });
  writeFileSync(join(p.workdir, "sleep"), `#!/bin/sh\necho "$1" >> '${p.workdir}/slept'\n`, {
    mode: 0o755,
  });
  p.run("a", 3);
  p.run("b", 1, { PATH: `${p.workdir}:${process.env.PATH}` });
  expect(p.read("slept")).toBe("1\n1\n1\n1\n");
  expect(await p.states()).toMatchObject({ "b[1]": "blocked", "b[2]": "blocked", "b[3]": "done" });
});
