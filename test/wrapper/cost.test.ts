// What the wrapper does to keep a short task cheap, and that nothing is lost by it.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { queued } from "../model/queued.js";

const HEADER = /^.*?# ---\n/s;

test("a step's wrapper has an optional part only if one of its jobs uses it", async () => {
  const wrapper = async (keys) =>
    (await queued(`jobs: { a: { run: 'true' }, b: { run: 'true', ${keys} } }`)).read(
      ".flow/p/steps/1/wrapper.sh",
    );
  expect(await wrapper("")).not.toContain("check_patterns() {");
  expect(await wrapper("fail: ERROR")).toContain("check_patterns() {");
});

test("whichever byte a script prints first reaches its log", async () => {
  const bytes = [0, 1, 10, 32, 92, 127, 195];
  const p = await queued(`
vars: { byte: [${bytes}] }
jobs: { a: { each: byte, run: 'printf "\\\\$(printf %o "$byte")rest"' } }`);
  for (const [index, byte] of bytes.entries()) {
    expect(p.run("a", index + 1)).toBe(0);
    const log = readFileSync((await p.task(`a[${byte}]`)).log, "latin1");
    expect(log.replace(HEADER, "")).toBe(`${String.fromCharCode(byte)}rest`);
  }
});

test("a script that is silent at first, or closes its output, is still seen to its end", async () => {
  const p = await queued(`
jobs:
  late: { run: 'sleep 0.4; echo late' }
  closed: { run: 'exec &>/dev/null; sleep 0.1; exit 3' }
  endless: { run: 'exec &>/dev/null; sleep 60', resources: { time: 1s } }`);
  expect(["late", "closed", "endless"].map((job) => p.run(job))).toEqual([0, 1, 1]);
  expect(readFileSync((await p.task("late")).log, "utf8").replace(HEADER, "")).toBe("late\n");
  expect(await p.task("closed")).toMatchObject({ reason: "exit", exitCode: 3 });
  expect(await p.task("endless")).toMatchObject({ reason: "timeout" });
});

test("the submitter's variables may have the names of the wrapper's arrays", async () => {
  Object.assign(process.env, { row_vars: "one", STOP_SIGNALS: "two" });
  const p = await queued("jobs: { a: { run: 'printenv row_vars STOP_SIGNALS > seen' } }");
  delete process.env.row_vars;
  delete process.env.STOP_SIGNALS;
  expect([p.run("a"), p.read("seen")]).toEqual([0, "one\ntwo\n"]);
});
