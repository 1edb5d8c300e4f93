// Reads and writes run.json, which names the run and gives its state's format.
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { InputError } from "../system/errors.js";
import { createExclusively, listDir, readIfThere, writeAtomically } from "../system/files.js";
import { damagedRunFile, parseObject } from "./damage.js";
import { FORMAT, type StoredRun } from "./format.js";
import type { RunPaths } from "./paths.js";

export type RunFile = StoredRun;

/** Undefined before the first submit. State from a newer flow is refused, and so never touched. */
export function readRun(paths: RunPaths): RunFile | undefined {
  // The first submit writes run.json before any step, so the steps are listed first.
  const hasSteps = listDir(paths.steps).length > 0;
  const text = readIfThere(paths.run);
  if (text === undefined && !hasSteps) return undefined;
  if (text === undefined) throw damagedRunFile(paths.run, "it is missing");
  const run = parseObject<StoredRun>(text);
  if (run && run.format > FORMAT) {
    throw new InputError(
      `${paths.folder} has state format ${run.format}, and this flow reads formats up to ${FORMAT}`,
      "Use a newer flow for it, or start a separate run with --name.",
    );
  }
  if (typeof run?.id !== "string") throw damagedRunFile(paths.run, "it cannot be read");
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
