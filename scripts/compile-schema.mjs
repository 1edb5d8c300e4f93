// `import validate from "./x.schema.json?validator"` is that schema compiled by ajv, for esbuild and for vitest.
// Compiling at start-up instead would double the time of `flow validate`.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import standalone from "ajv/dist/standalone/index.js";

export const SUFFIX = "?validator";

/** The source of a module whose default export validates against the schema in `path`. */
export function compileValidator(path) {
  const { definitions, ...schema } = JSON.parse(readFileSync(path, "utf8"));
  const ajv = new Ajv({
    allErrors: true,
    verbose: true,
    strictTypes: false,
    // flow reads every scalar as text. Site settings are turned into the types that their schema gives.
    coerceTypes: path.endsWith("site.schema.json"),
    code: { source: true, esm: true },
  });
  const code = standalone(ajv, ajv.compile(inline(schema, definitions)));
  // ajv asks for its helpers with require(), even in a module.
  const helpers = [];
  const body = code.replace(/require\("([^"]+)"\)\.default/g, (_, name) => {
    const helper = `helper${helpers.length}`;
    helpers.push(`import ${helper} from "${name}.js";\n`);
    return `(${helper}.default ?? ${helper})`;
  });
  return helpers.join("") + body;
}

/** ajv copies its whole list of errors after each `$ref` that fails, which is quadratic; so there are none. */
function inline(node, definitions) {
  if (Array.isArray(node)) return node.map((item) => inline(item, definitions));
  if (typeof node !== "object" || node === null) return node;
  if (node.$ref) return inline(definitions[node.$ref.split("/").pop()], definitions);
  const kept = Object.entries(node).filter(
    ([key, value]) => key !== "description" || typeof value !== "string",
  );
  return Object.fromEntries(kept.map(([key, value]) => [key, inline(value, definitions)]));
}
