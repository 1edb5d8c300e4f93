import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { local } from "../../../src/schedulers/local/local.js";
import { acquire } from "../../../src/system/lock.js";
import { identify } from "../../../src/system/process.js";

// The real runner, with a few lines of bash in the wrapper's place. They run in the work directory with $1 the element.

const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 25 });
const UNTIL_GO = "until [[ -e go ]]; do sleep 0.05; done";

function machine(section = { cpus: "2" }) {
  const workdir = mkdtempSync(join(tmpdir(), "flow local %"));
  const stateFolder = join(workdir, "state");
  const notes = [];
  const site = { sections: { local: section } };
  const scheduler = local({
    site,
    env: process.env,
    workdir,
    stateFolder,
    note: (note) => notes.push(note),
  });
  const sent = [];
  const runners = [];
  let step = 0;
  const hand = async (jobs, gates = []) => {
    const folder = join(stateFolder, "steps", String(++step));
    mkdirSync(folder, { recursive: true });
    const submissions = jobs.map(({ run, ...job }, index) => {
      const token = `r-${step}-${index + 1}`;
      writeFileSync(join(folder, token), `cd '${workdir}'\n${run}\n`);
      const output = { folder: workdir, prefix: `${token}.`, suffix: ".log" };
      return {
        token,
        job: token,
        size: 1,
        resources: {},
        gates: [],
        wrapper: [join(folder, token)],
        output,
        ...job,
      };
    });
    const id = await scheduler.launch({ step, folder, submissions, gates, earlier: [...sent] });
    sent.push(...submissions.map(({ token, size, job }) => ({ token, id, size, job })));
    runners.push(Number(id));
    return Number(id);
  };
  const lock = () => {
    mkdirSync(stateFolder, { recursive: true });
    return acquire(join(stateFolder, "lock"));
  };
  const launch = async (jobs, gates) => {
    const held = await lock();
    return hand(jobs, gates).finally(() => held.release());
  };
  const gone = (...pids) => until(() => expect(pids.filter(identify)).toEqual([]));
  onTestFinished(async () => {
    rmSync(stateFolder, { recursive: true, force: true, maxRetries: 5 });
    await gone(...runners);
    rmSync(workdir, { recursive: true });
  });
  const read = (name) => readFileSync(join(workdir, name), "utf8");
  return {
    ...{ scheduler, stateFolder, notes, sent, hand, lock, launch, gone, read },
    go: () => writeFileSync(join(workdir, "go"), ""),
    has: (name) => existsSync(join(workdir, name)),
    pidIn: (name) => until(() => Number(/^\d+(?=\n)/.exec(read(name))[0])),
    queue: async () =>
      (await scheduler.query(sent)).entries.map(
        (one) => `${one.token} ${one.state} ${one.elements.join(" ")}`,
      ),
    accounting: async (token, element = 1) => (await scheduler.accounting([{ token, element }]))[0],
  };
}

test("a graph runs in order, with each element's output in its file, and the runner exits", async () => {
  const { launch, queue, go, gone, read } = machine();
  const runner = await launch(
    [
      { size: 3, run: `${UNTIL_GO}; echo a >> order; echo "out $1"; echo "err $1" >&2; exit 1` },
      { run: "echo b >> order", gates: [[0]] },
    ],
    [[1, 2, 3].map((element) => ["r-1-1", element])],
  );
  await until(async () =>
    expect(await queue()).toEqual(["r-1-1 running 1,2", "r-1-1 pending 3,3", "r-1-2 pending 1,1"]),
  );
  go();
  await gone(runner);
  expect([read("order"), read("r-1-1.3.log"), await queue()]).toEqual([
    "a\na\na\nb\n",
    "out 3\nerr 3\n",
    [],
  ]);
});

test("a step that arrives while a drained runner waits for the lock is run by that runner", async () => {
  const { lock, hand, queue, gone, read, launch } = machine();
  const held = await lock();
  const runner = await hand([{ run: "echo 1 >> order" }]);
  await until(async () => expect(await queue()).toEqual([]));
  expect(await hand([{ run: "echo 2 >> order", delaySeconds: 0.2 }])).toBe(runner);
  held.release();
  await gone(runner);
  await gone(await launch([{ run: "echo 3 >> order" }]));
  expect(read("order")).toBe("1\n2\n3\n");
});

test("an element over its memory request is killed, and one within it has its peak recorded", async () => {
  const { launch, accounting, gone } = machine();
  const hog = (seconds) =>
    `'${process.execPath}' -e 'b = Buffer.alloc(150e6, 1); setTimeout(() => b, ${seconds}e3)'`;
  await gone(
    await launch([
      { run: `${hog(60)}; true`, resources: { memoryMb: 100 } },
      { run: `${hog(4)}; true`, resources: { memoryMb: 400 } },
    ]),
  );
  expect(await accounting("r-1-1")).toMatchObject({
    cause: "memory",
    detail: expect.stringMatching(/asked for 100M$/),
  });
  expect(await accounting("r-1-2")).toEqual({
    peakMemoryMb: expect.toSatisfy((mb) => mb > 143 && mb < 400),
  });
});

