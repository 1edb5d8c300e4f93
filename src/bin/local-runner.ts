// The local runner's program: runner.js STATE_FOLDER. It prints "ready", and begins work once the
// command that started it has closed its input.
import { writeSync } from "node:fs";
import { LocalRunner } from "../schedulers/local/runner.js";

const runner = new LocalRunner(process.argv[2]!, () => process.exit());
writeSync(1, "ready\n");
process.stdin.on("close", () => runner.start()).resume();
