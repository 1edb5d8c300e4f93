import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { DOUBLE_SHARE } from "../../conformance/rig/pbs.js";

test("no conformance case has left the double's share by being renamed", () => {
  const folder = new URL("../../conformance/", import.meta.url);
  const source = readdirSync(folder)
    .filter((name) => name.endsWith(".test.ts"))
    .map((name) => readFileSync(new URL(name, folder), "utf8"))
    .join("");
  expect(DOUBLE_SHARE.filter((start) => !source.includes(`"${start}`))).toEqual([]);
});
