// What becomes of a script's processes when it ends, is warned or is stopped.
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const one = (job) => queued(JSON.stringify({ jobs: { a: job } }));
const until = (file) => `until [[ -s ${file} ]]; do sleep 0.02; done`;
const SLEEPER = "sh -c 'echo $$ >pid; exec sleep 600'";

function isAlive(pid) {
  const stat = `/proc/${Number(pid)}/stat`;
  return existsSync(stat) && !readFileSync(stat, "utf8").includes(") Z");
}

test.each([
  ["the script's group", `${SLEEPER} &`],
  ["a group of its own", `timeout 600 ${SLEEPER} &`],
  ["a session of its own", `setsid -f ${SLEEPER}`],
  ["an empty environment, below a daemon", `setsid -f sh -c 'env -i "$@"; :' - ${SLEEPER}`],
  ["a session of its own, after a long script", `setsid -f ${SLEEPER}; sleep 2`],
  ["a session of its own, among many processes", `setsid -f ${SLEEPER}; seq 30 | xargs -n 1 true`],
])("a process that is left in %s is ended", async (_, start) => {
  const p = await one({ run: `${start}\n${until("pid")}` });
  expect([p.run("a"), isAlive(p.read("pid"))]).toEqual([0, false]);
});

test.each([
  ["one that cleared its environment", "env -i setsid -f"],
  ["a job that the script submitted to this node", "SLURM_JOB_ID=9 setsid -f"],
])("%s outlives the task", async (_, start) => {
  const p = await one({ run: `${start} ${SLEEPER} &>/dev/null; ${until("pid")}` });
  expect([p.run("a"), isAlive(p.read("pid"))]).toEqual([0, true]);
  process.kill(Number(p.read("pid")));
});

test("the processes of a task beside it in the pack, and other programs, are left alone", async () => {
  const other = spawn("sleep", ["600"]);
  onTestFinished(() => void other.kill());
  const p = await queued(`
vars: { i: [1, 2] }
jobs:
  a:
    each: i
    pack: { parallel: 2 }
    run: |
      setsid -f sh -c 'echo $$ >pid$i; exec sleep 600'
      ${until("pid1")}; ${until("pid2")}
      if ((i == 2)); then
        until [[ -e .flow/p/steps/1/0/0.done ]]; do sleep 0.02; done
        grep -q ') S' "/proc/$(<pid2)/stat"
      fi`);
  expect(p.run("a")).toBe(0);
  expect([p.read("pid1"), p.read("pid2"), other.pid].map(isAlive)).toEqual([false, false, true]);
});

test("a retry in place starts once the failed try's processes are gone", async () => {
  const first = `timeout 600 ${SLEEPER} & ${until("pid")}; exit 1`;
  const second = `! grep -s ') [RS]' "/proc/$(<pid)/stat"`;
  const p = await one({ retry: 1, run: `if ((FLOW_ATTEMPT == 1)); then ${first}; fi; ${second}` });
  expect(p.run("a")).toBe(0);
});

test.each([
  ["out.txt", "out.txt"],
  ["out", "out/deep/part"],
])("a process that is left writing to the output %s fails the task", async (outputs, file) => {
  const run = `mkdir -p out/deep; setsid -f ${SLEEPER} >${file}; ${until("pid")}`;
  const p = await one({ outputs, run });
  expect([p.run("a"), isAlive(p.read("pid"))]).toEqual([1, false]);
  expect(await p.task("a")).toMatchObject({
    reason: "output",
    detail: `${file} was still being written by sleep when the script ended; have the script "wait" for it`,
  });
});

test("one that reads an output, or writes to another file, does not", async () => {
  const run = `echo 1 >out; ${SLEEPER} <out >server.log & ${until("pid")}`;
  expect((await one({ outputs: "out", run })).run("a")).toBe(0);
});

test("nor does one that writes to an ignored file in an output", async () => {
  const run = `mkdir out; ${SLEEPER} >out/server.log & ${until("pid")}`;
  expect((await one({ outputs: "out", ignore: ["out/*.log"], run })).run("a")).toBe(0);
});

/** A program that saves on a signal, after a line of output. */
const saver = (signal, code) =>
  `bash -c 'trap "sleep 0.1; echo saving; echo saved >saved; exit ${code}" ${signal}
   kill -CONT $wrapper; while :; do sleep 0.05 || :; done'`;
/** The wrapper is held until the script is ready for its signal, however busy the machine is. */
const setup = "export wrapper=$PPID; kill -STOP $wrapper";
const WARNED = { setup, resources: { time: "1m" }, warn: { before: "59s" } };

test.each([
  ["through tee", `${saver("USR1", 0)} | tee copy`],
  ["under a shell with an EXIT trap", `trap 'test -s saved' EXIT; ${saver("USR1", 0)}; :`],
  ["in a second such shell", `(trap 'test -s saved' EXIT; ${saver("USR1", 0)}; :)`],
  ["in the background", `${saver("USR1", 0)} & wait $!`],
  [
    "by a trap of the script",
    "trap : EXIT; trap 'echo saved >saved; exit 0' USR1; kill -CONT $wrapper; sleep 50 & wait",
  ],
])("the warning is heeded %s, and exit 0 may be called done", async (_, run) => {
  const p = await one({ ...WARNED, warn: { ...WARNED.warn, "exit-0": "done" }, run });
  expect([p.run("a"), p.read("saved")]).toEqual([0, "saved\n"]);
});

test.each([
  [0, undefined, "timeout"],
  [75, undefined, "timeout"],
  [75, { times: 1, for: [75] }, "exit"],
])("a warned task that exits %i, with the retry %j, ends as %s", async (code, retry, reason) => {
  const p = await one({ ...WARNED, retry, run: saver("USR1", code) });
  expect(p.run("a")).toBe(1);
  expect(p.read(".flow/p/steps/1/0/0.claim")).toMatch(
    new RegExp(`^end \\S+ ${reason} ${code} `, "m"),
  );
});

test("a script in which nothing handles the warning runs on, and is done", async () => {
  const run = "until grep -q '^flow: no process' .flow/p/logs/1/a.1.1.log; do sleep 0.1; done";
  expect((await one({ ...WARNED, setup: undefined, run })).run("a")).toBe(0);
});

test("during the grace, a program can still print through tee", async () => {
  const run = `${saver("TERM", 0)} | tee copy`;
  const p = await one({ setup, resources: { time: "1s" }, grace: "1m", run });
  expect([p.run("a"), p.read("saved"), p.read("copy")]).toEqual([1, "saved\n", "saving\n"]);
});

test.each([0, 0.5])(
  "time for which the job was suspended, after %f s, does not count",
  async (at) => {
    // The wrapper and its alarm are in this test's process group, so they are stopped by their pids.
    const run = `sleep ${at}; kill -STOP $PPID; others=$(pgrep -P $PPID | grep -vx $$) || :
    kill -STOP $PPID $others; sleep 6; kill -CONT $PPID $others; sleep 1.5`;
    expect((await one({ resources: { time: "5s" }, run })).run("a")).toBe(0);
  },
);

test("a task has the umask of its own submit", async () => {
  const p = await one({ run: "true" });
  p.run("a");
  p.target.definition.jobs.a.run = "umask >seen";
  const before = process.umask(0o077);
  await submit(p.target).finally(() => process.umask(before));
  p.run("a");
  expect(readFileSync(join(p.workdir, "seen"), "utf8")).toBe("0077\n");
});
