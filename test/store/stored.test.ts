// Runs that earlier releases stored. Never regenerate one: add a fixture for each new format.
import {
  appendFileSync,
  cpSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { history } from "../../src/api/history.js";
import { status } from "../../src/api/status.js";
import { resubmit, submit } from "../../src/api/submit.js";
import { wait } from "../../src/api/wait.js";

function storedRun() {
  const workdir = mkdtempSync(join(tmpdir(), "flow-stored-"));
  onTestFinished(() => rmSync(workdir, { recursive: true, maxRetries: 10 }));
  const fixture = new URL("../fixtures/state-1", import.meta.url).pathname;
  cpSync(fixture, workdir, { recursive: true });
  cpSync(join(fixture, "state"), join(workdir, ".flow/stored"), { recursive: true });
  for (const input of ["a.fq", "b.fq"])
    utimesSync(join(workdir, input), 1_700_000_000, 1_700_000_000);
  return { workdir, file: join(workdir, "stored.yaml") };
}

const states = async (target) =>
  (await status(target)).tasks.map(({ id, state, attempt }) => `${id} ${state} ${attempt}`);

const STORED = [
  "align[A] done 2",
  "align[B] failed 2",
  "align[C] done 1",
  "call[A] done 1",
  "call[B] blocked 1",
  "call[C] done 1",
  "summary done 2",
  "simulate[1269324051] done 1",
  "simulate[234081069] done 1",
  "split done 1",
  "count[parts/x] done 1",
  "count[parts/y] done 1",
  "accepted done 0",
  "cancelled cancelled 1",
];

test("format 1 opens with every task as it was left", async () => {
  const target = storedRun();
  expect(await states(target)).toEqual(STORED);
  const { tasks } = await history(target, { selectors: ["align[A]", "align[B]"] });
  expect(
    tasks.map(({ attempts }) => attempts.map(({ exitCode, asked }) => [exitCode, asked.seconds])),
  ).toEqual([
    [
      [75, undefined],
      [0, undefined],
    ],
    [
      [3, undefined],
      [3, 300],
    ],
  ]);
  expect(readFileSync(tasks[0].log, "utf8")).toMatch(/# ---\nfast\n$/);
});

test("format 1 is judged by its frozen pipeline when the file is gone", async () => {
  const target = storedRun();
  rmSync(target.file);
  rmSync(join(target.workdir, "samples.csv"));
  expect(await states({ workdir: target.workdir })).toEqual(STORED);
});

test("format 1 knows what has changed since, and goes on to the end", async () => {
  const target = storedRun();
  writeFileSync(join(target.workdir, "fixed"), "");
  expect((await resubmit(target)).tasks.map(({ id }) => id)).toEqual([
    "align[B]",
    "call[B]",
    "summary",
    "cancelled",
  ]);
  expect((await wait(target)).status.counts).toEqual({ done: STORED.length });
  appendFileSync(join(target.workdir, "a.fq"), "more");
  const { tasks } = await submit(target, { dryRun: true });
  expect(tasks.filter(({ job }) => job === "align").map(({ id, why }) => `${id}: ${why}`)).toEqual([
    "align[A]: input a.fq changed",
    "align[C]: input a.fq changed",
  ]);
});

test("a torn last line does not count, and one damaged in the middle is named", async () => {
  const target = storedRun();
  const journal = join(target.workdir, ".flow/stored/steps/1/journal.jsonl");
  appendFileSync(journal, '{"type":"abandoned","st');
  expect(await states(target)).toEqual(STORED);
  appendFileSync(journal, "\n");
  await expect(status(target)).rejects.toThrow(`${journal} is damaged`);
});
