#!/usr/bin/env node
import { version } from "../../package.json";
import { fs, loadCommand } from "./compiled.js";

const words = process.argv.slice(2);
if (words.length === 1 && words[0] === "--version") printVersion();
// Left to end by itself, Node would first collect the garbage.
else process.exit(await loadCommand().run(words, version));

/** Scripts ask often, so this loads nothing, not even process.stdout. */
function printVersion(): void {
  try {
    fs.writeSync(1, `${version}\n`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") process.exitCode = 2;
  }
}
