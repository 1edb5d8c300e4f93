// The standalone build refuses binaries that would not run on an old cluster.
import { expect, test } from "vitest";
import { checkPortable } from "../../scripts/standalone/runtime.js";

const portable = {
  libraries: ["libuv.so.1", "libc.so.6"],
  glibcVersions: ["2.2.5", "2.9", "2.17"],
  rpath: ["$ORIGIN/../lib"],
};

test.each([
  [{ glibcVersions: ["2.17", "2.28"] }, "needs glibc 2.28"],
  [{ glibcVersions: ["ABI_DT_RELR"] }, "needs glibc ABI_DT_RELR"],
  [{ rpath: [] }, "relative RPATH"],
  [{ rpath: ["/opt/conda/lib", "$ORIGIN"] }, "relative RPATH"],
])("a binary with %j is refused", (change, message) => {
  checkPortable("bin/node", portable);
  expect(() => checkPortable("bin/node", { ...portable, ...change })).toThrow(message);
});
