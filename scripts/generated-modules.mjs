// An import such as "./x.schema.json?validator" stands for a module that is generated from that
// file. The plugins here give esbuild and vitest the same modules. src/raw.d.ts has their types.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import { bundlePage } from "./bundle-page.mjs";
import { compileCheck, compileValidator } from "./compile-schema.mjs";

/** Each function takes a file's path, and returns the source of a JavaScript module. */
const GENERATORS = {
  raw: (path) => `export default ${JSON.stringify(readFileSync(path, "utf8"))};`,
  folder: filesBeside,
  page: bundlePage,
  check: compileCheck,
  validator: compileValidator,
};
const GENERATED_IMPORT = new RegExp(`^(.*)\\?(${Object.keys(GENERATORS).join("|")})$`);

/** The text of a file, and of those beside it with the same extension, by their names. */
function filesBeside(path) {
  const names = readdirSync(dirname(path)).filter((name) => extname(name) === extname(path));
  const texts = names.sort().map((name) => [name, readFileSync(resolve(path, "..", name), "utf8")]);
  return `export default ${JSON.stringify(Object.fromEntries(texts))};`;
}

export const esbuildPlugin = {
  name: "generated-modules",
  setup(bundler) {
    bundler.onResolve({ filter: GENERATED_IMPORT }, ({ path, resolveDir }) => {
      const [, file, kind] = GENERATED_IMPORT.exec(path);
      return { path: resolve(resolveDir, file), suffix: `?${kind}`, pluginData: kind };
    });
    bundler.onLoad({ filter: /./ }, ({ path, pluginData: kind }) =>
      kind ? { contents: GENERATORS[kind](path), resolveDir: dirname(path) } : undefined,
    );
  },
};

/** An id ends in .js, because vite would otherwise treat the module as JSON or a style sheet. */
export const vitePlugin = {
  name: "generated-modules",
  enforce: "pre",
  resolveId(id, importer) {
    const [, file, kind] = GENERATED_IMPORT.exec(id) ?? [];
    return kind ? `\0${resolve(dirname(importer), file)}!${kind}.js` : null;
  },
  load(id) {
    const [, path, kind] = /^\0(.*)!(\w+)\.js$/.exec(id) ?? [];
    return kind ? GENERATORS[kind](path) : null;
  },
};
