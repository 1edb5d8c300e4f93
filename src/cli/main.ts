#!/usr/bin/env node
import { version } from "../../package.json";

const words = process.argv.slice(2);
// Scripts ask for the version often, so it loads nothing.
if (words.length === 1 && words[0] === "--version") console.log(version);
else process.exitCode = await (await import("./run.js")).run(words, version);
