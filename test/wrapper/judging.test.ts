// A task is judged only when it has really ended, and only on a log that is whole.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BASH, queued } from "../model/queued.js";

const one = (job) => queued(JSON.stringify({ jobs: { a: job } }));
const logOf = async (p) => readFileSync((await p.task("a")).log, "utf8");
const LOG = ".flow/p/logs/1/a.1.1.log";
const LOST = 'the log was deleted or could not be written, so "fail" could not be checked';

/** Runs the wrapper under a `ulimit`. */
function runLimited(p, limit) {
  const script = `trap '' XFSZ; ulimit ${limit}; exec "$@" 1`;
  spawnSync("bash", ["-c", script, "-", BASH, ...p.latest("a").wrapper], { stdio: "ignore" });
}

test.each([
  "seq 3 | tee >(exec > numbers; sleep 1.5; cat) > /dev/null",
  "seq 3 > >(exec &> /dev/null; { sleep 0.3; cat; } | { sleep 0.6; cat; } > numbers)",
  "sleep 600 | cat & seq 3 > >(sleep 0.3; cat > numbers)",
])("the writers of %s are waited for", async (run) => {
  const p = await one({ run });
  expect(p.run("a")).toBe(0);
  expect(p.read("numbers")).toBe("1\n2\n3\n");
});

test("a writer that overruns the time limit fails the task", async () => {
  const p = await one({ resources: { time: "2s" }, run: "echo > >(sleep 20; cat)" });
  expect(p.run("a")).toBe(1);
  expect(await p.task("a")).toMatchObject({ state: "failed", reason: "timeout" });
});

test("a server that was given its input through a pipe is given up on", async () => {
  const p = await one({ run: "echo secret | /bin/sleep 100 &" });
  // With a sleep that returns at once, the wrapper's minute passes quickly.
  mkdirSync(join(p.workdir, "bin"));
  writeFileSync(join(p.workdir, "bin/sleep"), "#!/bin/sh\n", { mode: 0o755 });
  const code = p.run("a", 1, { PATH: `${p.workdir}/bin:${process.env.PATH}` });
  expect(code).toBe(0);
  expect(await logOf(p)).toContain("left an idle process");
});

test("a called program that writes to /dev/stderr loses none of the log", async () => {
  const p = await one({ run: "printf '\\0first\\n'; bash tool.sh; echo last" });
  p.write("tool.sh", "echo second > /dev/stderr");
  expect(p.run("a")).toBe(0);
  expect(await logOf(p)).toMatch(/^# task: a.*# ---\n\0first\nsecond\nlast\n$/s);
});

test.each([
  ["deleted", `rm ${LOG}`],
  ["emptied", `: > ${LOG}`],
  ["replaced", `sed -i '/^ERR/d' ${LOG}`],
])("a log that was %s does not pass fail", async (_, damage) => {
  const written = `until grep -q '^ERR' ${LOG}; do sleep 0.05; done`;
  const p = await one({ fail: "^ERROR", run: `echo ERROR; ${written}; ${damage}` });
  expect(p.run("a")).toBe(1);
  expect(await p.task("a")).toMatchObject({ reason: "pattern", detail: LOST });
});

test("a log that cannot grow does not pass fail", async () => {
  const p = await one({ fail: "ERROR", run: "printf '%200000s\\nERROR\\n' x" });
  runLimited(p, "-f 64");
  expect(await p.task("a")).toMatchObject({ state: "failed", reason: "pattern", detail: LOST });
});

test("patterns are found in a line that is larger than the memory", async () => {
  const p = await one({ pass: "Finished$", run: "cat line.txt; echo Finished" });
  execFileSync("sh", ["-c", "yes progress | tr '\\n' '\\r' | head -c 40000000 > line.txt"], {
    cwd: p.workdir,
  });
  runLimited(p, "-v 30000");
  expect(await p.task("a")).toMatchObject({ state: "done" });
});

test("a match that lies across the cut in a long line is found", async () => {
  const p = await one({ fail: "ERROR", run: "printf '%1048574sERROR\\n' x" });
  expect(p.run("a")).toBe(1);
  expect(await p.task("a")).toMatchObject({ detail: "a very long line matches ERROR" });
});
