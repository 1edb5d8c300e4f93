// Finds the variables that a job's called shell scripts name, so that its tasks get those too.
import type { Job, Pipeline } from "../pipeline/model.js";
import { fileNamesOf, type VarReference } from "../pipeline/references.js";
import { bashScriptsOf, type Script } from "../pipeline/script.js";
import { groupBy } from "../system/collections.js";
import type { SourceReader } from "./file-cache.js";
import { ImportFinder, surroundingsOf } from "./imports.js";
import { folderOf, type Variables } from "./variables.js";

/** Scripts that a column names are read up to this number. */
const MAX_VALUES = 100;
/** A job without any of these calls no shell script, and its own need not be parsed. */
const MAY_CALL = /sh\b|\/|source|\.\s|\$/;

/** The uses that the job's own scripts lack. An array cannot be handed to a called script. */
export function usesInCalledScripts(
  job: Job,
  known: VarReference[],
  context: { pipeline: Pipeline; variables: Variables; reader: SourceReader },
): VarReference[] {
  const { pipeline, variables, reader } = context;
  const text = `${job.setup?.text ?? ""} ${job.run.text}`;
  if (pipeline.sources.length === 0 || !MAY_CALL.test(text)) return [];
  const names = reader.rememberNames(["called by", job.name], () => {
    const called = calledShellScripts(job, folderOf(pipeline, job.run.at), variables, reader);
    // A script that has been deleted is no change, as with any other file that a task has read.
    if (called.length === 0) return /\.(ba)?sh\b/.test(text) ? undefined : [];
    const own = bashScriptsOf(job).map(({ script }) => script);
    const used = called.flatMap((script) => [...inheritedBy(script, [...own, ...called]).keys()]);
    return [...new Set(used)].filter((name) => variables.knows(name));
  });
  const received = known.filter(({ kind }) => /^(script|text|paths)$/.test(kind));
  const has = new Set([...fileNamesOf(job), ...job.each, ...received].map(({ name }) => name));
  for (const [name] of job.env) has.add(name);
  return names
    .filter((name) => !has.has(name) && variables.knows(name))
    .map((name) => ({ name, at: job.run.at, kind: "script" }));
}

function calledShellScripts(
  job: Job,
  folder: string,
  { tables }: Variables,
  { workdir }: SourceReader,
): Script[] {
  const valuesOf = (name: string): string[] => [...new Set(tables.get(name)?.column(name))];
  const singleValue = (name: string): string | undefined =>
    tables.get(name)?.scalar ? valuesOf(name)[0] : undefined;
  const finder = new ImportFinder(surroundingsOf(job, workdir, folder, singleValue));
  const own = bashScriptsOf(job).map(({ script }) => script);
  const inColumns = own
    .flatMap(({ commands }) => commands)
    .flatMap(({ name, words }) => words[/^((ba)?sh|srun)$/.test(name ?? "") ? 1 : 0]?.parts ?? [])
    .flatMap((part) => (part.kind === "variable" ? valuesOf(part.use.name) : []))
    .slice(0, MAX_VALUES);
  return [
    ...own.flatMap((script) => finder.ofScript(script)),
    ...inColumns.flatMap((path) => finder.ofFile(path)),
  ].flatMap(({ script }) => script ?? []);
}

/**
 * The variables that a script takes from outside, each with whether it allows for one that is
 * unset. `all` are the scripts that run with it, and that may set a variable for it.
 */
export function inheritedBy(script: Script, all: Script[]): Map<string, boolean> {
  const names = new Map<string, boolean>();
  for (const [name, uses] of groupBy(script.uses, (use) => use.name)) {
    // `x=${x:-1}`, and `[ -z "$x" ] && x=1`, take the value from outside if there is one.
    const setsIt = (each: Script): boolean =>
      each.assignments.some(
        ({ name: assigned, at, value }) =>
          assigned === name &&
          !value?.parts.some((part) => part.kind === "variable" && part.use.name === name) &&
          !each.uses.some((use) => use.name === name && use.allowsEmpty && use.at <= at) &&
          (each === script || !isLocal(each, at)),
      );
    if (all.some((each) => each.assigned.has(name) && setsIt(each))) continue;
    names.set(
      name,
      uses.some(({ allowsEmpty }) => allowsEmpty),
    );
  }
  return names;
}

function isLocal({ commands }: Script, offset: number): boolean {
  return commands.some(({ name, at, end }) => name === "local" && at <= offset && offset < end);
}
