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
  optimizeLater();
  const { run } = await import("../cli/program.js");
  // Left to end by itself, Node would first collect the garbage.
  process.exit(await run(words, version));
}

/**
 * Node 20 optimizes any function that has run for a moment. For a pipeline of thousands of jobs,
 * that is nearly half of a command's CPU time, and the command ends before it pays. Other versions
 * of V8 do not know this flag, and would say so.
 */
function optimizeLater(): void {
  if (!process.versions.v8.startsWith("11.3.")) return;
  load("node:v8").setFlagsFromString("--interrupt-budget=1000000");
}

function printVersion(): void {
  try {
    load("node:fs").writeSync(1, `${version}\n`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") process.exitCode = 2;
  }
}
