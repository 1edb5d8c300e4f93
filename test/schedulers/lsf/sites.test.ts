import { expect, test } from "vitest";
import { traitsOf } from "../../../src/schedulers/registry.js";
import { ended, pretendToBe } from "../replay.js";
import { ibm, open, recorded, volclava } from "./rig.js";

const header = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n";

test("the cluster's name costs no call after the limits", async () => {
  const { dialect, calls } = await open(volclava);
  expect([await dialect.cluster!(), calls]).toEqual(["cluster1", []]);
});

// The reasons are worded as in OpenLava's source.
test.each([
  ["user", "The job was suspended by the user while pending"],
  ["administrator", "The job was suspended by LSF admin or root while pending"],
])("a hold is known to be the %s's", async (by, reason) => {
  const listing = `${header}7 testuser PSUSP normal n1 - a.r7-1-1[1] Dec 25 11:28\n`;
  const answers = { "bjobs -w -u": listing, "bjobs -w -p": `${listing} ${reason}: 1 host;\n` };
  const { dialect } = await open({ ...volclava, ...answers });
  expect((await dialect.query([])).entries).toMatchObject([
    { state: "held", hold: { by, releaseCommand: "bresume 7" } },
  ]);
});

test("a cancel of another user's job is refused", async () => {
  const stderr = "Job <7>: User permission denied\nJob <8>: Job has already finished\n";
  const { dialect } = await open({ ...volclava, bkill: { status: 255, stderr } });
  const jobs = ["7", "8"].map((id) => ({ token: "t", id, size: 1 }));
  await expect(dialect.cancel(jobs)).rejects.toMatchObject({ kind: "refused" });
});

test("a follow-up job takes a job's group, queue and reservation, but not its size", async () => {
  const { dialect } = await open(volclava);
  const raw = ["-G", "lab", "-x", "-q", "long", "-R", "rusage[mem=9000]", "-U", "class"];
  expect(dialect.helperRequest!([{ resources: {}, raw }]).raw).toEqual(
    "-G lab -q long -U class".split(" "),
  );
});

test("a colleague's jobs are unknown where LSF may hide them", async () => {
  pretendToBe("ann");
  const ask = async (level: number) => {
    const bjobs = { status: 255, stderr: "No unfinished job found" };
    const answers = { ...ibm, bjobs, "bparams -a": `\tSECURE_JOB_INFO_LEVEL = ${level}\n` };
    return (await open(answers)).dialect.query([{ token: "r7-1-1", id: "7", size: 1 }]);
  };
  await expect(ask(2)).rejects.toThrow(
    "LSF does not show the jobs of testuser to others (SECURE_JOB_INFO_LEVEL=2)",
  );
  expect(await ask(1)).toEqual({ entries: [], used: 0 });
});

test("a raw -q, the job's or the site's, brings that queue's limits", async () => {
  expect((await open(volclava)).limits.ceiling({}, ["-q", "limited"]).memoryMb).toBe(4000);
  const { limits } = await open(volclava, { sections: { lsf: { args: ["-q", "limited"] } } });
  expect(limits.ceiling({ queue: "normal" }).seconds).toBe(14400);
  expect(limits.ceiling({}, ["-q", "normal"]).seconds).toBeUndefined();
});

test("a job that exited 1 ran out of memory only where LSF kills for that", async () => {
  const causeWith = async (conf: string) => {
    const { dialect } = await open({ ...volclava, bjobs: recorded("causes", "bjobs") }, {}, conf);
    return (await dialect.accounting([ended("1", "t")]))[0].cause;
  };
  expect(traitsOf("lsf").memoryKillHasAnyExitCode).toBe(true);
  expect([await causeWith("LSB_JOB_MEMLIMIT=y"), await causeWith("")]).toEqual([
    "memory",
    undefined,
  ]);
});

test("the queue says where an element runs, and why one waits", async () => {
  const row = (stat: string, hosts: string) =>
    `${header}7 testuser ${stat} normal n1 ${hosts} a.r7-1-1[1] Dec 25 11:28\n`;
  const entryOf = async (answers: object) =>
    (await (await open({ ...volclava, ...answers })).dialect.query([])).entries[0];
  expect(await entryOf({ bjobs: row("RUN", "4*n2:n3:n3") })).toMatchObject({ node: "n2,n3" });
  const bjobs = `${row("PEND", "-")} Job dependency condition not satisfied: 1 host;\n`;
  expect(await entryOf({ bjobs })).toMatchObject({
    waiting: { code: "PEND", meaning: "job dependency condition not satisfied" },
  });
});
