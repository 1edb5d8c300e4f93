import { realpathSync } from "node:fs";
import { relative, resolve } from "node:path";
import { ifExists } from "../system/files.js";

/**
 * A folder's path as a run stores it. It starts at the work directory, so that the two can be moved
 * together. It is absolute if they have only the root in common, or if a link would make `..` wrong.
 */
export function fromWorkdir(workdir: string, folder: string): string {
  const real = (path: string): string => ifExists(() => realpathSync(path)) ?? resolve(path);
  const [from, to] = [real(workdir), real(folder)];
  const path = relative(from, to) || ".";
  const sharesTopFolder = from.split("/")[1] === to.split("/")[1];
  return sharesTopFolder && real(resolve(workdir, path)) === to ? path : to;
}
