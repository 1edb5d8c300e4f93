// node scripts/run-typescript.mjs PROGRAM.ts [ARGUMENT…]
// Runs one of the project's own TypeScript tools. Node 20 cannot run TypeScript by itself.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";
import { esbuildPlugin } from "./generated-modules.mjs";

// The program is built inside node_modules, so that Node finds the packages that it imports.
const cache = fileURLToPath(new URL("../node_modules/.cache", import.meta.url));
mkdirSync(cache, { recursive: true });
const folder = mkdtempSync(join(cache, "flow-"));
process.once("exit", () => rmSync(folder, { recursive: true }));

const [program] = process.argv.splice(2, 1);
await build({
  entryPoints: { main: program },
  outdir: folder,
  outExtension: { ".js": ".mjs" },
  bundle: true,
  splitting: true,
  packages: "external",
  format: "esm",
  platform: "node",
  plugins: [esbuildPlugin],
  logLevel: "warning",
});
await import(pathToFileURL(join(folder, "main.mjs")));
