// Builds the conda environments that a plan needs. The submit does this, since compute nodes often
// have no network. An environment cannot be moved, so it is built in place, under a lock, and counts
// only once its activation script is there.
import { copyFileSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { problemAt } from "../pipeline/diagnostics.js";
import type { Pipeline, Site } from "../pipeline/model.js";
import type { PlanInput } from "../plan/input.js";
import type { Plan } from "../plan/plan.js";
import type { RunPaths } from "../store/paths.js";
import { InputError } from "../system/errors.js";
import { listDir, makeFolders, readIfThere, writeAtomically } from "../system/files.js";
import { acquire } from "../system/lock.js";
import { which } from "../system/process.js";
import { quote } from "../system/quote.js";
import { existsNow } from "../system/shared-files.js";
import { ACTIVATE, type CondaFile, condaDigest, environmentFolder } from "../tasks/conda.js";
import type { Listener } from "../types.js";
import { InterruptedError } from "./errors.js";

/** In an environment: a line of name, version and build for each package. */
const PACKAGES = "flow-packages.tsv";
const LINES_OF_FAILURE = 30;

/** Gives true if it had to build or wait, since the queue will have changed by then. */
export async function buildEnvironments(
  plan: Plan,
  { tasks, deferred, site, paths }: PlanInput,
  listener: Listener,
): Promise<boolean> {
  const later = deferred.flatMap(({ name }) => tasks.conda.get(name) ?? []);
  let hasBuilt = false;
  for (const file of [...environmentsOf(plan), ...later]) {
    const where = { pipeline: tasks.pipeline, site, workdir: paths.workdir };
    hasBuilt = (await buildEnvironment(file, where, listener)) || hasBuilt;
  }
  return hasBuilt;
}

function environmentsOf({ arrays, withValues }: Plan): Set<CondaFile> {
  const files = arrays.map(
    ({ kind, job, settings }) =>
      kind !== "accepted" && job?.job.conda && withValues(settings.varOverrides, job).job.conda,
  );
  return new Set(files.filter((file) => !!file));
}

interface Where {
  pipeline: Pipeline;
  site: Site;
  workdir: string;
}

/** False if the environment was there already. Throws InputError if it cannot be built. */
export async function buildEnvironment(
  file: CondaFile,
  where: Where,
  { onEvent, signal }: Listener,
): Promise<boolean> {
  const folder = environmentFolder(file, where.site);
  if (existsNow(join(folder, ACTIVATE))) return false;
  const note = (message: string): void => onEvent?.({ type: "note", message });
  try {
    makeFolders(dirname(folder));
    const onWait = (): void => note("Waiting for another flow that is building an environment");
    // One lock covers all environments, since solvers that run together break their package cache.
    const lock = await acquire(join(dirname(folder), "lock"), { signal, onWait });
    try {
      if (existsNow(join(folder, ACTIVATE))) return true;
      note(`Building the conda environment of ${file.path} in ${folder}`);
      await install(file, folder, where, { onEvent, signal });
      lock.check();
      writeAtomically(join(folder, PACKAGES), packagesIn(folder));
      writeAtomically(join(folder, ACTIVATE), activationScript(folder));
      return true;
    } finally {
      lock.release();
    }
  } catch (error) {
    throw signal?.aborted ? new InterruptedError("nothing was submitted") : error;
  }
}

async function install(
  file: CondaFile,
  folder: string,
  { pipeline, workdir }: Where,
  { onEvent, signal }: Listener,
): Promise<void> {
  const refusal = (message: string, hint: string): InputError =>
    new InputError([problemAt(pipeline, file.at, message, hint)]);
  const path = resolve(workdir, file.path);
  const [program, ...words] = createCommand(path) ?? [];
  if (!program) {
    const hint = "Put one of them on your PATH. Only the submit needs it, and no task does.";
    throw refusal(`found no micromamba, mamba or conda to build ${file.path} with`, hint);
  }
  const remove = (): void => rmSync(folder, { recursive: true, force: true });
  remove();
  const { execa } = await import("execa");
  const solver = execa(program, [...words, path, "--prefix", folder], {
    cwd: dirname(path),
    env: { CONDA_ALWAYS_YES: "true", MAMBA_ALWAYS_YES: "true" },
    stdin: "ignore",
    all: true,
    reject: false,
    cancelSignal: signal,
  });
  for await (const line of solver.iterable({ from: "all" })) {
    if (line.trim()) onEvent?.({ type: "building", file: file.path, line: line.trim() });
  }
  const { failed, all, shortMessage } = await solver;
  // Other projects take the folder's name for what is in it.
  const isEdited = condaDigest(file.path, workdir) !== file.digest;
  if (!failed && !isEdited) return;
  remove();
  if (isEdited) throw refusal(`${file.path} has changed since it was read`, "Submit again.");
  const lines = (all || shortMessage || "").split("\n").filter((line) => line.trim());
  const message = `could not build the conda environment of ${file.path}`;
  throw refusal(message, lines.slice(-LINES_OF_FAILURE).join("\n"));
}

/** The words before the file's path. `conda` is often a shell function, which sets $CONDA_EXE. */
function createCommand(path: string): string[] | undefined {
  const { env } = process;
  const program =
    which("micromamba", env) ??
    env.MAMBA_EXE ??
    which("mamba", env) ??
    which("conda", env) ??
    env.CONDA_EXE;
  if (!program) return undefined;
  const needsEnvCommand = /\.ya?ml$/.test(path) && !program.endsWith("micromamba");
  return [program, ...(needsEnvCommand ? ["env"] : []), "create", "--file"];
}

function packagesIn(folder: string): string {
  const records = listDir(join(folder, "conda-meta")).sort();
  const parts = records.map((name) => /^(.+)-([^-]+)-([^-]+)\.json$/.exec(name)?.slice(1));
  return parts.map((fields) => (fields ? `${fields.join("\t")}\n` : "")).join("");
}

/** Does what `conda activate` does, so that a node needs no conda. */
function activationScript(folder: string): string {
  const filesIn = (inner: string, ending: string): string[] =>
    listDir(join(folder, inner))
      .filter((name) => name.endsWith(ending))
      .sort()
      .map((name) => join(folder, inner, name));
  const json = (path: string): Record<string, object> => JSON.parse(readIfThere(path) ?? "{}");
  const variables: Record<string, unknown> = Object.assign(
    { CONDA_PREFIX: folder, CONDA_DEFAULT_ENV: folder },
    ...filesIn("etc/conda/env_vars.d", ".json").map(json),
    json(join(folder, "conda-meta/state")).env_vars,
  );
  const lines = [
    `export PATH=${quote(join(folder, "bin"))}:"$PATH"`,
    ...Object.entries(variables).map(([name, value]) => `export ${quote(`${name}=${value}`)}`),
    // These scripts are written for a shell that goes on after a command has failed.
    ...filesIn("etc/conda/activate.d", ".sh").map((script) => `. ${quote(script)} || :`),
  ];
  return `${lines.join("\n")}\n`;
}

/** Keeps each environment's list of packages with the step, since the environment may be deleted. */
export function keepPackageLists(stepFolder: string, plan: Plan, site: Site): void {
  for (const file of environmentsOf(plan)) {
    const list = join(environmentFolder(file, site), PACKAGES);
    copyFileSync(list, join(stepFolder, `conda-${file.digest}.tsv`));
  }
}

export interface CondaPackage {
  name: string;
  version: string;
  build: string;
}

/** What an attempt of this step ran with. `digest` is the `conda` part of its fingerprint. */
export function condaPackages(paths: RunPaths, step: number, digest: string): CondaPackage[] {
  const lines = readIfThere(join(paths.step(step), `conda-${digest}.tsv`))?.split("\n") ?? [];
  return lines.filter(Boolean).map((line) => {
    const [name, version, build] = line.split("\t") as [string, string, string];
    return { name, version, build };
  });
}
