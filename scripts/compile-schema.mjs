// Compiles a JSON schema with ajv at build time. Compiling at start-up would double the time of
// `flow validate`.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import standalone from "ajv/dist/standalone/index.js";

/** Returns a module whose default export lists every way in which a value breaks the schema. */
export function compileValidator(path) {
  const { definitions, ...schema } = readSchema(path);
  return compile(path, inlineReferences(schema, definitions), { allErrors: true, verbose: true });
}

/**
 * Returns a module whose default export only says whether a value is valid. It is a fraction of the
 * validator's size, so a command that reads a valid file starts sooner.
 */
export function compileCheck(path) {
  const code = compile(path, readSchema(path), { inlineRefs: false, messages: false });
  // The errors are only counted, and what ajv would put in them is half of the code.
  return code.replace(/\{instancePath[^{}]*,params:\{[^{}]*\}\}/g, "{}");
}

/** Descriptions are for editors, so they are left out. A key named `description` is kept. */
function readSchema(path) {
  return JSON.parse(readFileSync(path, "utf8"), (key, value) =>
    key === "description" && typeof value === "string" ? undefined : value,
  );
}

function compile(path, schema, options) {
  const ajv = new Ajv({
    ...options,
    strictTypes: false,
    // flow reads every scalar as text. Site settings are converted to the types of their schema.
    coerceTypes: path.endsWith("site.schema.json"),
    code: { source: true, esm: true },
  });
  const code = standalone(ajv, ajv.compile(schema));
  // ajv loads its helpers with require(), even in a module.
  const imports = [];
  const body = code.replace(/require\("([^"]+)"\)\.default/g, (_, name) => {
    const helper = `helper${imports.length}`;
    imports.push(`import ${helper} from "${name}.js";\n`);
    return `(${helper}.default ?? ${helper})`;
  });
  return imports.join("") + body;
}

/**
 * Replaces each `$ref` by its definition. ajv copies its whole list of errors after each `$ref`
 * that fails, which would take quadratic time for a file with many mistakes.
 */
function inlineReferences(node, definitions) {
  if (Array.isArray(node)) return node.map((item) => inlineReferences(item, definitions));
  if (typeof node !== "object" || node === null) return node;
  if (node.$ref) return inlineReferences(definitions[node.$ref.split("/").pop()], definitions);
  return Object.fromEntries(
    Object.entries(node).map(([key, value]) => [key, inlineReferences(value, definitions)]),
  );
}
