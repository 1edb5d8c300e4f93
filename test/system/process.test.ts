import { expect, test, vi } from "vitest";
import { identify, run } from "../../src/system/process.js";

test("a time-out ends a script together with the program that it started", async () => {
  const script = "sleep 600 & echo $!; wait";
  const { status, stdout, stderr } = await run(["sh", "-c", script], { timeoutSeconds: 2 });
  expect({ status, stderr }).toEqual({ status: undefined, stderr: "timed out after 2 s" });
  expect(stdout).toMatch(/^\d+$/);
  await vi.waitFor(() => expect(identify(Number(stdout))).toBeUndefined(), 30_000);
});

test.each([
  [["sh", "-c", "cat; echo é >&2; exit 3"], { status: 3, stdout: "in", stderr: "é" }],
  [["sh", "-c", "kill -KILL $$"], { status: undefined, stderr: "was killed by SIGKILL" }],
  [["/nonexistent"], { status: undefined, stderr: expect.stringContaining("ENOENT") }],
  [["true", "\0"], { status: undefined, stderr: expect.stringContaining("could not be started") }],
])("%j gives an output and never throws", async (argv, expected) => {
  expect(await run(argv, { input: "in\n" })).toMatchObject(expected);
});
