// The rules of CONTRIBUTING.md for the source tree that the linter does not know.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path: string): string => readFileSync(join(root, path), "utf8");
const entries = readdirSync(join(root, "src"), { recursive: true, withFileTypes: true });
const sources = entries
  .filter((entry) => entry.isFile())
  .map((entry) => relative(root, join(entry.parentPath, entry.name)));
const order = Array.from(
  read("docs/internals/architecture.md")
    .split(/^## /m)
    .find((part) => part.startsWith("Map"))
    .matchAll(/^\| `(\w+)` \|/gm),
  (row) => row[1],
);

/** Undefined for a file at the top of `src`, and for one outside it. */
const folderOf = (path: string): string | undefined => path.match(/^src\/(\w+)\//)?.[1];

function importsOf(file: string): string[] {
  const found = read(file).matchAll(/(?:\bfrom |\bimport[ (])"([^"]+)"/g);
  return Array.from(found, ([, name]) => (name.startsWith(".") ? join(dirname(file), name) : name));
}

test("the map lists every folder of src", () => {
  const folders = new Set(sources.flatMap((file) => folderOf(file) ?? []));
  expect(order.toSorted()).toEqual([...folders].sort());
});

test("each folder imports only those above it in that list", () => {
  const wrong = sources
    .filter((file) => file.endsWith(".ts") && folderOf(file))
    .flatMap((file) =>
      importsOf(file)
        .filter((other) => order.indexOf(folderOf(other)) > order.indexOf(folderOf(file)))
        .map((other) => `${file} imports ${other}`),
    );
  expect(wrong).toEqual([]);
});

test("the planner imports nothing of Node's that reads files or starts programs", () => {
  const imports = sources.filter((file) => folderOf(file) === "plan").flatMap(importsOf);
  expect(imports.filter((name) => /^node:(fs|child_process)/.test(name))).toEqual([]);
});

test("every source file opens with its purpose", () => {
  const opening =
    /^(#!.*\n)?(# shellcheck .*\n)?(# Only for: .*\n)?(\/\/|#(?! shellcheck| Only for)) \S/;
  const silent = sources.filter((file) => /\.(ts|sh)$/.test(file) && !opening.test(read(file)));
  expect(silent).toEqual([]);
});
