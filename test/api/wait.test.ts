import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Records } from "../../src/store/records.js";
import { submit, wait } from "../model/api.js";
import { queued } from "../model/queued.js";

test("wait stays for the other tasks when a run-time file cannot be read, and then reports failure", async () => {
  const p = await queued(`
vars: { part: { lines: never-made, after: split } }
jobs: { split: { run: "true" }, work: { each: part, run: "true" }, other: { run: "true" } }`);
  p.run("split");
  await p.double.kill(p.latest("(follow-up)").elements[0], "lost");
  const onEvent = ({ type }) => type === "note" && p.run("other");
  const { succeeded, status } = await wait(p.target, { onEvent });
  expect({ succeeded, counts: status.counts }).toEqual({ succeeded: false, counts: { done: 2 } });
  expect(status.notes[0]).toMatch(
    /^cannot expand the jobs whose tasks are found at run time: .*never-made/,
  );
});

test("wait has patience for the record of a task that has left the queue", async () => {
  const p = await queued("jobs: { a: { run: 'true' } }", { site: { "record-wait": "50s" } });
  p.run("a");
  const [records, hidden] = [join(p.workdir, ".flow/p/steps/1/0"), join(p.workdir, "hidden")];
  renameSync(records, hidden);
  mkdirSync(records);
  const onEvent = ({ type }) =>
    type === "progress" && existsSync(hidden) && renameSync(hidden, records);
  expect((await wait(p.target, { onEvent })).status.counts).toEqual({ done: 1 });
});

test("a record that exists but is not listed is a clear error, and nothing is queued again", async () => {
  const p = await queued("jobs: { a: { run: 'true' } }");
  p.latest("a").elements[0].state = "ended";
  const revoke = vi.spyOn(Records.prototype, "revoke").mockReturnValue(false);
  const error = await submit(p.target).catch((thrown) => thrown);
  revoke.mockRestore();
  expect({ exitCode: error.exitCode, message: error.message, jobs: p.double.jobs.length }).toEqual({
    exitCode: 3,
    message: "a has a record that the file system does not show yet; try again in a minute",
    jobs: 1,
  });
});
