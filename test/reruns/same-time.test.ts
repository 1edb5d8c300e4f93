// A small file is compared by its contents, even if its size and time are as they were.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { Disk } from "../../src/files/disk.js";
import { submit } from "../model/api.js";
import { finished, PAUSE, project } from "./project.js";

const sh = (p, script) => execFileSync("bash", ["-ec", script], { cwd: p.workdir });
const overwrite = (path, text) => `printf ${text} > new; touch -r ${path} new; cp -p new ${path}`;
const MANY = Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`many/${n}`, "old"]));

test.each([
  ["inputs: [in.txt], run: 'true'", "in.txt", "input in.txt changed"],
  ["run: cat in.txt", "in.txt", "file in.txt changed (named in run)"],
  ["inputs: [many], run: 'true'", "many/7", "input many/7 changed"],
])("with `%s`, `cp -p` over %s counts only if the contents differ", async (job, path, why) => {
  const p = await finished(`jobs: { a: { ${job} } }`, { "in.txt": "old", ...MANY });
  expect(await p.wouldRun()).toEqual([]);
  sh(p, overwrite(path, "old"));
  expect(await p.wouldRun()).toEqual([]);
  sh(p, overwrite(path, "new"));
  expect(await p.wouldRun()).toEqual([`a: ${why}`]);
  await p.finish();
  expect(await p.wouldRun()).toEqual([]);
});

test("two inputs of one size and time that are swapped outdate their tasks", async () => {
  const job = 'each: s, inputs: ["${s}.in"], run: cat $s.in > $s.txt';
  const p = await project(`vars: { s: [x, y] }\njobs: { a: { ${job} } }`, {
    "x.in": "1",
    "y.in": "2",
  });
  sh(p, "touch -r x.in y.in");
  await p.drain();
  sh(p, "mv x.in z; mv y.in x.in; mv z y.in");
  expect(await p.finish()).toEqual(["a[x]", "a[y]"]);
  expect([p.read("x.txt"), await p.wouldRun()]).toEqual(["2", []]);
});

test("such a change while the task runs outdates it", async () => {
  const p = await project(`jobs: { a: { inputs: [in], run: "${PAUSE}" } }`, { in: "old" });
  const [element] = p.double.startable;
  await p.double.start(element);
  sh(p, overwrite("in", "new"));
  await p.double.finish(element, 0);
  expect(await p.wouldRun()).toEqual(["a: input in changed while the task ran"]);
});

test("a large input that `cp -a` has replaced is no change", async () => {
  const files = { big: "x".repeat(2 ** 20 + 1) };
  const p = await finished("jobs: { a: { inputs: [big], run: 'true' } }", files);
  sh(p, "cp -a big copy; mv copy big");
  expect(await p.wouldRun()).toEqual([]);
});

test("such an edit of an output is refused, and not deleted", async () => {
  const p = await finished("jobs: { a: { outputs: [out], run: printf old > out } }");
  sh(p, overwrite("out", "old"));
  expect(await p.wouldRun()).toEqual([]);
  sh(p, overwrite("out", "new"));
  await expect(submit(p.target, { from: ["a"] })).rejects.toThrow(/changed/);
  expect(p.read("out")).toBe("new");
});

test("the digests in a claim's name are those of the unchanged files", async () => {
  const files = { small: "x", big: "x".repeat(2 ** 20 + 1) };
  const job = "inputs: [small, big], outputs: [out], run: echo > out";
  const p = await finished(`jobs: { a: { ${job} } }`, files);
  const disk = new Disk(p.workdir);
  const digests = `${disk.digest(["small", "big"])}.w${disk.digest(["out"])}`;
  expect(p.has(`.flow/p/steps/1/0/0.claim.1.${digests}`)).toBe(true);
});

test.each(["out", "out/part"])(
  "such an edit of %s while its rerun is queued is kept",
  async (path) => {
    const run = `mkdir -p $(dirname ${path}); printf old > ${path}`;
    const p = await finished(`jobs: { a: { outputs: [out], run: "${run}" } }`);
    await p.finish({ from: ["a"] });
    expect(p.has(".flow/.set-aside/p/a")).toBe(false);
    await submit(p.target, { from: ["a"] });
    sh(p, overwrite(path, "new"));
    await p.drain();
    expect([p.read(path), p.read(`.flow/.set-aside/p/a/before-3/${path}`)]).toEqual(["old", "new"]);
  },
);
