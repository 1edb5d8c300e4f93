// Lets a test act before each file write that flow makes in this process.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";

export const WRITES = [
  "appendFileSync",
  "copyFileSync",
  "linkSync",
  "mkdirSync",
  "renameSync",
  "rmSync",
  "rmdirSync",
  "unlinkSync",
  "writeFileSync",
];

// On its first call `rmSync` takes other functions from node:fs for good, so that call is made now.
fs.rmSync(new URL("nothing", import.meta.url), { recursive: true, force: true });

/**
 * Calls `beforeWrite(name, path)` before each write of `work`. If it throws, the write fails.
 * flow's pauses take no time meanwhile, since nothing else moves while it pauses.
 */
export async function watchingWrites(beforeWrite, work) {
  const real = Object.fromEntries(WRITES.map((name) => [name, fs[name]]));
  const { setTimeout } = timers;
  let isInWrite = false;
  for (const name of WRITES) {
    fs[name] = (...args) => {
      // Some of these functions call each other, and `beforeWrite` may call any of them.
      if (isInWrite) return real[name](...args);
      isInWrite = true;
      try {
        beforeWrite(name, String(args[0]));
        return real[name](...args);
      } finally {
        isInWrite = false;
      }
    };
  }
  timers.setTimeout = () => setTimeout(0);
  syncBuiltinESMExports();
  try {
    return await work();
  } finally {
    Object.assign(fs, real);
    timers.setTimeout = setTimeout;
    syncBuiltinESMExports();
  }
}
