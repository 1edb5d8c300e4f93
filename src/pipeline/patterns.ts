// Checks the patterns of `pass` and `fail`. This starts bash, so it is loaded only where a job has one.
import { spawnSync } from "node:child_process";
import { type Diagnostics, quoted } from "./diagnostics.js";
import type { Job, VarText } from "./model.js";

/**
 * Prints the status of matching each pattern, which is 2 where it does not compile, or not within
 * 500 MB.
 */
const CHECK = `ulimit -v 500000
while IFS= read -rd '' pattern; do [[ '' =~ $pattern ]]; echo $?; done`;

/**
 * Checks the `pass` and `fail` patterns that use no variable, with the bash that will match them.
 */
export function checkPatterns(diagnostics: Diagnostics, jobs: Job[]): void {
  const patterns = new Map<string, Set<VarText>>();
  for (const pattern of jobs.flatMap((job) => [...job.pass, ...job.fail])) {
    const text = pattern.literals[0]!;
    if (pattern.names.length > 0 || text.includes("\0")) continue;
    patterns.set(text, (patterns.get(text) ?? new Set<VarText>()).add(pattern));
  }
  if (patterns.size === 0) return;
  // This does not use execa, because loading that takes longer than the rest of `flow validate`.
  const input = [...patterns.keys()].map((text) => `${text}\0`).join("");
  const env = { PATH: process.env.PATH };
  const { stdout } = spawnSync("bash", ["--norc", "-c", CHECK], {
    input,
    env,
    encoding: "utf8",
    timeout: 20_000,
  });
  const statuses = stdout?.split("\n") ?? [];
  for (const [index, [text, places]] of [...patterns].entries()) {
    for (const { at } of places) {
      if (text.includes("\n")) {
        diagnostics.error(
          at,
          "a pattern is matched against one line, so it cannot hold a line break",
          "give a list",
        );
      } else if (statuses[index] === "2") {
        const hint = "put a backslash before any of ( ) [ { * + ? that stands for itself";
        diagnostics.error(at, `${quoted(text)} is not a POSIX extended pattern`, hint);
      } else if (/(^|[^\\])(\\\\)*\\[dD]/.test(text)) {
        diagnostics.error(at, "POSIX extended patterns have no \\d", "write [0-9]");
      }
    }
  }
}
