// Where the submitter's environment is kept, and who can read the state.
import { spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { jobEnvironment } from "../../src/schedulers/shared/environment.js";
import { environmentMark } from "../../src/wrapper/environment.js";
import { cancel, status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";
import { folderWith } from "../pipeline/helpers.js";

const TOKEN = "made-up-4f9a1c";
const TWO =
  "jobs: { a: { run: 'test -n \"$SOME_TOKEN\"' }, b: { needs: a, run: 'test ! -e fail' } }";
let home: string;

beforeEach(() => {
  home = folderWith({});
  vi.stubEnv("XDG_STATE_HOME", home);
  vi.stubEnv("SOME_TOKEN", TOKEN);
  return () => void vi.unstubAllEnvs();
});

/** The number of files under a folder that hold the token. */
const copies = (folder) =>
  spawnSync("grep", ["-Rl", TOKEN, folder], { encoding: "utf8" }).stdout.split("\n").length - 1;

test("the environment is never in the project, and the last task removes it", async () => {
  const p = await queued(TWO);
  expect([p.run("a"), copies(p.workdir), copies(home)]).toEqual([0, 0, 1]);
  expect(statSync(join(home, "flow/environments")).mode & 0o777).toBe(0o700);
  await status(p.target);
  expect([copies(home), p.run("b"), copies(home)]).toEqual([1, 0, 0]);
});

test("after a failure, the next command removes it", async () => {
  const p = await queued(TWO);
  p.write("fail", "");
  await p.drain();
  expect(copies(home)).toBe(1);
  await status(p.target);
  expect(copies(home)).toBe(0);
});

test("it stays for a queued task whose job has left the pipeline, and goes at a cancel", async () => {
  const p = await queued(TWO);
  p.run("a");
  delete p.target.definition.jobs.b;
  await status(p.target);
  expect(copies(home)).toBe(1);
  await cancel(p.target);
  expect(copies(home)).toBe(0);
});

test("the end of a later submit's tasks leaves the environment of an earlier one's", async () => {
  const p = await queued(TWO);
  p.target.definition.jobs.c = { run: "true" };
  await submit(p.target);
  expect([p.run("c"), p.run("a"), copies(home)]).toEqual([0, 0, 2]);
  expect([p.run("b"), copies(home)]).toEqual([0, 0]);
});

test("the next submit of any run removes the environment of a run that was deleted", async () => {
  const [kept, deleted] = [await queued(TWO), await queued(TWO)];
  rmSync(join(deleted.workdir, ".flow"), { recursive: true });
  await queued(TWO);
  expect([copies(home), kept.run("a")]).toEqual([2, 0]);
});

test("a node that cannot see the file uses what Slurm passed on, or else says what to set", async () => {
  vi.stubEnv("run_name", "mine");
  const job = { run: 'echo "$SOME_TOKEN $run_name" >seen' };
  const p = await queued(JSON.stringify({ jobs: { a: job, b: job } }));
  rmSync(join(home, "flow"), { recursive: true });
  const inherited = jobEnvironment(process.env);
  p.run("a", 1, { ...inherited, ...environmentMark(inherited), SLURM_JOB_ID: "7" });
  expect([p.read("seen"), p.run("b")]).toEqual([`${TOKEN} mine\n`, 1]);
  expect(readFileSync((await p.task("b")).log, "utf8")).toContain('set "environment-dir"');
});

test("the site's environment-dir is used, and a folder that cannot be made is refused", async () => {
  const folder = folderWith({ file: "" });
  await queued(TWO, { site: { "environment-dir": folder } });
  expect([copies(folder), copies(home)]).toEqual([1, 0]);
  const site = { "environment-dir": join(folder, "file") };
  await expect(queued(TWO, { site })).rejects.toThrow("cannot keep your environment");
});

test.each([
  [0o644, 0o755, {}, 0o755],
  [0o640, 0o755, {}, 0o750],
  [0o600, 0o755, {}, 0o700],
  [0o644, 0o700, {}, 0o700],
  [0o644, 0o755, { api_token: TOKEN }, 0o700],
])("a sheet of mode %i in a folder of %i, with --set %j, gives the state %i", async (...row) => {
  const [sheet, folder, set, expected] = row;
  const before = process.umask(0o022);
  onTestFinished(() => void process.umask(before));
  const prepare = (workdir) => {
    mkdirSync(join(workdir, "in"), folder);
    writeFileSync(join(workdir, "in/s.csv"), "sample\nS1\n");
    chmodSync(join(workdir, "in/s.csv"), sheet);
  };
  const text = `vars: { s: { sheet: in/s.csv }, api_token: none }
jobs: { a: { each: sample, run: 'echo "$api_token"' } }`;
  const p = await queued(text, { prepare, options: { set } });
  expect(statSync(join(p.workdir, ".flow/p")).mode & 0o777).toBe(expected);
});

test("a log's header hides a secret, also in a value that was built from it", async () => {
  const p = await queued(`
vars: { db_password: "${TOKEN}&*", api_token: x, address: "db://me:\${db_password}@host", max_tokens: 9 }
jobs: { a: { run: 'echo "$address $api_token $max_tokens" >seen' } }`);
  p.run("a");
  expect(p.read("seen")).toBe(`db://me:${TOKEN}&*@host x 9\n`);
  expect(
    readFileSync((await p.task("a")).log, "utf8")
      .match(/^# \w+=.*/gm)
      .sort(),
  ).toEqual(["# address=db://me:********@host", "# api_token=********", "# max_tokens=9"]);
});
