import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { vitePlugin } from "../scripts/generated-modules.mjs";

const conformance = "test/conformance/**/*.test.ts";
const alone = "test/conformance/real-nfs-alone.test.ts";
const install = "test/install/*.test.ts";

/** The cases that kill flow take longest, and are in a file that would otherwise start late and end alone. */
class KillsFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isKills = ({ moduleId }: TestSpecification) =>
      Number(moduleId.endsWith("/kills.test.ts"));
    const sorted = await super.sort(files);
    return sorted.sort((a, b) => isKills(b) - isKills(a));
  }
}

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // A submit keeps its environment there, which would otherwise be in the tester's home.
    env: { XDG_STATE_HOME: join(tmpdir(), `flow-test-state-${process.getuid!()}`) },
    // Without this, vitest gives an empty text for the report's style sheets.
    css: true,
    sequence: { sequencer: KillsFirst },
    projects: [
      {
        extends: true,
        test: { name: "unit", include: ["test/**/*.test.ts"], exclude: [conformance, install] },
      },
      {
        extends: true,
        // These need git and an npm registry.
        test: {
          name: "install",
          include: process.env.FLOW_TEST_INSTALL ? [install] : [],
          testTimeout: 600_000,
        },
      },
      {
        extends: true,
        test: {
          name: "conformance",
          include: [conformance],
          exclude: [alone],
          globalSetup: "test/conformance/rig/announce.ts",
          // These cases often wait for a scheduler, so a dozen run at once. More would starve the daemons of two cores.
          maxWorkers: 4,
          maxConcurrency: 3,
          sequence: { groupOrder: 1 },
          // Only a case that hangs gets this far.
          testTimeout: process.env.FLOW_TEST_FULL ? 3_600_000 : 1_500_000,
        },
      },
      {
        extends: true,
        // These stop parts of the real NFS, so they run after all other cases.
        test: {
          name: "outages",
          include: [alone],
          globalSetup: "test/conformance/rig/announce.ts",
          sequence: { groupOrder: 2 },
          testTimeout: 600_000,
        },
      },
    ],
  },
  plugins: [vitePlugin],
});
