// Copies flow into the run's state for follow-up jobs. The compute nodes can see that copy, and an
// upgrade of the installed flow cannot change it under them.
import { createHash } from "node:crypto";
import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { distFolder } from "../home.js";
import type { Site } from "../pipeline/model.js";
import type { RunPaths } from "../store/paths.js";
import { makeFolders } from "../system/folders.js";
import { commandLine } from "../system/quote.js";
import { existsNow } from "../system/shared-files.js";

/** Gives the script of a follow-up job, to which the job's token must be added. */
export function installFollowUp(paths: RunPaths, site: Site): string {
  const node = site.followUp.node ?? process.execPath;
  return `exec ${commandLine([node, installProgram(paths), paths.workdir, paths.name])}`;
}

/** Gives the path of follow-up.js in the copy. */
export function installProgram(paths: RunPaths): string {
  const files = readdirSync(distFolder).filter((name) => name.endsWith(".js"));
  // The bundle's chunks are named after their contents, so names and entry points stand for it all.
  const version = createHash("sha256").update(files.sort().join());
  for (const entry of ["follow-up.js", "runner.js"]) {
    version.update(readFileSync(join(distFolder, entry)));
  }
  const copy = join(paths.programs, version.digest("hex").slice(0, 12));
  if (!existsNow(copy)) {
    const draft = `${copy}.draft`;
    // A killed flow may have left a draft, whose files only their maker could write over.
    rmSync(draft, { recursive: true, force: true });
    makeFolders(join(draft, "dist"));
    for (const name of files) copyFileSync(join(distFolder, name), join(draft, "dist", name));
    writeFileSync(join(draft, "package.json"), '{ "type": "module" }\n');
    renameSync(draft, copy);
  }
  return join(copy, "dist", "follow-up.js");
}
