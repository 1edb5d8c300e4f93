import { expect, test } from "vitest";
import { runOften } from "../../src/system/process.js";

test("a program's status and both its outputs come back", async () => {
  const argv = ["/bin/sh", "-c", 'echo "$PWD $WORD"; echo é >&2; exit 25'];
  const output = await runOften(argv, { env: { WORD: "a b" }, cwd: "/" });
  expect(output).toEqual({ argv, status: 25, stdout: "/ a b\n", stderr: "é\n" });
});

test.each([
  ["spawn no-such-program ENOENT", ["no-such-program"], 60],
  ["killed by SIGKILL", ["sh", "-c", "kill -9 $$"], 60],
  ["timed out after 0.1 s", ["sh", "-c", "sleep 600; true"], 0.1],
])("a program that did not end by itself has no status: %s", async (stderr, argv, timeoutSeconds) => {
  expect(await runOften(argv, { timeoutSeconds })).toEqual({ argv, status: undefined, stdout: "", stderr });
});
