// Works out which run a command means, from a file, a name or only the current folder.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { type Loaded, loadPipeline } from "../pipeline/load.js";
import type { Pipeline } from "../pipeline/model.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import { lastVarsFile } from "../store/journal.js";
import { RunPaths } from "../store/paths.js";
import { type RunFile, readRun } from "../store/run-file.js";
import { InputError } from "../system/errors.js";
import { ifExists, listDir } from "../system/files.js";
import type { Target } from "../types.js";

/** A YAML file that is larger than this is data, and is not searched for a pipeline's keys. */
const MAX_GUESSED_BYTES = 20_000_000;
const WHERE_TO_ADOPT = "Give the project's folder with --workdir, or leave --adopt out.";

export interface ResolvedTarget {
  paths: RunPaths;
  /** Undefined before the first submit. */
  run: RunFile | undefined;
  /** The pipeline file as the user would type it. Undefined for a pipeline given as an object. */
  file: string | undefined;
  /** The pipeline as it is now. It may have errors. */
  loaded: Loaded;
}

/**
 * With `preferExistingRun`, a command that names nothing means the folder's only run. With `adopt`,
 * the run may be that of another pipeline file.
 */
export async function locate(
  target: Target,
  preferExistingRun: boolean,
  adopt: boolean = false,
): Promise<ResolvedTarget> {
  if (target.name !== undefined && !/^\w[\w.-]{0,99}$/.test(target.name)) {
    const rule = 'a name is made of letters, digits, "_", "." and "-"';
    throw new InputError(`--name ${target.name}: ${rule}`);
  }
  const workdir = resolve(target.workdir ?? dirname(target.file ?? "."));
  if (target.workdir !== undefined && !ifExists(() => statSync(workdir).isDirectory())) {
    throw new InputError(`the work directory ${target.workdir} does not exist`);
  }
  const namesPipeline = target.file !== undefined || target.definition !== undefined;
  const named = namesPipeline
    ? target
    : await findDefaultTarget(workdir, target.name, preferExistingRun);
  const { file } = named;
  const loaded = await readPipeline(file, target, workdir, target.vars || undefined);
  let name = named.name ?? loaded.pipeline?.name;
  // A file that is broken or gone cannot give its name, but the state knows its file.
  const isBroken = loaded.problems.some(({ severity }) => severity === "error");
  if (isBroken && preferExistingRun && target.name === undefined) {
    const runsOfFile = runsIn(workdir).filter((run) => run.file === storedPath(workdir, file));
    if (runsOfFile.length === 1) name = runsOfFile[0]!.name;
  }
  if (name === undefined) throw new InputError(loaded.problems);
  if (named.name === undefined) name = nameOfRun(workdir, name, adopt);
  const paths = new RunPaths(workdir, name);
  const run = readRunOf(paths, file, adopt);
  if (adopt && !run) {
    throw new InputError(`--adopt: there is no run "${name}" in ${workdir}`, WHERE_TO_ADOPT);
  }
  const vars = run && target.vars === undefined ? lastVarsFile(paths) : undefined;
  if (vars === undefined) return { paths, run, file, loaded };

  const withVars = await readPipeline(
    file,
    target,
    workdir,
    isAbsolute(vars) ? vars : asTyped(workdir, vars),
  );
  for (const problem of withVars.problems) {
    if (problem.place || !withVars.pipeline) continue;
    problem.hint = "An earlier submit gave this file. Give another with --vars, or use --no-vars.";
  }
  return { paths, run, file, loaded: withVars };
}

/** A run keeps its name when it is adopted by a pipeline that has another. */
function nameOfRun(workdir: string, pipelineName: string, adopt: boolean): string {
  if (existsSync(new RunPaths(workdir, pipelineName).run)) return pipelineName;
  const runs = runsIn(workdir);
  const adopted = runs.find(({ alias }) => alias === pipelineName);
  if (adopted || !adopt) return adopted?.name ?? pipelineName;
  if (runs.length <= 1) return runs[0]?.name ?? pipelineName;
  const choices = runs.map((run) => `--name ${run.name}`).join(", ");
  throw new InputError(`--adopt: ${workdir} holds several runs`, `Say which: ${choices}`);
}

/**
 * Throws if the run belongs to another pipeline file. A file keeps its run if it was renamed, or if
 * it is given by the same path as before, through a link that now leads elsewhere.
 */
export function readRunOf(
  paths: RunPaths,
  file: string | undefined,
  adopt: boolean = false,
): RunFile | undefined {
  const run = readRun(paths);
  if (!run || adopt || file === undefined || run.file === "") return run;
  const { workdir, name } = paths;
  if (run.file === storedPath(workdir, file) || run.typed === typedPath(workdir, file)) return run;
  if (!existsSync(resolve(workdir, run.file))) return run;
  throw new InputError(
    `the run "${name}" in ${workdir} belongs to ${run.file}, not to ${file}`,
    "To go on with that run under this file, submit with --adopt. For a run of its own, use --name.",
  );
}

/** The run, as that of the target's pipeline. The same object if it says so already. */
export function withPipelineOf(
  run: RunFile,
  { paths, file, loaded }: ResolvedTarget,
  adopt: boolean = false,
): RunFile {
  if (file === undefined) return run;
  const real = storedPath(paths.workdir, file);
  const given = typedPath(paths.workdir, file);
  const isSameFile = real === run.file;
  // A command that names no file is given the real path, and the link must not be forgotten then.
  const typed = given !== real ? given : isSameFile ? run.typed : undefined;
  const { name } = loaded.pipeline!;
  const alias = adopt ? (name === paths.name ? undefined : name) : run.alias;
  if (isSameFile && typed === run.typed && alias === run.alias) return run;
  return { ...run, file: real, typed, alias };
}

