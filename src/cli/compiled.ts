// Finding and compiling modules took half the time of a small command. So the build makes run.ts and all that it may
// import into one script, runs it once, and keeps the bytecode. V8 ignores bytecode from another version of itself.
import { createRequire } from "node:module";

// Importing a built-in module would load all that it offers lazily, such as streams.
const load: NodeJS.Require = createRequire(import.meta.url);
export const fs: typeof import("node:fs") = load("node:fs");

export interface Command {
  run: typeof import("./run.js").run;
  /** For the build: keeps the bytecode of all that has run. */
  save(): void;
}

export function loadCommand(): Command {
  const vm: typeof import("node:vm") = load("node:vm");
  const source = new URL("command.script", import.meta.url);
  const bytecode = new URL("command.bytecode", import.meta.url);
  const script = new vm.Script(fs.readFileSync(source, "latin1"), {
    filename: source.href,
    cachedData: fs.existsSync(bytecode) ? fs.readFileSync(bytecode) : undefined,
  });
  const { run } = script.runInThisContext()(load, source.href) as Pick<Command, "run">;
  return { run, save: (): void => fs.writeFileSync(bytecode, script.createCachedData()) };
}
