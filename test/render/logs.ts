import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

export const folder = mkdtempSync(join(tmpdir(), "flow-report-"));
afterAll(() => rmSync(folder, { recursive: true }));

let logs = 0;

/** Writes a log with a header like the wrapper's, and returns its path. */
export function log(output: string): string {
  const path = join(folder, `${++logs}.log`);
  writeFileSync(path, `# task: a\n# script: true\n# ---\n${output}`);
  return path;
}
