// The files that have been moved out of tasks' way. src/wrapper/set-aside.sh moves most of them.
//
// Each move makes a version, in .flow/.set-aside/RUN/TASK/:
//
//   failed-2/       the files, at their paths from the work directory. Others are below `_`.
//   failed-2.list   each path as the pipeline spells it, then its location; each ends in a NUL
//   failed-2.made   the files that the task made, which its next success deletes if they are
//                   unchanged: "SIZE TIME PATH" or "folder - PATH", each ending in a NUL
//
// A file that cannot be renamed into .flow goes to a hidden folder beside it. The list is written
// before the move, so it may name a location that does not exist.
import { createHash } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { RunPaths } from "../store/paths.js";
import { errorCode } from "../system/errors.js";
import { createExclusively, listDir, makeFolders, readIfThere } from "../system/files.js";

/** The name of a folder that holds set-aside files starts with this. Listings skip it. */
export const HIDDEN_PREFIX = ".flow-set-aside";
const MAX_NAME_BYTES = 200;
const LIST_NAME = /^(before|failed|killed|leftover)-(\d+)(\.\d+)?\.list$/;

export interface SetAsideFile {
  /** As the pipeline spells it. */
  path: string;
  /** Absolute, or from the work directory. */
  location: string;
}

export interface SetAsideVersion {
  /**
   * - `before`: it lay there when the attempt started, such as the last good result.
   * - `failed`, `killed`: the attempt wrote it, and did not succeed.
   * - `leftover`: `flow clean --leftovers` moved it.
   */
  kind: "before" | "failed" | "killed" | "leftover";
  attempt: number;
  files: SetAsideFile[];
}

/** It lies outside the run's state, so that removing the state loses no file. */
export function setAsideFolder({ workdir, name }: RunPaths): string {
  return join(workdir, ".flow", ".set-aside", name);
}

/** `find_task_folder` in src/wrapper/set-aside.sh is its twin. */
function folderName(taskId: string): string {
  const name = taskId.replaceAll("/", "%2F");
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  return createHash("sha256").update(taskId).digest("hex").slice(0, 32);
}

/** Oldest first. Only files that are still there are given. */
export function setAsideVersions(paths: RunPaths, taskId: string): SetAsideVersion[] {
  return versionsIn(paths, join(setAsideFolder(paths), folderName(taskId)));
}

/** The versions of all tasks, with those that have left the pipeline. */
export function allSetAsideVersions(paths: RunPaths): SetAsideVersion[] {
  const top = setAsideFolder(paths);
  return listDir(top).flatMap((name) => versionsIn(paths, join(top, name)));
}

function versionsIn({ workdir }: RunPaths, folder: string): SetAsideVersion[] {
  const versions: { version: SetAsideVersion; time: bigint }[] = [];
  for (const name of unlessForbidden(() => listDir(folder)) ?? []) {
    const [, kind, attempt] = LIST_NAME.exec(name) ?? [];
    if (!kind) continue;
    const list = join(folder, name);
    const words = unlessForbidden(() => readIfThere(list))?.split("\0") ?? [];
    const files: SetAsideFile[] = [];
    for (let next = 0; next + 2 < words.length; next += 2) {
      const location = words[next + 1]!;
      if (mayExist(resolve(workdir, location))) files.push({ path: words[next]!, location });
    }
    const time = lstatSync(list, { bigint: true, throwIfNoEntry: false })?.mtimeNs ?? 0n;
    const version = { kind: kind as SetAsideVersion["kind"], attempt: Number(attempt), files };
    if (files.length > 0) versions.push({ version, time });
  }
  // Two lists may have the same time, and then "before-2" sorts ahead of "failed-2".
  versions.sort(
    (a, b) =>
      Number(a.time - b.time) ||
      a.version.attempt - b.version.attempt ||
      a.version.kind.localeCompare(b.version.kind),
  );
  return versions.map(({ version }) => version);
}

/** A colleague's private folder may hold the file. */
function mayExist(path: string): boolean {
  return unlessForbidden(() => lstatSync(path, { throwIfNoEntry: false }) !== undefined) ?? true;
}

function unlessForbidden<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === "EACCES") return undefined;
    throw error;
  }
}

/** What a command sets aside itself. It is kept until `flow clean --set-aside`. */
export interface Move {
  taskId: string;
  kind: "killed" | "leftover";
  attempt: number;
  /** These exist, and none lies inside another. */
  paths: string[];
}

/** Renames the files, and never copies them. Gives where they are now. */
export function setAside(run: RunPaths, { taskId, kind, attempt, paths }: Move): SetAsideFile[] {
  const workdir = realpathSync(run.workdir);
  const folder = join(setAsideFolder(run), folderName(taskId));
  makeFolders(folder);
  createExclusively(join(dirname(setAsideFolder(run)), ".gitignore"), "*\n");
  let name = `${kind}-${attempt}`;
  for (let repeat = 2; !createExclusively(join(folder, `${name}.list`), ""); repeat++) {
    name = `${kind}-${attempt}.${repeat}`;
  }
  const version = relative(run.workdir, join(folder, name));
  const hidden = `${HIDDEN_PREFIX}.${name}.${process.pid}${Date.now()}`;
  const moves = paths.map((path) => {
    const parent = realpathSync.native(dirname(path.startsWith("/") ? path : `${workdir}/${path}`));
    const place = join(parent, basename(path));
    const isInside = place.startsWith(`${workdir}/`);
    const short = isInside ? relative(workdir, place) : place;
    const central = join(version, isInside ? short : `_${place}`);
    return { path, place, choices: [central, join(dirname(short), hidden, basename(place))] };
  });
  // Only a rename shows which of the two locations will do, so the list names both.
  const words = moves.flatMap(({ path, choices }) => choices.flatMap((each) => [path, each]));
  writeFileSync(join(folder, `${name}.list`), `${words.join("\0")}\0`, { flush: true });
  const isPrivate = moves.some(({ place }) => isInClosedFolder(place, workdir));
  mkdirSync(join(folder, name), { mode: isPrivate ? 0o700 : 0o777 });
  return moves.map(({ path, place, choices: [central, beside] }) => {
    try {
      renameInto(place, resolve(workdir, central!));
      return { path, location: central! };
    } catch (error) {
      if (errorCode(error) !== "EXDEV") throw error;
      renameInto(place, resolve(workdir, beside!));
      return { path, location: beside! };
    }
  });
}

/** A file may be kept private only by the folders above it, which it is about to leave. */
function isInClosedFolder(place: string, workdir: string): boolean {
  let folder = dirname(place);
  for (; folder !== "/" && !`${workdir}/`.startsWith(`${folder}/`); folder = dirname(folder)) {
    if (!(lstatSync(folder).mode & 0o001)) return true;
  }
  return false;
}

function renameInto(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true });
  const { mode } = lstatSync(from);
  // A folder's ".." changes when it is moved, so it must be writable for that moment.
  const isProtected = (mode & 0o170200) === 0o040000;
  if (isProtected) chmodSync(from, mode | 0o200);
  let place = from;
  try {
    renameSync(from, to);
    place = to;
  } finally {
    if (isProtected) chmodSync(place, mode);
  }
}
