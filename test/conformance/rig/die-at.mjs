// Loaded with `node --import`: kills flow just before its Nth change to the file system, or Nth new process.
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const { searchParams } = new URL(import.meta.url);
let left = Number(searchParams.get("n"));

function count(module, names) {
  for (const name of names) {
    const real = module[name];
    module[name] = (...args) => {
      if (--left === 0) process.kill(process.pid, "SIGKILL");
      return real(...args);
    };
  }
}

count(fs, [
  "mkdirSync",
  "writeFileSync",
  "appendFileSync",
  "renameSync",
  "linkSync",
  "rmSync",
  "rmdirSync",
]);
count(childProcess, ["spawn"]);
syncBuiltinESMExports();
