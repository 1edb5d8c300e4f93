import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { InputError } from "../system/errors.js";
import { createExclusively, readIfThere, writeAtomically } from "../system/files.js";
import { FORMAT, type RunFile } from "./format.js";
import type { RunPaths } from "./paths.js";

/** Undefined before the first submit. State from a newer flow is refused, and so never touched. */
export function readRun(paths: RunPaths): RunFile | undefined {
  const text = readIfThere(paths.run);
  if (text === undefined) return undefined;
  const run = parseStored<RunFile>(text, paths.run);
  if (run.format > FORMAT) {
    const message = `${paths.folder} has state format ${run.format}, and this flow reads formats up to ${FORMAT}`;
    throw new InputError(message, "Use a newer flow for it, or start a separate run with --name.");
  }
  return run;
}

export function newRun(file: string): RunFile {
  return {
    format: FORMAT,
    id: `f${randomBytes(4).toString("hex").slice(1)}`,
    file,
    salt: randomBytes(16).toString("hex"),
  };
}

export function makeStateFolder(paths: RunPaths): void {
  mkdirSync(paths.folder, { recursive: true });
  // The state holds the submitter's environment, which must not reach a repository by accident.
  createExclusively(`${paths.folder}/.gitignore`, "*\n");
}

export function writeRun(paths: RunPaths, run: RunFile): void {
  writeAtomically(paths.run, `${JSON.stringify(run)}\n`);
}

export function parseStored<T>(text: string, path: string): T {
  try {
    return JSON.parse(text) as T;
  } catch {
    throw new InputError(
      `${path} is damaged`,
      "Restore it from a backup, or start a separate run with --name.",
    );
  }
}
