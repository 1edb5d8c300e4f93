import { createHash } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { distFolder } from "../home.js";
import type { Site } from "../pipeline/model.js";
import type { RunPaths } from "../store/paths.js";
import { commandLine } from "../system/quote.js";

/**
 * The script of a follow-up, less its token. It runs a copy of this flow in the run's state, which the compute nodes can
 * see and an upgrade cannot change.
 */
export function installFollowUp(paths: RunPaths, site: Site): string {
  const files = readdirSync(distFolder)
    .filter((name) => name.endsWith(".js"))
    .sort();
  // Chunks are named after their contents, so the entry points and the names stand for the whole.
  const version = createHash("sha256").update(files.join());
  for (const entry of ["follow-up.js", "runner.js"])
    version.update(readFileSync(join(distFolder, entry)));
  const copy = join(paths.folder, "flow", version.digest("hex").slice(0, 12));
  if (!existsSync(copy)) {
    const draft = `${copy}.draft`;
    mkdirSync(join(draft, "dist"), { recursive: true });
    for (const name of files) copyFileSync(join(distFolder, name), join(draft, "dist", name));
    writeFileSync(join(draft, "package.json"), '{ "type": "module" }\n');
    renameSync(draft, copy);
  }
  return `exec ${commandLine([site.followUp.node ?? process.execPath, join(copy, "dist", "follow-up.js"), paths.workdir, paths.name])}`;
}
