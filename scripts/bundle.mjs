// Bundles src/ into dist/. The code is split into chunks so that a command loads only what it uses.
import { chmodSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { pageInputs } from "./bundle-page.mjs";
import { esbuildPlugin } from "./generated-modules.mjs";
import { licenseNotices } from "./licenses.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = resolve(root, "dist");

/** commander needs child_process only for subcommands that are programs, and it is slow to load. */
const noSubprograms = {
  name: "no-subprograms",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes("node_modules/commander/") ? { path, namespace: "empty" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "" }));
  },
};

rmSync(dist, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: {
    flow: "src/bin/flow.ts",
    index: "src/index.ts",
    "follow-up": "src/bin/follow-up.ts",
    runner: "src/bin/local-runner.ts",
  },
  outdir: dist,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // yaml's build for Node reads process.env at every token, and prints each if LOG_TOKENS is set.
  alias: { yaml: "./node_modules/yaml/browser/index.js" },
  plugins: [esbuildPlugin, noSubprograms],
  // Bundled CommonJS packages call require().
  banner: {
    js: `import { createRequire as flowRequire } from "node:module";
const require = flowRequire(import.meta.url);`,
  },
  // Names are not shortened. A run's copy of flow has no source maps, so a stack trace in a
  // follow-up job's log has only the functions' names to go by.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // The maps are read only when a bug is reported. See src/system/stack.ts.
  sourcemap: "linked",
  sourcesContent: false,
  metafile: true,
  logLevel: "warning",
});
chmodSync(resolve(dist, "flow.js"), 0o755);

// Some sites compile YARN's application master beforehand, and need its source for that.
cpSync(resolve(root, "src/schedulers/yarn/master"), resolve(dist, "yarn-master"), {
  recursive: true,
});

const bundledFiles = [
  ...Object.keys(metafile.inputs).map((file) => resolve(root, file)),
  ...pageInputs,
];
writeFileSync(resolve(dist, "LICENSES.txt"), licenseNotices(bundledFiles));
