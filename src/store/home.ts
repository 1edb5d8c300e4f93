// Tells whether a state folder is where its run was submitted, or has been moved or copied since.
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { SharedFiles } from "../system/shared-files.js";
import type { StoredHome } from "./format.js";
import type { RunPaths } from "./paths.js";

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
