import { afterEach, expect, test, vi } from "vitest";
import { timeLeft } from "../../../src/schedulers/lsf/time-left.js";
import { type Answer, folderWith, ibm, playback, recorded, volclava } from "./rig.js";

// These jobs started at 11:25:08 on n1, whose CPU factor is 20. RefModel's is 10.
const noLimits = recorded("bjobs-l-running", "bjobs -l 273").stdout;
const ownLimits = recorded("bjobs-l-running", "bjobs -UF 274").stdout;
const refq = recorded("bqueues-l-model-limits", "bqueues").stdout;
const inJob = {
  "bjobs -l": noLimits,
  "bjobs -W": recorded("bjobs-W", "bjobs -W 274"),
  "bqueues -l refq": refq,
};

afterEach(() => vi.useRealTimers());

function ask(
  answers: Record<string, Answer | string>,
  files = {},
  env = {},
  now = "2026-12-25T11:26:48Z",
) {
  vi.useFakeTimers({ now: new Date(now) });
  const folder = folderWith({ "lsf.conf": "LSF_CONFDIR=@\nLSB_CONFDIR=@\n", ...files });
  const job = {
    LSB_JOBID: "273",
    LSB_JOBINDEX: "0",
    LSB_MCPU_HOSTS: "n1 1 ",
    LSF_ENVDIR: folder,
    ...env,
  };
  return timeLeft(job, playback({ ...inJob, ...answers }).client);
}

/** The run limit and the CPU limit, in minutes. */
async function minutes(...args: Parameters<typeof ask>) {
  const { wall, cpu } = (await ask(...args))!;
  return [wall.allowed, cpu.allowed].map((seconds) => seconds && seconds / 60);
}

const queues = (limits: string) => ({
  "lsb.queues": `Begin Queue\nQUEUE_NAME = refq\n${limits}\nEnd Queue\n`,
});

/** IBM's layout, from its manuals. */
const ofReference = (name: string) => ({
  ...ibm,
  "bqueues -l refq": `QUEUE: refq\n\n CPULIMIT\n 120.0 min of ${name}\n\n RUNLIMIT\n 240.0 min of ${name}\n`,
});

test("outside a job there is no answer", async () => {
  expect(await timeLeft({})).toBeUndefined();
});

test("the job's own limits come before the queue's, and share a heading", async () => {
  expect(await ask({ ...volclava, "bjobs -l": ownLimits })).toEqual({
    secondsLeft: 1800,
    wall: { used: 100, allowed: 5400 },
    cpu: { used: 0, allowed: 1800 },
  });
});

test("volclava has already scaled a running job's own limit", async () => {
  const job = recorded("bjobs-l-running", "bjobs -UF 276");
  const normal = recorded("bqueues-l-no-limits", "bqueues");
  expect(await ask({ ...volclava, "bjobs -l": job, "bqueues -l normal": normal })).toMatchObject({
    secondsLeft: 2600,
  });
});

test("the queue's default comes before its maximum", async () => {
  const answers = {
    ...volclava,
    "bqueues -l refq": recorded("bqueues-l-default-and-max", "bqueues"),
  };
  // The recording's job really had 900 s of CPU.
  expect(
    await minutes(answers, queues("CPULIMIT = 30/RefModel 120/RefModel\nRUNLIMIT = 60 240")),
  ).toEqual([30, 15]);
});

test.each([
  [queues("CPULIMIT = 120/RefModel\nRUNLIMIT = 240/RefModel"), [120, 60]],
  [queues("RUNLIMIT = 240 # not 240/RefModel"), [240, 120]],
  [queues("RUNLIMIT = 240\nDEFAULT_HOST_SPEC = HugeModel"), [480, 240]],
  [{ ...queues("RUNLIMIT = 240"), "lsb.params": "DEFAULT_HOST_SPEC = RefModel" }, [120, 60]],
  [{}, [null, null]],
])("volclava does not print a queue's reference, so it comes from %j", async (files, expected) => {
  expect(await minutes(volclava, files)).toEqual(expected);
});

test("a reference may be a model that no host has, or a host", async () => {
  expect(await minutes(ofReference("RefModel"))).toEqual([120, 60]);
  const big = volclava.lshosts.stdout.replace(/n1 (.*)FastModel {2}20/, "big $1Unlisted 60");
  expect(await minutes({ ...ofReference("big"), "lshosts -w big": big })).toEqual([720, 360]);
});

test.each(["lsf.shared", "ego.shared"])(
  "a model that lsinfo lacks is found in %s",
  async (file) => {
    const shared =
      "Begin HostModel\nMODELNAME  CPUFACTOR ARCHITECTURE # keyword\n#RefModel 1 ()\nRefModel 5 (a b)\nEnd HostModel\n";
    const answers = { ...ofReference("RefModel"), "lsinfo -M": volclava["lsinfo -m"] };
    expect(await minutes(answers, { [file]: shared })).toEqual([60, 30]);
    expect(await ask(answers)).toMatchObject({
      secondsLeft: null,
      wall: { used: 100, allowed: null },
    });
  },
);

test("an absolute run limit is not scaled, and the CPU limit still is", async () => {
  expect(
    await minutes({ ...ofReference("RefModel"), "bparams -a": "\tABS_RUNLIMIT = Y\n" }),
  ).toEqual([240, 60]);
});

test("an element reads its own row, and all its slots may use CPU time", async () => {
  const answers = {
    ...volclava,
    "bjobs -l 655[2]": ownLimits,
    "bjobs -W 655": recorded("bjobs-W", "bjobs -W 655").stdout.replace("18.00", "00.00"),
    "bjobs -W 655[2]": recorded("bjobs-W", "bjobs -W '655[2]'"),
  };
  const element = { LSB_JOBID: "655", LSB_JOBINDEX: "2", LSB_MCPU_HOSTS: "n1 2 " };
  expect(await ask(answers, {}, element)).toMatchObject({
    secondsLeft: 891,
    cpu: { used: 18, allowed: 1800 },
  });
});

test("a job that started last year", async () => {
  const job = ownLimits.replace("Fri Dec 25 11:25:08", "Thu Dec 31 23:50:00");
  const left = await ask({ ...volclava, "bjobs -l": job }, {}, {}, "2027-01-01T00:10:00Z");
  expect(left?.wall).toEqual({ used: 1200, allowed: 5400 });
});

test("with no limit, or no answer, the time left is unknown", async () => {
  const down = recorded("mbatchd-down", "LSB_NTRIES=1 bjobs");
  for (const change of [
    { "bqueues -l refq": "QUEUE: refq\n" },
    { "bqueues -l refq": down },
    { "bjobs -l": down },
  ]) {
    expect(await ask({ ...volclava, ...change })).toMatchObject({
      secondsLeft: null,
      wall: { allowed: null },
    });
  }
});
