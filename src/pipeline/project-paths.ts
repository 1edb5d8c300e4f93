import { realpathSync } from "node:fs";
import { relative, resolve } from "node:path";

/** The path with its links followed. One that cannot be followed is only made absolute. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/**
 * A folder's path as a run stores it. It starts at the work directory, so that the two can be moved
 * together. It is absolute if they have only the root in common, or if a link would make `..`
 * wrong.
 */
export function fromWorkdir(workdir: string, folder: string): string {
  const [from, to] = [realPath(workdir), realPath(folder)];
  const path = relative(from, to) || ".";
  const sharesTopFolder = from.split("/")[1] === to.split("/")[1];
  return sharesTopFolder && realPath(resolve(workdir, path)) === to ? path : to;
}
