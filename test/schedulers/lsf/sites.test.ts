import { expect, test } from "vitest";
import { open, volclava } from "./rig.js";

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
