// Keeps the submitter's environment, which may hold tokens, outside the project and only for as long
// as jobs need it. A step's `environment.sh` is one line that reads the private file:
//
//   ~/.local/state/flow/environments/RUN/STEP.sh   the environment of that step's submit
//   ~/.local/state/flow/environments/RUN/run.json  where the run is, so that a deleted one is noticed
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir, hostname, tmpdir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { errorCode, InputError } from "../system/errors.js";
import { ifExists, listDir, readIfThere } from "../system/files.js";
import { quote } from "../system/quote.js";
import { parseObject, RunPaths } from "./paths.js";
import { readRun } from "./run-file.js";

const POINTER = "# The submitter's environment is in ";
const DAY_MS = 86_400_000;

interface Whereabouts {
  host: string;
  workdir: string;
  name: string;
  device: number;
}

export interface Place {
  /** The site's `environment-dir`. */
  folder: string | undefined;
  /** False if only this machine is going to read the file. */
  isReadByNodes: boolean;
}

/** Writes the private file, and gives the text of `environment.sh`. Throws InputError. */
export function saveEnvironment(paths: RunPaths, step: number, text: string, place: Place): string {
  const folder = makeRunFolder(paths, place);
  removeFoldersOfDeletedRuns(dirname(folder));
  const { workdir, name } = paths;
  const where: Whereabouts = { host: hostname(), workdir, name, device: statSync(workdir).dev };
  writeFileSync(join(folder, "run.json"), JSON.stringify(where));
  const file = join(folder, `${step}.sh`);
  writeFileSync(file, text, { mode: 0o600 });
  return `${POINTER}${JSON.stringify(file)}\n[[ -r ${quote(file)} ]] && . ${quote(file)}\n`;
}

function makeRunFolder(paths: RunPaths, { folder, isReadByNodes }: Place): string {
  const given = process.env.XDG_STATE_HOME;
  const state = given && isAbsolute(given) ? given : join(homedir(), ".local/state");
  // A site may name one folder for all its users.
  const root = folder
    ? join(folder, `flow-${process.getuid!()}`)
    : join(state, "flow/environments");
  try {
    return makePrivateFolder(root, folderName(paths));
  } catch (error) {
    if (!folder && !isReadByNodes) {
      return makePrivateFolder(join(tmpdir(), `flow-${process.getuid!()}`), folderName(paths));
    }
    throw new InputError(
      `cannot keep your environment for the jobs in ${root}: ${(error as Error).message}`,
      'Name a folder that the nodes can read in the site file, as "environment-dir: /path".',
    );
  }
}

function makePrivateFolder(root: string, name: string): string {
  mkdirSync(root, { recursive: true, mode: 0o700 });
  if (statSync(root).uid !== process.getuid!() && process.getuid!() !== 0) {
    throw new InputError(`${root} belongs to another user`);
  }
  mkdirSync(join(root, name), { recursive: true, mode: 0o700 });
  return join(root, name);
}

/** A copy of the project has the run's id too, and must not remove the original's files. */
function folderName(paths: RunPaths): string {
  return `${readRun(paths)?.id}-${ifExists(() => statSync(paths.folder, { bigint: true }))?.ino}`;
}

function removeFoldersOfDeletedRuns(root: string): void {
  for (const name of listDir(root)) {
    try {
      const folder = join(root, name);
      if (!listDir(folder).some((file) => file.endsWith(".sh"))) {
        // A newer folder may be one that a submit is about to write in.
        if (Date.now() - statSync(folder).mtimeMs > DAY_MS) rmSync(folder, { recursive: true });
        continue;
      }
      const where = parseObject<Whereabouts>(readFileSync(join(folder, "run.json"), "utf8"));
      // Another host may share the home directory, and not the work directory.
      if (where?.host !== hostname() || deviceAt(where.workdir) !== where.device) continue;
      if (folderName(new RunPaths(where.workdir, where.name)) === name) continue;
      rmSync(folder, { recursive: true, force: true });
    } catch {
      // A run that cannot be looked at may still be going on.
    }
  }
}

/** A path is also missing while its file system is not mounted, and then this differs. */
function deviceAt(path: string): number {
  return existsSync(path) ? statSync(path).dev : deviceAt(dirname(path));
}

/**
 * The file that holds the environment for an `environment.sh`. An earlier release wrote it into that
 * file itself. Undefined if `environment.sh` is gone, or is another user's.
 */
export function environmentBehind(pointer: string): string | undefined {
  let text: string | undefined;
  try {
    text = readIfThere(pointer);
  } catch (error) {
    if (errorCode(error) !== "EACCES") throw error;
  }
  if (text === undefined) return undefined;
  if (!text.startsWith(POINTER)) return pointer;
  return JSON.parse(text.slice(POINTER.length, text.indexOf("\n"))) as string;
}

/** This user's private files, by step, in the folder that holds the one of `step`. */
export function savedEnvironments(paths: RunPaths, step: number): Map<number, string> {
  const folder = dirname(environmentBehind(paths.step(step, "environment.sh")) ?? "/");
  if (basename(folder) !== folderName(paths)) return new Map();
  const names = listDir(folder).filter((name) => /^\d+\.sh$/.test(name));
  return new Map(names.map((name) => [Number.parseInt(name, 10), join(folder, name)]));
}
