import { existsSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { shellPool } from "../../src/system/shell-pool.js";

const { PATH } = process.env;

test("a program's status and both its outputs come back", async () => {
  const argv = ["sh", "-c", 'echo "$PWD $WORD"; echo é 1 >&2; exit 255'];
  const output = await shellPool({ PATH, WORD: "a b" }, "/")(argv);
  expect(output).toEqual({ argv, status: 255, stdout: "/ a b\n", stderr: "é 1\n" });
});

test("arguments arrive byte for byte, and calls that overlap keep their own output", async () => {
  const run = shellPool({ PATH }, "/");
  const unit = fc.constantFrom(..."'\"\\$`!*~;&|<>(){}[]# \t\n\r\x01\x7fa日");
  const calls = fc.sample(fc.array(fc.string({ unit }), { minLength: 1 }), {
    seed: 1,
    numRuns: 200,
  });
  for (let at = 0; at < calls.length; at += 4) {
    const some = calls.slice(at, at + 4);
    const outputs = await Promise.all(
      some.map((words) => run(["env", "printf", "%s\\0", ...words])),
    );
    expect(outputs.map(({ stdout }) => stdout.split("\0").slice(0, -1))).toEqual(some);
  }
});

test("the user's shell settings are passed on, and do not act on the call", async () => {
  const env = {
    PATH,
    "BASH_FUNC_env%%": "() { echo hijacked; }",
    SHELLOPTS: "errexit:xtrace",
    BASH_ENV: "$(exit)",
  };
  const run = shellPool(env, "/");
  expect(await run(["false"])).toMatchObject({ status: 1, stderr: "" });
  expect((await run(["env"])).stdout).toContain("BASH_FUNC_env%%=() { echo hijacked; }\n");
});

test("one shell serves calls in turn, and then goes", async () => {
  const run = shellPool({ PATH }, "/");
  const parent = async () => (await run(["sh", "-c", "echo $PPID"])).stdout.trim();
  const first = await parent();
  expect(await parent()).toBe(first);
  await expect.poll(() => existsSync(`/proc/${first}`), { timeout: 30_000 }).toBe(false);
  expect(await parent()).toMatch(/^\d+$/);
});

test.each([
  [/no-such-program: command not found/, ["no-such-program"], 60],
  [/Killed/, ["sh", "-c", "kill -9 $$"], 60],
  [/the shell that ran it was killed/, ["sh", "-c", "kill -9 $PPID"], 60],
  [/timed out after 0.1 s/, ["sh", "-c", "sleep 600; true"], 0.1],
])(
  "a program that did not end by itself has no status, and the next one runs: %s",
  async (words, argv, seconds) => {
    const run = shellPool({ PATH }, "/");
    expect(await run(argv, seconds)).toEqual({
      argv,
      status: undefined,
      stdout: "",
      stderr: expect.stringMatching(words),
    });
    expect(await run(["env", "echo", "next"])).toMatchObject({
      status: 0,
      stdout: "next\n",
      stderr: "",
    });
  },
);

test("a folder that is gone is no crash", async () => {
  expect(await shellPool({ PATH }, "/no/such/folder")(["true"])).toMatchObject({
    status: undefined,
  });
});
