import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { commandLine } from "../../src/system/quote.js";

test("any text reaches bash unchanged, on one line", () => {
  const unit = fc.oneof(
    fc.constantFrom(..."'\"\\$`!~*?[]{}()<>|&;#= \t\n\r\x01\x7f-%aé0f"),
    fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
  );
  const texts = fc
    .sample(fc.string({ unit }), { seed: 1, numRuns: 2000 })
    .filter((text) => !text.includes("\0"));
  const line = commandLine(["printf", "%s\\0", ...texts]);
  expect(line).not.toContain("\n");
  expect(execFileSync("bash", { input: line, encoding: "utf8" }).split("\0").slice(0, -1)).toEqual(
    texts,
  );
});
