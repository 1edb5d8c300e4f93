#!/usr/bin/env node
// The `flow` command. It loads as little as it can, since scripts call it often.
import { createRequire } from "node:module";
import { version } from "../../package.json";

// Importing a built-in module would load all that it offers lazily, such as streams.
const load: NodeJS.Require = createRequire(import.meta.url);
const words = process.argv.slice(2);

if (words.length === 1 && words[0] === "--version") {
  printVersion();
} else {
  // Node 22 and newer keep compiled code for the next call, and check that it is their own.
  load("node:module").enableCompileCache?.();
  const { run } = await import("../cli/program.js");
  // Left to end by itself, Node would first collect the garbage.
  process.exit(await run(words, version));
}

function printVersion(): void {
  try {
    load("node:fs").writeSync(1, `${version}\n`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") process.exitCode = 2;
  }
}
