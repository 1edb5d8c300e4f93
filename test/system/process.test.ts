import { expect, test, vi } from "vitest";
import { identify, run } from "../../src/system/process.js";

test("a time-out ends a script together with the program that it started", async () => {
  const script = "sleep 600 & echo $!; wait";
  const { status, stdout, stderr } = await run(["sh", "-c", script], { timeoutSeconds: 2 });
  expect({ status, stderr }).toEqual({ status: undefined, stderr: "timed out after 2 s" });
  expect(stdout).toMatch(/^\d+$/);
  await vi.waitFor(() => expect(identify(Number(stdout))).toBeUndefined(), 30_000);
});
