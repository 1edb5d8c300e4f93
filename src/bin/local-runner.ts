// The local runner's program: runner.js STATE_FOLDER. It prints "ready", and begins work once the
// command that started it has closed its input.
import { writeSync } from "node:fs";
import { LocalRunner } from "../schedulers/local/runner.js";
import { withSourceLines } from "../system/stack.js";

process.on("uncaughtException", (error) => {
  writeSync(2, `${withSourceLines(error.stack ?? String(error))}\n`);
  process.exit(1);
});

const runner = new LocalRunner(process.argv[2]!, () => process.exit());
writeSync(1, "ready\n");
process.stdin.on("close", () => runner.start()).resume();
