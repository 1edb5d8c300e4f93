import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { timeLeft } from "../../src/api/time-left.js";

beforeEach(() => void vi.setSystemTime(1_100_000));
afterEach(() => void vi.useRealTimers());

/** A Slurm job 100 s into its 600, on a node that has no squeue. */
const job = {
  PATH: "/nowhere",
  SLURM_JOB_ID: "7",
  SLURM_JOB_START_TIME: "1000",
  SLURM_JOB_END_TIME: "1600",
};

test.each([
  ["no limit of its own", "", 500, 600],
  ["a longer limit", "2000", 500, 600],
  ["the job's limit, by another clock", "1598", 498, 600],
  ["a shorter limit", "1130", 30, 130],
])("a task with %s", async (_, FLOW_DEADLINE, secondsLeft, allowed) => {
  expect(await timeLeft({ ...job, FLOW_DEADLINE })).toMatchObject({
    secondsLeft,
    wall: { used: 100, allowed },
  });
});

test("outside any scheduler's job there is only the task's deadline, if that", async () => {
  expect(await timeLeft({ FLOW_DEADLINE: "1130" })).toMatchObject({ secondsLeft: 30 });
  expect(await timeLeft({ FLOW_DEADLINE: "1" })).toMatchObject({ secondsLeft: 0 });
  expect(await timeLeft({ FLOW_DEADLINE: "" })).toBeUndefined();
});
