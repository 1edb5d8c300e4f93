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
import { expect, onTestFinished, test, vi } from "vitest";
import { history } from "../../src/api/history.js";
import { status } from "../../src/api/status.js";
import { resubmit, submit } from "../../src/api/submit.js";
import { verify } from "../../src/api/verify.js";
import { wait } from "../../src/api/wait.js";

function storedRun(format = 1) {
  const workdir = mkdtempSync(join(tmpdir(), "flow-stored-"));
  // The local runner writes its last files a moment after the tasks have ended.
  onTestFinished(() => vi.waitFor(() => rmSync(workdir, { recursive: true }), 10_000));
  const fixture = new URL(`../fixtures/state-${format}`, import.meta.url).pathname;
  cpSync(fixture, workdir, { recursive: true });
  cpSync(join(fixture, "state"), join(workdir, ".flow/stored"), { recursive: true });
  for (const input of ["a.fq", "b.fq"])
    utimesSync(join(workdir, input), 1_700_000_000, 1_700_000_000);
  return { workdir, file: join(workdir, "stored.yaml") };
}

const formatOf = ({ workdir }) =>
  JSON.parse(readFileSync(join(workdir, ".flow/stored/run.json"), "utf8")).format;

/** The tasks that would run for a reason of their own. */
async function wouldRun(target) {
  const { tasks } = await submit(target, { dryRun: true, skipFailed: true });
  return tasks.map(({ id, why }) => `${id}: ${why}`).filter((line) => !/runs again$/.test(line));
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
  expect(formatOf(target)).toBe(3);
  appendFileSync(join(target.workdir, "a.fq"), "more");
  const { tasks } = await submit(target, { dryRun: true });
  expect(tasks.filter(({ job }) => job === "align").map(({ id, why }) => `${id}: ${why}`)).toEqual([
    "align[A]: input a.fq changed",
    "align[C]: input a.fq changed",
  ]);
});

const STORED_2 = [
  "align[A] done 1",
  "align[B] done 1",
  "call[A] done 1",
  "call[B] done 1",
  "index done 1",
  "split done 1",
  "count[parts/x] done 1",
  "count[parts/y] done 1",
  "accepted done 0",
  "flaky failed 2",
  "tick done 2",
];

test.each(["with", "without"])("format 2 opens whole, %s its compacted history", async (how) => {
  const target = storedRun(2);
  if (how === "without") rmSync(join(target.workdir, ".flow/stored/compacted.jsonl"));
  expect(await states(target)).toEqual(STORED_2);
  expect(await wouldRun(target)).toEqual([]);
  expect(await verify(target)).toMatchObject({ checked: 6, unrecorded: 0, tasks: [] });
  expect(formatOf(target)).toBe(2);
});

test.each([
  ["a.fq", ["align[A]: input a.fq changed", "accepted: input a.fq changed"]],
  ["align.sh", ["align[A]: script align.sh changed", "align[B]: script align.sh changed"]],
  ["db/genes", ["index: input db/genes changed"]],
  ["db/index", ["index: input db/index changed"]],
  ["db/more", ["index: input db/more was added"]],
])("format 2 knows when %s has changed", async (file, reasons) => {
  const target = storedRun(2);
  appendFileSync(join(target.workdir, file), "# more\n");
  expect(await wouldRun(target)).toEqual(reasons);
});

test("format 2 takes today's stamps for what it did not record, at the first submit", async () => {
  const target = storedRun(2);
  const reasons = async () => (await wouldRun(target)).filter((line) => !line.includes("[B]"));
  vi.stubEnv("GENOME", "hg38");
  onTestFinished(() => vi.unstubAllEnvs());
  expect((await submit(target, { skipFailed: true })).tasks).toEqual([]);
  expect(await reasons()).toEqual([]);
  vi.stubEnv("GENOME", "hg19");
  expect(await reasons()).toContain("call[A]: inherited variable $GENOME changed");
  vi.stubEnv("GENOME", "hg38");
  appendFileSync(join(target.workdir, "common.sh"), "# more\n");
  expect(await reasons()).toEqual(["align[A]: script common.sh changed (sourced by align.sh)"]);
});

test("format 2 is raised by the first new step, and runs only what had failed", async () => {
  const target = storedRun(2);
  writeFileSync(join(target.workdir, "fixed"), "");
  expect((await submit(target)).tasks.map(({ id }) => id)).toEqual(["flaky"]);
  expect((await wait(target)).status.counts).toEqual({ done: STORED_2.length });
  expect(formatOf(target)).toBe(3);
  expect(await wouldRun(target)).toEqual([]);
});

test("a torn last line does not count, and one damaged in the middle is named", async () => {
  const target = storedRun();
  const journal = join(target.workdir, ".flow/stored/steps/1/journal.jsonl");
  appendFileSync(journal, '{"type":"abandoned","st');
  expect(await states(target)).toEqual(STORED);
  appendFileSync(journal, "\n");
  await expect(status(target)).rejects.toThrow(`${journal} is damaged`);
});
