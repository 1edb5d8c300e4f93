// The errors are stand-ins. test/conformance/caches.test.ts looks through a model of NFS's caches.
import { expect, test, vi } from "vitest";
import { openIfThere } from "../../src/system/shared-files.js";

/** An `open` that throws these errors in turn, and then succeeds. */
function failing(...errors: object[]) {
  return vi.fn(() => {
    const fields = errors.shift();
    if (fields) throw Object.assign(new Error("failed"), fields);
    return "text";
  });
}

const missing = { code: "ENOENT" };
const stale = { code: "Unknown system error -116", errno: -116 };

test.each([
  ["a name that was remembered as missing", [missing]],
  ["a folder that was remembered as a file", [{ code: "ENOTDIR" }]],
  ["a file that another host replaced", [{ code: "ESTALE" }]],
  ["a file that another host replaced twice", [stale, stale]],
])("%s is opened on a later try", (_, errors) => {
  expect(openIfThere("/a/b", failing(...errors))).toBe("text");
});

test.each([
  ["was never there", [missing, missing]],
  ["another host removed", [stale, missing]],
])("a file that %s is missing only on the second look", (_, errors) => {
  const open = failing(...errors);
  expect(openIfThere("/a/b", open)).toBeUndefined();
  expect(open).toHaveBeenCalledTimes(2);
});

test.each([
  ["stays stale", [stale, stale, stale]],
  ["may not be read", [{ code: "EACCES" }]],
  ["gives an I/O error", [{ code: "EIO" }]],
])("a file that %s is an error, and never counts as missing", (_, errors) => {
  expect(() => openIfThere("/a/b", failing(...errors))).toThrow("failed");
});
