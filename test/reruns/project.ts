// A project with real files, whose tasks run in the real wrapper on the scheduler double.
import { existsSync, mkdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "yaml";
import { TICK_SECONDS } from "../../src/files/written.js";
import { status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

/**
 * Files get their times from a coarse clock. A change within its tick of a task's start or end,
 * which no person could make, would look as if the task had made it.
 */
function awaitTick() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TICK_SECONDS * 1000 + 15);
}

/** Submits the pipeline once. `files` are made first, and one that starts with `#!` is executable. */
export async function project(text, files = {}, options = {}) {
  const put = (workdir, path, content) => {
    mkdirSync(dirname(join(workdir, path)), { recursive: true });
    writeFileSync(join(workdir, path), content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  };
  const prepare = (workdir) => {
    for (const [path, content] of Object.entries(files)) put(workdir, path, content);
    if (Object.keys(files).length > 0) awaitTick();
  };
  const p = await queued(text, { prepare, options });
  let current = text;
  return {
    ...p,
    write(path, content) {
      awaitTick();
      put(p.workdir, path, content);
    },
    has: (path) => existsSync(join(p.workdir, path)),
    remove: (path) => rmSync(join(p.workdir, path), { recursive: true }),
    touch: (path, seconds) => utimesSync(join(p.workdir, path), seconds, seconds),
    edit(from, to) {
      if (!current.includes(from)) throw new Error(`the pipeline has no "${from}"`);
      current = current.replace(from, to);
      p.target.definition = { name: "p", ...parse(current) };
    },
    /** What a submit would run, as `id: why`. */
    async wouldRun(more = {}) {
      const { tasks } = await submit(p.target, { ...more, dryRun: true });
      return tasks.map(({ id, why }) => `${id}: ${why}`);
    },
    /** Submits, runs everything, and gives the ids that the submit queued. */
    async finish(more = {}) {
      const { tasks } = await submit(p.target, more);
      await p.drain();
      return tasks.map(({ id }) => id);
    },
    notes: async () => (await status(p.target)).notes,
  };
}

/** The same, once its first submit has run to the end. */
export async function finished(text, files = {}, options = {}) {
  const p = await project(text, files, options);
  await p.drain();
  return p;
}

/** The warnings and notes that a command gives. */
export async function said(command) {
  const messages = [];
  await command({ onEvent: (event) => messages.push(event.problem?.message ?? event.message) });
  return messages.filter(Boolean);
}

/** A script line that tells the test that it has been reached, and waits for `double.finish`. */
export const PAUSE = "echo here >&3; read -r code <&3";
