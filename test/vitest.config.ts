import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { compileValidator, SUFFIX } from "../.ci/validator.mjs";

const conformance = "test/conformance/**/*.test.ts";
const install = "test/install/*.test.ts";

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    testTimeout: 60_000,
    hookTimeout: 120_000,
    projects: [
      { extends: true, test: { name: "unit", include: ["test/**/*.test.ts"], exclude: [conformance, install] } },
      {
        extends: true,
        // These need git and an npm registry.
        test: { name: "install", include: process.env.FLOW_TEST_INSTALL ? [install] : [], testTimeout: 600_000 },
      },
      {
        extends: true,
        test: {
          name: "conformance",
          include: [conformance],
          globalSetup: "test/conformance/rig/announce.ts",
          // These cases mostly wait for a scheduler, so many run at once whatever the number of cores.
          maxWorkers: 4,
          maxConcurrency: 4,
          sequence: { groupOrder: 1 },
          // Only a case that hangs gets this far.
          testTimeout: process.env.FLOW_TEST_FULL ? 3_600_000 : 900_000,
        },
      },
    ],
  },
  plugins: [
    {
      name: "validator",
      enforce: "pre",
      // Under a name that does not end in .json, which vite would parse as data.
      resolveId: (id, importer) =>
        id.endsWith(SUFFIX) ? `\0${resolve(importer, "..", id)}.js`.replace("?", "!") : null,
      load: (id) => (id.endsWith("!validator.js") ? compileValidator(id.slice(1, id.lastIndexOf("!"))) : null),
    },
  ],
});
