// `import script from "./main.ts?page"` is that program bundled for a browser, as text, for
// esbuild and for vitest. The HTML report holds its script inline.
import { buildSync } from "esbuild";

export const PAGE_SUFFIX = "?page";

/** The source of a module whose default export is the bundle of the program in `path`. */
export function bundlePage(path) {
  const { outputFiles } = buildSync({
    entryPoints: [path],
    bundle: true,
    format: "iife",
    target: "es2022",
    minify: true,
    write: false,
  });
  return `export default ${JSON.stringify(outputFiles[0].text)};`;
}
