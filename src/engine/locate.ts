import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Loaded, loadPipeline } from "../pipeline/load.js";
import type { RunFile } from "../store/format.js";
import { RunPaths } from "../store/paths.js";
import { readRun } from "../store/run-file.js";
import { InputError } from "../system/errors.js";
import { ifExists, listDir } from "../system/files.js";
import type { Target } from "../types.js";

/** The run that a command means. */
export interface ResolvedTarget {
  paths: RunPaths;
  /** Undefined before the first submit. */
  run: RunFile | undefined;
  /** As the user would type it; undefined for a pipeline given as an object. */
  file: string | undefined;
  /** The pipeline as it is now, perhaps with errors. */
  loaded: Loaded;
}

/** `inspects`: the command looks at a run that exists, so with nothing named it prefers the only one. */
export async function locate(target: Target, preferExistingRun: boolean): Promise<ResolvedTarget> {
  if (target.name !== undefined && !/^\w[\w.-]{0,99}$/.test(target.name)) {
    throw new InputError(
      `--name ${target.name}: a name is made of letters, digits, "_", "." and "-"`,
    );
  }
  const workdir = resolve(target.workdir ?? dirname(target.file ?? "."));
  if (target.workdir !== undefined && !ifExists(() => statSync(workdir).isDirectory())) {
    throw new InputError(`the work directory ${target.workdir} does not exist`);
  }
  let { file, name } = target;
  if (file === undefined && !target.definition)
    ({ file, name } = findDefaultTarget(workdir, name, preferExistingRun));
  const loaded = await read(file, target.definition);
  name ??= loaded.pipeline?.name;
  // A file that is broken or gone cannot say its name, but the state knows its file.
  if (
    target.name === undefined &&
    preferExistingRun &&
    loaded.problems.some(({ severity }) => severity === "error")
  ) {
    const own = runsIn(workdir).filter((run) => run.file === storedPath(workdir, file));
    if (own.length === 1) name = own[0]!.name;
  }
  if (name === undefined) throw new InputError(loaded.problems);
  const paths = new RunPaths(workdir, name);
  return { paths, run: ownRun(paths, file), file, loaded };
}

/** The run's state, unless another pipeline file has it. A file that was renamed keeps its run. */
export function ownRun(paths: RunPaths, file: string | undefined): RunFile | undefined {
  const run = readRun(paths);
  if (!run || file === undefined || run.file === "" || run.file === storedPath(paths.workdir, file))
    return run;
  if (!existsSync(resolve(paths.workdir, run.file))) return run;
  const message = `the run "${paths.name}" in ${paths.workdir} belongs to ${run.file}, not to ${file}`;
  throw new InputError(
    message,
    'Give this one another name, with --name or with "name:" in the file.',
  );
}

export function storedPath(workdir: string, file: string | undefined): string {
  if (file === undefined) return "";
  const real = (folder: string): string => ifExists(() => realpathSync(folder)) ?? resolve(folder);
  return relative(real(workdir), join(real(dirname(file)), basename(file)));
}

async function read(file: string | undefined, definition: object | undefined): Promise<Loaded> {
  if (file !== undefined && !definition) return loadPipeline(file);
  if (!definition) {
    const problems = new InputError(
      "this run's pipeline was given as an object, so there is no file to read",
    ).problems;
    return { pipeline: undefined, problems, hasErrors: true };
  }
  const { stringify } = await import("yaml");
  return loadPipeline(
    "pipeline",
    stringify(definition, { aliasDuplicateObjects: false, lineWidth: 0 }),
  );
}

function findDefaultTarget(
  workdir: string,
  name: string | undefined,
  preferExistingRun: boolean,
): { file?: string; name?: string } {
  const shown = (path: string): string => relative(".", resolve(workdir, path));
  const runs = runsIn(workdir).filter((run) => name === undefined || run.name === name);
  const only =
    runs.length === 1
      ? { file: runs[0]!.file ? shown(runs[0]!.file) : undefined, name: runs[0]!.name }
      : undefined;
  if (only && (preferExistingRun || name !== undefined)) return only;
  const files = listDir(workdir).filter(
    (entry) => /\.ya?ml$/i.test(entry) && looksLikePipeline(join(workdir, entry)),
  );
  if (files.length === 1) return { file: shown(files[0]!), name };
  if (only) return only;
  if (files.length === 0 && runs.length === 0) {
    throw new InputError(
      `there is no pipeline in ${workdir}`,
      "Name its file, or write one with: flow init",
    );
  }
  const choices =
    files.length > 0 ? files.sort().join(", ") : runs.map((run) => `--name ${run.name}`).join(", ");
  throw new InputError(`${workdir} holds several pipelines`, `Say which: ${choices}`);
}

function looksLikePipeline(path: string): boolean {
  const stat = statSync(path, { throwIfNoEntry: false });
  if (!stat?.isFile() || stat.size > 20_000_000 || basename(path) === "flow.site.yaml")
    return false;
  // Only ASCII is looked for, which survives every encoding once the zeros of UTF-16 are gone.
  return /(^[^\w\s#]*|[{,]\s*)["']?jobs["']?\s*:/im.test(
    readFileSync(path, "latin1").replaceAll("\0", ""),
  );
}

function runsIn(workdir: string): { name: string; file: string }[] {
  return listDir(join(workdir, ".flow")).flatMap((name) => {
    try {
      const run = JSON.parse(
        readFileSync(new RunPaths(workdir, name).run, "utf8"),
      ) as Partial<RunFile>;
      return [{ name, file: run.file ?? "" }];
    } catch {
      return [];
    }
  });
}
