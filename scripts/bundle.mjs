// Bundles src/ into dist/. The chunks are split so that a call loads only the code it uses.
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { bundlePage, PAGE_SUFFIX } from "./bundle-page.mjs";
import { compileValidator, SUFFIX } from "./compile-schema.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));

/** `import text from "./file?raw"`, as vitest reads it. */
const raw = {
  name: "raw",
  setup(bundler) {
    bundler.onResolve({ filter: /\?raw$/ }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path.slice(0, -4)),
      pluginData: "raw",
    }));
    bundler.onLoad({ filter: /./ }, ({ path, pluginData }) =>
      pluginData === "raw" ? { contents: readFileSync(path), loader: "text" } : undefined,
    );
  },
};

const validator = {
  name: "validator",
  setup(bundler) {
    bundler.onResolve({ filter: /\?validator$/ }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path.slice(0, -SUFFIX.length)),
      suffix: SUFFIX,
    }));
    bundler.onLoad({ filter: /\.json$/ }, ({ path, suffix }) =>
      suffix === SUFFIX ? { contents: compileValidator(path), resolveDir: root } : undefined,
    );
  },
};

const page = {
  name: "page",
  setup(bundler) {
    bundler.onResolve({ filter: /\?page$/ }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path.slice(0, -PAGE_SUFFIX.length)),
      suffix: PAGE_SUFFIX,
    }));
    bundler.onLoad({ filter: /\.ts$/ }, ({ path, suffix }) =>
      suffix === PAGE_SUFFIX ? { contents: bundlePage(path) } : undefined,
    );
  },
};

/** commander wants child_process only for subcommands that are programs, and loading it takes a tenth of a validate. */
const noSubprograms = {
  name: "no-subprograms",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes("node_modules/commander/") ? { path, namespace: "empty" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "" }));
  },
};

rmSync(resolve(root, "dist"), { recursive: true, force: true });
const common = {
  absWorkingDir: root,
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // yaml's build for Node reads process.env at every token, and prints them all if LOG_TOKENS is set.
  alias: { yaml: "./node_modules/yaml/browser/index.js" },
  plugins: [raw, validator, page, noSubprograms],
  // Follow-up jobs keep a copy of the bundle with the run. Names stay, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  metafile: true,
  logLevel: "warning",
};
const { metafile } = await build({
  ...common,
  entryPoints: {
    flow: "src/bin/flow.ts",
    index: "src/index.ts",
    "follow-up": "src/bin/follow-up.ts",
    runner: "src/bin/local-runner.ts",
  },
  splitting: true,
  // Bundled CommonJS packages call require().
  banner: {
    js: 'import { createRequire as flowRequire } from "node:module"; const require = flowRequire(import.meta.url);',
  },
});
chmodSync(resolve(root, "dist/flow.js"), 0o755);
// For sites that build YARN's master beforehand.
cpSync(resolve(root, "src/schedulers/yarn/master"), resolve(root, "dist/yarn-master"), {
  recursive: true,
});

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
writeFileSync(
  resolve(root, "dist/LICENSES.txt"),
  [...new Set(bundled)].sort().map(notice).join("\n"),
);

function notice(folder) {
  const read = (file) => readFileSync(resolve(root, folder, file), "utf8");
  const { name, version, license } = JSON.parse(read("package.json"));
  const files = readdirSync(resolve(root, folder)).filter((file) =>
    /^(licen[cs]e|notice)/i.test(file),
  );
  return `==== ${name} ${version} (${license})\n\n${files.map(read).join("\n")}`;
}
