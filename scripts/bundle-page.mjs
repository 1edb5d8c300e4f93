// Bundles a program for a browser. The HTML report holds its script inline.
import { buildSync } from "esbuild";

/** Every file that has gone into a page, so that the licences of their packages can be listed. */
export const pageInputs = new Set();

/** Returns a module whose default export is the text of the program's bundle. */
export function bundlePage(path) {
  const { outputFiles, metafile } = buildSync({
    entryPoints: [path],
    bundle: true,
    format: "iife",
    target: "es2022",
    minify: true,
    metafile: true,
    write: false,
  });
  for (const input of Object.keys(metafile.inputs)) pageInputs.add(input);
  return `export default ${JSON.stringify(outputFiles[0].text)};`;
}