test("cancel ends the chosen elements' whole sessions, with KILL for what ignores TERM", async () => {
  const { launch, scheduler, sent, pidIn, queue, accounting, has } = machine();
  await launch([
    { size: 4, run: `set -m; [[ $1 == 1 ]] && trap '' TERM; sleep 60 & echo $! > pid$1; wait` },
  ]);
  const stubborn = await pidIn("pid1");
  await scheduler.cancel([{ ...sent[0], elements: [1, 3] }]);
  await pidIn("pid4");
  expect([identify(stubborn), has("pid3"), await queue()]).toEqual([
    undefined,
    false,
    ["r-1-1 running 2,2 4,4"],
  ]);
  expect([(await accounting("r-1-1", 1)).cause, await accounting("r-1-1", 3)]).toEqual([
    "cancelled",
    { cause: "cancelled" },
  ]);
});

test("what an element leaves behind is killed, also when its wrapper is", async () => {
  const { launch, pidIn, gone, accounting } = machine();
  const leave = "set -m; sleep 60 & echo $! > pid$1";
  const runner = await launch([{ size: 2, run: `${leave}; [[ $1 == 1 ]] || kill -KILL $$` }]);
  await gone(runner, await pidIn("pid1"), await pidIn("pid2"));
  expect(await accounting("r-1-1", 2)).toMatchObject({
    cause: "lost",
    detail: "its wrapper was killed by SIGKILL",
    runSeconds: expect.any(Number),
  });
});

test("a killed runner's elements run on, can be cancelled, and hold a later runner's gates", async () => {
  const { launch, pidIn, gone, queue, scheduler, sent, accounting, go, read } = machine();
  const first = await launch([
    { size: 3, run: `echo $$ > pid$1; ${UNTIL_GO}; echo "a$1" >> order` },
  ]);
  const [, second] = [await pidIn("pid1"), await pidIn("pid2")];
  process.kill(first, "SIGKILL");
  await gone(first);
  expect(await queue()).toEqual(["r-1-1 running 1,2"]);
  expect(await accounting("r-1-1", 3)).toEqual({ cause: "lost", detail: "the local runner died" });
  await scheduler.cancel([{ ...sent[0], elements: [2] }]);
  expect([identify(second), await accounting("r-1-1", 2)]).toEqual([
    undefined,
    { cause: "cancelled" },
  ]);

  const jobs = [{ run: "echo b >> order", gates: [[0]] }, { run: "echo c >> order" }];
  const later = await launch(jobs, [[1, 3].map((element) => ["r-1-1", element])]);
  await until(async () =>
    expect(await queue()).toEqual(["r-1-1 running 1,1", "r-2-1 pending 1,1"]),
  );
  go();
  await gone(later);
  expect(read("order")).toBe("c\na1\nb\n");
});

test("an element is found even if its runner died before writing down its pid", async () => {
  const { launch, pidIn, gone, queue, go, stateFolder } = machine();
  const runner = await launch([{ run: `echo $$ > pid; ${UNTIL_GO}` }]);
  const wrapper = await pidIn("pid");
  process.kill(runner, "SIGKILL");
  await gone(runner);
  writeFileSync(join(stateFolder, "steps/1/started.tsv"), "r-1-1\t1\t");
  expect(await queue()).toEqual(["r-1-1 running 1,1"]);
  go();
  await gone(wrapper);
  expect(await queue()).toEqual([]);
});

test("deleting the state stops the runner and its elements", async () => {
  const { launch, pidIn, gone, stateFolder } = machine();
  const runner = await launch([{ size: 5, run: "sleep 60 & echo $! > pid$1; wait" }]);
  const task = await pidIn("pid2");
  rmSync(stateFolder, { recursive: true });
  await gone(runner, task);
  expect(existsSync(stateFolder)).toBe(false);
});

test("from another host a run is live while its runner's heart beats, and then unknown, never gone", async () => {
  const { stateFolder, sent, queue } = machine();
  for (const folder of ["runner", "steps/1"]) {
    mkdirSync(join(stateFolder, folder), { recursive: true });
    writeFileSync(
      join(stateFolder, folder, "runner.json"),
      '{"host":"login2.invalid","pid":7,"started":"1"}',
    );
  }
  writeFileSync(join(stateFolder, "steps/1/started.tsv"), "r-1-1\t1\t8\t2\n");
  sent.push({ token: "r-1-1", id: "7", size: 2 });
  expect(await queue()).toEqual(["r-1-1 running 1,1", "r-1-1 pending 2,2"]);
  utimesSync(join(stateFolder, "runner/runner.json"), 1, 1);
  await expect(queue()).rejects.toMatchObject({
    kind: "unreachable",
    message: expect.stringContaining("login2.invalid"),
  });
});

test("an element that cannot be started is lost, with the reason", async () => {
  const { launch, gone, accounting } = machine();
  await gone(
    await launch([{ run: "true", output: { folder: "/nonexistent", prefix: "", suffix: "" } }]),
  );
  expect(await accounting("r-1-1")).toEqual({
    cause: "lost",
    detail: "could not start: ENOENT: no such file or directory, open '/nonexistent/1'",
  });
});

test("a job larger than the machine gets one note", () => {
  const { scheduler, notes } = machine({ cpus: "4", memory: "8G" });
  scheduler.check({ job: "fits", resources: { cpus: 4, memoryMb: 8192 } });
  scheduler.check({ job: "wide", resources: { cpus: 16 } });
  scheduler.check({ job: "wide", resources: { cpus: 32 } });
  scheduler.check({ job: "big", resources: { memoryMb: 65536 } });
  expect(notes).toEqual([
    "wide asks for 16 cpus and this machine has 4, so each of its tasks runs alone",
    "big asks for 64G of memory and this machine has 8G, so each of its tasks runs alone",
  ]);
});
