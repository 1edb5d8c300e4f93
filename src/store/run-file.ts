// Reads and writes run.json, which names the run, and gives its state's format and its folder.
import { createHash, randomBytes } from "node:crypto";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../system/errors.js";
import {
  createExclusively,
  listDir,
  makeFolders,
  readIfThere,
  writeAtomically,
} from "../system/files.js";
import { SharedFiles } from "../system/shared-files.js";
import { FORMAT, type StoredHome, type StoredRun } from "./format.js";
import { damagedRunFile, parseObject, type RunPaths } from "./paths.js";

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

/**
 * Call this with the lock held, before a step is written. Each format only adds to the one before,
 * so no file is rewritten. The number keeps an older flow from acting on what it cannot read.
 */
export function upgradeState(paths: RunPaths): void {
  const run = readRun(paths)!;
  if (run.format !== FORMAT) writeRun(paths, { ...run, format: FORMAT });
}

/** Records the folder as the run's home. */
export function writeRun(paths: RunPaths, { relocation: _, ...stored }: RunFile): void {
  const run: StoredRun = { ...stored, home: currentHome(paths) };
  writeAtomically(paths.run, `${JSON.stringify(run)}\n`);
}

// Tells whether a state folder is where its run was submitted, or has been moved or copied since.

export interface Relocation {
  kind: "moved" | "copied";
  /** The state folder's earlier path. */
  from: string;
}

export function currentHome(paths: RunPaths): StoredHome {
  return {
    path: paths.folder,
    realPath: join(realpathSync(paths.workdir), ".flow", paths.name),
    inode: String(new SharedFiles().stat(paths.folder)?.ino),
  };
}

/**
 * Undefined if the folder is at home, by whatever path it was reached. `holdsRun` says whether
 * another folder has a run with the same id.
 */
export function findRelocation(
  folder: string,
  home: StoredHome,
  holdsRun: (folder: string) => boolean,
): Relocation | undefined {
  const disk = new SharedFiles();
  // A link may lead to different places on different hosts, so a node may know only `path`.
  for (const from of new Set([home.realPath, home.path])) {
    if (isSameFolder(folder, from, disk)) return undefined;
    if (holdsRun(from)) return { kind: "copied", from };
  }
  // A rename keeps the inode number. A move to another file system is a copy and a removal.
  const kind = String(disk.stat(folder)?.ino) === home.inode ? "moved" : "copied";
  return { kind, from: home.realPath };
}

function isSameFolder(one: string, other: string, disk: SharedFiles): boolean {
  if (one === other) return true;
  const [first, second] = [disk.stat(one), disk.stat(other)];
  if (!first || !second) return false;
  if (first.dev === second.dev) return first.ino === second.ino;
  // Two mounts of one folder have different devices, and may number their inodes differently too.
  // They agree on when a file last changed, which is the one time that no copy can preserve.
  const changedAt = (folder: string): bigint | undefined =>
    disk.stat(join(folder, "run.json"))?.ctimeNs;
  return changedAt(one) === changedAt(other);
}
