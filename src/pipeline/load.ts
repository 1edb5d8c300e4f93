// Loads a pipeline: its own file, the files that it includes, and a vars file.
import { basename, dirname, parse } from "node:path";
import { version } from "../../package.json";
import { InputError, type Problem } from "../system/errors.js";
import { tuneForManyJobs } from "../system/tuning.js";
import { Diagnostics, quoted } from "./diagnostics.js";
import { FileLoader, fromWorkdir, LIMIT_MB } from "./includes.js";
import type { Pipeline } from "./model.js";
import { linkJobs } from "./needs.js";
import { readPipelineFile, type VarText } from "./pipeline-file.js";
import { makeJobs } from "./templates.js";
import { withOutputPath } from "./variables.js";
import { readYamlText, withPlainLines } from "./yaml/read.js";

export interface Loaded {
  /** Despite errors it holds what is valid, so that later checks can report in the same pass. */
  pipeline: Pipeline | undefined;
  problems: Problem[];
  /** Whether a source was left out, so that a name that is not found may yet be a variable. */
  hasErrors: boolean;
}

export interface LoadOptions {
  /** Default: the file's folder. */
  workdir?: string;
  /** The path of a file whose entries replace those of `vars`. */
  vars?: string;
  /** Gives what was last submitted from this file. It is called only for a large file. */
  submitted?(): Pipeline | undefined;
}

/** A file of this many characters takes a tenth of a second to read. */
const LARGE_FILE = 50_000;

/**
 * Reads `file`, unless `text` is given. Such a text is taken to lie in the work directory.
 * The user's mistakes are returned, never thrown.
 */
export async function loadPipeline(
  file: string,
  text?: string,
  options: LoadOptions = {},
): Promise<Loaded> {
  let diagnostics: Diagnostics;
  try {
    if (text !== undefined && text.length > LIMIT_MB * 2 ** 20) {
      throw new InputError(`cannot read ${file}: a pipeline may be at most ${LIMIT_MB} MB`);
    }
    diagnostics = new Diagnostics(
      file,
      text === undefined ? readYamlText(file, "a pipeline", LIMIT_MB) : withPlainLines(text),
    );
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return failure(error.problems);
  }
  const workdir = options.workdir ?? dirname(file);
  const ownFolder = text === undefined ? dirname(file) : workdir;
  const folder = fromWorkdir(workdir, ownFolder);
  const isLarge = diagnostics.text.length >= LARGE_FILE;
  if (isLarge) await tuneForManyJobs();
  const earlier = isLarge && options.vars === undefined ? options.submitted?.() : undefined;
  if (earlier && wouldLoadAs(earlier, diagnostics, folder)) {
    return { pipeline: { ...earlier, file }, problems: [], hasErrors: false };
  }

  const main = await readPipelineFile(diagnostics, "main", 0);
  if (!main) return failure(diagnostics.problems());
  const loader = new FileLoader(diagnostics, workdir);
  const definitions = await loader.definitionsOf(main, ownFolder);
  const made = makeJobs(diagnostics, definitions, loader.isIncomplete);
  if (!made) return failure(diagnostics.problems());
  const { jobs, unclear } = made;
  if (jobs.length === 0 && diagnostics.errors === 0) {
    diagnostics.error(0, 'neither this file nor those that it includes have any "jobs"');
  }

  const vars = new Map([...definitions.vars].map(([name, texts]) => [name, texts.at(-1)!]));
  const problems: Problem[] = [];
  if (options.vars !== undefined) {
    problems.push(...(await applyVarsFile(diagnostics, loader, options.vars, vars)));
  }
  const sources = [...vars.values()].flatMap(({ source, after, madeAs }) => {
    const maker = madeAs && jobs.find(({ name }) => name === madeAs.job);
    if (source && madeAs && definitions.jobs.has(madeAs.job)) {
      // A job that is missing or unclear has a mistake, which has been reported.
      if (!maker || unclear.has(maker.name)) return [];
      return withOutputPath(diagnostics, source, madeAs, maker) ?? [];
    }
    if (!after || definitions.jobs.has(after.name)) return source ?? [];
    const suggestion = diagnostics.suggest(after.name, definitions.jobs);
    if (!loader.isIncomplete) {
      diagnostics.error(after.at, `no job named ${quoted(after.name)}${suggestion}`);
    }
    return [];
  });
  linkJobs(diagnostics, jobs, sources, { unclear, mayLackJobs: loader.isIncomplete });
  if (jobs.some((job) => job.pass.length + job.fail.length > 0)) {
    (await import("./patterns.js")).checkPatterns(diagnostics, jobs);
  }

  const { files } = diagnostics;
  const { at, script } = definitions.notify.find((entry) => entry.script) ?? {};
  const notify = script && (main.notify ? script : { ...script, at });
  return {
    pipeline: {
      name: main.name ?? nameAfter(file),
      file,
      text: diagnostics.text,
      ...(folder !== "." && { folder }),
      ...(files.length > 0 && { files }),
      sources,
      jobs,
      ...(notify && { notify }),
      ...(isLarge && files.length === 0 && { readBy: version }),
    },
    problems: [...problems, ...diagnostics.problems()],
    hasErrors: sources.length < vars.size || loader.mayLackVars || loader.isIncomplete,
  };
}

/** A pipeline of one file follows from that file's text, name and folder, and from the release. */
function wouldLoadAs(earlier: Pipeline, { file, text }: Diagnostics, folder: string): boolean {
  return (
    earlier.readBy === version &&
    earlier.text === text &&
    basename(earlier.file) === basename(file) &&
    (earlier.folder ?? ".") === folder
  );
}

function failure(problems: Problem[]): Loaded {
  return { pipeline: undefined, problems, hasErrors: true };
}

/** Replaces entries of `vars`. Returns the errors that have no place in a file that was read. */
async function applyVarsFile(
  diagnostics: Diagnostics,
  loader: FileLoader,
  file: string,
  vars: Map<string, VarText>,
): Promise<Problem[]> {
  const problems: Problem[] = [];
  const content = await loader.read(file, "vars").catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    problems.push(...error.problems);
  });
  if (!content) {
    // The file may have had the values, so their lack is not reported as well.
    for (const [name, entry] of vars) {
      if (entry.source?.kind === "required") vars.set(name, { ...entry, source: undefined });
    }
    return problems;
  }
  for (const entry of content.vars) {
    const own = vars.get(entry.name);
    if (own) {
      if (!entry.isBlank || own.source?.kind !== "required") vars.set(entry.name, entry);
    } else if (entry.source && !loader.isIncomplete && !loader.mayLackVars) {
      const suggestion = diagnostics.suggest(entry.name, vars);
      const names = [...vars.keys()].slice(0, 20).join(", ") || "none";
      diagnostics.error(
        entry.at,
        `the pipeline's "vars" has no entry ${quoted(entry.name)}${suggestion}`,
        suggestion ? undefined : `its entries: ${names}`,
      );
    }
  }
  return problems;
}

/** The file's name without its extension, made safe as a folder's name and as a job's name. */
function nameAfter(file: string): string {
  const unaccented = parse(file).name.normalize("NFKD").replace(/\p{M}/gu, "");
  return (
    unaccented
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[.-]+|-+$/g, "")
      .slice(0, 100) || "pipeline"
  );
}
