// Reads and writes run.json, which names the run and gives its state's format.
import { createHash, randomBytes } from "node:crypto";
import { InputError } from "../system/errors.js";
import { createExclusively, listDir, readIfThere, writeAtomically } from "../system/files.js";
import { makeFolders } from "../system/folders.js";
import { damagedRunFile, parseObject } from "./damage.js";
import { FORMAT, type StoredRun } from "./format.js";
import { currentHome, findRelocation, type Relocation } from "./home.js";
import type { RunPaths } from "./paths.js";

export interface RunFile extends StoredRun {
  /** Set until a command has recorded the folder's new place. A copy's `id` is already its own. */
  relocation?: Relocation;
}

/** Undefined before the first submit. State from a newer flow is refused, and so never touched. */
export function readRun(paths: RunPaths): RunFile | undefined {
  let text = readIfThere(paths.run);
  if (text === undefined && listDir(paths.steps).length === 0) return undefined;
  // The first submit writes run.json before any step, and may have written both just now.
  text ??= readIfThere(paths.run);
  if (text === undefined) throw damagedRunFile(paths.run, "it is missing");
  const run = parseObject<StoredRun>(text);
  if (run && run.format > FORMAT) {
    throw new InputError(
      `${paths.folder} has state format ${run.format}, and this flow reads formats up to ${FORMAT}`,
      "Use a newer flow for it, or start a separate run with --name.",
    );
  }
  if (typeof run?.id !== "string") throw damagedRunFile(paths.run, "it cannot be read");
  return withRelocation(run, paths);
}

function withRelocation(run: StoredRun, paths: RunPaths): RunFile {
  const holdsRun = (folder: string): boolean => idOfRunIn(folder) === run.id;
  const relocation = run.home && findRelocation(paths.folder, run.home, holdsRun);
  if (relocation?.kind !== "copied") return relocation ? { ...run, relocation } : run;
  // Readers write nothing, so a copy's id is worked out, and every command gets the same one.
  const digest = createHash("sha256").update(JSON.stringify([run.id, currentHome(paths)]));
  return { ...run, id: runIdFrom(digest.digest()), relocation };
}

function idOfRunIn(folder: string): string | undefined {
  try {
    return parseObject<StoredRun>(readIfThere(`${folder}/run.json`) ?? "")?.id;
  } catch {
    // The original may be in a colleague's private folder.
    return undefined;
  }
}

export function newRunId(): string {
  return runIdFrom(randomBytes(4));
}

function runIdFrom(bytes: Buffer): string {
  return `f${bytes.toString("hex", 0, 4).slice(1)}`;
}

export function newRun(file: string): RunFile {
  return {
    format: FORMAT,
    id: newRunId(),
    file,
    salt: randomBytes(16).toString("hex"),
  };
}

export function makeStateFolder(paths: RunPaths): void {
  makeFolders(paths.folder);
  // The state holds the submitter's environment, which must not reach a repository by accident.
  createExclusively(`${paths.folder}/.gitignore`, "*\n");
}

/** Records the folder as the run's home. */
export function writeRun(paths: RunPaths, { relocation: _, ...stored }: RunFile): void {
  const run: StoredRun = { ...stored, home: currentHome(paths) };
  writeAtomically(paths.run, `${JSON.stringify(run)}\n`);
}
