// The files that have been moved out of tasks' way. src/wrapper/set-aside.sh moves most of them.
//
// Each move makes a version, in .flow/.set-aside/RUN/TASK/:
//
//   failed-2/       the files, at their paths from the work directory. Others are below `_`.
//   failed-2.list   each path as the pipeline spells it, then its location; each ends in a NUL
//   failed-2.made   the files that the task made, which its next success deletes if they are
//                   unchanged: "SIZE TIME PATH" or "folder - PATH", each ending in a NUL. One
//                   that starts with "=" may be an only copy, and goes if the new result has it too.
//                   A small file also has a "hash HASH PATH", since an edit may keep size and time.
//
// A file that cannot be renamed into .flow goes to a hidden folder beside it. The list is written
// before the move, so it may name a location that does not exist.
import { createHash } from "node:crypto";
import {
  chmodSync,
  lstatSync,
  mkdirSync,
  realpathSync,
  renameSync,
  rmdirSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { RunPaths } from "../store/paths.js";
import { errorCode } from "../system/errors.js";
import {
  createExclusively,
  listDir,
  makeFolders,
  readIfThere,
  writeAtomically,
} from "../system/files.js";
import { Disk } from "./disk.js";
import { HIDDEN_PREFIX, madeEntry, OutputLister, removeTree, unlessInUse } from "./ownership.js";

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

function versionsIn({ workdir }: RunPaths, folder: string): SetAsideVersion[] {
  const versions: { version: SetAsideVersion; time: bigint }[] = [];
  for (const name of unlessForbidden(() => listDir(folder)) ?? []) {
    const [, kind, attempt] = LIST_NAME.exec(name) ?? [];
    if (!kind) continue;
    const list = join(folder, name);
    const files = readList(list).filter(({ location }) => mayExist(resolve(workdir, location)));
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

function readList(list: string): SetAsideFile[] {
  const words = unlessForbidden(() => readIfThere(list))?.split("\0") ?? [];
  const files: SetAsideFile[] = [];
  for (let next = 0; next + 2 < words.length; next += 2) {
    files.push({ path: words[next]!, location: words[next + 1]! });
  }
  return files;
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

/** What a command sets aside itself. */
export interface Move {
  taskId: string;
  kind: "before" | "killed" | "leftover";
  attempt: number;
  /** These exist, and none lies inside another. */
  paths: string[];
  /** The entries of the version's `.made`. Without them, it stays until `flow clean --set-aside`. */
  made?: string[];
}

/** Renames the files, and never copies them. Gives where they are now. */
export function setAside(run: RunPaths, move: Move): SetAsideFile[] {
  const { taskId, kind, attempt, paths, made } = move;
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
  const moved: SetAsideFile[] = [];
  try {
    for (const { path, place, choices } of moves) {
      // Two paths may be one file, through a link.
      if (mayExist(place)) moved.push({ path, location: renameToOne(place, choices, workdir) });
    }
  } catch (error) {
    putBack(run, moved);
    throw error;
  }
  if (!made) return moved;
  // The wrapper that deletes these files takes one location for each.
  const list = moved.map(({ path, location }) => `${path}\0${location}\0`);
  writeAtomically(join(folder, `${name}.list`), list.join(""));
  writeAtomically(join(folder, `${name}.made`), `${made.join("\0")}\0`);
  return moved;
}

function renameToOne(place: string, [central, beside]: string[], workdir: string): string {
  try {
    renameInto(place, resolve(workdir, central!));
    return central!;
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    renameInto(place, resolve(workdir, beside!));
    return beside!;
  }
}

/** Undoes a move, but never over a file that has come since. */
export function putBack({ workdir }: RunPaths, files: SetAsideFile[]): void {
  for (const { path, location } of files) {
    const place = path.startsWith("/") ? path : `${workdir}/${path}`;
    if (!mayExist(place)) renameInto(resolve(workdir, location), place);
  }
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

/** The folder of each task that has set anything aside, with those that have left the pipeline. */
function taskFolders(paths: RunPaths): string[] {
  const top = setAsideFolder(paths);
  return listDir(top).map((name) => join(top, name));
}

export interface Amount {
  files: number;
  bytes: number;
}

export function setAsideAmount(paths: RunPaths): Amount {
  const locations = taskFolders(paths)
    .flatMap((folder) => versionsIn(paths, folder))
    .flatMap(({ files }) => files.map(({ location }) => location));
  const amount = { files: 0, bytes: 0 };
  for (const { stats } of new OutputLister(new Disk(paths.workdir)).entries(locations)) {
    if (stats.isDirectory()) continue;
    amount.files++;
    amount.bytes += Number(stats.size);
  }
  return amount;
}

/** Deletes every version, whoever made its files. No task of the run may be running. */
export function deleteAllSetAside(paths: RunPaths): void {
  for (const folder of taskFolders(paths)) {
    for (const name of listDir(folder).filter((each) => LIST_NAME.test(each))) {
      const version = join(folder, name.slice(0, -".list".length));
      for (const { location } of readList(`${version}.list`)) {
        const parent = dirname(resolve(paths.workdir, location));
        // The list is only believed about folders that flow has made.
        if (!basename(parent).startsWith(HIDDEN_PREFIX)) continue;
        removeTree(parent);
      }
      for (const ending of ["", ".made", ".list"]) removeTree(version + ending);
    }
  }
  removeEmptyFolders(paths);
}

/** For a run whose state is removed. Only the versions stay. */
export function forgetTasks(paths: RunPaths): void {
  for (const folder of taskFolders(paths)) {
    for (const name of listDir(folder)) {
      // The next run has no record of making these files, so its tasks must not delete them.
      if (name.endsWith(".made")) removeTree(join(folder, name));
      if (name === "keep.key") outdateCheckpoint(join(folder, name));
    }
  }
  removeEmptyFolders(paths);
}

/** The task's next execution sets its checkpoint aside, whichever attempt that belongs to. */
export function forgetCheckpoint(paths: RunPaths, taskId: string): void {
  const file = join(setAsideFolder(paths), folderName(taskId), "keep.key");
  if (readIfThere(file) !== undefined) outdateCheckpoint(file);
}

/** Makes sure that no key fits a checkpoint any more. */
function outdateCheckpoint(file: string): void {
  const { atime, mtime } = lstatSync(file);
  writeAtomically(file, readIfThere(file)!.replace(/^[^\0]*/, "forgotten"));
  // The file's time tells which of the files that it lists the task has changed.
  utimesSync(file, atime, mtime);
}

function removeEmptyFolders(paths: RunPaths): void {
  const top = dirname(setAsideFolder(paths));
  for (const folder of [...taskFolders(paths), setAsideFolder(paths)]) {
    unlessInUse(() => rmdirSync(folder));
  }
  if (listDir(top).every((name) => name === ".gitignore")) removeTree(top);
}

/**
 * Does what `delete_made_files` in src/wrapper/set-aside.sh does, for a wrapper that was killed
 * after its task had succeeded.
 */
export function finishDeleting(paths: RunPaths, hasSucceeded: (taskId: string) => boolean): void {
  const disk = new Disk(paths.workdir);
  const lister = new OutputLister(disk);
  for (const folder of taskFolders(paths)) {
    if (!hasSucceeded(basename(folder).replaceAll("%2F", "/"))) continue;
    const lists = listDir(folder).filter((name) => LIST_NAME.test(name));
    for (const version of lists.map((name) => join(folder, name.slice(0, -".list".length)))) {
      const made = new Set(readIfThere(`${version}.made`)?.split("\0"));
      if (made.size === 0) continue;
      const hashed = new Set([...made].flatMap((each) => /^hash \S+ (.*)/s.exec(each)?.[1] ?? []));
      const files = readList(`${version}.list`);
      for (const { path, location } of files) {
        const newNames = new Set(disk.outputsBelow([path]).map(withoutNumbers));
        const entries = lister.entries([location]).filter((entry) => {
          const before = { ...entry, path: path + entry.path.slice(location.length) };
          if (entry.stats.isDirectory()) return true;
          if (!made.has(madeEntry(before))) return false;
          if (before.path !== path && !newNames.has(withoutNumbers(before.path))) return false;
          return (
            !hashed.has(before.path) || made.has(`hash ${disk.hash(entry.path)} ${before.path}`)
          );
        });
        lister.remove(entries);
        const parent = dirname(resolve(paths.workdir, location));
        if (basename(parent).startsWith(HIDDEN_PREFIX)) unlessInUse(() => rmdirSync(parent));
      }
      removeTree(`${version}.made`);
      if (files.some(({ location }) => mayExist(resolve(paths.workdir, location)))) continue;
      lister.remove(lister.entries([version]).filter(({ stats }) => stats.isDirectory()));
      removeTree(`${version}.list`);
    }
    unlessInUse(() => rmdirSync(folder));
  }
}

function withoutNumbers(path: string): string {
  return path.replace(/\d/g, "");
}
