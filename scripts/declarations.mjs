// Writes dist/types: the declarations that src/index.ts reaches, and none of the rest.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const all = mkdtempSync(join(tmpdir(), "flow-types-"));
try {
  // Checking is `npm run typecheck`'s job.
  const flags = [
    "--declaration",
    "--emitDeclarationOnly",
    "--noCheck",
    "--rootDir",
    ".",
    "--outDir",
    all,
  ];
  execFileSync(join(root, "node_modules/.bin/tsc"), flags, { cwd: root, stdio: ["ignore", 2, 2] });
  const reached = new Set(["index.d.ts"]);
  for (const file of reached) {
    const source = join(all, "src", file);
    cpSync(source, join(root, "dist/types", file));
    for (const [, path] of readFileSync(source, "utf8").matchAll(
      /(?:from |import\()"(\.[^"]*)\.js"/g,
    )) {
      reached.add(join(file, "..", `${path}.d.ts`));
    }
  }
} finally {
  rmSync(all, { recursive: true });
}
