// `npm run test:quick` runs the tests that start no pipeline, which take under 30 s.
import { defineConfig } from "vitest/config";
import full from "./vitest.config.js";

export default defineConfig({
  ...full,
  test: {
    ...full.test,
    projects: undefined,
    // Loading the source anew for each file would take as long as the tests do.
    isolate: false,
    include: [
      "test/*.test.ts",
      "test/{build,pipeline,plan,render,rerun,schedulers,store,system,tasks}/**/*.test.ts",
      "test/cli/text.test.ts",
    ],
    exclude: [
      "test/render/browser.test.ts",
      "test/store/stored.test.ts",
      "test/store/compaction.test.ts",
      "test/schedulers/local/local.test.ts",
      "test/schedulers/*/double.test.ts",
    ],
  },
});
