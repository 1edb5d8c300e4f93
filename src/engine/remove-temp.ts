// Removes `temp` files. It removes a link, never what the link points to, and spares `keep` paths.
import { lstatSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isWithin } from "../status/changed-inputs.js";
import type { TempFile } from "../status/temp-files.js";
import type { RunPaths } from "../store/paths.js";
import { ifExists } from "../system/files.js";
import { SharedFiles } from "../system/shared-files.js";
import type { Listener } from "../types.js";

/** A file that cannot be removed is only noted, since no result depends on its removal. */
export function removeTempFiles(paths: RunPaths, files: TempFile[], { onEvent }: Listener): void {
  if (files.length === 0) return;
  const state = realpathSync(join(paths.workdir, ".flow"));
  const workdir = realpathSync(paths.workdir);
  const failures: string[] = [];
  const disk = new SharedFiles();
  for (const { path, keep } of files) {
    try {
      // A kept file that this host remembers as missing would be removed with its folder.
      for (const each of [path, ...keep]) {
        disk.refresh(each.startsWith("/") ? each : `${workdir}/${each}`);
      }
      const place = placeOf(workdir, path);
      // The pipeline was checked at the submit, but a link may have changed since.
      if (!place || isWithin(workdir, place) || isWithin(state, place)) continue;
      if (isWithin(place, state)) continue;
      const kept = keep.flatMap((each) => keptPlaces(workdir, each));
      removeExcept(place, kept);
    } catch (error) {
      failures.push((error as Error).message);
    }
  }
  if (failures.length === 0) return;
  const message = `could not remove ${failures.length} of the temp files: ${failures[0]}`;
  onEvent?.({ type: "note", message });
}

/** Where a path's last name really is. Links are followed in its folders, and not in that name. */
function placeOf(workdir: string, path: string): string | undefined {
  const name = basename(path);
  if (name === "" || name === "." || name === "..") return undefined;
  const folder = path.startsWith("/") ? dirname(path) : `${workdir}/${dirname(path)}`;
  // The native call resolves `link/..` as the kernel does.
  const realFolder = ifExists(() => realpathSync.native(folder));
  return realFolder && join(realFolder, name);
}

/** A kept link is of no use without its target, so both stay. */
function keptPlaces(workdir: string, path: string): string[] {
  const place = placeOf(workdir, path);
  if (!place) return [];
  return [place, ifExists(() => realpathSync.native(place)) ?? place];
}

function removeExcept(place: string, kept: string[]): void {
  if (kept.some((each) => isWithin(place, each))) return;
  const holdsKept = kept.some((each) => isWithin(each, place) && exists(each));
  if (!holdsKept) {
    rmSync(place, { recursive: true, force: true });
    return;
  }
  for (const name of readdirSync(place)) removeExcept(join(place, name), kept);
}

function exists(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}
