// Run once by the build, with a small pipeline's path: see compiled.ts.
import { loadCommand } from "./compiled.js";

const { run, save } = loadCommand();
for (const verb of ["validate", "status"]) process.exitCode ||= await run([verb, process.argv[2]!], "");
save();
