// Builds an earlier release from this repository's history, once, and lets a project run it.
import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { type Project, repository } from "../conformance/rig/index.js";

/** The last release that stored format 1. */
const RELEASE = "543c0f6";

/** Gives the folder of the built release. It is bundled with today's libraries. */
function build(): string {
  const cache = join(repository, "node_modules/.cache");
  const built = join(cache, `flow-${RELEASE}`);
  if (existsSync(built)) return built;
  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${built}.`);
  try {
    const archive = join(draft, "source.tar");
    const parts = ["src", "schemas", ".ci", "package.json", "tsconfig.json"];
    execFileSync("git", ["archive", "--output", archive, RELEASE, ...parts], { cwd: repository });
    execFileSync("tar", ["-xf", archive], { cwd: draft });
    symlinkSync(join(repository, "node_modules"), join(draft, "node_modules"));
    execFileSync(process.execPath, [".ci/bundle.mjs"], { cwd: draft });
    for (const name of ["dist", "package.json"]) {
      cpSync(join(draft, name), join(draft, "built", name), { recursive: true });
    }
    if (!existsSync(built)) renameSync(join(draft, "built"), built);
  } finally {
    rmSync(draft, { recursive: true });
  }
  return built;
}

/** While `work` runs, the project's `flow` is the old release. */
export async function withOldFlow<T>(project: Project, work: () => Promise<T>): Promise<T> {
  // The project's user may be unable to read the repository.
  const installed = join(project.rig, "old");
  if (!existsSync(installed)) cpSync(build(), installed, { recursive: true });
  const { command } = project;
  project.command = command.with(-1, join(installed, "dist/flow.js"));
  try {
    return await work();
  } finally {
    project.command = command;
  }
}
