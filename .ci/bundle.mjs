// Bundles src/ into dist/. The library's chunks are split so that a call loads only the code it uses.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { compileValidator, SUFFIX } from "./validator.mjs";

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
  plugins: [raw, validator, noSubprograms],
  // Follow-up jobs keep a copy of the bundle with the run. Names stay, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  metafile: true,
  logLevel: "warning",
};
const builds = await Promise.all([
  build({
    ...common,
    entryPoints: {
      index: "src/index.ts",
      "follow-up": "src/commands/follow-up-main.ts",
      runner: "src/schedulers/local/runner-main.ts",
    },
    splitting: true,
    // Bundled CommonJS packages call require().
    banner: {
      js: 'import { createRequire as flowRequire } from "node:module"; const require = flowRequire(import.meta.url);',
    },
  }),
  // The command is one function in one script, whose bytecode can be kept: see src/cli/compiled.ts.
  build({
    ...common,
    entryPoints: { command: "src/cli/run.ts" },
    outExtension: { ".js": ".script" },
    format: "iife",
    globalName: "command",
    define: { "import.meta.url": "commandUrl" },
    supported: { "dynamic-import": false },
    banner: { js: '(function (require, commandUrl) { "use strict";' },
    footer: { js: "return command; })" },
  }),
  build({ ...common, entryPoints: { flow: "src/cli/main.ts", "warm-up": "src/cli/warm-up.ts" } }),
]);
// esbuild leaves other characters than ASCII in patterns, and a single one makes V8 hold the script at twice the size.
const script = resolve(root, "dist/command.script");
const spell = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
writeFileSync(script, readFileSync(script, "utf8").replace(/[\u0080-\uffff]/g, spell));
// The builder's own site file has no part in this.
const quiet = { cwd: root, env: { FLOW_SITE: "dist/site.yaml" }, stdio: ["ignore", "ignore", "inherit"] };
writeFileSync(resolve(root, "dist/site.yaml"), "scheduler: local\n");
execFileSync(process.execPath, ["dist/warm-up.js", "src/cli/commands/starter.yaml"], quiet);
for (const name of ["warm-up.js", "site.yaml"]) rmSync(resolve(root, "dist", name));
chmodSync(resolve(root, "dist/flow.js"), 0o755);
// For sites that build YARN's master beforehand.
cpSync(resolve(root, "src/schedulers/yarn/master"), resolve(root, "dist/yarn-master"), { recursive: true });

const bundled = builds
  .flatMap(({ metafile }) => Object.keys(metafile.inputs))
  .flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
writeFileSync(resolve(root, "dist/LICENSES.txt"), [...new Set(bundled)].sort().map(notice).join("\n"));

function notice(folder) {
  const read = (file) => readFileSync(resolve(root, folder, file), "utf8");
  const { name, version, license } = JSON.parse(read("package.json"));
  const files = readdirSync(resolve(root, folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return `==== ${name} ${version} (${license})\n\n${files.map(read).join("\n")}`;
}
