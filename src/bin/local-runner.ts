import { writeSync } from "node:fs";
import { LocalRunner } from "../schedulers/local/runner.js";

// node runner.js STATE_FOLDER. It says that it is up, and begins when whoever started it has closed its input.
const runner = new LocalRunner(process.argv[2]!, () => process.exit());
writeSync(1, "ready\n");
process.stdin.on("close", () => runner.start()).resume();
