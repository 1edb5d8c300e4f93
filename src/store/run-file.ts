import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { InputError } from "../system/errors.js";
import { createExclusively, readIfThere, writeAtomically } from "../system/files.js";
import { FORMAT, type Run } from "./format.js";
import type { Layout } from "./paths.js";

/** Undefined before the first submit. State from a newer flow is refused, and so never touched. */
export function readRun(layout: Layout): Run | undefined {
  const text = readIfThere(layout.run);
  if (text === undefined) return undefined;
  const run = parseStored<Run>(text, layout.run);
  if (run.format > FORMAT) {
    const message = `${layout.folder} has state format ${run.format}, and this flow reads formats up to ${FORMAT}`;
    throw new InputError(message, "Use a newer flow for it, or start a separate run with --name.");
  }
  return run;
}

export function newRun(file: string): Run {
  return {
    format: FORMAT,
    id: `f${randomBytes(4).toString("hex").slice(1)}`,
    file,
    salt: randomBytes(16).toString("hex"),
  };
}

export function makeStateFolder(layout: Layout): void {
  mkdirSync(layout.folder, { recursive: true });
  // The state holds the submitter's environment, which must not reach a repository by accident.
  createExclusively(`${layout.folder}/.gitignore`, "*\n");
}

export function writeRun(layout: Layout, run: Run): void {
  writeAtomically(layout.run, `${JSON.stringify(run)}\n`);
}

export function parseStored<T>(text: string, path: string): T {
  try {
    return JSON.parse(text) as T;
  } catch {
    throw new InputError(`${path} is damaged`, "Restore it from a backup, or start a separate run with --name.");
  }
}