function typedPath(workdir: string, file: string): string {
  return relative(workdir, resolve(file));
}

/** The path that run.json holds for a pipeline file: relative, so that the folder can be moved. */
export function storedPath(workdir: string, file: string | undefined): string {
  if (file === undefined) return "";
  const real = (folder: string): string => ifExists(() => realpathSync(folder)) ?? resolve(folder);
  return relative(real(workdir), join(real(dirname(file)), basename(file)));
}

async function readPipeline(
  file: string | undefined,
  { definition }: Target,
  workdir: string,
  vars: string | undefined,
): Promise<Loaded> {
  if (definition) {
    const { stringify } = await import("yaml");
    const text = stringify(definition, { aliasDuplicateObjects: false, lineWidth: 0 });
    return loadPipeline("pipeline", text, { workdir, vars });
  }
  if (file !== undefined) {
    const submitted = (): Pipeline | undefined => lastSubmitted(workdir, file);
    return loadPipeline(file, undefined, { workdir, vars, submitted });
  }
  const message = "this run's pipeline was given as an object, so there is no file to read";
  return { pipeline: undefined, problems: [{ severity: "error", message }], hasErrors: true };
}

/** What was last submitted from a file. Damage is reported when the run's history is read. */
function lastSubmitted(workdir: string, file: string): Pipeline | undefined {
  const name = runsIn(workdir).find((run) => run.file === storedPath(workdir, file))?.name;
  if (name === undefined) return undefined;
  const paths = new RunPaths(workdir, name);
  try {
    const newestFirst = listDir(paths.steps)
      .map(Number)
      .filter(Number.isInteger)
      .sort((a, b) => b - a);
    const step = newestFirst.find((each) => existsSync(paths.step(each, "pipeline.json")));
    return step === undefined ? undefined : readFrozenPipeline(paths, step).pipeline;
  } catch {
    return undefined;
  }
}

function asTyped(workdir: string, path: string): string {
  return relative(".", resolve(workdir, path));
}

async function findDefaultTarget(
  workdir: string,
  name: string | undefined,
  preferExistingRun: boolean,
): Promise<{ file?: string; name?: string }> {
  const runs = runsIn(workdir).filter((run) => name === undefined || run.name === name);
  const [first] = runs;
  const onlyRun = first &&
    runs.length === 1 && {
      file: first.file ? asTyped(workdir, first.file) : undefined,
      name: first.name,
    };
  if (onlyRun && (preferExistingRun || name !== undefined)) return onlyRun;

  const files = await pipelinesIn(workdir);
  if (files.length === 1) return { file: asTyped(workdir, files[0]!), name };
  if (onlyRun) return onlyRun;
  if (files.length === 0 && runs.length === 0) {
    const hint = "Name its file, or write one with: flow init";
    throw new InputError(`there is no pipeline in ${workdir}`, hint);
  }
  const choices = files.length > 0 ? files.sort() : runs.map((run) => `--name ${run.name}`);
  throw new InputError(`${workdir} holds several pipelines`, `Say which: ${choices.join(", ")}`);
}

/** Guesses from the files' keys, so that not every YAML file in the folder has to be parsed. */
async function pipelinesIn(workdir: string): Promise<string[]> {
  const files: string[] = [];
  const included = new Set<string>();
  for (const entry of listDir(workdir).filter((name) => /\.ya?ml$/i.test(name))) {
    const text = textToSearch(join(workdir, entry));
    let isPipeline = /(^[^\w\s#]*|[{,]\s*)["']?jobs["']?\s*:/im.test(text);
    if (/(^[^\w\s#]*|[{,]\s*)["']?include["']?\s*:/m.test(text)) {
      const { pipeline, problems } = await loadPipeline(join(workdir, entry));
      // Other tools' files have an `include` too.
      isPipeline ||= problems.every(({ severity }) => severity !== "error");
      for (const { path } of isPipeline ? (pipeline?.files ?? []) : []) included.add(path);
    }
    if (isPipeline) files.push(entry);
  }
  const outermost = files.filter((file) => !included.has(file));
  return outermost.length > 0 ? outermost : files;
}

/** Empty for a file that cannot be a pipeline. */
function textToSearch(path: string): string {
  const stat = statSync(path, { throwIfNoEntry: false });
  if (!stat?.isFile() || stat.size > MAX_GUESSED_BYTES) return "";
  if (basename(path) === "flow.site.yaml") return "";
  // The keys are ASCII, which reads the same in every encoding once UTF-16's zeros are removed.
  return readFileSync(path, "latin1").replaceAll("\0", "");
}

/** A run that cannot be read is left out here. Its error is given when a command names it. */
export function runsIn(workdir: string): { name: string; file: string; alias?: string }[] {
  const names = listDir(join(workdir, ".flow")).filter((name) => !name.startsWith("."));
  return names.flatMap((name) => {
    try {
      const text = readFileSync(new RunPaths(workdir, name).run, "utf8");
      const { file = "", alias } = JSON.parse(text) as Partial<RunFile>;
      return [{ name, file, alias }];
    } catch {
      return [];
    }
  });
}
